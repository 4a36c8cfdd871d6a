//! What a worker tells operators about its load, with each renewal of its lease.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use postrider_telemetry::internal::cpu_times;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Queue, compute::cores, queue::MAX_CONCURRENCY};

/// Means are over about this many of the latest attempts.
const MEMORY: u32 = 200;

/// How an attempt's time divides, on average.
#[derive(Default, Serialize)]
pub(crate) struct Profile {
    compute_seconds: f64,
    wait_seconds: f64,
    #[serde(skip)]
    attempts: u32,
}

impl Profile {
    fn add(&mut self, compute: Duration, wait: Duration) {
        self.attempts = (self.attempts + 1).min(MEMORY);
        self.compute_seconds +=
            (compute.as_secs_f64() - self.compute_seconds) / f64::from(self.attempts);
        self.wait_seconds += (wait.as_secs_f64() - self.wait_seconds) / f64::from(self.attempts);
    }

    /// The concurrency that keeps the cores busy: cores × (1 + wait / compute).
    pub(crate) fn fitting_concurrency(&self, cores: usize) -> Option<usize> {
        let fitting = cores as f64 * (1.0 + self.wait_seconds / self.compute_seconds.max(1e-6));
        (self.attempts > 0).then_some(fitting.round().min(MAX_CONCURRENCY.into()) as usize)
    }
}

#[derive(Default)]
pub(crate) struct Load {
    pub(crate) slots: usize,
    pub(crate) busy_slots: usize,
    pub(crate) is_self_sizing: bool,
    /// What the slots can finish. Relays size bundles by it.
    pub(crate) tasks_per_second: Option<f64>,
    pub(crate) profile: Profile,
    kinds: BTreeMap<String, Profile>,
}

impl Load {
    pub(crate) fn add_attempt(&mut self, kind: &str, compute: Duration, wait: Duration) {
        self.profile.add(compute, wait);
        match self.kinds.get_mut(kind) {
            Some(profile) => profile.add(compute, wait),
            None => self.kinds.entry(kind.to_owned()).or_default().add(compute, wait),
        }
    }
}

/// One queue's load, which its queue runner writes.
#[derive(Clone)]
pub(crate) struct SharedLoad(Arc<Mutex<Load>>);

impl SharedLoad {
    pub(crate) fn get(&self) -> MutexGuard<'_, Load> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Vitals {
    /// In the order of the worker's queues.
    pub(crate) queues: Vec<(String, SharedLoad)>,
    cores: usize,
    last_reading: (Instant, Duration),
}

impl Vitals {
    pub(crate) fn new<'a>(queues: impl Iterator<Item = &'a Queue>) -> Self {
        let load = |queue: &Queue| Load { slots: queue.min as usize, ..Load::default() };
        let queues =
            queues.map(|queue| (queue.name.clone(), SharedLoad(Arc::new(Mutex::new(load(queue))))));
        Self {
            queues: queues.collect(),
            cores: cores(),
            last_reading: (Instant::now(), cpu_times().iter().sum()),
        }
    }

    pub(crate) fn slots(&self) -> Vec<i32> {
        self.queues.iter().map(|(_, load)| load.get().slots as i32).collect()
    }

    /// The CPU figure covers the time since the last call.
    pub(crate) fn read(&mut self) -> Value {
        let cpu = cpu_times().iter().sum();
        let (then, cpu_then) = std::mem::replace(&mut self.last_reading, (Instant::now(), cpu));
        let queue = |(name, load): &(String, SharedLoad)| {
            let load = load.get();
            json!({
                "name": name,
                "slots": load.slots,
                "busy_slots": load.busy_slots,
                "self_sizing": load.is_self_sizing,
                "fitting_concurrency": load.profile.fitting_concurrency(self.cores),
                "tasks_per_second": load.tasks_per_second,
                "kinds": load.kinds,
            })
        };
        json!({
            "cores": self.cores,
            "cores_used": cpu.saturating_sub(cpu_then).as_secs_f64() / then.elapsed().as_secs_f64().max(0.1),
            "host_load": host_load(),
            "memory_bytes": memory_stats::memory_stats().map(|memory| memory.physical_mem),
            "queues": self.queues.iter().map(queue).collect::<Vec<_>>(),
        })
    }
}

/// The load average over a minute, on Linux.
fn host_load() -> Option<f64> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split(' ').next()?.parse().ok()
}
