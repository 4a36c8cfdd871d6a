use std::time::Duration;

use axum::{Json, extract::State, http::StatusCode};
use postrider_admin::{
    audit::Signature,
    enqueue::Written,
    fields,
    filter::Filter,
    outcome::{Outcome, outcome},
    task_input::TaskInput,
    tasks::{Page, Task},
    timeline::Timeline,
    workflows::{SignalInput, Signalled},
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Routes};
use crate::{
    failure::Failure,
    request::{Database, Disclosure, Id, Input, List, Matching, Paging, Params, WithPayload},
    state::Console,
};

/// Payloads and results have up to 1 MiB each.
const MAX_WITH_PAYLOAD: u32 = 50;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tasks, enqueue))
        .routes(routes!(show_task))
        .routes(routes!(show_outcome))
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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// How long to wait for the task to end, up to a minute. By default the answer comes at once.
    #[serde(default, deserialize_with = "fields::duration")]
    #[schema(value_type = Option<String>, example = "1s")]
    wait: Option<Duration>,
}

/// Wait for a task to end
#[utoipa::path(get, path = "/tasks/{id}/outcome", params(Params<Wait>, Params<Disclosure>), responses((status = OK, body = Outcome)))]
async fn show_outcome(
    State(console): State<Console>,
    Id(id): Id,
    WithPayload(with_result): WithPayload,
    Params(Wait { wait }): Params<Wait>,
) -> Answer<Outcome> {
    let wait = wait.unwrap_or_default();
    if wait > LONGEST_WAIT {
        return Err(Failure::invalid("wait: at most a minute; ask again for longer"));
    }
    let _permit = console.waits.try_acquire().map_err(|_| {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, "busy", "too many requests wait for tasks")
    })?;
    Ok(Json(outcome(&console.client, id, wait, with_result).await?))
}

/// Enqueue a task
#[utoipa::path(post, path = "/tasks", request_body = TaskInput, responses((status = OK, body = Written)))]
async fn enqueue(
    signature: Signature,
    mut database: Database,
    Input(task): Input<TaskInput>,
) -> Answer<Written> {
    Ok(Json(database.enqueue_signed(&task, &signature).await?))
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
