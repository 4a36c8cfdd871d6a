//! One task, and all that has happened to it.

use std::collections::BTreeMap;

use axum::extract::State;
use chrono::{DateTime, Utc};
use maud::{Markup, Render, html};
use postrider_admin::{
    format::span,
    tasks::Task,
    timeline::{Attempt, TaskAction, Timeline},
};
use serde_json::json;

use super::{
    dead,
    form::{Kind, field},
    layout::{Page, View, link},
    parts::{
        badge, cells, exactly, facts, id_link, live, maybe, period, share, table, trace_link, when,
    },
    tasks, workflow,
};
use crate::{
    request::{Database, Id},
    state::Console,
};

/// In percent of the axis, so that the shortest stretch can be seen.
const NARROWEST: f64 = 0.4;

pub(super) async fn page(
    State(console): State<Console>,
    view: View,
    Id(id): Id,
    mut database: Database,
) -> Page {
    let timeline =
        database.timeline(id, view.may_change(), console.options.jaeger_url.as_deref()).await?;
    let Timeline { task, attempts, actions, .. } = &timeline;
    let body = html! {
        header.title { h1 { (task.kind) " " (badge(&task.state)) } @if view.may_change() { .actions { (changes(task)) } } }
        .card { (description(&timeline)) }
        @if let Some(error) = timeline.lone_error() { pre.error { (error) } }
        (workflow::history(&timeline))
        h2 { "Timeline" }
        (chart(attempts))
        @for (name, value) in [("Payload", &task.payload), ("Result", &task.result)] {
            @if let Some(value) = value { h2 { (name) } pre { (value.get()) } }
        }
        @if !view.may_change() { p.muted { "Payloads and results are shown to operators only." } }
        @if !attempts.is_empty() { h2 { "Attempts" } }
        @for one in attempts.iter().rev() { (attempt(one)) }
        @if !actions.is_empty() {
            h2 { "What operators did" }
            (table(&["When", "Who", "What", "Reason", "Replaced payload"], actions.iter().rev().map(action_row), ""))
        }
    };
    Ok(view.frame(&task.kind, live(task.finished_at.is_none().then_some(2), body)))
}

fn changes(task: &Task) -> Markup {
    let filter = json!({ "id": [task.id] });
    html! {
        @if task.state == "pending" {
            @if task.waiting_for.is_none() { (tasks::reschedule("Reschedule this task", &filter)) }
            (tasks::prioritize("Prioritize this task", &filter))
        }
        @if task.finished_at.is_none() { (workflow::signal_form(task)) (tasks::cancel("Cancel this task", &filter)) }
        @if task.state == "dead" {
            (dead::discard("Discard this task", &filter))
            (dead::replay("Replay this task", &filter).explained("If you correct the payload, the old one is kept.")
                .with([field("payload", "Payload", Kind::Json).value(task.payload.as_ref()).required().only_if_changed()]))
        }
        @if task.erased_at.is_none() { (tasks::erase("Erase this task", &filter)) }
    }
}

