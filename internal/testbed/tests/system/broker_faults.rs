//! A broker that restarts, blocks, or holds garbage, and a relay that dies while it publishes.

use anyhow::Result;
use postrider_testbed::{
    Bed, Mode, Proxy, Signal, Snare, Stack, eventually,
    script::{Script, Step::*},
};

use crate::*;

const TICKET: &[u8] = br#"{"v":1,"tasks":[["#;

#[tokio::test]
async fn a_relay_killed_between_publish_and_commit_runs_nothing_twice() -> Result<()> {
    let bed = Bed::new().await?;
    let proxy = Proxy::before(&bed.database_url).await?;
    let mut first = start(node(&bed, "relay").env("DATABASE_URL", proxy.url())).await?;
    let confirmed = proxy.trap(Snare::Request(b"_record_shipment"));
    bed.enqueue_copies(Script::writing(), 20).await?;
    confirmed.sprung().await?;
    first.end(Signal::KILL).await?;
    proxy.cut();
    assert_eq!(bed.count("postrider._outbox").await?, 20);

    let _second = relay(&bed).await?;
    bed.until_published().await?;
    let (broker, bundle) = (
        bed.broker().await?,
        bed.get::<i32>("select coalesce(max(bundle), 1) from postrider._queue").await?,
    );
    let doubled = 2 * 20_u32.div_ceil(bundle as u32);
    eventually("doubled tickets", async || Ok(broker.waiting("queue.default").await? == doubled))
        .await?;
    let _worker = worker(&bed, "").await?;
    bed.enqueue(Script::writing()).await?;
    expect_one_effect_each(&bed, 21).await?;
    assert_eq!(bed.count("starts").await?, 21);
    Ok(())
}

