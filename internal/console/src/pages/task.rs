//! One task, and all that has happened to it.

use std::collections::BTreeMap;

use axum::extract::State;
use chrono::Utc;
use maud::{Markup, Render, html};
use postrider_admin::{
    format::span,
    tasks::Task,
    timeline::{Attempt, TaskAction, Timeline},
};
use serde_json::json;

use super::{
    chart::{Lane, chart},
    dead,
    form::{Kind, field},
    layout::{Page, View, link},
    parts::{
        badge, cells, exactly, facts, id_link, kind_link, live, maybe, period, share, table,
        trace_link, when,
    },
    tasks, workflow,
};
use crate::{
    request::{Database, Id},
    state::Console,
};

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
        @if let Some(error) = timeline.lone_error() { pre.error tabindex="0" { (error) } }
        (workflow::history(&timeline))
        h2 { "Timeline" }
        @if let Some(chart) = chart(&Vec::from_iter(attempts.iter().map(attempt_lane)), "Grey is waiting; gaps are backoff") { (chart) }
        @else { p.empty { "No worker has started it." } }
        @for (name, value) in [("Payload", &task.payload), ("Result", &task.result)] {
            @if let Some(value) = value { h2 { (name) } pre tabindex="0" { (value.get()) } }
        }
        @if !view.may_change() { p.muted { "Payloads and results are shown to operators only." } }
        @if !attempts.is_empty() { h2 { "Attempts" } }
        @for one in attempts.iter().rev() { (attempt(one)) }
        @if !actions.is_empty() {
            h2 { "What operators did" }
            (table(&["When", "Who", "What", "Reason", "Replaced payload"], actions.iter().rev().map(action_row), ""))
        }
    };
    Ok(view.frame(&task.kind, live(Some(if task.finished_at.is_none() { 2 } else { 10 }), body)))
}

fn changes(task: &Task) -> Markup {
    let filter = json!({ "id": [task.id] });
    html! {
        @if task.state == "pending" {
            @if task.waiting_for.is_none() { (tasks::reschedule("Reschedule this task", &filter)) }
            (tasks::prioritize("Prioritize this task", &filter))
        }
        @if task.finished_at.is_none() { (workflow::signal_form(task)) (tasks::cancel("Cancel this task", &filter).labelled("Cancel the task")) }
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
        ("Kind", Some(kind_link(&task.kind))),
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

fn attempt_lane(attempt: &Attempt) -> Lane<'_> {
    let Attempt { available_at, started_at, .. } = *attempt;
    let (outcome, end) = (
        attempt.outcome.as_deref().unwrap_or("running"),
        attempt.finished_at.unwrap_or_else(Utc::now),
    );
    Lane {
        name: format!("Attempt {}", attempt.number),
        stretches: vec![("wait", available_at, started_at), (outcome, started_at, end)],
        remark: format!("waited {}, ran {}", span(available_at, started_at), span(started_at, end)),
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
                pre role="log" tabindex="0" aria-label="Log" { @for line in &attempt.log { span.muted { "+" (span(attempt.started_at, line.at)) } " " (line.text) "\n" } }
            }
            @if let Some(error) = &attempt.error { pre.error tabindex="0" { (error) } }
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
