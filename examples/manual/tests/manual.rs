//! Each example does what its page says.

use anyhow::Result;
use postrider_testbed::{Bed, Process};

const TABLES: &str = "
    create table orders (id bigint generated always as identity, state text, refunded_for text);
    create table parcels (order_id bigint);
    create table visits (page text);
    create table stock as select 'lamp' as item, 5 as available;
    create table exported (order_id bigint);
    create table invoices (order_id bigint, is_credit boolean);
    create table payments (account bigint, booked bigint, settled bigint, paid_at timestamptz);
    create table mismatches (account bigint, day timestamptz, cents bigint, primary key (account, day))";

fn example(bed: &Bed, name: &str) -> Result<Process> {
    Process::spawn(bed.command(env!("CARGO_BIN_EXE_manual")).arg(name))
}

/// A database with the examples' tables, and the example of a relay.
async fn set_up() -> Result<(Bed, Process)> {
    let bed = Bed::new().await?;
    bed.run(TABLES).await?;
    let relay = example(&bed, "relay")?;
    Ok((bed, relay))
}

#[tokio::test]
async fn an_order_is_shipped_refunded_and_kept_from_closing() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    let _workers = (example(&bed, "readme")?, example(&bed, "worker")?);
    bed.until_count("parcels where order_id = 1", 1).await?;
    bed.run(r#"select postrider.enqueue('order.refund', '{"order_id": 1}', 'payments')"#).await?;
    bed.until_count("orders where refunded_for = 'returned'", 1).await?;
    assert!(example(&bed, "produce")?.exit().await?.success());
    bed.until_count("postrider.tasks where kind = 'order.close' and state = 'cancelled'", 1).await
}

#[tokio::test]
async fn a_payment_gets_its_invoice() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    let _billing = example(&bed, "subscribe")?;
    bed.until_count("postrider._worker", 1).await?;
    assert!(example(&bed, "publish")?.exit().await?.success());
    bed.until_count("invoices where order_id = 1 and not is_credit", 1).await
}

#[tokio::test]
async fn the_shards_find_each_mismatch_once() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    let _worker = example(&bed, "shards")?;
    bed.until_count("postrider._schedule", 1).await?;
    bed.run(
        "insert into payments select n, 100, 100 - n % 2, '2020-01-01 12:00Z' from generate_series(1, 40) n;
        select postrider._request_runs('reconcile', 'manual', '{2020-01-01Z}', '{2020-01-02Z}', null)",
    )
    .await?;
    bed.until_count(
        "postrider.tasks where kind = 'ledger.report' and window_end = '2020-01-02Z'",
        1,
    )
    .await?;
    assert_eq!(bed.count("mismatches").await?, 20);
    Ok(())
}

#[tokio::test]
async fn a_visit_without_a_page_fails_alone() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    let _worker = example(&bed, "batches")?;
    bed.run(
        "select postrider.enqueue('visit.count', jsonb_build_object('page', repeat('/', n)))
        from generate_series(0, 9) n",
    )
    .await?;
    bed.until_succeeded(9).await?;
    bed.until_count("postrider.tasks where state = 'dead'", 1).await?;
    assert_eq!(bed.count("visits").await?, 9);
    Ok(())
}

#[tokio::test]
async fn one_order_gets_its_label_and_one_is_undone() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    let _worker = example(&bed, "workflow")?;
    bed.run(
        r#"select postrider.enqueue('order.fulfil', '{"item": "lamp"}', key => key)
        from unnest('{42, 43}'::text[]) key"#,
    )
    .await?;
    bed.until_count("stock where available = 3", 1).await?;
    bed.run(
        "select postrider.signal(kind => 'order.fulfil', key => '42', name => 'packed', payload => '7');
        select postrider.cancel(kind => 'order.fulfil', key => '43', running => true)",
    )
    .await?;
    bed.until_count(r#"postrider.tasks where key = '42' and result = '"label 7"'"#, 1).await?;
    bed.until_count("stock where available = 4", 1).await
}

#[tokio::test]
async fn an_export_copies_each_order_once() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    let _worker = example(&bed, "export")?;
    bed.run("insert into orders (state) select 'paid' from generate_series(1, 250)").await?;
    bed.run("select postrider.enqueue('orders.export')").await?;
    bed.until_succeeded(1).await?;
    assert_eq!(bed.count("exported").await?, 250);
    Ok(())
}

#[tokio::test]
async fn a_request_gets_its_tenants_report() -> Result<()> {
    let (bed, _relay) = set_up().await?;
    example(&bed, "service")?.logged("the report of acme").await
}
