//! Takes payments and refunds, and announces each in the same transaction.

use anyhow::Result;
use postrider_producer::{Event, NewEvent};
use serde::Serialize;
use sqlx::PgPool;

#[derive(Serialize)]
struct Paid {
    order_id: i64,
    cents: i64,
}

impl Event for Paid {
    const TOPIC: &'static str = "shop.order.paid";
}

#[derive(Serialize)]
struct Refunded {
    order_id: i64,
}

impl Event for Refunded {
    const TOPIC: &'static str = "shop.order.refunded";
}

pub(crate) async fn run(pool: &PgPool) -> Result<()> {
    let table = "create table if not exists orders (id bigserial primary key, cents bigint, is_refunded boolean default false)";
    sqlx::query(table).execute(pool).await?;
    for cents in (1..=10).map(|count| count * 250) {
        let order_id = pay(pool, cents).await?;
        if cents % 1000 == 0 {
            refund(pool, order_id).await?;
        }
    }
    Ok(())
}

async fn pay(pool: &PgPool, cents: i64) -> Result<i64> {
    let mut tx = pool.begin().await?;
    let order =
        sqlx::query_scalar("insert into orders (cents) values ($1) returning id").bind(cents);
    let order_id = order.fetch_one(&mut *tx).await?;
    // With the order as their key, no subscriber sees a refund before its payment.
    NewEvent::new(&Paid { order_id, cents }).ordering_key(order_id).publish(&mut tx).await?;
    tx.commit().await?;
    Ok(order_id)
}

async fn refund(pool: &PgPool, order_id: i64) -> Result<()> {
    let mut tx = pool.begin().await?;
    sqlx::query("update orders set is_refunded = true where id = $1")
        .bind(order_id)
        .execute(&mut *tx)
        .await?;
    NewEvent::new(&Refunded { order_id }).ordering_key(order_id).publish(&mut tx).await?;
    Ok(tx.commit().await?)
}
