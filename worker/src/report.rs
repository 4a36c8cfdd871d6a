use std::time::Duration;

use postrider_schema::internal::{MAX_ERROR_BYTES, storable_text};

const MAX_CODE_BYTES: usize = 100;
/// The codes that the worker itself gives.
const OWN_CODES: [&str; 12] = [
    "timeout",
    "panic",
    "transaction",
    "invalid_result",
    "unknown_kind",
    "undecodable_payload",
    "invalid_step",
    "undecodable_step",
    "history_too_large",
    "child_failed",
    "missing_key",
    "undecryptable",
];

/// How long a task rests after its worker could not get it a connection.
const CONNECTION_PAUSE: Duration = Duration::from_secs(1);

/// Every outcome and error class that a worker counts.
pub(crate) const COUNTED_OUTCOMES: [(&str, &str); 15] = [
    ("succeeded", ""),
    ("skipped", ""),
    ("snoozed", ""),
    ("released", ""),
    ("cancelled", ""),
    ("retried", "handler"),
    ("retried", "timeout"),
    ("retried", "panic"),
    ("retried", "transaction"),
    ("dead", "handler"),
    ("dead", "timeout"),
    ("dead", "panic"),
    ("dead", "transaction"),
    ("dead", "invalid_result"),
    ("unreadable", "undecodable_payload"),
];

pub(crate) type Redactor = dyn Fn(&str) -> String + Send + Sync;

/// How an attempt went.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Outcome {
    Succeeded,
    /// Succeeded in the task's own transaction, which has stored its result.
    Committed,
    /// The attempt was no longer the task's, so its transaction rolled back.
    Fenced,
    Failed(Option<Duration>),
    /// Failed, and the task's limits are held for as long as it waits.
    Throttled(Duration, Hold),
    Dead,
    Skipped,
    /// Put off by its handler, uncharged.
    Snoozed(Duration),
    /// Handed back uncharged, to start again after this long.
    Released(Duration),
    /// Its connection broke. That is uncharged, unless it keeps happening to this task.
    Interrupted,
    /// Claimed ahead, and given back without a start. That leaves no record of an attempt.
    Unstarted,
    /// An operator has stopped it.
    Cancelled,
    Lost,
    /// This worker does not know the kind, or cannot read or decrypt the payload.
    Unreadable,
}

/// Whose tasks a throttled handler holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Hold {
    Limits,
    Tenant,
}

impl Outcome {
    /// The word that `_record_reports` takes.
    pub(crate) fn as_sql(self) -> &'static str {
        match self {
            Self::Succeeded | Self::Committed => "succeeded",
            Self::Failed(_) => "failed",
            Self::Throttled(_, Hold::Limits) => "throttled",
            Self::Throttled(_, Hold::Tenant) => "tenant_throttled",
            Self::Dead => "dead",
            Self::Skipped => "skipped",
            Self::Snoozed(_) => "snoozed",
            Self::Released(_) => "released",
            Self::Interrupted => "interrupted",
            Self::Unstarted => "unstarted",
            Self::Cancelled => "cancelled",
            Self::Lost | Self::Fenced => "lost",
            Self::Unreadable => "unreadable",
        }
    }

    /// The word in logs, spans and metrics, which matches `postrider.attempts`.
    pub(crate) fn label(self, is_last_attempt: bool) -> &'static str {
        match self {
            Self::Failed(_) | Self::Throttled(..) if is_last_attempt => "dead",
            Self::Failed(_) | Self::Throttled(..) => "retried",
            Self::Interrupted => "released",
            _ => self.as_sql(),
        }
    }

    pub(crate) fn delay(self) -> Option<Duration> {
        match self {
            Self::Failed(delay) => delay,
            Self::Snoozed(delay) | Self::Throttled(delay, _) | Self::Released(delay) => Some(delay),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) outcome: Outcome,
    pub(crate) code: Option<String>,
    pub(crate) error: Option<String>,
    /// Checked JSON.
    pub(crate) result: Option<String>,
    /// Whether the task's transaction may still be open on the server.
    pub(crate) abandons_transaction: bool,
}

impl Report {
    pub(crate) fn of(outcome: Outcome) -> Self {
        Self { outcome, code: None, error: None, result: None, abandons_transaction: false }
    }

    pub(crate) fn because(outcome: Outcome, code: &str, error: impl Into<String>) -> Self {
        Self { code: Some(code.to_owned()), error: Some(error.into()), ..Self::of(outcome) }
    }

    /// The trouble is the worker's, so it costs the task no attempt.
    pub(crate) fn without_connection(problem: impl Into<String>) -> Self {
        Self::because(Outcome::Released(CONNECTION_PAUSE), "connection", problem)
    }

    pub(crate) fn interrupted(problem: impl Into<String>) -> Self {
        Self::because(Outcome::Interrupted, "connection_lost", problem)
    }

    pub(crate) fn fenced() -> Self {
        let problem = "the attempt was cancelled or given up for lost, so it rolled back";
        Self::because(Outcome::Fenced, "lost", problem)
    }

    /// A workflow's wait has ended the attempt already. This frees its slot.
    pub(crate) fn suspended() -> Self {
        Self::of(Outcome::Snoozed(Duration::ZERO))
    }

    pub(crate) fn abandoning(self) -> Self {
        Self { abandons_transaction: true, ..self }
    }

    /// A metric's label, which unlike a handler's code comes from a fixed set.
    pub(crate) fn error_class(&self) -> &'static str {
        match self.outcome {
            Outcome::Failed(_) | Outcome::Throttled(..) | Outcome::Dead | Outcome::Unreadable => {
                OWN_CODES
                    .into_iter()
                    .find(|own| self.code.as_deref() == Some(own))
                    .unwrap_or("handler")
            }
            _ => "",
        }
    }

    pub(crate) fn cleaned(self, redact: &Redactor) -> Self {
        let error = self.error.map(|error| clean(&error, redact, MAX_ERROR_BYTES));
        Self { code: self.code.map(|code| storable_text(&code, MAX_CODE_BYTES)), error, ..self }
    }
}

/// Makes a handler's text safe to store and to log. The redactor sees more than is kept, so that
/// the cut cannot hide a credential from it.
pub(crate) fn clean(text: &str, redact: &Redactor, max_bytes: usize) -> String {
    storable_text(&redact(&storable_text(text, 8 * max_bytes)), max_bytes)
}
