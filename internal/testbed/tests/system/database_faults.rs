//! A database that stops, goes silent, starts late, or sits behind a pooler.

use anyhow::Result;
use postrider_testbed::{
    Bed, Mode, Process, Proxy, Stack, eventually,
    script::{Script, Step::*},
};
use sqlx::{Connection, PgConnection};
use url::Url;

use crate::*;

/// Four short leases.
const OUTAGE: Duration = Duration::from_secs(12);

/// Sits through an outage, in which the processes must neither spin nor flood their logs.
async fn expect_calm(processes: [&Process; 2]) -> Result<()> {
    let state =
        |process: &Process| anyhow::Ok((process.usage()?.cpu, process.log().lines().count()));
    let before = [state(processes[0])?, state(processes[1])?];
    tokio::time::sleep(OUTAGE).await;
    for (process, (cpu, lines)) in processes.into_iter().zip(before) {
        let after = state(process)?;
        assert!(
            after.0 - cpu < OUTAGE / 10 && after.1 - lines < 12,
            "from {cpu:?} and {lines} lines to {after:?}"
        );
    }
    Ok(())
}

async fn expect_no_false_rescue(bed: &Bed, running: uuid::Uuid) -> Result<()> {
    bed.enqueue(Script::writing()).await?;
    bed.until_succeeded(1).await?;
    bed.open_gate().await?;
    expect_one_effect_each(bed, 2).await?;
    assert_eq!(bed.outcomes(running).await?, ["succeeded"]);
    Ok(())
}

