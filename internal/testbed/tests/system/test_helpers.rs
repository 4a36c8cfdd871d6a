//! The helpers for users' own tests. Nothing here touches RabbitMQ.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use postrider_testbed::{Bed, Servers};
use postrider_worker::{
    Event, FollowUp, NewEvent, NewTask, RetryPolicy, Task, TaskContext, TaskError, TaskState,
    Worker, fan_out,
    testing::{Ran, TestWorker, enqueued, published},
};
use serde::{Deserialize, Serialize};

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, Deserialize, PartialEq, Serialize)]
enum Act {
    Write,
    FailBefore(u32),
    Snooze,
    Panic,
    Hang,
}

impl Task for Act {
    const KIND: &'static str = "act";
    const RETRY: RetryPolicy = RetryPolicy::new()
        .max_attempts(3)
        .backoff_base(HOUR)
        .backoff_cap(Duration::from_hours(9))
        .jitter(0.0);
    const ON_DEAD: Option<FollowUp> = Some(FollowUp::of::<Mourn>());
}

impl Event for Act {
    const TOPIC: &'static str = "acted";
}

#[derive(Deserialize, Serialize)]
struct Mourn(serde_json::Value);

impl Task for Mourn {
    const KIND: &'static str = "follow_up";
    const QUEUE: &'static str = "other";
}

/// Its state counts calls, as an outside service would.
async fn act(act: Act, ctx: &mut TaskContext<AtomicU32>) -> Result<u32, TaskError> {
    let calls = ctx.state().fetch_add(1, Ordering::Relaxed) + 1;
    sqlx::query("insert into writes default values").execute(ctx.tx().await?).await?;
    match act {
        Act::FailBefore(number) if ctx.attempt() < number => {
            Err(TaskError::retry("not yet").code("early"))
        }
        Act::Snooze => Err(TaskError::snooze(HOUR)),
        Act::Panic => std::panic::resume_unwind(Box::new("oh")),
        Act::Hang => std::future::pending().await,
        _ => Ok(calls),
    }
}

async fn follow_up(_: Mourn, _: &mut TaskContext<AtomicU32>) -> Result<(), TaskError> {
    Ok(())
}

async fn set_up() -> Result<(Bed, TestWorker)> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    bed.run("create table writes ()").await?;
    let builder =
        Worker::builder(bed.pool.clone(), "", AtomicU32::new(0)).handle(act).handle(follow_up);
    Ok((bed, TestWorker::new(builder).await?))
}

fn story(attempts: &[Ran]) -> Vec<String> {
    attempts.iter().map(|ran| format!("{} {} {}", ran.kind, ran.attempt, ran.state)).collect()
}

