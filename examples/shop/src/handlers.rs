//! The worker's side. What a step or a handler writes through its transaction commits once.

use postrider_producer::{NewTask, Uuid};
use postrider_worker::{TaskContext, TaskError};

use crate::{
    provider::Provider,
    tasks::{CARD_GIVEN, FlagOrder, FulfilOrder, Refund, ReleaseStock},
};

const RESERVE: &str = "
    with opened as (update shop.orders set state = 'open' where id = $1 returning item)
    update shop.stock set available = available - 1 where item = (select item from opened)";
const RELEASE: &str = "
    with closed as (update shop.orders set state = 'closed' where id = $1 returning item)
    update shop.stock set available = available + 1 where item = (select item from closed)";

pub(crate) struct Shop {
    pub(crate) provider: Provider,
}

/// After a wait, a retry or a crash it runs again from the top, and skips the steps it has saved.
pub(crate) async fn fulfil(
    order: FulfilOrder,
    ctx: &mut TaskContext<Shop>,
) -> Result<Uuid, TaskError> {
    let order_id = order.order_id;
    ctx.step("reserve", async |step| {
        step.undo_if_committed(NewTask::new(&ReleaseStock { order_id }));
        sqlx::query(RESERVE).bind(order_id).execute(step.tx().await?).await?;
        Ok(())
    })
    .await?;

    let card = match order.card {
        Some(card) => card,
        None => ctx.wait_for::<String>(CARD_GIVEN, order.pay_within).await.ok_or_else(|| {
            TaskError::permanent("the customer gave no card in time").code("unpaid")
        })?,
    };

    let charge_id = ctx
        .step("charge", async |step| {
            // The call may be repeated, and may succeed without our learning of it.
            let charge_key = step.idempotency_key();
            step.undo(NewTask::new(&Refund { charge_key })).await;
            let charged = step.state().provider.charge(&card, charge_key).await;
            charged.map_err(|error| TaskError::retry(error).code("provider"))
        })
        .await?;

    let pay =
        sqlx::query("update shop.orders set state = 'paid', needs_attention = false where id = $1");
    pay.bind(order_id).execute(ctx.tx().await?).await?;
    Ok(charge_id)
}

pub(crate) async fn release_stock(
    task: ReleaseStock,
    ctx: &mut TaskContext<Shop>,
) -> Result<(), TaskError> {
    sqlx::query(RELEASE).bind(task.order_id).execute(ctx.tx().await?).await?;
    Ok(())
}

pub(crate) async fn refund(task: Refund, ctx: &mut TaskContext<Shop>) -> Result<(), TaskError> {
    match ctx.state().provider.refund(task.charge_key).await? {
        true => Ok(()),
        false => Err(TaskError::skip("nothing was charged")),
    }
}

pub(crate) async fn flag_order(
    task: FlagOrder,
    ctx: &mut TaskContext<Shop>,
) -> Result<(), TaskError> {
    let flag = sqlx::query(
        "update shop.orders set needs_attention = true where id = $1 and state <> 'paid'",
    );
    flag.bind(task.order_id).execute(ctx.tx().await?).await?;
    Ok(())
}
