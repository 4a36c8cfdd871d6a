//! `work`: tasks that run as HTTP requests.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use tokio::net::TcpListener;

use crate::*;

type Requests = Arc<Mutex<Vec<(Uri, HeaderMap, String)>>>;

/// Answers a payload of `[status, "Retry-After"]` as it says, and never answers any other.
async fn serve() -> Result<(String, Requests)> {
    let (requests, listener) = (Requests::default(), TcpListener::bind("127.0.0.1:0").await?);
    let (url, seen) = (format!("http://{}", listener.local_addr()?), Arc::clone(&requests));
    let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
        let order = serde_json::from_str::<(u16, String)>(&body);
        seen.lock()
            .iter_mut()
            .for_each(|seen| seen.push((uri.clone(), headers.clone(), body.clone())));
        let Ok((status, wait)) = order else { return std::future::pending().await };
        let headers = [("retry-after", wait), ("location", "/elsewhere".to_owned())];
        (StatusCode::from_u16(status).unwrap_or_default(), headers, "because ".repeat(10_000))
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok((url, requests))
}

#[tokio::test]
async fn the_status_decides_and_retry_after_is_honoured() -> Result<()> {
    let (bed, (url, requests)) = tokio::try_join!(Bed::new(), serve())?;
    let _fleet = fleet(&bed, &format!("k={url}/hook")).await?;
    let _frank = start(&mut postrider(
        &bed,
        &format!("work --queue frank --http-error-body --handler k={url}/hook"),
    ))
    .await?;
    let in_two_hours = (chrono::Utc::now() + chrono::TimeDelta::hours(2))
        .format("%a, %d %b %Y %T GMT")
        .to_string();
    for (status, wait, outcome, hours) in [
        (204, "", "succeeded", 0),
        (302, "", "dead:http_302", 0),
        (404, "3600", "dead:http_404", 0),
        (408, "3600", "retried:http_408", 1),
        (409, "3600", "retried:http_409", 1),
        (425, "3600", "retried:http_425", 1),
        (429, &in_two_hours, "retried:http_429", 2),
        (503, "99999999999", "retried:http_503", 24),
    ] {
        let payload = serde_json::json!([status, wait]).to_string();
        let task = postrider(&bed, "enqueue k").arg(payload).text().await?.trim().parse()?;
        bed.until_count(
            format!("postrider.attempts where task_id = '{task}' and outcome is not null"),
            1,
        )
        .await?;
        let wait = format!(
            "select round(extract(epoch from available_at - now()) / 3600)::int from postrider.tasks where id = '{task}'"
        );
        assert_eq!(
            (bed.outcomes(task).await?, bed.get::<i32>(wait).await?),
            (vec![outcome.to_owned()], hours)
        );
    }
    assert!(
        requests
            .lock()
            .unwrap()
            .iter()
            .all(|(uri, headers, _)| uri == "/hook" && !headers.contains_key("postrider-schedule"))
    );
    bed.until_state(enqueue(&bed, r#"k [404,""] --queue frank"#).await?, "dead").await?;
    let errors =
        "select error from postrider.attempts where error_code = 'http_404' order by started_at";
    let errors: Vec<String> = bed.column(errors).await?;
    assert_eq!(errors[0], "404 Not Found");
    assert!(errors[1].starts_with("404 Not Found because") && errors[1].len() < 5000, "{errors:?}");

    let retried = enqueue(&bed, r#"k [500,"soon"] --max-attempts 2"#).await?;
    bed.until_state(retried, "dead").await?;
    assert_eq!(bed.outcomes(retried).await?, ["retried:http_500", "dead:http_500"]);
    Ok(())
}

#[tokio::test]
async fn a_request_says_what_it_is_and_a_timeout_keeps_the_url_secret() -> Result<()> {
    let (bed, (url, requests)) = tokio::try_join!(Bed::new(), serve())?;
    let mut work =
        postrider(&bed, &format!("work --http-timeout 3s --handler k={url}/hook?token=secret"));
    let (_relay, worker) = (
        relay(&bed).await?,
        start(work.env("POSTRIDER_HTTP_AUTHORIZATION", "Bearer secret\r\n")).await?,
    );
    postrider(&bed, "schedules add s --cron @yearly --kind k --max-attempts 1 --parameters")
        .arg("Zürich 1\r\nx: %")
        .text()
        .await?;
    let run = json(&bed, "schedules run s").await?;
    bed.until_count("postrider.tasks where state = 'dead' and last_error_code = 'http_timeout'", 1)
        .await?;

    let (_, headers, body) = requests.lock().unwrap().pop().unwrap();
    let task: String = bed.get("select id::text from postrider.tasks").await?;
    for (name, value) in [
        ("idempotency-key", &*task),
        ("authorization", "Bearer secret"),
        ("content-type", "application/json"),
        ("postrider-schedule", "s"),
        ("postrider-parameter", "Z%C3%BCrich%201%0D%0Ax:%20%25"),
        ("postrider-window-end", run["window_end"].as_str().unwrap()),
    ] {
        assert_eq!(headers[name], value);
    }
    assert!(body == "{}" && headers["traceparent"].len() == 55);
    let error: String = bed.get("select last_error from postrider.tasks").await?;
    assert!(!error.contains("secret") && !worker.log().contains("secret"), "{error}");
    let refusal =
        postrider(&bed, "work --handler k=http://ann:secret@[").fails(2, "its URL").await?;
    assert!(!refusal.stderr.contains("secret"));
    Ok(())
}

#[tokio::test]
async fn a_request_carries_the_producers_tracestate() -> Result<()> {
    let (bed, (url, requests)) = tokio::try_join!(Bed::new(), serve())?;
    bed.run(format!(
        r#"select postrider.enqueue('k', '[204, ""]', traceparent => '00-{0}{0}-{0}-01');
        update postrider._live set tracestate = 'vendor=7'"#,
        "1234567890abcdef"
    ))
    .await?;
    let _fleet = fleet(&bed, &format!("k={url}")).await?;
    bed.until_succeeded(1).await?;
    assert_eq!(requests.lock().unwrap()[0].1["tracestate"], "vendor=7");
    Ok(())
}
