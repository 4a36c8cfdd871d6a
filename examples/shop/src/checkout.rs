//! The producer's side: an order and its tasks commit together, or not at all.

use std::time::Duration;

use anyhow::{Result, ensure};
use postrider_producer::NewTask;
use sqlx::PgPool;

use crate::tasks::{ChargeOrder, CloseOrder};

#[tracing::instrument(name = "POST /orders", skip_all, fields(item = item))]
pub(crate) async fn place_order(
    pool: &PgPool,
    item: &str,
    card: Option<&str>,
    pay_within: Duration,
) -> Result<i64> {
    let mut tx = pool.begin().await?;
    let insert =
        sqlx::query_scalar("insert into shop.orders (item, card) values ($1, $2) returning id");
    let order_id = insert.bind(item).bind(card).fetch_one(&mut *tx).await?;

    NewTask::new(&CloseOrder { order_id }).delay(pay_within).key(order_id).enqueue(&mut tx).await?;
    if card.is_some() {
        NewTask::new(&ChargeOrder { order_id }).key(order_id).enqueue(&mut tx).await?;
    }

    // Returning here rolls back the order and its tasks alike.
    let reserve = sqlx::query(
        "update shop.stock set available = available - 1 where item = $1 and available > 0",
    );
    ensure!(
        reserve.bind(item).execute(&mut *tx).await?.rows_affected() == 1,
        "the {item} is sold out"
    );
    tx.commit().await?;
    Ok(order_id)
}
