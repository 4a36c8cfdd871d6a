//! Workers that are killed, frozen, stopped or cut off.

use anyhow::Result;
use postrider_testbed::{
    Bed, Process, Proxy, Signal, Snare, eventually,
    script::{Script, Step, Step::*},
};
use uuid::Uuid;

use crate::*;

/// The class and method of AMQP's basic.ack.
const ACK: &[u8] = &[0, 60, 0, 80];

/// A worker whose way to one server leads through a proxy.
async fn worker_behind(
    bed: &Bed,
    variable: &str,
    url: &str,
    arguments: &str,
) -> Result<(Proxy, Process)> {
    let proxy = Proxy::before(url).await?;
    let worker =
        start(node(bed, &format!("worker --name first {arguments}")).env(variable, proxy.url()))
            .await?;
    Ok((proxy, worker))
}

fn take_lock() -> Step {
    Sql("update counter set value = value + 1".into())
}

#[tokio::test]
async fn a_worker_killed_before_its_commit_has_its_task_finish_elsewhere() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let (proxy, mut first) =
        worker_behind(&bed, "DATABASE_URL", &bed.database_url, SHORT_LEASE).await?;
    let commit = proxy.trap(Snare::Request(b"COMMIT"));
    let task = bed.enqueue(Script::writing()).await?;
    commit.sprung().await?;
    first.end(Signal::KILL).await?;
    proxy.cut();

    let _second = worker(&bed, "--name second").await?;
    expect_one_effect_each(&bed, 1).await?;
    assert_eq!(bed.outcomes(task).await?, ["lost:lost", "succeeded"]);
    assert_eq!(
        bed.column::<String>("select worker from starts order by at").await?,
        ["first", "second"]
    );
    Ok(())
}

#[tokio::test]
async fn a_worker_killed_after_its_commit_leaves_one_effect() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let (proxy, mut first) =
        worker_behind(&bed, "DATABASE_URL", &bed.database_url, SHORT_LEASE).await?;
    let committed = proxy.trap(Snare::ReplyTo(b"COMMIT"));
    let task = bed.enqueue(Script::writing()).await?;
    committed.sprung().await?;
    first.end(Signal::KILL).await?;

    let _second = worker(&bed, "--name second").await?;
    bed.until_count("postrider._worker", 1).await?;
    bed.enqueue(Script::writing()).await?;
    expect_one_effect_each(&bed, 2).await?;
    assert_eq!(bed.outcomes(task).await?, ["succeeded"]);
    Ok(())
}

#[tokio::test]
async fn a_worker_killed_before_its_ack_leaves_a_stale_ticket() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let (proxy, mut first) = worker_behind(&bed, "AMQP_URL", &bed.amqp_url, "").await?;
    let ack = proxy.trap(Snare::Request(ACK));
    bed.enqueue(Script::writing()).await?;
    ack.sprung().await?;
    bed.until_succeeded(1).await?;
    first.end(Signal::KILL).await?;
    proxy.cut();
    let broker = bed.broker().await?;
    eventually("the ticket's return", async || Ok(broker.waiting("queue.default").await? == 1))
        .await?;

    let _second = worker(&bed, "--name second --concurrency 1").await?;
    bed.enqueue(Script::writing()).await?;
    expect_one_effect_each(&bed, 2).await?;
    assert_eq!(bed.count("starts").await?, 2);
    Ok(())
}

/// Lets a second worker finish the task, which needs the frozen one's lock, and then thaws the
/// first.
async fn expect_takeover(
    bed: &Bed,
    task: Uuid,
    first: &mut Process,
    on_thaw: impl FnOnce(),
) -> Result<()> {
    let second = worker(bed, "--name second").await?;
    bed.until_succeeded(1).await?;
    drop(second);
    bed.open_gate().await?;
    on_thaw();
    first.signal(Signal::CONT)?;
    first.logged("goes on with a new lease").await?;
    bed.enqueue(Script::writing()).await?;

    expect_one_effect_each(bed, 2).await?;
    assert_eq!(bed.get::<i32>("select value from counter").await?, 1);
    assert_eq!(bed.outcomes(task).await?, ["lost:lost", "succeeded"]);
    Ok(())
}

#[tokio::test]
async fn a_worker_frozen_in_a_handler_loses_its_locks_and_cannot_commit() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut first) = (relay(&bed).await?, worker(&bed, SHORT_LEASE).await?);
    let task =
        bed.enqueue(Script::of([Write, take_lock(), Gate]).then([Write, take_lock()])).await?;
    bed.until_count(
        "pg_stat_activity where datname = current_database() and query like 'update counter%'",
        1,
    )
    .await?;
    first.signal(Signal::STOP)?;
    expect_takeover(&bed, task, &mut first, || {}).await
}

#[tokio::test]
async fn a_worker_frozen_between_completion_and_commit_loses_its_locks_and_cannot_commit()
-> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let (proxy, mut first) =
        worker_behind(&bed, "DATABASE_URL", &bed.database_url, SHORT_LEASE).await?;
    let commit = proxy.trap(Snare::Request(b"COMMIT"));
    let task = bed.enqueue(Script::of([Write, take_lock()])).await?;
    commit.sprung().await?;
    first.signal(Signal::STOP)?;
    expect_takeover(&bed, task, &mut first, || commit.release()).await
}

