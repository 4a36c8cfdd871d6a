use anyhow::Result;
use clap::Subcommand;
use postrider_admin::{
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
    /// List the shared limits
    #[command(after_help = "Example:\n  postrider limits list")]
    List,
    /// Start no more tasks of a limit's kinds
    #[command(after_help = "Example:\n  postrider limits pause mailer")]
    Pause(Target),
    /// Let a limit's tasks start again, after a pause or a hold
    #[command(after_help = "Example:\n  postrider limits resume mailer")]
    Resume(Target),
    /// Make or change a limit that several kinds share
    #[command(
        after_help = "Example:\n  postrider limits set mailer --kind mail.send,mail.digest --rate 50/s"
    )]
    Set {
        /// All the kinds that share it; repeat, or separate with commas
        #[arg(long, value_delimiter = ',', value_parser = values::name)]
        kind: Vec<String>,
        #[command(flatten)]
        limits: LimitFlags,
        #[command(flatten)]
        target: Target,
    },
    /// Remove the named settings of a limit, or the whole limit
    #[command(after_help = "Example:\n  postrider limits unset mailer")]
    Unset {
        #[command(flatten)]
        limits: UnsetLimitFlags,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (verb, target, changes) = match self {
            Self::List => return list(Scope::Limit, settings).await,
            Self::Pause(target) => ("pause", target, Changes::pausing(true)),
            Self::Resume(target) => ("resume", target, Changes::pausing(false)),
            Self::Set { kind, limits, target } => (
                "set",
                target,
                expect_some(limits.changes().with("kinds", (!kind.is_empty()).then_some(kind)))?,
            ),
            Self::Unset { limits, target } => (
                "unset",
                target,
                named_or_all(|all| limits.changes(all).with("kinds", all.then(Vec::<String>::new))),
            ),
        };
        change(Scope::Limit, verb, target, changes, settings).await
    }
}
