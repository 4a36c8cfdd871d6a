//! Each cause is staged, and `doctor` names it and no other.

use anyhow::Result;
use postrider_testbed::{Bed, Proxy, Servers, Signal, Stack, eventually};

use crate::*;

/// Only what a test has backdated counts as slow, however busy the machine is.
pub(crate) const DOCTOR: &str = "doctor --max-wait 5m";

/// Waits for exactly these causes, and returns the findings as text.
pub(crate) async fn diagnosis(bed: &Bed, arguments: &str, causes: &[&str]) -> Result<String> {
    let mut findings = Value::Null;
    eventually(&format!("{causes:?}"), async || {
        let ran = postrider(bed, arguments).arg("--json").run().await?;
        findings = serde_json::from_str(&ran.stdout)?;
        ensure!(pluck(&findings, "cause") == Value::from(causes), "{findings:#}");
        Ok(ran.status == Some(i32::from(!causes.is_empty())))
    })
    .await?;
    Ok(findings.to_string())
}

pub(crate) async fn backdate(bed: &Bed, columns: &[&str], by: &str) -> Result<()> {
    let changes: Vec<_> =
        columns.iter().map(|column| format!("{column} = {column} - interval '{by}'")).collect();
    bed.run(format!("update postrider._live set {}", changes.join(", "))).await
}

#[tokio::test]
async fn a_healthy_system_gets_no_finding() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=test $POSTRIDER_ATTEMPT = 2 || grep -q fine").await?;
    bed.run(r#"select postrider.enqueue('k', '"fine"') from generate_series(1, 30)"#).await?;
    bed.run("select postrider.enqueue('k', backoff_base => '0')").await?;
    enqueue(&bed, "next.release --queue later --delay 7d").await?;
    bed.until_succeeded(31).await?;
    diagnosis(&bed, DOCTOR, &[]).await?;
    assert_eq!(postrider(&bed, DOCTOR).text().await?, "Nothing is wrong.\n");
    Ok(())
}

#[tokio::test]
async fn no_relay_and_then_a_stuck_outbox() -> Result<()> {
    let bed = Bed::new().await?;
    let (mut relay, _worker) = fleet(&bed, "k=true").await?;
    relay.end(Signal::KILL).await?;
    assert!(diagnosis(&bed, DOCTOR, &["no_relay"]).await?.contains("postrider relay"));

    enqueue(&bed, "k").await?;
    bed.run("update postrider._outbox set deliver_at = deliver_at - interval '10 minutes'").await?;
    let mut stalled_relay = bed.pool.begin().await?;
    sqlx::query("select from postrider._outbox for update").execute(&mut *stalled_relay).await?;
    let mut relay = crate::relay(&bed).await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["outbox_stuck"])
            .await?
            .contains("1 due task for queue default, the oldest for 1")
    );

    stalled_relay.rollback().await?;
    diagnosis(&bed, DOCTOR, &[]).await?;
    relay.end(Signal::TERM).await?;
    diagnosis(&bed, DOCTOR, &["no_relay"]).await.map(drop)
}

#[tokio::test]
async fn a_broker_with_an_alarm_and_then_none() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let _fleet = fleet(&bed, "k=true").await?;
    stack.raise_alarm().await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["broker_alarm"]).await?.contains("rabbitmq-diagnostics alarms")
    );

    stack.run(&["crash", "rabbitmq"]).await?;
    diagnosis(&bed, DOCTOR, &["broker_unreachable"]).await?;
    let without_broker = format!("{DOCTOR} --amqp-url=");
    assert!(
        diagnosis(&bed, &without_broker, &["relay_trouble", "worker_trouble"])
            .await?
            .contains("RabbitMQ")
    );
    Ok(())
}

#[tokio::test]
async fn no_consumer_a_paused_queue_and_an_unknown_kind() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=true").await?;
    let stray = enqueue(&bed, "k --queue other").await?;
    assert!(diagnosis(&bed, DOCTOR, &["no_consumer"]).await?.contains("Queue other"));
    bed.run(format!("select postrider.cancel('{stray}')")).await?;

    json(&bed, "queues pause default").await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["queue_paused"])
            .await?
            .contains("postrider queues resume default")
    );
    json(&bed, "queues resume default").await?;

    enqueue(&bed, "typo").await?;
    assert!(diagnosis(&bed, DOCTOR, &["unknown_kind"]).await?.contains("--kind typo"));
    Ok(())
}

#[tokio::test]
async fn busy_slots_and_then_a_task_that_runs_far_too_long() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let _worker =
        start(postrider(&bed, "work --concurrency 2 --handler").arg("k=sleep 600")).await?;
    bed.run("select postrider.enqueue('k', timeout => '1 hour') from generate_series(1, 5)")
        .await?;
    bed.until_count("postrider.tasks where state = 'running'", 2).await?;
    diagnosis(&bed, DOCTOR, &[]).await?;
    backdate(&bed, &["available_at"], "10 minutes").await?;
    assert!(diagnosis(&bed, DOCTOR, &["slots_busy"]).await?.contains("2 of 2. It has 3 due tasks"));

    json(&bed, "tasks cancel --state pending --yes").await?;
    backdate(&bed, &["started_at"], "40 minutes").await?;
    assert!(diagnosis(&bed, DOCTOR, &["long_running"]).await?.contains("Its timeout is 1h"));
    Ok(())
}

