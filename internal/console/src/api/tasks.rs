use axum::{Json, extract::State};
use postrider_admin::{
    audit::Signature,
    filter::Filter,
    task_input::TaskInput,
    tasks::{Page, Task},
    timeline::Timeline,
    workflows::{SignalInput, Signalled},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::answer::{Answer, Routes};
use crate::{
    failure::Failure,
    request::{Database, Disclosure, Id, Input, List, Matching, Paging, Params, WithPayload},
    state::Console,
};

/// Payloads and results have up to 1 MiB each.
const MAX_WITH_PAYLOAD: u32 = 50;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tasks, enqueue))
        .routes(routes!(show_task))
        .routes(routes!(signal_task))
}

/// Find tasks, newest first
#[utoipa::path(get, path = "/tasks", params(Params<Filter>, Params<Paging>, Params<Disclosure>), responses((status = OK, body = List<Task>)))]
pub(crate) async fn list_tasks(
    Matching(filter): Matching,
    WithPayload(with_payload): WithPayload,
    paging: Paging,
    mut database: Database,
) -> Answer<List<Task>> {
    if with_payload && paging.limit() > MAX_WITH_PAYLOAD {
        return Err(Failure::invalid(format!(
            "limit: a page with payloads has at most {MAX_WITH_PAYLOAD} tasks"
        )));
    }
    let page = Page { after: paging.after()?, limit: paging.to_fetch(), with_payload };
    Ok(Json(paging.page(database.tasks(&filter, &page).await?, |task| task.id)))
}

/// A task with its attempts, by its own id or that of an attempt
#[utoipa::path(get, path = "/tasks/{id}", params(Params<Disclosure>), responses((status = OK, body = Timeline)))]
async fn show_task(
    State(console): State<Console>,
    Id(id): Id,
    WithPayload(with_payload): WithPayload,
    mut database: Database,
) -> Answer<Timeline> {
    Ok(Json(database.timeline(id, with_payload, console.options.jaeger_url.as_deref()).await?))
}

#[derive(Serialize, ToSchema)]
struct Enqueued {
    /// Of the new task, or of the one that holds its key.
    id: Uuid,
}

/// Enqueue a task
#[utoipa::path(post, path = "/tasks", request_body = TaskInput, responses((status = OK, body = Enqueued)))]
async fn enqueue(
    signature: Signature,
    mut database: Database,
    Input(task): Input<TaskInput>,
) -> Answer<Enqueued> {
    Ok(Json(Enqueued { id: database.enqueue_signed(&task, &signature).await? }))
}

/// Send a signal to a workflow
#[utoipa::path(post, path = "/tasks/{id}/signal", request_body = SignalInput, responses((status = OK, body = Signalled)))]
async fn signal_task(
    Id(id): Id,
    signature: Signature,
    mut database: Database,
    Input(signal): Input<SignalInput>,
) -> Answer<Signalled> {
    Ok(Json(database.signal(id, &signal, &signature).await?))
}
