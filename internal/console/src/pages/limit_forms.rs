//! The forms that change queues, kinds and shared limits.

use maud::{Markup, html};
use postrider_admin::{
    format::{length, rate},
    kind_defaults::KindDefaults,
    limits::{Limit, Scope, TenantLimits},
};
use serde_json::json;

use super::{
    form::{Field, Form, Kind, field, pause_or_resume},
    tasks::ENCRYPT_CHOICE,
};

const OF_DEFAULTS: &str =
    "Enqueues from SQL, the command and the API get these, unless they give their own.";
pub(super) const OF_A_PAUSE: &str =
    "No more of its tasks start. Running ones finish, and enqueues go on.";
const OF_SETTINGS: &str = "The fleet follows within 2 s. An empty field means no limit.";

/// For a kind or a shared limit, which may have no setting yet.
pub(super) fn changes(scope: Scope, name: &str, limit: Option<&Limit>) -> Markup {
    let path = format!("{}s/{name}", scope.noun());
    let is_stopped =
        matches!(limit.and_then(Limit::restraint), Some("paused" | "throttled" | "breaker open"));
    let fields = if scope == Scope::Limit { limit_fields(limit) } else { kind_fields(limit) };
    html! {
        (pause_or_resume(is_stopped, name, &path, OF_A_PAUSE))
        (settings(Form::new("Change", format!("Change {name}"), format!("PATCH {path}")), fields))
        (tenant_override(name, &path))
        @if scope == Scope::Limit { (Form::new("Remove", format!("Remove {name}"), format!("DELETE {path}")).dangerous()) }
    }
}

pub(super) fn defaults(kind: &str, defaults: &KindDefaults, version: Option<String>) -> Form {
    let form =
        Form::new("Defaults", format!("Defaults of {kind}"), format!("PUT kinds/{kind}/defaults"));
    form.labelled("Set defaults")
        .explained(OF_DEFAULTS)
        .with(default_fields(defaults))
        .overwriting(version)
}

pub(super) fn settings(form: Form, fields: Vec<Field>) -> Form {
    form.explained(OF_SETTINGS).with(fields.into_iter().map(Field::only_if_changed))
}

pub(super) fn limits(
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

pub(super) fn kind_fields(limit: Option<&Limit>) -> Vec<Field<'static>> {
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

pub(super) fn limit_fields(limit: Option<&Limit>) -> Vec<Field<'static>> {
    let kinds = field("kinds", "Kinds", Kind::List)
        .value(limit.map(|limit| limit.kinds.join(", ")))
        .hint("mail.send, mail.digest");
    [kinds.required()].into_iter().chain(limits_of(limit)).collect()
}

pub(super) fn tenant_override(name: &str, path: &str) -> Form {
    let form =
        Form::new("Limit a tenant", format!("Limit one tenant in {name}"), format!("PATCH {path}"));
    form.explained("An empty field means what holds for the other tenants.").with([
        field("tenant", "Tenant", Kind::Text).required(),
        field("tenant_concurrency", "Most at once", Kind::Number),
        field("tenant_rate", "Rate", Kind::Text).hint("such as 5/s"),
    ])
}
