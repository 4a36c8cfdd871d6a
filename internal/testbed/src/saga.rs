//! A workflow with every kind of step, and a check of what it has written.

use std::{fs::File, time::Duration};

use postrider_worker::{
    NewSignal, NewTask, Signalled, Task, TaskContext, TaskError, TaskRef, WorkerBuilder,
};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

/// Neither table has a unique constraint, so nothing hides a doubled write.
pub const TABLES: &str = "
    create table sagas (number bigint);
    create table saga_entries (
        place bigint generated always as identity, number bigint, label text, cents bigint)";

/// The sagas that have not ended, or whose entries do not fit their end.
pub const WRONG: &str = "sagas s
    left join postrider.tasks t on t.kind = 'saga' and t.key = s.number::text
    left join (
        select number, string_agg(label, ',' order by place) as story, sum(cents) as balance
        from saga_entries group by number
    ) e using (number)
    where balance <> 0 or (coalesce(story, '') ~ case t.state
        when 'succeeded' then '^debit,(signalled|timed out),child,credit$'
        when 'dead' then '^debit,(signalled|timed out),child,undo note,undo debit$'
        when 'cancelled' then '^(debit,((signalled|timed out),(child,)?undo note,)?undo debit)?$'
    end) is not true";

/// The places at which a saga can kill its worker: before and after each commit.
pub const BOUNDARIES: u32 = 9;

/// The workflow.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Saga {
    /// Its key.
    pub number: i64,
    /// How long it waits for its signal.
    pub patience: Duration,
    /// Whether it fails for good, after all its steps.
    pub dies: bool,
    /// Where it kills its worker, once.
    pub crash_at: Option<u32>,
}

impl Task for Saga {
    const KIND: &'static str = "saga";
}

/// A child or an undo.
#[derive(Deserialize, Serialize)]
struct Entry {
    number: i64,
    label: String,
    cents: i64,
}

impl Task for Entry {
    const KIND: &'static str = "saga.entry";
}

/// A task that signals the saga with this number.
#[derive(Debug, Deserialize, Serialize)]
pub struct SendSignal(pub i64);

impl Task for SendSignal {
    const KIND: &'static str = "saga.send_signal";
}

impl Entry {
    async fn write(&self, connection: &mut PgConnection) -> Result<(), TaskError> {
        let insert =
            sqlx::query("insert into saga_entries (number, label, cents) values ($1, $2, $3)");
        insert.bind(self.number).bind(&self.label).bind(self.cents).execute(connection).await?;
        Ok(())
    }
}

impl Saga {
    /// Pass a transaction.
    pub async fn start(&self, connection: &mut PgConnection) -> anyhow::Result<()> {
        sqlx::query("insert into sagas values ($1)")
            .bind(self.number)
            .execute(&mut *connection)
            .await?;
        NewTask::new(self).key(self.number).enqueue(connection).await?;
        Ok(())
    }

    fn entry(&self, label: &str, cents: i64) -> Entry {
        Entry { number: self.number, label: label.to_owned(), cents }
    }

    fn pass<S>(&self, boundary: u32, ctx: &TaskContext<S>) {
        let mark = || std::env::temp_dir().join(format!("postrider-crashed-{}", ctx.task_id()));
        if self.crash_at == Some(boundary) && File::create_new(mark()).is_ok() {
            std::process::exit(9);
        }
    }
}

/// Sends the signal that the saga with this number waits for.
pub async fn signal(
    connection: &mut PgConnection,
    number: i64,
) -> Result<Signalled, postrider_producer::Error> {
    NewSignal::new("go", &number).send(connection, TaskRef::key::<Saga>(number)).await
}

async fn run<S>(saga: Saga, ctx: &mut TaskContext<S>) -> Result<(), TaskError> {
    saga.pass(0, ctx);
    ctx.step("debit", async |step| {
        step.undo_if_committed(NewTask::new(&saga.entry("undo debit", 10)));
        saga.entry("debit", -10).write(step.tx().await?).await?;
        saga.pass(1, step);
        Ok(())
    })
    .await?;
    saga.pass(2, ctx);
    ctx.sleep("pause", Duration::from_millis(20)).await;
    saga.pass(3, ctx);
    let signal = ctx.wait_for::<i64>("go", saga.patience).await;
    saga.pass(4, ctx);
    ctx.step("note", async |step| {
        step.undo_if_committed(NewTask::new(&saga.entry("undo note", 0)));
        let label = if signal.is_some() { "signalled" } else { "timed out" };
        saga.entry(label, 0).write(step.tx().await?).await?;
        saga.pass(5, step);
        Ok(())
    })
    .await?;
    saga.pass(6, ctx);
    ctx.call::<()>("child", NewTask::new(&saga.entry("child", 0))).await?;
    saga.pass(7, ctx);
    saga.entry("credit", 10).write(ctx.tx().await?).await?;
    saga.pass(8, ctx);
    if saga.dies { Err(TaskError::permanent("it was meant to die")) } else { Ok(()) }
}

async fn write<S>(entry: Entry, ctx: &mut TaskContext<S>) -> Result<(), TaskError> {
    entry.write(ctx.tx().await?).await
}

async fn send_signal<S>(
    SendSignal(number): SendSignal,
    ctx: &mut TaskContext<S>,
) -> Result<bool, TaskError> {
    Ok(signal(ctx.tx().await?, number).await? == Signalled::Sent)
}

/// Adds the handlers of sagas, and of their children and undos.
pub fn register<S: Send + Sync + 'static>(worker: WorkerBuilder<S>) -> WorkerBuilder<S> {
    worker.handle(run::<S>).handle(write::<S>).handle(send_signal::<S>)
}
