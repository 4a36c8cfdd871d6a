use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use postrider_admin::{
    kind_defaults::KindDefaults,
    limits::{Changes, Scope},
    values,
};

use super::{
    Target,
    limit_flags::{LimitFlags, UnsetLimitFlags, change, expect_some, list, named_or_all},
};
use crate::settings::Settings;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the kinds that have a setting
    #[command(after_help = "Example:\n  postrider kinds list")]
    List,
    /// Start no more tasks of a kind; other kinds on its queue go on
    #[command(after_help = "Example:\n  postrider kinds pause mail.send")]
    Pause(Target),
    /// Let a kind's tasks start again, after a pause, a hold or an open breaker
    #[command(after_help = "Example:\n  postrider kinds resume mail.send")]
    Resume(Target),
    /// Change a kind's settings
    #[command(
        after_help = "Example:\n  postrider kinds set charge --global-concurrency 20 --breaker"
    )]
    Set {
        #[command(flatten)]
        limits: LimitFlags,
        /// Stop starting tasks while most attempts fail; probe, and ramp back up
        #[arg(long)]
        breaker: bool,
        /// Let a dead task hold up its ordering key until it is replayed or discarded
        #[arg(long)]
        dead_holds_key: bool,
        /// Publish the event postrider.dead.KIND when a task dies
        #[arg(long)]
        announce_dead: bool,
        #[command(flatten)]
        retention: RetentionFlags,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        defaults: Box<KindDefaults>,
    },
    /// Remove a kind's settings: those named, or all
    #[command(after_help = "Example:\n  postrider kinds unset charge --rate")]
    Unset {
        #[command(flatten)]
        limits: UnsetLimitFlags,
        /// Only its defaults
        #[arg(long)]
        defaults: bool,
        /// Only the retention of finished tasks
        #[arg(long)]
        retention: bool,
        /// Only the retention of dead tasks, which then stay
        #[arg(long)]
        dead_retention: bool,
        /// Only the dropping of payloads
        #[arg(long)]
        drop_payload: bool,
        /// Only the breaker
        #[arg(long)]
        breaker: bool,
        /// Only the holding of keys; those that are held stay so
        #[arg(long)]
        dead_holds_key: bool,
        /// Only the announcing of dead tasks
        #[arg(long)]
        announce_dead: bool,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Retention")]
pub(crate) struct RetentionFlags {
    /// Keep its finished tasks this long, in place of the relays' --retention; 0 also drops payloads
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    retention: Option<Duration>,
    /// Discard and delete its dead tasks after this long [default: they stay]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    dead_retention: Option<Duration>,
    /// Drop a task's payload as it succeeds
    #[arg(long)]
    drop_payload: bool,
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let switching = |changes: Changes, switches: [bool; 3], to: bool| {
            let columns =
                ["has_breaker", "dead_holds_key", "announces_dead"].into_iter().zip(switches);
            columns.fold(changes, |changes, (column, is_named)| {
                changes.with(column, is_named.then_some(to))
            })
        };
        let (verb, target, changes) = match self {
            Self::List => return list(Scope::Kind, settings).await,
            Self::Pause(target) => ("pause", target, Changes::pausing(true)),
            Self::Resume(target) => ("resume", target, Changes::pausing(false)),
            Self::Set {
                retention,
                limits,
                defaults,
                breaker,
                dead_holds_key,
                announce_dead,
                target,
            } => (
                "set",
                target,
                expect_some(switching(
                    limits
                        .changes()
                        .with("more_defaults", defaults.to_stored()?)
                        .with_length("retention", retention.retention.map(Some))
                        .with_length("dead_retention", retention.dead_retention.map(Some))
                        .with("drops_payload", retention.drop_payload.then_some(true)),
                    [breaker, dead_holds_key, announce_dead],
                    true,
                ))?,
            ),
            Self::Unset {
                retention,
                dead_retention,
                drop_payload,
                limits,
                defaults,
                breaker,
                dead_holds_key,
                announce_dead,
                target,
            } => {
                let changes = |all| {
                    switching(
                        limits
                            .changes(all)
                            .clearing("defaults", all || defaults)
                            .clearing("retention", all || retention)
                            .clearing("dead_retention", all || dead_retention)
                            .with("drops_payload", (all || drop_payload).then_some(false)),
                        [breaker, dead_holds_key, announce_dead].map(|named| all || named),
                        false,
                    )
                };
                ("unset", target, named_or_all(changes))
            }
        };
        change(Scope::Kind, verb, target, changes, settings).await
    }
}
