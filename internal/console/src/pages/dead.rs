//! Dead tasks by their cause.

use maud::{Markup, html};
use postrider_admin::error_line::NONE;
use postrider_admin::{
    dead::{Cause, Grouping},
    tasks,
};
use serde_json::{Value, json};

use super::{
    form::{Form, Kind, field},
    layout::{Page, View},
    parts::{brief, cells, kind_link, maybe, number, table, when},
    replay::{guard_fields, replay_table},
    tasks::task_table,
};
use crate::request::{Database, Matching, Paging};

const SHOWN_GROUPS: u32 = 100;
const SHOWN_REPLAYS: u32 = 3;
/// How many tasks are counted, so that the page comes quickly. Masking a message takes far longer.
const COUNTED_BY_CODE: u32 = 100_000;
pub(super) const COUNTED_BY_MESSAGE: u32 = 10_000;

pub(super) async fn page(
    view: View,
    Matching(filter): Matching,

    paging: Paging,
    mut database: Database,
) -> Page {
    let by = if view.value("by").is_some_and(|by| by.eq_ignore_ascii_case("code")) {
        Grouping::Code
    } else {
        Grouping::Message
    };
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
            (discard("Discard the dead tasks that match", &filter).previewing())
            (replay_many("Replay the dead tasks that match", &filter))
        }
    };
    let if_empty = if view.is_filtered() {
        "No dead task matches."
    } else {
        "No task is dead. One that runs out of attempts waits here until you replay or discard it."
    };
    let body = html! {
        (view.filter_form("dead", false))
        header.title { h2 { "Causes" } (view.switch("by", [("message", "By message"), ("code", "By code")])) }
        (cause_table(&view, &causes, by, if_empty))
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

/// Each row can be listed, replayed or discarded alone, within the page's own filter.
pub(super) fn cause_table(view: &View, causes: &[Cause], by: Grouping, if_empty: &str) -> Markup {
    let row = |cause: &Cause| {
        let code = cause.error_code.as_deref().unwrap_or(NONE);
        let message = (by == Grouping::Message).then(|| cause.message.as_deref().unwrap_or(NONE));
        let narrowed =
            [("kind", Some(cause.kind.as_str())), ("error_code", Some(code)), ("message", message)];
        let mut filter = view.filter();
        for (name, value) in narrowed.iter().filter(|(_, value)| value.is_some()) {
            filter[name] = json!(value);
        }
        let these = format!("the tasks of {} that died of {}", cause.kind, message.unwrap_or(code));
        let actions = html! { .actions {
            a.button href=(view.link_to("dead", &narrowed)) { "Only these" }
            @if view.may_change() {
                (discard(&format!("Discard {these}"), &filter).previewing().labelled("Discard these"))
                (replay_many(&format!("Replay {these}"), &filter).labelled("Replay these"))
            }
        } };
        cells![
            html! { strong { (number(cause.count)) } },
            kind_link(&cause.kind),
            maybe(cause.error_code.as_ref().map(|code| html! { code { (code) } })),
            maybe(cause.message.as_deref().map(brief)),
            when(cause.first_at),
            when(cause.last_at),
            actions,
        ]
    };
    let message = if by == Grouping::Message { "Message" } else { "One of its messages" };
    table(
        &["#Tasks", "Kind", "Error code", message, "First", "Last", ""],
        causes.iter().map(row),
        if_empty,
    )
}

fn replay_many(title: &str, filter: &Value) -> Form {
    let form = replay(title, filter).previewing().with(guard_fields(true));
    form.explained(
        "It starts with a trial, ramps up to the rate, and halts by itself if too many fail again.",
    )
    .with([
        field("to_queue", "Into another queue", Kind::Text),
        field("limit", "At most", Kind::Number).hint("100000"),
    ])
}

pub(super) fn replay(title: &str, filter: &Value) -> Form {
    Form::new("Replay", title, "POST dead/replay")
        .reporting("Began to replay", "task")
        .fixed("filter", filter)
        .primary()
        .then("replays/{replay.id}")
}

pub(super) fn discard(title: &str, filter: &Value) -> Form {
    let form = Form::new("Discard", title, "POST dead/discard")
        .reporting("Discarded", "task")
        .fixed("filter", filter)
        .dangerous();
    form.explained("A discarded task counts as cancelled, and can never be replayed.")
}
