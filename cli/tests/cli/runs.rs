//! Shards, the task that follows them, manual runs and backfills.

use anyhow::Result;
use postrider_testbed::{Bed, Signal, eventually};
use serde_json::json;

use crate::*;

async fn until_run(bed: &Bed, run: &Value, state: &str) -> Result<Value> {
    let show = format!("schedules runs --id {}", run["id"].as_str().unwrap_or_default());
    eventually(&format!("a run to be {state}"), async || {
        Ok(json(bed, &show).await?["state"] == state)
    })
    .await?;
    json(bed, &show).await
}

async fn named_worker(bed: &Bed, name: &str, handler: &str) -> Result<Process> {
    start(postrider(bed, &format!("work --name {name} --lease 3s --handler")).arg(handler)).await
}

#[tokio::test]
async fn each_shard_retries_alone_and_the_follower_runs_once_after_a_replay() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, tempfile::TempDir::new()?);
    let facts = "$POSTRIDER_KIND $POSTRIDER_SHARD/$POSTRIDER_SHARDS $POSTRIDER_PARAMETER $POSTRIDER_WINDOW_START $POSTRIDER_WINDOW_END";
    let record = format!("echo {facts} $(cat) >>{}/seen", folder.path().display());
    let mut work = postrider(&bed, "work --handler");
    work.arg(format!("part={record}; test $POSTRIDER_PARAMETER$POSTRIDER_ATTEMPT != usd1"))
        .arg(format!("sum={record}"));
    let _fleet = (relay(&bed).await?, start(work.env("POSTRIDER_SHARD", "inherited")).await?);
    let add = "schedules add s --cron @yearly --kind part --payload 1.50 --parameters eur,usd --then sum --max-attempts 1";
    postrider(&bed, add).text().await?;

    let run = json(&bed, "schedules run s").await?;
    let failed = until_run(&bed, &run, "failed").await?;
    assert_eq!(pluck(&failed["tasks"], "state"), json!(["succeeded", "dead"]));
    assert_eq!(json(&bed, "schedules list").await?[0]["last_success"], Value::Null);
    postrider(&bed, "dead replay --schedule s --yes").text().await?;
    bed.until_succeeded(3).await?;

    let succeeded = until_run(&bed, &run, "succeeded").await?;
    assert_eq!(pluck(&succeeded["tasks"], "kind"), json!(["part", "part", "sum"]));
    assert_eq!(pluck(&succeeded["tasks"][1]["attempts"], "outcome"), json!(["dead", "succeeded"]));
    assert_eq!(
        json(&bed, "schedules list").await?[0]["last_success"]["window_end"],
        run["window_end"]
    );
    let mut seen: Vec<_> =
        std::fs::read_to_string(folder.path().join("seen"))?.lines().map(str::to_owned).collect();
    seen.sort();
    let rest = format!(
        "{} {} 1.50",
        run["window_start"].as_str().unwrap(),
        run["window_end"].as_str().unwrap()
    );
    assert_eq!(
        seen,
        ["part 0/2 eur", "part 1/2 usd", "part 1/2 usd", "sum /"]
            .map(|start| format!("{start} {rest}"))
    );
    Ok(())
}

#[tokio::test]
async fn shards_spread_over_workers_and_move_when_one_dies() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut doomed) =
        (relay(&bed).await?, named_worker(&bed, "doomed", "k=sleep 600").await?);
    let _survivor = named_worker(&bed, "survivor", "k=true").await?;
    let broker = bed.broker().await?;
    eventually("two consumers", async || Ok(broker.consumers("queue.default").await? == 2)).await?;
    bed.set_bundle("default", 1).await?;
    postrider(&bed, "schedules add s --cron @yearly --kind k --shards 8").text().await?;
    let run = json(&bed, "schedules run s").await?;
    bed.until_count("(select distinct worker from postrider.attempts) workers", 2).await?;
    doomed.end(Signal::KILL).await?;
    until_run(&bed, &run, "succeeded").await?;
    assert_eq!(
        bed.count("postrider.attempts where outcome = 'succeeded' and worker = 'survivor'").await?,
        8
    );
    Ok(())
}

#[tokio::test]
async fn a_run_on_every_worker_reaches_each_once_and_retries_where_it_failed() -> Result<()> {
    let bed = Bed::new().await?;
    postrider(&bed, "schedules add s --cron @yearly --kind k --every-worker").text().await?;
    assert_eq!(json(&bed, "schedules run s").await?["reason"], "no_worker");
    let named = |name| named_worker(&bed, name, "k=test $POSTRIDER_ATTEMPT = 2");
    let (_a, _b, mut c, _other) = tokio::try_join!(
        named("a"),
        named("b"),
        named("c"),
        named_worker(&bed, "d", "other=true")
    )?;

    let run = json(&bed, "schedules run s").await?;
    c.end(Signal::TERM).await?;
    let _relay = relay(&bed).await?;
    let tasks = &until_run(&bed, &run, "cancelled").await?["tasks"];
    assert_eq!(pluck(tasks, "state"), json!(["succeeded", "succeeded", "skipped"]));
    assert_eq!(
        [0, 1].map(|shard| pluck(&tasks[shard]["attempts"], "worker")),
        [json!(["a", "a"]), json!(["b", "b"])]
    );
    until_run(&bed, &json(&bed, "schedules run s").await?, "succeeded").await.map(drop)
}

