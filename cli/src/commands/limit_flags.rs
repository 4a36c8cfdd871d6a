//! What `queues`, `kinds` and `limits` share: the flags of a fleet-wide limit, and how one is
//! shown.

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use postrider_admin::{
    Usage,
    format::{instant, or_dash, rate},
    limits::{Changes, Limit, Scope},
    values,
};

use super::Target;
use crate::{
    output::{print_json, print_line, print_table},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct LimitFlags {
    /// The most tasks that run at once, in the whole fleet
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    global_concurrency: Option<u32>,
    /// The most tasks that start, in the whole fleet, such as 50/s or 100/m
    #[arg(long, value_parser = values::rate)]
    rate: Option<f64>,
    /// How many may start at once after a lull, under a rate [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    burst: Option<u32>,
    /// The most tasks of one tenant that run at once, in the whole fleet
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    tenant_concurrency: Option<u32>,
    /// The most tasks of one tenant that start, in the whole fleet
    #[arg(long, value_name = "RATE", value_parser = values::rate)]
    tenant_rate: Option<f64>,
    /// Set those two for this tenant alone, in place of what holds for the others
    #[arg(long, value_parser = values::tenant)]
    tenant: Option<String>,
}

impl LimitFlags {
    pub(super) fn changes(&self) -> Changes {
        Changes::default()
            .with("concurrency", self.global_concurrency)
            .with("rate", self.rate)
            .with("burst", self.burst)
            .with("tenant_concurrency", self.tenant_concurrency)
            .with("tenant_rate", self.tenant_rate)
            .with("tenant", self.tenant.clone())
    }
}

#[derive(Args)]
pub(crate) struct UnsetLimitFlags {
    /// Only the fleet-wide concurrency
    #[arg(long)]
    global_concurrency: bool,
    /// Only the rate and its burst
    #[arg(long)]
    rate: bool,
    /// Only the burst
    #[arg(long)]
    burst: bool,
    /// Only the concurrency of each tenant
    #[arg(long)]
    tenant_concurrency: bool,
    /// Only the rate of each tenant
    #[arg(long)]
    tenant_rate: bool,
    /// Only what is set for this tenant alone
    #[arg(long, value_parser = values::tenant)]
    tenant: Option<String>,
}

impl UnsetLimitFlags {
    pub(super) fn changes(&self, all: bool) -> Changes {
        let changes = Changes::default().clearing("concurrency", all || self.global_concurrency);
        let whole_override = self.tenant.is_some() && !self.tenant_concurrency && !self.tenant_rate;
        changes
            .clearing("rate", all || self.rate)
            .clearing("burst", all || self.rate || self.burst)
            .clearing("tenant_concurrency", all || whole_override || self.tenant_concurrency)
            .clearing("tenant_rate", all || whole_override || self.tenant_rate)
            .clearing("tenant_overrides", all)
            .with("tenant", self.tenant.clone())
    }
}

/// An `unset` that names no setting means all of them.
pub(super) fn named_or_all(changes: impl Fn(bool) -> Changes) -> Changes {
    changes(changes(false).is_empty())
}

pub(super) fn expect_some(changes: Changes) -> Result<Changes> {
    ensure!(!changes.is_empty(), Usage("name a setting to change; --help lists them".to_owned()));
    Ok(changes)
}

pub(super) async fn list(scope: Scope, settings: &Settings) -> Result<()> {
    let mut limits = settings.admin().await?.limits().await?;
    limits.retain(|limit| limit.scope == scope);
    if settings.json { print_json(&limits) } else { print(scope, &limits) }
}

/// Shows the result, which is nothing once no setting is left.
pub(super) async fn change(
    scope: Scope,
    verb: &str,
    target: Target,
    changes: Changes,
    settings: &Settings,
) -> Result<()> {
    let mut admin = settings.admin().await?;
    admin.change_limit(scope, &target.name, verb, &changes, &target.signature).await?;
    let mut limits = admin.limits().await?;
    limits.retain(|limit| limit.scope == scope && limit.name == target.name);
    match limits.first() {
        limit if settings.json => print_json(&limit),
        Some(_) => print(scope, &limits),
        None => print_line(format!("The {} {} has no setting left.", scope.noun(), target.name)),
    }
}

fn print(scope: Scope, limits: &[Limit]) -> Result<()> {
    let row = |limit: &Limit| {
        let notes = [
            (scope == Scope::Limit).then(|| limit.kinds.join(" ")),
            limit.tenants.describe().map(|limits| format!("per tenant {limits}")),
            limit.paused_at.map(|time| format!("paused since {}", instant(time))),
            limit.held_until.map(|time| format!("held until {}", instant(time))),
            limit.breaker.as_ref().map(|state| format!("breaker {state}")),
            limit.dead_holds_key.then(|| "dead holds key".to_owned()),
            limit.announce_dead.then(|| "announces dead".to_owned()),
            limit.defaults.describe(),
            limit.describe_retention().map(|retention| format!("keeps {retention}")),
        ];
        vec![
            limit.name.clone(),
            or_dash(limit.global_concurrency),
            rate_with_burst(limit.rate_per_second, limit.burst),
            or_dash(limit.running),
            limit.waiting.to_string(),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    let last = if scope == Scope::Limit { "KINDS" } else { "ALSO" };
    print_table(
        &[&scope.noun().to_uppercase(), "GLOBAL CONCURRENCY", "RATE", "RUNNING", "WAITING", last],
        limits.iter().map(row),
    )
}

pub(super) fn rate_with_burst(per_second: Option<f64>, burst: Option<u32>) -> String {
    or_dash(per_second.map(rate))
        + &burst.map(|burst| format!(", burst {burst}")).unwrap_or_default()
}
