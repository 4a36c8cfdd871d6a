//! Spans as a collector gets them, and log lines.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::any_value,
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use postrider_testbed::{
    Bed, Process, Servers,
    batch::batched,
    eventually,
    script::{Script, Step::*},
};
use prost::Message;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::*;

const SECRET: &str = "card-4111-1111";

type Variables = Vec<(&'static str, String)>;

fn traced(bed: &Bed, arguments: &str, variables: &Variables) -> Command {
    let mut command = node(bed, arguments);
    command.envs(variables.iter().cloned()).env("OTEL_BSP_SCHEDULE_DELAY", "50");
    command
}

async fn traced_fleet(bed: &Bed, variables: &Variables) -> Result<(Process, Process)> {
    Ok((
        start(&mut traced(bed, "relay", variables)).await?,
        start(&mut traced(bed, "worker", variables)).await?,
    ))
}

async fn produce(bed: &Bed, arguments: &str, variables: &Variables, script: Script) -> Result<()> {
    let mut command = traced(bed, &format!("producer {arguments}"), variables);
    assert!(Process::spawn(command.arg(serde_json::to_string(&script)?))?.exit().await?.success());
    Ok(())
}

/// Fails twice, with a secret in its payload and its result.
fn flaky() -> Script {
    let failure = [Fail("provider down".into())];
    Script::of(failure.clone()).then(failure).then([Write, Return(json!(SECRET))])
}

/// Takes real OTLP over HTTP, and keeps the request bodies.
struct Collector {
    bodies: Arc<Mutex<Vec<Bytes>>>,
    variables: Variables,
}

impl Collector {
    async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let variables =
            vec![("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr()?))];
        let bodies = Arc::<Mutex<Vec<Bytes>>>::default();
        let kept = Arc::clone(&bodies);
        let keep = async move |body: Bytes| {
            kept.lock().into_iter().for_each(|mut kept| kept.push(body.clone()))
        };
        tokio::spawn(
            axum::serve(listener, Router::new().route("/v1/traces", post(keep))).into_future(),
        );
        Ok(Self { bodies, variables })
    }

    fn bodies(&self) -> Vec<Bytes> {
        self.bodies.lock().map(|bodies| bodies.clone()).unwrap_or_default()
    }

    /// Waits for this many spans of a name, and returns them in the order they started.
    async fn spans(&self, name: &str, count: usize) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        let has_all = async || {
            let requests = self.bodies().into_iter().map(ExportTraceServiceRequest::decode);
            let requests = requests.collect::<Result<Vec<_>, _>>()?;
            let scopes = requests
                .into_iter()
                .flat_map(|request| request.resource_spans)
                .flat_map(|r| r.scope_spans);
            spans = scopes.flat_map(|scope| scope.spans).filter(|span| span.name == name).collect();
            Ok(spans.len() == count)
        };
        eventually(&format!("{count} spans named {name}"), has_all).await?;
        spans.sort_by_key(|span| span.start_time_unix_nano);
        Ok(spans)
    }
}

fn attribute(span: &Span, key: &str) -> String {
    match span
        .attributes
        .iter()
        .find(|pair| pair.key == key)
        .and_then(|pair| pair.value.clone()?.value)
    {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    }
}

fn links(span: &Span) -> Vec<&[u8]> {
    span.links.iter().map(|link| link.span_id.as_slice()).collect()
}

#[tokio::test]
async fn otlp_has_the_right_parents_and_links_and_no_payload() -> Result<()> {
    let (bed, collector) = (Bed::new().await?, Collector::start().await?);
    let (relay, worker) = traced_fleet(&bed, &collector.variables).await?;
    produce(&bed, "", &collector.variables, flaky()).await?;
    let attempts = collector.spans("process script", 3).await?;
    let request = &collector.spans("request", 1).await?[0];
    let enqueue = &collector.spans("enqueue script", 1).await?[0];
    let publish = &collector.spans("publish default", 1).await?[0];

    for (child, parent) in [(enqueue, request), (publish, enqueue), (&attempts[0], enqueue)] {
        assert_eq!(
            (&child.trace_id, &child.parent_span_id),
            (&parent.trace_id, &parent.span_id),
            "{}",
            child.name
        );
    }
    for pair in attempts.windows(2) {
        assert!(pair[1].parent_span_id.is_empty() && pair[1].trace_id != pair[0].trace_id);
        assert_eq!(links(&pair[1]), [&enqueue.span_id, &pair[0].span_id]);
    }
    bed.until_succeeded(1).await?;
    let stored = "select concat_ws(' ', task_id, id, number, outcome, trace_id) from postrider.attempts order by number";
    let described = attempts.iter().map(|span| {
        let attributes = ["task_id", "attempt_id", "attempt", "outcome"]
            .map(|key| attribute(span, key))
            .join(" ");
        format!(
            "{attributes} {}",
            span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        )
    });
    assert_eq!(described.collect::<Vec<_>>(), bed.column::<String>(stored).await?);
    let is_error =
        |span: &Span| span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error);
    assert_eq!(attempts.iter().map(is_error).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!((enqueue.kind(), attempts[0].kind()), (SpanKind::Producer, SpanKind::Consumer));

    let exported = String::from_utf8_lossy(&collector.bodies().concat()).into_owned();
    assert!(exported.contains("provider down"));
    assert!([exported, relay.log(), worker.log()].iter().all(|text| !text.contains(SECRET)));
    Ok(())
}

#[tokio::test]
async fn a_delayed_or_bulk_task_starts_its_own_trace_with_a_link() -> Result<()> {
    for (arguments, enqueue) in [("--delay 200ms", "enqueue script"), ("--bulk", "enqueue")] {
        let (bed, collector) = (Bed::new().await?, Collector::start().await?);
        let _fleet = traced_fleet(&bed, &collector.variables).await?;
        produce(&bed, arguments, &collector.variables, Script::writing()).await?;
        let attempt = &collector.spans("process script", 1).await?[0];
        let enqueue = &collector.spans(enqueue, 1).await?[0];
        assert!(attempt.parent_span_id.is_empty() && attempt.trace_id != enqueue.trace_id);
        assert_eq!(links(attempt), [&enqueue.span_id]);
    }
    Ok(())
}

#[tokio::test]
async fn jaeger_finds_each_attempt_by_its_id_in_a_trace_of_its_own() -> Result<()> {
    let bed = Bed::new().await?;
    let names = ["OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_ZIPKIN_ENDPOINT"];
    let variables = names
        .into_iter()
        .map(|name| Ok((name, Servers::variable(name)?)))
        .collect::<Result<_>>()?;
    let _fleet = traced_fleet(&bed, &variables).await?;
    produce(&bed, "", &variables, flaky()).await?;
    bed.until_succeeded(1).await?;

    let mut found = Vec::new();
    for attempt in bed.column::<Uuid>("select id from postrider.attempts order by number").await? {
        let search = [
            ("service", "testbed".to_owned()),
            ("tags", json!({"attempt_id": attempt}).to_string()),
        ];
        let url = url::Url::parse_with_params(
            &format!("{}/api/traces", Servers::variable("POSTRIDER_JAEGER_URL")?),
            search,
        )?;
        let mut answer = Value::Null;
        let is_found = async || {
            answer = serde_json::from_str(&get(url.to_string()).await?.1)?;
            Ok(answer["data"].as_array().is_some_and(|traces| traces.len() == 1))
        };
        eventually("the attempt's trace", is_found).await?;
        found.push(format!(
            "{:0>32}",
            answer["data"][0]["traceID"].as_str().context("no trace id")?
        ));
    }
    assert_eq!(
        found,
        bed.column::<String>("select trace_id from postrider.attempts order by number").await?
    );
    assert!(found[0] != found[1] && found[1] != found[2] && found[0] != found[2]);
    Ok(())
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_task() -> Result<()> {
    let bed = Bed::new().await?;
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let variables = vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr()?)),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000".to_owned()),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "16".to_owned()),
    ];
    let (_relay, mut worker) = traced_fleet(&bed, &variables).await?;
    bed.enqueue_copies(Script::writing(), 500).await?;
    expect_one_effect_each(&bed, 500).await?;
    assert!(worker.end(postrider_testbed::Signal::TERM).await?.success());
    Ok(())
}

