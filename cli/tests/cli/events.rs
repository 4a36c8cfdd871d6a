//! From one database's transaction to another's tasks.

use anyhow::Result;
use postrider_producer::{Error, NewEvent};
use postrider_testbed::{Bed, Signal, Stack, eventually};
use serde_json::json;

use crate::*;

async fn until_states(bed: &Bed, states: Value) -> Result<Value> {
    eventually(&states.to_string(), async || {
        Ok(pluck(&json(bed, "events list").await?, "state") == states)
    })
    .await?;
    json(bed, "events list").await
}

#[tokio::test]
async fn events_keep_commit_order_through_a_subscription_while_relays_are_killed() -> Result<()> {
    let (orders, billing) = tokio::try_join!(Bed::new(), Bed::new())?;
    subscribe(&billing, "s", &orders, "#").await?;
    // The first to be written is the last to commit.
    let mut late = orders.pool.begin().await?;
    NewEvent::untyped(format!("{}.t", orders.name), &json!({ "n": 1000 }))
        .ordering_key(0)
        .publish(&mut late)
        .await?;
    let mut doomed = orders.pool.begin().await?;
    NewEvent::untyped(format!("{}.t", orders.name), &json!({ "n": -1 }))
        .publish(&mut doomed)
        .await?;
    doomed.rollback().await?;

    let pair = async || tokio::try_join!(relay(&orders), relay(&billing));
    let mut relays = std::collections::VecDeque::from([pair().await?, pair().await?]);
    for round in 0..6 {
        orders
            .publish("t", round * 100..=round * 100 + 99, ", ordering_key => (n % 5)::text")
            .await?;
        drop(relays.pop_front());
        relays.push_back(pair().await?);
    }
    late.commit().await?;
    billing.until_count("postrider.tasks", 601).await?;
    let overtaken = "(select (payload -> 'n') < lag(payload -> 'n') over (partition by t.ordering_key order by place) as is_overtaken
        from postrider.tasks t join postrider._turn on task_id = id) pairs where is_overtaken is not true";
    assert_eq!(billing.count(overtaken).await?, 601);
    assert_eq!(billing.count("(select distinct ordering_key from postrider.tasks) keys").await?, 5);
    Ok(())
}

#[tokio::test]
async fn an_unrouted_event_is_normal_and_a_stuck_one_blocks_only_its_own_key() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    subscribe(&bed, "s", &bed, "heard").await?;
    bed.publish("wanted", 1..=1, ", require_route => true, ordering_key => 'a'").await?;
    bed.publish("heard", 2..=2, ", ordering_key => 'a'").await?;
    bed.publish("heard", 3..=3, ", exchange => 'missing', ordering_key => 'b'").await?;
    bed.publish("heard", 4..=4, ", ordering_key => 'b'").await?;
    bed.publish("ignored", 5..=5, "").await?;
    bed.until_count("postrider._event_log", 1).await?;
    bed.publish("heard", 6..=6, ", require_route => true, ordering_key => 'c'").await?;

    let events = until_states(
        &bed,
        json!(["stuck", "stuck", "waiting", "waiting", "published", "unrouted"]),
    )
    .await?;
    assert!(causes(&bed).await?.contains("events_stuck"));
    bed.until_count("postrider.tasks", 1).await?;
    let misdirected =
        events.as_array().unwrap().iter().find(|event| event["exchange"] == "missing").unwrap();
    assert!(
        misdirected["error"].as_str().unwrap().contains("no exchange 'missing'"),
        "{misdirected}"
    );
    postrider(&bed, "events discard").arg(misdirected["id"].as_str().unwrap()).text().await?;
    bed.until_count("postrider.tasks", 2).await?;

    postrider(
        &bed,
        &format!("subscriptions add s --kind k --topic {0}.heard --topic {0}.wanted", bed.name),
    )
    .text()
    .await?;
    bed.until_count("postrider.tasks", 4).await?;
    assert_eq!(numbers(&bed).await?, [6, 4, 1, 2]);
    Ok(())
}

#[tokio::test]
async fn a_busy_ordering_key_does_not_hold_up_another() -> Result<()> {
    let bed = Bed::new().await?;
    bed.publish("t", 1..=3000, ", ordering_key => 'busy'").await?;
    bed.publish("t", 0..=0, ", ordering_key => 'quiet'").await?;
    let _relay = relay(&bed).await?;
    bed.until_count("postrider._event_log where ordering_key = 'quiet'", 1).await?;
    let before = "postrider._event_log where published_at < (select published_at from postrider._event_log where ordering_key = 'quiet')";
    assert!(bed.count(before).await? <= 300);
    Ok(())
}

