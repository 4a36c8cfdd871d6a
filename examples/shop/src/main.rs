//! A small shop on Postrider. Copy `tasks`, `checkout` and `handlers`; the rest is the demo's.

mod checkout;
mod handlers;
mod provider;
mod story;
mod tasks;

use std::{env, net::SocketAddr};

use anyhow::{Context, Result};
use clap::Parser;
use postrider_worker::{Queue, Worker, shutdown_signal};
use sqlx::PgPool;

use crate::{
    handlers::{Shop, flag_order, fulfil, refund, release_stock},
    provider::Provider,
};

/// A small shop on Postrider. It needs DATABASE_URL and AMQP_URL.
#[derive(Parser)]
enum Command {
    /// Run the shop's tasks
    Worker {
        /// Serve /metrics, /healthz and /readyz here
        #[arg(long, default_value = "127.0.0.1:0")]
        listen: SocketAddr,
    },
    /// Place five orders, and wait until two are undone
    Order,
    /// End the outage at the provider
    Repair,
    /// Wait for the replayed order, and check the books
    Check,
}

#[tokio::main]
async fn main() -> Result<()> {
    let command = Command::parse();
    let _telemetry = postrider_telemetry::init(if let Command::Worker { .. } = command {
        "shop-worker"
    } else {
        "shop"
    })?;
    let database_url = env::var("DATABASE_URL").context("set DATABASE_URL")?;
    let pool = PgPool::connect(&database_url).await?;
    sqlx::raw_sql(include_str!("../schema.sql")).execute(&pool).await?;
    let provider = Provider { records: PgPool::connect_lazy(&database_url)? };

    match command {
        Command::Worker { listen } => {
            Worker::builder(pool, env::var("AMQP_URL").context("set AMQP_URL")?, Shop { provider })
                .handle(fulfil)
                .handle(release_stock)
                .handle(refund)
                .handle(flag_order)
                .queue(Queue::new("payments").concurrency(4))
                .queue(Queue::new("orders").concurrency(4))
                .listen(listen)
                .build()?
                .run(shutdown_signal())
                .await?;
        }
        Command::Order => story::place_orders(&pool, &provider).await?,
        Command::Repair => provider.end_outages().await?,
        Command::Check => story::check(&pool).await?,
    }
    Ok(())
}