#[tokio::test]
async fn ten_restarts_of_the_broker_leak_nothing_and_need_no_help() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let fleet = [
        relay(&bed).await?,
        worker(&bed, "--concurrency 2 --prefetch 3 --listen 127.0.0.1:0").await?,
    ];
    bed.enqueue(Script::writing()).await?;
    bed.until_succeeded(1).await?;
    // RabbitMQ can leave a queue without a leader if it is killed just after declaring it.
    stack.run(&["stop", "rabbitmq"]).await?;
    stack.run(&["up", "rabbitmq"]).await?;
    let mut early = Vec::new();
    for restart in 1..=9 {
        stack.run(&[if restart % 2 == 0 { "stop" } else { "crash" }, "rabbitmq"]).await?;
        bed.enqueue_copies(Script::writing(), 20).await?;
        if restart == 5 {
            // Longer than every deadline and reconnect pause.
            tokio::time::sleep(Duration::from_secs(30)).await;
        }
        stack.run(&["up", "rabbitmq"]).await?;
        expect_one_effect_each(&bed, restart * 20 + 1).await?;
        if restart == 2 {
            early = fleet.iter().map(|process| process.usage()).collect::<Result<_>>()?;
        }
    }
    for (process, early) in fleet.iter().zip(early) {
        let late = process.usage()?;
        assert!(late.descriptors <= early.descriptors + 6, "{early:?} grew to {late:?}");
        assert!(late.memory <= early.memory + (8 << 20), "{early:?} grew to {late:?}");
    }

    bed.enqueue_copies(Script::of([Sleep(30), Write]), 100).await?;
    while bed.count("effects").await? < 281 {
        assert!(
            metric(&fleet[1], r#"postrider_worker_held_tickets{queue="default"}"#).await? <= 3.0
        );
        tokio::time::sleep(millis(10)).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_memory_alarm_keeps_rows_in_the_outbox_while_acks_flow() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let relay = start(&mut node(&bed, "relay --listen 127.0.0.1:0")).await?;
    bed.set_bundle("default", 1).await?;
    bed.enqueue_copies(Script::writing(), 50).await?;
    bed.until_published().await?;

    stack.raise_alarm().await?;
    bed.enqueue_copies(Script::writing(), 30).await?;
    let _worker = worker(&bed, "--prefetch 2").await?;
    bed.until_count("(select from effects limit 50) e", 50).await?;
    let readiness = format!("{}/readyz", relay.url().await?);
    eventually("the relay to name the alarm", async || {
        Ok(get(readiness.clone()).await?.1.contains("alarm"))
    })
    .await?;
    assert_eq!(bed.count("postrider._outbox").await?, 30);
    let held_open = "pg_stat_activity where datname = current_database() and xact_start < now() - interval '1 second'";
    bed.until_count(held_open, 0).await?;

    stack.run(&["rabbitmqctl", "set_vm_memory_high_watermark", "0.6"]).await?;
    expect_one_effect_each(&bed, 80).await?;
    eventually("the relay to be ready", async || Ok(get(readiness.clone()).await?.0 == 200)).await
}

#[tokio::test]
async fn an_exchange_deleted_in_mid_batch_loses_nothing() -> Result<()> {
    let bed = Bed::new().await?;
    let proxy = Proxy::before(&bed.amqp_url).await?;
    // Without the reconciler, a row that left the outbox unconfirmed would never run.
    let relay = start(node(&bed, "relay --sweep 1h").env("AMQP_URL", proxy.url())).await?;
    let _worker = worker(&bed, "").await?;
    let broker = bed.broker().await?;
    eventually("a consumer", async || Ok(broker.consumers("queue.default").await? == 1)).await?;

    for (round, sabotage) in (1..).zip(["exchange", "binding"]) {
        let batch = proxy.trap(Snare::Request(TICKET));
        bed.enqueue_copies(Script::writing(), 500).await?;
        batch.sprung().await?;
        if sabotage == "exchange" {
            broker.delete_exchange("work").await?;
        } else {
            let (queue, exchange) =
                (broker.full_name("queue.default").into(), broker.full_name("work").into());
            broker
                .channel()
                .await?
                .queue_unbind(queue, exchange, "default".into(), Default::default())
                .await?;
        }
        batch.release();
        expect_one_effect_each(&bed, round * 500).await?;
    }
    // The channel may close while the relay is still writing the batch.
    let log = relay.log();
    assert!(
        (log.contains("did not confirm") || log.contains("no exchange"))
            && log.contains("binding was missing")
    );
    Ok(())
}

#[tokio::test]
async fn connections_that_go_silent_are_replaced() -> Result<()> {
    let bed = Bed::new().await?;
    let proxy = Proxy::before(&bed.amqp_url).await?;
    let relay = start(node(&bed, "relay").env("AMQP_URL", proxy.url())).await?;
    let worker = start(node(&bed, "worker").env("AMQP_URL", proxy.url())).await?;
    bed.enqueue(Script::writing()).await?;
    bed.until_succeeded(1).await?;

    proxy.set(Mode::BlackHole);
    bed.enqueue_copies(Script::writing(), 20).await?;
    tokio::try_join!(relay.logged("WARN"), worker.logged("WARN"))?;
    proxy.set(Mode::Delay(millis(20)));
    expect_one_effect_each(&bed, 21).await
}

#[tokio::test]
async fn garbage_and_an_unsendable_row_are_set_aside_with_a_reason() -> Result<()> {
    let bed = Bed::new().await?;
    let worker = worker(&bed, "").await?;
    let broker = bed.broker().await?;
    eventually("a consumer", async || Ok(broker.consumers("queue.default").await? == 1)).await?;
    let garbage: [&[u8]; 4] = [b"\xff\0", b"", br#"{"v":2,"tasks":[]}"#, &[b'['; 1 << 20]];
    for body in garbage {
        broker.publish("default", body).await?;
    }
    let tasks = bed.enqueue_copies(Script::writing(), 1000).await?;
    bed.run(format!(
        "update postrider._outbox set queue = repeat('q', 300) where task_id = '{}'",
        tasks[500]
    ))
    .await?;

    let _relay = relay(&bed).await?;
    expect_one_effect_each(&bed, 999).await?;
    let reason: String = bed
        .get("select last_error from postrider.tasks where last_error_code = 'unsendable'")
        .await?;
    assert!(reason.contains("queue must be"), "{reason}");
    eventually("parked messages", async || Ok(broker.waiting("parking").await? == 4)).await?;
    assert!(worker.log().contains("parking queue: it is not JSON"));
    Ok(())
}

#[tokio::test]
async fn a_queue_that_the_broker_refuses_holds_up_no_other() -> Result<()> {
    let bed = Bed::new().await?;
    let broker = bed.broker().await?;
    let (name, durable) =
        (broker.full_name("queue.other").into(), lapin::options::QueueDeclareOptions::durable());
    broker.channel().await?.queue_declare(name, durable, Default::default()).await?;
    bed.enqueue_copies(Script::writing().task().queue("other"), 2000).await?;
    bed.enqueue_copies(Script::writing(), 10).await?;

    let (relay, _worker) = fleet(&bed).await?;
    expect_one_effect_each(&bed, 10).await?;
    assert!(relay.log().contains("PRECONDITION"));
    assert_eq!(bed.count("postrider._outbox").await?, 2000);
    broker.delete_queue("queue.other").await?;
    bed.until_published().await
}

#[tokio::test]
async fn stopping_the_leader_of_a_cluster_under_load_loses_and_doubles_nothing() -> Result<()> {
    let stack = Stack::start(&["rabbitmq", "rabbitmq2", "rabbitmq3"]).await?;
    let bed = Bed::on(stack.servers()?).await?;
    let _fleet = fleet(&bed).await?;
    bed.enqueue(Script::writing()).await?;
    bed.until_succeeded(1).await?;
    // Clients start at the first node, and a queue's leader is where it was declared.
    let first_node = stack.run(&["rabbitmqctl", "eval", "node()."]).await?.trim().replace('\'', "");
    let queues = stack.run(&["rabbitmqctl", "list_queues", "name", "leader", "members"]).await?;
    let queue = queues.lines().find(|line| line.contains("queue.default")).unwrap_or_default();
    assert!(
        queue.split('\t').nth(1) == Some(&first_node) && queue.matches('@').count() == 4,
        "{queues}"
    );

    let mut tasks = 1;
    for round in 0..40 {
        tasks += bed.enqueue_copies(Script::writing(), 40).await?.len();
        tasks += bed.enqueue_copies(Script::writing().task().delay(millis(1100)), 10).await?.len();
        if round == 15 {
            stack.run(&["crash", "rabbitmq"]).await?;
        }
        tokio::time::sleep(millis(50)).await;
    }
    expect_one_effect_each(&bed, tasks as i64).await
}
