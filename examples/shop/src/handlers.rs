//! The worker's side. What a handler writes through `ctx.tx()` commits once.

use postrider_producer::{TaskRef, Uuid, cancel};
use postrider_worker::{TaskContext, TaskError};

use crate::{
    provider::Provider,
    tasks::{ChargeOrder, CloseOrder, FlagOrder},
};

pub(crate) struct Shop {
    pub(crate) provider: Provider,
}

pub(crate) async fn charge_order(
    task: ChargeOrder,
    ctx: &mut TaskContext<Shop>,
) -> Result<Uuid, TaskError> {
    let (shop, idempotency_key) = (ctx.state(), ctx.task_id());
    let tx = ctx.tx().await?;
    // The lock keeps the order from being closed while its card is charged.
    let open = sqlx::query_scalar(
        "select card from shop.orders where id = $1 and state = 'open' for update",
    );
    let card: Option<String> = open.bind(task.order_id).fetch_optional(&mut *tx).await?;
    let card = card.ok_or_else(|| TaskError::skip("the order is no longer open"))?;

    // This call may be repeated. The task's id stays the same, so the provider charges once.
    let charged = shop.provider.charge(&card, idempotency_key).await;
    let charge_id = charged.map_err(|error| TaskError::retry(error).code("provider"))?;

    let pay =
        sqlx::query("update shop.orders set state = 'paid', needs_attention = false where id = $1");
    pay.bind(task.order_id).execute(&mut *tx).await?;
    cancel(tx, TaskRef::key::<CloseOrder>(task.order_id)).await?;
    Ok(charge_id)
}

pub(crate) async fn close_order(
    task: CloseOrder,
    ctx: &mut TaskContext<Shop>,
) -> Result<(), TaskError> {
    let close = sqlx::query(
        "with closed as (update shop.orders set state = 'closed' where id = $1 and state = 'open' returning item)
        update shop.stock set available = available + 1 where item = (select item from closed)",
    );
    match close.bind(task.order_id).execute(ctx.tx().await?).await?.rows_affected() {
        0 => Err(TaskError::skip("already paid")),
        _ => Ok(()),
    }
}

pub(crate) async fn flag_order(
    task: FlagOrder,
    ctx: &mut TaskContext<Shop>,
) -> Result<(), TaskError> {
    let flag = sqlx::query(
        "update shop.orders set needs_attention = true where id = $1 and state = 'open'",
    );
    flag.bind(task.order_id).execute(ctx.tx().await?).await?;
    Ok(())
}
