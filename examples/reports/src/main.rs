//! A service with several tenants. `reports web` needs only a producer's rights, and
//! `reports worker` a worker's and those on `schema.sql`.

mod task;
mod web;
mod worker;

use std::env;

use postrider::sqlx::PgPool;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _telemetry = postrider::telemetry::init("reports")?;
    let pool = PgPool::connect(&env::var("DATABASE_URL")?).await?;
    match env::args().nth(1).as_deref() {
        Some("web") => web::serve(pool, &env::var("LISTEN")?).await,
        Some("worker") => worker::run(pool, &env::var("AMQP_URL")?).await,
        _ => anyhow::bail!("usage: reports web | reports worker"),
    }
}
