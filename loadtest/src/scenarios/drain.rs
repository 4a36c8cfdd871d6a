//! How fast a backlog goes from the outbox to finished.

use anyhow::{Result, ensure};
use clap::Args;
use postrider_testbed::{Bed, Process};

use crate::{
    rig::{
        bare::{self, BareQueue},
        node::pool,
        peers::Peer,
        report::Report,
        servers::{
            Rig, await_line, await_none, expect_finished_once, fill, node_command, peak_megabytes,
            start_node,
        },
    },
    workloads::probe::HANDLED_ALL,
};

/// River's own benchmark has as many slots.
pub(crate) const NO_OP_WORKER: &str = "--concurrency 2000";
pub(crate) const BUNDLE: u16 = 100;
const TRANSACTION_CONCURRENCY: u64 = 16;
/// After a bulk insert, as autovacuum would: a peer's plans depend on fresh statistics.
const BEFORE_MEASURING: &str = "analyze; checkpoint";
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
    let writing_worker = format!("--write --concurrency {TRANSACTION_CONCURRENCY} --prefetch 200");
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        let ours = [
            ("postrider", 1, tasks, NO_OP_WORKER),
            ("postrider_bundled", BUNDLE, tasks, NO_OP_WORKER),
            ("postrider_transaction", 1, few, &writing_worker),
        ];
        for (row, bundle, tasks, worker) in
            ours.into_iter().filter(|contender| is_wanted(contender.0))
        {
            let bed = rig.bed().await?;
            bed.set_bundle("default", bundle).await?;
            drain(rig, &bed, &mut report, row, tasks, worker).await?;
            expect_finished_once(&bed, tasks).await?;
            ensure!(
                [0, tasks as i64].contains(&bed.count("business").await?),
                "a write is missing or doubled"
            );
        }
        if is_wanted("bare_transaction") {
            let bed = rig.bed().await?;
            let pool = bare::warm(pool(&bed.database_url, TRANSACTION_CONCURRENCY as u32)?).await?;
            let meter = rig.meter(&[std::process::id()]).await?;
            bare::transactions(&pool, TRANSACTION_CONCURRENCY, few, None).await?;
            meter.record(&mut report, "bare_transaction", few)?;
        }
        if is_wanted("broker") {
            let bed = rig.bed().await?;
            let mut queue = BareQueue::open(&bed).await?;
            let meter = rig.meter(&[std::process::id()]).await?;
            queue.pass_through(tasks).await?;
            meter.record(&mut report, "broker", tasks)?;
        }
        for &peer in &peers {
            drain_peer(rig, &mut report, peer, if peer == Peer::Celery { few } else { tasks })
                .await?;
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
    // A relay's first start declares the queues.
    drop(start_node(bed, "relay").await?);
    fill(bed, tasks, |task| task).await?;
    bed.run(BEFORE_MEASURING).await?;
    let mut worker = start_node(bed, &format!("worker {worker} --expect {tasks}")).await?;

    let mut meter = rig.meter(&[worker.pid()]).await?;
    let relay = Process::spawn(&mut node_command(bed, "relay")?)?.quiet();
    meter.include(&relay);
    await_line(&mut worker, HANDLED_ALL).await?;
    await_none(bed, "postrider.tasks where state = 'running' and scheduled_at <= now()").await?;
    meter.record(report, row, tasks)?;
    report.add(row, "worker_mb", peak_megabytes(&worker)?);
    report.add(row, "relay_mb", peak_megabytes(&relay)?);
    Ok(())
}

async fn drain_peer(rig: &Rig, report: &mut Report, peer: Peer, tasks: u64) -> Result<()> {
    let bed = rig.bed().await?;
    peer.fill(&bed, tasks).await?;
    bed.run(BEFORE_MEASURING).await?;
    let mut worker = peer.load(&bed, tasks).await?;

    let meter = rig.meter(&[worker.pid()]).await?;
    worker.send_line("go")?;
    await_line(&mut worker, HANDLED_ALL).await?;
    if let Some(rows) = peer.unfinished() {
        await_none(&bed, rows).await?;
    }
    meter.record(report, peer.name(), tasks)?;
    report.add(peer.name(), "worker_mb", peak_megabytes(&worker)?);
    Peer::stop(worker).await
}
