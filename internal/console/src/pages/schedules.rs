//! Schedules, and the runs of each.

use axum::Json;
use maud::{Markup, Render, html};
use postrider_admin::{
    format::{count, seconds, span},
    runs::Run,
    schedules::Schedule,
};

use super::{
    form::{Form, Kind, field, pause_or_resume},
    layout::{Page, View},
    parts::{badge, cells, facts, id_link, live, maybe, number, period, share, table, when},
    run::run_state,
    schedule_form::coming,
};
use crate::{
    api::schedules::list_schedules,
    request::{Database, Name, Paging},
};

pub(super) async fn list(view: View, paging: Paging, database: Database) -> Page {
    let Json(schedules) = list_schedules(paging, database).await?;
    let row = |schedule: &Schedule| {
        let Schedule { settings, record, .. } = schedule;
        cells![
            html! { a href={ "schedules/" (settings.name) } { (settings.name) } },
            state(schedule),
            timing(schedule),
            settings.kind,
            maybe(record.next_at.map(when)),
            maybe(record.last_run.as_ref().map(run_state)),
            maybe(last_success(schedule)),
        ]
    };
    let headings = ["Schedule", "State", "When", "Kind", "Next", "Last run", "Last success"];
    let body = html! {
        (table(&headings, schedules.items.iter().map(row), "There is no schedule. Declare one in code, apply a file, or create one here."))
        (view.pager(schedules.next.as_deref()))
    };
    Ok(view.page(
        "Schedules",
        html! { a.button.primary href="new-schedule" { "New schedule" } },
        live(Some(5), body),
    ))
}

fn state(schedule: &Schedule) -> Markup {
    badge(if schedule.record.problem.is_some() { "failing" } else { schedule.state })
}

/// It does not depend on the task that follows the shards.
fn last_success(Schedule { settings, record, .. }: &Schedule) -> Option<Markup> {
    let success = record.last_success.as_ref()?;
    Some(
        html! { (when(success.at)) @if settings.then.is_some() { " " span.muted { "of its shards" } } },
    )
}

fn timing(Schedule { settings, .. }: &Schedule) -> Markup {
    html! { code { (settings.cron) } " " span.muted { (maybe(settings.tz.as_ref())) } }
}

pub(super) async fn page(
    view: View,
    Name(name): Name,
    paging: Paging,
    mut database: Database,
) -> Page {
    let schedule = database.schedule(&name).await?;
    let runs = paging
        .page(database.runs(Some(&name), paging.after()?, paging.to_fetch()).await?, |run| run.id);
    let body = html! {
        header.title { h1 { (name) " " (state(&schedule)) } @if view.may_change() { .actions { (changes(&schedule)) } } }
        @if let Some(problem) = &schedule.record.problem { p.notice.bad { (problem) } }
        .card { (description(&schedule)) }
        h2 { "Runs" }
        (table(&["Run", "State", "Cause", "Window", "Shards done", "#Dead", "#Took"], runs.items.iter().map(run_row), "It has not run yet."))
        (view.pager(runs.next.as_deref()))
    };
    Ok(view.frame(&name, live(Some(3), body)))
}

fn changes(Schedule { settings, record, .. }: &Schedule) -> Markup {
    let (name, path) = (&settings.name, format!("schedules/{}", settings.name));
    let of_removal = match record.waiting_runs {
0 => "Any run that waits is cancelled, and its window never runs. Tasks that it has enqueued go on.".to_owned(),
runs => format!("This cancels {}, whose windows then never run. Tasks that it has enqueued go on.", count(runs, "waiting run")),
};
    html! {
        a.button href={ (path) "/edit" } { "Edit" }
        (pause_or_resume(record.paused_at.is_some(), name, &path, "It fires no more. Runs that have begun go on."))
        (Form::new("Backfill", format!("Backfill {name}"), format!("POST {path}/backfill")).previewing().reporting("Started", "run")
            .explained("Runs each past window that overlaps this period.")
            .with([field("since", "Since", Kind::Text).hint("2d, or a date").required(), field("until", "Until", Kind::Text).hint("now")]))
        (Form::new("Remove", format!("Remove {name}"), format!("DELETE {path}")).dangerous().then("schedules").explained(of_removal))
        (Form::new("Run now", format!("Run {name} now"), format!("POST {path}/run")).primary().then("runs/{id}")
            .explained("An extra run, for the latest complete window.").with([field("worker", "Only on the worker", Kind::Text).hint("any")]))
    }
}

fn description(schedule: &Schedule) -> Markup {
    let Schedule { settings, record, .. } = schedule;
    let text = |value: &Option<String>| value.as_ref().map(Render::render);
    let list = |values: &[String]| (!values.is_empty()).then(|| values.join(", ").render());
    let success = record.last_success.as_ref();
    facts([
        ("When", Some(timing(schedule))),
        ("Except", list(&settings.except)),
        ("Kind", Some(settings.kind.render())),
        ("Queue", text(&settings.queue)),
        (
            "Shards",
            settings
                .shards
                .map(|shards| shards.render())
                .or(settings.every_worker.then(|| "one on each worker".render())),
        ),
        ("Parameters", list(&settings.parameters)),
        ("Then", text(&settings.then)),
        ("Misfire", text(&settings.misfire)),
        ("Overlap", text(&settings.overlap)),
        ("Last success", last_success(schedule)),
        ("Its window", success.map(|success| period((success.window_start, success.window_end)))),
        (
            "Overdue by",
            (record.overdue_seconds >= 1.0).then(|| seconds(record.overdue_seconds).render()),
        ),
        (
            "Next",
            record
                .next_at
                .zip(schedule.timetable().ok())
                .map(|(first, timetable)| coming(&timetable, first)),
        ),
    ])
}

fn run_row(run: &Run) -> Vec<Markup> {
    let window =
        run.window_start.zip(run.window_end).map(period).or(run.instant.map(super::parts::exactly));
    cells![
        id_link("runs", run.id),
        run_state(run),
        run.cause,
        maybe(window),
        maybe((run.total > 0).then(|| share(run.succeeded.into(), run.total.into()))),
        number(run.dead),
        maybe(run.finished_at.filter(|_| run.total > 0).map(|end| span(run.created_at, end))),
    ]
}
