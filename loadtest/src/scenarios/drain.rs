//! How fast a backlog goes from the outbox to finished.

use anyhow::{Result, ensure};
use clap::Args;
use postrider_producer::NewTask;
use postrider_testbed::{Bed, Process};

use crate::{
    rig::{
        bare::{self, BareQueue},
        node::{DEFAULT_SLOTS, pool},
        peers::{Peer, Tuning},
        report::Report,
        servers::{
            Rig, await_line, await_none, await_rounds, expect_finished_once, fill, node_command,
            peak_megabytes, start_node, wal_position,
        },
    },
    workloads::probe::HANDLED_ALL,
};

/// River's own benchmark has as many slots.
pub(crate) const NO_OP_WORKER: &str = "--concurrency 2000";
pub(crate) const BUNDLE: u16 = 100;
/// A peer's processes report after each of this many parts of the backlog.
const PARTS: u64 = 100;
/// After a bulk insert, as autovacuum would: a peer's plans depend on fresh statistics.
const BEFORE_MEASURING: &str = "analyze; checkpoint";
/// The row whose tasks belong to this many tenants.
const WITH_TENANTS: &str = "postrider_tenants";
const TENANTS: u64 = 1000;
/// The slow contenders get this share of the tasks.
const SLOW_SHARE: u64 = 5;

#[derive(Args)]
pub(crate) struct Options {
    /// Tasks in the backlog; runs with a transaction each, and Celery, get a fifth
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    tasks: u64,
    /// Interleaved rounds, of which the median is shown
    #[arg(long, default_value_t = 3)]
    rounds: u8,
    /// Also install and run River, Graphile Worker and Celery
    #[arg(long)]
    peers: bool,
    /// Run only these rows
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let is_wanted =
        |row: &str| options.only.is_empty() || options.only.iter().any(|only| only == row);
    let peers: Vec<_> =
        Peer::ALL.into_iter().filter(|peer| options.peers && is_wanted(peer.name())).collect();
    for peer in &peers {
        peer.install().await?;
    }
    let (tasks, few) = (options.tasks, options.tasks / SLOW_SHARE);
    let mut report = Report::new(format!("Tasks a second, draining {tasks}"));
    let share_of = |peer| if peer == Peer::Celery { few } else { tasks };
    let mut tunings = Vec::new();
    for &peer in &peers {
        tunings.push(best_tuning(rig, peer, share_of(peer)).await?);
    }
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        let ours = [
            ("postrider_default", None, tasks, ""),
            (WITH_TENANTS, None, tasks, ""),
            ("postrider", Some(1), tasks, NO_OP_WORKER),
            ("postrider_bundled", Some(BUNDLE), tasks, NO_OP_WORKER),
            ("postrider_batch", None, tasks, "--batch"),
            ("postrider_transaction_default", None, few, "--write"),
            ("postrider_transaction", Some(1), few, "--write --prefetch 200"),
        ];
        for (row, bundle, tasks, worker) in
            ours.into_iter().filter(|contender| is_wanted(contender.0))
        {
            let bed = rig.bed().await?;
            if let Some(size) = bundle {
                bed.set_bundle("default", size).await?;
            }
            drain(rig, &bed, &mut report, row, tasks, worker).await?;
            expect_finished_once(&bed, tasks).await?;
            let writes = worker.contains("--write") || worker.contains("--batch");
            let expected = if writes { tasks as i64 } else { 0 };
            ensure!(bed.count("business").await? == expected, "a write is missing or doubled");
        }
        if is_wanted("bare_transaction") {
            let bed = rig.bed().await?;
            let pool = bare::warm(pool(&bed.database_url, DEFAULT_SLOTS)?).await?;
            let meter = rig.meter(&[std::process::id()]).await?;
            bare::transactions(&pool, DEFAULT_SLOTS.into(), few, None).await?;
            meter.record(&mut report, "bare_transaction", few)?;
        }
        if is_wanted("broker") {
            let bed = rig.bed().await?;
            let mut queue = BareQueue::open(&bed).await?;
            let meter = rig.meter(&[std::process::id()]).await?;
            queue.pass_through(tasks).await?;
            meter.record(&mut report, "broker", tasks)?;
        }
        for (&peer, &tuning) in peers.iter().zip(&tunings) {
            drain_peer(rig, &mut report, peer, share_of(peer), tuning).await?;
        }
    }
    Ok(report)
}