#[tokio::test]
async fn republishing_serves_a_new_subscriber_and_the_old_one_drops_the_repeats() -> Result<()> {
    let (orders, billing) = tokio::try_join!(Bed::new(), Bed::new())?;
    let (mut publisher, subscriber) = tokio::try_join!(relay(&orders), relay(&billing))?;
    subscribe(&billing, "old", &orders, "#").await?;
    orders.publish("t", 1..=20, "").await?;
    billing.until_count("postrider.tasks", 20).await?;
    orders.until_count("postrider._event_log", 20).await?;

    let add = format!("subscriptions add new --kind k --key-ttl 1h --topic {}.#", orders.name);
    assert!(postrider(&billing, &add).run().await?.stderr.contains("may run twice"));
    postrider(&orders, "events republish --since 1h").fails(2, "--yes").await?;
    assert_eq!(
        json(&orders, "events republish --since 1h --topic other --yes").await?["republished"],
        0
    );
    assert_eq!(json(&orders, "events republish --since 1h --yes").await?["republished"], 20);
    billing
        .until_count(
            "postrider._subscriptions() where (name, received, duplicates) in (('new', 20, 0), ('old', 20, 20))",
            2,
        )
        .await?;
    assert_eq!(
        (billing.count("postrider.tasks").await?, orders.count("postrider._event_log").await?),
        (40, 20)
    );
    subscriber.logged("longer than key_ttl").await?;
    assert!(causes(&billing).await?.contains("short_key_ttl"));

    publisher.end(Signal::TERM).await?;
    let _forgetful = start(&mut postrider(&orders, "relay --event-retention 0s")).await?;
    orders.until_count("postrider._event_log", 0).await
}

#[tokio::test]
async fn a_broker_that_lost_its_data_is_noticed_and_events_are_sent_again_in_order() -> Result<()> {
    let stack = Stack::start(&["postgres", "rabbitmq"]).await?;
    let (by_hand, automatic, billing) = tokio::try_join!(
        Bed::on(stack.servers()?),
        Bed::on(stack.servers()?),
        Bed::on(stack.servers()?)
    )?;
    let _relays = (
        relay(&by_hand).await?,
        start(&mut postrider(&automatic, "relay --republish-after-loss 1h")).await?,
    );
    for (name, publisher) in [("by_hand", &by_hand), ("automatic", &automatic)] {
        subscribe(&billing, name, publisher, "#").await?;
        publisher.publish("t", 1..=3, ", ordering_key => 'a'").await?;
        publisher.until_count("postrider._event_log", 3).await?;
    }
    assert!(!causes(&by_hand).await?.contains("events_lost"));
    stack.run(&["wipe", "rabbitmq"]).await?;
    automatic.publish("t", 4..=5, ", ordering_key => 'a'").await?;
    stack.run(&["up", "rabbitmq"]).await?;
    let _subscriber = relay(&billing).await?;

    // Steady publishing must not keep the relay from ending its rest.
    let is_resent = async || {
        automatic.run("select postrider.publish('unheard')").await?;
        Ok(billing.count("postrider.tasks").await? == 5)
    };
    eventually("the events to be sent again", is_resent).await?;
    assert_eq!(numbers(&billing).await?, [1, 2, 3, 4, 5]);
    assert!(
        causes(&by_hand).await?.contains("events_lost")
            && !causes(&automatic).await?.contains("events_lost")
    );
    postrider(&by_hand, "events republish --since 1h --yes").text().await?;
    billing.until_count("postrider.tasks", 8).await?;
    assert!(!causes(&by_hand).await?.contains("events_lost"));
    Ok(())
}

#[tokio::test]
async fn an_event_past_a_limit_is_refused_with_its_cause() -> Result<()> {
    let bed = Bed::new().await?;
    let mut tx = bed.pool.begin().await?;
    let (long, large) = ("é".repeat(128), "x".repeat(1 << 20));
    for (event, arguments, cause) in [
        (NewEvent::untyped("", &1), "''".to_owned(), "topic"),
        (NewEvent::untyped(&long, &1), format!("'{long}'"), "255 bytes"),
        (
            NewEvent::untyped("t", &1).routing_key(&long),
            format!("'t', routing_key => '{long}'"),
            "routing_key",
        ),
        (NewEvent::untyped("t", &large), "'t', to_jsonb(repeat('x', 1048576))".to_owned(), "1 MiB"),
    ] {
        assert!(
            matches!(event.publish(&mut tx).await, Err(Error::Invalid(problem)) if problem.contains(cause))
        );
        let refusal = bed.run(format!("select postrider.publish({arguments})")).await.unwrap_err();
        assert!(refusal.root_cause().to_string().contains(cause), "{refusal:#}");
    }
    NewEvent::untyped("t", &1).publish(&mut tx).await?;
    tx.commit().await?;
    assert_eq!(bed.count("postrider._event_outbox").await?, 1);
    Ok(())
}
