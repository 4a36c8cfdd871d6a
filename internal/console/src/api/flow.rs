//! Pauses and limits of queues, kinds, and limits that several kinds share.

use std::time::Duration;

use axum::{Json, extract::State, http::StatusCode};
use postrider_admin::{
    audit::Signature,
    fields,
    kind_defaults::KindDefaults,
    limits::{Changes, Limit, Scope},
    queues::Queue,
    values,
};
use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Done, Routes};
use crate::{
    failure::Failure,
    request::{Database, Input, List, Name},
    state::Console,
};

pub(super) fn routes() -> Routes {
    [
        routes!(list_queues),
        routes!(change_queue, remove_queue),
        routes!(pause_queue),
        routes!(resume_queue),
        routes!(list_kinds),
        routes!(change_kind),
        routes!(set_kind_defaults),
        routes!(pause_kind),
        routes!(resume_kind),
        routes!(list_limits),
        routes!(change_limit, remove_limit),
        routes!(pause_limit),
        routes!(resume_limit),
    ]
    .into_iter()
    .fold(Routes::new(), Routes::routes)
}

fn up_to<'de, const MAX: i32, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Option<i32>>, D::Error> {
    fields::between::<1, MAX, _>(input).map(Some)
}

fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<f64>>, D::Error> {
    fields::rate(input).map(Some)
}

fn length<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<Duration>>, D::Error> {
    fields::duration(input).map(Some)
}

/// serde cannot refuse unknown fields beside flattened ones.
macro_rules! settings {
    ($name:ident { $($own_fields:tt)* }) => {
        /// A setting that is left out stays as it is, and null puts a number or a rate back to its
        /// default.
        #[derive(Default, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        struct $name {
            /// The most tasks that run at once, in the whole fleet.
            #[serde(deserialize_with = "up_to::<100_000, _>")]
            global_concurrency: Option<Option<i32>>,
            /// The most tasks that start, in the whole fleet.
            #[serde(deserialize_with = "rate")]
            #[schema(value_type = Option<String>, example = "50/s")]
            rate: Option<Option<f64>>,
            /// How many may start at once after a lull.
            #[serde(deserialize_with = "up_to::<1_000_000, _>")]
            burst: Option<Option<i32>>,
            /// The most tasks of one tenant that run at once, in the whole fleet.
            #[serde(deserialize_with = "up_to::<100_000, _>")]
            tenant_concurrency: Option<Option<i32>>,
            /// The most tasks of one tenant that start, in the whole fleet.
            #[serde(deserialize_with = "rate")]
            #[schema(value_type = Option<String>, example = "5/s")]
            tenant_rate: Option<Option<f64>>,
            /// Set those two for this tenant alone. Null then means what holds for the others.
            #[serde(deserialize_with = "fields::tenant")]
            tenant: Option<String>,
            $($own_fields)*
        }

        impl $name {
            fn limits(&self) -> Changes {
                Changes::default()
                    .with("concurrency", self.global_concurrency)
                    .with("rate", self.rate)
                    .clearing("burst", self.rate == Some(None))
                    .with("burst", self.burst)
                    .with("tenant_concurrency", self.tenant_concurrency)
                    .with("tenant_rate", self.tenant_rate)
                    .with("tenant", self.tenant.clone())
            }
        }
    };
}

settings!(QueueSettings {
    /// The slots of each worker, in place of what its code says.
    #[serde(deserialize_with = "up_to::<100_000, _>")]
    worker_concurrency: Option<Option<i32>>,
    /// The most tasks in one RabbitMQ message. By default, relays go by the workers' pace.
    #[serde(deserialize_with = "up_to::<1000, _>")]
    bundle: Option<Option<i32>>,
    /// Refuse enqueues while this many tasks have come due and are unfinished.
    #[serde(deserialize_with = "up_to::<{ i32::MAX }, _>")]
    max_backlog: Option<Option<i32>>,
    /// Let kinds that have run quickly go ahead of slow ones.
    shortest_first: Option<bool>,
    announce_dead: Option<bool>,
});
settings!(KindSettings {
    breaker: Option<bool>,
    dead_holds_key: Option<bool>,
    announce_dead: Option<bool>,
    /// How long its finished tasks stay. By default, as long as relays keep all others.
    #[serde(deserialize_with = "length")]
    #[schema(value_type = Option<String>, example = "1h")]
    retention: Option<Option<Duration>>,
    /// How long its dead tasks stay. By default, for good.
    #[serde(deserialize_with = "length")]
    #[schema(value_type = Option<String>, example = "30d")]
    dead_retention: Option<Option<Duration>>,
    /// Drop a task's payload as it succeeds.
    drop_payload: Option<bool>,
});
settings!(LimitSettings {
    /// All the kinds that share it.
    kinds: Option<Vec<String>>,
});

fn expect_some(changes: Changes) -> Result<Changes, Failure> {
    Some(changes)
        .filter(|changes| !changes.is_empty())
        .ok_or(Failure::invalid("name a setting to change"))
}

async fn limits(scope: Scope, mut database: Database) -> Answer<List<Limit>> {
    let mut limits = database.limits().await?;
    limits.retain(|limit| limit.scope == scope);
    Ok(Json(limits.into()))
}

