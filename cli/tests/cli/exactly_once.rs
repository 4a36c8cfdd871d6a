//! `postrider.complete`: a handler in another language commits with its task.

use std::time::Duration;

use anyhow::{Context, Result};
use postrider_testbed::eventually_within;

use crate::*;

const SECRET: &str = "whsec_YSBzZWNyZXQgb2YgdGhpcyB0ZXN0IGFsb25lLCAx";
const OLD_SECRET: &str = "whsec_YSBzZWNyZXQgb2YgdGhpcyB0ZXN0IGFsb25lLCAw";

#[tokio::test]
async fn a_python_handler_that_is_killed_and_frozen_books_each_task_once() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run("create table ledger (n integer, attempt integer)").await?;
    let handler =
        Process::spawn(script(&bed, "python", "ledger_handler.py").env("SECRET", SECRET))?;
    handler.logged(" ready").await?;
    let log = handler.log();
    let port =
        log.split_whitespace().find_map(|word| word.strip_prefix("port=")).context("no port")?;
    let work = |secrets: &str| {
        let mut work = postrider(&bed, "work --concurrency 8 --http-timeout 1s --handler");
        work.arg(format!("k=http://127.0.0.1:{port}/"))
            .env("POSTRIDER_HTTP_SIGNING_SECRET", secrets);
        work
    };
    work("whsec_c2hvcnQ=").fails(2, "signing secret").await?;
    let _fleet = (relay(&bed).await?, start(&mut work(&format!("{OLD_SECRET}, {SECRET}"))).await?);

    bed.run("select postrider.enqueue('k', jsonb_build_object('n', n), backoff_base => '50 ms') from generate_series(0, 999) n").await?;
    let succeeded = "postrider.tasks where state = 'succeeded' and result = payload -> 'n'";
    eventually_within(Duration::from_secs(240), "all tasks", async || {
        Ok(bed.count(succeeded).await? == 1000)
    })
    .await?;
    // A frozen handler has woken, and met the fence.
    handler.logged("is not running").await?;
    bed.until_count(
        "pg_stat_activity where datname = current_database() and query like 'insert into ledger%'",
        0,
    )
    .await?;
    assert_eq!(
        (bed.count("ledger").await?, bed.count("(select distinct n from ledger) d").await?),
        (1000, 1000)
    );
    // Those that were killed, or raised, before the commit ran again.
    assert_eq!(bed.count("ledger where n % 100 in (0, 1, 6, 7) and attempt > 1").await?, 40);
    // Those that were killed after it have succeeded all the same.
    assert!(bed.count("ledger where n % 100 = 2 and attempt = 1").await? > 0);
    Ok(())
}

#[tokio::test]
async fn only_a_running_attempt_completes_and_only_once() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=sleep 600").await?;
    let (task, cancelled) = (enqueue(&bed, "k").await?, enqueue(&bed, "k").await?);
    bed.until_count("postrider.tasks where state = 'running'", 2).await?;
    let complete = async |task, result: &str| {
        bed.run(format!("select postrider.complete(id, {result}) from postrider.attempts where task_id = '{task}'")).await
    };
    let says =
        |result: Result<()>, cause| result.is_err_and(|error| format!("{error:#}").contains(cause));
    assert!(says(complete(task, "to_jsonb(repeat('x', 2000000))").await, "result is larger"));
    complete(task, "'7'").await?;
    assert_eq!(
        bed.get::<String>(format!("select state || result from postrider.outcome('{task}')"))
            .await?,
        "succeeded7"
    );
    assert!(says(complete(task, "'8'").await, "is not running"));
    bed.run(format!("select postrider.cancel('{cancelled}', running => true)")).await?;
    assert!(says(complete(cancelled, "null").await, "is not running"));
    Ok(())
}
