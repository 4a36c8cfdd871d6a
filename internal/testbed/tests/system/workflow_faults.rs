//! Workflows on real workers and relays, under crashes, races and stops.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::try_join_all;
use postrider_producer::{NewTask, Signalled, TaskRef, cancel_running};
use postrider_testbed::saga::{self, BOUNDARIES, Saga};
use postrider_worker::{StopCause, TaskContext, TaskError, Worker};
use tokio::{sync::Notify, time::sleep};

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);
const BUSY: &str = "(select from postrider._live union all select from postrider._step where undo_state = 'due') busy";

async fn saga_bed() -> Result<Bed> {
    let bed = Bed::new().await?;
    bed.run(saga::TABLES).await?;
    Ok(bed)
}

#[tokio::test]
async fn a_worker_that_dies_at_any_boundary_doubles_no_step_and_no_undo() -> Result<()> {
    let bed = saga_bed().await?;
    let (_relay, mut random) = (relay(&bed).await?, Rng::with_seed(18));
    for boundary in 0..BOUNDARIES {
        let saga = Saga {
            number: boundary.into(),
            patience: HOUR,
            dies: random.bool(),
            crash_at: Some(boundary),
        };
        let mut tx = bed.pool.begin().await?;
        saga.start(&mut tx).await?;
        assert_eq!(saga::signal(&mut tx, saga.number).await?, Signalled::Sent);
        tx.commit().await?;
    }
    let supervise = async |_| loop {
        worker(&bed, &format!("--sagas --concurrency 1 {SHORT_LEASE}")).await?.exit().await?;
    };
    tokio::select! {
        stopped = try_join_all((0..3).map(supervise)) => return stopped.map(|_: Vec<()>| ()),
        ended = bed.until_count(BUSY, 0) => ended?,
    }
    assert_eq!(bed.count(saga::WRONG).await?, 0);
    let crashed = "(select distinct task_id from postrider.attempts a join postrider.tasks t on t.id = task_id
        where error_code = 'lost' and kind = 'saga') crashed";
    assert_eq!(bed.count(crashed).await?, i64::from(BOUNDARIES));
    assert!(bed.count("saga_entries where label = 'undo debit'").await? > 0);
    Ok(())
}

#[tokio::test]
async fn of_a_signal_a_timeout_and_a_cancel_one_wins_and_no_wake_up_is_lost() -> Result<()> {
    let bed = saga_bed().await?;
    let _fleet = (relay(&bed).await?, relay(&bed).await?, three_workers(&bed, "--sagas").await?);
    let race = async |number: i64| {
        let mut random = Rng::with_seed(number as u64);
        // One that waits for an hour ends in time only if its signal wakes it.
        let is_patient = random.bool();
        // However slow the machine, some must time out first.
        let is_signalled_late = !is_patient && number % 5 == 0;
        let patience = if is_patient { HOUR } else { millis(random.u64(..200)) };
        sleep(millis(random.u64(..4000))).await;
        Saga { number, patience, dies: random.u8(..4) == 0, crash_at: None }
            .start(&mut *bed.pool.acquire().await?)
            .await?;
        let (signal_after, held_for) = (millis(random.u64(..300)), millis(random.u64(..30)));
        let cancel_after =
            (random.u8(..3) == 0 && !is_signalled_late).then(|| millis(random.u64(..400)));
        let signal = async {
            sleep(signal_after).await;
            if is_signalled_late {
                bed.until_count(
                    format!("saga_entries where number = {number} and label = 'timed out'"),
                    1,
                )
                .await?;
            }
            let mut tx = bed.pool.begin().await?;
            assert_ne!(saga::signal(&mut tx, number).await?, Signalled::Duplicate);
            sleep(held_for).await;
            anyhow::Ok(tx.commit().await?)
        };
        let cancel = async {
            if let Some(delay) = cancel_after {
                sleep(delay).await;
                cancel_running(&mut *bed.pool.acquire().await?, TaskRef::key::<Saga>(number))
                    .await?;
            }
            Ok(())
        };
        tokio::try_join!(signal, cancel)
    };
    try_join_all((0..150).map(race)).await?;
    bed.until_count(BUSY, 0).await?;
    assert_eq!(bed.count(saga::WRONG).await?, 0);
    let contradicted = "saga_entries e join postrider.tasks t on t.key = e.number::text
        join postrider.steps s on s.task_id = t.id and s.name = 'go'
        where label = case s.state when 'succeeded' then 'timed out' else 'signalled' end";
    assert_eq!(bed.count(contradicted).await?, 0);
    for seen in ["signalled", "timed out", "undo debit"] {
        assert!(bed.count(format!("saga_entries where label = '{seen}'")).await? > 0, "{seen}");
    }
    Ok(())
}

