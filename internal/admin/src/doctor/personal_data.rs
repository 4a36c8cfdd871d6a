//! Findings about encryption keys and erasures.

use anyhow::Result;
use serde::Deserialize;

use super::Finding;
use crate::{Admin, erasure::OpenErasure, format::count};

const SLOW_ERASURE_SECONDS: f64 = 600.0;

#[derive(Deserialize)]
struct MissingKey {
    /// None if the worker has no key at all, and the task names none.
    key: Option<String>,
    kind: String,
    queue: String,
    tasks: u64,
}

pub(super) async fn diagnose(admin: &mut Admin) -> Result<Vec<Finding>> {
    let missing = sqlx::query("select to_json(k)::text from postrider._missing_keys() k limit 10");
    let mut findings: Vec<_> = admin.fetch(missing).await?.into_iter().map(missing_key).collect();
    let open = admin.open_erasures().await?;
    findings.extend(
        open.into_iter().filter(|erasure| erasure.age > SLOW_ERASURE_SECONDS).map(slow_erasure),
    );
    Ok(findings)
}

fn missing_key(MissingKey { key, kind, queue, tasks }: MissingKey) -> Finding {
    let key = key.map_or("an encryption key".to_owned(), |id| format!("the encryption key {id}"));
    let finding = Finding::new(
        "missing_key",
        format!("A worker lacked {key}, and put back {} of kind {kind}.", count(tasks, "task")),
        format!(
            "Add it to POSTRIDER_ENCRYPTION_KEYS on every worker of queue {queue}, and upgrade any of release 1."
        ),
    );
    finding.about(&queue, Some(&kind))
}

fn slow_erasure(OpenErasure { id, age, remaining }: OpenErasure) -> Finding {
    Finding::new(
        "erasure_stuck",
        format!(
            "Erasure {id} began {:.0} minutes ago, and has {} left.",
            age / 60.0,
            count(remaining, "task")
        ),
        "See that a relay runs, and end any long transaction that keeps those tasks locked."
            .to_owned(),
    )
}
