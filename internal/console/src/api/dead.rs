//! Why tasks have died, and how their replays go.

use axum::Json;
use postrider_admin::{
    audit::Signature,
    dead::{Cause, Grouping},
    filter::Filter,
    replay::{Guards, Replay},
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Routes};
use crate::request::{Database, Input, List, Matching, Number, Paging, Params, Shared};

const MAX_GROUPS: u32 = 500;

pub(super) fn routes() -> Routes {
    let replays = Routes::new().routes(routes!(list_replays)).routes(routes!(show_replay));
    replays.routes(routes!(stop_replay)).routes(routes!(resume_replay)).routes(routes!(summarise))
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct SummaryQuery {
    #[serde(default)]
    pub(crate) by: Grouping,
}

/// Dead tasks by their cause: the 500 largest groups
#[utoipa::path(get, path = "/dead/summary", params(Params<Filter>, Params<SummaryQuery>), responses((status = OK, body = List<Cause>)))]
async fn summarise(
    Matching(filter): Matching,
    Shared(query): Shared<SummaryQuery>,
    mut database: Database,
) -> Answer<List<Cause>> {
    Ok(Json(database.dead_summary(filter, query.by, None, MAX_GROUPS).await?.into()))
}

/// Replays, newest first
#[utoipa::path(get, path = "/replays", params(Params<Paging>), responses((status = OK, body = List<Replay>)))]
async fn list_replays(paging: Paging, mut database: Database) -> Answer<List<Replay>> {
    Ok(Json(
        paging
            .page(database.replays(paging.after()?, paging.to_fetch()).await?, |replay| replay.id),
    ))
}

/// A replay's progress
#[utoipa::path(get, path = "/replays/{number}", responses((status = OK, body = Replay)))]
async fn show_replay(Number(id): Number, mut database: Database) -> Answer<Replay> {
    Ok(Json(database.replay(id).await?))
}

/// Send no more of a replay's tasks
#[utoipa::path(post, path = "/replays/{number}/stop", responses((status = OK, body = Replay)))]
async fn stop_replay(
    Number(id): Number,
    signature: Signature,
    mut database: Database,
) -> Answer<Replay> {
    Ok(Json(database.stop_replay(id, &signature).await?))
}

/// Go on with a stopped or halted replay; guards not given stay as they were
#[utoipa::path(post, path = "/replays/{number}/resume", request_body = Guards, responses((status = OK, body = Replay)))]
async fn resume_replay(
    Number(id): Number,
    signature: Signature,
    mut database: Database,
    Input(guards): Input<Guards>,
) -> Answer<Replay> {
    Ok(Json(database.resume_replay(id, &guards, &signature).await?))
}
