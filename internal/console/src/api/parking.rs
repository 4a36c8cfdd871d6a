//! Messages that no relay or worker could read.

use axum::{Json, extract::State};
use postrider_admin::{
    audit::Signature,
    fields,
    parking::{Parking, Retried},
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Routes};
use crate::{
    request::{Database, Disclosure, Input, Params, WithPayload},
    state::Console,
};

/// Each is read from RabbitMQ whole.
const LISTED: u16 = 50;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_parked)).routes(routes!(retry_parked))
}

/// How many messages are parked, and the 50 oldest; they stay parked
#[utoipa::path(get, path = "/parking", params(Params<Disclosure>), responses((status = OK, body = Parking)))]
pub(crate) async fn list_parked(
    State(console): State<Console>,
    WithPayload(with_payload): WithPayload,
    mut database: Database,
) -> Answer<Parking> {
    Ok(Json(database.parked(console.broker()?, LISTED, with_payload).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RetryRequest {
    /// Only the events of this subscription.
    #[serde(default, deserialize_with = "fields::name")]
    subscription: Option<String>,
}

/// Send parked messages back to their queues; those that still cannot be read are parked again
#[utoipa::path(post, path = "/parking/retry", request_body = RetryRequest, responses((status = OK, body = Retried)))]
async fn retry_parked(
    State(console): State<Console>,
    signature: Signature,
    mut database: Database,
    Input(request): Input<RetryRequest>,
) -> Answer<Retried> {
    Ok(Json(
        database
            .retry_parked(console.broker()?, request.subscription.as_deref(), &signature)
            .await?,
    ))
}
