//! Erasing someone's data, and the erasures so far.

use maud::html;
use postrider_admin::{
    audit::ActionFilter,
    erasure::OUT_OF_REACH,
    format::{count, seconds},
};

use super::{
    audit::action_table,
    form::{Kind, field},
    layout::{Page, View},
    parts::live,
    tasks::erasure,
};
use crate::request::Database;

const SHOWN: u32 = 20;

pub(super) async fn page(view: View, mut database: Database) -> Page {
    let filter = ActionFilter { action: Some("tasks erase".to_owned()), ..ActionFilter::default() };
    let (open, past) =
        (database.open_erasures().await?, database.actions(None, &filter, SHOWN).await?);
    let form = erasure("Erase someone's data").fixed("filter", &serde_json::json!({})).with([
        field("filter.tenant", "Tenant", Kind::Text),
        field("filter.key", "Key", Kind::Text),
        field("filter.correlation_id", "Correlation id", Kind::Text),
        field("filter.metadata", "Metadata", Kind::List).hint("customer=7"),
        field("filter.containing", "Payload contains", Kind::Text).hint(r#"{"customer": 7}"#),
        field("filter.kind", "Only of the kind", Kind::Text),
    ]);
    let body = html! {
        p.muted { "An erasure removes every copy that Postrider holds of some tasks' data. " (OUT_OF_REACH) }
        @for erasure in &open {
            p.notice.warn { "Erasure " (erasure.id) " began " (seconds(erasure.age)) " ago, and has " (count(erasure.remaining, "task")) " left. Relays finish it." }
        }
        h2 { "Latest erasures" }
        (action_table(&past, "Nothing has been erased."))
    };
    Ok(view.page("Erasure", html! { (form) }, live(Some(5), body)))
}
