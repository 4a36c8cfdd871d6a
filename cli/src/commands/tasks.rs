use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::{Args, Subcommand, value_parser};
use postrider_admin::{
    audit::Signature,
    bulk::Change,
    cut_page,
    filter::Filter,
    format::instant,
    tasks::Page,
    values,
    workflows::{SignalInput, Signalled},
};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{bulk::Bulk, timeline};
use crate::{
    output::{note, print_json, print_line, print_table},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List tasks, newest first
    #[command(
        after_help = "Example:\n  postrider tasks list --kind order.close --state pending --since 1h"
    )]
    List(Box<List>),
    /// Show a task's timeline, with links to its traces
    #[command(
        after_help = "Example:\n  postrider tasks show 0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47 --payload"
    )]
    Show {
        /// The id of the task, or of one of its attempts
        #[arg(value_parser = values::id)]
        id: Uuid,
        /// Show the payload and result too
        #[arg(long)]
        payload: bool,
    },
    /// Cancel pending tasks, and stop running ones
    #[command(
        after_help = "Example:\n  postrider tasks cancel --kind mail.send --state pending --reason 'wrong template'"
    )]
    Cancel {
        /// Also cancel all that the matching tasks have enqueued, of any kind and at any depth
        #[arg(long)]
        descendants: bool,
        #[command(flatten)]
        bulk: Box<Bulk>,
    },
    /// Remove all data of tasks, their descendants and their events; unfinished ones are cancelled
    #[command(
        after_help = "Example:\n  postrider tasks erase --tenant acme --reason 'request 1742'"
    )]
    Erase(Box<Bulk>),
    /// Move pending tasks to another time
    #[command(
        after_help = "Example:\n  postrider tasks reschedule --kind payment.charge --error timeout --to now"
    )]
    Reschedule {
        /// now, a time, a date (UTC) or a duration from now
        #[arg(long, value_name = "WHEN", value_parser = values::coming_time)]
        to: DateTime<Utc>,
        #[command(flatten)]
        bulk: Box<Bulk>,
    },
    /// Send a signal to a workflow
    #[command(
        after_help = "Example:\n  postrider tasks signal 0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47 packed '{\"parcel\": 7}'"
    )]
    Signal {
        /// The task's id
        #[arg(value_parser = values::id)]
        id: Uuid,
        /// The signal's name
        #[arg(value_parser = values::name)]
        name: String,
        /// Its payload [default: null]
        #[arg(value_name = "JSON", value_parser = values::json, allow_negative_numbers = true)]
        payload: Option<String>,
        /// Drop it if the task has had a signal with this id
        #[arg(long, value_name = "TEXT")]
        signal_id: Option<String>,
        #[command(flatten)]
        signature: Signature,
    },
    /// Give pending tasks another priority
    #[command(
        after_help = "Example:\n  postrider tasks prioritize --kind mail.send --tenant acme --to 1"
    )]
    Prioritize {
        /// From 1 (first) to 5 (last)
        #[arg(long, value_name = "N", value_parser = values::priority)]
        to: u8,
        #[command(flatten)]
        bulk: Box<Bulk>,
    },
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        match self {
            Self::List(list) => list.run(settings).await,
            Self::Cancel { descendants, bulk } => bulk.cancel(descendants, settings).await,
            Self::Erase(bulk) => bulk.erase(settings).await,
            Self::Reschedule { to, bulk } => bulk.run(Change::Reschedule(to), settings).await,
            Self::Prioritize { to, bulk } => bulk.run(Change::Prioritize(to), settings).await,
            Self::Signal { id, name, payload, signal_id, signature } => {
                let payload = payload.map(RawValue::from_string).transpose()?;
                let input = SignalInput { name, payload, signal_id };
                match settings.admin().await?.signal(id, &input, &signature).await? {
                    signalled if settings.json => print_json(&signalled),
                    Signalled { duplicate: true, .. } => {
                        print_line("The task has had a signal with that id, so none was sent.")
                    }
                    _ => print_line(format!("Sent the signal {}.", input.name)),
                }
            }
            Self::Show { id, payload } => {
                let timeline =
                    settings.admin().await?.timeline(id, payload, settings.jaeger_url()).await?;
                if settings.json { print_json(&timeline) } else { timeline::print(&timeline) }
            }
        }
    }
}

#[derive(Args)]
pub(crate) struct List {
    /// The most tasks to list
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// Go on after this task, the last of the previous page
    #[arg(long, value_name = "ID", value_parser = values::id)]
    after: Option<Uuid>,
    /// Show payloads and results too
    #[arg(long)]
    payload: bool,
    #[command(flatten)]
    pub(super) filter: Filter,
}

impl List {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let page = Page { after: self.after, limit: self.limit + 1, with_payload: self.payload };
        let mut tasks = settings.admin().await?.tasks(&self.filter, &page).await?;
        let has_more = cut_page(&mut tasks, self.limit);

        if settings.json {
            print_json(&tasks)?;
        } else if tasks.is_empty() {
            note("No task matches.");
        } else {
            let header = [
                "ID",
                "KIND",
                "QUEUE",
                "STATE",
                "KEY",
                "ATTEMPTS",
                "DUE OR FINISHED",
                "LAST ERROR",
                "PAYLOAD",
            ];
            let columns = header.len() - usize::from(!self.payload);
            let rows = tasks.iter().map(|task| {
                let cells = [
                    task.id.to_string(),
                    task.kind.clone(),
                    task.queue.clone(),
                    task.state.clone(),
                    task.key.clone().unwrap_or_default(),
                    task.attempt.to_string(),
                    task.waiting_for
                        .clone()
                        .unwrap_or_else(|| instant(task.finished_at.unwrap_or(task.available_at))),
                    task.last_error.clone().unwrap_or_default(),
                    task.payload.as_ref().map(ToString::to_string).unwrap_or_default(),
                ];
                cells[..columns].to_vec()
            });
            print_table(&header[..columns], rows)?;
        }
        if let Some(last) = tasks.last().filter(|_| has_more) {
            note(format!("There are more; add --after {} or raise --limit.", last.id));
        }
        Ok(())
    }
}
