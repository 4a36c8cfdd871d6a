//! Gauges of a whole database. Every relay reports the same figures, from its latest reading.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, Once, PoisonError, Weak},
    time::{Duration, Instant},
};

use postrider_schema::internal::Session;
use postrider_telemetry::internal::register_collector;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use sqlx::Row;

use crate::{failure::Failure, metrics::bounded_labels, upkeep::job::Job};

/// A reading takes longer the larger the backlog, but at most this share of the time.
const READING_SHARE: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A name, its help, and how two values under the same labels combine.
type Gauge = (&'static str, &'static str, fn(f64, f64) -> f64);

const SUM: fn(f64, f64) -> f64 = |a, b| a + b;

/// Gauges that one statement reads. Its columns are two labels, and then these in order.
struct Group {
    statement: &'static str,
    /// An empty name stands for no label.
    labels: [&'static str; 2],
    gauges: &'static [Gauge],
}

const GROUPS: [Group; 7] = [
    Group {
        statement: "select queue, kind, due::float8, held::float8, running::float8, dead::float8, coalesce(oldest_age, 0)
            from postrider._backlog(clock_timestamp(), 'infinity', '0')",
        labels: ["queue", "kind"],
        gauges: &[
            ("tasks_due", "Tasks that are due and unclaimed", SUM),
            ("tasks_held", "Due tasks that wait for a limit, a breaker, a paused kind or their ordering key", SUM),
            ("tasks_running", "Tasks that a worker has claimed", SUM),
            ("tasks_dead", "Tasks that wait for an operator", SUM),
            ("oldest_due_age_seconds", "Since the first planned time of the oldest unfinished task that has come due", f64::max),
        ],
    },
    Group {
        statement: "select coalesce(q.name, o.queue), '', coalesce(o.depth, 0)::float8, coalesce(o.oldest_age, 0),
                (q.paused_at is not null)::integer::float8, (q.is_full is true)::integer::float8, coalesce(q.workers, 0)::float8
            from postrider._list_queues() q full join postrider._outbox_backlog() o on o.queue = q.name",
        labels: ["queue", ""],
        gauges: &[
            ("outbox_depth", "Due tasks that no relay has published", SUM),
            ("outbox_oldest_age_seconds", "How long the oldest of those has been due", f64::max),
            ("queue_paused", "1 while the queue is paused", f64::max),
            ("queue_full", "1 while the queue refuses tasks", f64::max),
            ("queue_workers", "Workers that take the queue's tasks", SUM),
        ],
    },
    Group {
        statement: "select '', kind, (array_position('{closed, recovering, open}', state) - 1)::float8 from postrider._breakers()",
        labels: ["", "kind"],
        gauges: &[("breaker_state", "0 while closed, 1 while recovering, 2 while open", f64::max)],
    },
    Group {
        statement: "select name, '', overdue, coalesce(date_part('epoch', succeeded_at), 0),
                coalesce(date_part('epoch', window_start), 0), coalesce(date_part('epoch', window_end), 0)
            from postrider._schedule_health() order by overdue desc, name limit 1000",
        labels: ["schedule", ""],
        gauges: &[
            ("schedule_overdue_seconds", "Since the first instant that no success covers", f64::max),
            ("schedule_last_success_timestamp_seconds", "When the latest window succeeded; 0 if none has", f64::max),
            ("schedule_window_start_timestamp_seconds", "The start of that window", f64::max),
            ("schedule_window_end_timestamp_seconds", "The end of that window", f64::max),
        ],
    },
    Group {
        statement: "select '', '', waiting::float8, stuck::float8, oldest_age, (lost_at is not null)::integer::float8
            from postrider._event_health()",
        labels: ["", ""],
        gauges: &[
            ("events_waiting", "Events that no relay has published", SUM),
            ("events_stuck", "Of those, the ones that the broker would not take", SUM),
            ("events_oldest_age_seconds", "How long the oldest of them has waited", f64::max),
            ("events_lost", "1 from a loss of the broker's data until events are sent again", f64::max),
        ],
    },
    Group {
        statement: "select '', '', coalesce(sum(remaining), 0)::float8, coalesce(max(age), 0) from postrider._open_erasures()",
        labels: ["", ""],
        gauges: &[
            ("erasure_tasks_waiting", "Tasks that are known to wait for their erasure", SUM),
            ("erasure_oldest_age_seconds", "How long ago the oldest unfinished erasure began", f64::max),
        ],
    },
    Group {
        statement: "select name, '', coalesce(waiting, 0)::float8, (problem is not null)::integer::float8 from postrider._subscriptions()",
        labels: ["subscription", ""],
        gauges: &[
            ("subscription_waiting", "Messages that are not tasks yet", SUM),
            ("subscription_failing", "1 while relays cannot take its messages", f64::max),
        ],
    },
];

type Series = BTreeMap<(String, String), Vec<f64>>;
/// One for each group.
type Reading = [Series; GROUPS.len()];

/// By namespace, so that two relays of one database in one process do not add up.
static READINGS: Mutex<BTreeMap<String, Weak<Reading>>> = Mutex::new(BTreeMap::new());
static REGISTRATION: Once = Once::new();

pub(crate) struct Gauges {
    namespace: String,
    interval: Duration,
    /// Dropping it withdraws the gauges: no figure is better than a stale one.
    reading: Option<Arc<Reading>>,
}

impl Gauges {
    pub(crate) fn new(namespace: &str, interval: Duration) -> Self {
        REGISTRATION.call_once(|| register_collector(Readings));
        Self { namespace: namespace.to_owned(), interval, reading: None }
    }
}

impl Job for Gauges {
    async fn round(&mut self, session: &mut Session) -> Result<Duration, Failure> {
        let (started, last) = (Instant::now(), self.reading.take());
        let mut reading = Reading::default();
        // A kind whose backlog has cleared falls to zero, rather than vanish.
        let known = last.iter().flat_map(|last| last[0].keys());
        reading[0].extend(known.map(|labels| (labels.clone(), vec![0.0; GROUPS[0].gauges.len()])));
        for (series, group) in reading.iter_mut().zip(&GROUPS) {
            for row in session.fetch_all(sqlx::query(group.statement)).await? {
                let values = (2..row.len())
                    .map(|column| row.try_get(column))
                    .collect::<Result<Vec<_>, _>>()?;
                let labels = match group.labels {
                    // The statement bounds these, so that they never crowd out queues and kinds.
                    ["schedule" | "subscription", _] => (row.try_get(0)?, String::new()),
                    _ => bounded_labels(row.try_get(0)?, row.try_get(1)?),
                };
                group.combine(series, labels, &values);
            }
        }

        let reading = Arc::downgrade(self.reading.insert(Arc::new(reading)));
        READINGS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(self.namespace.clone(), reading);

        Ok(self
            .interval
            .max((started.elapsed() * READING_SHARE).min(LONGEST_PAUSE).min(self.interval * 12)))
    }
}

impl Group {
    fn combine(&self, series: &mut Series, labels: (String, String), values: &[f64]) {
        let totals = series.entry(labels).or_insert_with(|| vec![0.0; values.len()]);
        for ((total, value), (.., merge)) in totals.iter_mut().zip(values).zip(self.gauges) {
            *total = merge(*total, *value);
        }
    }
}

#[derive(Debug)]
struct Readings;

impl Collector for Readings {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut readings = READINGS.lock().unwrap_or_else(PoisonError::into_inner);
        readings.retain(|_, reading| reading.strong_count() > 0);
        for (index, group) in GROUPS.iter().enumerate() {
            let mut series = Series::new();
            for reading in readings.values().filter_map(Weak::upgrade) {
                reading[index].iter().for_each(|(labels, values)| {
                    group.combine(&mut series, labels.clone(), values)
                });
            }
            for (column, (name, help, _)) in group.gauges.iter().enumerate() {
                let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
                for ((first, second), values) in &series {
                    let mut labels =
                        vec![(group.labels[0], first.as_str()), (group.labels[1], second.as_str())];
                    labels.retain(|(name, _)| !name.is_empty());
                    match labels.is_empty() {
                        true => family.encode_gauge(&values[column])?,
                        false => family.encode_family(&labels)?.encode_gauge(&values[column])?,
                    }
                }
            }
        }
        Ok(())
    }
}
