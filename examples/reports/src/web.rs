use std::time::Duration;

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    http::{StatusCode, header::LOCATION},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use postrider::{
    Client, NewTask, TaskFilter, TaskInfo, Uuid, WaitError,
    serde_json::{Value, json},
    shutdown_signal,
    sqlx::PgPool,
};
use tokio::net::TcpListener;

use crate::task::{BuildReport, Report};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Caller {
    tenant: String,
    request_id: String,
}

tokio::task_local! {
    static CALLER: Caller;
}

#[derive(Clone)]
struct App {
    pool: PgPool,
    tasks: Client,
}

pub(crate) async fn serve(pool: PgPool, address: &str) -> anyhow::Result<()> {
    let tasks = Client::new(pool.clone()).on_enqueue(|task| {
        let caller = CALLER.try_get()?;
        Ok(task.tenant(caller.tenant).metadata("request_id", caller.request_id))
    });
    let routes = Router::new()
        .route("/reports", get(list).post(build))
        .route("/reports/{id}", get(show).delete(cancel))
        .layer(middleware::from_fn(identify))
        .with_state(App { pool, tasks });
    let listener = TcpListener::bind(address).await?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).with_graceful_shutdown(shutdown_signal()).await?)
}

/// A real service would take the tenant from a session or a token.
async fn identify(request: Request, next: Next) -> Result<Response, StatusCode> {
    let caller = {
        let header = |name| Some(request.headers().get(name)?.to_str().ok()?.to_owned());
        let tenant = header("x-tenant").ok_or(StatusCode::UNAUTHORIZED)?;
        Caller { tenant, request_id: header("x-request-id").unwrap_or_default() }
    };
    Ok(CALLER.scope(caller, next.run(request)).await)
}

async fn build(
    State(app): State<App>,
    Json(order): Json<BuildReport>,
) -> Result<Response, StatusCode> {
    let mut tx = app.pool.begin().await.map_err(internal)?;
    let id = app.tasks.enqueue(&mut tx, NewTask::new(&order)).await.map_err(internal)?.id;
    tx.commit().await.map_err(internal)?;

    Ok(match app.tasks.wait::<Report>(id, PATIENCE).await {
        Ok(report) => Json(report).into_response(),
        Err(WaitError::TimedOut) => {
            (StatusCode::ACCEPTED, [(LOCATION, format!("/reports/{id}"))]).into_response()
        }
        Err(WaitError::Failed(task)) => {
            (StatusCode::UNPROCESSABLE_ENTITY, Json(summary(&task))).into_response()
        }
        Err(error) => return Err(internal(error)),
    })
}

async fn list(State(app): State<App>) -> Result<Json<Value>, StatusCode> {
    let own = TaskFilter::of::<BuildReport>().tenant(CALLER.get().tenant);
    Ok(Json(app.tasks.list(&own).await.map_err(internal)?.iter().map(summary).collect()))
}

async fn show(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Value>, StatusCode> {
    let mut task = summary(&own_task(&app, id).await?);
    task["report"] = json!(app.tasks.result::<Report>(id).await.map_err(internal)?);
    Ok(Json(task))
}

async fn cancel(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Value>, StatusCode> {
    app.tasks.cancel(own_task(&app, id).await?.id).await.map_err(internal)?;
    Ok(Json(summary(&own_task(&app, id).await?)))
}

async fn own_task(app: &App, id: Uuid) -> Result<TaskInfo, StatusCode> {
    let task = app.tasks.find(id).await.map_err(internal)?;
    task.filter(|task| task.tenant == Some(CALLER.get().tenant)).ok_or(StatusCode::NOT_FOUND)
}

fn summary(task: &TaskInfo) -> Value {
    json!({ "id": task.id, "state": task.state.to_string(), "error": task.error })
}

fn internal(error: impl std::fmt::Display) -> StatusCode {
    tracing::error!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}
