//! Enqueueing, cancelling and rescheduling, from Rust and from SQL.

use std::time::SystemTime;

use anyhow::Result;
use postrider_producer::{
    Change, Error, NewTask, RetryPolicy, TaskRef, cancel, enqueue_many, reschedule,
};
use postrider_testbed::{
    Bed,
    script::{Script, Stage, Step::*, perform},
};
use postrider_worker::{Queue, Worker};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!([inner]))
}

#[tokio::test]
async fn bad_input_names_its_cause_and_leaves_the_transaction_usable() -> Result<()> {
    let bed = Bed::new().await?;
    let plain = || NewTask::untyped("plain", &());
    let cases = [
        (NewTask::untyped("big", &"x".repeat(1 << 20)), "1 MiB"),
        (NewTask::untyped("deep", &nested(101)), "100"),
        (NewTask::untyped("nul", "a\0b"), "NUL"),
        (NewTask::untyped("two words", &()), "kind must be"),
        (plain().queue(""), "queue must be"),
        (plain().key("k".repeat(513)), "512 bytes"),
        (plain().key("a\0"), "NUL"),
        (plain().replace(), "needs a key"),
        (plain().delay(Duration::MAX), "100 years"),
        (plain().scheduled_at(SystemTime::UNIX_EPOCH - HOUR), "1970"),
        (plain().timeout(Duration::ZERO), "timeout"),
        (plain().max_attempts(0), "max_attempts"),
        (plain().retry(RetryPolicy::new().jitter(f64::NAN)), "jitter"),
    ];
    let mut tx = bed.pool.begin().await?;
    for (task, cause) in cases {
        let alone = task.clone().enqueue(&mut tx).await.unwrap_err();
        assert!(
            matches!(&alone, Error::Invalid(text) if text.contains(cause)),
            "{alone} lacks {cause}"
        );
        let in_bulk = enqueue_many(&mut tx, [plain(), task]).await.unwrap_err().to_string();
        assert!(in_bulk.contains("index 1") && in_bulk.contains(cause), "{in_bulk}");
    }
    NewTask::untyped("largest", &"x".repeat((1 << 20) - 2)).enqueue(&mut tx).await?;
    NewTask::untyped("deepest", &nested(100)).key("k".repeat(512)).enqueue(&mut tx).await?;
    tx.commit().await?;
    assert_eq!(bed.count("postrider.tasks").await?, 2);
    Ok(())
}

#[tokio::test]
async fn sql_has_the_same_limits() -> Result<()> {
    let bed = Bed::new().await?;
    let deep = |depth| format!("'k', '{}'", nested(depth));
    let cases = [
        ("null".to_owned(), "kind must be"),
        ("'k', queue => 'a b'".to_owned(), "queue must be"),
        ("'k', to_jsonb(repeat('x', 1048575))".to_owned(), "1 MiB"),
        (deep(101), "nested deeper"),
        ("'k', key => repeat('é', 257)".to_owned(), "512 bytes"),
        ("'k', scheduled_at => 'infinity'".to_owned(), "1970 and 9999"),
        ("'k', timeout => '-1s'".to_owned(), "timeout must be"),
        ("'k', max_attempts => 0".to_owned(), "max_attempts"),
        ("'k', on_dead => ''".to_owned(), "on_dead"),
    ];
    for (arguments, cause) in cases {
        let error = bed.run(format!("select postrider.enqueue({arguments})")).await.unwrap_err();
        assert!(error.root_cause().to_string().contains(cause), "{error:#} lacks {cause}");
    }
    // Exactly 1 MiB as compact JSON, though jsonb prints it with spaces.
    let widest = "'k', (select jsonb_agg(1) || '[11]' from generate_series(1, 524286))";
    for arguments in [&deep(100), widest, "'k', traceparent => 'garbage'"] {
        bed.run(format!("select postrider.enqueue({arguments})")).await?;
    }
    assert_eq!(
        bed.count("postrider.tasks where queue = 'default' and state = 'pending'").await?,
        3
    );
    Ok(())
}

#[tokio::test]
async fn a_task_from_sql_runs_and_can_be_cancelled_from_sql() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let enqueue =
        r#"select postrider.enqueue(kind => 'script', payload => '{"runs": [["Write"]]}'"#;
    let later: Uuid = bed
        .get(format!("{enqueue}, scheduled_at => now() + interval '30 minutes', key => '7')"))
        .await?;
    bed.run(format!("{enqueue})")).await?;
    expect_one_effect_each(&bed, 1).await?;

    let cancel = "select postrider.cancel(kind => 'script', key => '7')";
    assert_eq!(bed.get::<String>(cancel).await?, "cancelled");
    assert_eq!(bed.get::<String>(cancel).await?, "not_found");
    bed.until_state(later, "cancelled").await?;
    assert_eq!(bed.count("postrider._outbox").await?, 0);
    Ok(())
}