#[tokio::test]
async fn a_transaction_shows_what_it_has_written_until_it_rolls_back() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    let mut other = bed.pool.acquire().await?;
    assert!(enqueued::<Act>(&mut other).await.unwrap_err().to_string().contains("migrate"));
    postrider_worker::migrate(&bed.pool).await?;

    let mut tx = bed.pool.begin().await?;
    NewTask::new(&Act::Write).delay(HOUR).key(7).enqueue(&mut tx).await?;
    NewEvent::new(&Act::Hang).ordering_key(8).publish(&mut tx).await?;
    let ([task], [event]) =
        (&enqueued::<Act>(&mut tx).await?[..], &published::<Act>(&mut tx).await?[..])
    else {
        panic!()
    };
    assert_eq!((&task.payload, task.key.as_deref(), task.delay), (&Act::Write, Some("7"), HOUR));
    assert_eq!((&event.payload, event.ordering_key.as_deref()), (&Act::Hang, Some("8")));
    assert!(enqueued::<Mourn>(&mut tx).await?.is_empty());
    tx.rollback().await?;
    assert!(
        enqueued::<Act>(&mut other).await?.is_empty()
            && published::<Act>(&mut other).await?.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn one_attempt_ends_as_it_would_in_production() -> Result<()> {
    let (bed, worker) = set_up().await?;
    let failing = || NewTask::new(&Act::FailBefore(9));
    let second = worker.run_attempt(failing(), 2).await?;
    assert_eq!(
        (second.state, second.error_code.as_deref(), second.error.as_deref()),
        (TaskState::Pending, Some("early"), Some("not yet"))
    );
    assert!(second.retry_in > Some(HOUR) && second.retry_in <= Some(2 * HOUR));
    assert_eq!(worker.run_attempt(failing(), 3).await?.state, TaskState::Dead);
    assert!(
        worker
            .run_attempt(failing(), 4)
            .await
            .unwrap_err()
            .to_string()
            .contains("dead after attempt 3")
    );
    assert_eq!(enqueued::<Mourn>(&mut *bed.pool.acquire().await?).await?.len(), 1);

    assert_eq!(worker.run(NewTask::new(&Act::Snooze)).await?.retry_in, Some(HOUR));
    assert_eq!(worker.run(NewTask::new(&Act::Panic)).await?.error_code.as_deref(), Some("panic"));
    assert_eq!(
        worker.run(NewTask::new(&Act::Hang).timeout(millis(300))).await?.error_code.as_deref(),
        Some("timeout")
    );
    assert_eq!(bed.count("writes").await?, 0);
    let done = worker.run(NewTask::new(&Act::Write).delay(HOUR).key(1)).await?;
    assert_eq!(
        (done.state, done.result, bed.count("writes").await?),
        (TaskState::Succeeded, 6.into(), 1)
    );

    for (task, cause) in [
        (NewTask::new(&Act::Write).key(1), "holds its key"),
        (NewTask::untyped("act", &7), "does not fit"),
        (NewTask::untyped("unknown", &7), "no handler"),
    ] {
        assert!(worker.run(task).await.unwrap_err().to_string().contains(cause), "{cause}");
    }
    Ok(())
}

#[tokio::test]
async fn running_twice_doubles_only_what_is_outside_the_transaction() -> Result<()> {
    let (bed, worker) = set_up().await?;
    let ran = worker.run_twice(NewTask::new(&Act::Write)).await?;
    assert_eq!((ran.attempt, ran.result, bed.count("writes").await?), (2, 2.into(), 1));
    let ran = worker.run_twice(NewTask::new(&Act::Write).max_attempts(1)).await?;
    assert_eq!(
        (ran.state, ran.result, bed.count("writes").await?),
        (TaskState::Succeeded, 4.into(), 2)
    );
    assert!(
        worker
            .run_twice(NewTask::new(&Act::FailBefore(2)))
            .await
            .unwrap_err()
            .to_string()
            .contains("not yet")
    );
    Ok(())
}

#[tokio::test]
async fn a_drain_follows_delays_retries_order_and_follow_ups() -> Result<()> {
    let (bed, worker) = set_up().await?;
    bed.enqueue(NewTask::new(&Act::FailBefore(9)).delay(HOUR).ordering_key("a")).await?;
    bed.enqueue(NewTask::new(&Act::Write).ordering_key("a")).await?;
    let expiring = bed.enqueue(NewTask::new(&Act::Write).delay(2 * HOUR).expires_in(HOUR)).await?;
    let foreign = bed.enqueue(NewTask::untyped("for.another.service", &())).await?;
    let expected = ["act 1 pending", "act 2 pending", "act 3 dead", "act 1 succeeded"];
    assert_eq!(story(&worker.drain_queue("default").await?), expected);
    bed.until_state(expiring, "skipped").await?;
    bed.until_state(foreign, "pending").await?;

    let shards = [NewTask::new(&Act::Write), NewTask::new(&Act::Write)];
    fan_out(&mut *bed.pool.acquire().await?, shards, NewTask::new(&Mourn(().into()))).await?;
    let expected =
        ["follow_up 1 succeeded", "act 1 succeeded", "act 1 succeeded", "follow_up 1 succeeded"];
    assert_eq!(story(&worker.drain().await?), expected);

    bed.enqueue(NewTask::new(&Act::Snooze)).await?;
    assert!(worker.drain().await.unwrap_err().to_string().contains("act still runs"));
    Ok(())
}

#[tokio::test]
async fn it_leaves_a_database_alone_that_a_relay_serves() -> Result<()> {
    let (bed, worker) = set_up().await?;
    let task = bed.enqueue(NewTask::new(&Act::Write).delay(HOUR)).await?;
    bed.run("select postrider._relay_lives(gen_random_uuid(), 'r', now(), null); update postrider._relay set seen_at = 'infinity'").await?;
    assert!(worker.drain().await.unwrap_err().to_string().contains("a relay serves"));
    assert!(
        worker.run(NewTask::new(&Act::Write)).await.is_err()
            && bed.count("postrider.tasks").await? == 1
    );
    bed.until_state(task, "pending").await
}
