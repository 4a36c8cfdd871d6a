//! Workflows: their rate, their weight while they wait, and how soon a signal wakes one.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::Args;
use postrider_producer::{NewSignal, NewTask, Signalled, TaskRef};
use postrider_testbed::Bed;
use sqlx::PgPool;

use super::drain::{best_tuning, drain, drain_peer};
use crate::{
    rig::{
        bare::warm,
        node::pool,
        pace::{lateness, open_loop, send_probe},
        peers::Peer,
        report::Report,
        servers::{Rig, expect_finished_once, start_node},
    },
    workloads::probe::{Probe, unix_micros},
};

const PLAIN_TASKS: u64 = 100_000;
const SIGNALS_PER_SECOND: f64 = 100.0;
const SIGNALLING: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(crate) struct Options {
    /// Workflows of three steps in the backlog
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(100..=1_000_000))]
    workflows: u64,
    /// Workflows that wait while other tasks drain
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(..=10_000_000))]
    waiting: u32,
    /// Interleaved rounds, of which the median is shown
    #[arg(long, default_value_t = 3)]
    rounds: u8,
    /// Also install and run DBOS for Rust, which needs Rust 1.95.0
    #[arg(long)]
    peers: bool,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let workflows = options.workflows;
    let mut report =
        Report::new("Workflows of three steps a second, plain tasks a second, and latency");
    let mut tuning = None;
    if options.peers {
        Peer::Dbos.install().await?;
        tuning = Some(best_tuning(rig, Peer::Dbos, workflows).await?);
    }
    let (empty, crowded) = (rig.bed().await?, rig.bed().await?);
    add_waiting(&crowded, options.waiting).await?;
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        for (row, worker) in
            [("postrider_default", "--steps"), ("postrider", "--steps --concurrency 64")]
        {
            let bed = rig.bed().await?;
            drain(rig, &bed, &mut report, row, workflows, worker).await?;
            expect_finished_once(&bed, workflows).await?;
            ensure!(
                bed.count("postrider.steps").await? == 3 * workflows as i64,
                "a step is missing"
            );
        }
        if let Some(tuning) = tuning {
            drain_peer(rig, &mut report, Peer::Dbos, workflows, tuning).await?;
        }
        for (row, bed) in [("plain_tasks", &empty), ("plain_tasks_beside_waiting", &crowded)] {
            drain(rig, bed, &mut report, row, PLAIN_TASKS, "").await?;
            bed.run("truncate postrider._finished; delete from postrider._worker").await?;
        }
        wake_ups(rig, &mut report).await?;
    }
    Ok(report)
}

/// Writes the rows that a wait leaves, since running that many workflows would take many minutes.
async fn add_waiting(bed: &Bed, workflows: u32) -> Result<()> {
    let waiting =
        NewTask::new(&Probe { number: 0, due: Some(0) }).delay(Duration::from_secs(86_400));
    bed.enqueue_copies(waiting, workflows as usize).await?;
    bed.run(
        "update postrider._live
        set has_steps = true, waiting_for = 'signal:go', first_scheduled_at = created_at;
        insert into postrider._step (task_id, name, type, state, number, started_at, until)
        select id, 'go', 'signal', 'waiting', 1, created_at, available_at from postrider._live",
    )
    .await?;
    bed.run("vacuum").await
}

/// From a signal to its workflow's next line, beside from an enqueue to its handler.
async fn wake_ups(rig: &Rig, report: &mut Report) -> Result<()> {
    for (row, arguments) in [("enqueue", "worker"), ("signal", "worker --steps")] {
        let bed = rig.bed().await?;
        let (_relay, worker) =
            (start_node(&bed, "relay").await?, start_node(&bed, arguments).await?);
        let pool = warm(pool(&bed.database_url, 8)?).await?;
        let waiting = if row == "signal" {
            (SIGNALS_PER_SECOND * SIGNALLING.as_secs_f64()) as u64
        } else {
            0
        };
        let workflow = |number| NewTask::new(&Probe { number, due: Some(0) }).key(number);
        bed.enqueue_all((0..waiting).map(workflow)).await?;
        bed.until_count("postrider.tasks where waiting_for is not null", waiting as i64).await?;

        let (since, next) = (unix_micros(), AtomicU64::new(0));
        let send = |planned| {
            let number = (waiting > 0).then(|| next.fetch_add(1, Ordering::Relaxed));
            send(pool.clone(), number, planned)
        };
        let sent = open_loop(SIGNALS_PER_SECOND, SIGNALLING, send).await?;
        report.add_spread(row, lateness(&worker, since, sent).await?);
    }
    Ok(())
}

/// Signals the workflow with this number or, without one, enqueues a probe.
async fn send(pool: PgPool, workflow: Option<u64>, planned: i64) -> Result<()> {
    let Some(number) = workflow else { return send_probe(pool, planned, Duration::ZERO).await };
    let signal = NewSignal::new("go", &planned);
    let answer = signal.send(&mut *pool.acquire().await?, TaskRef::key::<Probe>(number)).await?;
    ensure!(answer == Signalled::Sent, "workflow {number} is not waiting");
    Ok(())
}
