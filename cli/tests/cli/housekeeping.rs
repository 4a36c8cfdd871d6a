//! Removing queues, and what `doctor` and `migrate` do about a database in a bad state.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes};
use postrider_testbed::{Signal, Stack};
use tempfile::TempDir;

use crate::*;

async fn findings(bed: &Bed) -> Result<String> {
    Ok(postrider(bed, "doctor --json --max-transaction 1ms").run().await?.stdout)
}

#[tokio::test]
async fn only_an_empty_queue_without_a_worker_can_be_removed() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut worker) = fleet(&bed, "k=true").await?;
    postrider(&bed, "queues remove default").fails(1, "serves it").await?;
    worker.end(Signal::TERM).await?;
    enqueue(&bed, "k").await?;
    bed.until_published().await?;
    postrider(&bed, "queues remove default").fails(1, "1 unfinished").await?;
    assert_eq!(bed.broker().await?.waiting("queue.default").await?, 1);

    json(&bed, "tasks cancel --yes").await?;
    json(&bed, "queues remove default").await?;
    assert_eq!(
        (json(&bed, "queues list").await?, bed.count("postrider._shipment").await?),
        (serde_json::json!([]), 0)
    );
    assert!(bed.broker().await?.waiting("queue.default").await.is_err());
    postrider(&bed, "queues remove default").fails(1, "no queue named").await.map(drop)
}

#[tokio::test]
async fn doctor_names_what_is_wrong_with_the_database() -> Result<()> {
    let stack = Stack::start(&["postgres"]).await?;
    Bed::empty(stack.servers()?, None)
        .await?
        .run("alter system set max_prepared_transactions = 1")
        .await?;
    stack.run(&["stop", "postgres"]).await?;
    stack.run(&["up", "postgres"]).await?;
    let (bed, neighbour) = (Bed::on(stack.servers()?).await?, Bed::on(stack.servers()?).await?);

    bed.run("grant execute on all functions in schema postrider to public").await?;
    assert!(causes(&bed).await?.contains("public_functions"));
    json(&bed, "migrate").await?;
    assert_eq!(causes(&bed).await?, r#"["no_relay"]"#);

    let mut elsewhere = neighbour.pool.begin().await?;
    sqlx::query("insert into gate default values").execute(&mut *elsewhere).await?;
    bed.run("begin; insert into gate default values; prepare transaction 'forgotten'").await?;
    bed.run(format!("alter database {} set default_transaction_read_only = on", bed.name)).await?;
    let found = findings(&bed).await?;
    for text in [
        "database_read_only",
        "vacuum_held_back",
        "forgotten",
        &format!("in database {}", neighbour.name),
    ] {
        assert!(found.contains(text), "no {text} in {found}");
    }
    bed.run("rollback prepared 'forgotten'").await
}

#[tokio::test]
async fn an_ordering_key_with_one_task_is_not_hot_and_a_moving_outbox_is_not_stuck() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(
        "select postrider.enqueue('k', ordering_key => 'a'), postrider.enqueue('k');
        update postrider._live set available_at = now() - interval '1 hour';
        update postrider._outbox set deliver_at = now() - interval '1 hour';
        select postrider._relay_lives(gen_random_uuid(), 'r', now(), null);
        update postrider._relay set seen_at = now() + interval '1 hour'",
    )
    .await?;
    let found = causes(&bed).await?;
    assert!(found.contains("outbox_stuck") && !found.contains("hot_key"), "{found}");
    bed.run("select postrider._record_shipment('default', '1 minute', '{}', '{}')").await?;
    assert!(!causes(&bed).await?.contains("outbox_stuck"));
    Ok(())
}

