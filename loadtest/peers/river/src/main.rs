//! River as a peer, with the pool and intervals of its own `riverqueue bench`.

use std::{
    env, io,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant, SystemTime},
};

use riverqueue::{
    BoxError, Client, InsertOpts, Job, JobArgs, QueueConfig, WorkContext, WorkOutcome, Workers,
    migrate::PostgresMigrator, sqlx::postgres::PgPoolOptions,
};
use serde::{Deserialize, Serialize};

const BULK: u64 = 5000;

static HANDLED: AtomicU64 = AtomicU64::new(0);
static EXPECTED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Debug, Deserialize, JobArgs, Serialize)]
#[river(kind = "probe")]
struct Probe {
    number: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<i64>,
}

async fn probe(_: WorkContext, job: Job<Probe>) -> Result<WorkOutcome, BoxError> {
    if let Some(due) = job.args.due {
        println!("late {due} {}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as i64 - due);
    }
    let handled = HANDLED.fetch_add(1, Ordering::Relaxed) + 1;
    if handled.is_multiple_of(EXPECTED.load(Ordering::Relaxed)) {
        println!("handled all");
    }
    Ok(WorkOutcome::Complete)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let tasks: u64 = env::args().nth(2).ok_or("usage: fill|work TASKS")?.parse()?;
    let pool = PgPoolOptions::new().max_connections(50).connect(&env::var("DATABASE_URL")?).await?;
    PostgresMigrator::new(pool.clone()).migrate_up().await?;
    let mut workers = Workers::new();
    workers.add_fn(probe)?;
    let queue = QueueConfig::new(env::var("SLOTS")?.parse()?)
        .with_fetch_cooldown(Duration::from_millis(2))
        .with_fetch_poll_interval(Duration::from_millis(20));
    let client = Client::builder(pool).workers(workers).queue("default", queue).build()?;

    if env::args().nth(1).as_deref() == Some("fill") {
        let began = Instant::now();
        for first in (0..tasks).step_by(BULK as usize) {
            let job = |number| (Probe { number, due: None }, InsertOpts::default());
            client.insert_many((first..tasks.min(first + BULK)).map(job)).await?;
        }
        println!("filled in {}", began.elapsed().as_secs_f64());
        return Ok(());
    }
    EXPECTED.store(tasks, Ordering::Relaxed);
    println!("loaded");
    io::stdin().read_line(&mut String::new())?;
    Ok(client.start()?.wait().await?)
}
