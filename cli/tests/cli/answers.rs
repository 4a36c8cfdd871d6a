//! The results, snoozes and skips of programs and URLs, and the wait for them.

use anyhow::Result;
use axum::{Json, Router, response::AppendHeaders};
use serde_json::json;
use tokio::net::TcpListener;

use crate::*;

/// The task's first outcome, and its result or error.
async fn first_end(bed: &Bed, payload: Value) -> Result<String> {
    let task = postrider(bed, "enqueue k").arg(payload.to_string()).text().await?;
    let ended = format!(
        "postrider.attempts a join postrider.tasks t on t.id = task_id where t.id = '{}' and outcome is not null",
        task.trim()
    );
    until_some(bed, &ended, 1).await?;
    bed.get(format!("select concat_ws(' ', outcome, left(result::text, 20), error_code, error) from {ended} order by started_at limit 1")).await
}

#[tokio::test]
async fn a_program_says_how_its_attempt_ends() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, r#"k=eval "$(tr -d '"')" >&2"#).await?;
    for (program, end) in [
        ("printf 'postrider:result [1, 2]'", "succeeded [1, 2]"),
        ("echo postrider:result [$(yes 1, | head -n 100000)1]", "succeeded [1, 1, 1, 1, 1, 1, 1"),
        ("echo postrider:snooze 1H", "snoozed"),
        ("seq 500 | sed 's/^/postrider:checkpoint /'; echo postrider:snooze 1h", "snoozed"),
        ("echo postrider:skip sent already", "skipped sent already"),
        ("echo postrider:skip; echo broken; exit 3", "retried exit_3 broken"),
        ("echo postrider:result done", "dead invalid_result the handler's result is not JSON"),
        ("echo postrider:snooze soon", "dead invalid_result the handler's snooze"),
    ] {
        let found = first_end(&bed, json!(program)).await?;
        assert!(found.starts_with(end), "{program}: {found}");
    }
    Ok(())
}

#[tokio::test]
async fn a_url_says_how_its_attempt_ends() -> Result<()> {
    let (bed, listener) = (Bed::new().await?, TcpListener::bind("127.0.0.1:0").await?);
    let work = format!("work --handler k=http://{}/", listener.local_addr()?);
    let _fleet = (
        relay(&bed).await?,
        start(&mut postrider(&bed, &format!("{work} --http-result-body"))).await?,
    );
    let _discreet = start(&mut postrider(&bed, &format!("{work} --queue discreet"))).await?;
    let echo = async |Json([name, value, body]): Json<[String; 3]>| {
        (AppendHeaders([(name, value)]), axum::body::Body::from(body))
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(echo)).into_future());
    for (answer, end) in [
        (["content-type", "Application/JSON; charset=utf-8", "[1]"], "succeeded [1]"),
        (["content-type", "application/json", "OK"], "succeeded"),
        (["content-type", "text/plain", "1"], "succeeded"),
        (["postrider-result", "2", "1"], "succeeded 2"),
        (["postrider-snooze", "1h", ""], "snoozed"),
        (["postrider-skip", "sent already", ""], "skipped sent already"),
    ] {
        assert_eq!(first_end(&bed, json!(answer)).await?, end);
    }
    // A body may repeat the payload, so it is kept only on request.
    let unasked = json(
        &bed,
        r#"enqueue k ["content-type","application/json","1"] --queue discreet --wait 1m"#,
    )
    .await?;
    assert_eq!(unasked["result"], json!(null));
    Ok(())
}

#[tokio::test]
async fn enqueue_waits_for_the_result_and_fails_with_its_task() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet =
        fleet(&bed, r#"k=read n; echo "postrider:result [$n]" >&2; echo no >&2; exit $n"#).await?;
    assert_eq!(postrider(&bed, "enqueue k 0 --wait 1m").text().await?, "[0]\n");
    let waited = json(&bed, "enqueue k 0 --wait 1m").await?;
    assert_eq!(
        (&waited["state"], &waited["result"], &waited["duplicate"]),
        (&json!("succeeded"), &json!([0]), &json!(false))
    );
    postrider(&bed, "enqueue k 65 --wait 1m").fails(1, "is dead: no").await?;
    postrider(&bed, "enqueue k 0 --delay 1h --wait 50ms").fails(1, "still pending").await?;
    Ok(())
}
