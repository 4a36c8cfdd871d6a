//! What workflows can do, in the test worker.

use postrider_producer::{NewEvent, NewSignal, NewTask, Signalled, Task, TaskState, cancel};
use postrider_worker::{
    Schedule, Subscription, TaskContext, TaskError, Worker, WorkerBuilder, testing::TestWorker,
};
use serde_json::{Value, json};

use crate::*;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) type Context = TaskContext<sqlx::PgPool>;

/// With a table `log`, and a kind `log` that writes to it, or dies if its text is "die".
pub(crate) async fn builder(bed: &Bed) -> Result<WorkerBuilder<sqlx::PgPool>> {
    bed.run("create table if not exists log (place serial, text text)").await?;
    let log = async |text: String, ctx: &mut Context| {
        if text == "die" {
            return Err(TaskError::permanent("as it was told").code("told"));
        }
        write(ctx.tx().await?, &text).await?;
        Ok(text)
    };
    Ok(Worker::builder(bed.pool.clone(), "", bed.pool.clone()).handle_kind("default", "log", log))
}

pub(crate) async fn write(to: impl sqlx::PgExecutor<'_>, text: &str) -> Result<(), TaskError> {
    sqlx::query("insert into log (text) values ($1)").bind(text).execute(to).await?;
    Ok(())
}

pub(crate) async fn log(bed: &Bed) -> Result<Vec<String>> {
    bed.column("select text from log order by place").await
}

pub(crate) fn logging(text: &str) -> NewTask {
    NewTask::untyped("log", text)
}

pub(crate) fn flow() -> NewTask {
    NewTask::untyped("flow", &())
}

#[tokio::test]
async fn a_crash_at_every_step_repeats_outside_effects_under_one_key_and_no_write() -> Result<()> {
    let bed = Bed::new().await?;
    let handler = async |(): (), ctx: &mut Context| {
        ctx.step("inside", async |step| write(step.tx().await?, "inside").await).await?;
        ctx.step("outside", async |step| {
            write(&*step.state(), &step.idempotency_key().to_string()).await
        })
        .await
    };
    let worker =
        TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", handler)).await?;
    worker.crash_at_every_step();
    bed.enqueue(flow().max_attempts(1)).await?;
    let codes: Vec<_> = worker.drain().await?.into_iter().map(|ran| ran.error_code).collect();
    assert_eq!(json!(codes), json!(["crash", "crash", "crash", "crash", null]));
    let log = log(&bed).await?;
    assert!(log.len() == 3 && log[0] == "inside" && log[1] == log[2], "{log:?}");
    Ok(())
}

#[tokio::test]
async fn the_clock_ends_sleeps_and_timeouts_and_a_late_signal_cannot_change_the_past() -> Result<()>
{
    let bed = Bed::new().await?;
    let handler = async |(): (), ctx: &mut Context| {
        let first = ctx.wait_for::<u32>("answer", DAY).await;
        ctx.sleep_until("later", ctx.scheduled_at() + 90 * DAY).await;
        let second = ctx.wait_as::<u32>("again", "answer", DAY).await;
        let third = ctx.wait_as::<u32>("last", "answer", Duration::MAX).await;
        Ok([first, second, third])
    };
    let worker =
        TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", handler)).await?;
    let ran = worker.run(flow()).await?;
    assert_eq!(
        (ran.state, ran.waiting_for.as_deref()),
        (TaskState::Pending, Some("signal:answer"))
    );
    assert!(worker.advance(DAY - millis(60_000)).await?.is_empty());
    assert_eq!(worker.advance(DAY).await?[0].waiting_for.as_deref(), Some("sleep:later"));

    assert!(worker.signal(ran.task_id, NewSignal::new("answer", &1).id("a")).await?.is_empty());
    let repeat = NewSignal::new("answer", &9).id("a");
    assert_eq!(
        repeat.send(&mut *bed.pool.acquire().await?, ran.task_id).await?,
        Signalled::Duplicate
    );
    assert!(worker.advance(87 * DAY).await?.is_empty());
    assert_eq!(worker.advance(2 * DAY).await?.len(), 1);
    let unfit = worker.signal(ran.task_id, NewSignal::new("answer", "two")).await?;
    assert_eq!(unfit[0].waiting_for.as_deref(), Some("signal:answer"));
    let ended = worker.signal(ran.task_id, NewSignal::new("answer", &2)).await?;
    assert_eq!((&ended[0].result, ended[0].attempt), (&json!([null, 1, 2]), 1));

    for (task, expected) in
        [(ran.task_id, Signalled::Finished), (postrider_producer::Uuid::nil(), Signalled::NotFound)]
    {
        assert_eq!(
            NewSignal::new("answer", &3).send(&mut *bed.pool.acquire().await?, task).await?,
            expected
        );
    }
    Ok(())
}

