//! The `postrider` command.

mod commands;
mod handlers;
mod output;
mod schedule_file;
mod settings;
#[cfg(test)]
mod surface;
mod task_file;
mod text_file;

use std::{io::Write, process::ExitCode};

use clap::Parser;
use postrider_admin::Usage;

use crate::{
    commands::Command,
    output::{is_closed_pipe, printable},
    settings::Settings,
};

/// A transactional outbox and task worker system on PostgreSQL and RabbitMQ.
#[derive(Parser)]
#[command(name = "postrider", version, max_term_width = 110)]
#[command(
    after_help = "Example:\n  postrider doctor\n\nExit status: 0 done, 1 failed, 2 wrong usage."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { command, settings } = Arguments::parse();
    match command.run(&settings).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {}", printable(&error.to_string()));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}
