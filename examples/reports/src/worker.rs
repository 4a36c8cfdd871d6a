use postrider::{
    AttemptEnd, Handled, Middleware, Next, TaskContext, TaskError, Worker, shutdown_signal,
    sqlx::{self, PgConnection, PgPool},
};

use crate::task::{BuildReport, Report};

tokio::task_local! {
    static REQUEST_ID: String;
}

/// Gives each handler the surroundings of the request that enqueued its task.
struct AsRequested;

impl<S: Send + Sync> Middleware<S> for AsRequested {
    async fn around(&self, task: &TaskContext<S>, next: Next<'_>) -> Result<Handled, TaskError> {
        let request_id = task.metadata().get("request_id").cloned().unwrap_or_default();
        REQUEST_ID.scope(request_id, next.run()).await
    }

    async fn on_begin(
        &self,
        task: &TaskContext<S>,
        tx: &mut PgConnection,
    ) -> Result<(), sqlx::Error> {
        let set_tenant = sqlx::query("select set_config('app.tenant', $1, true)");
        set_tenant.bind(task.tenant().unwrap_or_default()).execute(tx).await.map(drop)
    }

    fn on_end(&self, task: &TaskContext<S>, end: &AttemptEnd) {
        if end.outcome == "dead" {
            // An error tracker's call goes here.
            tracing::error!(tenant = task.tenant(), error = end.error, "a report has failed");
        }
    }
}

async fn build(task: BuildReport, ctx: &mut TaskContext<()>) -> Result<Report, TaskError> {
    // The table's policy leaves only this tenant's rows.
    let sum = sqlx::query_scalar("select sum(cents)::bigint from sales where region = $1");
    let cents: Option<i64> = sum.bind(task.region).fetch_one(ctx.tx().await?).await?;
    let cents = cents.ok_or_else(|| TaskError::permanent("nothing was sold there"))?;
    Ok(Report { cents, request_id: REQUEST_ID.get() })
}

pub(crate) async fn run(pool: PgPool, amqp_url: &str) -> anyhow::Result<()> {
    let worker = Worker::builder(pool, amqp_url, ()).middleware(AsRequested).handle(build);
    Ok(worker.declare_kinds().build()?.run(shutdown_signal()).await?)
}
