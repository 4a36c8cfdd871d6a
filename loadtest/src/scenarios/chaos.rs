//! Money moves between accounts while processes and servers fail. Then the books are checked.

mod check;
mod faults;

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::Duration,
};

use anyhow::Result;
use clap::{Args, ValueEnum};
use futures_util::future::try_join_all;
use postrider_producer::NewTask;
use postrider_testbed::{
    Bed,
    saga::{self, Saga, SendSignal},
};
use sqlx::PgPool;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use self::faults::Fleet;
use crate::{
    rig::{node::pool, report::Report, servers::Rig},
    workloads::{
        audit,
        bank::{self, WIRE},
        notice,
    },
};

const PRODUCERS: u32 = 4;
const TRANSFERS_PER_SAGA: u64 = 70;
/// Tasks are stuck once none has finished for this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A run that has not ended may still enqueue its follower.
const UNFINISHED: &str = "(select from postrider.tasks where state in ('pending', 'running')
    union all select from postrider._run where state = 'running'
    union all select from postrider._step where undo_state = 'due'
    union all select from postrider._event_outbox union all select from postrider._event_loss) unfinished";

#[derive(Args)]
pub(crate) struct Options {
    /// Decides the order of faults and what each transfer does; timing still varies
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The fewest transfers to commit; producers go on until the last fault
    #[arg(long, default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    tasks: u64,
    /// How many faults to cause; 15 include each kind
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(0..=1000))]
    faults: u32,
    /// Transactions a second
    #[arg(long, default_value_t = 700, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// Tasks in one ticket; by default, relays choose
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    bundle: Option<u16>,
    /// Remove a safeguard from this run's database, to see the check fail
    #[arg(long)]
    without: Option<Safeguard>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Safeguard {
    Fencing,
    Reconciler,
}

impl Safeguard {
    fn removal(self) -> &'static str {
        match self {
            Self::Fencing => {
                "do $$ begin
                    execute replace(pg_get_functiondef('postrider._commit'::regproc), 'return row_id is not null;', 'return true;');
                end $$;
                create or replace function postrider._end_backends(backends integer[]) returns void
                language sql as 'select'"
            }
            Self::Reconciler => {
                "create or replace function postrider._queues_to_reconcile() returns table (queue text, is_consumed boolean)
                language sql as 'select null::text, false where false'"
            }
        }
    }
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let (bed, subscriber) = (rig.bed().await?, rig.bed().await?);
    tokio::try_join!(bed.run(notice::TABLES), subscriber.run(notice::TABLES))?;
    bed.run(bank::TABLES).await?;
    bed.run(audit::TABLES).await?;
    bed.run(saga::TABLES).await?;
    if let Some(size) = options.bundle {
        bed.set_bundle("default", size).await?;
    }
    let limits = format!(
        r#"{{"concurrency": {}, "rate": 500, "has_breaker": true, "tenant_concurrency": {}}}"#,
        bank::WIRES_AT_ONCE,
        bank::WIRES_OF_A_TENANT
    );
    bed.set_limit("kind", WIRE, &limits).await?;
    if let Some(safeguard) = options.without {
        bed.run(safeguard.removal()).await?;
    }
    let mut fleet = Fleet::start(&bed, &subscriber).await?;
    let (committed, faults_are_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let is_done = || {
        faults_are_over.load(Ordering::Relaxed)
            && committed.load(Ordering::Relaxed) >= options.tasks
    };

    let producer = async |producer: u32| {
        let mut teller = bank::Teller::new(pool(&bed.database_url, 1)?, options.seed, producer);
        let mut turns = interval(Duration::from_secs(PRODUCERS.into()) / options.rate);
        turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while !is_done() {
            turns.tick().await;
            match teller.serve().await {
                Ok(is_committed) => _ = committed.fetch_add(is_committed.into(), Ordering::Relaxed),
                // The transfer's row says whether it committed.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
        anyhow::Ok(())
    };
    let sagas = async {
        let pool = pool(&bed.database_url, 1)?;
        for number in (0..).take_while(|_| !is_done()) {
            sleep(Duration::from_secs(TRANSFERS_PER_SAGA) / options.rate).await;
            // The saga's row says whether it committed.
            let _ = timeout(Duration::from_secs(10), start_saga(&pool, number)).await;
        }
        anyhow::Ok(())
    };
    let havoc = async {
        fleet
            .suffer(rig, options.seed, options.faults, || committed.load(Ordering::Relaxed))
            .await?;
        faults_are_over.store(true, Ordering::Relaxed);
        anyhow::Ok(())
    };
    tokio::try_join!(try_join_all((0..PRODUCERS).map(producer)), sagas, havoc)?;
    // Every instant up to here is owed a run.
    bed.run("create table ending as select date_trunc('second', now()) as at").await?;
    bed.until_count("postrider._schedule, ending where window_start >= at", 1).await?;
    bed.run("select postrider._pause_schedule('audit', true, null)").await?;
    let seconds = settle([&bed, &subscriber]).await?;
    notice::gather(&bed, &subscriber).await?;
    fleet.expect_running()?;

    let mut report = Report::new(format!("Chaos with seed {}", options.seed));
    check::count(&bed, &mut report).await?;
    report.add("faults", "run", options.faults.into());
    report.add("seconds_to_settle", "run", seconds);
    Ok(report)
}

/// A third die and are undone. Half would wait for ever if the wake-up of their signal were lost.
async fn start_saga(pool: &PgPool, number: i64) -> Result<()> {
    let patience = if number % 2 == 0 { Duration::MAX } else { Duration::from_millis(100) };
    let mut tx = pool.begin().await?;
    Saga { number, patience, dies: number % 3 == 0, crash_at: None }.start(&mut tx).await?;
    NewTask::new(&SendSignal(number))
        .delay(Duration::from_millis(number as u64 % 5 * 50))
        .enqueue(&mut tx)
        .await?;
    Ok(tx.commit().await?)
}

async fn settle(beds: [&Bed; 2]) -> Result<f64> {
    let (began, mut progressed, mut fewest) = (Instant::now(), Instant::now(), i64::MAX);
    while fewest > 0 && progressed.elapsed() < PATIENCE {
        let unfinished = unfinished(beds).await?;
        if unfinished < fewest {
            (fewest, progressed) = (unfinished, Instant::now());
            eprintln!("  {unfinished} tasks to go");
        }
        sleep(Duration::from_secs(2)).await;
    }
    Ok(began.elapsed().as_secs_f64())
}

/// Counts work in the order in which it moves, so that none is missed on its way.
async fn unfinished(beds @ [bank, _]: [&Bed; 2]) -> Result<i64> {
    let mut unfinished = bank.count(UNFINISHED).await?;
    let announced = bank.count("transfers where is_announced").await?;
    for bed in beds {
        unfinished += bed
            .get::<i64>(format!("select abs({announced} - received) from postrider._subscription"))
            .await?;
        unfinished += bed.count(UNFINISHED).await?;
    }
    Ok(unfinished)
}
