//! Events to and from pika.

use anyhow::Result;
use postrider_producer::NewEvent;
use postrider_testbed::{Bed, eventually};
use serde_json::json;

use crate::*;

const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn pika(bed: &Bed, action: &str) -> Command {
    let mut command = script(bed, "python", "pika_client.py");
    command.arg(action).arg(format!("{}.order.paid", bed.name));
    command
}

async fn overhear(
    bed: &Bed,
    publish: impl AsyncFnOnce() -> Result<uuid::Uuid>,
) -> Result<(String, Value)> {
    let mut listener = Process::spawn(&mut pika(bed, "listen"))?;
    listener.logged("listening").await?;
    let id = publish().await?.to_string();
    listener.exit().await?;
    Ok((id, serde_json::from_str(listener.log().lines().last().unwrap_or_default())?))
}

#[tokio::test]
async fn an_independent_client_reads_an_event_as_the_docs_specify_it() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, topic) = (relay(&bed).await?, format!("{}.order.paid", bed.name));
    let publish = format!(
        "select postrider.publish(topic => '{topic}', payload => '[19.90, \"é\"]', traceparent => '{TRACEPARENT}')"
    );
    let (id, mut message) = overhear(&bed, async || bed.get(publish).await).await?;
    let time = message["headers"]["cloudEvents_time"].take();
    assert!(chrono::DateTime::parse_from_rfc3339(time.as_str().unwrap()).is_ok());
    let headers = json!({
        "cloudEvents_specversion": "1.0",
        "cloudEvents_id": id,
        "cloudEvents_source": format!("/postrider/{}", bed.namespace().await?),
        "cloudEvents_type": topic,
        "cloudEvents_time": null,
        "traceparent": TRACEPARENT,
        "postrider-retention": 86_400,
    });
    let (body, content_type) = (r#"[19.90, "é"]"#, "application/json");
    let expected = json!({ "routing_key": topic, "body": body, "content_type": content_type, "delivery_mode": 2, "message_id": id, "headers": headers });
    assert_eq!(message, expected);

    let event = NewEvent::untyped("paid.v2", &7)
        .routing_key(&topic)
        .source("urn:shop")
        .ordering_key("é")
        .correlation_id("c");
    let (_, message) =
        overhear(&bed, async || Ok(event.publish(&mut *bed.pool.acquire().await?).await?)).await?;
    let attributes = ["type", "source", "partitionkey", "correlationid"]
        .map(|name| message["headers"][format!("cloudEvents_{name}")].clone());
    assert_eq!(attributes, ["paid.v2", "urn:shop", "é", "c"]);
    Ok(())
}

#[tokio::test]
async fn an_independent_client_feeds_a_subscription_and_what_is_unreadable_is_parked() -> Result<()>
{
    let bed = Bed::new().await?;
    subscribe(&bed, "s", &bed, "order.*").await?;
    let messages = json!([
        { "id": "a", "body": r#"{"n": 1}"#, "headers": { "traceparent": TRACEPARENT } },
        { "id": "a", "body": r#"{"n": 1}"# },
        { "id": "b", "body": "secret, and no JSON" },
        { "body": "\u{FEFF}{\"n\": 2}\r\n" },
        { "body": r#"{"n": 2}"#, "headers": { "traceparent": "rubbish", "cloudEvents_partitionkey": 7 } },
        { "id": "c", "body": "1111111111", "times": 300_000 },
        { "id": "d", "body": r#""\u0000""# },
        { "body": r#"{"n": 3}"#, "headers": { "cloudEvents:id": "\0".repeat(3000), "cloudEvents:type": "paid" } },
        { "id": "e", "body": "" },
    ]);
    pika(&bed, "send").arg(messages.to_string()).text().await?;
    let (relay, _worker) = fleet(&bed, "k=test -n \"$POSTRIDER_TOPIC\"").await?;
    bed.until_succeeded(4).await?;
    assert_eq!(numbers(&bed).await?, [1, 2, 2, 3]);
    let first = "select concat_ws(' ', key, event_id, subscription, trace_id) from postrider.tasks order by id limit 1";
    assert_eq!(bed.get::<String>(first).await?, format!("s/a a s {}", &TRACEPARENT[3..35]));

    eventually("four parked messages", async || {
        Ok(bed.broker().await?.waiting("parking").await? == 4)
    })
    .await?;
    let counts = &json(&bed, "subscriptions list").await?[0];
    assert_eq!(
        ["received", "duplicates", "not_deduplicated", "parked"].map(|name| counts[name].clone()),
        [4, 1, 2, 4]
    );
    let parked = json(&bed, "parking list").await?;
    for (place, reason) in ["not JSON", "1 MiB", "NUL", "not JSON"].into_iter().enumerate() {
        assert!(
            parked[place]["reason"].as_str().unwrap().contains(reason)
                && parked[place]["subscription"] == "s",
            "{parked}"
        );
    }
    assert!(!relay.log().contains("secret"));
    Ok(())
}
