//! What makes the defaults fast, and what it must not cost.

use anyhow::Result;
use postrider_producer::{NewTask, RetryPolicy};
use postrider_testbed::{
    Bed, Signal, eventually,
    script::{Script, Step::*},
};
use serde_json::json;

use crate::{SHORT_LEASE, expect_one_effect_each, relay, worker};

/// Leaves a row in `claims` for each claim.
const RECORD_CLAIMS: &str = "
    create table claims (kind text, label text, is_ahead boolean, bytes integer, at timestamptz);
    create function record_claim() returns trigger language plpgsql as $$
    begin
        insert into claims values (
            new.kind, new.correlation_id, new.is_ahead, length(new.payload::text), new.started_at);
        return null;
    end $$;
    create trigger record_claim after update on postrider._live for each row
    when (old.attempt_id is null and new.attempt_id is not null) execute function record_claim()";

fn quick() -> NewTask {
    NewTask::untyped("quick", &())
}

/// Shows the workers that this queue's tasks are fast, which can take several rounds on a busy
/// machine. It needs [`RECORD_CLAIMS`].
async fn run_quick_tasks(bed: &Bed) -> Result<()> {
    eventually("the last tasks of a round to be claimed ahead", async || {
        bed.enqueue_copies(quick(), 100).await?;
        bed.until_count("postrider._live", 0).await?;
        Ok(bed.count("claims where is_ahead and at = (select max(at) from claims)").await? > 0)
    })
    .await
}

#[tokio::test]
async fn tasks_that_turn_slow_go_to_a_worker_with_free_slots_and_use_no_attempt() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(RECORD_CLAIMS).await?;
    bed.set_bundle("default", 10).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--name a --concurrency 2").await?);
    // One hiccup of the machine can make the worker take the queue for slow again.
    eventually("slow tasks to be claimed ahead", async || {
        bed.open_gate().await?;
        run_quick_tasks(&bed).await?;
        bed.run("delete from gate; delete from starts; delete from claims").await?;
        bed.enqueue_copies(Script::of([Gate]), 10).await?;
        bed.until_count("starts", 2).await?;
        Ok(bed.count("claims where is_ahead").await? > 0)
    })
    .await?;
    let given_back = "postrider._live where attempt = 0 and dispatch > 1";
    eventually("a task to be given back", async || Ok(bed.count(given_back).await? > 0)).await?;

    let _idle = worker(&bed, "--name b").await?;
    bed.until_count("starts", 10).await?;
    assert_eq!(bed.count("starts where worker = 'a'").await?, 2);
    bed.open_gate().await?;
    let tasks = bed.count("postrider.tasks").await?;
    bed.until_succeeded(tasks).await?;
    assert_eq!(bed.count("postrider.attempts").await?, tasks);
    assert_eq!(bed.count("postrider.tasks where attempt <> 1").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_workers_death_is_not_charged_to_what_it_had_claimed_ahead() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let mut first = worker(&bed, &format!("--concurrency 4 {SHORT_LEASE}")).await?;
    let running = bed.enqueue(Script::of([Hang]).then([])).await?;
    bed.until_count("starts", 1).await?;

    // A worker cannot report on a locked row, so these stay claimed ahead until it is dead.
    let mut locks = bed.pool.begin().await?;
    let mut ahead = Vec::new();
    eventually("tasks that are claimed ahead", async || {
        if bed.count("postrider._live where kind = 'quick'").await? < 100 {
            bed.enqueue_copies(quick(), 500).await?;
        }
        let lock = "select id from postrider._live where is_ahead and attempt_id is not null
            for update skip locked";
        ahead = sqlx::query_scalar(lock).fetch_all(&mut *locks).await?;
        Ok(!ahead.is_empty())
    })
    .await?;
    first.end(Signal::KILL).await?;
    let _second = worker(&bed, "").await?;
    locks.rollback().await?;

    bed.until_count("postrider._live", 0).await?;
    assert_eq!(bed.outcomes(running).await?, ["lost:lost", "succeeded"]);
    for task in ahead {
        assert_eq!(bed.outcomes(task).await?, ["released:lost", "succeeded"]);
        assert_eq!(
            bed.count(format!("postrider.tasks where id = '{task}' and attempt = 1")).await?,
            1
        );
    }
    Ok(())
}

