//! Batch handlers, in the test worker and in a fleet.

use std::time::Duration;

use anyhow::Result;
use postrider_producer::{NewTask, TaskState};
use postrider_testbed::{
    Bed,
    batch::{batched, perform_all},
    script::{
        Script, Stage,
        Step::{self, *},
    },
};
use postrider_worker::{Batching, Worker, WorkerBuilder, testing::TestWorker};
use serde_json::json;
use uuid::Uuid;

use crate::{SHORT_LEASE, expect_one_effect_each, millis, relay, worker};

fn builder(bed: &Bed, batching: Batching) -> WorkerBuilder<Stage> {
    Worker::builder(bed.pool.clone(), &bed.amqp_url, Stage::new("test", bed.pool.clone()))
        .handle_batch(batching, perform_all)
}

/// Seven tasks that write, and at index 2 one that writes and then takes this step.
fn with_one(bad: Step) -> Vec<NewTask> {
    let mut tasks = vec![batched([Write]); 7];
    tasks.insert(2, batched([Write, bad]));
    tasks
}

async fn sizes(bed: &Bed) -> Result<Vec<i32>> {
    bed.column("select cardinality(task_ids) from batches").await
}

#[tokio::test]
async fn one_bad_task_neither_fails_the_others_nor_keeps_its_writes() -> Result<()> {
    let halving = vec![8, 4, 2, 2, 1, 1, 4];
    for (bad, state, calls) in [
        (Doom, TaskState::Dead, vec![8, 7]),
        (Fail("no".into()), TaskState::Pending, halving.clone()),
        (Panic, TaskState::Pending, halving.clone()),
        (Sql("select 1 / 0".into()), TaskState::Pending, halving),
    ] {
        let bed = Bed::new().await?;
        let worker = TestWorker::new(builder(&bed, Batching::up_to(8))).await?;
        let mut ran = worker.run_batch(with_one(bad)).await?;
        let bad = ran.remove(2);
        assert_eq!(bad.state, state);
        assert!(ran.iter().all(|ran| ran.attempt == 1 && ran.state == TaskState::Succeeded));
        assert_eq!(bed.count(format!("effects where task_id = '{}'", bad.task_id)).await?, 0);
        assert_eq!(sizes(&bed).await?, calls);
        expect_one_effect_each(&bed, 7).await?;
    }
    Ok(())
}

