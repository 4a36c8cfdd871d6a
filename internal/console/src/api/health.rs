//! How things stand, and who has done what.

use std::time::Duration;

use axum::{Json, extract::State};

use postrider_admin::{
    audit::{Action, ActionFilter},
    doctor::Finding,
    fields,
    history::{History, Period},
    status::Status,
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Routes};
use crate::{
    request::{Database, List, Name, Paging, Params},
    snapshot::WINDOW,
    state::Console,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(doctor))
        .routes(routes!(status))
        .routes(routes!(history))
        .routes(routes!(audit))
}

/// What is wrong, and what to do
#[utoipa::path(get, path = "/doctor", responses((status = OK, body = List<Finding>)))]
async fn doctor(
    State(Console { options, .. }): State<Console>,
    mut database: Database,
) -> Answer<List<Finding>> {
    Ok(Json(database.examine(options.broker.as_ref(), &options.patience).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StatusQuery {
    /// How far back rates and delays reach; 1m by default.
    #[serde(default, deserialize_with = "fields::duration")]
    #[schema(value_type = Option<String>, example = "5m")]
    window: Option<Duration>,
}

/// The backlog, delays and time to drain of each queue and kind
#[utoipa::path(get, path = "/status", params(Params<StatusQuery>), responses((status = OK, body = List<Status>)))]
async fn status(
    Params(query): Params<StatusQuery>,
    mut database: Database,
) -> Answer<List<Status>> {
    Ok(Json(database.status(query.window.unwrap_or(WINDOW)).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct HistoryQuery {
    #[serde(default)]
    period: Period,
}

/// A queue's throughput and waits over the last hour or day
#[utoipa::path(get, path = "/queues/{name}/history", params(Params<HistoryQuery>), responses((status = OK, body = History)))]
async fn history(
    Name(queue): Name,
    Params(query): Params<HistoryQuery>,
    mut database: Database,
) -> Answer<History> {
    Ok(Json(database.history(&queue, query.period).await?))
}

/// What operators have done, newest first
#[utoipa::path(get, path = "/audit", params(Params<ActionFilter>, Params<Paging>), responses((status = OK, body = List<Action>)))]
pub(crate) async fn audit(
    Params(query): Params<ActionFilter>,
    paging: Paging,
    mut database: Database,
) -> Answer<List<Action>> {
    Ok(Json(
        paging
            .page(database.actions(paging.after()?, &query, paging.to_fetch()).await?, |action| {
                action.id
            }),
    ))
}