#[tokio::test]
async fn last_attempts_and_ordered_or_limited_tasks_are_never_claimed_ahead() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(RECORD_CLAIMS).await?;
    bed.set_limit("kind", "script", r#"{"concurrency": 100}"#).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 2").await?);
    run_quick_tasks(&bed).await?;
    let tasks = (0..40).flat_map(|number| {
        let barred = [
            quick().retry(RetryPolicy::new().max_attempts(1)),
            quick().ordering_key(number),
            Script::of([]).task(),
        ];
        barred.map(|task| task.correlation_id("barred")).into_iter().chain(vec![quick(); 5])
    });
    postrider_producer::enqueue_many(&mut *bed.pool.acquire().await?, Vec::from_iter(tasks))
        .await?;
    bed.until_succeeded(bed.count("postrider.tasks").await?).await?;
    assert_eq!(bed.count("claims where is_ahead and label = 'barred'").await?, 0);
    assert!(bed.count("claims where is_ahead").await? > 0);
    Ok(())
}

#[tokio::test]
async fn what_is_claimed_ahead_is_bounded_in_bytes_even_if_it_compresses() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(RECORD_CLAIMS).await?;
    bed.set_bundle("default", 100).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "").await?);
    run_quick_tasks(&bed).await?;
    bed.run("select postrider.enqueue('quick', to_jsonb(repeat('a', 1000000))) from generate_series(1, 40)").await?;
    bed.until_succeeded(bed.count("postrider.tasks").await?).await?;
    let most = "select max(sum) from (select sum(bytes) from claims where is_ahead group by at) s";
    assert!(bed.get::<i64>(most).await? <= 16 << 20);
    Ok(())
}

#[tokio::test]
async fn a_task_has_succeeded_from_its_commit_on_even_if_its_worker_never_reports() -> Result<()> {
    let bed = Bed::new().await?;
    let task = bed.enqueue(Script::writing().task().key("k")).await?;
    bed.run(format!(
        "select postrider._start_in_test('{task}', '{task}', null, null, null);
        insert into postrider._claim_batch values (now(), '{task}', '{{{task}}}', '{{{task}}}');
        set local postrider.task_id = '{task}';
        insert into effects values ('{task}');
        select postrider._commit('{task}', '{task}', '7', null)"
    ))
    .await?;
    let seen = "select to_jsonb(t) from postrider.tasks t";
    let before: serde_json::Value = bed.get(seen).await?;
    assert_eq!((&before["state"], &before["result"]), (&json!("succeeded"), &json!(7)));
    assert_eq!(bed.outcomes(task).await?, ["succeeded"]);
    let cancel = format!("select postrider.cancel('{task}', running => true)");
    assert_eq!(bed.get::<String>(cancel).await?, "finished");
    assert_eq!(bed.count("postrider._backlog(now(), now(), '0')").await?, 0);

    let _relay = relay(&bed).await?;
    bed.until_count("postrider._live", 0).await?;
    assert_eq!(bed.get::<serde_json::Value>(seen).await?, before);
    assert_eq!(bed.outcomes(task).await?, ["succeeded"]);
    expect_one_effect_each(&bed, 1).await
}

#[tokio::test]
async fn bundles_follow_the_workers_pace_unless_an_operator_has_set_one() -> Result<()> {
    let bed = Bed::new().await?;
    let size = async |tasks: u32| {
        bed.run("delete from postrider._outbox").await?;
        bed.enqueue_copies(quick().queue("other"), tasks as usize).await?;
        let take = "select max(bundle) from postrider._identity() i,
            postrider._take_outbox(i.namespace, 1000, 1000, 'other', '{}', null)";
        bed.get::<i32>(take).await
    };
    assert_eq!((size(50).await?, size(1000).await?), (1, 100));

    let (relay, _worker) =
        (relay(&bed).await?, worker(&bed, "--queue other --concurrency 2").await?);
    bed.enqueue(Script::of([Sleep(100)]).task().queue("other")).await?;
    let is_measured = "select postrider._bundle_size('other', 1000) = 1 from postrider._identity()";
    let is_measured = format!("set local search_path = postrider; {is_measured}");
    eventually("a measured pace", async || {
        let rows = sqlx::raw_sql(sqlx::AssertSqlSafe(is_measured.as_str())).fetch_one(&bed.pool);
        Ok(sqlx::Row::try_get(&rows.await?, 0)?)
    })
    .await?;
    drop(relay);
    assert_eq!(size(1000).await?, 1);
    bed.set_bundle("other", 30).await?;
    assert_eq!((size(1000).await?, size(2).await?), (30, 30));
    Ok(())
}
