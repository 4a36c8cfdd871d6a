//! The part of a task's page that only a workflow has.

use maud::{Markup, html};
use postrider_admin::{
    tasks::Task,
    timeline::Timeline,
    workflows::{Signal, Step},
};

use chrono::Utc;
use postrider_admin::format::span;

use super::{
    chart::{Lane, chart},
    form::{Form, Kind, field},
    parts::{brief, cells, exactly, id_link, maybe, table},
};

pub(super) fn history(Timeline { task, steps, signals, .. }: &Timeline) -> Markup {
    html! {
        @if !steps.is_empty() {
            h2 { "Steps" }
            (maybe(chart(&Vec::from_iter(steps.iter().map(|step| step_lane(step, task))), "Grey is waiting")))
            (table(&["Step", "Type", "State", "Started", "Result or error", "Child", "Undo"], steps.iter().map(step_row), ""))
        }
        @if !signals.is_empty() {
            h2 { "Signals" }
            (table(&["Signal", "Sent", "Id", "State"], signals.iter().map(signal_row), ""))
        }
    }
}

fn step_lane<'a>(step: &'a Step, task: &Task) -> Lane<'a> {
    let end = step.finished_at.or(task.finished_at).unwrap_or_else(Utc::now);
    let is_wait = matches!(step.kind.as_str(), "sleep" | "signal") && step.state != "timed_out";
    Lane {
        name: step.name.clone(),
        stretches: vec![(if is_wait { "wait" } else { &step.state }, step.started_at, end)],
        remark: format!("{}, {}", step.state.replace('_', " "), span(step.started_at, end)),
    }
}

fn step_row(step: &Step) -> Vec<Markup> {
    let outcome = html! {
        @if let Some(result) = &step.result { code { (result.get()) } }
        @else { (maybe(step.error.as_deref().map(brief))) }
    };
    let undo = html! {
        @if let Some(id) = step.undo_id { (id_link("tasks", id)) " " (maybe(step.undo_state.as_ref())) }
        @else if step.has_undo { "registered" }
    };
    let child = maybe(step.child_id.map(|id| id_link("tasks", id)));
    cells![step.name, step.kind, step.standing(), exactly(step.started_at), outcome, child, undo]
}

fn signal_row(signal: &Signal) -> Vec<Markup> {
    cells![
        signal.name,
        exactly(signal.sent_at),
        maybe(signal.signal_id.as_ref()),
        signal.standing()
    ]
}

pub(super) fn signal_form(task: &Task) -> Form {
    let awaited = task.waiting_for.as_ref().and_then(|what| what.strip_prefix("signal:"));
    Form::new("Signal", "Send this task a signal", format!("POST tasks/{}/signal", task.id))
        .explained("It is kept until the task's handler waits for it.")
        .with([
            field("name", "Name", Kind::Text).value(awaited).required(),
            field("payload", "Payload", Kind::Json).hint("null"),
        ])
}
