//! Trouble with Postrider's own connections costs no attempt, and leaves nothing behind.

use postrider_relay::Relay;
use postrider_testbed::{
    Stack, eventually,
    script::{Script, Step::*},
};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};

use crate::*;

#[tokio::test]
async fn waiting_for_a_small_pool_uses_up_no_attempt() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 8 --pool 1").await?);
    let task =
        Script::of([Write, Sleep(700)]).task().timeout(Duration::from_secs(3)).max_attempts(1);
    bed.enqueue_copies(task, 8).await?;
    expect_one_effect_each(&bed, 8).await?;
    assert!(
        bed.count("postrider.attempts where outcome = 'released' and error_code = 'connection'")
            .await?
            > 0
    );
    Ok(())
}

#[tokio::test]
async fn a_read_only_or_broken_connection_is_not_the_tasks_fault_unless_it_keeps_breaking()
-> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--pool 1").await?);
    bed.enqueue(Script::of([Sql("set default_transaction_read_only = on".into())])).await?;
    bed.until_succeeded(1).await?;
    let kill = || Sql("select pg_terminate_backend(pg_backend_pid())".into());
    let writing = bed.enqueue(Script::writing().task().max_attempts(1)).await?;
    bed.until_state(writing, "succeeded").await?;

    let once = bed.enqueue(Script::of([kill()]).then([Write]).task().max_attempts(1)).await?;
    bed.until_state(once, "succeeded").await?;
    assert_eq!(bed.outcomes(once).await?, ["released:connection_lost", "succeeded"]);
    let always = bed.enqueue(Script::of([kill()]).task().max_attempts(1)).await?;
    bed.until_state(always, "dead").await?;
    assert_eq!(bed.outcomes(always).await?.len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_table_that_stays_locked_leaves_no_backends_behind() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (relay(&bed).await?, worker(&bed, SHORT_LEASE).await?);
    let mut holder = bed.pool.begin().await?;
    sqlx::query("lock postrider._worker").execute(&mut *holder).await?;
    // The worker gives each renewal a second.
    let renewals = "pg_stat_activity where datname = current_database() and query like '%postrider._renew_lease($1%' and pid <> pg_backend_pid()";
    let mut backends = std::collections::HashSet::new();
    eventually("six tries", async || {
        let now: Vec<i32> =
            bed.column(format!("select pid from {renewals} and wait_event_type = 'Lock'")).await?;
        assert!(now.len() <= 2, "{now:?}");
        backends.extend(now);
        Ok(backends.len() >= 6)
    })
    .await
}

#[tokio::test]
async fn many_queues_share_a_few_connections() -> Result<()> {
    let bed = Bed::new().await?;
    let queues: String = (0..40).map(|number| format!(" --queue q{number}")).collect();
    let url = format!("{}?application_name=wide", bed.database_url);
    let _fleet = (
        relay(&bed).await?,
        start(node(&bed, &format!("worker{queues}")).env("DATABASE_URL", url)).await?,
    );
    bed.run(r#"select postrider.enqueue('script', '{"runs": [[]]}', 'q' || n % 40) from generate_series(1, 200) n"#).await?;
    bed.until_succeeded(200).await?;
    assert!(bed.count("pg_stat_activity where application_name = 'wide'").await? <= 10);
    Ok(())
}

#[tokio::test]
async fn an_open_enqueue_does_not_silence_the_others() -> Result<()> {
    let bed = Bed::new().await?;
    let mut listener = PgListener::connect(&bed.database_url).await?;
    listener.listen("postrider").await?;
    let mut open = bed.pool.begin().await?;
    sqlx::query("select postrider.enqueue('k'), postrider.publish('t')")
        .execute(&mut *open)
        .await?;
    bed.run("select pg_sleep(0.02); select postrider.enqueue('k'), postrider.publish('t')").await?;
    for subject in ["tasks", "events"] {
        assert_eq!(
            tokio::time::timeout(Duration::from_secs(60), listener.recv()).await??.payload(),
            subject
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_transaction_that_enqueues_can_be_prepared() -> Result<()> {
    let stack = Stack::start(&["postgres"]).await?;
    Bed::empty(stack.servers()?, None)
        .await?
        .run("alter system set max_prepared_transactions = 2")
        .await?;
    stack.run(&["stop", "postgres"]).await?;
    stack.run(&["up", "postgres"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let _fleet = fleet(&bed).await?;

    let mut connection = bed.pool.acquire().await?;
    for statement in [
        "begin",
        r#"select postrider.enqueue('script', script, ordering_key => 'a'), postrider.publish('t', ordering_key => 'a'),
            postrider.fan_out('script', jsonb_build_array(script), 'script', script)
        from cast('{"runs": [["Write"]]}' as jsonb) script"#,
        "prepare transaction 'both'",
        "commit prepared 'both'",
    ] {
        sqlx::raw_sql(statement).execute(&mut *connection).await?;
    }
    expect_one_effect_each(&bed, 3).await?;
    bed.until_count("postrider._event_log", 1).await?;

    // Other transactions still wake relays there.
    let mut listener = PgListener::connect(&bed.database_url).await?;
    listener.listen("postrider").await?;
    bed.run("select postrider.enqueue('k', queue => 'other')").await?;
    tokio::time::timeout(Duration::from_secs(60), listener.recv()).await??;
    assert_eq!(bed.count("postrider._wake_up").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_worker_waits_at_the_virtual_hosts_connection_limit() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    stack.run(&["rabbitmqctl", "set_vhost_limits", r#"{"max-connections": 0}"#]).await?;
    let worker = Process::spawn(&mut node(&bed, "worker"))?;
    worker.logged("connection limit").await?;
    stack.run(&["rabbitmqctl", "clear_vhost_limits"]).await?;
    worker.logged("worker started").await
}

#[tokio::test]
async fn new_connections_take_a_pools_new_options() -> Result<()> {
    let bed = Bed::new().await?;
    let options: PgConnectOptions = bed.database_url.parse()?;
    let pool = PgPoolOptions::new().connect_lazy_with(options.clone().application_name("stale"));
    let relay = Relay::builder(pool.clone(), &bed.amqp_url).build()?;
    let renew = async {
        bed.until_count("postrider._relay", 1).await?;
        pool.set_connect_options(options.application_name("fresh"));
        let backends = "pg_stat_activity where datname = current_database() and application_name";
        eventually("new connections", async || {
            // Each time, since a connection that is still authenticating is not listed yet.
            bed.run(format!("select pg_terminate_backend(pid) from {backends} = 'stale'")).await?;
            Ok(bed.count(format!("{backends} = 'fresh'")).await? >= 4)
        })
        .await
    };
    tokio::select! {
        ended = relay.run(std::future::pending::<()>()) => anyhow::bail!("{ended:?}"),
        renewed = renew => renewed,
    }
}
