//! Enqueues and drains at once, with a short retention, so that pruning and vacuum count too.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use humantime::{format_duration, parse_duration};
use postrider_testbed::Bed;
use tokio::time::sleep;

use crate::rig::{
    report::Report,
    servers::{Rig, await_none, await_rounds, fill, peak_megabytes, rounds_handled, start_node},
};

/// The producer enqueues this many at a time, and stays a few rounds ahead of the worker.
const ROUND: u64 = 2000;
const ROUNDS_AHEAD: u64 = 10;
const PERIODS: u32 = 10;

#[derive(Args)]
pub(crate) struct Options {
    /// The length of the run; each tenth of it is a row
    #[arg(long, default_value = "10m", value_parser = parse_duration)]
    length: Duration,
    /// How long finished tasks are kept
    #[arg(long, default_value = "20s", value_parser = parse_duration)]
    retention: Duration,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let bed = rig.bed().await?;
    let retention = format!("relay --retention {}ms", options.retention.as_millis());
    let relay = start_node(&bed, &retention).await?;
    let mut workers = [start_node(&bed, &format!("worker --expect {ROUND}")).await?];
    let mut report = Report::new("Tasks a second, while they are enqueued, run and pruned");
    let (period, mut enqueued) = (options.length / PERIODS, 0);
    for number in 1..=PERIODS {
        let meter = rig.meter(&[workers[0].pid(), relay.pid(), std::process::id()]).await?;
        let (began, handled_before) = (Instant::now(), rounds_handled(&workers));
        while began.elapsed() < period {
            if enqueued < rounds_handled(&workers) + ROUNDS_AHEAD {
                fill(&bed, ROUND, |task, _| task).await?;
                enqueued += 1;
            } else {
                sleep(Duration::from_millis(20)).await;
            }
        }
        let row = format_duration(period * number).to_string();
        meter.record(&mut report, &row, (rounds_handled(&workers) - handled_before) * ROUND)?;
        add_table_sizes(&bed, &mut report, &row).await?;
        report.add(&row, "worker_mb", peak_megabytes(&workers[0])?);
    }
    await_rounds(&mut workers, enqueued).await?;
    await_none(&bed, "postrider._live").await?;
    let is_exact =
        rounds_handled(&workers) == enqueued && bed.count("postrider._attempt").await? == 0;
    ensure!(is_exact, "a task ran more than once");
    Ok(report)
}

async fn add_table_sizes(bed: &Bed, report: &mut Report, row: &str) -> Result<()> {
    for (column, tables) in [
        ("live_mb", "relname = '_live'"),
        ("finished_mb", "relname = '_finished'"),
        ("other_tables_mb", "relname not in ('_live', '_finished')"),
    ] {
        let size = format!(
            "select sum(pg_total_relation_size(relid))::float8 / 1e6 from pg_stat_user_tables
            where schemaname = 'postrider' and {tables}"
        );
        report.add(row, column, bed.get(size).await?);
    }
    Ok(())
}
