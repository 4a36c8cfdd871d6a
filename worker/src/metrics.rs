use std::{
    collections::HashMap,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use chrono::{DateTime, Utc};
use postrider_telemetry::internal::{
    Durations, Labels, attempt_counter, register, register_durations,
};
use prometheus_client::metrics::{
    counter::Counter, family::Family, gauge::Gauge, histogram::Histogram,
};
use tokio::time::Instant;

use crate::{
    attempt::{Attempt, Claimed},
    report::{COUNTED_OUTCOMES, Outcome, Report},
};

/// Every kind on every queue of a large worker would make too many series.
const MAX_KINDS_AT_ZERO: usize = 1000;

type ByQueue = Family<Labels<1>, Gauge>;

struct Families {
    slots: ByQueue,
    busy_slots: ByQueue,
    held_tickets: ByQueue,
    broker_wait: Durations<1>,
    worker_wait: Durations<1>,
    first_start_delay: Durations<2>,
    claim_delay: Durations<2>,
    run_time: Durations<2>,
    end_to_end: Durations<2>,
    steps: Family<Labels<2>, Counter>,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| Families {
    slots: register("worker_slots", "The concurrency", Family::default()),
    busy_slots: register("worker_busy_slots", "Handlers that are running", Family::default()),
    held_tickets: register(
        "worker_held_tickets",
        "Tickets that wait for a slot",
        Family::default(),
    ),
    broker_wait: register_durations(
        "broker_wait_seconds",
        "From reaching the work queue until this worker got the ticket",
    ),
    worker_wait: register_durations(
        "worker_wait_seconds",
        "From getting the ticket until its task was claimed",
    ),
    first_start_delay: register_durations(
        "first_start_delay_seconds",
        "A task's first start minus its planned time",
    ),
    claim_delay: register_durations("claim_delay_seconds", "An attempt's start minus its due time"),
    run_time: register_durations("run_seconds", "The length of one attempt"),
    end_to_end: register_durations(
        "end_to_end_seconds",
        "A task's finish minus its first planned time",
    ),
    steps: register("steps", "Steps of workflows that have run", Family::default()),
});

pub(crate) fn count_step(kind: &str, outcome: &str) {
    FAMILIES
        .steps
        .get_or_create(&[("kind", kind.to_owned()), ("outcome", outcome.to_owned())])
        .inc();
}

/// One queue runner's metrics.
pub(crate) struct QueueMetrics {
    queue: String,
    /// Each kind that has a handler. Its histograms appear once the queue has had such a task.
    kinds: HashMap<String, Option<KindMetrics>>,
    /// All other kinds share an empty label, so that labels stay few.
    unknown_kinds: Option<KindMetrics>,
    broker_wait: Histogram,
    worker_wait: Histogram,
    pub(crate) slots: Share,
    pub(crate) busy_slots: Share,
    pub(crate) held_tickets: Share,
}

struct KindMetrics {
    labels: Labels<2>,
    /// By outcome and error class.
    attempts: Vec<((&'static str, &'static str), Counter)>,
    first_start_delay: Histogram,
    claim_delay: Histogram,
    run_time: Histogram,
    end_to_end: Histogram,
}

/// Shows a kind's counters at zero, so that their first rise can be seen.
fn start_counting(queue: &str, kind: &str) {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    if STARTED.fetch_add(1, Ordering::Relaxed) < MAX_KINDS_AT_ZERO {
        for (outcome, error_class) in COUNTED_OUTCOMES {
            attempt_counter(queue, kind, outcome, error_class);
        }
    }
}

fn seconds(from: DateTime<Utc>, to: DateTime<Utc>) -> f64 {
    (to - from).as_seconds_f64().max(0.0)
}

impl QueueMetrics {
    pub(crate) fn new<'a>(queue: &str, kinds: impl Iterator<Item = &'a String>) -> Self {
        let kinds: HashMap<_, _> = kinds.map(|kind| (kind.clone(), None)).collect();
        kinds.keys().for_each(|kind| start_counting(queue, kind));
        let labels = [("queue", queue.to_owned())];
        let share =
            |family: &ByQueue| Share { gauge: family.get_or_create_owned(&labels), value: 0 };
        Self {
            queue: queue.to_owned(),
            kinds,
            unknown_kinds: None,
            broker_wait: FAMILIES.broker_wait.get_or_create_owned(&labels),
            worker_wait: FAMILIES.worker_wait.get_or_create_owned(&labels),
            slots: share(&FAMILIES.slots),
            busy_slots: share(&FAMILIES.busy_slots),
            held_tickets: share(&FAMILIES.held_tickets),
        }
    }

    fn of_kind(&mut self, kind: &str) -> &mut KindMetrics {
        let (metrics, label) =
            self.kinds.get_mut(kind).map_or((&mut self.unknown_kinds, ""), |known| (known, kind));
        metrics.get_or_insert_with(|| {
            KindMetrics::new([("queue", self.queue.clone()), ("kind", label.to_owned())])
        })
    }

    /// Each wait is a difference on one clock, so that skew cannot distort it.
    pub(crate) fn record_start(
        &mut self,
        claimed: &Claimed,
        queued_at: Option<DateTime<Utc>>,
        received_at: Instant,
    ) {
        let attempt = &claimed.attempt;
        let held = attempt.began_at.saturating_duration_since(received_at).as_secs_f64();
        self.worker_wait.observe(held);
        if let Some(queued_at) = queued_at {
            self.broker_wait.observe((seconds(queued_at, attempt.started_at) - held).max(0.0));
        }
        let kind = self.of_kind(&attempt.kind);
        kind.claim_delay.observe(seconds(claimed.available_at, attempt.started_at));
        if claimed.is_first_start() {
            kind.first_start_delay.observe(seconds(attempt.scheduled_at, attempt.started_at));
        }
    }

    pub(crate) fn record_end(&mut self, attempt: &Attempt, report: &Report) {
        let (kind, now) = (self.of_kind(&attempt.kind), attempt.now());
        if report.outcome != Outcome::Unreadable {
            kind.run_time.observe(seconds(attempt.started_at, now));
        }
        if matches!(report.outcome.label(attempt.is_last()), "succeeded" | "skipped" | "dead") {
            kind.end_to_end.observe(seconds(attempt.scheduled_at, now));
        }
    }

    /// Counts an outcome that PostgreSQL has accepted. The relay counts lost attempts.
    pub(crate) fn count(&mut self, attempt: &Attempt, report: &Report) {
        if matches!(report.outcome, Outcome::Lost | Outcome::Fenced | Outcome::Unstarted) {
            return;
        }
        let outcome = (report.outcome.label(attempt.is_last()), report.error_class());
        let KindMetrics { attempts, labels: [(_, queue), (_, kind)], .. } =
            self.of_kind(&attempt.kind);
        if let Some((_, counter)) = attempts.iter().find(|(known, _)| *known == outcome) {
            counter.inc();
        } else {
            let counter = attempt_counter(queue, kind, outcome.0, outcome.1);
            counter.inc();
            attempts.push((outcome, counter));
        }
    }
}

impl KindMetrics {
    fn new(labels: Labels<2>) -> Self {
        Self {
            attempts: Vec::new(),
            first_start_delay: FAMILIES.first_start_delay.get_or_create_owned(&labels),
            claim_delay: FAMILIES.claim_delay.get_or_create_owned(&labels),
            run_time: FAMILIES.run_time.get_or_create_owned(&labels),
            end_to_end: FAMILIES.end_to_end.get_or_create_owned(&labels),
            labels,
        }
    }
}

/// One queue runner's part of a gauge, since several workers in a process may consume one queue.
pub(crate) struct Share {
    gauge: Gauge,
    value: i64,
}

impl Share {
    pub(crate) fn set(&mut self, value: usize) {
        self.gauge.inc_by(value as i64 - std::mem::replace(&mut self.value, value as i64));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
