//! Code around all of a worker's handlers.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use postrider_producer::{NewTask, TaskState};
use postrider_testbed::{
    Bed,
    batch::{batched, perform_all},
    eventually,
    script::{Script, Stage, Step::*, perform},
};
use postrider_worker::{
    AttemptEnd, Batching, Handled, Middleware, Next, TaskContext, TaskError, Worker, WorkerBuilder,
    testing::TestWorker,
};
use sqlx::PgConnection;

use crate::{millis, relay};

#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<String>>>);

impl Seen {
    fn add(&self, line: String) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(line);
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// It does what a task's metadata says under its name.
struct Recorder(&'static str, Seen);

impl Recorder {
    fn is_told(&self, task: &TaskContext<Stage>, order: &str) -> bool {
        task.metadata().get(self.0).is_some_and(|told| told == order)
    }
}

impl Middleware<Stage> for Recorder {
    async fn around(
        &self,
        task: &TaskContext<Stage>,
        next: Next<'_>,
    ) -> Result<Handled, TaskError> {
        self.1.add(format!("{} in", self.0));
        let handled = next.run().await;
        self.1.add(format!("{} out", self.0));
        if self.is_told(task, "refuse") {
            return Err(TaskError::permanent("refused"));
        }
        handled.map_err(|error| {
            if self.is_told(task, "give up") && error.is_failure() {
                TaskError::permanent(error.to_string())
            } else {
                error
            }
        })
    }

    async fn on_begin(
        &self,
        task: &TaskContext<Stage>,
        tx: &mut PgConnection,
    ) -> Result<(), sqlx::Error> {
        self.1.add(format!("{} begin{}", self.0, task.tenant().unwrap_or_default()));
        if self.is_told(task, "fail") {
            return Err(sqlx::Error::RowNotFound);
        }
        sqlx::query("set local app.by = 'middleware'").execute(tx).await.map(drop)
    }

    fn on_end(&self, _: &TaskContext<Stage>, end: &AttemptEnd) {
        self.1.add(format!(
            "{} {}:{}",
            self.0,
            end.outcome,
            end.error_code.as_deref().unwrap_or_default()
        ));
    }
}

fn builder(bed: &Bed, seen: &Seen) -> WorkerBuilder<Stage> {
    Worker::builder(bed.pool.clone(), &bed.amqp_url, Stage::new("test", bed.pool.clone()))
        .handle(perform)
        .handle_batch(Batching::up_to(8), perform_all)
        .middleware(Recorder("a", seen.clone()))
        .middleware(Recorder("b", seen.clone()))
}

fn needs_setting() -> NewTask {
    Script::of([Sql("select 1 / (current_setting('app.by') = 'middleware')::int".into()), Write])
        .task()
}

#[tokio::test]
async fn it_runs_in_order_and_its_failure_commits_nothing() -> Result<()> {
    let (bed, seen) = (Bed::new().await?, Seen::default());
    let worker = TestWorker::new(builder(&bed, &seen)).await?;
    assert_eq!(worker.run(needs_setting()).await?.state, TaskState::Succeeded);
    assert_eq!(
        seen.take(),
        ["a in", "b in", "a begin", "b begin", "b out", "a out", "a succeeded:", "b succeeded:"]
    );

    assert_eq!(worker.run(needs_setting().metadata("b", "refuse")).await?.state, TaskState::Dead);
    assert_eq!(
        worker.run(Script::writing().task().metadata("b", "fail")).await?.state,
        TaskState::Pending
    );
    assert_eq!(bed.count("effects").await?, 1);
    for (step, state) in [(Fail("no".into()), TaskState::Dead), (Skip, TaskState::Skipped)] {
        assert_eq!(
            worker.run(Script::of([step]).task().metadata("a", "give up")).await?.state,
            state
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_batchs_transaction_is_never_shared_by_two_tenants() -> Result<()> {
    let (bed, seen) = (Bed::new().await?, Seen::default());
    let worker = TestWorker::new(builder(&bed, &seen)).await?;
    worker.run_batch(["1", "2", "1"].map(|tenant| batched([Write]).tenant(tenant))).await?;
    assert_eq!(
        bed.column::<i32>("select cardinality(task_ids) from batches order by 1").await?,
        [1, 2]
    );
    let seen = seen.take();
    assert!(
        ["a begin1", "a begin2"].iter().all(|line| seen.contains(&line.to_string())),
        "{seen:?}"
    );
    assert_eq!(seen.iter().filter(|line| *line == "a succeeded:").count(), 3);
    Ok(())
}

#[tokio::test]
async fn it_sees_the_outcomes_that_no_handler_returns() -> Result<()> {
    let (bed, seen) = (Bed::new().await?, Seen::default());
    let _relay = relay(&bed).await?;
    let once = |script: Script| script.task().max_attempts(1);
    let careless = Script::of([CarelessSql("select 1 / 0".into())]);
    bed.enqueue_all([
        once(Script::of([Hang])).timeout(millis(50)),
        once(Script::of([Panic])),
        once(careless),
    ])
    .await?;
    let cancelled = bed.enqueue(Script::of([Hang])).await?;

    let (mut ends, mut checked) = (Vec::new(), Ok(()));
    let check = async {
        bed.until_state(cancelled, "running").await?;
        bed.run(format!("select postrider.cancel('{cancelled}', running => true)")).await?;
        eventually("four ends", async || {
            ends.extend(
                seen.take().into_iter().filter(|line| line.starts_with("b ") && line.contains(':')),
            );
            Ok(ends.len() == 4)
        })
        .await
    };
    let worker = builder(&bed, &seen).shutdown_grace(Duration::ZERO).build()?;
    worker.run(async { checked = check.await }).await?;
    checked?;
    ends.sort();
    assert_eq!(ends, ["b cancelled:", "b dead:panic", "b dead:timeout", "b dead:transaction"]);
    Ok(())
}
