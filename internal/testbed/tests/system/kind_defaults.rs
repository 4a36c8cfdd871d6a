//! One definition of a kind, for callers that have no type.

use std::time::Duration;

use anyhow::Result;
use postrider_producer::{FollowUp, NewTask, RetryPolicy, Task};
use postrider_testbed::{Bed, script::FollowUpScript};
use postrider_worker::{TaskContext, TaskError, Worker, WorkerBuilder};

#[derive(serde::Deserialize, serde::Serialize)]
struct Mail {}

impl Task for Mail {
    const KIND: &'static str = "mail";
    const QUEUE: &'static str = "letters";
    const RETRY: RetryPolicy = RetryPolicy::new().max_attempts(4);
    const TIMEOUT: Duration = Duration::from_secs(9);
    const PRIORITY: Option<u8> = Some(2);
    const ON_DEAD: Option<FollowUp> = Some(FollowUp::of::<FollowUpScript>());
}

async fn mail(_: Mail, _: &mut TaskContext<()>) -> Result<(), TaskError> {
    Ok(())
}

async fn start_and_stop(
    bed: &Bed,
    options: fn(WorkerBuilder<()>) -> WorkerBuilder<()>,
) -> Result<()> {
    let worker =
        options(Worker::builder(bed.pool.clone(), &bed.amqp_url, ()).handle(mail)).build()?;
    // A worker stores its declarations before it runs a task.
    let (task, mut has_run) = (bed.enqueue(NewTask::new(&Mail {})).await?, Ok(()));
    worker.run(async { has_run = bed.until_state(task, "succeeded").await }).await?;
    has_run
}

/// Of the tasks that wait, which it then removes.
async fn settings(bed: &Bed) -> Result<Vec<String>> {
    let settings = bed.column(
        "select concat_ws(' ', queue, max_attempts, date_part('epoch', timeout), priority, (on_dead).kind)
        from postrider._live order by created_at",
    ).await?;
    bed.run("select postrider.cancel(id) from postrider.tasks where state = 'pending'").await?;
    Ok(settings)
}

#[tokio::test]
async fn a_declared_kind_fills_in_only_what_an_untyped_caller_leaves_out() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = crate::relay(&bed).await?;
    start_and_stop(&bed, |worker| worker).await?;
    bed.run("select postrider.enqueue('mail')").await?;
    assert_eq!(settings(&bed).await?, ["default 25 300 3"]);

    start_and_stop(&bed, WorkerBuilder::declare_kinds).await?;
    bed.run("select postrider.enqueue('mail')").await?;
    bed.run("select postrider.enqueue('mail', queue => 'default', priority => 5, on_dead => 'x')")
        .await?;
    bed.enqueue(NewTask::untyped("mail", &()).max_attempts(25)).await?;
    bed.enqueue_all([NewTask::untyped("mail", &()), NewTask::untyped("other", &())]).await?;
    bed.run("select postrider.fan_out('mail', '[1]', 'other')").await?;
    let mut found = settings(&bed).await?;
    found.sort();
    let declared = "letters 4 9 2 mourner";
    assert_eq!(
        found,
        [
            "default 25 300 3",
            "default 4 9 5 x",
            "letters 25 9 2 mourner",
            declared,
            declared,
            declared
        ]
    );

    // A worker that restarts keeps an operator's change, and a type goes by its own settings.
    bed.set_limit("kind", "mail", r#"{"more_defaults": {"queue": "urgent"}}"#).await?;
    start_and_stop(&bed, WorkerBuilder::declare_kinds).await?;
    bed.run("select postrider.enqueue('mail')").await?;
    bed.enqueue(NewTask::new(&Mail {})).await?;
    assert_eq!(settings(&bed).await?, ["urgent 4 9 2 mourner", declared]);
    Ok(())
}
