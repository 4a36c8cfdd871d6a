//! Findings about workflows.

use anyhow::Result;
use serde::Deserialize;
use uuid::Uuid;

use super::Finding;
use crate::{Admin, format::count};

#[derive(Deserialize)]
struct DeadUndos {
    queue: String,
    kind: String,
    undos: u64,
    example: Uuid,
    workflow: Uuid,
}

pub(super) async fn diagnose(admin: &mut Admin) -> Result<Vec<Finding>> {
    let dead = sqlx::query("select to_json(d)::text from postrider._dead_undos() d limit 10");
    Ok(admin.fetch(dead).await?.into_iter().map(dead_undos).collect())
}

fn dead_undos(DeadUndos { queue, kind, undos, example, workflow }: DeadUndos) -> Finding {
    let finding = Finding::new(
        "undo_dead",
        format!(
            "{} of kind {kind} died, so a step is still in effect. One is {example}, of the \
             workflow {workflow}.",
            count(undos, "undo")
        ),
        format!(
            "postrider tasks show {example}. Mend the cause, then: postrider dead replay --kind {kind}"
        ),
    );
    finding.about(&queue, Some(&kind))
}
