//! The producer's side: an order and its tasks commit together, or not at all.

use std::time::Duration;

use anyhow::{Result, ensure};
use postrider_producer::{NewSignal, NewTask, Signalled, TaskRef};
use sqlx::PgPool;

use crate::tasks::{CARD_GIVEN, FulfilOrder};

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

    let order = FulfilOrder { order_id, card: card.map(str::to_owned), pay_within };
    NewTask::new(&order).key(order_id).enqueue(&mut tx).await?;

    // Returning here rolls back the order and its task alike.
    let in_stock =
        sqlx::query_scalar::<_, bool>("select available > 0 from shop.stock where item = $1");
    ensure!(in_stock.bind(item).fetch_one(&mut *tx).await?, "the {item} is sold out");
    tx.commit().await?;
    Ok(order_id)
}

#[tracing::instrument(name = "POST /orders/card", skip_all)]
pub(crate) async fn give_card(pool: &PgPool, order_id: i64, card: &str) -> Result<()> {
    let mut tx = pool.begin().await?;
    let note = sqlx::query("update shop.orders set card = $2 where id = $1");
    note.bind(order_id).bind(card).execute(&mut *tx).await?;
    let order = TaskRef::key::<FulfilOrder>(order_id);
    let answer = NewSignal::new(CARD_GIVEN, card).send(&mut tx, order).await?;
    ensure!(answer == Signalled::Sent, "order {order_id} is no longer open");
    Ok(tx.commit().await?)
}