#[tokio::test]
async fn the_fence_refuses_a_transaction_that_opens_after_the_rescue() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let (proxy, first) =
        worker_behind(&bed, "DATABASE_URL", &bed.database_url, "--lease 3s --concurrency 1")
            .await?;
    let begin = proxy.trap(Snare::Request(b"set local postrider.task_id"));
    let task = bed.enqueue(Script::writing().then([Gate, Write])).await?;
    begin.sprung().await?;
    // Only the fence is left to stop this attempt: its worker hears of no revoked lease.
    let _second = worker(&bed, "--name second").await?;
    bed.run(
        "select postrider._report_in_test(jsonb_build_object(
             'task_id', id, 'attempt_id', attempt_id,
             'outcome', 'lost', 'error_code', 'lost', 'error', 'staged'))
         from postrider._live",
    )
    .await?;
    bed.until_count("starts", 2).await?;
    begin.release();
    first.logged("so it rolled back").await?;

    bed.open_gate().await?;
    expect_one_effect_each(&bed, 1).await?;
    assert_eq!(bed.outcomes(task).await?, ["lost:lost", "succeeded"]);
    Ok(())
}

#[tokio::test]
async fn a_dropped_reply_to_a_claim_or_a_report_charges_once() -> Result<()> {
    let bed = Bed::new().await?;
    // With no rescuer or reconciler to help, only the worker's own repeat can run the task.
    let _relay = start(&mut node(&bed, "relay --sweep 1h")).await?;
    let (proxy, _worker) =
        worker_behind(&bed, "DATABASE_URL", &bed.database_url, "--lease 1h").await?;
    for snare in [Snare::Reply(b"claimed"), Snare::ReplyTo(b"failed"), Snare::ReplyTo(b"a result")]
    {
        let reply = proxy.trap(snare);
        let task = bed
            .enqueue(Script::of([Fail("once".into())]).then([Return("a result".into())]))
            .await?;
        reply.sprung().await?;
        proxy.cut();
        bed.until_state(task, "succeeded").await?;
        assert_eq!(bed.outcomes(task).await?, ["retried", "succeeded"], "{snare:?}");
    }
    assert_eq!(bed.count("starts").await?, 6);
    Ok(())
}

#[tokio::test]
async fn a_dropped_reply_to_a_commit_leaves_one_effect() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let (proxy, worker) =
        worker_behind(&bed, "DATABASE_URL", &bed.database_url, "--concurrency 1").await?;
    let reply = proxy.trap(Snare::ReplyTo(b"COMMIT"));
    let task = bed.enqueue(Script::writing()).await?;
    reply.sprung().await?;
    proxy.cut();
    worker.logged("COMMIT was not confirmed").await?;
    bed.enqueue(Script::writing()).await?;
    expect_one_effect_each(&bed, 2).await?;
    assert_eq!(bed.outcomes(task).await?, ["succeeded"]);
    Ok(())
}

#[tokio::test]
async fn a_completion_between_the_rescuers_read_and_write_stands() -> Result<()> {
    let bed = Bed::new().await?;
    let (mut relay, _worker) = (relay(&bed).await?, worker(&bed, "--lease 1h").await?);
    let task = bed.enqueue(Script::of([Gate, Write])).await?;
    bed.until_count("starts", 1).await?;
    relay.end(Signal::TERM).await?;
    // The rescuer calls this function between the two, so it serves as a barrier.
    bed.run(
        "create or replace function postrider._end_transactions(attempt_ids uuid[]) returns void
            language sql as 'select pg_advisory_xact_lock(5)';
        update postrider._live set started_at = now() - interval '2 hours';
        update postrider._claim_batch set check_at = now()",
    )
    .await?;
    let mut barrier = bed.pool.begin().await?;
    sqlx::query("select pg_advisory_xact_lock(5)").execute(&mut *barrier).await?;

    let complete = async {
        bed.until_count(
            "pg_stat_activity where datname = current_database() and wait_event = 'advisory'",
            1,
        )
        .await?;
        bed.open_gate().await?;
        bed.until_succeeded(1).await?;
        anyhow::Ok(barrier.commit().await?)
    };
    let rescue = bed.get::<i32>(
        "select coalesce(cardinality(kinds), 0) from postrider._rescue(now() - interval '2 hours')",
    );
    assert_eq!(tokio::try_join!(rescue, complete)?.0, 0);
    assert_eq!(bed.outcomes(task).await?, ["succeeded"]);
    assert_eq!(bed.count("postrider._outbox").await?, 0);
    Ok(())
}

#[tokio::test]
async fn sigterm_lets_short_tasks_finish_and_releases_long_ones_uncharged() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut first) =
        (relay(&bed).await?, worker(&bed, "--name first --concurrency 2 --grace 5s").await?);
    let short = bed.enqueue(Script::of([Gate, Write])).await?;
    let long = bed.enqueue(Script::of([Write, Hang]).then([Write]).task().max_attempts(1)).await?;
    bed.until_count("starts", 2).await?;
    bed.enqueue_copies(Script::writing(), 10).await?;
    bed.until_published().await?;

    first.signal(Signal::TERM)?;
    first.logged("worker is stopping").await?;
    bed.open_gate().await?;
    assert!(first.exit().await?.success());
    assert!(!first.log().contains("WARN"), "a clean stop warns of nothing");
    assert_eq!(
        (bed.outcomes(short).await?, bed.count("starts").await?),
        (vec!["succeeded".into()], 2)
    );

    let _second = worker(&bed, "--name second").await?;
    expect_one_effect_each(&bed, 12).await?;
    assert_eq!(bed.outcomes(long).await?, ["released", "succeeded"]);
    assert_eq!(bed.count("postrider.tasks where attempt <> 1").await?, 0);
    Ok(())
}
