//! Encryption of what tasks and events carry. Only producers and workers have the keys.

pub(crate) mod envelope;
pub(crate) mod keys;

use serde::{Deserialize, Serialize};

/// What is encrypted of a kind's tasks, with the process's [`Keys`](crate::Keys).
///
/// Kinds, queues, keys, tenants, metadata, step names and error codes always stay readable.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Encrypt {
    /// Nothing, which costs nothing.
    #[default]
    Nothing,
    /// Payloads, results, steps' results, signals and checkpoints.
    Data,
    /// Also error text and handlers' log lines. They can then not be searched, and the worker's
    /// own log and its traces leave them out.
    DataAndErrors,
}