#[tokio::test]
async fn an_instant_that_finds_no_worker_leaves_its_period_to_the_next() -> Result<()> {
    let bed = Bed::new().await?;
    postrider(&bed, "schedules add s --kind k --every-worker --cron")
        .arg("* * * * * ?")
        .text()
        .await?;
    let _relay = relay(&bed).await?;
    eventually("two skips", async || {
        Ok(bed.count("postrider._run where reason = 'no_worker'").await? >= 2)
    })
    .await?;
    let _worker = named_worker(&bed, "a", "k=true").await?;
    eventually("a task", async || Ok(bed.count("postrider.tasks").await? > 0)).await?;
    let covers = "select (select min(window_start) from postrider.tasks) = min(window_start) from postrider._run";
    assert!(bed.get::<bool>(covers).await?);
    Ok(())
}

#[tokio::test]
async fn a_backfill_is_not_replaced_and_does_not_starve_instants_that_wait() -> Result<()> {
    let bed = Bed::new().await?;
    for policy in ["replace", "wait"] {
        let add = format!("schedules add {policy} --kind {policy} --overlap {policy} --cron");
        postrider(&bed, &add).arg("* * * * * ?").text().await?;
        postrider(&bed, &format!("schedules backfill {policy} --since 10m --yes")).text().await?;
    }
    let _fleet = fleet(&bed, "wait=sleep 0.3").await?;
    let reached =
        async |runs: &str| Ok(bed.count(format!("postrider._run where {runs}")).await? >= 2);
    eventually("live runs", async || {
        reached("schedule = 'wait' and cause = 'timetable' and state = 'succeeded'").await
    })
    .await?;
    eventually("replaced runs", async || reached("state = 'cancelled'").await).await?;
    assert_eq!(
        bed.count("postrider._run where state = 'cancelled' and cause <> 'timetable'").await?,
        0
    );
    Ok(())
}

#[tokio::test]
async fn a_run_on_a_named_worker_runs_only_there_and_says_so_if_it_is_gone() -> Result<()> {
    let bed = Bed::new().await?;
    let (_a, mut b) =
        tokio::try_join!(named_worker(&bed, "a", "k=true"), named_worker(&bed, "b", "k=true"))?;
    let _relay = relay(&bed).await?;
    postrider(&bed, "schedules add s --cron @yearly --kind k --shards 6").text().await?;
    postrider(&bed, "schedules run s --worker z").fails(1, r#"no live worker named "z""#).await?;
    for limit in ["unset k", "set k --global-concurrency 2"] {
        postrider(&bed, &format!("kinds {limit}")).text().await?;
        until_run(&bed, &json(&bed, "schedules run s --worker b").await?, "succeeded").await?;
    }
    assert_eq!(
        bed.column::<String>("select distinct worker from postrider.attempts").await?,
        ["b"]
    );

    postrider(&bed, "kinds pause k").text().await?;
    let run = json(&bed, "schedules run s --worker b").await?;
    b.end(Signal::KILL).await?;
    let error = until_run(&bed, &run, "failed").await?["tasks"][0]["last_error"].to_string();
    assert!(error.contains("worker b is gone"), "{error}");
    postrider(&bed, "dead discard --yes").text().await?;
    until_run(&bed, &run, "cancelled").await.map(drop)
}

#[tokio::test]
async fn a_backfill_runs_past_windows_and_one_at_a_time_unless_they_may_overlap() -> Result<()> {
    let bed = Bed::new().await?;
    let backfill =
        |name| format!("schedules backfill {name} --since 2025-03-29T12:00Z --until 2025-03-31");
    for policy in ["allow", "wait"] {
        postrider(
            &bed,
            &format!("schedules add {policy} --cron @daily --tz Europe/Berlin --kind k --overlap {policy}"),
        )
        .text()
        .await?;
        assert_eq!(json(&bed, &(backfill(policy) + " --dry-run")).await?["count"], 3);
        postrider(&bed, &backfill(policy)).fails(2, "--yes").await?;
        postrider(&bed, &(backfill(policy) + " --yes")).text().await?;
    }
    assert_eq!(bed.count("postrider.tasks").await?, 4);
    let _fleet = fleet(&bed, "k=true").await?;
    bed.until_succeeded(6).await?;
    let ends = json!(["2025-03-31T22:00:00Z", "2025-03-30T22:00:00Z", "2025-03-29T23:00:00Z"]);
    assert_eq!(pluck(&json(&bed, "schedules runs wait").await?, "window_end"), ends);
    let begun_early = "postrider.tasks a, postrider.tasks b
        where a.schedule = 'wait' and b.schedule = 'wait' and a.window_end = b.window_start and b.created_at < a.finished_at";
    assert_eq!(bed.count(begun_early).await?, 0);
    postrider(&bed, "schedules backfill wait --since 1980-01-01 --yes")
        .fails(2, "at most 10000 windows")
        .await
        .map(drop)
}
