use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::{Args, Subcommand, value_parser};
use postrider_admin::{
    audit::Signature,
    events::Event,
    format::{count, instant, or_dash},
    values,
};
use serde_json::json;
use uuid::Uuid;

use crate::{
    output::{confirm, print_json, print_line, print_table, progress},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the events that wait, and then the latest that were published
    #[command(after_help = "Example:\n  postrider events list")]
    List {
        /// The most events to list
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Send retained events again, to all subscribers; subscriptions drop those that they have had
    #[command(
        after_help = "Example:\n  postrider events republish --since 2h --reason 'the broker lost its disk'"
    )]
    Republish(Republish),
    /// Give up an event that is stuck, so that those behind it on its ordering key go on
    #[command(
        after_help = "Example:\n  postrider events discard 0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47"
    )]
    Discard {
        /// The event's id
        #[arg(value_parser = values::id)]
        id: Uuid,
        #[command(flatten)]
        signature: Signature,
    },
}

#[derive(Args)]
pub(crate) struct Republish {
    /// Events published at or after this: a time, a date (UTC) or a duration ago
    #[arg(long, value_name = "WHEN", value_parser = values::past_time)]
    since: DateTime<Utc>,
    /// And up to this [default: now]
    #[arg(long, value_name = "WHEN", value_parser = values::past_time)]
    until: Option<DateTime<Utc>>,
    /// Only those with exactly this topic
    #[arg(long, value_parser = values::remark)]
    topic: Option<String>,
    /// Count them, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    signature: Signature,
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        match self {
            Self::List { limit } => {
                let events = settings.admin().await?.events(limit).await?;
                if settings.json { print_json(&events) } else { print(&events) }
            }
            Self::Republish(republish) => republish.run(settings).await,
            Self::Discard { id, signature } => {
                settings.admin().await?.discard_event(id, &signature).await?;
                if settings.json {
                    print_json(&json!({ "discarded": id }))
                } else {
                    print_line(format!("Discarded {id}."))
                }
            }
        }
    }
}

impl Republish {
    async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let (events, mut republished) =
            (admin.retained(self.since, self.until, self.topic).await?, 0);
        if !self.dry_run {
            if !self.yes && events.count > 0 {
                confirm(&format!("Really send {} again?", count(events.count, "event")))?;
            }
            let progress = progress(Some(events.count));
            let outcome =
                admin.republish(&events, &self.signature, |page| progress.inc(page)).await;
            progress.finish_and_clear();
            republished = outcome?;
        }
        match (settings.json, self.dry_run) {
            (true, _) => print_json(
                &json!({ "dry_run": self.dry_run, "count": events.count, "republished": republished }),
            ),
            (false, true) => {
                print_line(format!("Would send {} again.", count(events.count, "event")))
            }
            (false, false) => {
                print_line(format!("Relays will send {} again.", count(republished, "event")))
            }
        }
    }
}

fn print(events: &[Event]) -> Result<()> {
    let row = |event: &Event| {
        let (key, error) = (or_dash(event.ordering_key.as_ref()), or_dash(event.error.as_ref()));
        vec![
            event.id.to_string(),
            event.topic.clone(),
            key,
            event.state.clone(),
            instant(event.created_at),
            error,
        ]
    };
    print_table(
        &["ID", "TOPIC", "ORDERING KEY", "STATE", "CREATED", "ERROR"],
        events.iter().map(row),
    )
}
