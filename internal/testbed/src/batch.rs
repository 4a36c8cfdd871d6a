//! Scripts that run in batches.

use postrider_producer::{NewTask, RetryPolicy, Task};
use postrider_worker::{BatchContext, BatchTask, TaskError};
use serde::{Deserialize, Serialize};

use crate::script::{Script, Stage, Step};

/// [`Step::Doom`] fails only its own task, and any other failure the whole batch.
#[derive(Debug, Deserialize, Serialize)]
pub struct Batched(Vec<Step>);

impl Task for Batched {
    const KIND: &'static str = "batched";
    const RETRY: RetryPolicy = Script::RETRY.max_attempts(2);
}

/// A task that takes the same steps in every run.
pub fn batched(steps: impl Into<Vec<Step>>) -> NewTask {
    NewTask::new(&Batched(steps.into()))
}

/// The handler of [`Batched`]. Each call leaves a row in `batches`.
pub async fn perform_all(
    tasks: Vec<Batched>,
    ctx: &mut BatchContext<Stage>,
) -> Result<(), TaskError> {
    let (stage, ids) = (ctx.state(), Vec::from_iter(ctx.tasks().iter().map(BatchTask::task_id)));
    sqlx::query("insert into batches values ($1)").bind(&ids).execute(&stage.record).await?;
    for (index, Batched(steps)) in tasks.into_iter().enumerate() {
        for step in steps {
            match step {
                Step::Write => {
                    let write = sqlx::query("insert into effects values ($1)").bind(ids[index]);
                    if let Err(error) = write.execute(ctx.tx().await?).await {
                        ctx.fail(index, error);
                    }
                }
                Step::Sql(sql) => {
                    let statement = sqlx::raw_sql(sqlx::AssertSqlSafe(sql));
                    if let Err(error) = statement.execute(ctx.tx().await?).await {
                        ctx.fail(index, error);
                    }
                }
                Step::Enqueue(child) => drop(child.task().enqueue(ctx.tx_for(index).await?).await?),
                Step::Gate => stage.gate().await,
                Step::Hang => std::future::pending().await,
                Step::Panic => std::panic::resume_unwind(Box::new("as scripted")),
                Step::Die => {
                    rustix::process::kill_process(rustix::process::getpid(), crate::Signal::KILL)?
                }
                Step::Fail(error) => return Err(error.into()),
                Step::FailFor(delay) => return Err(TaskError::retry_after(delay, "not now")),
                Step::Doom => ctx.fail(index, TaskError::permanent("no use").code("doomed")),
                Step::Return(result) => ctx.set_result(index, &result),
                other => return Err(TaskError::permanent(format!("no batch takes {other:?}"))),
            }
        }
    }
    Ok(())
}
