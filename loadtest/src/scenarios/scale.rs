//! The drain with millions of rows around it, and steady load while no row can be cleaned up.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use postrider_testbed::Process;
use sqlx::PgPool;

use super::drain::{BUNDLE, NO_OP_WORKER, drain};
use crate::{
    rig::{
        bare::warm,
        node::pool,
        pace::{lateness, open_loop, send_probe},
        report::Report,
        servers::{Rig, expect_finished_once, fill, start_node},
    },
    workloads::probe::unix_micros,
};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
const STEADY_RATE: f64 = 1000.0;

#[derive(Args)]
pub(crate) struct Options {
    /// Tasks that wait, and as many scheduled and finished; the small drains get a tenth
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1000..=10_000_000))]
    tasks: u64,
    /// How long the old snapshot is held
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    hold: Duration,
    /// Run only the drains, or only the snapshot
    #[arg(long, value_parser = ["drains", "snapshot"])]
    only: Option<String>,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let mut report = Report::new(format!(
        "Drains among {} tasks, and 1000/s under an old snapshot",
        options.tasks * 3
    ));
    if options.only.as_deref() != Some("snapshot") {
        drains(rig, options.tasks, &mut report).await?;
    }
    if options.only.as_deref() != Some("drains") {
        old_snapshot(rig, options.hold, &mut report).await?;
    }
    Ok(report)
}

async fn drains(rig: &Rig, tasks: u64, report: &mut Report) -> Result<()> {
    let large = rig.bed().await?;
    eprintln!("making {tasks} finished and {tasks} scheduled tasks");
    large.set_bundle("default", BUNDLE).await?;
    drain(rig, &large, &mut Report::default(), "history", tasks, NO_OP_WORKER).await?;
    fill(&large, tasks, |task, _| task.delay(WEEK)).await?;

    // The small drains come before, between and after the large ones.
    for large_run in [Some(("postrider_large", 1)), Some(("postrider_bundled_large", BUNDLE)), None]
    {
        for (row, bundle) in [("postrider_small", 1), ("postrider_bundled_small", BUNDLE)] {
            let small = rig.bed().await?;
            small.set_bundle("default", bundle).await?;
            drain(rig, &small, report, row, tasks / 10, NO_OP_WORKER).await?;
            expect_finished_once(&small, tasks / 10).await?;
        }
        if let Some((row, bundle)) = large_run {
            large.set_bundle("default", bundle).await?;
            drain(rig, &large, report, row, tasks, NO_OP_WORKER).await?;
        }
    }
    expect_finished_once(&large, tasks * 3).await
}

async fn old_snapshot(rig: &Rig, hold: Duration, report: &mut Report) -> Result<()> {
    let bed = rig.bed().await?;
    let (_relay, worker) =
        (start_node(&bed, "relay").await?, start_node(&bed, "worker --concurrency 100").await?);
    let pool = warm(pool(&bed.database_url, 16)?).await?;
    let mut sent = steady(&pool, &worker, hold / 8, "before_snapshot", report).await?;

    let mut snapshot = bed.pool.begin_with("begin isolation level repeatable read").await?;
    sqlx::query("select count(*) from business").execute(&mut *snapshot).await?;
    for quarter in 1..=4 {
        sent += steady(&pool, &worker, hold / 4, &format!("snapshot_quarter_{quarter}"), report)
            .await?;
    }
    snapshot.rollback().await?;
    sent += steady(&pool, &worker, hold / 4, "after_snapshot", report).await?;
    expect_finished_once(&bed, sent).await
}

pub(super) async fn steady(
    pool: &PgPool,
    worker: &Process,
    length: Duration,
    row: &str,
    report: &mut Report,
) -> Result<u64> {
    eprintln!("  {row}");
    let since = unix_micros();
    let sent =
        open_loop(STEADY_RATE, length, |planned| send_probe(pool.clone(), planned, Duration::ZERO))
            .await?;
    report.add_spread(row, lateness(worker, since, sent).await?);
    Ok(sent as u64)
}
