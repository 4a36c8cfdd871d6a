//! DBOS as a peer. Each of its tasks is a workflow of three steps, on a queue.

use std::{
    env, io,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use dbos::{Config, DBOS, Enqueue, QueueConflict, QueueOptions, StartOptions};
use futures_util::{StreamExt, TryStreamExt, stream};

static HANDLED: AtomicU64 = AtomicU64::new(0);
static EXPECTED: AtomicU64 = AtomicU64::new(0);

async fn three_steps(number: u64) -> dbos::Result<()> {
    for name in ["one", "two", "three"] {
        dbos::step(name, || async move { dbos::Result::Ok(number) }).await?;
    }
    let handled = HANDLED.fetch_add(1, Ordering::Relaxed) + 1;
    if handled.is_multiple_of(EXPECTED.load(Ordering::Relaxed)) {
        println!("handled all");
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tasks: u64 = env::args().nth(2).ok_or("usage: fill|work TASKS")?.parse()?;
    let fills = env::args().nth(1).as_deref() == Some("fill");
    let dbos = DBOS::new(Config {
        app_version: Some("1".to_owned()),
        executor_id: Some(std::process::id().to_string()),
        max_connections: env::var("POOL")?.parse()?,
        listen_queues: fills.then(Vec::new),
        ..Config::new("peer", env::var("DATABASE_URL")?)
    });
    let workflow = dbos.register_workflow("three_steps", three_steps)?;
    if !fills {
        EXPECTED.store(tasks, Ordering::Relaxed);
        println!("loaded");
        io::stdin().read_line(&mut String::new())?;
    }
    dbos.launch().await?;
    let queue = QueueOptions {
        worker_concurrency: Some(env::var("SLOTS")?.parse()?),
        polling_interval: Duration::from_millis(10),
        ..QueueOptions::default()
    };
    dbos.register_queue("default", queue, QueueConflict::UpdateIfLatestVersion).await?;
    if !fills {
        return std::future::pending().await;
    }

    let began = Instant::now();
    let on_queue = || StartOptions { queue: Some(Enqueue::new("default")), ..Default::default() };
    let enqueue = async |number| workflow.start_with(number, on_queue()).await.map(drop);
    stream::iter(0..tasks).map(Ok).try_for_each_concurrent(16, enqueue).await?;
    println!("filled in {}", began.elapsed().as_secs_f64());
    Ok(())
}
