//! Caps on a backlog, spread bursts, floods and expiry.

use postrider_producer::{Error, enqueue_many, spread};
use postrider_testbed::script::{Script, Step::*};

use crate::*;

#[tokio::test]
async fn a_full_queue_refuses_producers_but_not_duplicates_or_handlers() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    bed.run(r#"select postrider._set_queue('default', '{"max_backlog": 10}')"#).await?;
    bed.enqueue_copies(Script::writing().task().delay(Duration::from_secs(3600)), 20).await?;
    let first =
        bed.enqueue(Script::of([Enqueue(Script::writing()), Gate]).task().key("first")).await?;
    bed.enqueue_copies(Script::of([Gate]), 9).await?;
    bed.until_count("postrider._list_queues() where is_full", 1).await?;

    let mut tx = bed.pool.begin().await?;
    let task = || Script::writing().task();
    let refusals = [
        task().key("new").enqueue(&mut tx).await.map(drop),
        task().ordering_key(1).enqueue(&mut tx).await.map(drop),
        enqueue_many(&mut tx, [task().queue("other"), task()]).await.map(drop),
    ];
    assert!(refusals.iter().all(
        |refusal| matches!(refusal, Err(Error::QueueFull { queue, .. }) if queue == "default")
    ));
    assert_eq!(task().key("first").enqueue(&mut tx).await?.id, first);
    task().queue("other").enqueue(&mut tx).await?;
    tx.commit().await?;
    let refusal =
        sqlx::query("select postrider.enqueue('k')").execute(&bed.pool).await.unwrap_err();
    assert_eq!(
        refusal.as_database_error().and_then(|error| error.code()).as_deref(),
        Some("PR429")
    );
    assert_eq!((bed.count("postrider.tasks").await?, bed.count("postrider._key").await?), (31, 1));

    let _worker = worker(&bed, "").await?;
    bed.until_count("pg_stat_activity where datname = current_database() and application_name like 'postrider:%' and backend_xid is not null", 1).await?;
    bed.open_gate().await?;
    bed.until_succeeded(11).await?;
    assert_eq!(bed.outcomes(first).await?, ["succeeded"]);
    bed.until_count("postrider._list_queues() where is_full", 0).await?;
    bed.enqueue(task().key("new")).await.map(drop)
}

#[tokio::test]
async fn a_burst_is_spread_evenly_after_each_tasks_own_delay() -> Result<()> {
    let bed = Bed::new().await?;
    let tasks = (0..4).map(|_| Script::writing().task().delay(Duration::from_secs(3600)));
    enqueue_many(&mut *bed.pool.acquire().await?, spread(tasks, Duration::from_secs(4 * 3600)))
        .await?;
    let hours = "select round(date_part('epoch', scheduled_at - created_at) / 3600)::integer from postrider.tasks order by id";
    assert_eq!(bed.column::<i32>(hours).await?, [1, 2, 3, 4]);
    Ok(())
}

#[tokio::test]
async fn expired_tasks_are_skipped_in_bulk_without_any_worker() -> Result<()> {
    let bed = Bed::new().await?;
    let task = Script::writing().task().delay(Duration::from_secs(3600));
    bed.enqueue_copies(task.clone().expires_in(millis(1)), 6000).await?;
    bed.enqueue(task.expires_in(Duration::from_secs(7200))).await?;
    let _relay = relay(&bed).await?;
    bed.until_count(
        "postrider.tasks where state = 'skipped' and last_error_code = 'expired'",
        6000,
    )
    .await?;
    assert_eq!(
        (bed.count("postrider._outbox").await?, bed.count("postrider.attempts").await?),
        (1, 0)
    );
    Ok(())
}

#[tokio::test]
async fn a_task_overtakes_another_queues_flood_in_the_outbox() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue_copies(Script::writing().task().queue("other"), 5000).await?;
    bed.enqueue(Script::writing()).await?;
    let _relay = relay(&bed).await?;
    bed.until_published().await?;
    let earlier = "select coalesce(sum(cardinality(task_ids)), 0) from postrider._shipment
        where arrives_at < (select arrives_at from postrider._shipment where queue = 'default')";
    assert!(bed.get::<i64>(earlier).await? <= 100);
    Ok(())
}
