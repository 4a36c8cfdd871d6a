//! What each released format stored, in both servers, opens whole and runs to its end.

use std::fs;

use anyhow::Result;
use postrider_testbed::{Bed, Servers, eventually};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::*;

const STATES: &str = "select string_agg(state || ' ' || n, ', ' order by state)
    from (select state, count(*) as n from postrider.tasks where schedule is null group by state) counts";

async fn open(format: &str) -> Result<Bed> {
    let folder = format!("{}/tests/stored/{format}", env!("CARGO_MANIFEST_DIR"));
    let bed = Bed::empty(Servers::shared()?, None).await?;
    // Not on the pool, since a dump changes its session's settings.
    let dump = sqlx::raw_sql(AssertSqlSafe(fs::read_to_string(format!("{folder}/database.sql"))?));
    dump.execute(&mut PgConnection::connect(&bed.database_url).await?).await?;
    script(&bed, "python", "../stored/stored.py").args(["load", &folder]).text().await?;
    assert_eq!(json(&bed, "migrate").await?["namespace"], format);
    Ok(bed)
}

#[tokio::test]
async fn format_1() -> Result<()> {
    let bed = open("format-1").await?;
    assert_eq!(
        bed.get::<String>(STATES).await?,
        "cancelled 1, dead 3, pending 10, running 1, skipped 1, succeeded 2"
    );
    assert!(postrider(&bed, "tasks list --key done --payload").text().await?.contains("19.90"));
    for holder in ["plain --key done", "plain --key far", "doomed --key 5"] {
        assert_eq!(json(&bed, &format!("enqueue {holder}")).await?["duplicate"], true, "{holder}");
    }

    // No relay runs yet, so only the stored tickets can start these.
    let handlers =
        "plain invoice doomed flaky slow ticketed shard summary".replace(' ', "=true ") + "=true";
    let _worker = start(&mut postrider(
        &bed,
        &format!("work --queue default --queue paused --handler {handlers}"),
    ))
    .await?;
    bed.until_count(
        "postrider.tasks where kind in ('ticketed', 'doomed') and state = 'succeeded'",
        6,
    )
    .await?;

    let _relay =
        start(&mut postrider(&bed, "relay --sweep-interval 200ms --retention 90y")).await?;
    assert!(pluck(&json(&bed, "queues list").await?, "paused_at")[1].is_string());
    postrider(&bed, "queues resume paused").text().await?;
    let end = "cancelled 1, dead 1, pending 1, skipped 1, succeeded 16";
    eventually(end, async || Ok(bed.get::<String>(STATES).await? == end)).await?;
    eventually("the replay", async || {
        Ok(json(&bed, "replays list").await?[0]["state"] == "finished")
    })
    .await?;
    bed.until_count(
        "postrider._run where cause = 'manual' and state = 'succeeded' and then_id is not null",
        1,
    )
    .await?;

    let ordered =
        "select kind from postrider.tasks where ordering_key = 'account' order by finished_at";
    assert_eq!(bed.column::<String>(ordered).await?, ["slow", "plain"]);
    let events =
        "select payload::text from postrider.tasks where topic = 'format-1.paid' order by id";
    assert_eq!(bed.column::<String>(events).await?, ["{}", "[19.90]", "{}"]);
    assert_eq!(json(&bed, "schedules list").await?[0]["tz"], "Europe/Berlin");
    assert_eq!(json(&bed, "parking list").await?, json!([]));
    Ok(())
}