async fn change(
    scope: Scope,
    name: &str,
    verb: &str,
    changes: Changes,
    signature: &Signature,
    mut database: Database,
) -> Done {
    database.change_limit(scope, name, verb, &expect_some(changes)?, signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The queues that have had a worker or a setting
#[utoipa::path(get, path = "/queues", responses((status = OK, body = List<Queue>)))]
async fn list_queues(mut database: Database) -> Answer<List<Queue>> {
    Ok(Json(database.queues().await?.into()))
}

/// Change a queue's settings
#[utoipa::path(patch, path = "/queues/{name}", request_body = QueueSettings, responses((status = NO_CONTENT)))]
async fn change_queue(
    Name(name): Name,
    signature: Signature,
    mut database: Database,
    Input(new): Input<QueueSettings>,
) -> Done {
    let changes =
        new.limits().with("worker_concurrency", new.worker_concurrency).with("bundle", new.bundle);
    let changes = changes
        .with("max_backlog", new.max_backlog)
        .with("shortest_first", new.shortest_first)
        .with("announces_dead", new.announce_dead);
    database.change_queue(&name, "set", &expect_some(changes)?, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a queue that has no unfinished task and no worker
#[utoipa::path(delete, path = "/queues/{name}", responses((status = NO_CONTENT)))]
async fn remove_queue(
    State(console): State<Console>,
    Name(name): Name,
    signature: Signature,
    mut database: Database,
) -> Done {
    database.remove_queue(&name, console.broker()?, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Start no more of a queue's tasks
#[utoipa::path(post, path = "/queues/{name}/pause", responses((status = NO_CONTENT)))]
async fn pause_queue(Name(name): Name, signature: Signature, mut database: Database) -> Done {
    database.set_paused(&name, true, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let a queue's tasks start again
#[utoipa::path(post, path = "/queues/{name}/resume", responses((status = NO_CONTENT)))]
async fn resume_queue(Name(name): Name, signature: Signature, mut database: Database) -> Done {
    database.set_paused(&name, false, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The kinds that have a setting
#[utoipa::path(get, path = "/kinds", responses((status = OK, body = List<Limit>)))]
async fn list_kinds(database: Database) -> Answer<List<Limit>> {
    limits(Scope::Kind, database).await
}

/// Replace what a kind's tasks get where an enqueue gives nothing
#[utoipa::path(put, path = "/kinds/{name}/defaults", request_body = KindDefaults, responses((status = NO_CONTENT)))]
async fn set_kind_defaults(
    Name(name): Name,
    signature: Signature,
    database: Database,
    Input(defaults): Input<KindDefaults>,
) -> Done {
    let changes = Changes::default().with("defaults", Some(defaults.to_stored()?));
    change(Scope::Kind, &name, "set", changes, &signature, database).await
}

/// Change a kind's settings
#[utoipa::path(patch, path = "/kinds/{name}", request_body = KindSettings, responses((status = NO_CONTENT)))]
async fn change_kind(
    Name(name): Name,
    signature: Signature,
    database: Database,
    Input(new): Input<KindSettings>,
) -> Done {
    let changes = new
        .limits()
        .with("has_breaker", new.breaker)
        .with("dead_holds_key", new.dead_holds_key)
        .with_length("retention", new.retention)
        .with_length("dead_retention", new.dead_retention)
        .with("drops_payload", new.drop_payload);
    change(
        Scope::Kind,
        &name,
        "set",
        changes.with("announces_dead", new.announce_dead),
        &signature,
        database,
    )
    .await
}

/// Start no more of a kind's tasks
#[utoipa::path(post, path = "/kinds/{name}/pause", responses((status = NO_CONTENT)))]
async fn pause_kind(Name(name): Name, signature: Signature, database: Database) -> Done {
    change(Scope::Kind, &name, "pause", Changes::pausing(true), &signature, database).await
}

/// Let a kind's tasks start again
#[utoipa::path(post, path = "/kinds/{name}/resume", responses((status = NO_CONTENT)))]
async fn resume_kind(Name(name): Name, signature: Signature, database: Database) -> Done {
    change(Scope::Kind, &name, "resume", Changes::pausing(false), &signature, database).await
}

/// The limits that several kinds share
#[utoipa::path(get, path = "/limits", responses((status = OK, body = List<Limit>)))]
async fn list_limits(database: Database) -> Answer<List<Limit>> {
    limits(Scope::Limit, database).await
}

/// Make or change a shared limit
#[utoipa::path(patch, path = "/limits/{name}", request_body = LimitSettings, responses((status = NO_CONTENT)))]
async fn change_limit(
    Name(name): Name,
    signature: Signature,
    database: Database,
    Input(new): Input<LimitSettings>,
) -> Done {
    let kinds = new
        .kinds
        .as_ref()
        .map(|kinds| kinds.iter().map(|kind| values::name(kind)).collect::<Result<Vec<_>, _>>());
    let kinds =
        kinds.transpose().map_err(|problem| Failure::invalid(format!("kinds: {problem}")))?;
    change(Scope::Limit, &name, "set", new.limits().with("kinds", kinds), &signature, database)
        .await
}

/// Start no more of a limit's tasks
#[utoipa::path(post, path = "/limits/{name}/pause", responses((status = NO_CONTENT)))]
async fn pause_limit(Name(name): Name, signature: Signature, database: Database) -> Done {
    change(Scope::Limit, &name, "pause", Changes::pausing(true), &signature, database).await
}

/// Let a limit's tasks start again
#[utoipa::path(post, path = "/limits/{name}/resume", responses((status = NO_CONTENT)))]
async fn resume_limit(Name(name): Name, signature: Signature, database: Database) -> Done {
    change(Scope::Limit, &name, "resume", Changes::pausing(false), &signature, database).await
}

/// Remove a shared limit
#[utoipa::path(delete, path = "/limits/{name}", responses((status = NO_CONTENT)))]
async fn remove_limit(Name(name): Name, signature: Signature, database: Database) -> Done {
    let no_kinds = Changes::default().with("kinds", Some(Vec::<String>::new()));
    change(Scope::Limit, &name, "unset", no_kinds, &signature, database).await
}