#[tokio::test]
async fn cancel_and_reschedule_say_what_they_found() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let running = bed.enqueue(Script::of([Hang])).await?;
    let hurried = bed.enqueue(Script::writing().task().delay(HOUR).key("hurried")).await?;
    bed.until_state(running, "running").await?;

    let connection = &mut *bed.pool.acquire().await?;
    assert_eq!(
        reschedule(connection, TaskRef::key::<Script>("hurried"), Duration::ZERO).await?,
        Change::Done
    );
    expect_one_effect_each(&bed, 1).await?;
    for (task, found) in
        [(running, Change::Running), (hurried, Change::Finished), (Uuid::nil(), Change::NotFound)]
    {
        assert_eq!(cancel(connection, task).await?, found);
        assert_eq!(reschedule(connection, task, HOUR).await?, found);
    }
    Ok(())
}

#[tokio::test]
async fn a_ticket_is_stale_once_its_task_is_cancelled_postponed_or_replaced() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let cancelled = bed.enqueue(Script::writing()).await?;
    let postponed = bed.enqueue(Script::writing()).await?;
    let replaced = bed.enqueue(Script::of([Doom]).task().key("draft")).await?;
    bed.until_published().await?;

    let mut tx = bed.pool.begin().await?;
    assert_eq!(cancel(&mut tx, cancelled).await?, Change::Done);
    assert_eq!(reschedule(&mut tx, postponed, SystemTime::now() + HOUR).await?, Change::Done);
    let again = Script::writing().task().key("draft").replace().enqueue(&mut tx).await?;
    assert_eq!((again.id, again.duplicate, again.replaced), (replaced, true, true));
    tx.commit().await?;

    let _worker = worker(&bed, "--concurrency 1").await?;
    expect_one_effect_each(&bed, 1).await?;
    assert_eq!(bed.column::<Uuid>("select task_id from starts").await?, [replaced]);
    Ok(())
}

#[tokio::test]
async fn an_open_cancel_holds_up_no_batch_and_its_rollback_lets_the_task_run() -> Result<()> {
    let bed = Bed::new().await?;
    // The first tasks keep the slots full for so long that the worker hands the locked one back.
    let tasks = bed.enqueue_copies(Script::of([Gate, Write]), 50).await?;
    let mut tx = bed.pool.begin().await?;
    assert_eq!(cancel(&mut tx, tasks[3]).await?, Change::Done);
    let _fleet = (start(&mut node(&bed, "relay --sweep 1h")).await?, worker(&bed, "").await?);
    let sent_again = format!(
        "select count(*) > 1 from postrider._shipment where '{}' = any(task_ids)",
        tasks[3]
    );
    postrider_testbed::eventually("a second ticket", async || bed.get(&sent_again).await).await?;
    bed.open_gate().await?;
    expect_one_effect_each(&bed, 49).await?;

    tx.rollback().await?;
    expect_one_effect_each(&bed, 50).await
}

#[tokio::test]
async fn a_bulk_enqueue_answers_in_order_across_statements() -> Result<()> {
    let bed = Bed::new().await?;
    let held = bed.enqueue(NewTask::untyped("k", &()).key(5)).await?;
    let tasks = (0..12_000).rev().map(|number| NewTask::untyped("k", &number).key(number % 11_000));
    let answers = enqueue_many(&mut *bed.pool.acquire().await?, tasks).await?;

    let answer_for = |number: usize| answers[11_999 - number];
    assert_eq!((answer_for(5).id, answer_for(11_005).id), (held, held));
    assert_eq!(answer_for(6).id, answer_for(11_006).id);
    assert!(answer_for(6).duplicate && !answer_for(11_006).duplicate);
    assert_eq!(
        bed.get::<Uuid>("select id from postrider.tasks where payload = '2000'").await?,
        answer_for(2000).id
    );
    assert_eq!(bed.count("postrider.tasks").await?, 11_000);
    Ok(())
}

#[tokio::test]
async fn a_worker_with_bad_settings_is_refused_before_it_connects() -> Result<()> {
    let pool = sqlx::PgPool::connect_lazy("postgres://127.0.0.1:1/none")?;
    let builder = |url| Worker::builder(pool.clone(), url, Stage::new("w", pool.clone()));
    let usual = || builder("amqp://127.0.0.1:1").handle(perform);
    for (builder, cause) in [
        (usual().handle(perform), "\"script\" has two handlers"),
        (builder("amqp://127.0.0.1:1"), "no handler"),
        (builder("127.0.0.1:1").handle(perform), "AMQP_URL"),
        (usual().queue(Queue::new("a b")), "queue must be"),
        (usual().queue(Queue::new("q").concurrency(0)), "concurrency"),
        (usual().queue(Queue::new("q").prefetch(2001)), "prefetch"),
        (usual().lease(Duration::ZERO), "lease"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error} lacks {cause}");
    }
    Ok(())
}
