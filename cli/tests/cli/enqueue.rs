//! `enqueue`, with one task and with a file.

use std::fs;

use anyhow::Result;
use postrider_testbed::{Bed, Stack};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::*;

#[tokio::test]
async fn flags_reach_the_task_and_a_duplicate_says_so() -> Result<()> {
    let bed = Bed::new().await?;
    let flags =
        "--queue orders --delay 30m --key 7 --max-attempts 5 --correlation-id r9 --expires-in 1h";
    let id = enqueue(&bed, &format!(r#"order.close {{"total":12345678901234567890.10}} {flags}"#))
        .await?;
    let stored = "select concat_ws(' ', kind, payload, queue, key, max_attempts, correlation_id,
        date_trunc('minute', scheduled_at - created_at + '1s'), date_trunc('minute', expires_at - created_at + '1s'))
        from postrider.tasks";
    let expected =
        r#"order.close {"total": 12345678901234567890.10} orders 7 5 r9 00:30:00 01:00:00"#;
    assert_eq!(bed.get::<String>(stored).await?, expected);

    let again = json(&bed, "enqueue order.close --key 7").await?;
    assert_eq!(again, json!({"id": id, "duplicate": true, "replaced": false}));
    Ok(())
}

#[tokio::test]
async fn a_file_is_enqueued_whole_or_not_at_all() -> Result<()> {
    let (bed, file) = (Bed::new().await?, NamedTempFile::new()?);
    let lines: String =
        (0..2500).map(|key| format!("{{\"kind\": \"k\", \"key\": \"{key}\"}}\r\n")).collect();
    for (bad_line, cause) in
        [("{\"kind\": \"a b\"}", "kind must be"), ("{\"kind\": ", ""), ("{\"knd\": \"k\"}", "knd")]
    {
        fs::write(&file, format!("{lines}{bad_line}"))?;
        let ran = postrider(&bed, "enqueue --file").arg(file.path()).fails(1, "line 2501").await?;
        assert!(
            ran.stderr.contains(cause) && ran.stderr.contains("nothing was enqueued"),
            "{ran:?}"
        );
        assert_eq!(bed.count("postrider.tasks").await?, 0);
    }
    fs::write(&file, format!("\u{FEFF}\r\n{lines}"))?;
    assert_eq!(
        json(&bed, &format!("enqueue --file {}", file.path().display())).await?,
        json!({"count": 2500, "duplicates": 0})
    );
    assert_eq!(bed.count("postrider.tasks").await?, 2500);
    Ok(())
}

#[tokio::test]
async fn commands_work_through_pgbouncer_and_migrate_takes_the_direct_url() -> Result<()> {
    let stack = Stack::start(&["postgres", "pgbouncer"]).await?;
    let bed = Bed::empty(stack.servers()?, None).await?;
    let pooled = stack.variable("PGBOUNCER_URL")?;
    let pooled =
        format!("{}{}?statement-cache-capacity=0", pooled.trim_end_matches("postrider"), bed.name);
    let pooled = |arguments| {
        let mut command = postrider(&bed, arguments);
        command
            .env("DATABASE_URL", &pooled)
            .env("POSTRIDER_DIRECT_DATABASE_URL", &bed.database_url);
        command
    };
    pooled("migrate").text().await?;
    let _fleet =
        (start(&mut pooled("relay")).await?, start(&mut pooled("work --handler k=false")).await?);
    bed.until_count("pg_stat_activity where query like 'LISTEN%'", 1).await?;
    for _ in 0..5 {
        pooled("enqueue k --max-attempts 1").text().await?;
    }
    bed.until_count("postrider.tasks where state = 'dead'", 5).await?;
    assert_eq!(pooled("dead list").text().await?.lines().count(), 6);
    pooled("dead replay --yes").text().await?;
    bed.until_count("postrider.attempts where outcome = 'dead'", 10).await
}

#[tokio::test]
async fn metadata_goes_from_flags_and_files_to_programs_filters_and_exports() -> Result<()> {
    let (bed, file) = (Bed::new().await?, NamedTempFile::new()?);
    let _fleet = fleet(&bed, "k=echo $POSTRIDER_METADATA >&2; exit 65").await?;
    let task = enqueue(&bed, "k --metadata request=r=1 --metadata region=eu").await?;
    enqueue(&bed, "k --metadata region=eu").await?;
    bed.until_count("postrider.tasks where state = 'dead'", 2).await?;

    let found = json(&bed, "tasks list --metadata region=eu --metadata request=r=1").await?;
    assert_eq!(pluck(&found, "last_error"), json!([r#"{"region":"eu","request":"r=1"}"#]));
    let shown = postrider(&bed, &format!("tasks show {task}")).text().await?;
    assert!(shown.contains("metadata      request=r=1"), "{shown}");
    postrider(&bed, "enqueue k --metadata region").fails(2, "NAME=VALUE").await?;

    fs::write(&file, postrider(&bed, "dead export --metadata request=r=1").text().await?)?;
    postrider(&bed, "enqueue --file").arg(file.path()).text().await?;
    assert_eq!(bed.count("postrider.tasks where metadata ->> 'request' = 'r=1'").await?, 2);
    fs::write(&file, r#"{"kind": "k", "metadata": {"n": 1}}"#)?;
    postrider(&bed, "enqueue --file").arg(file.path()).fails(1, "object of strings").await?;
    Ok(())
}
