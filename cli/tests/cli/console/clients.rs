//! The console as a browser and a generator of requests meet it.

use serde_json::json;

use super::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><b id=injected>'\"&amp;";

#[tokio::test]
async fn an_operator_gets_through_an_incident_in_chromium_behind_a_tls_proxy_with_a_path_prefix()
-> Result<()> {
    let bed = Bed::new().await?;
    // It fails the first time, with its payload as the error.
    let _fleet = fleet(&bed, "charge=cat >&2; test $POSTRIDER_ATTEMPT -gt 1").await?;
    let mut command = postrider(&bed, "enqueue charge --max-attempts 1 --key");
    command.arg(MARKUP).arg(json!({ "note": MARKUP }).to_string()).text().await?;
    for _ in 0..2 {
        enqueue(&bed, "charge --max-attempts 1").await?;
    }
    bed.until_count("postrider.tasks where state = 'dead'", 3).await?;
    let web = Web::start(&bed, "--path-prefix ops/postrider/").await?;
    script(&bed, "browser", "console/incident.py")
        .args([&web.url, SECRET, PROGRAM, MARKUP])
        .text()
        .await?;

    bed.until_succeeded(3).await?;
    let corrected =
        "postrider.tasks where payload = '{\"amount\": 12345678901234567890.10}' and attempt = 2";
    assert_eq!(bed.count(corrected).await?, 1);
    assert!(json(&bed, "queues list").await?[0]["paused_at"].is_string());
    let schedule = &json(&bed, "schedules list").await?[0];
    assert_eq!(
        [&schedule["name"], &schedule["cron"], &schedule["tz"]],
        ["nightly", "30 3 * * *", "Europe/Berlin"]
    );
    let actions = json(&bed, "audit").await?;
    let expected =
        json!(["schedules edit", "schedules add", "queues pause", "dead replay", "dead replay"]);
    assert_eq!((pluck(&actions, "action"), &actions[2]["reason"]), (expected, &json!(MARKUP)));
    Ok(())
}

async fn browse(name: &str, has_broker: bool) -> Result<()> {
    let bed = Bed::new().await?;
    let mut command = Web::command(&bed, "");
    if !has_broker {
        command.env_remove("AMQP_URL");
    }
    let web = Web::of(&mut command).await?;
    script(&bed, "browser", &format!("console/{name}.py"))
        .args([&web.url, SECRET, PROGRAM])
        .text()
        .await
        .map(drop)
}

#[tokio::test]
async fn in_chromium_it_does_what_it_showed_once() -> Result<()> {
    browse("once", false).await
}

#[tokio::test]
async fn in_chromium_it_shows_what_is_true() -> Result<()> {
    browse("truth", true).await
}

#[tokio::test]
async fn in_chromium_it_is_easy_and_accessible() -> Result<()> {
    browse("ease", true).await
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_answer_that_the_document_rules_out() -> Result<()>
{
    let bed = Bed::new().await?;
    bed.add_dead("k", 20).await?;
    postrider(&bed, "schedules add 0 --cron @daily --kind k").text().await?;
    // Without a broker, since generated names would stay on the one that all tests share.
    let web = Web::of(Web::command(&bed, "").env_remove("AMQP_URL")).await?;
    let folder = tempfile::tempdir()?;
    let mut command = bed.command(STACK);
    command.current_dir(&folder).args(["python", "-m", "schemathesis.cli", "run"]);
    command.arg(format!("{}api/v1/openapi.json", web.url)).arg(format!("--auth=operator:{SECRET}"));
    let examples = std::env::var("POSTRIDER_TEST_EXAMPLES").unwrap_or("5".to_owned());
    command.args([
        "--seed=1",
        "--max-examples",
        &examples,
        "--phases=examples,fuzzing",
        "--request-timeout=60",
    ]);
    command
        .args(["--checks=not_a_server_error,response_schema_conformance,content_type_conformance"]);
    command.args(["--suppress-health-check=all", "--warnings=off"]).text().await?;
    assert!(bed.count("postrider._action").await? > 20 && !web.process.log().contains("ERROR"));
    Ok(())
}
