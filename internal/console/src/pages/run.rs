//! One run, down to its shards' attempts.

use axum::{Json, extract::State};
use maud::{Markup, Render, html};
use postrider_admin::runs::{Run, RunTask};

use super::{
    layout::{Page, View, link},
    parts::{badge, brief, cells, exactly, facts, id_link, live, maybe, period, share, table},
};
use crate::{
    api::schedules::{RunPage, show_run},
    request::{Database, Id, Paging},
    state::Console,
};

pub(super) async fn page(
    console: State<Console>,
    view: View,
    id: Id,
    paging: Paging,
    database: Database,
) -> Page {
    let Json(RunPage { detail, next }) = show_run(console, id, paging, database).await?;
    let run = &detail.run;
    let title = run.schedule.as_ref().map_or("Fan-out".to_owned(), |name| format!("Run of {name}"));
    let if_empty = if run.state == "waiting" {
        "It starts once the schedule's earlier runs have ended."
    } else {
        "It has no task."
    };
    let body = html! {
        header.title { h1 { (title) " " (run_state(run)) } @if run.overall_state() == "failed" || run.dead > 0 { a.button href=(link("dead", &[("run", run.id)])) { "Its dead tasks" } } }
        .card { (facts([
            ("Id", Some(html! { code { (run.id) } })),
            ("Schedule", run.schedule.as_ref().map(|name| html! { @if name.ends_with(" (removed)") { (name) } @else { a href={ "schedules/" (name) } { (name) } } })),
            ("Cause", Some(run.cause.render())),
            ("Only on", run.worker.as_ref().map(Render::render)),
            ("Window", run.window_start.zip(run.window_end).map(period)),
            ("Began", Some(exactly(run.created_at))),
            ("Ended", run.finished_at.filter(|_| run.overall_state() != "running").map(exactly)),
            ("Shards done", Some(share(run.succeeded.into(), run.total.into()))),
        ])) }
        h2 { "Shards" }
        (table(&["Shard", "Task", "State", "Attempts", "Last error"], detail.tasks.iter().map(shard_row), if_empty))
        (view.pager(next.as_deref()))
    };
    Ok(view.frame(
        &title,
        live(Some(if matches!(run.overall_state(), "waiting" | "running") { 2 } else { 10 }), body),
    ))
}

pub(super) fn run_state(run: &Run) -> Markup {
    html! { (badge(run.overall_state())) @if run.overall_state() != run.state { " " span.muted { "in its last task" } } @if let Some(reason) = &run.reason { " " span.muted { (reason.replace('_', " ")) } } }
}

fn shard_row(task: &RunTask) -> Vec<Markup> {
    let shard = html! {
        @if let Some(number) = task.shard { (number) } @else { "then " (task.kind) }
        @if let Some(parameter) = &task.parameter { " " span.muted { (brief(parameter)) } }
    };
    let attempts = html! {
        @for attempt in &task.attempts { div {
            (attempt.number) ": " (attempt.outcome.as_deref().unwrap_or("running")) " on " bdi { (attempt.worker) }
            @if let Some(url) = &attempt.trace_url { " · " a href=(url) rel="noreferrer" { "trace" } }
        } }
    };
    cells![
        shard,
        id_link("tasks", task.id),
        badge(&task.state),
        attempts,
        maybe(task.last_error.as_deref().map(brief))
    ]
}
