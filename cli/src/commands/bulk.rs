//! What all bulk actions share: a preview, a question, and progress.

use anyhow::{Result, bail, ensure};
use clap::Args;
use postrider_admin::{
    Admin,
    audit::Signature,
    bulk::{Change, Changed, FinishedTask},
    erasure::OUT_OF_REACH,
    filter::Filter,
    format::count,
    selection::{Group, Preview, Selection},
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

    pub(super) async fn cancel(self, descendants: bool, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let selection = admin.select(self.filter(), self.limit).await?.to_cancel(descendants);
        self.apply(Change::Cancel, selection, admin, settings).await
    }

    /// It goes on when no task matches, since events, keys and audit details may.
    pub(super) async fn erase(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let mut selection = admin.select(self.filter(), self.limit).await?.to_erase()?;
        let preview = admin.preview(&mut selection).await?;
        let extent =
            |tasks, events| format!("{} and {}", count(tasks, "task"), count(events, "event"));
        if !settings.json {
            print_preview(&preview)?;
        }
        note(OUT_OF_REACH);
        let mut changed = Changed::default();
        if !self.dry_run {
            if !self.yes {
                confirm(&format!(
                    "Really erase {}, for good?",
                    extent(preview.count, preview.events)
                ))?;
            }
            changed = self.carry_out(Change::Erase, selection, &preview, &mut admin).await?;
        }
        if settings.json {
            let mut answer = self.describe_change(&preview, &changed);
            answer["events"] = json!(if self.dry_run { preview.events } else { changed.events });
            print_json(&answer)?;
        } else if self.dry_run {
            print_line(format!("Would erase {}.", extent(preview.count, preview.events)))?;
        } else {
            print_line(format!("Erased {}.", extent(changed.tasks, changed.events)))?;
        }
        ensure!(
            changed.locked == 0,
            "another transaction keeps {} locked; relays erase what is left once it ends",
            count(changed.locked, "task")
        );
        Ok(())
    }

    pub(super) async fn run(self, change: Change, settings: &Settings) -> Result<()> {
        let filter = match change {
            Change::Discard => self.filter().dead(),
            _ => self.filter().pending(),
        };
        let mut admin = settings.admin().await?;
        let selection = admin.select(filter, self.limit).await?;
        self.apply(change, selection, admin, settings).await
    }

    fn describe_change(&self, preview: &Preview, changed: &Changed) -> Value {
        let mut answer = self.describe(preview);
        answer["changed"] = json!(changed.tasks);
        answer["locked"] = json!(changed.locked);
        answer
    }

    async fn carry_out(
        &self,
        change: Change,
        selection: Selection,
        preview: &Preview,
        admin: &mut Admin,
    ) -> Result<Changed> {
        let progress = progress(Some(preview.count));
        let outcome =
            admin.change(change, selection, &self.signature, |tasks| progress.inc(tasks)).await;
        // Finishing moves the bar to its end.
        let so_far = count(progress.position(), "task");
        progress.finish_and_clear();
        outcome.map_err(|error| anyhow::anyhow!("{error}; stopped after {so_far}"))
    }

    async fn apply(
        self,
        change: Change,
        mut selection: Selection,
        mut admin: Admin,
        settings: &Settings,
    ) -> Result<()> {
        let (scope, verb, done) = match change {
            Change::Cancel => ("unfinished", "cancel", "Cancelled"),
            Change::Reschedule(_) => ("pending", "reschedule", "Rescheduled"),
            Change::Prioritize(_) => ("pending", "prioritize", "Changed the priority of"),
            Change::Discard => ("dead", "discard", "Discarded"),
            Change::Erase => ("unerased", "erase", "Erased"),
        };
        let preview = admin.preview(&mut selection).await?;
        let mut changed = Changed::default();
        if preview.count == 0 && matches!(change, Change::Cancel) {
            admin.finished_among(&self.filter().id).await?.iter().for_each(note_finished);
        }
        if self.agree(
            &preview,
            scope,
            &format!("{verb} {}", count(preview.count, "task")),
            settings,
        )? {
            changed = self.carry_out(change, selection, &preview, &mut admin).await?;
            if !settings.json {
                print_line(format!("{done} {}.", count(changed.tasks, "task")))?;
                for FinishedTask { id, state } in &changed.already_finished {
                    print_line(format!("Task {id} had already finished: {state}."))?;
                }
            }
        }
        if settings.json {
            let mut answer = self.describe_change(&preview, &changed);
            if matches!(change, Change::Cancel) {
                answer["already_finished"] = json!(changed.already_finished);
            }
            print_json(&answer)?;
        }
        ensure!(
            changed.locked == 0,
            "left {} that another transaction keeps locked; try again later",
            count(changed.locked, "task")
        );
        Ok(())
    }
}

fn note_finished(FinishedTask { id, state }: &FinishedTask) {
    note(format!("Task {id} had already finished: {state}."));
}

fn print_preview(Preview { groups, expired, followed_up, .. }: &Preview) -> Result<()> {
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
    if *followed_up > 0 {
        print_line(format!(
            "Warning: the on_dead follow-up of {} has run or is about to, and a replay does not undo it.",
            count(*followed_up, "task")
        ))?;
    }
    if *expired > 0 {
        note(format!("Leaving {} dead.", count(*expired, "expired task")));
    }
    Ok(())
}
