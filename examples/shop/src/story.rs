//! The customers of `compose/demo`, and a check of what became of their orders.

use std::{env, time::Duration};

use anyhow::{Result, bail, ensure};
use sqlx::PgPool;
use tokio::time::{Instant, sleep};

use crate::{
    checkout::{give_card, place_order},
    provider::{FLAKY_CARD, Provider},
};

const HALF_AN_HOUR: Duration = Duration::from_secs(30 * 60);
const PATIENCE: Duration = Duration::from_secs(60);

/// The last four orders, oldest first: their state, their steps, and their failed attempts.
const LATEST: &str = "
    select o.id, format('%s%s: %s; %s failed', o.state, case when o.needs_attention then ' (flagged)' end,
        (select string_agg(s.name || ' ' || s.state, ', ' order by s.number)
            from postrider.steps s where s.task_id = t.id),
        (select count(*) from postrider.attempts a
            where a.task_id = t.id and a.outcome in ('retried', 'dead')))
    from (select * from shop.orders order by id desc limit 4) o
    join postrider.tasks t on t.kind = 'order.fulfil' and t.key = o.id::text order by o.id";

const PAID_LATER: &str = "paid: reserve succeeded, card succeeded, charge succeeded; 0 failed";
const PAID_AT_LAST: &str = "paid: reserve succeeded, charge succeeded; 2 failed";
const NEVER_PAID: &str = "closed (flagged): reserve undone, card timed_out; 1 failed";
const DEAD: &str = "closed (flagged): reserve undone, charge undone; 3 failed";
const REPLAYED: &str = "paid: reserve succeeded, charge succeeded; 3 failed";

pub(crate) async fn place_orders(pool: &PgPool, provider: &Provider) -> Result<()> {
    provider.begin_outage("foreign").await?;
    let first = place_order(pool, "kettle", None, HALF_AN_HOUR).await?;
    println!("order {first}: a kettle, with a card that comes later, as a signal");
    let customers = [
        ("a card whose charge times out twice", "kettle", Some(FLAKY_CARD), HALF_AN_HOUR),
        ("no card, and two seconds to pay", "kettle", None, Duration::from_secs(2)),
        ("a card whose bank is down", "kettle", Some("foreign"), HALF_AN_HOUR),
        ("a good card", "teapot", Some("good"), HALF_AN_HOUR),
    ];
    for (customer, item, card, pay_within) in customers {
        match place_order(pool, item, card, pay_within).await {
            Ok(order) => println!("order {order}: a {item}, with {customer}"),
            Err(refusal) => println!("no order: {refusal}, so its task rolls back"),
        }
    }
    give_card(pool, first, "good").await?;
    println!();
    await_orders(pool, [PAID_LATER, PAID_AT_LAST, NEVER_PAID, DEAD]).await
}

pub(crate) async fn check(pool: &PgPool) -> Result<()> {
    await_orders(pool, [PAID_LATER, PAID_AT_LAST, NEVER_PAID, REPLAYED]).await?;
    let books = sqlx::query_as(
        "select (select count(*) from shop.orders where state = 'paid'), (select count(charge_id) from shop.provider_calls),
            (select count(*) from postrider.tasks
                where kind = 'order.fulfil' and key not in (select id::text from shop.orders)),
            (select 1000 - available::bigint from shop.stock where item = 'kettle')",
    );
    let (paid, charges, orphans, taken): (i64, i64, i64, i64) = books.fetch_one(pool).await?;
    ensure!(
        paid == charges && paid == taken && orphans == 0,
        "{charges} charges and {taken} kettles for {paid} paid orders; {orphans} tasks with no order"
    );
    println!(
        "\nThe books balance: {charges} charges and {taken} kettles for {paid} paid orders, and no task without its order."
    );

    let Ok(jaeger) = env::var("POSTRIDER_JAEGER_URL") else {
        println!("There is no Jaeger here, so there are no traces to show.");
        return Ok(());
    };
    let traces = sqlx::query_as(
        "select format('order %s, %s, attempt %s', t.key, t.kind, a.number), a.trace_id
        from postrider.tasks t join postrider.attempts a on a.task_id = t.id
        where t.key in (select id::text from shop.orders order by id desc limit 4) and a.trace_id is not null
        order by t.created_at, a.started_at",
    );
    println!("\nEach attempt in Jaeger:");
    for (attempt, trace_id) in traces.fetch_all(pool).await? as Vec<(String, String)> {
        println!("  {attempt:36} {jaeger}/trace/{trace_id}");
    }
    Ok(())
}

async fn await_orders(pool: &PgPool, expected: [&str; 4]) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let orders: Vec<(i64, String)> = sqlx::query_as(LATEST).fetch_all(pool).await?;
        if orders.iter().map(|(_, story)| story).eq(expected) {
            orders.iter().for_each(|(order, story)| println!("order {order} is {story}"));
            return Ok(());
        } else if Instant::now() > deadline {
            bail!(
                "expected {expected:#?}, but the orders are {orders:#?}; are a relay and the worker running?"
            );
        }
        sleep(Duration::from_millis(100)).await;
    }
}
