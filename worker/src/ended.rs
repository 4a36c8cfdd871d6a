use std::sync::Arc;

use postrider_schema::internal::Micros;
use serde::Serialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{
    attempt::Attempt,
    report::{Outcome, Report},
};

/// An attempt with its report, on the way to PostgreSQL.
pub(crate) struct EndedAttempt {
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) report: Report,
}

/// The SQL type `_report`.
#[derive(Serialize)]
pub(crate) struct ReportRecord<'a> {
    task_id: Uuid,
    attempt_id: Uuid,
    outcome: &'static str,
    delay: Option<Micros>,
    error_code: Option<&'a str>,
    error: Option<&'a str>,
    result: Option<&'a RawValue>,
    attempt_trace: Option<&'a str>,
    abandons_transaction: bool,
}

impl EndedAttempt {
    /// Whether its two ids say all that there is to say.
    pub(crate) fn is_bare_success(&self) -> bool {
        self.report.outcome == Outcome::Committed
            || self.report.outcome == Outcome::Succeeded
                && self.report.result.is_none()
                && self.attempt.stored_trace().is_none()
    }

    pub(crate) fn bytes(&self) -> usize {
        [&self.report.result, &self.report.error].into_iter().flatten().map(String::len).sum()
    }

    pub(crate) fn to_record(&self) -> ReportRecord<'_> {
        ReportRecord::new(&self.attempt, &self.report)
    }
}

impl<'a> ReportRecord<'a> {
    pub(crate) fn new(attempt: &'a Attempt, report: &'a Report) -> Self {
        Self {
            task_id: attempt.task_id,
            attempt_id: attempt.id,
            outcome: report.outcome.as_sql(),
            delay: report.outcome.delay().map(Micros),
            error_code: report.code.as_deref(),
            error: report.error.as_deref(),
            result: report.result.as_deref().and_then(|json| serde_json::from_str(json).ok()),
            attempt_trace: attempt.stored_trace(),
            abandons_transaction: report.abandons_transaction,
        }
    }
}
