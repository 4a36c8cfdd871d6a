use std::fmt;

use crate::Error;

/// A write that any PostgreSQL driver can run in its own transaction.
///
/// It has one parameter, of type `text`. It gives one row with one column of text, named `answer`.
/// Input that breaks a limit is refused when the statement is made, before any SQL is sent.
#[must_use = "a statement does nothing until a driver runs it"]
pub struct Statement<T> {
    pub(crate) sql: &'static str,
    pub(crate) parameter: String,
    pub(crate) read: fn(&str) -> Option<T>,
}

impl<T> Statement<T> {
    /// The same text for every task, so a driver may keep it prepared.
    pub fn sql(&self) -> &'static str {
        self.sql
    }

    /// The value of `$1`. It holds the payload, so keep it out of logs.
    pub fn parameter(&self) -> &str {
        &self.parameter
    }

    /// Says what the statement did, from the column `answer`.
    pub fn read(&self, answer: &str) -> Result<T, Error> {
        (self.read)(answer)
            .ok_or_else(|| Error::Undecodable("that is not this statement's answer".to_owned()))
    }
}

// By hand, to keep the payload out of logs.
impl<T> fmt::Debug for Statement<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Statement").field("sql", &self.sql).finish_non_exhaustive()
    }
}
