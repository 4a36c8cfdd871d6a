//! The part of a task's page that only a workflow has.

use maud::{Markup, html};
use postrider_admin::{
    tasks::Task,
    timeline::Timeline,
    workflows::{Signal, Step},
};

use super::{
    form::{Form, Kind, field},
    parts::{cells, exactly, id_link, maybe, table},
};

pub(super) fn history(Timeline { steps, signals, .. }: &Timeline) -> Markup {
    html! {
        @if !steps.is_empty() {
            h2 { "Steps" }
            (table(&["Step", "Type", "State", "Started", "Result or error", "Child", "Undo"], steps.iter().map(step_row), ""))
        }
        @if !signals.is_empty() {
            h2 { "Signals" }
            (table(&["Signal", "Sent", "Id", "State"], signals.iter().map(signal_row), ""))
        }
    }
}

fn step_row(step: &Step) -> Vec<Markup> {
    let outcome = html! {
        @if let Some(result) = &step.result { code { (result.get()) } }
        (maybe(step.error.as_ref().filter(|_| step.result.is_none())))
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
