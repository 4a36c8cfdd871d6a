//! The part of a stored schedule that decides its instants.

use serde::{Deserialize, Serialize};

/// Whose cron expression it is, which decides what a weekday's number means.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dialect {
    /// Five fields. Sunday is 0 or 7.
    Unix,
    /// Six or seven fields. Sunday is 1.
    Quartz,
    /// Six fields. Sunday is 0 or 7.
    Spring,
}

/// What decides a schedule's instants.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Timing {
    /// A cron expression, a nickname, `@every 90s` or `@after 90s`.
    pub cron: String,
    /// Needed only where dialects differ.
    pub dialect: Option<Dialect>,
    /// An IANA name.
    pub tz: String,
    /// Dates, and ranges of them, in that zone.
    pub except: Vec<String>,
}

impl Timing {
    /// In UTC, on every date.
    pub fn new(cron: String) -> Self {
        Self { cron, dialect: None, tz: "UTC".to_owned(), except: Vec::new() }
    }
}
