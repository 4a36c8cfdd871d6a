//! Messages and brokers that are not as Postrider itself would make them.

use postrider_testbed::{Signal, Stack, eventually};

use crate::*;

async fn until_parked(bed: &Bed, messages: u32) -> Result<()> {
    eventually("parked messages", async || {
        Ok(bed.broker().await?.waiting("parking").await? == messages)
    })
    .await
}

#[tokio::test]
async fn other_producers_events_become_tasks_once_each() -> Result<()> {
    let bed = Bed::new().await?;
    subscribe(&bed, "s", &bed, "t").await?;
    // A key as release 1 stored it, whose task has been pruned.
    bed.run(
        "insert into postrider._key values ('k', 's/stored', gen_random_uuid(), now() + '1 day')",
    )
    .await?;
    script(&bed, "python", "odd_messages.py").arg(format!("{}.t", bed.name)).text().await?;
    let _relay = relay(&bed).await?;
    bed.until_count("postrider.tasks where payload ->> 'n' = '8'", 1).await?;
    assert_eq!(numbers(&bed).await?, [1, 2, 3, 4, 5, 6, 7, 8]);
    until_parked(&bed, 1).await?;
    assert!(json(&bed, "parking list").await?[0]["reason"].as_str().unwrap().contains("1 MiB"));
    Ok(())
}

#[tokio::test]
async fn an_event_that_the_database_refuses_is_parked_and_can_be_retried() -> Result<()> {
    let bed = Bed::new().await?;
    subscribe(&bed, "s", &bed, "t").await?;
    bed.run("alter table postrider._live add constraint picky check (payload ->> 'n' <> '2')")
        .await?;
    bed.publish("t", 1..=3, "").await?;
    let _relay = relay(&bed).await?;
    until_parked(&bed, 1).await?;
    bed.until_count("postrider.tasks", 2).await?;

    bed.run("alter table postrider._live drop constraint picky").await?;
    assert_eq!(json(&bed, "parking retry --subscription other").await?["retried"], 0);
    until_parked(&bed, 1).await?;
    assert_eq!(json(&bed, "parking retry").await?["retried"], 1);
    bed.until_count("postrider.tasks where event_id is not null", 3).await?;
    until_parked(&bed, 0).await
}

#[tokio::test]
async fn a_brokers_own_exchange_and_policy_are_respected() -> Result<()> {
    let stack = Stack::start(&["rabbitmq"]).await?;
    let (publisher, bed) = (Bed::on(stack.servers()?).await?, Bed::on(stack.servers()?).await?);
    let declare = "import os, pika; pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL'])).channel() \
        .exchange_declare('postrider.events', 'topic', durable=True, arguments={'alternate-exchange': 'rest'})";
    bed.command(STACK).args(["python", "-c", declare]).text().await?;
    stack
        .run(&["rabbitmqctl", "set_policy", "cap", "subscription", r#"{"max-length": 2}"#])
        .await?;
    subscribe(&bed, "s", &publisher, "t").await?;
    let _publishing = relay(&publisher).await?;
    publisher.publish("t", 1..=5, "").await?;
    until_parked(&bed, 3).await?;

    assert!(
        json(&bed, "parking list").await?[0]["reason"].as_str().unwrap().contains("length limit")
    );
    start(&mut postrider(&bed, "relay --listen 127.0.0.1:0"))
        .await?
        .until_metric("postrider_parked_messages", 3.0)
        .await
}

#[tokio::test]
async fn a_subscriber_fetches_only_so_many_bytes_ahead() -> Result<()> {
    let (publisher, bed) = tokio::try_join!(Bed::new(), Bed::new())?;
    subscribe(&bed, "s", &publisher, "t").await?;
    let publish = format!(
        "select postrider.publish('{}.t', to_jsonb(repeat('x', 1000000))) from generate_series(1, 120)",
        publisher.name
    );
    publisher.run(publish).await?;
    let _publishing = relay(&publisher).await?;
    publisher.until_count("postrider._event_log", 120).await?;

    let relay = relay(&bed).await?;
    bed.until_count("postrider.tasks", 120).await?;
    assert!(relay.usage()?.peak_memory < 110 << 20, "{:?}", relay.usage()?);
    Ok(())
}

#[tokio::test]
async fn a_retired_namespace_hands_over_its_events() -> Result<()> {
    let (publisher, bed) = tokio::try_join!(Bed::new(), Bed::new())?;
    subscribe(&bed, "s", &publisher, "t").await?;
    let (earlier, earlier_broker) = (bed.namespace().await?, bed.broker().await?);
    let mut publishing = relay(&publisher).await?;
    publisher.publish("t", 1..=3, "").await?;
    publisher.until_count("postrider._event_log", 3).await?;
    publishing.end(Signal::TERM).await?;

    let ran = postrider(&bed, &format!("migrate --namespace {}", bed.name)).run().await?;
    assert!(ran.stderr.contains(&format!("--retire-namespace {earlier}")), "{ran:?}");
    postrider(&bed, &format!("migrate --retire-namespace {earlier}")).text().await?;
    assert!(earlier_broker.waiting("subscription.s").await.is_err());
    let _relay = relay(&bed).await?;
    bed.until_count("postrider.tasks", 3).await
}

#[tokio::test]
async fn only_a_republish_that_covers_a_loss_makes_it_good() -> Result<()> {
    let bed = Bed::new().await?;
    bed.publish("t", 1..=1, "").await?;
    let _relay = relay(&bed).await?;
    bed.until_count("postrider._event_log", 1).await?;
    bed.run("update postrider._event_log set published_at = now() - interval '1 hour'; select postrider._note_broker_loss(null)").await?;
    for (since, losses) in [("10 minutes", 1), ("2 hours", 0)] {
        bed.run(format!("select postrider._republish(now() - interval '{since}', now(), null)"))
            .await?;
        assert_eq!(bed.count("postrider._event_loss").await?, losses);
    }
    Ok(())
}
