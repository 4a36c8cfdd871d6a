//! One run of a handler, for one attempt or for a batch.

use std::{
    future::{poll_fn, ready},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::Either};
use tracing::{Instrument, Span};

use crate::{
    attempt::{Attempt, Claimed},
    encryption::level_for,
    facilities::Facilities,
    report::{Outcome, Report},
    settings::{Registered, Settings},
};

/// An attempt that has started.
pub(crate) struct Member {
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) span: Span,
}

impl Member {
    /// Also gives the payload.
    pub(crate) fn start(mut claimed: Claimed) -> (Self, String) {
        let span = claimed.start_span();
        (Self { attempt: Arc::new(claimed.attempt), span }, claimed.payload)
    }
}

/// Starts the attempts of tasks of one kind. The future calls their handler, and gives a report for
/// each. There is none without tasks.
pub(crate) fn prepare(
    mut tasks: Vec<Claimed>,
    settings: &Settings,
    facilities: &Arc<Facilities>,
) -> Option<(Vec<Member>, impl Future<Output = Vec<Report>> + Send + use<>)> {
    for Claimed { attempt, payload, .. } in &mut tasks {
        let of_type = settings.encrypted_kinds.get(&attempt.kind).copied().unwrap_or_default();
        attempt.encrypt = level_for(of_type, payload);
    }
    let (members, mut payloads): (Vec<_>, Vec<_>) = tasks.into_iter().map(Member::start).unzip();
    let first = Arc::clone(&members.first()?.attempt);
    let facilities = Arc::clone(facilities);
    let call = match settings.handlers.get(&first.kind) {
        Some(Registered::Single(handler)) => {
            let call = handler(Arc::clone(&first), payloads.pop()?, facilities);
            Either::Left(call.instrument(members[0].span.clone()).map(|report| vec![report]))
        }
        Some(Registered::Batch(handler)) => {
            let attempts = members.iter().map(|member| Arc::clone(&member.attempt));
            Either::Right(handler(attempts.zip(payloads).collect(), facilities))
        }
        None => {
            let problem = format!("worker {} has no handler for this kind", settings.name);
            let report = Report::because(Outcome::Unreadable, "unknown_kind", problem);
            Either::Right(ready(vec![report]).boxed())
        }
    };
    let redactor = Arc::clone(&settings.redactor);
    let attempts: Vec<_> = members.iter().map(|member| Arc::clone(&member.attempt)).collect();
    Some((members, async move {
        let mut call = pin!(call);
        let reports = poll_fn(|context| first.computing(|| call.as_mut().poll(context))).await;
        // Redacting here keeps the application's code off the queue runner's thread.
        attempts
            .iter()
            .zip(reports)
            .map(|(attempt, report)| attempt.seal_error(report.cleaned(&*redactor)))
            .collect()
    }))
}

/// The report of each attempt of a call that has reached its timeout.
pub(crate) fn overdue(members: &[Member]) -> Report {
    if let [only] = members {
        return only.attempt.overdue();
    }
    let problem = format!("its batch of {} ran past a timeout, so it runs alone", members.len());
    Report::because(Outcome::Released(Duration::ZERO), "timeout", problem)
}
