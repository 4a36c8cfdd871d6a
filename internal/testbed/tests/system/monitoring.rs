//! The shipped alert rules and dashboard, against real Prometheus.

use std::fs;

use anyhow::Result;
use postrider_testbed::{
    Bed, Stack, eventually,
    script::{Script, Step::*},
};
use serde_json::{Value, json};

use crate::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../compose/monitoring");

#[tokio::test]
async fn the_alert_rules_pass_their_tests() -> Result<()> {
    let stack = Stack::start(&["prometheus"]).await?;
    stack.run(&["promtool", "test", "rules", &format!("{FOLDER}/alerts.test.yml")]).await?;
    stack
        .run(&["promtool", "check", "config", "--syntax-only", &format!("{FOLDER}/prometheus.yml")])
        .await
        .map(drop)
}

#[tokio::test]
async fn every_query_of_the_dashboard_finds_data_and_alerts_name_real_metrics() -> Result<()> {
    let (bed, stack) = tokio::try_join!(Bed::new(), Stack::start(&["prometheus"]))?;
    let relay = start(&mut node(&bed, "relay --listen 127.0.0.1:0")).await?;
    let worker =
        worker(&bed, &format!("--listen 127.0.0.1:0 --schedule @daily --subscribe {}", bed.name))
            .await?;
    let targets = [relay.url().await?, worker.url().await?].map(|url| url.replace("http://", ""));
    fs::write(stack.path("prometheus-targets.json"), json!([{ "targets": targets }]).to_string())?;
    bed.enqueue(Script::of([Doom])).await?;

    let prometheus = stack.variable("PROMETHEUS_URL")?;
    let finds_numbers = async |query: &str| {
        // Rates and quantiles need work between two scrapes.
        bed.enqueue(Script::of([Fail("no".into())]).then([Write])).await?;
        let url =
            url::Url::parse_with_params(&format!("{prometheus}/api/v1/query"), [("query", query)])?;
        let answer: Value = serde_json::from_str(&get(url.into()).await?.1)?;
        anyhow::ensure!(answer["status"] == "success", "{answer}");
        Ok(answer["data"]["result"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|series| series["value"][1] != "NaN"))
    };

    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(format!("{FOLDER}/dashboard.json"))?)?;
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array());
    let queries: Vec<_> =
        targets.flatten().map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 15);
    for query in queries {
        let query =
            query.replace("$__rate_interval", "1m").replace("$queue", ".*").replace("$job", ".*");
        eventually(&query, async || finds_numbers(&query).await).await?;
    }

    let rules = fs::read_to_string(format!("{FOLDER}/alerts.yml"))?;
    let words =
        rules.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    for name in words.filter(|word| word.starts_with("postrider_")) {
        eventually(name, async || finds_numbers(name).await).await?;
    }
    Ok(())
}