#[tokio::test]
async fn a_database_stopped_for_longer_than_a_lease_causes_no_rescue() -> Result<()> {
    let stack = Stack::start(&["postgres"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let (relay, worker) = (relay(&bed).await?, worker(&bed, SHORT_LEASE).await?);
    let running = bed.enqueue(Script::of([Gate, Write])).await?;
    bed.until_count("starts", 1).await?;

    stack.run(&["crash", "postgres"]).await?;
    expect_calm([&relay, &worker]).await?;
    stack.run(&["up", "postgres"]).await?;
    expect_no_false_rescue(&bed, running).await?;
    for process in [relay, worker] {
        process.logged("PostgreSQL is working again").await?;
        let log = process.log();
        let lines = ["; retrying", "working again"].map(|text| log.matches(text).count());
        assert_eq!(lines, [1, 1], "{log}");
    }
    Ok(())
}

#[tokio::test]
async fn a_database_that_goes_silent_causes_no_rescue() -> Result<()> {
    let bed = Bed::new().await?;
    let proxy = Proxy::before(&bed.database_url).await?;
    let relay = start(node(&bed, "relay").env("DATABASE_URL", proxy.url())).await?;
    let worker = start(node(&bed, "worker --lease 3s").env("DATABASE_URL", proxy.url())).await?;
    let running = bed.enqueue(Script::of([Gate, Write])).await?;
    bed.until_count("starts", 1).await?;

    proxy.set(Mode::BlackHole);
    expect_calm([&relay, &worker]).await?;
    proxy.set(Mode::Pass);
    expect_no_false_rescue(&bed, running).await
}

#[tokio::test]
async fn a_process_that_starts_before_its_servers_is_not_ready_and_then_starts() -> Result<()> {
    let stack = Stack::start(&["postgres", "rabbitmq"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    bed.enqueue(Script::writing()).await?;
    stack.run(&["stop", "postgres", "rabbitmq"]).await?;
    let spawn = |role| Process::spawn(&mut node(&bed, &format!("{role} --listen 127.0.0.1:0")));
    let fleet = [spawn("relay")?, spawn("worker")?];

    for (missing, server) in
        [("PostgreSQL at 127.0.0.1", "postgres"), ("RabbitMQ at 127.0.0.1", "rabbitmq")]
    {
        for process in &fleet {
            let url = process.url().await?;
            let names_it = async || {
                Ok(
                    matches!(get(format!("{url}/readyz")).await?, (503, text) if text.contains(missing)),
                )
            };
            eventually(missing, names_it).await?;
            assert_eq!(get(format!("{url}/healthz")).await?.0, 200);
        }
        stack.run(&["up", server]).await?;
    }
    for process in &fleet {
        let url = process.url().await?;
        eventually("readiness", async || Ok(get(format!("{url}/readyz")).await?.0 == 200)).await?;
    }
    expect_one_effect_each(&bed, 1).await
}

#[tokio::test]
async fn a_relay_that_hears_no_notification_finds_tasks_by_polling() -> Result<()> {
    let bed = Bed::new().await?;
    let proxy = Proxy::before(&bed.database_url).await?;
    let listen = proxy.trap(postrider_testbed::Snare::Request(b"LISTEN"));
    let _relay = start(node(&bed, "relay --sweep 1h").env("DATABASE_URL", proxy.url())).await?;
    let _worker = worker(&bed, "").await?;
    listen.sprung().await?;
    for done in 1..=5 {
        bed.enqueue(Script::writing()).await?;
        bed.until_succeeded(done).await?;
    }
    assert_eq!(
        bed.count("pg_stat_activity where datname = current_database() and query like 'LISTEN%'")
            .await?,
        0
    );
    Ok(())
}

#[tokio::test]
async fn everything_works_through_pgbouncer_in_transaction_mode() -> Result<()> {
    let stack = Stack::start(&["postgres", "pgbouncer"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let mut pooled = Url::parse(&stack.variable("PGBOUNCER_URL")?)?;
    pooled.set_path(&bed.name);
    pooled.set_query(Some("statement-cache-capacity=0"));
    let _relay = start(node(&bed, "relay").env("DATABASE_URL", pooled.as_str())).await?;
    let mut first =
        start(node(&bed, "worker --lease 3s").env("DATABASE_URL", pooled.as_str())).await?;

    let mut connection = PgConnection::connect_with(
        &pooled.as_str().parse::<sqlx::postgres::PgConnectOptions>()?.extra_float_digits(None),
    )
    .await?;
    let flaky = Script::of([Write, Fail("once".into())]).then([Write, Enqueue(Script::writing())]);
    for key in 0..50 {
        let mut tx = connection.begin().await?;
        flaky.task().key(key).enqueue(&mut tx).await?;
        assert!(flaky.task().key(key).enqueue(&mut tx).await?.duplicate);
        tx.commit().await?;
    }
    expect_one_effect_each(&bed, 100).await?;
    assert_eq!(bed.count("postrider.attempts").await?, 150);

    let lock = Sql("update counter set value = value + 1".into());
    bed.enqueue(Script::of([lock.clone(), Hang]).then([lock, Write])).await?;
    bed.until_count("pg_stat_activity where query like 'update counter%'", 1).await?;
    first.signal(postrider_testbed::Signal::STOP)?;
    let _second = start(node(&bed, "worker").env("DATABASE_URL", pooled.as_str())).await?;
    expect_one_effect_each(&bed, 101).await
}

#[tokio::test]
async fn a_database_that_defaults_to_serializable_works() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(format!(
        "alter database {} set default_transaction_isolation = serializable",
        bed.name
    ))
    .await?;
    let _fleet = (relay(&bed).await?, relay(&bed).await?);
    let _worker =
        start(node(&bed, "worker").env("TESTBED_RECORD_URL", read_committed(&bed))).await?;
    bed.enqueue_copies(Script::of([Write, Sleep(20)]), 200).await?;
    expect_one_effect_each(&bed, 200).await?;
    assert_eq!(
        bed.column::<String>("select error from postrider.attempts where error is not null")
            .await?,
        [""; 0]
    );
    Ok(())
}

fn read_committed(bed: &Bed) -> String {
    format!("{}?options=-c%20default_transaction_isolation%3Dread%5C%20committed", bed.database_url)
}
