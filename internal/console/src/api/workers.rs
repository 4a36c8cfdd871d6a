//! Workers and hosts. Their names can hold any character, so they travel in bodies rather than
//! paths.

use axum::{Json, http::StatusCode};
use postrider_admin::{
    audit::Signature,
    values,
    workers::{BlockedHost, Worker},
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Done, Routes};
use crate::{
    failure::Failure,
    request::{Database, Input, List},
};

pub(super) fn routes() -> Routes {
    let workers = Routes::new()
        .routes(routes!(list_workers))
        .routes(routes!(drain_worker))
        .routes(routes!(resume_worker));
    workers
        .routes(routes!(list_blocked_hosts))
        .routes(routes!(block_host))
        .routes(routes!(unblock_host))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// A worker's name; or a host's name or address, or a network such as 10.0.3.0/24.
    name: String,
}

impl Named {
    fn checked(&self) -> Result<String, Failure> {
        values::remark(&self.name).map_err(|problem| Failure::invalid(format!("name: {problem}")))
    }
}

/// The workers, with their load
#[utoipa::path(get, path = "/workers", responses((status = OK, body = List<Worker>)))]
async fn list_workers(mut database: Database) -> Answer<List<Worker>> {
    Ok(Json(database.workers().await?.into()))
}

/// The blocked hosts
#[utoipa::path(get, path = "/workers/blocked", responses((status = OK, body = List<BlockedHost>)))]
async fn list_blocked_hosts(mut database: Database) -> Answer<List<BlockedHost>> {
    Ok(Json(database.blocked_hosts().await?.into()))
}

/// Have a worker finish its tasks and start no more
#[utoipa::path(post, path = "/workers/drain", request_body = Named, responses((status = NO_CONTENT)))]
async fn drain_worker(
    signature: Signature,
    mut database: Database,
    Input(named): Input<Named>,
) -> Done {
    database.set_drained(&named.checked()?, true, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let a drained worker start tasks again
#[utoipa::path(post, path = "/workers/resume", request_body = Named, responses((status = NO_CONTENT)))]
async fn resume_worker(
    signature: Signature,
    mut database: Database,
    Input(named): Input<Named>,
) -> Done {
    database.set_drained(&named.checked()?, false, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Drain all workers on a host, also those that start later
#[utoipa::path(post, path = "/workers/block", request_body = Named, responses((status = NO_CONTENT)))]
async fn block_host(
    signature: Signature,
    mut database: Database,
    Input(named): Input<Named>,
) -> Done {
    database.set_blocked(&named.checked()?, true, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Let a host's workers start tasks again
#[utoipa::path(post, path = "/workers/unblock", request_body = Named, responses((status = NO_CONTENT)))]
async fn unblock_host(
    signature: Signature,
    mut database: Database,
    Input(named): Input<Named>,
) -> Done {
    database.set_blocked(&named.checked()?, false, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}
