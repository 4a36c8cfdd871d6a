//! Who goes next, on three workers of 16 slots and two relays.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use fastrand::Rng;
use futures_util::future::try_join_all;
use postrider_producer::NewTask;
use postrider_testbed::{Bed, Process, eventually};
use tokio::time::{interval, sleep};

use crate::{
    rig::{
        node::DEFAULT_SLOTS,
        report::Report,
        servers::{Rig, await_rounds, fill, start_node},
    },
    workloads::{
        probe::unix_micros,
        timed::{Run, runs, timed},
    },
};

const BACKLOG: u64 = 100_000;
const WORKERS: u32 = 3;
/// Workers say so each time that they have run this many probes.
const ROUND: u64 = 500;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Waits,
    Weights,
    Choosing,
    ShortestFirst,
}

#[derive(Args)]
pub(crate) struct Options {
    /// Run only these cases
    #[arg(long, value_delimiter = ',')]
    only: Vec<Case>,
}

/// The workers come first.
async fn fleet(bed: &Bed) -> Result<Vec<Process>> {
    let worker = format!("worker --expect {ROUND}");
    try_join_all([&worker, &worker, &worker, "relay", "relay"].map(|role| start_node(bed, role)))
        .await
}

fn waits(runs: &[Run]) -> Vec<f64> {
    runs.iter().map(|run| (run.start - run.due) as f64 / 1000.0).collect()
}

async fn all_runs(fleet: &[Process], label: &str, tasks: usize) -> Result<Vec<Run>> {
    eventually("each task to run once", async || Ok(runs(fleet, label).len() == tasks)).await?;
    Ok(runs(fleet, label))
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let mut report = Report::new("Who goes next");
    let is_wanted = |case| options.only.is_empty() || options.only.contains(&case);
    if is_wanted(Case::Waits) {
        behind_a_backlog(rig, &mut report, "priority_1", |task| task, |task| task.priority(1))
            .await?;
        let (large, small) =
            (|task: NewTask| task.tenant("large"), |task: NewTask| task.tenant("small"));
        behind_a_backlog(rig, &mut report, "small_tenant", large, small).await?;
    }
    if is_wanted(Case::Weights) {
        weights(rig, &mut report, "weight_3_has_10_ms", [10, 100]).await?;
        weights(rig, &mut report, "weight_3_has_100_ms", [100, 10]).await?;
    }
    if is_wanted(Case::Choosing) {
        choosing(rig, &mut report, "ten_tenants", 10, 0).await?;
        choosing(rig, &mut report, "a_tenant_for_each_task", BACKLOG, 0).await?;
        choosing(rig, &mut report, "ten_beside_a_paused_million", 10, 1_000_000).await?;
    }
    if is_wanted(Case::ShortestFirst) {
        mixed_lengths(rig, &mut report, "due_order", false).await?;
        mixed_lengths(rig, &mut report, "shortest_first", true).await?;
    }
    Ok(report)
}

/// How long 200 tasks wait that come one by one, right after a backlog. All take 100 ms.
async fn behind_a_backlog(
    rig: &Rig,
    report: &mut Report,
    row: &str,
    of_backlog: impl Fn(NewTask) -> NewTask,
    of_probe: impl Fn(NewTask) -> NewTask,
) -> Result<()> {
    const PROBES: usize = 200;
    eprintln!("{row}");
    let bed = rig.bed().await?;
    let fleet = fleet(&bed).await?;
    bed.enqueue_copies(of_backlog(timed("", 100, 0)), BACKLOG as usize).await?;
    let mut turns = interval(Duration::from_millis(53));
    for _ in 0..PROBES {
        turns.tick().await;
        bed.enqueue(of_probe(timed("probe", 100, unix_micros()))).await?;
    }
    report.add_spread(row, waits(&all_runs(&fleet, "probe", PROBES).await?));
    Ok(())
}