#[tokio::test]
async fn a_json_log_line_identifies_its_attempt() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, worker) =
        traced_fleet(&bed, &vec![("POSTRIDER_LOG_FORMAT", "JSON".to_owned())]).await?;
    let task = bed.enqueue(Script::of([Doom]).task().key("order\n7")).await?;
    bed.until_state(task, "dead").await?;

    let lines =
        worker.log().lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let line =
        lines.iter().find(|line| line["outcome"] == "dead").context("no line for the attempt")?;
    let attempt: Uuid = bed.get("select id from postrider.attempts").await?;
    let fields =
        ["task_id", "attempt_id", "attempt", "kind", "key"].map(|name| line["span"][name].clone());
    assert_eq!(json!(fields), json!([task, attempt, 1, "script", "order\n7"]));
    assert!(line["span"]["scheduled_at"].is_string() && line["code"] == "doomed");
    Ok(())
}

#[tokio::test]
async fn a_trace_continues_through_an_event_into_another_service() -> Result<()> {
    let (orders, billing, collector) =
        tokio::try_join!(Bed::new(), Bed::new(), Collector::start())?;
    let mut subscriber =
        traced(&billing, &format!("worker --subscribe {}", orders.name), &collector.variables);
    let _fleet = tokio::try_join!(relay(&orders), relay(&billing), start(&mut subscriber))?;
    produce(&orders, &format!("--topic {}", orders.name), &collector.variables, Script::writing())
        .await?;

    let request = &collector.spans("request", 1).await?[0];
    let publish = &collector.spans(&format!("publish {}", orders.name), 1).await?[0];
    let process = &collector.spans("process script", 1).await?[0];
    for (child, parent) in [(publish, request), (process, publish)] {
        assert_eq!(
            (&child.trace_id, &child.parent_span_id),
            (&parent.trace_id, &parent.span_id),
            "{}",
            child.name
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_batch_s_span_links_to_that_of_each_task() -> Result<()> {
    let (bed, collector) = (Bed::new().await?, Collector::start().await?);
    bed.enqueue_copies(batched([Write]), 3).await?;
    let _relay = relay(&bed).await?;
    let _worker = start(&mut traced(&bed, "worker --batch 3", &collector.variables)).await?;
    let batch = collector.spans("process batch batched", 1).await?;
    let tasks = collector.spans("process batched", 3).await?;
    let mut expected: Vec<_> = tasks.iter().map(|task| task.span_id.as_slice()).collect();
    let mut linked = links(&batch[0]);
    expected.sort_unstable();
    linked.sort_unstable();
    assert_eq!(linked, expected);
    Ok(())
}
