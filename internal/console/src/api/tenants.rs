//! Tenants. A name may be any text, so it goes in the body rather than the path.

use axum::{Json, http::StatusCode};
use postrider_admin::{
    audit::Signature,
    limits::Changes,
    tenants::{Tenant, TenantQuery},
    values,
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Done, Routes};
use crate::{
    failure::Failure,
    request::{Database, Input, List, Paging, Params},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tenants))
        .routes(routes!(weigh_tenant))
        .routes(routes!(pause_tenant))
        .routes(routes!(resume_tenant))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NamedTenant {
    name: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TenantWeight {
    name: String,
    /// Its share against that of other tenants with waiting tasks, which have 1 unless set.
    weight: f64,
}

async fn change(
    name: &str,
    verb: &str,
    changes: Changes,
    signature: &Signature,
    mut database: Database,
) -> Done {
    let name =
        values::tenant(name).map_err(|problem| Failure::invalid(format!("name: {problem}")))?;
    database.change_tenant(&name, verb, &changes, signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The tenants with the largest backlog, wait or share of run time
#[utoipa::path(get, path = "/tenants", params(Params<TenantQuery>, Params<Paging>), responses((status = OK, body = List<Tenant>)))]
pub(crate) async fn list_tenants(
    Params(mut query): Params<TenantQuery>,
    paging: Paging,
    mut database: Database,
) -> Answer<List<Tenant>> {
    query.limit = Some(paging.limit() as i32);
    Ok(Json(database.tenants(&query).await?.into()))
}

/// Change a tenant's share of the workers' time
#[utoipa::path(post, path = "/tenants/set", request_body = TenantWeight, responses((status = NO_CONTENT)))]
async fn weigh_tenant(
    signature: Signature,
    database: Database,
    Input(new): Input<TenantWeight>,
) -> Done {
    let weight = values::weight(&new.weight.to_string())
        .map_err(|problem| Failure::invalid(format!("weight: {problem}")))?;
    change(&new.name, "set", Changes::default().with("weight", Some(weight)), &signature, database)
        .await
}

/// Start no more of a tenant's tasks
#[utoipa::path(post, path = "/tenants/pause", request_body = NamedTenant, responses((status = NO_CONTENT)))]
async fn pause_tenant(
    signature: Signature,
    database: Database,
    Input(tenant): Input<NamedTenant>,
) -> Done {
    change(&tenant.name, "pause", Changes::pausing(true), &signature, database).await
}

/// Let a tenant's tasks start again, after a pause or a hold
#[utoipa::path(post, path = "/tenants/resume", request_body = NamedTenant, responses((status = NO_CONTENT)))]
async fn resume_tenant(
    signature: Signature,
    database: Database,
    Input(tenant): Input<NamedTenant>,
) -> Done {
    change(&tenant.name, "resume", Changes::pausing(false), &signature, database).await
}
