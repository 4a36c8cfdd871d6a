//! Who did what, when and why.

use axum::Json;
use maud::{Markup, html};
use postrider_admin::audit::{Action, ActionFilter};
use serde_json::Value;

use super::{
    form::{Kind, field},
    layout::{Page, View, link},
    parts::{cells, exactly, maybe, number, table},
};
use crate::{
    api::health::audit,
    request::{Database, Paging, Params},
};

/// A longer list of values is a click away.
const SHOWN_VALUES: usize = 3;

pub(super) async fn page(
    view: View,
    query: Params<ActionFilter>,
    paging: Paging,
    database: Database,
) -> Page {
    let Json(actions) = audit(query, paging, database).await?;
    let if_empty = match view.is_filtered() {
        true => "No action matches.",
        false => {
            "Nothing is recorded. Every change by an operator shows here, from the console, the API or the command."
        }
    };
    let body = html! { (filters(&view)) (action_table(&actions.items, if_empty)) (view.pager(actions.next.as_deref())) };
    Ok(view.page("Audit trail", html! {}, body))
}

pub(super) fn filters(view: &View) -> Markup {
    view.plain_filter_form([
        field("actor", "Who", Kind::Text),
        field("action", "What", Kind::Text).hint("replay"),
        field("text", "Reason or detail contains", Kind::Text),
        field("since", "Since", Kind::Text).hint("2h, or a date"),
        field("until", "Until", Kind::Text).hint("1h, or a date"),
    ])
}

pub(super) fn action_table(actions: &[Action], if_empty: &str) -> Markup {
    let row = |action: &Action| {
        cells![
            exactly(action.at),
            html! { bdi title={ "PostgreSQL role " (action.database_role) } { (action.actor) } },
            deed(action),
            maybe(action.tasks.map(number)),
            maybe(action.reason.as_ref()),
            particulars(&action.detail),
        ]
    };
    table(&["When", "Who", "What", "#Tasks", "Reason", "Detail"], actions.iter().map(row), if_empty)
}

pub(super) fn deed(action: &Action) -> Markup {
    html! { @if action.action == "dead replay" { a href={ "replays/" (action.id) } { (action.action) } } @else { (action.action) } }
}

/// All of an action's detail, with links to what it names.
pub(super) fn particulars(detail: &Value) -> Markup {
    let values =
        |name: &str, values: &[Value]| html! { @for value in values { " " (linked(name, value)) } };
    html! {
        @for (name, value) in detail.as_object().into_iter().flatten() {
            @let label = name.replace('_', " ");
            @match value {
                Value::Array(list) if list.len() > SHOWN_VALUES => details { summary { (label) ": " (list.len()) " in all" } (values(name, list)) },
                Value::Array(list) => div { span.muted { (label) } (values(name, list)) },
                _ => div { span.muted { (label) } " " (linked(name, value)) },
            }
        }
    }
}

fn linked(name: &str, value: &Value) -> Markup {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let target = match name {
        _ if text.starts_with('(') => None,
        "id" => Some(format!("tasks/{text}")),
        "kind" => Some(format!("kinds/{text}")),
        "schedule" | "schedules" => Some(format!("schedules/{text}")),
        "replay" => Some(format!("replays/{text}")),
        "run" => Some(format!("runs/{text}")),
        "tenant" => Some(link("tenants", &[("tenant", &text)])),
        "key" | "ordering_key" | "correlation_id" => Some(link("tasks", &[(name, &text)])),
        "queue" | "to_queue" => Some("queues".to_owned()),
        "limit" if value.is_string() => Some("queues".to_owned()),
        "subscription" | "event" => Some("subscriptions".to_owned()),
        "worker" | "host" => Some("workers".to_owned()),
        _ => None,
    };
    html! { @if let Some(target) = target { a.named href=(target) { bdi { (text) } } } @else { bdi { (text) } } }
}
