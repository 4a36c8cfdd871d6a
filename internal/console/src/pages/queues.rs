//! Queues, kinds and shared limits, with their settings.

use super::tasks::ENCRYPT_CHOICE;
use maud::{Markup, html};
use postrider_admin::format::length;
use postrider_admin::{
    format::rate,
    kind_defaults::KindDefaults,
    limits::{Limit, Scope, TenantLimits},
    queues::Queue,
};
use serde_json::json;

use super::{
    form::{Field, Form, Kind, field, pause_or_resume},
    layout::{Page, View, link},
    parts::{badge, cells, live, maybe, number, only_if, table, when},
};
use crate::request::Database;

const OF_DEFAULTS: &str =
    "Enqueues from SQL, the command and the API get these, unless they give their own.";
const OF_A_PAUSE: &str = "No more of its tasks start. Running ones finish, and enqueues go on.";
const OF_SETTINGS: &str = "The fleet follows within 2 s. An empty field means no limit.";

pub(super) async fn page(view: View, mut database: Database) -> Page {
    let (queues, limits) = (database.queues().await?, database.limits().await?);
    let rows = |scope| {
        limits.iter().filter(move |limit| limit.scope == scope).map(|limit| gate_row(&view, limit))
    };
    let headings = |first, own| {
        [first, "State", own, "#At once", "#Rate", "Per tenant", "#Running", "#Held back", ""]
    };
    let body = html! {
        (table(
            &["Queue", "State", "#Workers", "#Slots", "#At once", "#Rate", "Per tenant", "#Bundle", "#Backlog cap", ""],
            queues.iter().map(|queue| queue_row(&view, queue)),
            "No queue has had a worker or a setting yet.",
        ))
        h2 { "Kinds with settings" }
        (table(&headings("Kind", "Also"), rows(Scope::Kind), "No kind is paused or limited. A limited kind holds up no other on its queue."))
        h2 { "Shared limits" }
        (table(&headings("Limit", "Kinds"), rows(Scope::Limit), "None yet. Kinds that call one provider can share its rate."))
    };
    let name = |label| [field("{name}", label, Kind::Text).required()];
    let actions = html! {
        (Form::new("Pause a kind", "Pause a kind", "POST kinds/{name}/pause").explained(OF_A_PAUSE).with(name("Kind")))
        (settings(Form::new("Limit a kind", "Limit a kind", "PATCH kinds/{name}").with(name("Kind")), kind_fields(None)))
        (Form::new("Give a kind defaults", "Give a kind defaults", "PUT kinds/{name}/defaults").explained(OF_DEFAULTS).with(name("Kind")).with(default_fields(&KindDefaults::default())))
        (settings(Form::new("Add a shared limit", "Add a shared limit", "PATCH limits/{name}").with(name("Name")), limit_fields(None)))
    };
    Ok(view.page("Queues", actions, live(Some(5), body)))
}

fn settings(form: Form, fields: Vec<Field>) -> Form {
    form.explained(OF_SETTINGS).with(fields.into_iter().map(Field::only_if_changed))
}

fn limits(
    at_once: Option<u32>,
    per_second: Option<f64>,
    burst: Option<u32>,
    tenants: Option<&TenantLimits>,
) -> Vec<Field<'static>> {
    let each = tenants.map(|limits| &limits.each);
    vec![
        field("global_concurrency", "Most at once, in the fleet", Kind::Number).value(at_once),
        field("rate", "Rate", Kind::Text).value(per_second.map(rate)).hint("such as 50/s"),
        field("burst", "Burst", Kind::Number).value(burst).hint("1"),
        field("tenant_concurrency", "Most at once, for each tenant", Kind::Number)
            .value(each.and_then(|each| each.tenant_concurrency)),
        field("tenant_rate", "Rate for each tenant", Kind::Text)
            .value(each.and_then(|each| each.tenant_rate_per_second).map(rate)),
    ]
}