#[tokio::test]
async fn a_waiting_workflow_holds_nothing_and_is_no_backlog() -> Result<()> {
    let bed = saga_bed().await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--sagas --concurrency 1").await?);
    for number in 0..3 {
        Saga { number, patience: HOUR, ..Saga::default() }
            .start(&mut *bed.pool.acquire().await?)
            .await?;
    }
    let waiting =
        "postrider.tasks where state = 'pending' and waiting_for = 'signal:go' and attempt = 0";
    bed.until_count(waiting, 3).await?;
    assert_eq!(bed.count("postrider._backlog(now(), now(), '0')").await?, 0);
    let moved =
        bed.get::<String>("select postrider.reschedule(kind => 'saga', key => '0')").await?;
    assert_eq!(moved, "running");
    bed.run("select postrider.enqueue('saga', '0', key => '0', replace => true)").await?;
    assert_eq!(bed.count(format!("{waiting} and payload <> '0'")).await?, 3);

    bed.run("select postrider.signal(kind => 'saga', key => '1', name => 'go', payload => '1')")
        .await?;
    bed.until_count("saga_entries where label = 'credit'", 1).await?;
    bed.until_count("postrider._live", 2).await?;
    bed.run("select postrider._prune('0')").await?;
    let kept =
        "(select task_id from postrider._step union select task_id from postrider._signal) kept";
    assert_eq!(bed.count(kept).await?, 2);
    Ok(())
}

/// Writes one row for each number up to `last`, and says why it stopped.
async fn export(last: i64, ctx: &mut TaskContext<sqlx::PgPool>) -> Result<(), TaskError> {
    let notice = ctx.stop_notice(Duration::from_secs(1));
    let mut next = ctx.last_checkpoint::<i64>().await.unwrap_or(1);
    while next <= last {
        tokio::select! {
            () = sleep(millis(50)) => {}
            cause = notice.wait() => {
                // Cleaning up takes a while, and must not be cut short.
                sleep(millis(200)).await;
                sqlx::query("insert into stops values ($1)").bind(format!("{cause:?}")).execute(&*ctx.state()).await?;
                return Err(TaskError::snooze(Duration::ZERO));
            }
        }
        sqlx::query("insert into exported values ($1)").bind(next).execute(ctx.tx().await?).await?;
        next += 1;
        if ctx.checkpoint(&next).await.is_err() {
            notice.wait().await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_long_task_hears_of_a_timeout_a_shutdown_and_a_cancel_and_goes_on_from_its_checkpoint()
-> Result<()> {
    let bed = Bed::new().await?;
    bed.run("create table exported (n bigint); create table stops (cause text)").await?;
    let _relay = relay(&bed).await?;
    let start_worker = || {
        let builder = Worker::builder(bed.pool.clone(), &bed.amqp_url, bed.pool.clone());
        let (worker, stop) =
            (builder.handle_kind("default", "export", export).build()?, Arc::new(Notify::new()));
        let stopped = Arc::clone(&stop);
        anyhow::Ok((tokio::spawn(worker.run(async move { stopped.notified().await })), stop))
    };
    let heard = async |cause: StopCause| {
        bed.until_count(format!("(select from stops where cause = '{cause:?}' limit 1) s"), 1).await
    };
    let (first, stop) = start_worker()?;
    let task =
        bed.enqueue(NewTask::untyped("export", &i64::MAX).timeout(Duration::from_secs(4))).await?;
    let goes_on =
        async |rows: i64| bed.until_count(format!("exported where n = {}", rows + 1), 1).await;
    goes_on(0).await?;
    // Only the attempt that has begun may reach its timeout.
    bed.run("update postrider._live set timeout = '1 hour'").await?;
    heard(StopCause::Timeout).await?;
    goes_on(bed.count("exported").await?).await?;
    stop.notify_one();
    first.await??;
    heard(StopCause::Shutdown).await?;

    let (before, (second, stop)) = (bed.count("exported").await?, start_worker()?);
    goes_on(before).await?;
    cancel_running(&mut *bed.pool.acquire().await?, task).await?;
    heard(StopCause::Cancelled).await?;
    stop.notify_one();
    second.await??;
    let rows = bed.column::<i64>("select n from exported order by n").await?;
    assert_eq!(rows, Vec::from_iter(1..=rows.len() as i64));
    assert_eq!(bed.outcomes(task).await?, ["snoozed", "snoozed", "cancelled"]);
    Ok(())
}
