//! What a worker does before its first task, so that this task is as quick as the rest.

use std::time::Duration;

use futures_util::future::try_join_all;
use postrider_schema::internal::MAX_ERROR_BYTES;
use postrider_telemetry::internal::Outage;
use sqlx::PgPool;
use tokio::{runtime::Handle, task::JoinSet, time::timeout};

use crate::{TaskError, report::clean, settings::Settings, transaction::prepare_completion};

const POOL_DEADLINE: Duration = Duration::from_secs(10);
const HOOK_DEADLINE: Duration = Duration::from_secs(300);

/// Works on the handlers' runtime, to which the pool's connections must belong.
pub(crate) async fn warm_up(settings: &Settings, handlers: &Handle, starting: &mut Outage) {
    // The application may be using the whole pool, and a cold one only costs time.
    if let Err(problem) = finish(handlers, POOL_DEADLINE, open_pool(settings.pool.clone())).await {
        tracing::warn!("starting without warm connections in the pool: {problem}");
    }
    while let Some(hook) = &settings.warm_up
        && let Err(problem) = finish(handlers, HOOK_DEADLINE, hook()).await
    {
        let problem = clean(&problem, &*settings.redactor, MAX_ERROR_BYTES);
        starting.wait_after(None, format!("the warm-up failed: {problem}")).await;
    }
}

async fn finish(
    handlers: &Handle,
    deadline: Duration,
    step: impl Future<Output = Result<(), TaskError>> + Send + 'static,
) -> Result<(), String> {
    // A set, so that the step stops when this future is dropped.
    let mut running = JoinSet::new();
    running.spawn_on(step, handlers);
    match timeout(deadline, running.join_next()).await.ok().flatten() {
        Some(Ok(result)) => result.map_err(|error| error.to_string()),
        Some(Err(panic)) => Err(panic.to_string()),
        None => Err(format!("it took longer than {deadline:?}")),
    }
}

async fn open_pool(pool: PgPool) -> Result<(), TaskError> {
    let wanted = pool.options().get_min_connections().min(pool.options().get_max_connections());
    let mut connections = try_join_all((0..wanted).map(|_| pool.acquire())).await?;
    try_join_all(connections.iter_mut().map(|connection| prepare_completion(connection))).await?;
    Ok(())
}
