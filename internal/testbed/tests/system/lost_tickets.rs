//! The reconciler: it re-sends what is gone, and nothing else.

use anyhow::Result;
use postrider_testbed::{
    Bed, Process, Stack, eventually,
    script::{Script, Step::*},
};

use crate::*;

const RESENT: &str = "postrider_tickets_resent_total";

async fn watched_relay(bed: &Bed) -> Result<Process> {
    start(&mut node(bed, "relay --listen 127.0.0.1:0")).await
}

#[tokio::test]
async fn tasks_of_a_purged_queue_run() -> Result<()> {
    let bed = Bed::new().await?;
    let relay = watched_relay(&bed).await?;
    bed.enqueue_copies(Script::writing(), 100).await?;
    bed.until_published().await?;
    assert!(bed.broker().await?.purge("queue.default").await? > 0);

    let _worker = worker(&bed, "").await?;
    expect_one_effect_each(&bed, 100).await?;
    assert_eq!(metric(&relay, RESENT).await?, 100.0);
    Ok(())
}

#[tokio::test]
async fn lost_tickets_are_found_in_a_queue_that_never_empties() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let lost = bed.enqueue(Script::writing()).await?;
    bed.until_published().await?;
    assert_eq!(bed.broker().await?.purge("queue.default").await?, 1);

    let _worker = worker(&bed, "--concurrency 1 --prefetch 1").await?;
    let keep_busy = async || {
        if bed.count("postrider.tasks where state = 'pending'").await? < 40 {
            bed.enqueue_copies(Script::of([Sleep(20)]), 10).await?;
        }
        Ok(bed.outcomes(lost).await? == ["succeeded"])
    };
    eventually("the lost task", keep_busy).await
}

#[tokio::test]
async fn tasks_of_a_deleted_delay_queue_and_work_queue_run() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let broker = bed.broker().await?;
    // A busy relay may miss the moment for this delay queue, so tasks are added until it has some.
    let fill = async || {
        bed.enqueue(Script::writing().task().delay(millis(10_300))).await?;
        Ok(broker.waiting("delay.10000").await? >= 3)
    };
    eventually("delayed tickets", fill).await?;
    broker.delete_queue("delay.10000").await?;
    broker.delete_queue("queue.default").await?;
    bed.enqueue_copies(Script::writing().task().delay(millis(10_300)), 5).await?;

    expect_one_effect_each(&bed, bed.count("postrider.tasks").await?).await
}

#[tokio::test]
async fn tasks_of_a_wiped_broker_run() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let (relay, _worker) = (watched_relay(&bed).await?, worker(&bed, "--concurrency 2").await?);
    bed.enqueue_copies(Script::of([Gate, Write]), 200).await?;
    bed.enqueue_copies(Script::writing().task().delay(millis(10_200)), 20).await?;
    bed.until_count("starts", 2).await?;
    bed.until_published().await?;

    stack.run(&["wipe", "rabbitmq"]).await?;
    stack.run(&["up", "rabbitmq"]).await?;
    bed.open_gate().await?;
    expect_one_effect_each(&bed, 220).await?;
    assert!(metric(&relay, RESENT).await? > 0.0);
    assert_eq!(bed.count("starts").await?, 220);
    Ok(())
}

/// `POSTRIDER_TEST_HOLD=3m` holds it for minutes.
#[tokio::test]
async fn a_healthy_backlog_is_not_sent_again() -> Result<()> {
    let hold = humantime::parse_duration(
        &std::env::var("POSTRIDER_TEST_HOLD").unwrap_or("20s".to_owned()),
    )?;
    let bed = Bed::new().await?;
    let relay = watched_relay(&bed).await?;
    bed.run("select postrider._set_paused('paused', true)").await?;
    let _worker = worker(&bed, "--queue default --queue paused --concurrency 2").await?;
    let mut tasks = 0;
    for queue in ["default", "paused", "other"] {
        for step in 0..10 {
            // Some of the slow tasks outlast a worker's patience, so that it hands tickets back.
            let task =
                Script::of([Sleep(if step % 2 == 0 { 1500 } else { 300 })]).task().queue(queue);
            tasks += bed.enqueue_copies(task.clone().delay(hold * step / 10), 50).await?.len();
            tasks += bed.enqueue_copies(task, 150).await?.len();
        }
    }
    tokio::time::sleep(hold).await;

    assert!(bed.count("postrider.tasks where state = 'succeeded'").await? > 0);
    assert_eq!(metric(&relay, RESENT).await?, 0.0);
    let broker = bed.broker().await?;
    let mut tickets = 0;
    for queue in ["queue.default", "queue.paused", "queue.other"] {
        tickets += broker.waiting(queue).await? as usize;
    }
    let published = metric(&relay, "postrider_tickets_published_total").await? as usize;
    assert!(
        tickets.max(published) < tasks + tasks / 100,
        "{tickets} waiting, {published} published, {tasks} tasks"
    );
    Ok(())
}
