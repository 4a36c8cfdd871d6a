use anyhow::Result;

use clap::{Subcommand, value_parser};
use postrider_admin::{
    audit::Signature,
    format::{count, instant},
    parking::{ParkedMessage, Parking},
    values,
};

use serde_json::json;

use crate::{
    output::{confirm, note, print_json, print_line, print_table},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List parked messages, oldest first; they stay parked
    #[command(after_help = "Example:\n  postrider parking list --payload")]
    List {
        /// The most messages to list
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u16).range(1..=10_000))]
        limit: u16,
        /// Show their bodies too
        #[arg(long)]
        payload: bool,
    },
    /// Send parked messages back to their queues; those that still cannot be read are parked again
    #[command(after_help = "Example:\n  postrider parking retry --subscription billing")]
    Retry {
        /// Only the events of this subscription
        #[arg(long, value_name = "NAME", value_parser = values::name)]
        subscription: Option<String>,
        /// Accepted as in other commands; this one never asks
        #[arg(long, short, hide = true)]
        yes: bool,
        #[command(flatten)]
        signature: Signature,
    },
    /// Delete all parked messages; no task is lost by it, but parked events are
    #[command(after_help = "Example:\n  postrider parking purge --reason 'sent by an old script'")]
    Purge {
        /// Count them, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        signature: Signature,
    },
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (broker, mut admin) = (settings.broker()?, settings.admin().await?);
        match self {
            Self::List { limit, payload } => {
                let Parking { count, items } = admin.parked(&broker, limit, payload).await?;
                list(items, payload, settings)?;
                if count > limit.into() {
                    note(format!("There are {count} in all; raise --limit."));
                }
                Ok(())
            }
            Self::Retry { subscription, signature, .. } => {
                let sent = admin.retry_parked(&broker, subscription.as_deref(), &signature).await?;
                if settings.json {
                    return print_json(&sent);
                }
                print_line(format!(
                    "Sent {} of {} back.",
                    sent.retried,
                    count(sent.count, "parked message")
                ))
            }
            Self::Purge { dry_run, yes, signature } => {
                let inspector = admin.inspector(&broker).await?;
                let parked = u64::from(inspector.parked_count().await?);
                let mut purged = 0;
                if !dry_run && parked > 0 {
                    if !yes {
                        confirm(&format!("Really purge {}?", count(parked, "message")))?;
                    }
                    admin
                        .record_action(&signature, "parking purge", json!({ "messages": parked }))
                        .await?;
                    purged = inspector.purge_parked().await?.into();
                }
                inspector.close().await;
                match (settings.json, dry_run) {
                    (true, _) => print_json(
                        &json!({ "dry_run": dry_run, "count": parked, "purged": purged }),
                    ),
                    (false, true) => {
                        print_line(format!("Would purge {}.", count(parked, "message")))
                    }
                    (false, false) => print_line(format!("Purged {}.", count(purged, "message"))),
                }
            }
        }
    }
}

fn list(messages: Vec<ParkedMessage>, with_payload: bool, settings: &Settings) -> Result<()> {
    if settings.json {
        return print_json(&messages);
    } else if messages.is_empty() {
        note("Nothing is parked.");
        return Ok(());
    }
    let row = |message: ParkedMessage| {
        let cells = [
            message.parked_at.map(instant).unwrap_or_default(),
            message.source(),
            message.bytes.to_string(),
            message.reason,
        ];
        cells.into_iter().chain(message.payload).collect()
    };
    let header = ["PARKED", "FROM", "BYTES", "REASON", "PAYLOAD"];
    print_table(&header[..header.len() - usize::from(!with_payload)], messages.into_iter().map(row))
}
