//! Handlers that misbehave, and tasks that a worker cannot read.

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{
    Bed, Process, Stack, eventually, eventually_within,
    script::{Script, Step::*},
};
use serde_json::json;

use crate::*;

#[tokio::test]
async fn a_swallowed_sql_error_or_an_ended_transaction_is_a_failed_attempt() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let swallowed =
        bed.enqueue(Script::of([Write, CarelessSql("select 1 / 0".into())]).then([Write])).await?;
    let rolled_back =
        bed.enqueue(Script::of([Write, Sql("rollback".into())]).then([Write])).await?;
    let deferred = "create temp table t (n int unique deferrable initially deferred); insert into t values (1), (1)";
    let refused_at_commit =
        bed.enqueue(Script::of([Write, Sql(deferred.into())]).then([Write])).await?;

    expect_one_effect_each(&bed, 3).await?;
    for task in [swallowed, rolled_back, refused_at_commit] {
        assert_eq!(bed.outcomes(task).await?, ["retried:transaction", "succeeded"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_handler_that_hangs_blocks_or_panics_has_its_attempt_ended() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    // This opens the pool. A timeout that follows a long wait for a connection is not charged.
    bed.enqueue(Script::writing()).await?;
    bed.until_succeeded(1).await?;
    let lock = Sql("update counter set value = value + 1".into());
    let cases = [
        (Hang, "timeout"),
        (Sql("select pg_sleep(600)".into()), "timeout"),
        (Panic, "panic"),
        (Block(600_000), "timeout"),
    ];
    for (step, code) in cases {
        let script = Script::of([Write, lock.clone(), step]).then([Write, lock.clone()]);
        let task = bed.enqueue(script.task().timeout(millis(3000))).await?;
        bed.until_state(task, "succeeded").await?;
        assert_eq!(bed.outcomes(task).await?, [format!("retried:{code}"), "succeeded".into()]);
    }
    assert_eq!(bed.get::<i32>("select value from counter").await?, 4);
    expect_one_effect_each(&bed, 5).await
}

#[tokio::test]
async fn a_task_that_kills_its_process_dies_at_its_limit_and_its_neighbours_succeed() -> Result<()>
{
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let killer = bed.enqueue(Script::of([Sleep(200), Die]).task().max_attempts(3)).await?;
    bed.enqueue_copies(Script::of([Sleep(600), Write]).task().max_attempts(3), 6).await?;

    let spawn = || Process::spawn(&mut node(&bed, "worker --lease 2s"));
    let mut worker = spawn()?;
    let supervise = async || {
        if worker.status()?.is_some() {
            worker = spawn()?;
        }
        Ok(bed.count("postrider.tasks where finished_at is null").await? == 0)
    };
    eventually_within(Duration::from_secs(120), "every task to finish", supervise).await?;
    assert_eq!(bed.outcomes(killer).await?, ["lost:lost"; 3]);
    bed.until_state(killer, "dead").await?;
    expect_one_effect_each(&bed, 6).await
}

#[tokio::test]
async fn a_task_that_outlasts_leases_the_ack_timeout_and_the_pool_runs_once() -> Result<()> {
    let impatient = "-rabbit consumer_timeout 3000 channel_tick_interval 500";
    let stack =
        Stack::start_with(&["rabbitmq"], &[("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", impatient)])
            .await?;
    let setting = stack
        .run(&["rabbitmqctl", "eval", "application:get_env(rabbit, consumer_timeout)."])
        .await?;
    assert_eq!(setting.trim(), "{ok,3000}");
    let bed = Bed::on(stack.servers()?).await?;
    let (_relay, worker) = (relay(&bed).await?, worker(&bed, "--lease 3s --pool 1").await?);
    let long = bed.enqueue(Script::of([Write, Gate])).await?;
    bed.until_count("starts", 1).await?;

    let mut others = 0;
    while bed.count("starts where at < now() - interval '15 seconds'").await? == 0 {
        bed.enqueue(Script::of([Sleep(500)])).await?;
        others += 1;
        bed.until_succeeded(others).await?;
    }
    bed.open_gate().await?;
    bed.until_state(long, "succeeded").await?;
    assert_eq!(bed.outcomes(long).await?, ["succeeded"]);
    assert_eq!(bed.count("starts").await?, others + 1);
    assert!(!worker.log().contains("WARN"), "the broker closed the channel");
    Ok(())
}

#[tokio::test]
async fn a_new_kind_and_a_new_payload_wait_uncharged_for_a_newer_worker() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, old) = fleet(&bed).await?;
    for kind in ["novel", "reshaped"] {
        bed.enqueue(NewTask::untyped(kind, &json!({"runs": "card-4111"})).max_attempts(1)).await?;
    }
    eventually("both to be put off twice", async || Ok(old.log().matches("put off").count() >= 4))
        .await?;
    assert!(!old.log().contains("card-4111"), "a payload is in the log");

    let _new = worker(&bed, "--name new --newer").await?;
    expect_one_effect_each(&bed, 2).await?;
    assert_eq!(bed.column::<i32>("select number from postrider.attempts").await?, [1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_task_that_no_worker_can_read_for_a_day_is_dead() -> Result<()> {
    let bed = Bed::new().await?;
    let task = bed.enqueue(NewTask::untyped("novel", &())).await?;
    bed.run("update postrider._live set unreadable_since = now() - interval '24 hours'").await?;
    let _fleet = fleet(&bed).await?;
    bed.until_state(task, "dead").await?;
    assert_eq!(bed.outcomes(task).await?, ["dead:unknown_kind"]);
    Ok(())
}
