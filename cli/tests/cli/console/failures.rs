//! When a server is down or slow.

use postrider_testbed::{Mode, Proxy, eventually};
use serde_json::json;

use super::*;

#[tokio::test]
async fn it_says_which_server_is_down_and_recovers() -> Result<()> {
    let bed = Bed::new().await?;
    let (database, broker) =
        (Proxy::before(&bed.database_url).await?, Proxy::before(&bed.amqp_url).await?);
    database.set(Mode::BlackHole);
    broker.set(Mode::BlackHole);
    let web = Web::of(
        Web::command(&bed, "--query-timeout 3s")
            .env("DATABASE_URL", database.url())
            .env("AMQP_URL", broker.url()),
    )
    .await?;
    web.api("GET tasks", json!({})).refused(503, "database_unavailable").await?;
    let (status, page) = web.by("viewer", "GET queues").ask().await?;
    assert!(status == 503 && page.contains("PostgreSQL is not available"), "{page}");

    database.set(Mode::Pass);
    eventually("the finding", async || {
        Ok(web.by("viewer", "GET ").page().await?.contains("RabbitMQ cannot be used"))
    })
    .await
}

#[tokio::test]
async fn a_slow_query_is_ended_in_the_database_too() -> Result<()> {
    let bed = Bed::new().await?;
    let web = Web::start(&bed, "--query-timeout 1s").await?;
    let mut holder = bed.pool.begin().await?;
    sqlx::query("lock table postrider._finished").execute(&mut *holder).await?;
    web.api("GET tasks", json!({})).refused(504, "query_timeout").await?;
    assert_eq!(
        bed.count(
            "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
        )
        .await?,
        0
    );
    holder.rollback().await?;
    eventually("an answer", async || web.get("tasks").await.map(|_| true)).await
}
