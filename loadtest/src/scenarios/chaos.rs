//! Money moves between accounts while processes and servers fail. Then the books are checked.

mod check;
mod cluster;
mod faults;
mod fleet;
mod load;
mod operator;
mod sabotage;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use postrider_producer::Keys;
use postrider_testbed::{Bed, eventually, saga};
use tokio::time::{Instant, sleep};

use self::{
    cluster::Cluster,
    faults::{Fault, Plan, Timing},
    fleet::Fleet,
    load::Load,
    sabotage::Safeguard,
};
use crate::{
    rig::{node::KEYS, report::Report, servers::Rig},
    workloads::{audit, bank, errand, notice},
};

/// Tasks are stuck once none has finished for this long.
const PATIENCE: Duration = Duration::from_secs(120);
const TASKS_FOR_EVERY_FEATURE: u64 = 2000;
/// How long release 1 runs alone, and how long each step of the rollout lasts.
const ROLLOUT_STEP: Duration = Duration::from_secs(5);

/// A run that has not ended may still enqueue its follower.
const UNFINISHED: &str = "(select from postrider.tasks where state in ('pending', 'running')
    union all select from postrider._run where state = 'running'
    union all select from postrider._replay where state = 'running'
    union all select from postrider._step where undo_state = 'due'
    union all select from postrider._event_outbox
    union all select from postrider._event_loss) unfinished";

#[derive(Args)]
pub(crate) struct Options {
    /// Decides the order of faults and what each transfer does; timing still varies
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The fewest transfers to commit; producers go on until the last fault
    #[arg(long, default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(1..=2_000_000))]
    tasks: u64,
    /// How many faults to cause; 18 include each kind
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(0..=1000))]
    faults: u32,
    /// Cause only this kind of fault
    #[arg(long)]
    only: Option<Fault>,
    /// Transactions a second
    #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// Use a lease of 3 s and a sweep of 1 s in place of the defaults, and shorter faults
    #[arg(long)]
    quick: bool,
    /// Start on release 1, and upgrade during the faults
    #[arg(long)]
    upgrade: bool,
    /// Also fill the servers' disks; this mounts a tmpfs for each, so it needs root
    #[arg(long)]
    full_disks: bool,
    /// Tasks in one ticket; by default, relays choose
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    bundle: Option<u16>,
    /// Remove a safeguard from this run's database, to see the check fail
    #[arg(long)]
    without: Option<Safeguard>,
    /// Delete one waiting task and copy another, to see the check fail
    #[arg(long)]
    plant: bool,
}

