#[cfg(unix)]
mod process;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use prometheus_client::{
    collector::Collector,
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::{Metric, Registry},
};

/// From a millisecond to a day.
const BUCKETS: [f64; 20] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
    300.0, 900.0, 3600.0, 14_400.0, 86_400.0,
];

/// Names and values of labels. Values are not escaped, so they must be checked names.
pub type Labels<const N: usize> = [(&'static str, String); N];
/// A histogram of seconds for each set of labels.
pub type Durations<const N: usize> = Family<Labels<N>, Histogram>;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::with_prefix("postrider");
    #[cfg(unix)]
    registry.register_collector(Box::new(process::ProcessUsage));
    Mutex::new(registry)
});

/// Here, since relays count lost attempts and workers the rest, perhaps in one process.
static ATTEMPTS: LazyLock<Family<Labels<4>, Counter>> =
    LazyLock::new(|| register("attempts", "Attempts that this process ended", Family::default()));

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The metrics of this process's relays and workers, as OpenMetrics text.
///
/// Serve it yourself if you do not give them an address to listen on.
pub fn metrics() -> String {
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = encode(&mut text, &registry());
    text
}

/// Adds a metric to [`metrics`]. Call it once for each name.
pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    registry().register(name, help, metric.clone());
    metric
}

/// [`register`] for a histogram of seconds.
pub fn register_durations<const N: usize>(name: &str, help: &str) -> Durations<N> {
    register(name, help, Durations::new_with_constructor(|| Histogram::new(BUCKETS)))
}

/// Adds metrics that are worked out at each scrape.
pub fn register_collector(collector: impl Collector) {
    registry().register_collector(Box::new(collector));
}

/// One series of `postrider_attempts_total`.
pub fn attempt_counter(queue: &str, kind: &str, outcome: &str, error_class: &str) -> Counter {
    let labels =
        [("queue", queue), ("kind", kind), ("outcome", outcome), ("error_class", error_class)];
    ATTEMPTS.get_or_create_owned(&labels.map(|(name, value)| (name, value.to_owned())))
}
