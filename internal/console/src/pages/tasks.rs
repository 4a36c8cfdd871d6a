//! Finding tasks.

use axum::{Json, extract::State, response::Redirect};
use maud::{Markup, html};
use postrider_admin::tasks::Task;
use serde_json::Value;

use super::{
    form::{Form, Kind, field},
    layout::{Page, View, link},
    parts::{badge, brief, cells, id_link, kind_link, maybe, table, when},
};
use crate::{
    api::tasks::list_tasks,
    failure::Failure,
    request::{Database, Matching, Paging, WithPayload},
    state::Console,
};

pub(super) const ENCRYPT_CHOICE: Kind = Kind::Choice(&["", "data", "data-and-errors"]);

/// By an id, an attempt's id, the end of an id as lists show it, or else a key.
pub(super) async fn find(
    State(console): State<Console>,
    view: View,
    mut database: Database,
) -> Result<Redirect, Failure> {
    let text = view.value("text").unwrap_or_default().trim();
    let page = match &database.tasks_named(text).await?[..] {
        [] => link("tasks", &[("key", text)]),
        [id] => format!("./tasks/{id}"),
        several => link("tasks", &several.iter().map(|id| ("id", id)).collect::<Vec<_>>()),
    };
    Ok(Redirect::to(&format!("{}{}", console.options.prefix, page.trim_start_matches('.'))))
}

pub(super) async fn page(
    view: View,
    matching: Matching,
    paging: Paging,
    database: Database,
) -> Page {
    let Json(tasks) = list_tasks(matching, WithPayload(false), paging, database).await?;
    let filter = view.filter();
    let actions = html! {
        @if !tasks.items.is_empty() {
            (reschedule("Reschedule the pending tasks that match", &filter).previewing())
            (prioritize("Prioritize the pending tasks that match", &filter).previewing())
            (cancel("Cancel the unfinished tasks that match", &filter).previewing())
        }
        @if view.is_filtered() { (erase("Erase the tasks that match", &filter)) }
        (enqueue())
    };
    let if_empty = match view.is_filtered() {
        true => "No task matches. Finished tasks are pruned after their retention.",
        false => "There is no task yet. Enqueue one from your code, from SQL, or here.",
    };
    let body = html! { (view.filter_form("tasks", true)) (task_table(&tasks.items, if_empty)) (view.pager(tasks.next.as_deref())) };
    Ok(view.page("Tasks", actions, body))
}

pub(super) fn task_table(tasks: &[Task], if_empty: &str) -> Markup {
    let row = |task: &Task| {
        cells![
            id_link("tasks", task.id),
            kind_link(&task.kind),
            task.queue,
            badge(&task.state),
            maybe(task.key.as_deref().map(brief)),
            task.attempt,
            when(task.finished_at.unwrap_or(task.available_at)),
            maybe(task.last_error.as_deref().map(brief)),
        ]
    };
    table(
        &["Task", "Kind", "Queue", "State", "Key", "#Attempts", "Due or finished", "Last error"],
        tasks.iter().map(row),
        if_empty,
    )
}

pub(super) fn reschedule(title: &str, filter: &Value) -> Form {
    let to = field("to", "To", Kind::Text).value(Some("now")).hint("now, 2h, or a time").required();
    Form::new("Reschedule", title, "POST tasks/reschedule")
        .reporting("Rescheduled", "task")
        .fixed("filter", filter)
        .with([to])
}

pub(super) fn prioritize(title: &str, filter: &Value) -> Form {
    let to = field("to", "Priority", Kind::Number).hint("1 (first) to 5 (last)").required();
    Form::new("Prioritize", title, "POST tasks/prioritize")
        .reporting("Changed the priority of", "task")
        .fixed("filter", filter)
        .with([to])
}

pub(super) fn cancel(title: &str, filter: &Value) -> Form {
    let form = Form::new("Cancel", title, "POST tasks/cancel")
        .reporting("Cancelled", "task")
        .labelled("Cancel tasks")
        .fixed("filter", filter)
        .dangerous();
    form.explained("A pending task never runs, and a running one is told to stop. A matching task that one of them enqueues meanwhile is cancelled too.")
}

pub(super) fn erase(title: &str, filter: &Value) -> Form {
    erasure(title).fixed("filter", filter)
}

pub(super) fn erasure(title: &str) -> Form {
    let form =
        Form::new("Erase", title, "POST tasks/erase").reporting("Erased", "task").dangerous();
    form.previewing().explained("Their data goes for good, with that of their descendants and events. Unfinished ones are cancelled, and no undo runs.")
}

fn enqueue() -> Form {
    Form::new("Enqueue", "Enqueue a task", "POST tasks").primary().then("tasks/{id}").with([
        field("kind", "Kind", Kind::Text).required(),
        field("queue", "Queue", Kind::Text).hint("default"),
        field("payload", "Payload", Kind::Json).hint("{}"),
        field("tenant", "Tenant", Kind::Text),
        field("priority", "Priority", Kind::Number).hint("3; 1 goes first"),
        field("key", "Key", Kind::Text),
        field("scheduled_at", "Not before", Kind::Text).hint("2027-03-14T07:00Z"),
        field("max_attempts", "Most attempts", Kind::Number).hint("25"),
        field("timeout", "Timeout", Kind::Text).hint("5m"),
        field("encrypt", "Encrypt", ENCRYPT_CHOICE).hint("as its kind says"),
    ])
}
