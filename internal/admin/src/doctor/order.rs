//! Findings about who goes next: priorities that starve, and tenants that are paused.

use anyhow::Result;
use postrider_schema::internal::interval;
use serde::Deserialize;

use super::{Finding, Patience};
use crate::{
    Admin,
    format::{count, seconds},
    tenants::Tenant,
};

const PAUSED: &str = "select to_json(t)::text from postrider._tenants(now()) t
    where paused_at is not null and due > 0 order by due desc limit 10";

#[derive(Deserialize)]
struct Starving {
    queue: String,
    priority: u8,
    due: u64,
    longest_wait: f64,
    ahead: u8,
}

pub(super) async fn diagnose(admin: &mut Admin, patience: &Patience) -> Result<Vec<Finding>> {
    let starving = sqlx::query("select to_json(s)::text from postrider._starving_priorities($1) s");
    let starving = admin.fetch(starving.bind(interval(patience.max_wait))).await?;
    let paused = admin.fetch(sqlx::query(PAUSED)).await?;
    Ok(paused.into_iter().map(paused_tenant).chain(starving.into_iter().map(starved)).collect())
}

fn paused_tenant(tenant: Tenant) -> Finding {
    Finding::new(
        "tenant_paused",
        format!(
            "The tenant {:?} is paused, and has {}.",
            tenant.name.unwrap_or_default(),
            count(tenant.due, "due task")
        ),
        "`postrider audit` says who paused it and why. Then: postrider tenants resume NAME",
    )
}

fn starved(Starving { queue, priority, due, longest_wait, ahead }: Starving) -> Finding {
    let finding = Finding::new(
        "priority_starving",
        format!(
            "Priority {priority} of queue {queue} is starving: none of its {} has started, for up to \
             {}, while priority {ahead} runs.",
            count(due, "due task"),
            seconds(longest_wait)
        ),
        format!(
            "Add workers, or move them forward: \
             postrider tasks prioritize --queue {queue} --priority {priority} --to {ahead}"
        ),
    );
    finding.about(&queue, None)
}
