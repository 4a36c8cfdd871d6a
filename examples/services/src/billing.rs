//! Keeps a ledger of what the orders service announces.

use anyhow::Result;
use postrider_worker::{Subscription, Task, TaskContext, TaskError, Worker, shutdown_signal};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

/// The part of the events that this service needs.
#[derive(Deserialize, Serialize)]
struct Book {
    order_id: i64,
    cents: Option<i64>,
}

impl Task for Book {
    const KIND: &'static str = "ledger.book";
}

pub(crate) async fn run(pool: PgPool, amqp_url: &str) -> Result<()> {
    sqlx::query("create table if not exists ledger (order_id bigint, cents bigint not null)")
        .execute(&pool)
        .await?;
    let worker =
        Worker::builder(pool, amqp_url, ())
            .handle(book)
            .subscribe(Subscription::new::<Book>("ledger", "shop.order.*"));
    Ok(worker.build()?.run(shutdown_signal()).await?)
}

/// The ledger needs no unique constraint: a repeated event makes no second task.
async fn book(event: Book, ctx: &mut TaskContext<()>) -> Result<(), TaskError> {
    let entry = match ctx.origin().map(|origin| origin.topic.as_str()) {
        Some("shop.order.paid") => {
            sqlx::query("insert into ledger values ($1, $2)").bind(event.order_id).bind(event.cents)
        }
        Some("shop.order.refunded") => {
            sqlx::query("insert into ledger select $1, -sum(cents) from ledger where order_id = $1")
                .bind(event.order_id)
        }
        _ => return Err(TaskError::skip("no money has moved")),
    };
    entry.execute(ctx.tx().await?).await?;
    Ok(())
}
