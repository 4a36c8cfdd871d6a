//! What each way out of a handler does to its task.

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{
    Bed,
    script::{Mortal, Script, Step::*},
};
use serde_json::{Value, json};

use crate::*;

#[tokio::test]
async fn an_exhausted_task_is_dead_and_succeeds_after_a_replay() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let failing = [Write, Fail("provider down".into())];
    let script = Script::of(failing.clone()).then(failing.clone()).then(failing).then([Write]);
    let task = bed.enqueue(script.task().key("order-7").max_attempts(2)).await?;
    bed.until_state(task, "dead").await?;
    assert_eq!(bed.count("effects").await?, 0);
    assert_eq!(bed.enqueue(script.task().key("order-7")).await?, task, "a dead task keeps its key");

    bed.replay(task).await?;
    expect_one_effect_each(&bed, 1).await?;
    assert_eq!(bed.outcomes(task).await?, ["retried", "dead", "retried", "succeeded"]);
    assert_eq!(
        bed.count(format!(
            "postrider.tasks where id = '{task}' and key = 'order-7' and attempt = 4"
        ))
        .await?,
        1
    );
    Ok(())
}

#[tokio::test]
async fn only_success_commits_and_each_other_outcome_is_recorded() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let cases = [
        (Skip, "skipped", &["skipped"][..]),
        (Doom, "dead", &["dead:doomed"]),
        (Fail("no".into()), "dead", &["dead"]),
        (Snooze(millis(200)), "succeeded", &["snoozed", "succeeded"]),
        (ReturnNul, "dead", &["dead:invalid_result"]),
    ];
    for (step, state, outcomes) in cases {
        let task = bed.enqueue(Script::of([Write, step]).then([]).task().max_attempts(1)).await?;
        bed.until_state(task, state).await?;
        assert_eq!(bed.outcomes(task).await?, outcomes);
    }
    assert_eq!(bed.count("effects").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_result_is_stored_with_or_without_a_transaction() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.enqueue(Script::of([Return(json!({"receipt": 7}))])).await?;
    bed.enqueue(Script::of([Write, Return(json!({"receipt": 7}))])).await?;
    bed.until_succeeded(2).await?;
    assert_eq!(
        bed.column::<Value>("select result from postrider.tasks").await?,
        vec![json!({"receipt": 7}); 2]
    );
    Ok(())
}

#[tokio::test]
async fn a_retry_after_replaces_the_backoff() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.enqueue(Script::of([FailFor(Duration::from_secs(7200))])).await?;
    bed.until_count("postrider.tasks where attempt = 1 and available_at - now() between '119 min' and '120 min'", 1)
        .await
}

#[tokio::test]
async fn an_expired_task_is_skipped_whether_it_waits_or_retries() -> Result<()> {
    let bed = Bed::new().await?;
    let waiting = bed.enqueue(Script::writing().task().expires_in(millis(1))).await?;
    let _fleet = fleet(&bed).await?;
    let retrying = bed
        .enqueue(Script::of([FailFor(Duration::from_secs(3600))]).task().expires_in(millis(3000)))
        .await?;

    bed.until_count("postrider.tasks where state = 'skipped' and last_error_code = 'expired'", 2)
        .await?;
    assert_eq!(bed.outcomes(waiting).await?, [""; 0]);
    assert_eq!(bed.outcomes(retrying).await?, ["retried"]);
    Ok(())
}

#[tokio::test]
async fn a_child_is_enqueued_once_and_knows_its_parent() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let child = Enqueue(Script::writing());
    let parent = Script::of([child.clone(), Fail("once".into())]).then([child, Write]);
    let parent = bed.enqueue(parent.task().correlation_id("request-9")).await?;

    expect_one_effect_each(&bed, 2).await?;
    assert_eq!(
        bed.count(format!(
            "postrider.tasks where parent_id = '{parent}' and correlation_id = 'request-9'"
        ))
        .await?,
        1
    );
    assert_eq!(bed.count("postrider.tasks").await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_follow_up_runs_however_its_task_dies() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let mortal = |step| NewTask::new(&Mortal(Script::of([step])));
    let mut first = worker(&bed, SHORT_LEASE).await?;
    bed.enqueue(mortal(Die).max_attempts(1)).await?;
    first.exit().await?;
    let _second = worker(&bed, "").await?;
    for step in [Fail("no".into()), Doom, Panic, Hang] {
        bed.enqueue(mortal(step).timeout(millis(1000))).await?;
    }
    let survivor = bed.enqueue(mortal(Write)).await?;

    expect_one_effect_each(&bed, 6).await?;
    let mourned = "postrider.tasks dead join postrider.tasks next on next.parent_id = dead.id
        where dead.state = 'dead' and next.kind = 'mourner' and next.payload = dead.payload";
    assert_eq!(bed.count(mourned).await?, 5);
    assert_eq!(bed.count(format!("postrider.tasks where parent_id = '{survivor}'")).await?, 0);
    Ok(())
}

#[tokio::test]
async fn stored_and_logged_errors_are_cut_and_hold_no_credentials() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, worker) = fleet(&bed).await?;
    let error =
        format!("GET https://app:hunter2@api.example: Bearer s3cr3t-t0ken {}", "é".repeat(9000));
    let task = bed.enqueue(Script::of([Fail(error)]).task().max_attempts(1)).await?;
    bed.until_state(task, "dead").await?;

    let stored: String = bed.get("select error from postrider.attempts").await?;
    assert!(
        stored.starts_with("GET https://app:") && (8000..=8192).contains(&stored.len()),
        "{}",
        stored.len()
    );
    for text in [stored, worker.log()] {
        assert!(
            text.contains("api.example") && !text.contains("hunter2") && !text.contains("s3cr3t")
        );
    }
    Ok(())
}

#[tokio::test]
async fn history_is_pruned_but_dead_tasks_stay() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (start(&mut node(&bed, "relay --retention 1ms")).await?, worker(&bed, "").await?);
    let dead = bed.enqueue(Script::of([Doom]).task().key("dead").key_ttl(millis(1))).await?;
    let script = Script::of([Fail("once".into())]).then([Write]);
    bed.enqueue(script.task().key("brief").key_ttl(millis(1))).await?;
    let pruned = bed.enqueue(script.task().key("lasting")).await?;
    bed.until_count("effects", 2).await?;

    bed.until_count("postrider.tasks", 1).await?;
    bed.until_count("postrider._key", 2).await?;
    bed.until_count("postrider._shipment", 0).await?;
    assert_eq!(bed.column::<uuid::Uuid>("select task_id from postrider.attempts").await?, [dead]);
    assert_eq!(
        bed.enqueue(script.task().key("lasting")).await?,
        pruned,
        "a key outlives its task's row"
    );
    Ok(())
}
