//! `tasks` and `queues`.

use anyhow::Result;
use postrider_testbed::Bed;
use serde_json::json;

use crate::*;

#[tokio::test]
async fn lists_are_filtered_and_paged_and_show_payloads_only_on_request() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "charge=echo Card DECLINED >&2; exit 65").await?;
    let dead = enqueue(&bed, r#"charge "secret" --key a"#).await?;
    let second = enqueue(&bed, "mail --queue other --key a").await?;
    let third = enqueue(&bed, "mail --queue other --key it's").await?;
    bed.until_state(dead, "dead").await?;

    for (arguments, expected) in [
        ("tasks list", json!([third, second, dead])),
        ("tasks list --limit 2", json!([third, second])),
        (&format!("tasks list --after {second}"), json!([dead])),
        ("tasks list --kind mail --key a", json!([second])),
        ("tasks list --key it's --queue other --since 1h", json!([third])),
        ("tasks list --state DEAD --error declined", json!([dead])),
        ("tasks list --error %", json!([])),
        ("tasks list --error card_declined", json!([])),
        (r"tasks list --error c\ard", json!([])),
        ("tasks list --error EXIT_65:", json!([dead])),
        ("tasks list --until 2020-01-01", json!([])),
        (&format!("tasks list --id {dead} --id {third}"), json!([third, dead])),
        ("dead list --error exit_65", json!([dead])),
        ("dead list --kind mail", json!([])),
    ] {
        assert_eq!(pluck(&json(&bed, arguments).await?, "id"), expected, "{arguments}");
    }
    for arguments in ["tasks list", "dead list --json", &format!("tasks show {dead}")] {
        assert!(!postrider(&bed, arguments).text().await?.contains("secret"));
        assert!(postrider(&bed, arguments).arg("--payload").text().await?.contains("secret"));
    }
    Ok(())
}

#[tokio::test]
async fn a_replay_keeps_id_key_and_history_and_show_tells_it_all() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=test $POSTRIDER_ATTEMPT = 4").await?;
    let task = enqueue(&bed, "k --key 7 --max-attempts 2").await?;
    bed.until_state(task, "dead").await?;
    assert_eq!(json(&bed, "dead replay --dry-run").await?["count"], 1);
    postrider(&bed, "dead replay").fails(2, "--yes").await?;
    bed.until_state(task, "dead").await?;

    assert_eq!(json(&bed, "dead replay --yes").await?["replayed"], 1);
    bed.until_state(task, "succeeded").await?;
    let shown = json(&bed, &format!("tasks show {task}")).await?;
    assert_eq!(
        pluck(&shown["attempts"], "outcome"),
        json!(["retried", "dead", "retried", "succeeded"])
    );
    assert_eq!(shown["key"], "7");
    let attempt = shown["attempts"][1]["id"].as_str().unwrap();
    assert!(postrider(&bed, &format!("tasks show {attempt}")).text().await?.contains("replayed"));
    postrider(&bed, &format!("tasks show {}", uuid::Uuid::nil()))
        .fails(1, "no task or attempt")
        .await
        .map(drop)
}

#[tokio::test]
async fn stored_text_cannot_reach_a_terminal_as_escapes() -> Result<()> {
    let bed = Bed::new().await?;
    let hostile = "\u{1b}]0;owned\u{7}\u{9b}2J\r\u{202e}";
    let _relay = relay(&bed).await?;
    let handler = format!("k=printf 'postrider:log {hostile}x\\n{hostile}x' >&2; exit 65");
    let worker =
        start(postrider(&bed, "work --handler").args([&handler, "--name", hostile])).await?;
    let payload = json!(hostile).to_string();
    let flags = [&payload, "--key", hostile, "--correlation-id", hostile];
    let task = postrider(&bed, "enqueue k").args(flags).text().await?.trim().parse()?;
    bed.until_state(task, "dead").await?;

    postrider(&bed, "dead replay --yes --reason")
        .args([hostile, "--actor", hostile, "--key", hostile])
        .text()
        .await?;
    let doomed = "select postrider.enqueue('k') from generate_series(1, 10)";
    bed.run(doomed).await?;
    bed.until_count("postrider.attempts where outcome = 'dead'", 12).await?;
    bed.until_count("postrider._note", 12).await?;

    let mut outputs = vec![worker.log()];
    let lists = [
        "tasks list --payload",
        "dead list --payload",
        "dead summary",
        "dead export",
        "audit",
        "replays list",
    ];
    for command in lists.into_iter().chain(["doctor", &format!("tasks show {task} --payload")]) {
        for format in ["", "--json"] {
            outputs.push(postrider(&bed, &format!("{command} {format}")).run().await?.stdout);
        }
    }
    for output in outputs {
        assert!(
            output.contains("owned")
                && !output.contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']),
            "{output:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_queue_is_paused_resumed_set_and_unset() -> Result<()> {
    let bed = Bed::new().await?;
    assert!(json(&bed, "queues pause default").await?["paused_at"].is_string());
    assert_eq!(json(&bed, "queues set default --bundle 20").await?["bundle"], 20);
    let _fleet = fleet(&bed, "k=true").await?;
    assert_eq!(json(&bed, "queues list").await?[0]["workers"], 1);
    enqueue(&bed, "k").await?;
    assert!(json(&bed, "queues resume default").await?["paused_at"].is_null());
    assert_eq!(json(&bed, "queues unset default").await?["bundle"], 1);
    bed.until_succeeded(1).await
}