fn limits_of(limit: Option<&Limit>) -> Vec<Field<'static>> {
    limit.map_or_else(
        || limits(None, None, None, None),
        |limit| {
            limits(
                limit.global_concurrency,
                limit.rate_per_second,
                limit.burst,
                Some(&limit.tenants),
            )
        },
    )
}

fn default_fields(defaults: &KindDefaults) -> [Field<'static>; 9] {
    [
        field("queue", "Queue", Kind::Text).value(defaults.queue.as_ref()).hint("default"),
        field("max_attempts", "Most attempts", Kind::Number)
            .value(defaults.max_attempts)
            .hint("25"),
        field("timeout", "Timeout", Kind::Text).value(defaults.timeout.as_ref()).hint("5m"),
        field("backoff_base", "First wait after a failure", Kind::Text)
            .value(defaults.backoff_base.as_ref())
            .hint("1s"),
        field("backoff_cap", "Longest wait after a failure", Kind::Text)
            .value(defaults.backoff_cap.as_ref())
            .hint("1h"),
        field("jitter", "Jitter", Kind::Decimal).value(defaults.jitter).hint("0.5"),
        field("priority", "Priority", Kind::Number).value(defaults.priority).hint("3"),
        field("on_dead", "Kind that follows a death", Kind::Text).value(defaults.on_dead.as_ref()),
        field("encrypt", "Encrypt", ENCRYPT_CHOICE).hint("nothing").value(
            defaults.encrypt.map(|what| json!(what).as_str().unwrap_or_default().replace('_', "-")),
        ),
    ]
}

fn kind_fields(limit: Option<&Limit>) -> Vec<Field<'static>> {
    let check = |name, label, is_on: fn(&Limit) -> bool| {
        field(name, label, Kind::Check).value(limit.map(is_on))
    };
    let switches = [
        check("breaker", "Circuit breaker", |limit| limit.breaker.is_some()),
        check("dead_holds_key", "A dead task holds its ordering key", |limit| limit.dead_holds_key),
        check("announce_dead", "Announce dead tasks", |limit| limit.announce_dead),
        check("drop_payload", "Drop the payload at success", |limit| limit.drop_payload),
        field("retention", "Keep finished tasks for", Kind::Text)
            .hint("as relays do")
            .value(limit.and_then(|limit| limit.retention_seconds).map(length)),
        field("dead_retention", "Keep dead tasks for", Kind::Text)
            .hint("for good")
            .value(limit.and_then(|limit| limit.dead_retention_seconds).map(length)),
    ];
    limits_of(limit).into_iter().chain(switches).collect()
}

fn limit_fields(limit: Option<&Limit>) -> Vec<Field<'static>> {
    let kinds = field("kinds", "Kinds", Kind::List)
        .value(limit.map(|limit| limit.kinds.join(", ")))
        .hint("mail.send, mail.digest");
    [kinds.required()].into_iter().chain(limits_of(limit)).collect()
}

fn tenant_override(name: &str, path: &str) -> Form {
    let form =
        Form::new("Limit a tenant", format!("Limit one tenant in {name}"), format!("PATCH {path}"));
    form.explained("An empty field means what holds for the other tenants.").with([
        field("tenant", "Tenant", Kind::Text).required(),
        field("tenant_concurrency", "Most at once", Kind::Number),
        field("tenant_rate", "Rate", Kind::Text).hint("such as 5/s"),
    ])
}

fn rate_cell(per_second: Option<f64>, burst: Option<u32>) -> Markup {
    html! { (maybe(per_second.map(rate))) @if let Some(burst) = burst { ", burst " (burst) } }
}

