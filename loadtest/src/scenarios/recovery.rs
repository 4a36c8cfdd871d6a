//! How long each kind of fault holds tasks up, with default settings.

use std::time::{Duration, Instant};

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{Bed, Signal, eventually_within};

use crate::{
    rig::{
        report::Report,
        servers::{Rig, await_line, fill, start_node},
    },
    workloads::probe::{HANGING, Hang},
};

const TASKS: u64 = 10_000;

pub(crate) async fn run(rig: &Rig) -> Result<Report> {
    let mut report = Report::new("Seconds until every task has finished, with default settings");
    let mut record = |row: &str, seconds: f64| {
        eprintln!("  {row}: {seconds:.1} s");
        report.add(row, "seconds", seconds);
    };
    record("worker_killed", silent_worker(rig, Signal::KILL).await?);
    record("worker_frozen", silent_worker(rig, Signal::STOP).await?);
    record("worker_full", full_worker(rig).await?);
    record("queue_purged", purged_queue(rig).await?);
    record("postgres_crashed", server_fault(rig, "crash", "postgres").await?);
    record("rabbitmq_crashed", server_fault(rig, "crash", "rabbitmq").await?);
    record("rabbitmq_wiped", server_fault(rig, "wipe", "rabbitmq").await?);
    Ok(report)
}

async fn seconds_until_finished(bed: &Bed) -> Result<f64> {
    let began = Instant::now();
    let is_done = async || Ok(bed.count("postrider.tasks where state <> 'succeeded'").await? == 0);
    eventually_within(Duration::from_secs(300), "every task to succeed", is_done).await?;
    Ok(began.elapsed().as_secs_f64())
}

/// From the signal.
async fn silent_worker(rig: &Rig, signal: Signal) -> Result<f64> {
    let bed = rig.bed().await?;
    let (_relay, mut victim) =
        (start_node(&bed, "relay").await?, start_node(&bed, "worker").await?);
    bed.enqueue(NewTask::new(&Hang)).await?;
    await_line(&mut victim, HANGING).await?;
    let _survivor = start_node(&bed, "worker").await?;
    victim.signal(signal)?;
    seconds_until_finished(&bed).await
}

/// The longest wait of tasks that a full worker shares with an idle one.
async fn full_worker(rig: &Rig) -> Result<f64> {
    let bed = rig.bed().await?;
    let _relay = start_node(&bed, "relay").await?;
    let mut full = start_node(&bed, "worker --concurrency 1 --prefetch 100").await?;
    bed.enqueue(NewTask::new(&Hang)).await?;
    await_line(&mut full, HANGING).await?;
    let _idle = start_node(&bed, "worker").await?;
    fill(&bed, 200, |task, _| task).await?;
    bed.until_succeeded(200).await?;
    bed.get("select date_part('epoch', max(started_at - available_at)) from postrider.attempts")
        .await
}

/// From the start of a worker.
async fn purged_queue(rig: &Rig) -> Result<f64> {
    let bed = rig.bed().await?;
    let _relay = start_node(&bed, "relay").await?;
    fill(&bed, TASKS, |task, _| task).await?;
    bed.until_published().await?;
    bed.broker().await?.purge("queue.default").await?;
    let _worker = start_node(&bed, "worker").await?;
    seconds_until_finished(&bed).await
}

/// From the server's return. The backlog is in the broker when the fault strikes.
async fn server_fault(rig: &Rig, fault: &str, server: &str) -> Result<f64> {
    let bed = rig.bed().await?;
    let (_relay, mut worker) =
        (start_node(&bed, "relay").await?, start_node(&bed, "worker").await?);
    // RabbitMQ can leave a queue without a leader if it is killed just after declaring it.
    tokio::time::sleep(Duration::from_secs(2)).await;
    worker.signal(Signal::STOP)?;
    fill(&bed, TASKS, |task, _| task).await?;
    bed.until_published().await?;
    rig.stack.run(&[fault, server]).await?;
    worker.signal(Signal::CONT)?;
    rig.stack.run(&["up", server]).await?;
    seconds_until_finished(&bed).await
}
