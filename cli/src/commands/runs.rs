//! `schedules runs`, `run` and `backfill`.

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::{Args, value_parser};
use postrider_admin::{
    format::{count, or_dash, plain_instant, span, window},
    runs::{Run, RunDetail},
    values,
};
use serde_json::json;
use uuid::Uuid;

use super::Target;
use crate::{
    output::{confirm, note, print_json, print_line, print_table, printable},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct List {
    /// A schedule; without one, the runs of all schedules and fan-outs
    #[arg(value_parser = values::name)]
    name: Option<String>,
    /// Show this run, with its shards
    #[arg(long, value_parser = values::id)]
    id: Option<Uuid>,
    /// The most runs, or shards, to list
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// Go on after this run, the last of the previous page
    #[arg(long, value_name = "ID", value_parser = values::id, conflicts_with = "id")]
    after: Option<Uuid>,
}

impl List {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        if let Some(id) = self.id {
            return show(
                &admin.run(id, 0, self.limit, settings.jaeger_url()).await?,
                self.limit,
                settings,
            );
        }
        let runs = admin.runs(self.name.as_deref(), self.after, self.limit).await?;
        if let Some(name) = self.name.filter(|_| runs.is_empty()) {
            // A mistyped name is an error, but the runs of a removed schedule can still be listed.
            admin.schedule(&name).await?;
        }
        if settings.json {
            return print_json(&runs);
        }
        print(&runs)?;
        note(if runs.is_empty() {
            "There is no run."
        } else {
            "For a run's shards: postrider schedules runs --id RUN"
        });
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct RunNow {
    /// Only on the worker of this name
    #[arg(long, value_name = "NAME", value_parser = values::remark)]
    worker: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl RunNow {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let id = admin
            .run_now(&self.target.name, self.worker.as_deref(), &self.target.signature)
            .await?;
        let RunDetail { run, .. } = admin.run(id, 0, 0, None).await?;
        if run.state == "waiting" {
            note("It starts once the schedule's earlier runs have ended.");
        }
        if settings.json { print_json(&run) } else { print(&[run]) }
    }
}

#[derive(Args)]
pub(crate) struct Backfill {
    /// The start of the period: a time, a date (UTC) or a duration ago
    #[arg(long, value_name = "WHEN", value_parser = values::past_time)]
    since: DateTime<Utc>,
    /// Its end [default: now]
    #[arg(long, value_name = "WHEN", value_parser = values::past_time)]
    until: Option<DateTime<Utc>>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

impl Backfill {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (mut admin, Target { name, signature }) = (settings.admin().await?, &self.target);
        let windows = admin.past_windows(name, self.since, self.until, None).await?;
        let period = windows
            .first()
            .zip(windows.last())
            .map(|(first, last)| window((first.start, last.end)));
        let runs = format!(
            "{} for {}",
            count(windows.len() as u64, "run"),
            period.as_deref().unwrap_or("this period")
        );
        let mut ids = Vec::new();
        if !self.dry_run && !windows.is_empty() {
            if !self.yes {
                confirm(&format!("Really add {runs}?"))?;
            }
            ids = admin.backfill(name, &windows, signature).await?;
        }
        if settings.json {
            return print_json(
                &json!({ "dry_run": self.dry_run, "count": windows.len(), "windows": windows, "runs": ids }),
            );
        }
        print_line(format!("{} {runs}.", if self.dry_run { "Would add" } else { "Added" }))
    }
}

fn print(runs: &[Run]) -> Result<()> {
    let row = |run: &Run| {
        vec![
            run.id.to_string(),
            or_dash(run.schedule.as_ref()),
            run.cause.clone(),
            run.reason.as_ref().map_or(run.overall_state().to_owned(), |reason| {
                format!("{} ({reason})", run.state)
            }),
            or_dash(
                run.window_start.zip(run.window_end).map(window).or(run.instant.map(plain_instant)),
            ),
            format!("{}/{}", run.succeeded, run.total),
            run.dead.to_string(),
            or_dash(run.finished_at.filter(|_| run.total > 0).map(|end| span(run.created_at, end))),
        ]
    };
    print_table(
        &["RUN", "SCHEDULE", "CAUSE", "STATE", "WINDOW", "SUCCEEDED", "DEAD", "TOOK"],
        runs.iter().map(row),
    )
}

fn show(detail: &RunDetail, limit: u32, settings: &Settings) -> Result<()> {
    if detail.run.total > limit {
        note(format!("The run has {} shards; raise --limit to see them all.", detail.run.total));
    }
    if settings.json {
        return print_json(detail);
    }
    print(std::slice::from_ref(&detail.run))?;
    for task in &detail.tasks {
        let place =
            task.shard.map_or(format!("then {}", task.kind), |number| format!("shard {number}"));
        let parameter =
            task.parameter.as_ref().map(|value| format!(" ({value})")).unwrap_or_default();
        print_line(format!(
            "\n{}",
            printable(&format!("{place}{parameter}: {}, task {}", task.state, task.id))
        ))?;
        for attempt in &task.attempts {
            let (outcome, trace) = (
                attempt.outcome.as_deref(),
                attempt.trace_url.as_ref().or(attempt.trace_id.as_ref()),
            );
            let trace = trace.map(|trace| format!(", trace {trace}")).unwrap_or_default();
            print_line(printable(&format!(
                "  attempt {}: {} on {}{trace}",
                attempt.number,
                outcome.unwrap_or("running"),
                attempt.worker
            )))?;
        }
        if let Some(error) = task.last_error.as_ref().filter(|_| task.state != "succeeded") {
            print_line(format!("  {}", printable(error.lines().last().unwrap_or_default())))?;
        }
    }
    Ok(())
}
