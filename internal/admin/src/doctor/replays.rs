//! Findings about replays.

use anyhow::Result;
use serde::Deserialize;

use super::Finding;
use crate::{Admin, format::count};

#[derive(Deserialize)]
struct Halted {
    id: i64,
    waiting: u64,
}

pub(super) async fn diagnose(admin: &mut Admin) -> Result<Vec<Finding>> {
    let halted = sqlx::query("select to_json(r)::text from postrider._halted_replays() r");
    let finding = |Halted { id, waiting }| {
        Finding::new(
            "replay_halted",
            format!(
                "Replay {id} has halted, since too many tasks failed again. It has {} to go.",
                count(waiting, "task")
            ),
            format!("Mend the cause, then: postrider replays resume {id}. Or discard its tasks."),
        )
    };
    Ok(admin.fetch(halted).await?.into_iter().map(finding).collect())
}