#[tokio::test]
async fn due_tasks_beside_free_slots() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=true").await?;
    enqueue(&bed, "k --delay 1h").await?;
    backdate(&bed, &["available_at", "scheduled_at"], "70 minutes").await?;
    diagnosis(&bed, DOCTOR, &["slow_starts"]).await.map(drop)
}

#[tokio::test]
async fn a_retry_surge_with_its_error_and_then_a_few_very_old_tasks() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=echo the bank says 503 >&2; exit 7").await?;
    bed.run("select postrider.enqueue('k', backoff_base => '1 hour') from generate_series(1, 12)")
        .await?;
    bed.until_count("postrider.attempts where outcome = 'retried'", 12).await?;
    let surge = diagnosis(&bed, DOCTOR, &["retry_surge"]).await?;
    assert!(surge.contains("12 of 12") && surge.contains("exit_7: the bank says 503"), "{surge}");

    json(&bed, "tasks cancel --limit 10 --yes").await?;
    backdate(&bed, &["scheduled_at"], "3 hours").await?;
    let old = diagnosis(&bed, &format!("{DOCTOR} --window 1ms"), &["old_tasks"]).await?;
    assert!(old.contains("2 very old tasks") && old.contains("--kind k --late 15m"), "{old}");
    assert_eq!(
        json(&bed, "tasks list --queue default --kind k --late 15m")
            .await?
            .as_array()
            .map(Vec::len),
        Some(2)
    );
    Ok(())
}

#[tokio::test]
async fn lost_leases() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let mut victim =
        start(postrider(&bed, "work --lease 3s --name victim --handler").arg("k=sleep 600"))
            .await?;
    let task = enqueue(&bed, "k").await?;
    bed.until_state(task, "running").await?;
    victim.end(Signal::KILL).await?;
    let _survivor = start(&mut postrider(&bed, "work --handler k=true")).await?;
    assert!(diagnosis(&bed, DOCTOR, &["lost_leases"]).await?.contains("victim (1)"));
    let suspects = postrider(&bed, "tasks list --error").arg("lost: worker").text().await?;
    assert!(suspects.contains(&task.to_string()));
    Ok(())
}

#[tokio::test]
async fn an_old_transaction() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=true").await?;
    let mut report = bed.pool.begin_with("begin isolation level repeatable read").await?;
    let pid: i32 = sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut *report).await?;
    let impatient = format!("{DOCTOR} --max-transaction 1s");
    assert!(
        diagnosis(&bed, &impatient, &["old_transaction"])
            .await?
            .contains(&format!("pg_terminate_backend({pid})"))
    );
    report.rollback().await?;
    diagnosis(&bed, &impatient, &[]).await.map(drop)
}

#[tokio::test]
async fn clock_skew() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let _worker = start(&mut postrider(&bed, "work --name drifter --handler k=true")).await?;
    // For this worker alone, the database's clock runs ahead.
    bed.run(
        "create schema skewed;
        create function skewed.clock_timestamp() returns timestamptz return pg_catalog.clock_timestamp() + '1 hour';
        alter function postrider._renew_lease set search_path = skewed, pg_catalog, postrider",
    )
    .await?;
    assert!(diagnosis(&bed, DOCTOR, &["clock_skew"]).await?.contains("drifter is 1h behind"));
    Ok(())
}

#[tokio::test]
async fn a_schema_that_is_missing_older_or_newer_and_no_database() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    assert!(diagnosis(&bed, DOCTOR, &["schema_mismatch"]).await?.contains("postrider migrate"));
    let bed = bed.migrated().await?;
    bed.run("update postrider._migration set version = version - 1000").await?;
    assert!(diagnosis(&bed, DOCTOR, &["schema_mismatch"]).await?.contains("postrider migrate"));
    bed.run("update postrider._migration set version = version + 2000").await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["schema_mismatch", "no_relay"])
            .await?
            .contains("Upgrade this command")
    );

    let proxy = Proxy::before(&bed.database_url).await?;
    proxy.set(postrider_testbed::Mode::BlackHole);
    diagnosis(&bed, &format!("{DOCTOR} --database-url {}", proxy.url()), &["database_unreachable"])
        .await
        .map(drop)
}

#[tokio::test]
async fn parked_messages_and_dead_tasks_until_they_are_dealt_with() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=true").await?;
    let broker = bed.broker().await?;
    eventually("a consumer", async || Ok(broker.consumers("queue.default").await? == 1)).await?;
    broker.publish("default", b"secret \x1b[2J\xff").await?;
    bed.add_dead("k", 2).await?;
    diagnosis(&bed, DOCTOR, &["parked_messages", "dead_tasks"]).await?;

    // RabbitMQ's default would drop a message at its twentieth delivery.
    for _ in 0..22 {
        let is_listed =
            async || Ok(pluck(&json(&bed, "parking list").await?, "reason")[0] == "it is not JSON");
        eventually("the message", is_listed).await?;
    }
    assert!(!postrider(&bed, "parking list --json").text().await?.contains("secret"));
    let listed = async || postrider(&bed, "parking list --payload").text().await;
    eventually("its body", async || Ok(listed().await?.contains(r"secret \u{1b}[2J"))).await?;

    diagnosis(&bed, DOCTOR, &["parked_messages", "dead_tasks"]).await?;
    postrider(&bed, "parking purge").fails(2, "--yes").await?;
    assert_eq!(json(&bed, "parking purge --yes").await?["purged"], 1);
    json(&bed, "dead discard --yes").await?;
    diagnosis(&bed, DOCTOR, &[]).await.map(drop)
}
