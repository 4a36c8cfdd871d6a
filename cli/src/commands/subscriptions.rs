use anyhow::Result;
use clap::Subcommand;
use postrider_admin::{
    audit::Signature,
    format::{count, or_dash},
    subscriptions::{Subscription, SubscriptionInput},
};
use postrider_schema::internal::defaults;
use serde_json::json;

use super::Target;
use crate::{
    output::{confirm, note, print_json, print_line, print_table},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add a subscription, or overwrite the one of that name
    #[command(
        after_help = "Example:\n  postrider subscriptions add billing --topic 'order.*' --kind invoice.write"
    )]
    Add {
        #[command(flatten)]
        input: Box<SubscriptionInput>,
        #[command(flatten)]
        signature: Signature,
    },
    /// List subscriptions, with what they have taken
    #[command(after_help = "Example:\n  postrider subscriptions list")]
    List,
    /// Delete a subscription and its queue; tasks that it has made go on
    #[command(after_help = "Example:\n  postrider subscriptions remove billing")]
    Remove {
        #[command(flatten)]
        target: Target,
        /// Do not ask, even if events wait in its queue
        #[arg(long, short)]
        yes: bool,
    },
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (broker, mut admin) = (settings.broker_if_set()?, settings.admin().await?);
        match self {
            Self::Add { input, signature } => {
                let (added, is_bound) =
                    admin.put_subscription(&input, broker.as_ref(), &signature).await?;
                if !is_bound {
                    note(
                        "RabbitMQ was not reached, so the subscription gets events only once a relay has bound its queue.",
                    );
                }
                if added.key_ttl_seconds < defaults::EVENT_RETENTION.as_secs_f64() {
                    note(
                        "Warning: keys are kept for less than the 24 h that events are by default. A republished one may run twice.",
                    );
                }
                if settings.json { print_json(&added) } else { print(&[added]) }
            }
            Self::List => {
                let subscriptions = admin.subscriptions().await?;
                if settings.json { print_json(&subscriptions) } else { print(&subscriptions) }
            }
            Self::Remove { target: Target { name, signature }, yes } => {
                if !yes && let Some(loss) = admin.loss_of_removing(&name, broker.as_ref()).await? {
                    confirm(&format!("Remove {name}, though {loss}?"))?;
                }
                match admin.remove_subscription(&name, broker.as_ref(), &signature).await? {
                    messages if settings.json => {
                        print_json(&json!({ "removed": name, "messages": messages }))
                    }
                    Some(messages) => print_line(format!(
                        "Removed {name}, with {} in its queue.",
                        count(messages.into(), "message")
                    )),
                    None => print_line(format!("Removed {name}. A relay will delete its queue.")),
                }
            }
        }
    }
}

fn print(subscriptions: &[Subscription]) -> Result<()> {
    let row = |Subscription { settings, traffic, .. }: &Subscription| {
        let names = [
            settings.name.clone(),
            settings.topics.join(" "),
            match &settings.signal {
                Some(signal) => {
                    format!("{} (signal {signal}, {} unmatched)", settings.kind, traffic.unmatched)
                }
                None => settings.kind.clone(),
            },
            or_dash(settings.queue.as_ref()),
        ];
        let counts =
            [traffic.received, traffic.duplicates, traffic.not_deduplicated, traffic.parked]
                .map(|count| count.to_string());
        [&names[..], &[or_dash(traffic.waiting)], &counts, &[or_dash(traffic.problem.as_ref())]]
            .concat()
    };
    let header = [
        "NAME",
        "TOPICS",
        "KIND",
        "QUEUE",
        "WAITING",
        "RECEIVED",
        "DUPLICATES",
        "NO ID",
        "PARKED",
        "PROBLEM",
    ];
    print_table(&header, subscriptions.iter().map(row))
}
