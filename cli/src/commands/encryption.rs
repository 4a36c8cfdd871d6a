use anyhow::Result;
use clap::Subcommand;
use postrider_admin::{audit::Signature, format::count, rotation::KeyUse};
use serde_json::json;

use crate::{
    output::{note, print_json, print_line, print_table, progress},
    settings::Settings,
};

const ELSEWHERE: &str = "Events in RabbitMQ, exports and backups may need an old key for longer.";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show which keys stored values still need
    #[command(after_help = "Example:\n  postrider encryption keys")]
    Keys,
    /// Encrypt anew, with the first key, all that is under another of POSTRIDER_ENCRYPTION_KEYS
    #[command(after_help = "Example:\n  postrider encryption rotate --reason 'yearly rotation'")]
    Rotate(Signature),
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let Self::Rotate(signature) = self else {
            let keys = admin.encryption_keys().await?;
            return if settings.json { print_json(&keys) } else { print(&keys) };
        };
        let progress = progress(None);
        let rotated = admin.rotate(&signature, |values| progress.inc(values)).await;
        progress.finish_and_clear();
        let (rotated, keys) = (rotated?, admin.encryption_keys().await?);
        if settings.json {
            return print_json(&json!({ "rotated": rotated, "keys": keys }));
        }
        print_line(format!("Encrypted {} anew.", count(rotated, "value")))?;
        if keys.iter().any(|key| !key.is_current && key.stored_values > 0) {
            note(
                "Some are left: their task is running or locked, their key is not here, or they fail to authenticate.",
            );
        }
        print(&keys)
    }
}

fn print(keys: &[KeyUse]) -> Result<()> {
    if keys.is_empty() {
        return print_line("Nothing is encrypted, and POSTRIDER_ENCRYPTION_KEYS is not set.");
    }
    let row = |key: &KeyUse| {
        let here = match (key.is_current, key.is_held) {
            (true, _) => "encrypts",
            (_, true) => "decrypts",
            _ => "missing",
        };
        vec![
            key.key.clone(),
            here.to_owned(),
            key.stored_values.to_string(),
            key.unfinished_tasks.to_string(),
        ]
    };
    print_table(&["KEY", "HERE", "STORED VALUES", "UNFINISHED TASKS"], keys.iter().map(row))?;
    note(ELSEWHERE);
    Ok(())
}
