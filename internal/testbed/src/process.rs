use std::{
    fs,
    io::{self, Write},
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;

use crate::{Usage, eventually};

const ECHOED_LINES: usize = 40;

/// A child process whose output goes to a file. It is killed when this is dropped.
#[derive(Debug)]
pub struct Process {
    child: Child,
    log: NamedTempFile,
    is_quiet: bool,
}

impl Process {
    /// Starts a command.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::with_prefix("postrider-log-")?;
        let file = fs::OpenOptions::new().append(true).open(log.path())?;
        let child = command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { child, log, is_quiet: false })
    }

    /// Keeps the end of the log from being printed on drop, where a failing test shows it.
    pub fn quiet(mut self) -> Self {
        self.is_quiet = true;
        self
    }

    /// Waits for a relay or worker to say that it runs.
    pub async fn started(self) -> Result<Self> {
        self.logged(" started").await?;
        Ok(self)
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has used so far.
    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.pid())
    }

    /// All output so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Waits for this text in the output.
    pub async fn logged(&self, text: &str) -> Result<()> {
        let found =
            eventually(&format!("{text:?} in the log"), async || Ok(self.log().contains(text)))
                .await;
        found.with_context(|| self.log_tail())
    }

    /// The last lines of the output.
    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(ECHOED_LINES)..].join("\n")
    }

    /// The base URL of a relay or worker that was told to listen on port 0.
    pub async fn url(&self) -> Result<String> {
        Ok(format!("http://{}", self.word_after("/readyz address=").await?))
    }

    /// The URL of a console, with a slash at its end.
    pub async fn console_url(&self) -> Result<String> {
        self.word_after("console started url=").await
    }

    async fn word_after(&self, text: &str) -> Result<String> {
        self.logged(text).await?;
        let log = self.log();
        Ok(log
            .split(text)
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next())
            .context("the log ends")?
            .to_owned())
    }

    /// Writes a line to its standard input.
    pub fn send_line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().context("no standard input")?, "{line}")?)
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.status()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for it to end.
    pub async fn exit(&mut self) -> Result<ExitStatus> {
        eventually("the process to end", async || Ok(self.status()?.is_some())).await?;
        Ok(self.child.wait()?)
    }

    /// Sends a signal, and waits for it to end.
    pub async fn end(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal)?;
        self.exit().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if !self.is_quiet {
            eprintln!("--- end of the log of process {}\n{}", self.pid(), self.log_tail());
        }
    }
}

/// Ends this program when the [`Process`] that started it is gone, even if that one was killed.
pub fn exit_with_parent() {
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });
}