pub(crate) async fn run(options: &Options) -> Result<Report> {
    let fills_disks = matches!(options.only, Some(Fault::FillPostgres | Fault::FillRabbitMq));
    ensure!(options.full_disks || !fills_disks, "that fault needs --full-disks");
    KEYS.parse::<Keys>()?.install();
    let disks = [("POSTRIDER_STACK_DISKS", if options.full_disks { "1" } else { "0" })];
    let rig = Rig::start_with(&["postgres", "postgres2", "rabbitmq"], &disks).await?;
    let timing = if options.quick { &Timing::QUICK } else { &Timing::DEFAULT };
    let release_1 = if options.upgrade { Some(fleet::build_release_1().await?) } else { None };

    let cluster = Cluster::new(&rig.stack)?;
    let bank = cluster.database(release_1.as_deref()).await?;
    let subscriber = cluster.database(release_1.as_deref()).await?;
    let beds = [&bank, &subscriber];
    for tables in [bank::TABLES, audit::TABLES, saga::TABLES, errand::TABLES, notice::TABLES] {
        bank.run(tables).await?;
    }
    bank.run(operator::TABLES).await?;
    subscriber.run(notice::TABLES).await?;

    let fleet = Fleet::start(&cluster, beds, timing, release_1).await?;
    let load = Load::new(&cluster, &bank, options);
    let rollout = async {
        if options.upgrade {
            sleep(2 * ROLLOUT_STEP).await;
            eprintln!("  Migrate, after {} transfers", load.transfers());
            for bed in beds {
                let migrate = async || Ok(postrider_schema::migrate(&bed.pool).await?.version > 0);
                eventually("the migration", migrate).await?;
            }
        }
        eventually("the settings", async || configure(&bank, options).await.map(|()| true)).await?;
        load.use_every_feature();
        fleet.roll_out(ROLLOUT_STEP).await?;
        if options.plant {
            sabotage::plant_loss_and_double(&bank).await?;
        }
        anyhow::Ok(())
    };
    let operator = async {
        // Pauses would spoil the figures of a run that studies one fault.
        if options.only.is_none() {
            fleet.until_rolled_out().await;
            operator::change_settings(&bank, &load).await?;
        }
        anyhow::Ok(())
    };
    let havoc = async {
        let faults = Plan::new(options, timing).carry_out(&cluster, &fleet, beds, &load);
        tokio::try_join!(rollout, faults)?;
        load.end_when_enough();
        anyhow::Ok(())
    };
    let began = Instant::now();
    tokio::try_join!(load.run(), operator, havoc)?;
    let seconds_of_load = began.elapsed().as_secs_f64();

    // Every instant up to here is owed a run.
    bank.run("create table ending as select date_trunc('second', now()) as at").await?;
    bank.until_count("postrider._schedule, ending where window_start >= at", 1).await?;
    bank.run("select postrider._pause_schedule('audit', true, null)").await?;
    let (seconds_to_settle, unsettled) = settle(beds).await?;
    notice::gather(&bank, &subscriber).await?;
    load.record_acknowledged().await?;
    fleet.expect_running().await?;

    let mut report = Report::new(format!("Chaos with seed {}", options.seed));
    check::count(&bank, &mut report).await?;
    report.add("unsettled", "failures", unsettled as f64);
    report.has_failed |= unsettled > 0;
    if options.tasks >= TASKS_FOR_EVERY_FEATURE {
        for table in ["sagas", "errands", "indexed"] {
            ensure!(
                bank.count(table).await? > 0,
                "the load has left `{table}` empty, so its check proves nothing"
            );
        }
    }
    let tasks = bank.count("postrider.tasks").await? + subscriber.count("postrider.tasks").await?;
    report.add("tasks", "run", tasks as f64);
    report.add("faults", "run", options.faults.into());
    report.add("refused_by_cap", "run", load.refusals() as f64);
    check::time_failovers(&bank, &cluster.promotions(), &mut report).await?;
    report.add("seconds_of_load", "run", seconds_of_load);
    report.add("seconds_to_settle", "run", seconds_to_settle);
    Ok(report)
}

async fn configure(bank: &Bed, options: &Options) -> Result<()> {
    if let Some(size) = options.bundle {
        bank.set_bundle("default", size).await?;
    }
    let limits = format!(
        r#"{{"concurrency": {}, "rate": 500, "has_breaker": true, "tenant_concurrency": {}}}"#,
        bank::WIRES_AT_ONCE,
        bank::WIRES_OF_A_TENANT
    );
    bank.set_limit("kind", bank::WIRE, &limits).await?;
    if let Some(safeguard) = options.without {
        bank.run(safeguard.removal()).await?;
    }
    Ok(())
}

/// Returns the seconds that it took, and how much work was left for good.
async fn settle(beds: [&Bed; 2]) -> Result<(f64, i64)> {
    let (began, mut progressed, mut fewest) = (Instant::now(), Instant::now(), i64::MAX);
    while fewest > 0 && progressed.elapsed() < PATIENCE {
        let unfinished = unfinished(beds).await?;
        if unfinished < fewest {
            (fewest, progressed) = (unfinished, Instant::now());
            eprintln!("  {unfinished} tasks to go");
        }
        sleep(Duration::from_secs(2)).await;
    }
    Ok((began.elapsed().as_secs_f64(), fewest))
}

/// Counts work in the order in which it moves, so that none is missed on its way.
async fn unfinished(beds @ [bank, _]: [&Bed; 2]) -> Result<i64> {
    let mut unfinished = bank.count(UNFINISHED).await?;
    let announced = bank.count("transfers where is_announced").await?;
    for bed in beds {
        unfinished += bed
            .get::<i64>(format!(
                "select abs({announced} - received) from postrider._subscriptions()"
            ))
            .await?;
        unfinished += bed.count(UNFINISHED).await?;
    }
    Ok(unfinished)
}
