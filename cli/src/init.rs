//! Does the job of an init where `postrider work` is one: orphans of program handlers become its
//! children, and would stay as zombies.
//!
//! The worker runs as a child, since reaping beside it would take its programs' exit statuses.

use std::process::{Command, ExitCode};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) fn inherits_orphans() -> bool {
    #[cfg(target_os = "linux")]
    if matches!(rustix::process::child_subreaper(), Ok(Some(_))) {
        return true;
    }
    getpid().is_init()
}

/// Runs this command again, passes signals on to it, and ends as it does.
pub(crate) async fn supervise() -> Result<ExitCode> {
    let mut terminations = signal(SignalKind::terminate())?;
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut exits = signal(SignalKind::child())?;
    let worker =
        Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).spawn()?;
    let worker = Pid::from_child(&worker);
    loop {
        tokio::select! {
            _ = terminations.recv() => kill_process(worker, Signal::TERM)?,
            _ = interrupts.recv() => kill_process(worker, Signal::INT)?,
            _ = exits.recv() => {}
        }
        while let Some((child, status)) = wait(WaitOptions::NOHANG)? {
            if child == worker {
                // As a shell reports a signal.
                let code =
                    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return Ok(ExitCode::from(code.unwrap_or(1) as u8));
            }
        }
    }
}
