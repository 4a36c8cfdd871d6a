//! Subscriptions, and the events that this database publishes.

use axum::{Json, extract::State, http::StatusCode};
use chrono::{DateTime, Utc};
use postrider_admin::{
    audit::Signature,
    events::Event,
    fields,
    subscriptions::{Subscription, SubscriptionInput},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Done, Routes};
use crate::{
    failure::Failure,
    request::{Database, Id, Input, List, Name, Params, named},
    state::Console,
};

const MAX_EVENTS: u32 = 500;

pub(super) fn routes() -> Routes {
    let subscriptions = Routes::new()
        .routes(routes!(list_subscriptions))
        .routes(routes!(put_subscription, remove_subscription));
    subscriptions
        .routes(routes!(list_events))
        .routes(routes!(republish))
        .routes(routes!(discard_event))
}

/// Subscriptions, with what they have taken
#[utoipa::path(get, path = "/subscriptions", responses((status = OK, body = List<Subscription>)))]
async fn list_subscriptions(mut database: Database) -> Answer<List<Subscription>> {
    Ok(Json(database.subscriptions().await?.into()))
}

/// Add a subscription, or overwrite the one of that name
#[utoipa::path(put, path = "/subscriptions/{name}", request_body = SubscriptionInput, responses((status = OK, body = Subscription)))]
async fn put_subscription(
    State(console): State<Console>,
    Name(name): Name,
    signature: Signature,
    mut database: Database,
    Input(input): Input<SubscriptionInput>,
) -> Answer<Subscription> {
    let input = SubscriptionInput { name: named(&name, &input.name)?, ..input };
    Ok(Json(
        database.put_subscription(&input, console.options.broker.as_ref(), &signature).await?.0,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RemovalQuery {
    /// Remove it even if events wait in its queue, which are then lost.
    #[serde(default)]
    force: bool,
}

/// Delete a subscription and its queue
#[utoipa::path(delete, path = "/subscriptions/{name}", params(Params<RemovalQuery>), responses((status = NO_CONTENT)))]
async fn remove_subscription(
    State(console): State<Console>,
    Name(name): Name,
    Params(query): Params<RemovalQuery>,
    signature: Signature,
    mut database: Database,
) -> Done {
    let broker = console.options.broker.as_ref();
    if !query.force
        && let Some(loss) = database.loss_of_removing(&name, broker).await?
    {
        let message = format!("force: {loss}");
        return Err(Failure::new(StatusCode::CONFLICT, "conflict", message));
    }
    database.remove_subscription(&name, broker, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// 500 events: those that are stuck or wait, and then the latest that were published
#[utoipa::path(get, path = "/events", responses((status = OK, body = List<Event>)))]
async fn list_events(mut database: Database) -> Answer<List<Event>> {
    Ok(Json(database.events(MAX_EVENTS).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RepublishRequest {
    /// A time, a date (UTC) or a duration ago.
    #[serde(deserialize_with = "fields::past_time")]
    #[schema(value_type = String, example = "2h")]
    since: Option<DateTime<Utc>>,
    /// Now by default.
    #[serde(default, deserialize_with = "fields::past_time")]
    #[schema(value_type = Option<String>)]
    until: Option<DateTime<Utc>>,
    /// Only those with exactly this topic.
    #[serde(default, deserialize_with = "fields::remark")]
    topic: Option<String>,
    #[serde(default)]
    dry_run: bool,
    /// That of a dry run, to take nothing that has come since.
    #[serde(default, deserialize_with = "fields::past_time")]
    as_of: Option<DateTime<Utc>>,
}

#[derive(Serialize, ToSchema)]
struct RepublishAnswer {
    dry_run: bool,
    as_of: DateTime<Utc>,
    /// The period, as it was understood.
    since: DateTime<Utc>,
    until: DateTime<Utc>,
    count: u64,
    republished: u64,
}

/// Send retained events again, to all subscribers
#[utoipa::path(post, path = "/events/republish", request_body = RepublishRequest, responses((status = OK, body = RepublishAnswer)))]
async fn republish(
    signature: Signature,
    mut database: Database,
    Input(request): Input<RepublishRequest>,
) -> Answer<RepublishAnswer> {
    let RepublishRequest { since, until, topic, dry_run, as_of } = request;
    let since = since.ok_or(Failure::invalid("since: say when the period begins"))?;
    let events = database.retained(since, until.into_iter().chain(as_of).min(), topic).await?;
    let (since, until) = events.period();
    let republished =
        if dry_run { 0 } else { database.republish(&events, &signature, |_| ()).await? };
    Ok(Json(RepublishAnswer {
        dry_run,
        as_of: until,
        since,
        until,
        count: events.count,
        republished,
    }))
}

/// Give up an event that has not been published
#[utoipa::path(delete, path = "/events/{id}", responses((status = NO_CONTENT)))]
async fn discard_event(Id(id): Id, signature: Signature, mut database: Database) -> Done {
    database.discard_event(id, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}