/// The run time of a tenant with a weight of 3 over that of one with 1, in the first 15 s.
async fn weights(rig: &Rig, report: &mut Report, row: &str, millis: [u64; 2]) -> Result<()> {
    eprintln!("{row}");
    let bed = rig.bed().await?;
    bed.set_tenant("heavy", r#"{"weight": 3}"#).await?;
    for (tenant, millis) in ["heavy", "light"].into_iter().zip(millis) {
        bed.enqueue_copies(timed(tenant, millis, 0).tenant(tenant), (800_000 / millis) as usize)
            .await?;
    }
    let fleet = fleet(&bed).await?;
    sleep(Duration::from_secs(15)).await;
    let time_of =
        |tenant| runs(&fleet, tenant).iter().map(|run| run.end - run.start).sum::<i64>() as f64;
    report.add(row, "run_time_ratio", time_of("heavy") / time_of("light"));
    Ok(())
}

/// Drains tasks that do nothing, and times the function that chooses them.
async fn choosing(
    rig: &Rig,
    report: &mut Report,
    row: &str,
    tenants: u64,
    paused: u64,
) -> Result<()> {
    let bed = rig.bed().await?;
    bed.run(format!("alter database {} set track_functions = 'pl'", bed.name)).await?;
    bed.set_tenant("paused", r#"{"paused_at": "2020-01-01"}"#).await?;
    fill(&bed, paused, |task, _| task.tenant("paused")).await?;
    fill(&bed, BACKLOG, |task, number| task.tenant(number % tenants)).await?;
    bed.run("select postrider._set_paused('default', true); analyze; checkpoint").await?;
    let mut fleet = fleet(&bed).await?;
    bed.run("select postrider._set_paused('default', false)").await?;
    eventually("a start", async || {
        Ok(bed.count("(select from postrider._finished limit 1) f").await? > 0)
    })
    .await?;
    let meter = rig.meter(&Vec::from_iter(fleet.iter().map(Process::pid))).await?;
    await_rounds(&mut fleet, BACKLOG / ROUND - u64::from(WORKERS) + 1).await?;
    meter.record(report, row, BACKLOG)?;
    bed.until_count("postrider._finished", BACKLOG as i64).await?;
    // A backend writes its statistics as it ends.
    drop(fleet);
    sleep(Duration::from_secs(1)).await;
    let millis =
        "select total_time from pg_stat_user_functions where funcname = '_take_from_ready_sets'";
    report.add(row, "choosing_us", bed.get::<f64>(millis).await? * 1000.0 / BACKLOG as f64);
    Ok(())
}

/// 95% of tasks take 10 ms and 5% take 1 s. They come at 90% of what the slots can do, for a minute.
async fn mixed_lengths(
    rig: &Rig,
    report: &mut Report,
    row: &str,
    shortest_first: bool,
) -> Result<()> {
    const TICK: Duration = Duration::from_millis(10);
    const TICKS: u32 = 6000;
    eprintln!("{row}");
    let bed = rig.bed().await?;
    bed.run(format!(
        r#"select postrider._set_queue('default', '{{"shortest_first": {shortest_first}}}')"#
    ))
    .await?;
    let fleet = fleet(&bed).await?;
    let per_second = 0.9 * f64::from(WORKERS * DEFAULT_SLOTS) / (0.95 * 0.01 + 0.05 * 1.0);
    let (mut random, mut turns) = (Rng::with_seed(1), interval(TICK));
    let (mut short, mut long) = (0, 0);
    let began = unix_micros();
    for tick in 0..TICKS {
        turns.tick().await;
        let due = began + (TICK * tick).as_micros() as i64;
        let mut tasks = Vec::new();
        while f64::from(short + long) < per_second * (TICK * (tick + 1)).as_secs_f64() {
            let is_long = random.u8(..20) == 0;
            *(if is_long { &mut long } else { &mut short }) += 1;
            tasks.push(if is_long { timed("long", 1000, due) } else { timed("short", 10, due) });
        }
        bed.enqueue_all(tasks).await?;
    }
    for (label, tasks) in [("short", short), ("long", long)] {
        let runs = all_runs(&fleet, label, tasks as usize).await?;
        report.add_spread(&format!("{row}_{label}"), waits(&runs));
    }
    ensure!(bed.count("postrider._attempt").await? == 0, "an attempt failed");
    Ok(())
}
