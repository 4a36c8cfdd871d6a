//! Fleet-wide limits and paused kinds.

use postrider_producer::NewTask;
use postrider_testbed::{
    Proxy, Signal, Snare,
    script::{Script, Step::*},
};

use crate::*;

const RUNNING: &str = "postrider.tasks where state = 'running'";

/// By PostgreSQL's record, in which a lost attempt lasts until it is rescued.
async fn most_at_once(bed: &Bed) -> Result<i64> {
    bed.get(
        "select max(open) from (
            select sum(step) over (order by at, step) as open
            from postrider.attempts a join postrider.tasks t on t.id = a.task_id and t.kind <> 'mourner',
                lateral (values (a.started_at, 1), (coalesce(a.finished_at, 'infinity'), -1)) event (at, step)
        ) events",
    )
    .await
}

/// A kind that no test here limits. It writes one effect.
fn bystander() -> NewTask {
    NewTask::untyped("mourner", &Script::writing())
}

#[tokio::test]
async fn a_limit_of_five_holds_across_a_killed_worker_and_blocks_no_other_kind() -> Result<()> {
    let bed = Bed::new().await?;
    let relay = start(&mut node(&bed, "relay --listen 127.0.0.1:0")).await?;
    let mut workers = three_workers(&bed, SHORT_LEASE).await?;
    bed.set_limit("kind", "script", r#"{"concurrency": 5}"#).await?;
    bed.enqueue_copies(Script::of([Gate, Sleep(10), Write]), 200).await?;
    bed.enqueue_copies(bystander(), 20).await?;
    bed.until_succeeded(20).await?;
    bed.until_count("postrider._held", 195).await?;
    let held = async || {
        Ok(metric(&relay, r#"postrider_tasks_held{queue="default",kind="script"}"#).await? == 195.0)
    };
    postrider_testbed::eventually("the gauge", held).await?;
    bed.until_count("postrider._shipment", 0).await?;
    assert_eq!(metric(&relay, "postrider_tickets_resent_total").await?, 0.0);
    assert_eq!(
        bed.count("postrider._live where dispatch > 1").await?,
        0,
        "a held task went through the broker again"
    );

    let busy: String =
        bed.get("select worker from postrider.attempts where outcome is null").await?;
    workers[usize::from(busy.as_bytes()[0] - b'a')].end(Signal::KILL).await?;
    bed.until_count(format!("postrider.attempts where outcome is null and worker <> '{busy}'"), 5)
        .await?;
    bed.open_gate().await?;
    expect_one_effect_each(&bed, 220).await?;
    assert_eq!(most_at_once(&bed).await?, 5);
    assert_eq!(
        bed.count("postrider.attempts where outcome not in ('succeeded', 'lost')").await?,
        0
    );
    Ok(())
}

#[tokio::test]
async fn kinds_on_different_workers_take_turns_at_a_shared_limit() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (fleet(&bed).await?, worker(&bed, "--queue other").await?);
    bed.set_limit("limit", "provider", r#"{"concurrency": 2, "kinds": ["script", "mortal"]}"#)
        .await?;
    bed.enqueue_copies(Script::of([Sleep(200)]), 2000).await?;
    bed.until_count("postrider._outbox", 0).await?;
    bed.enqueue_copies(NewTask::untyped("mortal", &Script::writing()).queue("other"), 5).await?;
    bed.until_count("effects", 5).await?;
    assert_eq!(most_at_once(&bed).await?, 2);
    Ok(())
}

#[tokio::test]
async fn kinds_that_one_worker_takes_together_share_one_limit() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.set_limit("queue", "default", r#"{"concurrency": 3, "paused_at": "now"}"#).await?;
    for kind in ["script", "mortal"] {
        bed.enqueue_copies(NewTask::untyped(kind, &Script::of([Sleep(20), Write])), 20).await?;
    }
    bed.until_count("postrider._held", 40).await?;
    bed.set_limit("queue", "default", r#"{"paused_at": null}"#).await?;
    expect_one_effect_each(&bed, 40).await?;
    assert_eq!(most_at_once(&bed).await?, 3);
    Ok(())
}

#[tokio::test]
async fn a_new_limit_counts_running_tasks_and_a_removed_one_frees_the_line() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.enqueue_copies(Script::of([Hang]), 3).await?;
    bed.until_count(RUNNING, 3).await?;
    bed.set_limit("queue", "default", r#"{"concurrency": 4}"#).await?;
    bed.enqueue_copies(Script::of([Hang]), 4).await?;
    // The fourth task passes through the line too, so the line's length alone does not show that it
    // has started.
    bed.until_count(RUNNING, 4).await?;
    bed.until_count("postrider._held", 3).await?;
    assert_eq!(bed.count(RUNNING).await?, 4);
    bed.set_limit("queue", "default", r#"{"concurrency": null}"#).await?;
    bed.until_count(RUNNING, 7).await?;
    bed.until_count(
        "(select from postrider._permit union all select from postrider._gate_state) left_over",
        0,
    )
    .await
}

#[tokio::test]
async fn a_rate_allows_its_burst_and_never_more_than_itself() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (relay(&bed).await?, three_workers(&bed, "").await?);
    bed.set_limit("queue", "default", r#"{"rate": 0.001, "burst": 7}"#).await?;
    bed.enqueue_copies(Script::writing(), 107).await?;
    bed.until_count("postrider._held", 100).await?;
    bed.until_succeeded(7).await?;

    bed.set_limit("queue", "default", r#"{"rate": 50, "burst": 2}"#).await?;
    expect_one_effect_each(&bed, 107).await?;
    // Half a second more than the promise, since a busy machine delays the stamp of a start.
    let too_many = "(with start as (select row_number() over (order by started_at) as n, started_at as at from postrider.attempts)
        select from start a join start b on b.n - a.n > 7 + 50 * (date_part('epoch', b.at - a.at) + 0.6) and b.n > a.n) periods";
    assert_eq!(bed.count(too_many).await?, 0);
    assert_eq!(bed.count("postrider.attempts").await?, 107);
    Ok(())
}

#[tokio::test]
async fn a_throttled_handler_holds_the_whole_limit_until_it_is_resumed() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.set_limit("limit", "provider", r#"{"kinds": ["script", "mortal"]}"#).await?;
    bed.enqueue(Script::of([Throttle(Duration::from_secs(86_400))])).await?;
    bed.until_count("postrider.attempts where outcome = 'retried'", 1).await?;
    assert_eq!(
        bed.count("postrider._limits() where held_until - now() between '50 min' and '1 hour'")
            .await?,
        1
    );

    bed.enqueue(NewTask::untyped("mortal", &Script::writing())).await?;
    bed.until_count("postrider._held", 1).await?;
    bed.enqueue(bystander()).await?;
    bed.until_succeeded(1).await?;
    assert_eq!(bed.count("postrider._held").await?, 1);
    bed.set_limit("limit", "provider", r#"{"paused_at": null}"#).await?;
    bed.until_succeeded(2).await?;

    bed.enqueue(Script::of([Throttle(millis(300))]).then([Write])).await?;
    bed.until_succeeded(3).await
}

#[tokio::test]
async fn held_tasks_can_be_cancelled_rescheduled_locked_and_expired() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.set_limit("kind", "script", r#"{"paused_at": "now"}"#).await?;
    let tasks = bed.enqueue_copies(Script::writing(), 5).await?;
    bed.until_count("postrider._held", 5).await?;
    bed.run(format!(
        "select postrider.cancel('{}'), postrider.reschedule('{}', scheduled_at => now() + '1 day');
        update postrider._live set expires_at = now() where id = '{}'",
        tasks[0], tasks[1], tasks[2]
    ))
    .await?;
    bed.until_state(tasks[2], "skipped").await?;
    assert_eq!(
        (bed.count("postrider._held").await?, bed.count("postrider.attempts").await?),
        (2, 0)
    );

    let mut application = bed.pool.begin().await?;
    sqlx::query("select postrider.cancel($1)").bind(tasks[3]).execute(&mut *application).await?;
    bed.set_limit("kind", "script", r#"{"paused_at": null}"#).await?;
    bed.until_state(tasks[4], "succeeded").await?;
    application.rollback().await?;
    expect_one_effect_each(&bed, 2).await
}

#[tokio::test]
async fn a_dropped_reply_strands_no_task_from_a_line() -> Result<()> {
    let bed = Bed::new().await?;
    let proxy = Proxy::before(&bed.database_url).await?;
    let _relay = start(&mut node(&bed, "relay --sweep 1h")).await?;
    let _worker = start(node(&bed, "worker --lease 1h").env("DATABASE_URL", proxy.url())).await?;
    bed.set_limit("kind", "script", r#"{"concurrency": 1}"#).await?;
    let reply = proxy.trap(Snare::Reply(b"claimed"));
    bed.enqueue_copies(Script::writing(), 3).await?;
    reply.sprung().await?;
    proxy.cut();
    expect_one_effect_each(&bed, 3).await?;
    assert_eq!(bed.count("postrider.attempts").await?, 3);
    Ok(())
}
