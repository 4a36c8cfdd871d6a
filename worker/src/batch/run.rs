//! Calls a batch handler until each task has an outcome of its own.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use postrider_telemetry::internal::{link_span, set_attribute};
use serde::de::DeserializeOwned;
use tracing::{Instrument, Span};

use super::{BatchContext, BatchHandler, BatchTask};
use crate::{
    attempt::Attempt,
    ended::ReportRecord,
    facilities::Facilities,
    handler::{excused, panicked, read_payload},
    middleware,
    report::{Outcome, Report},
    transaction::TaskTransaction,
};

/// Takes attempts with their payloads, and gives a report for each.
pub(crate) type ErasedBatchHandler = Box<
    dyn Fn(Vec<(Arc<Attempt>, String)>, Arc<Facilities>) -> BoxFuture<'static, Vec<Report>>
        + Send
        + Sync,
>;

/// How one call of the handler ended.
enum Ending {
    /// A task with no report was rolled back for another's sake, and runs again.
    Each(Vec<Option<Report>>),
    Whole(Report),
}

pub(crate) fn erase<T, S, H>(handler: H, state: Arc<S>) -> ErasedBatchHandler
where
    T: DeserializeOwned + Send + 'static,
    S: Send + Sync + 'static,
    H: for<'a> BatchHandler<'a, T, S>,
{
    let handler = Arc::new(handler);
    Box::new(move |tasks, facilities| {
        let (handler, state) = (Arc::clone(&handler), Arc::clone(&state));
        Box::pin(async move { run(&*handler, &tasks, state, facilities).await })
    })
}

async fn run<T, S, H>(
    handler: &H,
    tasks: &[(Arc<Attempt>, String)],
    state: Arc<S>,
    facilities: Arc<Facilities>,
) -> Vec<Report>
where
    T: DeserializeOwned + Send,
    S: Send + Sync,
    H: for<'a> BatchHandler<'a, T, S>,
{
    let mut reports = vec![None; tasks.len()];
    // Each part is a list of indexes. Every call ends a task or splits its part, so the loop ends.
    let mut parts = first_parts(tasks, &facilities);
    while let Some(mut part) = parts.pop() {
        let mut payloads = Vec::with_capacity(part.len());
        part.retain(|&index| {
            let (attempt, payload) = &tasks[index];
            match read_payload(attempt, payload) {
                Ok(payload) => payloads.push(payload),
                Err(report) => reports[index] = Some(report),
            }
            reports[index].is_none()
        });
        if part.is_empty() {
            continue;
        }
        let task = |&index: &usize| BatchTask {
            attempt: Arc::clone(&tasks[index].0),
            report: Report::of(Outcome::Succeeded),
        };
        let context = BatchContext {
            tasks: part.iter().map(task).collect(),
            state: Arc::clone(&state),
            facilities: Arc::clone(&facilities),
            transaction: None,
            parent: None,
        };
        let span = span_of(&context.tasks);
        match call(handler, payloads, context).instrument(span).await {
            Ending::Whole(Report { outcome: Outcome::Failed(None) | Outcome::Dead, .. })
                if part.len() > 1 =>
            {
                let second_half = part.split_off(part.len() / 2);
                parts.extend([second_half, part]);
            }
            Ending::Whole(report) => {
                part.into_iter().for_each(|index| reports[index] = Some(report.clone()));
            }
            Ending::Each(ended) => {
                part.iter().zip(ended).for_each(|(&index, report)| reports[index] = report);
                part.retain(|&index| reports[index].is_none());
                parts.push(part);
            }
        }
    }
    reports.into_iter().flatten().collect()
}

/// Middleware may set up row-level security for the tenant of a call's first task.
fn first_parts(tasks: &[(Arc<Attempt>, String)], facilities: &Facilities) -> Vec<Vec<usize>> {
    let may_mix = facilities.middleware.iter().all(|layer| layer.may_mix_tenants());
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for (index, (attempt, _)) in tasks.iter().enumerate() {
        let tenant = attempt.tenant.as_ref().filter(|_| !may_mix);
        parts.entry(tenant).or_default().push(index);
    }
    parts.into_values().collect()
}

async fn call<T, S, H>(handler: &H, payloads: Vec<T>, mut context: BatchContext<S>) -> Ending
where
    T: Send,
    S: Send + Sync,
    H: for<'a> BatchHandler<'a, T, S>,
{
    let (first, facilities) =
        (Arc::clone(&context.tasks[0].attempt), Arc::clone(&context.facilities));
    let call = async {
        let returned = handler(payloads, &mut context).await;
        returned.map_or_else(|error| error.into_report(), |()| Report::of(Outcome::Succeeded))
    };
    let called = AssertUnwindSafe(middleware::around(&first, &facilities, call));
    let failure = match called.catch_unwind().await {
        Ok(report) => (report.outcome != Outcome::Succeeded).then_some(report),
        Err(panic) => Some(panicked(&*panic)),
    };
    let BatchContext { tasks, transaction, .. } = context;
    match (transaction, failure) {
        (Some(open), Some(report)) => Ending::Whole(open.roll_back(report).await),
        (Some(open), None) => end_transaction(open, tasks).await,
        (None, Some(report)) => Ending::Whole(excused(report, &first)),
        (None, None) => {
            Ending::Each(tasks.into_iter().map(|task| Some(excused(task.report, &first))).collect())
        }
    }
}

async fn end_transaction(mut open: TaskTransaction, tasks: Vec<BatchTask>) -> Ending {
    let has_failed = |task: &BatchTask| task.report.outcome != Outcome::Succeeded;
    if let Some(failed) = tasks.iter().find(|task| has_failed(task)) {
        // After one bad statement all later ones fail, so the handler may have blamed too many.
        if tasks.len() == 1 {
            return Ending::Whole(open.roll_back(failed.report.clone()).await);
        } else if !open.is_usable().await {
            let problem = "a statement in the batch's transaction failed";
            let report = Report::because(Outcome::Failed(None), "transaction", problem);
            return Ending::Whole(open.roll_back(report).await);
        }
        open.roll_back(failed.report.clone()).await;
        let own_report = |task: BatchTask| has_failed(&task).then_some(task.report);
        return Ending::Each(tasks.into_iter().map(own_report).collect());
    }
    let records: Vec<_> =
        tasks.iter().map(|task| ReportRecord::new(&task.attempt, &task.report)).collect();
    match open.complete_batch(&records).await {
        Ok(fenced) if fenced.is_empty() => Ending::Whole(Report::of(Outcome::Committed)),
        Ok(fenced) => {
            let report = |task: &BatchTask| fenced.contains(&task.attempt.id).then(Report::fenced);
            Ending::Each(tasks.iter().map(report).collect())
        }
        Err(report) => Ending::Whole(report),
    }
}

/// The root of a trace of its own, with a link to each task's span.
fn span_of(tasks: &[BatchTask]) -> Span {
    let kind = &tasks[0].attempt.kind;
    let span = tracing::error_span!(
        parent: None,
        "batch",
        kind,
        tasks = tasks.len(),
        otel.name = format!("process batch {kind}"),
        otel.kind = "consumer",
    );
    for traceparent in tasks.iter().filter_map(|task| task.attempt.stored_trace()) {
        link_span(&span, traceparent);
    }
    set_attribute(&span, "messaging.batch.message_count", tasks.len());
    span
}
