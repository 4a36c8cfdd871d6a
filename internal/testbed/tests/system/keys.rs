//! One task for each key, under races.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use futures_util::future::try_join_all;
use postrider_producer::{Enqueued, NewTask, cancel, enqueue_many};
use postrider_testbed::{
    Bed,
    script::{Script, Step},
};
use sqlx::{Connection, PgConnection};
use tokio::sync::Barrier;

use crate::*;

const CALLERS: usize = 50;

/// Has every caller enqueue `task` this many times, each in a transaction that it goes on using.
async fn race(bed: &Bed, task: NewTask, rounds: usize) -> Result<Vec<Enqueued>> {
    let barrier = Arc::new(Barrier::new(CALLERS));
    let callers = (0..CALLERS).map(|_| async {
        let mut connection = PgConnection::connect(&bed.database_url).await?;
        barrier.wait().await;
        let mut answers = Vec::new();
        for _ in 0..rounds {
            let mut tx = connection.begin().await?;
            answers.push(task.clone().enqueue(&mut tx).await?);
            sqlx::query("select 1").execute(&mut *tx).await?;
            tx.commit().await?;
        }
        anyhow::Ok(answers)
    });
    Ok(try_join_all(callers).await?.concat())
}

#[tokio::test]
async fn fifty_callers_racing_a_key_and_its_completion_get_one_task() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (
        start(&mut node(&bed, "relay --retention 1ms --sweep 50ms")).await?,
        worker(&bed, "").await?,
    );
    let mut answers = Vec::new();
    while answers.is_empty() || bed.count("postrider.tasks").await? > 0 {
        answers.extend(race(&bed, Script::writing().task().key("one"), 20).await?);
    }
    assert_eq!(answers.iter().filter(|answer| !answer.duplicate).count(), 1);
    assert!(answers.iter().all(|answer| answer.id == answers[0].id));
    assert_eq!(bed.count("effects").await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_key_that_keeps_expiring_and_being_pruned_never_has_two_live_tasks() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = (start(&mut node(&bed, "relay --sweep 50ms")).await?, worker(&bed, "").await?);
    let mut answers: Vec<Enqueued> = Vec::new();
    while answers.iter().filter(|answer| !answer.duplicate).count() < 5 {
        answers.extend(
            race(
                &bed,
                Script::of([Step::Write, Step::Sleep(20)]).task().key("one").key_ttl(millis(1)),
                20,
            )
            .await?,
        );
    }
    let added: HashSet<_> =
        answers.iter().filter(|answer| !answer.duplicate).map(|answer| answer.id).collect();
    assert!(answers.iter().all(|answer| added.contains(&answer.id)));
    expect_one_effect_each(&bed, added.len() as i64).await?;
    // Attempts may happen not to overlap, but a task that was created before the last had ended is a fault.
    let too_soon = "postrider.tasks a join postrider.tasks b on a.created_at < b.created_at
        where b.created_at < a.finished_at + '1 ms'";
    assert_eq!(bed.count(too_soon).await?, 0);
    let overlaps = "postrider.attempts a join postrider.attempts b on a.id < b.id
        where a.started_at < b.finished_at and b.started_at < a.finished_at";
    assert_eq!(bed.count(overlaps).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_key_belongs_to_one_kind_and_is_freed_by_cancel_or_rollback() -> Result<()> {
    let bed = Bed::new().await?;
    let keyed = |kind| NewTask::untyped(kind, &()).key(7);
    let mut tx = bed.pool.begin().await?;
    let rolled_back = keyed("a").enqueue(&mut tx).await?.id;
    tx.rollback().await?;
    let first = bed.enqueue(keyed("a")).await?;
    let of_other_kind = bed.enqueue(keyed("b")).await?;
    cancel(&mut *bed.pool.acquire().await?, first).await?;
    let second = bed.enqueue(keyed("a")).await?;
    assert_eq!(HashSet::from([rolled_back, first, of_other_kind, second]).len(), 4);
    Ok(())
}

#[tokio::test]
async fn bulk_enqueues_with_keys_in_opposite_orders_do_not_deadlock() -> Result<()> {
    let bed = Bed::new().await?;
    let tasks: Vec<_> = (0..2000).map(|key| NewTask::untyped("k", &()).key(key)).collect();
    let (mut one, mut other) = (bed.pool.acquire().await?, bed.pool.acquire().await?);
    tokio::try_join!(
        enqueue_many(&mut one, tasks.clone()),
        enqueue_many(&mut other, tasks.into_iter().rev())
    )?;
    assert_eq!(bed.count("postrider.tasks").await?, 2000);
    Ok(())
}
