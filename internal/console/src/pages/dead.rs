//! Dead tasks by their cause.

use maud::{Markup, html};
use postrider_admin::{
    dead::{Cause, Grouping},
    tasks,
};
use serde_json::Value;

use super::{
    form::{Form, Kind, field},
    layout::{Page, View},
    parts::{brief, cells, maybe, number, table, when},
    replay::{guard_fields, replay_table},
    tasks::task_table,
};
use crate::{
    api::dead::SummaryQuery,
    request::{Database, Matching, Paging, Shared},
};

const SHOWN_GROUPS: u32 = 100;
const SHOWN_REPLAYS: u32 = 3;
/// How many tasks are counted, so that the page comes quickly. Masking a message takes far longer.
const COUNTED_BY_CODE: u32 = 100_000;
const COUNTED_BY_MESSAGE: u32 = 10_000;

pub(super) async fn page(
    view: View,
    Matching(filter): Matching,
    Shared(SummaryQuery { by }): Shared<SummaryQuery>,
    paging: Paging,
    mut database: Database,
) -> Page {
    let most = if by == Grouping::Code { COUNTED_BY_CODE } else { COUNTED_BY_MESSAGE };
    let causes = database.dead_summary(filter.clone(), by, Some(most), SHOWN_GROUPS).await?;
    let counted: u64 = causes.iter().map(|cause| cause.count).sum();
    let page =
        tasks::Page { after: paging.after()?, limit: paging.to_fetch(), with_payload: false };
    let tasks =
        if causes.is_empty() { Vec::new() } else { database.tasks(&filter.dead(), &page).await? };
    let (tasks, replays) =
        (paging.page(tasks, |task| task.id), database.replays(None, SHOWN_REPLAYS).await?);

    let filter = view.filter();
    let actions = html! {
        @if !causes.is_empty() {
            (discard("Discard the dead tasks that match", &filter).previewing("task"))
            (replay("Replay the dead tasks that match", &filter).previewing("task").with(guard_fields(true))
                .explained("It starts with a trial, ramps up to the rate, and halts by itself if too many fail again.")
                .with([field("to_queue", "Into another queue", Kind::Text), field("limit", "At most", Kind::Number).hint("100000")]))
        }
    };
    let if_empty = if view.is_filtered() {
        "No dead task matches."
    } else {
        "No task is dead. One that runs out of attempts waits here until you replay or discard it."
    };
    let body = html! {
        (view.filter_form("dead", false))
        header.title { h2 { "Causes" } (view.switch("by", [("code", "By code"), ("message", "By message")])) }
        (table(&["#Tasks", "Kind", "Error code", "Message", "First", "Last", ""], causes.iter().map(|cause| cause_row(&view, cause)), if_empty))
        @if counted >= most.into() || causes.len() == SHOWN_GROUPS as usize {
            p.muted { "These are the largest groups among the latest " (number(most)) " to die. " code { "postrider dead summary" } " counts all." }
        }
        @if !replays.is_empty() {
            header.title { h2 { "Latest replays" } a href="replays" { "All replays" } }
            (replay_table(&replays))
        }
        @if !causes.is_empty() { h2 { "Tasks" } (task_table(&tasks.items, "There are no more.")) (view.pager(tasks.next.as_deref())) }
    };
    Ok(view.page("Dead letters", actions, body))
}

fn cause_row(view: &View, cause: &Cause) -> Vec<Markup> {
    let narrowed =
        view.link_with(&[("kind", Some(&cause.kind)), ("error_code", cause.error_code.as_deref())]);
    cells![
        html! { strong { (number(cause.count)) } },
        cause.kind,
        maybe(cause.error_code.as_ref().map(|code| html! { code { (code) } })),
        maybe(cause.message.as_deref().map(brief)),
        when(cause.first_at),
        when(cause.last_at),
        html! { a.button href=(narrowed) { (if cause.error_code.is_some() { "Only this code" } else { "Only this kind" }) } },
    ]
}

pub(super) fn replay(title: &str, filter: &Value) -> Form {
    Form::new("Replay", title, "POST dead/replay")
        .fixed("filter", filter)
        .primary()
        .then("replays/{replay.id}")
}

pub(super) fn discard(title: &str, filter: &Value) -> Form {
    let form = Form::new("Discard", title, "POST dead/discard").fixed("filter", filter).dangerous();
    form.explained("A discarded task counts as cancelled, and can never be replayed.")
}
