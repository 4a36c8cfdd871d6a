//! One queue's waits while another, on the same relay and worker, is flooded.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use postrider_producer::NewTask;
use postrider_testbed::{Bed, Process};
use sqlx::PgPool;

use crate::{
    rig::{
        bare::warm,
        node::pool,
        pace::{lateness, open_loop},
        report::Report,
        servers::{Rig, node_command, start_node},
    },
    workloads::{
        flow::Workload,
        probe::{Probe, unix_micros},
    },
};

const FLOOD: usize = 100_000;
const PROBE_RATE: f64 = 100.0;
const LENGTH: Duration = Duration::from_secs(15);
const QUIET_QUEUE: &str = "other";

pub(super) async fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let (waiting, computing) =
        (Some((Workload::Waiting, FLOOD)), Some((Workload::Computing, FLOOD / 5)));
    let floods = [
        ("quiet", None, false),
        ("beside_flood", waiting, false),
        ("beside_full_cpu_pool", computing, false),
        // A pool on all cores also takes them from both servers, which elsewhere have their own.
        ("one_core_quiet", None, true),
        ("one_core_beside_full_cpu_pool", computing, true),
    ];
    for (row, flood, has_one_core) in floods.into_iter().cycle().take(3 * floods.len()) {
        eprintln!("  {row}");
        let bed = rig.bed().await?;
        let mut worker = node_command(&bed, &format!("worker --also {QUIET_QUEUE}"))?;
        if has_one_core {
            worker = on_one_core(&bed, &worker);
        }
        let (_relay, worker) = (
            start_node(&bed, "relay").await?,
            Process::spawn(&mut worker)?.quiet().started().await?,
        );
        let producers = warm(pool(&bed.database_url, 4)?).await?;
        probe(&producers, &worker, Duration::from_secs(1)).await?;
        // The probes begin as the flood commits, and outlast its way through the outbox.
        if let Some((workload, tasks)) = flood {
            bed.enqueue_copies(NewTask::new(&workload), tasks).await?;
        }
        report.add_spread(row, probe(&producers, &worker, LENGTH).await?);
        ensure!(
            flood.is_none() || bed.count("postrider.tasks where state = 'pending'").await? > 0,
            "the flood ended early"
        );
    }
    Ok(())
}

async fn probe(pool: &PgPool, worker: &Process, length: Duration) -> Result<Vec<f64>> {
    let since = unix_micros();
    let send = |planned| {
        let (task, pool) = (
            NewTask::new(&Probe { number: 0, due: Some(planned) }).queue(QUIET_QUEUE),
            pool.clone(),
        );
        async move { Ok(task.enqueue(&mut *pool.acquire().await?).await.map(drop)?) }
    };
    lateness(worker, since, open_loop(PROBE_RATE, length, send).await?).await
}

fn on_one_core(bed: &Bed, command: &Command) -> Command {
    let mut pinned = bed.command("taskset");
    pinned.args(["--cpu-list", "0"]).arg(command.get_program()).args(command.get_args());
    pinned.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    pinned
}
