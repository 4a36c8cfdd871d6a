use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Result;
use clap::{Subcommand, value_parser};
use postrider_admin::{
    bulk::Change,
    cut_page,
    dead::{Cause, Grouping},
    filter::Filter,
    format::{count, instant},
};

use super::{bulk::Bulk, replay, tasks::List};
use crate::{
    output::{note, print_json, print_table, printable_json, progress},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Count dead tasks by their cause
    #[command(after_help = "Example:\n  postrider dead summary --by message --since 2h")]
    Summary {
        /// What a group has in common
        #[arg(long, default_value = "code", ignore_case = true)]
        by: Grouping,
        /// The most groups to list
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
        limit: u32,
        #[command(flatten)]
        filter: Filter,
    },
    /// List dead tasks, newest first
    #[command(after_help = "Example:\n  postrider dead list --error timeout --since 2h")]
    List(List),
    /// Run dead tasks again, with their id, key and history, and a fresh attempt budget
    #[command(after_help = replay::AFTER_HELP)]
    Replay(replay::Arguments),
    /// Give dead tasks up: they become cancelled, and free their keys
    #[command(
        after_help = "Example:\n  postrider dead discard --kind mail.send --until 7d --reason 'too late now'"
    )]
    Discard(Bulk),
    /// Print dead tasks with their payloads, as JSON Lines that `enqueue --file` takes
    #[command(
        after_help = "Example:\n  postrider dead export --kind payment.charge > charges.jsonl"
    )]
    Export(Filter),
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        match self {
            Self::Summary { by, limit, filter } => summarise(filter, by, limit, settings).await,
            Self::List(mut list) => {
                list.filter = list.filter.dead();
                list.run(settings).await
            }
            Self::Replay(replay) => replay.run(settings).await,
            Self::Discard(bulk) => bulk.run(Change::Discard, settings).await,
            Self::Export(filter) => export(filter, settings).await,
        }
    }
}

async fn summarise(
    filter: Filter,
    grouping: Grouping,
    limit: u32,
    settings: &Settings,
) -> Result<()> {
    let mut causes =
        settings.admin().await?.dead_summary(filter, grouping, None, limit + 1).await?;
    let has_more = cut_page(&mut causes, limit);
    if settings.json {
        print_json(&causes)?;
    } else if causes.is_empty() {
        note("No dead task matches.");
    } else {
        let row = |Cause { kind, error_code, message, count, first_at, last_at }| {
            let (code, message) = (error_code.unwrap_or_default(), message.unwrap_or_default());
            vec![count.to_string(), kind, code, instant(first_at), instant(last_at), message]
        };
        let message = if grouping == Grouping::Message { "MESSAGE" } else { "EXAMPLE" };
        print_table(
            &["TASKS", "KIND", "ERROR CODE", "FIRST", "LAST", message],
            causes.into_iter().map(row),
        )?;
    }
    if has_more {
        note("There are more groups; raise --limit.");
    }
    Ok(())
}

async fn export(filter: Filter, settings: &Settings) -> Result<()> {
    let (mut admin, mut output) = (settings.admin().await?, BufWriter::new(io::stdout()));
    let progress =
        if io::stdout().is_terminal() { indicatif::ProgressBar::hidden() } else { progress(None) };
    let [opening, comma, closing] = if settings.json { ["[\n", ",", "]\n"] } else { [""; 3] };
    write!(output, "{opening}")?;
    let write = |task: &_| {
        let comma = if progress.position() > 0 { comma } else { "" };
        progress.inc(1);
        Ok(writeln!(output, "{comma}{}", printable_json(&serde_json::to_string(task)?))?)
    };
    admin.export_dead(filter, write).await?;
    write!(output, "{closing}")?;
    output.flush()?;
    progress.finish_and_clear();
    note(format!("Exported {}.", count(progress.position(), "task")));
    Ok(())
}
