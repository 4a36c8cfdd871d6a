//! Tasks that wait, compute, or call a service with limits of its own.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use postrider_worker::{Task, TaskContext, TaskError};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::workloads::probe::{State, unix_micros};

const WAIT: Duration = Duration::from_millis(100);
/// Some milliseconds of one core.
const ROUNDS: u64 = 4_000_000;
const SERVICE_LATENCY: Duration = Duration::from_millis(20);
const SERVICE_CAPACITY: f64 = 24.0;

static SERVICE_CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) enum Workload {
    Waiting,
    Computing,
    /// A service that past its capacity gets slower than its callers get more.
    Saturating,
    /// A provider that is down between these microseconds since 1970.
    Outage(i64, i64),
}

impl Task for Workload {
    const KIND: &'static str = "workload";
}

pub(crate) async fn perform(
    workload: Workload,
    ctx: &mut TaskContext<State>,
) -> Result<(), TaskError> {
    match workload {
        Workload::Waiting => sleep(WAIT).await,
        Workload::Computing => {
            _ = ctx
                .compute(|| {
                    (0..ROUNDS).fold(1, |hash: u64, n| black_box(hash.wrapping_mul(31) ^ n))
                })
                .await
        }
        Workload::Saturating => {
            let load =
                f64::from(SERVICE_CALLS.fetch_add(1, Ordering::Relaxed) + 1) / SERVICE_CAPACITY;
            sleep(SERVICE_LATENCY.mul_f64(load.max(1.0).powf(1.3))).await;
            SERVICE_CALLS.fetch_sub(1, Ordering::Relaxed);
        }
        Workload::Outage(from, until) => {
            let is_down = (from..until).contains(&unix_micros());
            sleep(SERVICE_LATENCY).await;
            if is_down {
                return Err("the provider is down".into());
            }
        }
    }
    Ok(())
}
