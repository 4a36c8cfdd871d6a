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
    parts::{badge, brief, cells, live, maybe, number, only_if, table, when},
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
    let search = html! {
        form.filters action="tenants" role="search" aria-label="Filters" { .fields {
            (field("tenant", "Tenant", Kind::Text).value(view.value("tenant")))
            (field("sort", "Largest", Kind::Choice(&["backlog", "wait", "share"])).value(view.value("sort")))
            (field("window", "Run time of the last", Kind::Text).value(view.value("window")).hint("1m"))
            .actions { button { "Show" } }
        } }
    };
    let list = table(
        &["Tenant", "State", "#Due", "#Running", "#Longest wait", "#Run time", "#Weight", ""],
        tenants.items.iter().map(|tenant| row(&view, tenant)),
        "No tenant has a task that waits, runs or has just finished.",
    );
    let name = || [field("name", "Tenant", Kind::Text).required()];
    let actions = html! {
        (pause("Pause a tenant").with(name()))
        (weigh("Weigh a tenant", 1.0).with(name()))
    };
    Ok(view.page("Tenants", actions, html! { (search) (live(Some(10), list)) }))
}

fn pause(label: &'static str) -> Form {
    Form::new(label, "Pause a tenant", "POST tenants/pause").explained(OF_A_PAUSE)
}

fn weigh(label: &'static str, weight: f64) -> Form {
    let weight = field("weight", "Weight", Kind::Decimal).value(Some(weight)).required();
    Form::new(label, "Weigh a tenant", "POST tenants/set").explained(OF_A_WEIGHT).with([weight])
}

fn row(view: &View, tenant: &Tenant) -> Vec<Markup> {
    let state = match (tenant.paused_at, tenant.held_until) {
        (Some(since), _) => html! { (badge("paused")) " " (when(since)) },
        (_, Some(until)) => html! { (badge("held")) " ends " (when(until)) },
        _ => badge("active"),
    };
    let switch = match tenant.paused_at.or(tenant.held_until) {
        Some(_) => Form::new("Resume", "Resume a tenant", "POST tenants/resume"),
        None => pause("Pause"),
    };
    let (name, actions) = match &tenant.name {
        Some(name) => (
            html! { a href=(link("tasks", &[("tenant", name)])) { (brief(name)) } },
            html! { .actions {
                (switch.fixed("name", &json!(name)))
                (weigh("Weigh", tenant.weight).fixed("name", &json!(name)))
                (super::tasks::erase("Erase a tenant", &json!({ "tenant": name })))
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
