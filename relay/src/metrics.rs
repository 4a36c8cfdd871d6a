use std::{
    collections::HashSet,
    sync::{LazyLock, Mutex, PoisonError},
};

use postrider_schema::internal::check_name;
use postrider_telemetry::internal::{
    Durations, Labels, attempt_counter, register, register_durations,
};
use prometheus_client::metrics::{
    counter::Counter, family::Family, gauge::Gauge, histogram::Histogram,
};

/// Producers can make up any number of queues and kinds. Those past this many share empty labels.
const MAX_LABEL_PAIRS: usize = 1000;

pub(crate) struct Metrics {
    pub(crate) tickets_published: Counter,
    pub(crate) tickets_resent: Counter,
    pub(crate) leases_reclaimed: Counter,
    pub(crate) events_published: Counter,
    pub(crate) events_unrouted: Counter,
    pub(crate) parked_messages: Gauge,
    events_received: Family<Labels<2>, Counter>,
    outbox_wait: Durations<1>,
    labelled: Mutex<HashSet<(String, String)>>,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    tickets_published: register(
        "tickets_published",
        "Tickets that the broker confirmed",
        Counter::default(),
    ),
    tickets_resent: register(
        "tickets_resent",
        "Tasks sent again because their ticket was gone",
        Counter::default(),
    ),
    leases_reclaimed: register(
        "leases_reclaimed",
        "Leases taken from silent workers",
        Counter::default(),
    ),
    events_published: register(
        "events_published",
        "Events that the broker confirmed",
        Counter::default(),
    ),
    events_unrouted: register(
        "events_unrouted",
        "Published events that no queue took",
        Counter::default(),
    ),
    parked_messages: register("parked_messages", "Messages in the parking queue", Gauge::default()),
    events_received: register(
        "events_received",
        "Messages taken from subscriptions",
        Family::default(),
    ),
    outbox_wait: register_durations(
        "outbox_wait_seconds",
        "From a task's due time until a relay took it",
    ),
    labelled: Mutex::default(),
});

/// Shows the counters at zero, so that their first rise can be seen.
pub(crate) fn register_all() {
    LazyLock::force(&METRICS);
}

/// The labels that stand for a queue and a kind, which may be empty.
pub(crate) fn bounded_labels(queue: &str, kind: &str) -> (String, String) {
    let mut labelled = METRICS.labelled.lock().unwrap_or_else(PoisonError::into_inner);
    let pair = (queue.to_owned(), kind.to_owned());
    let are_names =
        || [queue, kind].iter().all(|name| name.is_empty() || check_name("", name).is_ok());
    if !labelled.contains(&pair) {
        if labelled.len() >= MAX_LABEL_PAIRS || !are_names() {
            return Default::default();
        }
        labelled.insert(pair.clone());
        if !queue.is_empty() && !kind.is_empty() {
            // At zero, so that the first lost attempt can be seen as a rise.
            attempt_counter(queue, kind, "lost", "lost");
        }
    }
    pair
}

pub(crate) fn outbox_wait(queue: &str) -> Histogram {
    METRICS.outbox_wait.get_or_create_owned(&[("queue", bounded_labels(queue, "").0)])
}

pub(crate) fn count_lost_attempt(queue: &str, kind: &str) {
    let (queue, kind) = bounded_labels(queue, kind);
    attempt_counter(&queue, &kind, "lost", "lost").inc();
}

pub(crate) fn count_received(subscription: &str, messages: [usize; 4]) {
    for (outcome, count) in
        ["accepted", "duplicate", "not_deduplicated", "parked"].into_iter().zip(messages)
    {
        let labels = [("subscription", subscription.to_owned()), ("outcome", outcome.to_owned())];
        METRICS.events_received.get_or_create(&labels).inc_by(count as u64);
    }
}