fn queue_row(view: &View, queue: &Queue) -> Vec<Markup> {
    let (name, path) = (&queue.name, format!("queues/{}", queue.name));
    let mut fields =
        limits(queue.global_concurrency, queue.rate_per_second, queue.burst, Some(&queue.tenants));
    fields.extend([
        field("worker_concurrency", "Slots of each worker", Kind::Number)
            .value(queue.worker_concurrency)
            .hint("as its code says"),
        field("bundle", "Tasks in one message", Kind::Number)
            .value((!queue.bundle_auto).then_some(queue.bundle))
            .hint("auto"),
        field("max_backlog", "Backlog cap", Kind::Number).value(queue.max_backlog),
        field("shortest_first", "Shortest first", Kind::Check).value(Some(queue.shortest_first)),
        field("announce_dead", "Announce dead tasks", Kind::Check).value(Some(queue.announce_dead)),
    ]);
    let actions = html! { .actions {
        (pause_or_resume(queue.paused_at.is_some(), name, &path, OF_A_PAUSE))
        (settings(Form::new("Change", format!("Change {name}"), format!("PATCH {path}")), fields))
        (tenant_override(name, &path))
            @if queue.workers == 0 {
                (Form::new("Remove", format!("Remove {name}"), format!("DELETE {path}")).dangerous())
            }
        }
    };
    let state = html! {
        @if let Some(since) = queue.paused_at { (badge("paused")) " " (when(since)) } @else { (badge(if queue.workers > 0 { "active" } else { "no worker" })) }
        @if queue.full { " " (badge("full")) }
        @if queue.shortest_first { " " (badge("shortest first")) }
    };
    cells![
        html! { a href=(link("tasks", &[("queue", name)])) { (name) } },
        state,
        queue.workers,
        number(queue.slots),
        maybe(queue.global_concurrency.map(number)),
        rate_cell(queue.rate_per_second, queue.burst),
        maybe(queue.tenants.describe()),
        queue.bundle_text(),
        maybe(queue.max_backlog.map(number)),
        only_if(view.may_change(), actions),
    ]
}

fn gate_row(view: &View, limit: &Limit) -> Vec<Markup> {
    let (name, path, is_limit) = (
        &limit.name,
        format!("{}s/{}", limit.scope.noun(), limit.name),
        limit.scope == Scope::Limit,
    );
    let is_stopped = limit.paused_at.is_some()
        || limit.held_until.is_some()
        || limit.breaker.as_deref() == Some("open");
    let fields = if is_limit { limit_fields(Some(limit)) } else { kind_fields(Some(limit)) };
    let actions = html! { .actions {
        (pause_or_resume(is_stopped, name, &path, OF_A_PAUSE))
        (settings(Form::new("Change", format!("Change {name}"), format!("PATCH {path}")), fields))
        (tenant_override(name, &path))
        @if !is_limit { (Form::new("Defaults", format!("Defaults of {name}"), format!("PUT {path}/defaults")).explained(OF_DEFAULTS).with(default_fields(&limit.defaults))) }
        @if is_limit { (Form::new("Remove", format!("Remove {name}"), format!("DELETE {path}")).dangerous()) }
    } };
    let state = match (limit.paused_at, limit.held_until) {
        (Some(since), _) => html! { (badge("paused")) " " (when(since)) },
        (_, Some(until)) => html! { (badge("held")) " ends " (when(until)) },
        _ => badge("active"),
    };
    let own = html! {
        @if is_limit { (limit.kinds.join(", ")) }
        @if let Some(state) = &limit.breaker { "breaker " (badge(state)) " " }
        @if limit.dead_holds_key { (badge("dead holds key")) " " }
        @if limit.announce_dead { (badge("announces dead")) " " }
        @if let Some(defaults) = limit.defaults.describe() { (defaults) }
        @if let Some(retention) = limit.describe_retention() { " keeps " (retention) }
    };
    cells![
        name,
        state,
        own,
        maybe(limit.global_concurrency.map(number)),
        rate_cell(limit.rate_per_second, limit.burst),
        maybe(limit.tenants.describe()),
        maybe(limit.running.map(number)),
        number(limit.waiting),
        only_if(view.may_change(), actions),
    ]
}