/// Fills the outbox, and times from the relay's launch until the last task has finished.
pub(crate) async fn drain(
    rig: &Rig,
    bed: &Bed,
    report: &mut Report,
    row: &str,
    tasks: u64,
    worker: &str,
) -> Result<()> {
    let shape = |task: NewTask, number| {
        if row == WITH_TENANTS { task.tenant(number % TENANTS) } else { task }
    };
    drain_of(rig, bed, report, row, tasks, worker, shape).await
}

/// The same, with tasks that `shape` makes of each probe and its number.
pub(super) async fn drain_of(
    rig: &Rig,
    bed: &Bed,
    report: &mut Report,
    row: &str,
    tasks: u64,
    worker: &str,
    shape: impl Fn(NewTask, u64) -> NewTask,
) -> Result<()> {
    // A relay's first start declares the queues.
    drop(start_node(bed, "relay").await?);
    let wal_at_first = wal_position(bed).await?;
    fill(bed, tasks, shape).await?;
    let wal_of_enqueues = wal_position(bed).await? - wal_at_first;
    bed.run(BEFORE_MEASURING).await?;
    let mut worker = start_node(bed, &format!("worker {worker} --expect {tasks}")).await?;

    let wal_before = wal_position(bed).await?;
    let mut meter = rig.meter(&[worker.pid()]).await?;
    let relay = Process::spawn(&mut node_command(bed, "relay")?)?.quiet();
    meter.include(&relay);
    await_line(&mut worker, HANDLED_ALL).await?;
    await_none(bed, "postrider._live where scheduled_at <= now()").await?;
    meter.record(report, row, tasks)?;
    report.add(row, "worker_mb", peak_megabytes(&worker)?);
    report.add(row, "relay_mb", peak_megabytes(&relay)?);
    report.add(row, "wal_bytes", (wal_position(bed).await? - wal_before) / tasks as f64);
    report.add(row, "enqueue_wal_bytes", wal_of_enqueues / tasks as f64);
    Ok(())
}

/// Tries each of a peer's settings once.
pub(super) async fn best_tuning(rig: &Rig, peer: Peer, tasks: u64) -> Result<Tuning> {
    let tunings = peer.tunings();
    let mut best = (0.0, tunings[0]);
    for &tuning in tunings.iter().filter(|_| tunings.len() > 1) {
        eprintln!("trying {tuning:?}");
        let rate = drain_peer(rig, &mut Report::default(), peer, tasks, tuning).await?;
        if rate > best.0 {
            best = (rate, tuning);
        }
    }
    Ok(best.1)
}

/// Returns its tasks a second.
pub(super) async fn drain_peer(
    rig: &Rig,
    report: &mut Report,
    peer: Peer,
    tasks: u64,
    tuning: Tuning,
) -> Result<f64> {
    let bed = rig.bed().await?;
    peer.fill(&bed, tasks).await?;
    bed.run(BEFORE_MEASURING).await?;
    // Of several processes, each may be left with less than a whole part.
    let (part, rounds) = match tuning.processes {
        1 => (tasks, 1),
        processes => (tasks / PARTS, PARTS - processes + 1),
    };
    let mut workers = Vec::new();
    for _ in 0..tuning.processes {
        workers.push(peer.load(&bed, part, tuning).await?);
    }

    let meter = rig.meter(&Vec::from_iter(workers.iter().map(Process::pid))).await?;
    workers.iter_mut().try_for_each(|worker| worker.send_line("go"))?;
    await_rounds(&mut workers, rounds).await?;
    if let Some(rows) = peer.unfinished() {
        await_none(&bed, rows).await?;
    }
    let (row, rate) = (peer.name(), meter.rate(tasks));
    meter.record(report, row, tasks)?;
    report.add(row, "worker_mb", workers.iter().map(peak_megabytes).sum::<Result<_>>()?);
    let Tuning { processes, slots, local_queue, pool } = tuning;
    for (column, value) in [
        ("processes", processes as u32),
        ("slots", slots),
        ("local_queue", local_queue),
        ("pool", pool),
    ] {
        if value > 0 {
            report.add(row, column, value.into());
        }
    }
    for worker in workers {
        Peer::stop(worker).await?;
    }
    Ok(rate)
}
