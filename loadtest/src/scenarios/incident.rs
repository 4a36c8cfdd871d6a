//! What an operator does in an incident, through the `postrider` command.

mod commands;
mod pages;
mod replay;

use anyhow::Result;
use clap::Args;

use crate::rig::{program::Program, report::Report, servers::Rig};

#[derive(Args)]
pub(crate) struct Options {
    /// Dead tasks in each replay
    #[arg(long, default_value_t = 8000, value_parser = clap::value_parser!(u32).range(100..=100_000))]
    dead: u32,
    /// Tasks among which the commands are timed
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1000..=10_000_000))]
    tasks: u64,
    /// Run only the replays, or only the commands
    #[arg(long, value_parser = ["replays", "commands"])]
    only: Option<String>,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let program = Program::build().await?;
    let mut report = Report::new(format!(
        "Replays of {}, and seconds for commands among {} tasks",
        options.dead, options.tasks
    ));
    if options.only.as_deref() != Some("commands") {
        replay::run(rig, &program, options.dead, &mut report).await?;
    }
    if options.only.as_deref() != Some("replays") {
        commands::run(rig, &program, options.tasks, &mut report).await?;
    }
    Ok(report)
}