#[tokio::test]
async fn a_step_larger_than_its_field_is_refused_but_a_stored_one_fires() -> Result<()> {
    let bed = Bed::new().await?;
    postrider(&bed, "schedules add s --kind k --cron")
        .arg("0 0/90 * * * ?")
        .fails(2, "@every 90m")
        .await?;
    for name in ["s", "bad"] {
        postrider(&bed, &format!("schedules add {name} --kind {name} --cron"))
            .arg("* * * * * ?")
            .text()
            .await?;
    }
    bed.run(r#"update postrider._schedule set definition = jsonb_set(definition, '{timing,cron}', '"* * * */40,* * ?"') where name = 's';
        alter table postrider._live add check (kind <> 'bad')"#).await?;
    let _relay = relay(&bed).await?;
    until_some(&bed, "postrider.tasks", 2).await?;
    let found = causes(&bed).await?;
    assert!(
        found.contains("schedule_misleading") && found.contains("schedule_unreadable"),
        "{found}"
    );
    Ok(())
}

#[tokio::test]
async fn a_file_that_would_store_too_many_dates_is_refused() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    let dates: Vec<_> = (0..1000).map(|year| format!("\"{}-01-01\"", 2030 + year % 100)).collect();
    let schedule = |number| {
        format!("[[schedule]]\nname = 's{number}'\ncron = '@daily'\nkind = 'k'\ncalendar = 'c'\n")
    };
    let (path, schedules) =
        (folder.path().join("many.toml"), (0..600).map(schedule).collect::<String>());
    std::fs::write(&path, format!("[calendars]\nc = [{}]\n{schedules}", dates.join(",")))?;
    postrider(&bed, "schedules apply").arg(path).fails(1, "500000 dates").await.map(drop)
}

#[tokio::test]
async fn a_replay_warns_of_follow_ups_and_accounts_for_every_task() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run("select postrider.enqueue('k', on_dead => 'refund', key => 'refunded')").await?;
    bed.run(Bed::finishing("dead", "kind = 'k'")).await?;
    bed.add_dead("k", 4).await?;
    assert!(
        postrider(&bed, "dead replay --dry-run")
            .text()
            .await?
            .contains("follow-up of 1 task has run")
    );

    let id = json(&bed, "dead replay --yes --detach --trial 1").await?["replay"]["id"].take();
    json(&bed, &format!("replays stop {id}")).await?;
    json(&bed, "dead discard --key 3 --yes").await?;
    let _fleet = fleet(&bed, "k=true").await?;
    json(&bed, &format!("replays resume {id}")).await?;
    bed.until_count("postrider._replay where state = 'finished'", 1).await?;
    let replay = &json(&bed, "replays list").await?[0];
    assert_eq!(
        ["total", "replayed", "succeeded", "skipped"].map(|name| replay[name].clone()),
        [5, 4, 4, 1]
    );
    Ok(())
}

#[tokio::test]
async fn a_command_says_how_it_has_read_a_time() -> Result<()> {
    let bed = Bed::new().await?;
    let ran = postrider(&bed, "enqueue k --scheduled-at").arg("2031-12-28 09:00").run().await?;
    assert!(ran.stderr.contains("Reading --scheduled-at as 2031-12-28"), "{ran:?}");
    enqueue(&bed, "k --scheduled-at 2h").await?;
    assert_eq!(bed.count("postrider.tasks where scheduled_at = '2031-12-28 09:00Z' or scheduled_at - now() between '1 hour' and '2 hours'").await?, 2);
    assert_eq!(
        json(&bed, "tasks list --since 2h --until now").await?.as_array().map(Vec::len),
        Some(2)
    );
    Ok(())
}

#[tokio::test]
async fn traces_go_over_grpc_and_an_unknown_exporter_only_warns() -> Result<()> {
    let (bed, listener) = (Bed::new().await?, tokio::net::TcpListener::bind("127.0.0.1:0").await?);
    let (endpoint, bodies) =
        (format!("http://{}", listener.local_addr()?), Arc::new(Mutex::new(Vec::new())));
    let kept = Arc::clone(&bodies);
    let export = async move |body: Bytes| {
        kept.lock().unwrap().extend(body);
        [("content-type", "application/grpc"), ("grpc-status", "0")]
    };
    let routes = Router::new().route(
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        axum::routing::post(export),
    );
    tokio::spawn(axum::serve(listener, routes).into_future());

    let mut traced = postrider(&bed, "relay");
    traced
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "50");
    let _relay = start(&mut traced).await?;
    bed.run(format!(
        "select postrider.enqueue('k', traceparent => '00-{0}{0}-{0}-01')",
        "1234567890abcdef"
    ))
    .await?;
    postrider_testbed::eventually("a span", async || {
        Ok(String::from_utf8_lossy(&bodies.lock().unwrap()).contains("publish default"))
    })
    .await?;

    let ran = postrider(&bed, "enqueue k").env("OTEL_TRACES_EXPORTER", "jaeger").run().await?;
    assert!(ran.status == Some(0) && ran.stderr.matches("WARN").count() == 1, "{ran:?}");
    Ok(())
}
