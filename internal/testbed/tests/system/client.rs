//! What an application reads of its tasks, and how it waits for them.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use postrider_producer::{
    Change, Client, Error, NewEvent, NewSignal, NewTask, Signalled, Statement, TaskFilter, TaskRef,
    TaskState, WaitError,
};
use postrider_testbed::{
    Bed, eventually,
    script::{Script, Step::*},
};
use serde_json::{Value, json};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use uuid::Uuid;

use crate::{fleet, millis};

const LONG: Duration = Duration::from_secs(60);

#[tokio::test]
async fn tasks_are_found_listed_counted_and_cancelled() -> Result<()> {
    let bed = Bed::new().await?;
    let (_fleet, client) = (fleet(&bed).await?, Client::new(bed.pool.clone()));
    let running = bed.enqueue(Script::of([Log(3), Hang]).task().key(7).tenant("acme")).await?;
    let later = || Script::writing().task().delay(LONG * 60).metadata("request", "r'1");
    let waiting = bed.enqueue_all([later(), later(), later()]).await?;

    let find = async || Ok::<_, Error>(client.find(TaskRef::key::<Script>(7)).await?.unwrap());
    eventually("progress", async || {
        Ok(find().await?.progress.is_some_and(|progress| progress.done == 3))
    })
    .await?;
    let found = find().await?;
    assert_eq!(
        (found.id, found.state, found.tenant.as_deref()),
        (running, TaskState::Running, Some("acme"))
    );
    assert_eq!(client.find(Uuid::nil()).await?, None);
    assert_eq!(client.result::<Value>(running).await?, None);

    let pending = TaskFilter::of::<Script>().state(TaskState::Pending).metadata("request", "r'1");
    let ids = async |filter| {
        Ok::<Vec<_>, Error>(client.list(&filter).await?.iter().map(|task| task.id).collect())
    };
    assert_eq!(ids(pending.clone().limit(2)).await?, [waiting[2], waiting[1]]);
    assert_eq!(ids(pending.clone().after(waiting[1])).await?, [waiting[0]]);
    assert_eq!(ids(TaskFilter::new().tenant("acme")).await?, [running]);
    assert_eq!(client.count(&pending.limit(1)).await?, 3);
    assert!(matches!(ids(TaskFilter::new().key("a\0")).await, Err(Error::Invalid(_))));

    let (waited, cancelled) =
        tokio::join!(client.wait::<Value>(running, LONG), client.cancel(running));
    assert_eq!(cancelled?, Change::Done);
    assert!(matches!(waited, Err(WaitError::Failed(task)) if task.state == TaskState::Cancelled));
    Ok(())
}

#[tokio::test]
async fn a_wait_ends_on_death_on_its_deadline_and_for_no_task() -> Result<()> {
    let bed = Bed::new().await?;
    let (_fleet, client) = (fleet(&bed).await?, Client::new(bed.pool.clone()));
    let doomed = bed.enqueue(Script::of([Fail("no".into())]).task().max_attempts(2)).await?;
    let Err(WaitError::Failed(task)) = client.wait::<Value>(doomed, LONG).await else {
        anyhow::bail!("it did not fail")
    };
    assert_eq!((task.state, task.attempt, task.error.as_deref()), (TaskState::Dead, 2, Some("no")));

    let hanging = bed.enqueue(Script::of([Hang])).await?;
    assert!(matches!(client.wait::<Value>(hanging, millis(50)).await, Err(WaitError::TimedOut)));
    assert!(matches!(client.wait::<Value>(Uuid::nil(), LONG).await, Err(WaitError::NotFound)));
    bed.enqueue(Script::writing().task().key("k")).await?;
    let unfit = client.wait::<[bool; 9]>(TaskRef::key::<Script>("k"), LONG).await;
    assert!(unfit.is_err_and(|error| error.to_string().contains("does not fit the type")));
    bed.run("drop function postrider._not_live").await?;
    assert!(matches!(client.wait::<Value>(hanging, LONG).await, Err(WaitError::Read(_))));
    Ok(())
}

#[tokio::test]
async fn a_thousand_waiters_share_one_connection_and_outlast_its_loss() -> Result<()> {
    let bed = Bed::new().await?;
    let options = bed.database_url.parse::<PgConnectOptions>()?.application_name("waiters");
    let client = Client::new(PgPoolOptions::new().connect_lazy_with(options));
    let tasks = bed.enqueue_all(vec![Script::writing().task(); 1000]).await?;
    let waits = try_join_all(tasks.iter().map(|&task| client.wait::<Value>(task, LONG * 2)));
    let backends =
        format!("pg_stat_activity where datname = '{}' and application_name = 'waiters'", bed.name);
    let work = async {
        bed.until_count(&backends, 1).await?;
        bed.run(format!("select pg_terminate_backend(pid) from {backends}")).await?;
        fleet(&bed).await
    };
    let (results, _fleet) = tokio::try_join!(async { Ok(waits.await?) }, work)?;
    assert_eq!(
        results,
        bed.column::<Value>("select coalesce(result, 'null') from postrider.tasks order by id")
            .await?
    );
    assert_eq!(bed.count(backends).await?, 1);
    Ok(())
}

#[tokio::test]
async fn hooks_run_in_order_and_a_refusal_writes_nothing() -> Result<()> {
    let bed = Bed::new().await?;
    let client = Client::new(bed.pool.clone())
        .on_enqueue(|task| Ok(task.metadata("first", 1).metadata("last", 1)))
        .on_enqueue(|task| match task.kind() {
            "bad" => Err("not this one".into()),
            _ => Ok(task.metadata("last", 2)),
        });
    let mut tx = bed.pool.begin().await?;
    let tasks = ["good", "bad"].map(|kind| NewTask::untyped(kind, &()));
    assert!(matches!(client.enqueue_many(&mut tx, tasks.clone()).await, Err(Error::Refused(_))));
    client.enqueue(&mut tx, tasks[0].clone()).await?;
    tx.commit().await?;
    assert_eq!(
        bed.column::<Value>("select metadata from postrider.tasks").await?,
        [json!({"first": "1", "last": "2"})]
    );
    Ok(())
}

async fn run<T>(bed: &Bed, statement: Statement<T>) -> Result<T> {
    let query = sqlx::query_scalar::<_, String>(statement.sql()).bind(statement.parameter());
    Ok(statement.read(&query.fetch_one(&bed.pool).await?)?)
}

#[tokio::test]
async fn a_statement_answers_as_the_call_does_but_raises_for_a_full_queue() -> Result<()> {
    let bed = Bed::new().await?;
    let task = || NewTask::untyped("k", &"'$1").key(1);
    let first = run(&bed, task().statement()?).await?;
    let second = run(&bed, task().replace().statement()?).await?;
    assert_eq!(
        (first.duplicate, second.id, second.duplicate, second.replaced),
        (false, first.id, true, true)
    );
    assert_eq!(run(&bed, NewSignal::new("go", &()).statement(first.id)?).await?, Signalled::Sent);
    let event = run(&bed, NewEvent::untyped("t", &[1]).ordering_key("a").statement()?).await?;
    assert_eq!(
        bed.count(format!("postrider._event_outbox where (event).id = '{event}'")).await?,
        1
    );

    assert!(matches!(task().queue("no spaces").statement(), Err(Error::Invalid(_))));
    bed.run("insert into postrider._full_queue (name) values ('default')").await?;
    assert!(
        run(&bed, task().key(2).statement()?)
            .await
            .is_err_and(|error| error.to_string().contains("full"))
    );
    Ok(())
}
