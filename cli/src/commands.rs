//! One module for each command: its arguments, and how its answer is shown.

mod audit;
mod bulk;
mod completions;
mod console;
mod dead;
mod doctor;
mod encryption;
mod enqueue;
mod events;
mod grants;
mod kinds;
mod limit_flags;
mod limits;
mod migrate;
mod parking;
mod queues;
mod relay;
mod replay;
mod replays;
mod runs;
mod schedules;
mod status;
mod subscriptions;
mod tasks;
mod tenants;
mod timeline;
mod work;
mod workers;

use anyhow::Result;
use clap::{Args, Subcommand};
use postrider_admin::Usage;
use postrider_admin::{audit::Signature, values};
use postrider_producer::internal::held_key_ids;

use crate::settings::Settings;

// What a command changes, and who does it.
#[derive(Args)]
pub(crate) struct Target {
    /// Its name
    #[arg(value_parser = values::name)]
    name: String,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "a process has only one")]
pub(crate) enum Command {
    /// Create or upgrade the schema
    #[command(after_help = "Example:\n  postrider migrate")]
    Migrate(migrate::Arguments),
    /// Publish the outbox to RabbitMQ, rescue lost work and prune history
    #[command(after_help = "Example:\n  postrider relay --listen 127.0.0.1:9464")]
    Relay(relay::Arguments),
    /// Run tasks as programs or HTTP requests, in any language
    #[command(after_help = work::AFTER_HELP)]
    Work(work::Arguments),
    /// Enqueue one task, or a file of them
    #[command(after_help = enqueue::AFTER_HELP)]
    Enqueue(enqueue::Arguments),
    /// Show the backlog, delays and time to drain of each queue and kind
    #[command(after_help = "Example:\n  postrider status --watch")]
    Status(status::Arguments),
    /// Say what is wrong and what to do; exits with 1 if anything is
    #[command(after_help = "Example:\n  postrider doctor --max-age 1h")]
    Doctor(doctor::Arguments),
    /// Serve the web console and the HTTP API
    #[command(after_help = console::AFTER_HELP)]
    Console(console::Arguments),
    /// Find, cancel, reschedule and prioritize tasks, and see what happened to them
    #[command(
        subcommand,
        after_help = "Example:\n  postrider tasks list --kind order.close --late 15m"
    )]
    Tasks(tasks::Command),
    /// Look into dead tasks, and replay or discard them
    #[command(subcommand, after_help = "Example:\n  postrider dead summary")]
    Dead(dead::Command),
    /// Follow, stop and resume replays of dead tasks
    #[command(subcommand, after_help = "Example:\n  postrider replays list")]
    Replays(replays::Command),
    /// List and purge messages that could not be read
    #[command(subcommand, after_help = "Example:\n  postrider parking list")]
    Parking(parking::Command),
    /// List what operators have done
    #[command(after_help = "Example:\n  postrider audit --since 12h")]
    Audit(audit::Arguments),
    /// See and change the settings of queues
    #[command(subcommand, after_help = "Example:\n  postrider queues pause mail")]
    Queues(queues::Command),
    /// Pause and limit kinds, and give them a circuit breaker
    #[command(subcommand, after_help = "Example:\n  postrider kinds set mail.send --rate 50/s")]
    Kinds(kinds::Command),
    /// See and change limits that several kinds share
    #[command(subcommand, after_help = "Example:\n  postrider limits list")]
    Limits(limits::Command),
    /// See whose tasks wait and run, and weigh and pause tenants
    #[command(subcommand, after_help = "Example:\n  postrider tenants list --sort wait")]
    Tenants(tenants::Command),
    /// List and drain workers, and block hosts
    #[command(subcommand, after_help = "Example:\n  postrider workers list")]
    Workers(workers::Command),
    /// Add, change and run recurring tasks, and follow their runs
    #[command(subcommand, after_help = "Example:\n  postrider schedules list")]
    Schedules(schedules::Command),
    /// Turn other services' events into tasks
    #[command(subcommand, after_help = "Example:\n  postrider subscriptions list")]
    Subscriptions(subscriptions::Command),
    /// List this database's events, and send them again
    #[command(subcommand, after_help = "Example:\n  postrider events list")]
    Events(events::Command),
    /// See which encryption keys are needed, and rotate them
    #[command(subcommand, after_help = "Example:\n  postrider encryption keys")]
    Encryption(encryption::Command),
    /// Print or apply the PostgreSQL rights that one part needs
    #[command(after_help = "Example:\n  postrider grants --role producer --to shop --apply")]
    Grants(grants::Arguments),
    /// Print a script that completes this command in a shell
    #[command(
        after_help = "Example:\n  postrider completions bash > ~/.local/share/bash-completion/completions/postrider"
    )]
    Completions(completions::Arguments),
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> Result<()> {
        held_key_ids().map_err(Usage)?;
        match self {
            Self::Migrate(arguments) => arguments.run(settings).await,
            Self::Relay(arguments) => arguments.run(settings).await,
            Self::Work(arguments) => arguments.run(settings).await,
            Self::Enqueue(arguments) => arguments.run(settings).await,
            Self::Tasks(command) => command.run(settings).await,
            Self::Dead(command) => command.run(settings).await,
            Self::Status(arguments) => arguments.run(settings).await,
            Self::Doctor(arguments) => arguments.run(settings).await,
            Self::Console(arguments) => arguments.run(settings).await,
            Self::Replays(command) => command.run(settings).await,
            Self::Parking(command) => command.run(settings).await,
            Self::Audit(arguments) => arguments.run(settings).await,
            Self::Queues(command) => command.run(settings).await,
            Self::Kinds(command) => command.run(settings).await,
            Self::Limits(command) => command.run(settings).await,
            Self::Tenants(command) => command.run(settings).await,
            Self::Workers(command) => command.run(settings).await,
            Self::Schedules(command) => command.run(settings).await,
            Self::Subscriptions(command) => command.run(settings).await,
            Self::Events(command) => command.run(settings).await,
            Self::Encryption(command) => command.run(settings).await,
            Self::Grants(arguments) => arguments.run(settings).await,
            Self::Completions(arguments) => arguments.run(),
        }
    }
}
