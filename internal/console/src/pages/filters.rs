//! The filters of pages. They live in the URL, and a page's bulk actions take the same.

use maud::{Markup, html};
use postrider_admin::{format::instant, values};
use serde_json::{Map, Value, json};

use super::{
    form::{Field, Kind, field},
    layout::View,
};
use crate::request::SHARED;

const STATES: &[&str] = &["", "pending", "running", "succeeded", "skipped", "cancelled", "dead"];
/// Names, labels and examples.
const COMMON: [(&str, &str, &str); 4] = [
    ("kind", "Kind", ""),
    ("queue", "Queue", ""),
    ("error", "Error contains", ""),
    ("since", "Since", "2h, or a date"),
];
const RARE: [(&str, &str, &str); 15] = [
    ("until", "Until", "1h, or a date"),
    ("tenant", "Tenant", ""),
    ("priority", "Priority", "1 to 5"),
    ("key", "Key", ""),
    ("error_code", "Error code", ""),
    ("message", "Message is", "order # failed"),
    ("correlation_id", "Correlation id", ""),
    ("metadata", "Metadata", "request=r-1"),
    ("ordering_key", "Ordering key", ""),
    ("late", "Late by", "15m"),
    ("schedule", "Schedule", ""),
    ("subscription", "Subscription", ""),
    ("run", "Run", ""),
    ("id", "Task id", ""),
    ("containing", "Payload contains", r#"{"order_id": 7}"#),
];

impl View {
    fn filters(&self) -> impl Iterator<Item = &(String, String)> {
        self.query.iter().filter(|(name, _)| !SHARED.contains(&name.as_str()))
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.filters().next().is_some()
    }

    /// As the API takes it.
    pub(super) fn filter(&self) -> Value {
        let all_named = |wanted: &str| {
            let named = self.filters().filter(|(name, _)| name == wanted);
            named.map(|(_, value)| json!(value)).collect()
        };
        let entry = |(name, value): &(String, String)| match name.as_str() {
            "id" | "metadata" => (name.clone(), all_named(name)),
            _ => (name.clone(), json!(value)),
        };
        self.filters().map(entry).collect::<Map<_, _>>().into()
    }

    /// The title and the filters of this page, if it has any.
    pub(super) fn refused_filter(&self) -> Option<(&'static str, Markup)> {
        match self.path.as_str() {
            "tasks" => Some(("Tasks", self.filter_form("tasks", true))),
            "dead" => Some(("Dead letters", self.filter_form("dead", false))),
            "tenants" => Some(("Tenants", super::tenants::filters(self))),
            "audit" => Some(("Audit trail", super::audit::filters(self))),
            _ => None,
        }
    }

    /// A form of these fields, with what the URL has for them.
    pub(super) fn plain_filter_form<'a>(
        &self,
        fields: impl IntoIterator<Item = Field<'a>>,
    ) -> Markup {
        html! {
            form.filters action=(self.path) role="search" aria-label="Filters" { .fields {
                @for field in fields { @let value = self.value(field.name); (field.value(value)) }
                .actions { button { "Filter" } @if self.is_filtered() { a href=(self.path) { "Clear" } } }
            } }
        }
    }

    pub(super) fn filter_form(&self, page: &str, has_state: bool) -> Markup {
        let input =
            |(name, label, hint)| field(name, label, Kind::Text).hint(hint).value(self.value(name));
        let rare = RARE.into_iter().filter(|(name, ..)| *name != "containing" || self.may_change());
        html! {
            form.filters action=(page) role="search" aria-label="Filters" {
                .fields {
                    @if has_state { (field("state", "State", Kind::Choice(STATES)).hint("any").value(self.value("state"))) }
                    @for common in COMMON { (input(common)) }
                    .actions { button { "Filter" } @if self.is_filtered() { a href=(page) { "Clear" } } }
                }
                @for name in ["since", "until"] {
                    @if let Some(time) = self.value(name).and_then(|text| values::past_time(text).ok()) {
                        p.muted { "\"" (name) "\" is " (instant(time)) }
                    }
                }
                details open[RARE.iter().any(|(name, ..)| self.value(name).is_some())] {
                    summary { "More filters" }
                    .fields { @for one in rare { (input(one)) } }
                }
            }
        }
    }
}
