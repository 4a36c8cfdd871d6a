//! A cancel's answer holds, and a change to a task waits for no handler.

use futures_util::{StreamExt, TryStreamExt, stream};
use postrider_producer::{Change, cancel_running};
use postrider_testbed::{
    Proxy, Snare, eventually,
    script::{Script, Step::*},
};

use crate::*;

#[tokio::test]
async fn no_task_that_was_reported_cancelled_commits() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "").await?);
    // Each cancel aims at its task's commit, a little earlier or later.
    let race = async |round: u64| {
        let task = bed.enqueue(Script::of([Write, Sleep(10)])).await?;
        let has_started = format!("starts where task_id = '{task}'");
        while bed.count(&has_started).await? == 0 {
            tokio::time::sleep(millis(2)).await;
        }
        tokio::time::sleep(millis(round % 25)).await;
        anyhow::Ok((task, cancel_running(&mut *bed.pool.acquire().await?, task).await?))
    };
    let races = stream::iter(0..1000).map(race).buffer_unordered(4).try_collect::<Vec<_>>();
    let answers = tokio::time::timeout(Duration::from_secs(300), races).await??;
    bed.until_count("postrider._cancel_request", 0).await?;

    let committed: Vec<uuid::Uuid> = bed.column("select task_id from effects").await?;
    for (task, answer) in &answers {
        assert_eq!(*answer, if committed.contains(task) { Change::Finished } else { Change::Done });
    }
    assert!((1..1000).contains(&committed.len()), "one side always won");
    assert_eq!(
        bed.count("postrider.tasks where state = 'cancelled'").await? as usize,
        1000 - committed.len()
    );
    Ok(())
}

#[tokio::test]
async fn a_cancelled_task_keeps_its_turn_and_permit_until_its_handler_has_stopped() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_limit("kind", "script", r#"{"concurrency": 1}"#).await?;
    let (_relay, mut frozen) = (relay(&bed).await?, worker(&bed, "--lease=8s").await?);
    let first = bed.enqueue(Script::of([Write, Hang]).task().ordering_key("a")).await?;
    bed.until_count("starts", 1).await?;
    frozen.signal(postrider_testbed::Signal::STOP)?;
    let _other = worker(&bed, "--name other").await?;
    bed.enqueue(Script::writing().task().ordering_key("a")).await?;
    bed.enqueue(Script::writing()).await?;

    let cancel = format!(
        "select postrider.cancel('{first}') || postrider.cancel('{first}', running => true)"
    );
    assert_eq!(bed.get::<String>(cancel).await?, "runningcancelled");
    assert_eq!(bed.outcomes(first).await?, ["cancelled"]);
    let too_soon =
        "starts where worker = 'other' and exists (select from postrider._cancel_request)";
    eventually("the others to succeed", async || {
        assert_eq!(bed.count(too_soon).await?, 0);
        Ok(bed.count("effects").await? == 2)
    })
    .await
}

#[tokio::test]
async fn a_handler_that_is_cancelled_during_begin_leaves_no_open_transaction() -> Result<()> {
    let bed = Bed::new().await?;
    let (proxy, _relay) = (Proxy::before(&bed.database_url).await?, relay(&bed).await?);
    let _worker = start(node(&bed, "worker --pool 1").env("DATABASE_URL", proxy.url())).await?;
    let trap = proxy.trap(Snare::ReplyTo(b"begin read write"));
    let task = bed.enqueue(Script::writing()).await?;
    trap.sprung().await?;
    assert_eq!(cancel_running(&mut *bed.pool.acquire().await?, task).await?, Change::Done);
    bed.until_count("postrider._cancel_request", 0).await?;
    trap.release();

    let next = bed.enqueue(Script::writing()).await?;
    expect_one_effect_each(&bed, 1).await?;
    assert_eq!(bed.outcomes(next).await?, ["succeeded"]);
    bed.until_count("pg_stat_activity where datname = current_database() and application_name like 'postrider:%'", 0).await
}

#[tokio::test]
async fn a_change_that_meets_a_starting_task_keeps_no_lock_on_it() -> Result<()> {
    let bed = Bed::new().await?;
    for (key, change) in [
        "postrider.cancel(kind => 'k', key => '0')",
        "postrider.reschedule(kind => 'k', key => '1')",
        "postrider.enqueue('k', key => '2', replace => true)",
    ]
    .into_iter()
    .enumerate()
    {
        bed.run(format!("select postrider.enqueue('k', key => '{key}')")).await?;
        let (mut claim, mut caller) = (bed.pool.begin().await?, bed.pool.begin().await?);
        let start =
            "update postrider._live set attempt_id = id, worker_id = id where attempt_id is null";
        sqlx::query(start).execute(&mut *claim).await?;
        let change = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("select {change}")));
        tokio::try_join!(async { Ok(change.execute(&mut *caller).await?) }, async {
            bed.until_count(
                "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'",
                1,
            )
            .await?;
            anyhow::Ok(claim.commit().await?)
        })?;
        bed.run("select from postrider._live for update nowait").await?;
    }
    Ok(())
}