#[tokio::test]
async fn children_give_results_or_failures_and_are_cancelled_with_their_parent() -> Result<()> {
    let bed = Bed::new().await?;
    let handler = async |(): (), ctx: &mut Context| {
        let children = [logging("a"), logging("die"), logging("b").key("taken")];
        let answers = ctx.call_all::<String>("many", children).await;
        let answers: Vec<_> =
            answers.into_iter().map(|answer| answer.map_err(|failure| failure.code)).collect();
        ctx.step("tell", async |step| write(step.tx().await?, &json!(answers).to_string()).await)
            .await?;
        Ok(ctx.call::<Value>("foreign", NewTask::untyped("foreign", &()).queue("python")).await?)
    };
    let worker =
        TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", handler)).await?;
    worker.run(logging("holder").key("taken")).await?;
    let parent = bed.enqueue(flow().tenant("acme")).await?;
    worker.drain().await?;
    assert_eq!(
        log(&bed).await?,
        ["holder", "a", r#"[{"Ok":"a"},{"Err":"told"},{"Err":"duplicate"}]"#]
    );
    let foreign = format!(
        "postrider.tasks where kind = 'foreign' and parent_id = '{parent}' and tenant = 'acme'"
    );
    assert_eq!(bed.count(format!("{foreign} and state = 'pending'")).await?, 1);
    cancel(&mut *bed.pool.acquire().await?, parent).await?;
    assert_eq!(bed.count(format!("{foreign} and state = 'cancelled'")).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_replay_waits_for_the_undos_and_takes_the_undone_steps_again_under_new_keys() -> Result<()>
{
    let bed = Bed::new().await?;
    let handler = async |(): (), ctx: &mut Context| {
        ctx.step("kept", async |step| write(step.tx().await?, "kept").await).await?;
        for name in ["a", "b"] {
            ctx.step(name, async |step| {
                step.undo(logging(&format!("undo {name}")).queue(name)).await;
                write(step.tx().await?, name).await?;
                Ok(step.idempotency_key())
            })
            .await?;
        }
        ctx.wait_for::<()>("packed", DAY).await.ok_or(TaskError::permanent("no answer"))
    };
    let main =
        TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", handler)).await?;
    let queues = ["a", "b"].map(postrider_worker::Queue::new);
    let undoer =
        TestWorker::new(queues.into_iter().fold(builder(&bed).await?, WorkerBuilder::queue))
            .await?;
    let task = main.run(flow()).await?.task_id;
    let key = "select result::text from postrider.steps where name = 'a'";
    let first_key: String = bed.get(key).await?;
    assert_eq!(main.advance(2 * DAY).await?[0].state, TaskState::Dead);

    bed.replay(task).await?;
    assert_eq!(main.drain().await?[0].waiting_for.as_deref(), Some("undos"));
    undoer.drain().await?;
    assert_eq!(main.drain().await?[0].waiting_for.as_deref(), Some("signal:packed"));
    assert_eq!(
        main.signal(task, NewSignal::new("packed", &())).await?[0].state,
        TaskState::Succeeded
    );
    undoer.drain().await?;
    assert_eq!(log(&bed).await?, ["kept", "a", "b", "undo b", "undo a", "a", "b"]);
    assert_ne!(bed.get::<String>(key).await?, first_key);
    Ok(())
}

#[derive(serde::Deserialize, serde::Serialize)]
struct Order(Value);

impl Task for Order {
    const KIND: &'static str = "order";
}

#[tokio::test]
async fn the_test_worker_fires_schedules_and_delivers_events_as_tasks_and_signals() -> Result<()> {
    let bed = Bed::new().await?;
    let order = async |_: Order, ctx: &mut Context| match ctx.key() {
        Some("7") => Ok(ctx.wait_for::<Value>("packed", 9 * DAY).await),
        _ => Ok(Some(json!(ctx.schedule().or(ctx.origin().map(|origin| origin.topic.as_str()))))),
    };
    let builder = builder(&bed)
        .await?
        .handle(order)
        .schedule(Schedule::new("nightly", "0 3 * * *", &Order(Value::Null)))
        .subscribe(Subscription::new::<Order>("new", "order.*"))
        .subscribe(Subscription::new::<Order>("parcels", "parcel.#").signal("packed", "order.id"));
    let worker = TestWorker::new(builder).await?;
    let results = |attempts: Vec<postrider_worker::testing::Ran>| {
        json!(Vec::from_iter(attempts.iter().map(|ran| &ran.result)))
    };
    worker.run(NewTask::new(&Order(Value::Null)).key(7)).await?;
    assert_eq!(results(worker.advance(3 * DAY).await?), json!(["nightly", "nightly", "nightly"]));
    assert_eq!(
        results(worker.deliver(NewEvent::untyped("order.paid", &1)).await?),
        json!(["order.paid"])
    );
    let parcel = |id: u32| NewEvent::untyped("parcel.packed", &json!({"order": {"id": id}}));
    assert_eq!(results(worker.deliver(parcel(8)).await?), json!([]));
    assert_eq!(results(worker.deliver(parcel(7)).await?), json!([{"order": {"id": 7}}]));
    assert_eq!(bed.get::<i64>("select unmatched from postrider._unmatched_signals()").await?, 1);
    assert!(worker.deliver(NewEvent::untyped("other", &1)).await.is_err());
    Ok(())
}
