//! An encrypted kind in Rust. The command's tests have rotation, missing keys and the format.

use std::time::Duration;

use anyhow::Result;
use postrider_producer::{
    Client, Encrypt, FollowUp, Keys, NewSignal, NewTask, RetryPolicy, Signalled, Task, TaskRef,
};
use postrider_testbed::Bed;
use postrider_worker::{BatchContext, Batching, TaskContext, TaskError, Worker, testing};
use serde::{Deserialize, Serialize};

use crate::relay;

const MARKER: &str = "card-marker";

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Order(String);

impl Task for Order {
    const KIND: &'static str = "order";
    const ENCRYPT: Encrypt = Encrypt::DataAndErrors;
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Echo(String);

impl Task for Echo {
    const KIND: &'static str = "echo";
    const ENCRYPT: Encrypt = Encrypt::DataAndErrors;
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Stuck(String);

impl Task for Stuck {
    const KIND: &'static str = "stuck";
    const ENCRYPT: Encrypt = Encrypt::DataAndErrors;
    const RETRY: RetryPolicy = RetryPolicy::new().max_attempts(2).backoff_base(Duration::ZERO);
    const ON_DEAD: Option<FollowUp> = Some(FollowUp::of::<Echo>());
}

/// Every test of this program that has keys has these.
pub(crate) fn install_keys() -> Result<()> {
    Keys::new("k1", &[7; 32])?.install();
    Ok(())
}

async fn order(Order(card): Order, ctx: &mut TaskContext<()>) -> Result<Vec<String>, TaskError> {
    ctx.log(&card);
    let step = ctx
        .step("reserve", async |step| {
            step.undo(NewTask::new(&Echo(card.clone()))).await;
            Ok(card.clone())
        })
        .await?;
    let child = ctx.call("echo", NewTask::new(&Echo(card.clone()))).await?;
    let failure = ctx.call::<()>("stuck", NewTask::new(&Stuck(card.clone()))).await.err();
    let signal = ctx.wait_for("go", Duration::from_secs(3600)).await.unwrap_or_default();
    ctx.tx().await?;
    Ok(vec![step, child, failure.and_then(|failure| failure.error).unwrap_or_default(), signal])
}

async fn echo(tasks: Vec<Echo>, ctx: &mut BatchContext<()>) -> Result<(), TaskError> {
    ctx.tx().await?;
    tasks.iter().enumerate().for_each(|(index, task)| ctx.set_result(index, task));
    Ok(())
}

/// The same checkpoint again is no progress, so it runs out of attempts.
async fn stuck(Stuck(card): Stuck, ctx: &mut TaskContext<()>) -> Result<(), TaskError> {
    let last = ctx.last_checkpoint::<String>().await;
    ctx.checkpoint(&card).await?;
    Err(TaskError::retry(last.unwrap_or_default()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workflow_reads_all_that_it_stored_and_postgres_none_of_it() -> Result<()> {
    install_keys()?;
    let bed = Bed::new().await?;
    let (mut connection, client) = (bed.pool.acquire().await?, Client::new(bed.pool.clone()));
    let id = NewTask::new(&Order(MARKER.into())).key(1).enqueue(&mut connection).await?.id;
    let signal = NewSignal::new("go", MARKER).send(&mut connection, TaskRef::key::<Order>(1));
    assert_eq!(signal.await?, Signalled::Sent);
    assert_eq!(testing::enqueued::<Order>(&mut connection).await?[0].payload, Order(MARKER.into()));

    let _relay = relay(&bed).await?;
    let worker = Worker::builder(bed.pool.clone(), &bed.amqp_url, ()).handle(order).handle(stuck);
    let worker = worker.handle_batch(Batching::up_to(10), echo).build()?;
    let mut ended = Ok(());
    // The order, its child, and the follow-up of its other child.
    worker.run(async { ended = bed.until_succeeded(3).await }).await?;
    ended?;
    assert_eq!(client.result::<Vec<String>>(id).await?, Some(vec![MARKER.to_owned(); 4]));

    let tables = "select tablename::text from pg_tables where schemaname = 'postrider'";
    for table in bed.column::<String>(tables).await? {
        let marked = format!("postrider.{table} t where t::text like '%{MARKER}%'");
        assert_eq!(bed.count(marked).await?, 0, "{table}");
    }
    Ok(())
}
