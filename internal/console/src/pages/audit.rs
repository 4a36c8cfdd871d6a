//! Who did what, when and why.

use axum::Json;
use maud::{Markup, html};
use postrider_admin::audit::Action;

use super::{
    layout::{Page, View},
    parts::{brief, cells, exactly, maybe, number, table},
};
use crate::{
    api::health::{AuditQuery, audit},
    request::{Database, Paging, Params},
};

pub(super) async fn page(
    view: View,
    query: Params<AuditQuery>,
    paging: Paging,
    database: Database,
) -> Page {
    let Json(actions) = audit(query, paging, database).await?;
    let row = |action: &Action| {
        cells![
            exactly(action.at),
            html! { bdi title={ "PostgreSQL role " (action.database_role) } { (action.actor) } },
            deed(action),
            maybe(action.tasks.map(number)),
            maybe(action.reason.as_ref()),
            html! { code { (brief(&action.particulars())) } },
        ]
    };
    let if_empty = "Nothing is recorded. Every change by an operator shows here, from the console, the API or the command.";
    let body = html! {
        (table(&["When", "Who", "What", "#Tasks", "Reason", "Detail"], actions.items.iter().map(row), if_empty))
        (view.pager(actions.next.as_deref()))
    };
    Ok(view.page("Audit trail", html! {}, body))
}

pub(super) fn deed(action: &Action) -> Markup {
    html! { @if action.action == "dead replay" { a href={ "replays/" (action.id) } { (action.action) } } @else { (action.action) } }
}
