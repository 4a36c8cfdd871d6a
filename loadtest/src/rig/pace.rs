//! Open-loop load: each send has its planned time, however long earlier ones take.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{Process, eventually};
use sqlx::PgPool;
use tokio::task::JoinSet;

use crate::workloads::probe::{Probe, unix_micros};

/// Past this many unanswered sends the system has plainly fallen behind.
const MAX_IN_FLIGHT: usize = 10_000;

/// Calls `send` with each probe's planned time, and returns how many there were.
pub(crate) async fn open_loop<F>(
    per_second: f64,
    length: Duration,
    mut send: impl FnMut(i64) -> F,
) -> Result<usize>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let count = (length.as_secs_f64() * per_second) as usize;
    let (began, began_micros) = (Instant::now(), unix_micros());
    let mut sends = JoinSet::new();
    for offset in (1..=count).map(|number| Duration::from_secs_f64(number as f64 / per_second)) {
        // Tokio's timer rounds up to a millisecond, which would count as latency.
        tokio::task::spawn_blocking(move || {
            std::thread::sleep(offset.saturating_sub(began.elapsed()))
        })
        .await?;
        sends.spawn(send(began_micros + offset.as_micros() as i64));
        while let Some(sent) = sends.try_join_next() {
            sent??;
        }
        anyhow::ensure!(sends.len() < MAX_IN_FLIGHT, "{MAX_IN_FLIGHT} sends are unanswered");
    }
    sends.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(count)
}

/// Enqueues a probe that is due `delay` after its planned send.
pub(crate) async fn send_probe(pool: PgPool, planned: i64, delay: Duration) -> Result<()> {
    let due = planned + delay.as_micros() as i64;
    let mut task = NewTask::new(&Probe { number: 0, due: Some(due) });
    if !delay.is_zero() {
        task = task.scheduled_at(SystemTime::UNIX_EPOCH + Duration::from_micros(due as u64));
    }
    task.enqueue(&mut *pool.acquire().await?).await?;
    Ok(())
}

/// Waits for `count` probes that were due from `since` on, and returns how late each was, in ms.
pub(crate) async fn lateness(worker: &Process, since: i64, count: usize) -> Result<Vec<f64>> {
    let mut millis = Vec::new();
    let has_all = async || {
        let read = |line: &str| {
            let (due, late) = line.strip_prefix("late ")?.split_once(' ')?;
            (due.parse::<i64>().ok()? >= since).then_some(late.parse::<f64>().ok()? / 1000.0)
        };
        millis = worker.log().lines().filter_map(read).collect();
        Ok(millis.len() == count)
    };
    eventually("each probe to start once", has_all).await?;
    Ok(millis)
}
