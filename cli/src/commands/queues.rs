use anyhow::Result;
use clap::{Subcommand, value_parser};
use postrider_admin::{
    format::{instant, or_dash},
    queues::Queue,
};
use serde_json::{Value, json};

use super::{
    Target,
    limit_flags::{LimitFlags, UnsetLimitFlags, expect_some, named_or_all, rate_with_burst},
};
use crate::{
    output::{print_json, print_line, print_table},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the queues that have had a worker or a setting
    #[command(after_help = "Example:\n  postrider queues list")]
    List,
    /// Start no more of a queue's tasks; running ones finish, and enqueues go on
    #[command(after_help = "Example:\n  postrider queues pause payments")]
    Pause(Target),
    /// Let a queue's tasks start again, after a pause or a hold
    #[command(after_help = "Example:\n  postrider queues resume payments")]
    Resume(Target),
    /// Change a queue's settings; the fleet follows within 2 s
    #[command(
        after_help = "Example:\n  postrider queues set imports --worker-concurrency 4 --rate 100/s"
    )]
    Set {
        /// The slots of each worker, in place of what its code says
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
        worker_concurrency: Option<u32>,
        #[command(flatten)]
        limits: LimitFlags,
        /// The most tasks in one RabbitMQ message, or auto to go by the workers' pace [default: auto]
        #[arg(long, value_name = "N", value_parser = bundle)]
        bundle: Option<Value>,
        /// Refuse enqueues while this many tasks have come due and are unfinished
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        max_backlog: Option<i32>,
        /// Let kinds that have run quickly go ahead of slow ones
        #[arg(long)]
        shortest_first: bool,
        /// Publish the event postrider.dead.KIND when a task dies
        #[arg(long)]
        announce_dead: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Put a queue's settings back to their defaults: those named, or all
    #[command(after_help = "Example:\n  postrider queues unset imports --rate")]
    Unset {
        /// Only the slots of each worker
        #[arg(long)]
        worker_concurrency: bool,
        #[command(flatten)]
        limits: UnsetLimitFlags,
        /// Only the bundle size
        #[arg(long)]
        bundle: bool,
        /// Only the cap on the backlog
        #[arg(long)]
        max_backlog: bool,
        /// Only shortest first
        #[arg(long)]
        shortest_first: bool,
        /// Only the announcing of dead tasks
        #[arg(long)]
        announce_dead: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Remove a queue that has no unfinished task and no worker, from PostgreSQL and RabbitMQ
    #[command(after_help = "Example:\n  postrider queues remove imports")]
    Remove(Target),
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        match &self {
            Self::List => {}
            Self::Remove(Target { name, signature }) => {
                admin.remove_queue(name, &settings.broker()?, signature).await?;
                return if settings.json {
                    print_json(&json!({ "removed": name }))
                } else {
                    print_line(format!("Removed queue {name}."))
                };
            }
            Self::Pause(target) => admin.set_paused(&target.name, true, &target.signature).await?,
            Self::Resume(target) => {
                admin.set_paused(&target.name, false, &target.signature).await?
            }
            Self::Set {
                worker_concurrency,
                limits,
                bundle,
                max_backlog,
                shortest_first,
                announce_dead,
                target,
            } => {
                let changes = limits.changes().with("worker_concurrency", *worker_concurrency);
                let changes = changes
                    .with("announces_dead", announce_dead.then_some(true))
                    .with("shortest_first", shortest_first.then_some(true));
                let changes = expect_some(
                    changes.with("bundle", bundle.clone()).with("max_backlog", *max_backlog),
                )?;
                admin.change_queue(&target.name, "set", &changes, &target.signature).await?;
            }
            Self::Unset {
                worker_concurrency,
                limits,
                bundle,
                max_backlog,
                shortest_first,
                announce_dead,
                target,
            } => {
                let changes = named_or_all(|all| {
                    let changes = limits
                        .changes(all)
                        .clearing("worker_concurrency", all || *worker_concurrency);
                    let changes =
                        changes.with("announces_dead", (all || *announce_dead).then_some(false));
                    changes
                        .clearing("bundle", all || *bundle)
                        .clearing("max_backlog", all || *max_backlog)
                        .clearing("shortest_first", all || *shortest_first)
                });
                admin.change_queue(&target.name, "unset", &changes, &target.signature).await?;
            }
        }
        let mut queues = admin.queues().await?;
        let (Self::Pause(target)
        | Self::Resume(target)
        | Self::Set { target, .. }
        | Self::Unset { target, .. }) = self
        else {
            return if settings.json { print_json(&queues) } else { print(&queues) };
        };
        queues.retain(|queue| queue.name == target.name);
        if settings.json { print_json(&queues.first()) } else { print(&queues) }
    }
}

/// Null is the default.
fn bundle(text: &str) -> Result<Value, &'static str> {
    match text.trim().parse::<u16>() {
        Ok(size @ 1..=1000) => Ok(size.into()),
        _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Value::Null),
        _ => Err("expected auto, or a number in 1..=1000"),
    }
}

fn print(queues: &[Queue]) -> Result<()> {
    let row = |queue: &Queue| {
        vec![
            queue.name.clone(),
            queue.workers.to_string(),
            queue.slots.to_string(),
            or_dash(queue.worker_concurrency),
            or_dash(queue.global_concurrency),
            rate_with_burst(queue.rate_per_second, queue.burst),
            queue.bundle_text(),
            or_dash(queue.max_backlog) + if queue.full { " (full)" } else { "" },
            or_dash(queue.paused_at.map(instant)),
            or_dash(queue.tenants.describe()),
            if queue.shortest_first { "shortest first" } else { "as due" }.to_owned(),
        ]
    };
    let header = [
        "QUEUE",
        "WORKERS",
        "SLOTS",
        "PER WORKER",
        "GLOBAL",
        "RATE",
        "BUNDLE",
        "MAX BACKLOG",
        "PAUSED SINCE",
        "PER TENANT",
        "ORDER",
    ];
    print_table(&header, queues.iter().map(row))
}
