//! Whose tasks wait and run.

use axum::Json;
use maud::{Markup, html};
use postrider_admin::{
    format::seconds,
    tenants::{Tenant, TenantQuery},
};
use serde_json::json;

use super::{
    form::{Form, Kind, field},
    layout::{Page, View, link},
    parts::{badge, cells, live, maybe, number, only_if, table, when},
};
use crate::{
    api::tenants::list_tenants,
    request::{Database, Paging, Params},
};

const OF_A_PAUSE: &str = "No more of its tasks start. Running ones finish, and enqueues go on.";
const OF_A_WEIGHT: &str = "Tenants with waiting tasks share the workers' time by weight.";

pub(super) async fn page(
    view: View,
    query: Params<TenantQuery>,
    paging: Paging,
    database: Database,
) -> Page {
    let Json(tenants) = list_tenants(query, paging, database).await?;

    let list = table(
        &["Tenant", "State", "#Due", "#Running", "#Longest wait", "#Run time", "#Weight", ""],
        tenants.items.iter().map(|tenant| row(&view, tenant)),
        "No tenant has a task that waits, runs or has just finished.",
    );
    let name = || [field("name", "Tenant", Kind::Text).required()];
    let actions = html! {
        (pause("Pause a tenant", "a tenant").with(name()))
        (weigh("Weigh a tenant", "a tenant", 1.0).with(name()))
    };
    Ok(view.page("Tenants", actions, html! { (filters(&view)) (live(Some(10), list)) }))
}

pub(super) fn filters(view: &View) -> Markup {
    view.plain_filter_form([
        field("tenant", "Tenant", Kind::Text),
        field("sort", "Largest", Kind::Choice(&["backlog", "wait", "share"])),
        field("window", "Run time of the last", Kind::Text).hint("1m"),
    ])
}

fn pause(label: &'static str, whom: &str) -> Form {
    Form::new(label, format!("Pause {whom}"), "POST tenants/pause").explained(OF_A_PAUSE)
}

fn weigh(label: &'static str, whom: &str, weight: f64) -> Form {
    let weight = field("weight", "Weight", Kind::Decimal).value(Some(weight)).required();
    Form::new(label, format!("Weigh {whom}"), "POST tenants/set")
        .explained(OF_A_WEIGHT)
        .with([weight])
}

fn row(view: &View, tenant: &Tenant) -> Vec<Markup> {
    let state = match (tenant.paused_at, tenant.held_until) {
        (Some(since), _) => html! { (badge("paused")) " " (when(since)) },
        (_, Some(until)) => html! { (badge("throttled")) " ends " (when(until)) },
        _ => badge("active"),
    };
    let whom = tenant.name.as_deref().unwrap_or_default();
    let switch = match tenant.paused_at.or(tenant.held_until) {
        Some(_) => Form::new("Resume", format!("Resume {whom}"), "POST tenants/resume"),
        None => pause("Pause", whom),
    };
    let (name, actions) = match &tenant.name {
        Some(name) => (
            html! { a href=(link("tasks", &[("tenant", name)])) { bdi { (name) } } },
            html! { .actions {
                (switch.fixed("name", &json!(name)))
                (weigh("Weigh", whom,  tenant.weight).fixed("name", &json!(name)))
                (super::tasks::erase(&format!("Erase {whom}"), &json!({ "tenant": name })))
            } },
        ),
        None => (html! { span.muted { "no tenant" } }, html! {}),
    };
    cells![
        name,
        state,
        number(tenant.due),
        number(tenant.running),
        maybe(tenant.longest_wait_seconds.map(seconds)),
        format!("{:.0}%", tenant.share * 100.0),
        tenant.weight,
        only_if(view.may_change(), actions),
    ]
}
