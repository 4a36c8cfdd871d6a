//! Two services that share a broker, but neither a database nor any code. Start `services billing`,
//! and then `services orders`, each with a `DATABASE_URL` of its own.

mod billing;
mod orders;

use std::env;

use anyhow::{Result, bail};
use postrider_relay::{Relay, shutdown_signal};
use sqlx::PgPool;

#[tokio::main]
async fn main() -> Result<()> {
    let service = env::args().nth(1).unwrap_or_default();
    let _telemetry = postrider_telemetry::init(&service)?;
    let (pool, amqp_url) =
        (PgPool::connect(&env::var("DATABASE_URL")?).await?, env::var("AMQP_URL")?);
    postrider_producer::migrate(&pool).await?;

    // Each service has its own relay: one publishes events, and the other turns them into tasks.
    let relay = Relay::builder(pool.clone(), &amqp_url).build()?.run(shutdown_signal());
    let work = async {
        match service.as_str() {
            "orders" => orders::run(&pool).await,
            "billing" => billing::run(pool, &amqp_url).await,
            _ => bail!("name a service: orders or billing"),
        }
    };
    tokio::try_join!(async { Ok(relay.await?) }, work)?;
    Ok(())
}