#[tokio::test]
async fn results_children_and_delays_reach_the_right_tasks() -> Result<()> {
    let bed = Bed::new().await?;
    let worker = TestWorker::new(builder(&bed, Batching::up_to(3))).await?;
    let parent = batched([Write, Enqueue(Script::writing()), Return(json!(2))]);
    let ran = worker.run_batch([batched([Write]), parent]).await?;
    assert_eq!((&ran[0].result, &ran[1].result), (&json!(null), &json!(2)));
    let child = "select parent_id from postrider.tasks where kind = 'script'";
    assert_eq!(bed.get::<Uuid>(child).await?, ran[1].task_id);

    // Without a transaction there is nothing to roll back, so one call is enough.
    let ran = worker.run_batch([batched([Doom]), batched([Return(json!(1))])]).await?;
    assert_eq!((ran[0].error_code.as_deref(), &ran[1].result), (Some("doomed"), &json!(1)));
    let hour = Duration::from_secs(3600);
    let ran = worker.run_batch([batched([]), batched([FailFor(hour)])]).await?;
    assert!(ran.iter().all(|ran| ran.retry_in == Some(hour)));
    assert_eq!(sizes(&bed).await?, [2, 2, 2]);

    let refusal = worker.run_batch(vec![batched([]); 4]).await.unwrap_err().to_string();
    assert!(refusal.contains("no more than its handler takes"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_drain_fills_batches_and_a_bad_size_is_refused() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue_copies(batched([Write]), 7).await?;
    assert_eq!(TestWorker::new(builder(&bed, Batching::up_to(3))).await?.drain().await?.len(), 7);
    assert_eq!(sizes(&bed).await?, [3, 3, 1]);
    for batching in [Batching::up_to(0), Batching::up_to(5).within(Duration::from_secs(61))] {
        let refusal = builder(&bed, batching).build().unwrap_err().to_string();
        assert!(refusal.contains("a batch of batched"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn a_batch_takes_one_slot_and_a_part_of_one_does_not_wait_for_ever() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue_copies(batched([Gate, Write]), 125).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 2 --batch 50").await?);
    bed.until_count("batches", 2).await?;
    bed.until_count("postrider.tasks t where state = 'running' and not exists (select from batches where t.id = any(task_ids))", 0).await?;
    assert_eq!(bed.count("batches").await?, 2);
    bed.open_gate().await?;
    expect_one_effect_each(&bed, 125).await?;
    let largest = sizes(&bed).await?.into_iter().max();
    assert!(largest > Some(2) && largest <= Some(50), "{largest:?}");
    assert_eq!(bed.count("postrider.attempts").await?, 125);
    Ok(())
}

#[tokio::test]
async fn limits_count_tasks_and_a_batch_has_one_task_of_an_ordering_key() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_limit("kind", "batched", r#"{"concurrency": 6}"#).await?;
    bed.enqueue_all((0..24).map(|n| batched([Gate, Write]).ordering_key(n % 8))).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 2 --batch 50").await?);
    bed.until_count("batches, unnest(task_ids)", 6).await?;
    bed.until_count("postrider._held", 2).await?;
    assert_eq!(bed.count("postrider.tasks where state = 'running'").await?, 6);
    bed.open_gate().await?;
    expect_one_effect_each(&bed, 24).await?;
    let overtakers = "(select a.started_at < lag(a.finished_at) over (partition by ordering_key order by t.id) as overtook
        from postrider.tasks t join postrider.attempts a on a.task_id = t.id) pairs where overtook";
    assert_eq!(bed.count(overtakers).await?, 0);
    assert!(sizes(&bed).await?.into_iter().all(|size| size <= 6));
    Ok(())
}

#[tokio::test]
async fn a_cancelled_task_of_a_batch_commits_nothing_and_the_others_do() -> Result<()> {
    let bed = Bed::new().await?;
    let tasks = bed.enqueue_copies(batched([Write, Gate]), 4).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--batch 4").await?);
    bed.until_count("batches, unnest(task_ids)", 4).await?;
    bed.run(format!("select postrider.cancel('{}', running => true)", tasks[1])).await?;
    bed.open_gate().await?;
    expect_one_effect_each(&bed, 3).await?;
    assert_eq!(bed.outcomes(tasks[1]).await?, ["cancelled"]);
    assert_eq!(bed.count(format!("effects where task_id = '{}'", tasks[1])).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_task_that_hangs_its_batch_is_the_only_one_charged() -> Result<()> {
    let bed = Bed::new().await?;
    let tasks = with_one(Hang).into_iter().enumerate();
    let tasks =
        tasks.map(|(index, task)| if index == 2 { task.timeout(millis(500)) } else { task });
    let tasks = bed.enqueue_all(tasks).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--batch 8").await?);
    bed.until_state(tasks[2], "dead").await?;
    let mut outcomes = bed.outcomes(tasks[2]).await?;
    // On a busy machine, a connection takes much of so short a timeout.
    outcomes.retain(|outcome| outcome != "released:connection");
    assert_eq!(outcomes, ["released:timeout", "retried:timeout", "dead:timeout"]);
    expect_one_effect_each(&bed, 7).await?;
    assert_eq!(bed.count("postrider.tasks where attempt > 1").await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_task_that_kills_its_batchs_worker_is_the_only_one_charged() -> Result<()> {
    let bed = Bed::new().await?;
    let tasks = bed.enqueue_all(with_one(Die)).await?;
    let _relay = relay(&bed).await?;
    let mut command = crate::node(&bed, &format!("worker --batch 8 --concurrency 1 {SHORT_LEASE}"));
    // Once in its batch, twice alone, and once in quarantine.
    for _ in 0..4 {
        postrider_testbed::Process::spawn(&mut command)?.exit().await?;
    }
    let _worker = worker(&bed, "--batch 8").await?;
    bed.until_state(tasks[2], "dead").await?;
    assert_eq!(bed.outcomes(tasks[2]).await?[..2], ["released:lost", "lost:lost"]);
    expect_one_effect_each(&bed, 7).await?;
    assert_eq!(bed.count("postrider.tasks where attempt > 1").await?, 1);
    Ok(())
}
