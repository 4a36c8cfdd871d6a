//! What all bulk actions share: a preview, a question, and progress.

use anyhow::{Result, bail, ensure};
use clap::Args;
use postrider_admin::{
    audit::Signature,
    bulk::Change,
    filter::Filter,
    format::count,
    selection::{Group, Preview},
    values,
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    output::{confirm, note, print_json, print_line, print_table, progress},
    settings::Settings,
};

const SHOWN_GROUPS: usize = 20;

#[derive(Args)]
pub(crate) struct Bulk {
    /// These tasks, as with --id
    #[arg(value_name = "ID", value_parser = values::id)]
    ids: Vec<Uuid>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Take at most this many tasks, the oldest
    #[arg(long, value_name = "N")]
    pub(super) limit: Option<u64>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    pub(super) signature: Signature,
}

impl Bulk {
    pub(super) fn filter(&self) -> Filter {
        let mut filter = self.filter.clone();
        filter.id.extend(&self.ids);
        filter
    }

    /// Shows the preview, and says whether to go on. `scope` is such as "dead", and `deed` such as
    /// "replay 3 tasks".
    pub(super) fn agree(
        &self,
        preview: &Preview,
        scope: &str,
        deed: &str,
        settings: &Settings,
    ) -> Result<bool> {
        if preview.count + preview.expired == 0 && !self.filter().id.is_empty() {
            bail!("no {scope} task matches; `postrider tasks show ID` gives a task's state");
        }
        if !settings.json {
            print_preview(preview)?;
            if self.dry_run {
                print_line(format!("Would {deed}."))?;
            } else if preview.count == 0 {
                print_line(format!("There is no {scope} task to take."))?;
            }
        }
        if self.dry_run || preview.count == 0 {
            return Ok(false);
        }
        if !self.yes {
            confirm(&format!("Really {deed}?"))?;
        }
        Ok(true)
    }

    pub(super) fn describe(&self, preview: &Preview) -> Value {
        json!({ "dry_run": self.dry_run, "count": preview.count, "groups": preview.groups })
    }

    pub(super) async fn run(self, change: Change, settings: &Settings) -> Result<()> {
        let (filter, scope, verb, done) = match change {
            Change::Cancel => (self.filter().unfinished(), "unfinished", "cancel", "Cancelled"),
            Change::Reschedule(_) => {
                (self.filter().pending(), "pending", "reschedule", "Rescheduled")
            }
            Change::Discard => (self.filter().dead(), "dead", "discard", "Discarded"),
        };
        let mut admin = settings.admin().await?;
        let selection = admin.select(filter, self.limit).await?;
        let preview = admin.preview(&selection).await?;

        let (mut changed, mut locked) = (0, 0);
        if self.agree(
            &preview,
            scope,
            &format!("{verb} {}", count(preview.count, "task")),
            settings,
        )? {
            let progress = progress(Some(preview.count));
            let outcome = admin
                .change(change, &selection, &self.signature, |tasks| progress.inc(tasks))
                .await;
            // Finishing moves the bar to its end.
            let so_far = count(progress.position(), "task");
            progress.finish_and_clear();
            let outcome =
                outcome.map_err(|error| anyhow::anyhow!("{error}; stopped after {so_far}"))?;
            (changed, locked) = (outcome.tasks, outcome.locked);
            if !settings.json {
                print_line(format!("{done} {so_far}."))?;
            }
        }
        if settings.json {
            let mut answer = self.describe(&preview);
            answer["changed"] = json!(changed);
            answer["locked"] = json!(locked);
            print_json(&answer)?;
        }
        ensure!(
            locked == 0,
            "left {} that another transaction keeps locked; try again later",
            count(locked, "task")
        );
        Ok(())
    }
}

fn print_preview(Preview { groups, expired, .. }: &Preview) -> Result<()> {
    if !groups.is_empty() {
        let row = |Group { kind, queue, state, error_code, count }: &Group| {
            vec![
                kind.clone(),
                queue.clone(),
                state.clone(),
                error_code.clone().unwrap_or_default(),
                count.to_string(),
            ]
        };
        print_table(
            &["KIND", "QUEUE", "STATE", "ERROR CODE", "TASKS"],
            groups.iter().take(SHOWN_GROUPS).map(row),
        )?;
    }
    if groups.len() > SHOWN_GROUPS {
        print_line(format!(
            "… and {}.",
            count((groups.len() - SHOWN_GROUPS) as u64, "smaller group")
        ))?;
    }
    if *expired > 0 {
        note(format!("Leaving {} dead.", count(*expired, "expired task")));
    }
    Ok(())
}
