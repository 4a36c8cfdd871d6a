//! The `postrider` command against real servers. `compose/test` starts them.

mod answers;
mod bulk;
mod cancels;
mod connections;
mod console;
mod controls;
mod dead;
mod doctor;
mod doctor_flow;
mod encryption;
mod enqueue;
mod erasure;
mod erasure_everywhere;
mod events;
mod exactly_once;
mod foreign_clients;
mod grants;
mod housekeeping;
mod http_handlers;
mod inspect;
mod kind_defaults;
mod odd_events;
mod programs;
mod replay;
mod retention;
mod runs;
mod schedule_files;
mod schedules;
mod status;
mod stored;
mod subscriptions;
mod surface;
mod tenants;
mod usage;
mod workflows;

use std::process::Command;

use anyhow::{Result, ensure};
use postrider_testbed::{Bed, Process};
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_postrider");
const STACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../compose/stack");

/// How a command ended, and what it wrote.
#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// A `postrider` command; `arguments` are split at spaces.
fn postrider(bed: &Bed, arguments: &str) -> Command {
    let mut command = bed.command(PROGRAM);
    command.args(arguments.split_whitespace());
    command
}

trait Run {
    async fn run(&mut self) -> Result<Ran>;

    /// The output of a command that must succeed.
    async fn text(&mut self) -> Result<String> {
        let ran = self.run().await?;
        ensure!(ran.status == Some(0), "{ran:?}");
        Ok(ran.stdout)
    }

    /// Checks that it fails with this status, and names this cause.
    async fn fails(&mut self, status: i32, cause: &str) -> Result<Ran> {
        let ran = self.run().await?;
        ensure!(
            ran.status == Some(status) && ran.stderr.contains(cause),
            "expected {status} and {cause:?}: {ran:?}"
        );
        Ok(ran)
    }
}

impl Run for Command {
    async fn run(&mut self) -> Result<Ran> {
        let mut command =
            tokio::process::Command::from(std::mem::replace(self, Command::new(PROGRAM)));
        let output = command.stdin(std::process::Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(std::time::Duration::from_secs(300), output).await??;
        let (stdout, stderr) =
            (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Ran { status: output.status.code(), stdout, stderr })
    }
}

async fn json(bed: &Bed, arguments: &str) -> Result<Value> {
    Ok(serde_json::from_str(&postrider(bed, arguments).arg("--json").text().await?)?)
}

async fn start(command: &mut Command) -> Result<Process> {
    Process::spawn(command)?.started().await
}

async fn relay(bed: &Bed) -> Result<Process> {
    start(&mut postrider(bed, "relay --sweep-interval 200ms")).await
}

/// A relay, and a worker with one `KIND=COMMAND`.
async fn fleet(bed: &Bed, handler: &str) -> Result<(Process, Process)> {
    Ok((relay(bed).await?, start(postrider(bed, "work --handler").arg(handler)).await?))
}

async fn enqueue(bed: &Bed, arguments: &str) -> Result<uuid::Uuid> {
    Ok(postrider(bed, &format!("enqueue {arguments}")).text().await?.trim().parse()?)
}

/// One field of each item of a JSON list.
fn pluck(list: &Value, field: &str) -> Value {
    list.as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
}

/// Subscribes `bed` to a topic pattern of `publisher`, with tasks of the kind `k`.
async fn subscribe(bed: &Bed, name: &str, publisher: &Bed, topic: &str) -> Result<Value> {
    json(bed, &format!("subscriptions add {name} --kind k --topic {}.{topic}", publisher.name))
        .await
}

/// The `n` of the tasks that events have become, in the order they were made.
async fn numbers(bed: &Bed) -> Result<Vec<i32>> {
    bed.column("select (payload ->> 'n')::int from postrider.tasks order by id").await
}

async fn causes(bed: &Bed) -> Result<String> {
    Ok(pluck(&serde_json::from_str(&postrider(bed, "doctor --json").run().await?.stdout)?, "cause")
        .to_string())
}

async fn until_some(bed: &Bed, rows: &str, least: i64) -> Result<()> {
    bed.until_count(format!("(select from {rows} limit {least}) some_rows"), least).await
}

async fn until_seconds_after(bed: &Bed, seconds: u32) -> Result<String> {
    let moment: String = bed.get("select now()::text").await?;
    until_some(
        bed,
        &format!("(select where now() > '{moment}'::timestamptz + '{seconds} s') later"),
        1,
    )
    .await?;
    Ok(moment)
}

/// A `compose/stack` command, followed by a script of this folder.
fn script(bed: &Bed, runner: &str, name: &str) -> Command {
    let mut command = bed.command(STACK);
    command.arg(runner).arg(format!("{}/tests/cli/{name}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// What a backup of Postrider's schema holds.
async fn dump(bed: &Bed) -> Result<String> {
    Command::new(STACK)
        .args(["pg_dump", "--data-only", "--schema=postrider", &bed.database_url])
        .text()
        .await
}

/// The lines of a text that have a marker, in any letter case.
fn lines_with<'a>(text: &'a str, marker: &str) -> Vec<&'a str> {
    text.lines().filter(|line| line.to_lowercase().contains(marker)).collect()
}
