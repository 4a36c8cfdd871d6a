//! Finds tasks by whatever an operator has pasted.

use anyhow::Result;
use uuid::Uuid;

use crate::{Admin, values};

/// Lists show this many digits of an id's end.
pub const SHORT_ID_DIGITS: usize = 8;

impl Admin {
    /// The tasks whose id is this text or ends with it, or one of whose attempts has it as its id.
    pub async fn tasks_named(&mut self, text: &str) -> Result<Vec<Uuid>> {
        if let Ok(id) = values::id(text) {
            let find = "select to_json(id)::text from postrider.tasks where id = $1";
            let found = self.fetch(sqlx::query(find).bind(id)).await?;
            let owner =
                "select to_json(task_id)::text from postrider.attempts where id = $1 limit 1";
            return if found.is_empty() {
                self.fetch(sqlx::query(owner).bind(id)).await
            } else {
                Ok(found)
            };
        }
        let digits = text.trim_start_matches(['…', '.']);
        if digits.len() != SHORT_ID_DIGITS || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Vec::new());
        }
        let find = "select to_json(id)::text from postrider._ids_ending_with(decode($1, 'hex')) id";
        self.fetch(sqlx::query(find).bind(digits)).await
    }
}
