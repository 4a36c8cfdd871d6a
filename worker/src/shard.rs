use chrono::{DateTime, Utc};
use serde::Deserialize;
use uuid::Uuid;

/// The SQL type `_shard`.
#[derive(Deserialize)]
pub(crate) struct RunPosition {
    pub(crate) run_id: Uuid,
    pub(crate) schedule: Option<String>,
    pub(crate) window_start: Option<DateTime<Utc>>,
    pub(crate) window_end: Option<DateTime<Utc>>,
    number: Option<u32>,
    total: Option<u32>,
    parameter: Option<String>,
}

/// A task's share of a run.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Shard {
    /// From 0.
    pub number: u32,
    /// How many shards the run has.
    pub total: u32,
    /// Its value, if the schedule has [`parameters`](crate::Schedule::parameters).
    pub parameter: Option<String>,
}

impl RunPosition {
    pub(crate) fn shard(&self) -> Option<Shard> {
        Some(Shard { number: self.number?, total: self.total?, parameter: self.parameter.clone() })
    }
}