fn description(timeline: &Timeline) -> Markup {
    let Timeline { task, trace_url, children, waiting_reason, .. } = timeline;
    let search = |name, value: &Option<String>| {
        value
            .as_ref()
            .map(|value| html! { a href=(link("tasks", &[(name, value)])) { bdi { (value) } } })
    };
    let text = |value: &Option<String>| value.as_ref().map(|value| html! { bdi { (value) } });
    let entries = |metadata: &BTreeMap<String, String>| {
        html! {
            @for (name, value) in metadata {
                div { (maybe(search("metadata", &Some(format!("{name}={value}"))))) }
            }
        }
    };
    facts([
        ("Id", Some(html! { code { (task.id) } })),
        ("Queue", search("queue", &Some(task.queue.clone()))),
        ("Waiting", text(waiting_reason)),
        ("Tenant", search("tenant", &task.tenant)),
        ("Priority", Some(task.priority.render())),
        ("Attempts", Some(html! { (task.attempt) " of " (task.max_attempts) })),
        ("Enqueued", Some(exactly(task.created_at))),
        ("Planned for", timeline.planned_for().map(exactly)),
        ("Due", timeline.due_at().map(when)),
        ("Finished", task.finished_at.map(exactly)),
        ("Erased", task.erased_at.map(exactly)),
        ("Expires", task.expires_at.map(exactly)),
        ("Key", search("key", &task.key)),
        ("Ordering key", search("ordering_key", &task.ordering_key)),
        ("Correlation id", search("correlation_id", &task.correlation_id)),
        ("Metadata", task.metadata.as_ref().map(entries)),
        (
            "Schedule",
            task.schedule.as_ref().map(|name| html! { a href={ "schedules/" (name) } { (name) } }),
        ),
        ("Run", task.run_id.map(|id| id_link("runs", id))),
        ("Shard", task.shard.map(|number| number.render())),
        ("Parameter", text(&task.parameter)),
        ("Window", task.window_start.zip(task.window_end).map(period)),
        ("Subscription", search("subscription", &task.subscription)),
        ("Topic", text(&task.topic)),
        ("Event", text(&task.event_id)),
        ("Parent", task.parent_id.map(|id| id_link("tasks", id))),
        (
            "Children",
            (!children.is_empty())
                .then(|| html! { @for id in children { (id_link("tasks", *id)) " " } }),
        ),
        ("Enqueue's trace", trace_link(trace_url, &task.trace_id)),
    ])
}

/// One row for each attempt, on one axis. The gaps are backoff.
fn chart(attempts: &[Attempt]) -> Markup {
    let end_of = |attempt: &Attempt| attempt.finished_at.unwrap_or_else(Utc::now);
    let Some((start, end)) = attempts
        .iter()
        .map(|attempt| attempt.available_at)
        .min()
        .zip(attempts.iter().map(end_of).max())
    else {
        return html! { p.empty { "No worker has started it." } };
    };
    let position = |time: DateTime<Utc>| {
        (time - start).as_seconds_f64() / (end - start).as_seconds_f64().max(1e-6)
            * (100.0 - NARROWEST)
    };
    let stretch = |class: &str, from, to| {
        html! {
            rect class=(class) x=(format!("{:.2}%", position(from))) width=(format!("{:.2}%", (position(to) - position(from)).max(NARROWEST))) height="100%" {}
        }
    };
    html! {
        .card.timeline {
            @for attempt in attempts {
                span { "Attempt " (attempt.number) }
                svg aria-hidden="true" {
                    (stretch("wait", attempt.available_at, attempt.started_at))
                    (stretch(attempt.outcome.as_deref().unwrap_or("running"), attempt.started_at, end_of(attempt)))
                }
                span.muted { "waited " (span(attempt.available_at, attempt.started_at)) ", ran " (span(attempt.started_at, end_of(attempt))) }
            }
            .axis.muted { (exactly(start)) span { "Grey is waiting; gaps are backoff" } span { "+" (span(start, end)) } }
        }
    }
}

fn attempt(attempt: &Attempt) -> Markup {
    html! {
        article.card {
            header { h3 { "Attempt " (attempt.number) " " (badge(attempt.outcome.as_deref().unwrap_or("running"))) } }
            (facts([
                ("Id", Some(html! { code { (attempt.id) } })),
                ("Worker", Some(html! { bdi { (attempt.worker) } })),
                ("Started", Some(exactly(attempt.started_at))),
                ("Progress", attempt.progress.as_ref().map(|progress| share(progress.done, progress.total))),
                ("Error code", attempt.error_code.as_ref().map(|code| html! { code { (code) } })),
                ("Trace", trace_link(&attempt.trace_url, &attempt.trace_id)),
            ]))
            @if !attempt.log.is_empty() {
                pre aria-label="Log" { @for line in &attempt.log { span.muted { "+" (span(attempt.started_at, line.at)) } " " (line.text) "\n" } }
            }
            @if let Some(error) = &attempt.error { pre.error { (error) } }
        }
    }
}

fn action_row(TaskAction { action, old_payload }: &TaskAction) -> Vec<Markup> {
    let old_payload = old_payload.as_ref().map(|payload| html! { code { (payload.get()) } });
    cells![
        exactly(action.at),
        action.actor,
        super::audit::deed(action),
        maybe(action.reason.as_ref()),
        maybe(old_payload)
    ]
}
