//! The JSON API. Each handler's comment is its summary in the OpenAPI document.

mod answer;
mod bulk;
pub(crate) mod dead;
mod document;
mod events;
mod flow;
pub(crate) mod health;
pub(crate) mod parking;
pub(crate) mod schedules;
pub(crate) mod tasks;
pub(crate) mod tenants;
mod workers;

use axum::{Json, Router, routing::get};

use self::answer::Routes;
use crate::state::Console;

pub(crate) fn routes(prefix: &str) -> Router<Console> {
    let groups = [
        health::routes,
        tasks::routes,
        bulk::routes,
        dead::routes,
        flow::routes,
        tenants::routes,
        workers::routes,
        schedules::routes,
        events::routes,
        parking::routes,
    ];
    let mut operations = Routes::new();
    for group in groups {
        operations = operations.merge(group());
    }
    let (routes, document) = Routes::new().nest("/api/v1", operations).split_for_parts();
    routes.route("/api/v1/openapi.json", get(Json(document::complete(document, prefix))))
}
