//! The pages. `maud` escapes all text that they are given.

mod audit;
mod chart;
mod dead;
mod erasure;
mod filters;
mod form;
mod kind;
mod layout;
mod limit_forms;
mod overview;
mod parked;
mod parts;
mod queues;
mod replay;
mod run;
mod schedule_form;
mod schedules;
mod standing;
mod subscriptions;
mod task;
mod tasks;
mod tenants;
mod workers;
mod workflow;

use axum::{Router, routing::get};

pub(crate) use self::layout::View;
use crate::state::Console;

pub(crate) fn routes() -> Router<Console> {
    Router::new()
        .route("/", get(overview::page))
        .route("/find", get(tasks::find))
        .route("/tasks", get(tasks::page))
        .route("/tasks/{id}", get(task::page))
        .route("/dead", get(dead::page))
        .route("/replays", get(replay::list))
        .route("/replays/{number}", get(replay::page))
        .route("/queues", get(queues::page))
        .route("/kinds", get(kind::open))
        .route("/kinds/{name}", get(kind::page))
        .route("/parked", get(parked::page))
        .route("/erasure", get(erasure::page))
        .route("/tenants", get(tenants::page))
        .route("/workers", get(workers::page))
        .route("/schedules", get(schedules::list))
        .route("/schedules/{name}", get(schedules::page))
        .route("/schedules/{name}/edit", get(schedule_form::edit))
        .route("/new-schedule", get(schedule_form::new))
        .route("/instants", get(schedule_form::instants))
        .route("/runs/{id}", get(run::page))
        .route("/subscriptions", get(subscriptions::page))
        .route("/audit", get(audit::page))
}
