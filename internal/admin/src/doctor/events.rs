//! Findings about events and subscriptions.

use anyhow::Result;

use super::{Finding, Patience};
use crate::{
    Admin,
    format::{count, instant, seconds},
    subscriptions::Subscription,
};

pub(super) async fn diagnose(admin: &mut Admin, patience: &Patience) -> Result<Vec<Finding>> {
    let (health, mut findings) = (admin.event_health().await?, Vec::new());
    if let Some(lost_at) = health.lost_at {
        findings.push(Finding::new(
            "events_lost",
            format!(
                "RabbitMQ had lost its data by {}, with any event that subscribers had not taken.",
                instant(lost_at)
            ),
            "Once subscribers are back, and unless relays do it by themselves: postrider events republish --since 24h",
        ));
    }
    if health.stuck > 0
        && let Some(worst) = admin.events(1).await?.pop()
    {
        let (stuck, error) = (count(health.stuck, "event"), worst.error.unwrap_or_default());
        findings.push(Finding::new(
            "events_stuck",
            format!("Relays cannot publish {stuck}. For one of topic {}: {error}.", worst.topic),
            "Add the subscription or exchange that is missing, and they go on. Or `events discard` them; see: postrider events list",
        ));
    } else if health.oldest_age > patience.max_wait.as_secs_f64() {
        findings.push(Finding::new(
            "events_waiting",
            format!(
                "The outbox holds {}, for up to {}.",
                count(health.waiting, "event"),
                seconds(health.oldest_age)
            ),
            "Check that a relay runs, and read its log.",
        ));
    }
    findings.extend(admin.subscriptions().await?.iter().filter_map(subscription));
    Ok(findings)
}

fn subscription(
    Subscription { settings, traffic, key_ttl_seconds }: &Subscription,
) -> Option<Finding> {
    let name = &settings.name;
    if let Some(problem) = &traffic.problem {
        let summary = format!("Relays cannot serve the subscription {name}: {problem}.");
        return Some(Finding::new(
            "subscription_failing",
            summary,
            "Mend what that names. They keep trying.",
        ));
    }
    let retention =
        traffic.publisher_retention_seconds.filter(|retention| retention > key_ttl_seconds)?;
    let (keys, events) = (seconds(*key_ttl_seconds), seconds(retention));
    Some(Finding::new(
        "short_key_ttl",
        format!(
            "The subscription {name} keeps keys for {keys}, but a publisher keeps events for {events}. A republished one may run twice."
        ),
        "Raise the subscription's key_ttl, or lower the publisher's --event-retention.",
    ))
}
