//! The example against real servers.

use anyhow::Result;
use postrider_testbed::{Bed, Process};

#[tokio::test]
async fn the_ledger_agrees_with_the_orders() -> Result<()> {
    let (orders, billing) = tokio::try_join!(Bed::new(), Bed::new())?;
    let start = |bed: &Bed, service| {
        Process::spawn(bed.command(env!("CARGO_BIN_EXE_services")).arg(service))
    };
    let subscriber = start(&billing, "billing")?;
    subscriber.logged("worker started").await?;
    let _publisher = start(&orders, "orders")?;
    billing.until_succeeded(12).await?;

    let owed: i64 =
        orders.get("select sum(cents)::bigint from orders where not is_refunded").await?;
    assert_eq!(
        (billing.get("select sum(cents)::bigint from ledger").await?, owed),
        (10_750_i64, 10_750)
    );
    assert_eq!(billing.count("postrider.attempts").await?, 12);
    Ok(())
}
