//! What a relay does beside moving messages. Any number of relays can do each job at once.

pub(crate) mod backlog;
pub(crate) mod erasure;
pub(crate) mod gauges;
pub(crate) mod history;
pub(crate) mod job;
pub(crate) mod parking;
pub(crate) mod presence;
pub(crate) mod prune;
pub(crate) mod reconcile;
pub(crate) mod replay;
pub(crate) mod rescue;
pub(crate) mod schedule;
