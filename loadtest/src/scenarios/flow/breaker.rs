//! A provider that is down for 30 s, with and without a breaker.

use std::time::Duration;

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::eventually_within;

use crate::{
    rig::{
        pace::open_loop,
        report::Report,
        servers::{Rig, fleet},
    },
    workloads::{flow::Workload, probe::unix_micros},
};

const ARRIVALS_PER_SECOND: f64 = 50.0;
const BEFORE: Duration = Duration::from_secs(3);
const OUTAGE: Duration = Duration::from_secs(30);
/// With the default backoff, these are used up within 15 s.
const MAX_ATTEMPTS: u32 = 5;

pub(super) async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    eprintln!("  breaker");
    let (without, with) = tokio::try_join!(outage(rig, false), outage(rig, true))?;
    for (row, figures) in [("outage", without), ("outage_with_breaker", with)] {
        for (column, figure) in
            ["failed_calls", "dead", "seconds_to_catch_up"].into_iter().zip(figures)
        {
            report.add(row, column, figure);
        }
    }
    Ok(())
}

async fn outage(rig: &Rig, has_breaker: bool) -> Result<[f64; 3]> {
    let bed = rig.bed().await?;
    bed.set_limit("kind", "workload", &format!(r#"{{"has_breaker": {has_breaker}}}"#)).await?;
    let _fleet = fleet(&bed).await?;
    let from = unix_micros() + BEFORE.as_micros() as i64;
    let until = from + OUTAGE.as_micros() as i64;
    let send = |_| {
        let (task, pool) = (
            NewTask::new(&Workload::Outage(from, until)).max_attempts(MAX_ATTEMPTS),
            bed.pool.clone(),
        );
        async move { Ok(task.enqueue(&mut *pool.acquire().await?).await.map(drop)?) }
    };
    open_loop(ARRIVALS_PER_SECOND, BEFORE + OUTAGE, send).await?;
    let is_over = async || Ok(bed.count("postrider.tasks where finished_at is null").await? == 0);
    eventually_within(4 * OUTAGE, "all tasks to finish", is_over).await?;
    Ok([
        bed.count("postrider.attempts where outcome <> 'succeeded'").await? as f64,
        bed.count("postrider.tasks where state = 'dead'").await? as f64,
        (unix_micros() - until) as f64 / 1e6,
    ])
}
