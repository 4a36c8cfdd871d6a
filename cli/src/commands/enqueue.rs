use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use chrono::{DateTime, Utc};
use clap::Args;
use postrider_admin::{
    Usage,
    enqueue::enqueue_one,
    format::count,
    outcome::{Outcome, outcome},
    values,
};
use postrider_producer::{Client, Encrypt, Enqueued, NewTask, TaskState};
use postrider_schema::internal::MAX_JSON_BYTES;
use postrider_telemetry::internal::continue_trace;
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    output::{note, print_json, print_line, progress},
    settings::Settings,
    task_file, text_file,
};

pub(super) const AFTER_HELP: &str = r#"Examples:
  postrider enqueue order.close '{"order_id": 7}' --queue orders --delay 30m --key 7
  postrider enqueue --file tasks.jsonl

A file has one task a line, or is a JSON array. The fields are the arguments of the SQL function:
  {"kind": "order.close", "payload": {"order_id": 7}, "queue": "orders", "key": "7", "timeout": "30s"}
It also takes what `postrider dead export` prints."#;

/// Bounds both the memory and the size of one statement.
const BATCH_TASKS: usize = 1000;
const BATCH_BYTES: usize = 4 * MAX_JSON_BYTES;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Enqueue all of this file's tasks, or none; - is standard input
    #[arg(long, conflicts_with = "OneTask", required_unless_present = "kind")]
    file: Option<PathBuf>,
    #[command(flatten)]
    task: OneTask,
}

#[derive(Args)]
struct OneTask {
    /// The name that selects a handler
    #[arg(value_parser = values::name)]
    kind: Option<String>,
    /// The payload [default: {}]
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    payload: Option<String>,
    /// The queue [default: its kind's, or default]
    #[arg(long, value_parser = values::name)]
    queue: Option<String>,
    /// Whose task it is; tenants share the workers' time
    #[arg(long, value_parser = values::tenant)]
    tenant: Option<String>,
    /// From 1 (first) to 5 (last), within its queue [default: 3]
    #[arg(long, value_name = "N", value_parser = values::priority)]
    priority: Option<u8>,
    /// Start no sooner than this long from now
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    delay: Option<Duration>,
    /// Start no sooner than this time
    #[arg(long, value_name = "TIME", value_parser = values::time, conflicts_with = "delay")]
    scheduled_at: Option<DateTime<Utc>>,
    /// Skip the task rather than start it this long from now
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    expires_in: Option<Duration>,
    /// Add nothing if a task of this kind holds this key
    #[arg(long)]
    key: Option<String>,
    /// Overwrite a pending task that holds the key; if that is running, this one is dropped
    #[arg(long, requires = "key")]
    replace: bool,
    /// Run the key's last payload, once none has come for this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "key")]
    debounce: Option<Duration>,
    /// But no later than this after the first
    #[arg(long, value_name = "DURATION", value_parser = values::duration, requires = "debounce")]
    debounce_max: Option<Duration>,
    /// Run it only after earlier tasks with this ordering key have finished
    #[arg(long, value_name = "KEY")]
    ordering_key: Option<String>,
    /// Attempts after which the task is dead [default: its kind's, or 25]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// How long one attempt may run [default: its kind's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Your own label, which the task's children inherit
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// An entry of the task's metadata, which its children inherit; repeat for several
    #[arg(long, value_name = "K=V", value_parser = values::entry)]
    metadata: Vec<(String, String)>,
    /// Encrypt it with POSTRIDER_ENCRYPTION_KEYS: data, or data-and-errors [default: data]
    #[arg(long, value_name = "WHAT", value_parser = values::encrypt, num_args = 0..=1, require_equals = true, default_missing_value = "data")]
    encrypt: Option<Encrypt>,
    /// Wait this long for the task to end, and print its result; fail unless it succeeds
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    wait: Option<Duration>,
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        match self.file {
            Some(path) => enqueue_file(&path, settings).await,
            None => self.task.enqueue(settings).await,
        }
    }
}

impl OneTask {
    fn build(self) -> Result<NewTask> {
        let payload: &RawValue = serde_json::from_str(
            self.payload.as_deref().unwrap_or("{}").trim_start_matches('\u{FEFF}'),
        )
        .map_err(|error| Usage(format!("the payload is not JSON: {error}")))?;
        let mut task = NewTask::untyped(self.kind.unwrap_or_default(), payload);
        if let Some(queue) = self.queue {
            task = task.queue(queue);
        }
        if let Some(tenant) = self.tenant {
            task = task.tenant(tenant);
        }
        if let Some(priority) = self.priority {
            task = task.priority(priority);
        }
        if let Some(delay) = self.delay {
            task = task.delay(delay);
        }
        if let Some(scheduled_at) = self.scheduled_at {
            task = task.scheduled_at(scheduled_at);
        }
        if let Some(expires_in) = self.expires_in {
            task = task.expires_in(expires_in);
        }
        if let Some(key) = self.key {
            task = task.key(key);
        }
        if let Some(quiet) = self.debounce {
            task = task.debounce(quiet);
        }
        if let Some(longest) = self.debounce_max {
            task = task.debounce_max(longest);
        }
        if let Some(ordering_key) = self.ordering_key {
            task = task.ordering_key(ordering_key);
        }
        if let Some(max_attempts) = self.max_attempts {
            task = task.max_attempts(max_attempts);
        }
        if let Some(timeout) = self.timeout {
            task = task.timeout(timeout);
        }
        if let Some(correlation_id) = self.correlation_id {
            task = task.correlation_id(correlation_id);
        }
        for (name, value) in self.metadata {
            task = task.metadata(name, value);
        }
        if self.replace {
            task = task.replace();
        }
        Ok(task.encrypt(self.encrypt.unwrap_or_default()))
    }

    async fn enqueue(self, settings: &Settings) -> Result<()> {
        let (wait, task) = (self.wait, self.build()?);
        let _telemetry = settings.telemetry("postrider-cli")?;
        let span = tracing::info_span!("postrider enqueue");
        // Set for program handlers, so that what they enqueue stays in their trace.
        continue_trace(&span, &std::env::var("TRACEPARENT").unwrap_or_default(), None);
        let pool = settings.pool().await?;
        let enqueued = enqueue_one(&pool, task, parent()).instrument(span).await.map_err(
            |error| match error.downcast_ref() {
                Some(postrider_producer::Error::Invalid(problem)) => Usage(problem.clone()).into(),
                _ => error,
            },
        )?;

        if let Some(wait) = wait {
            let outcome =
                outcome(&Client::new(pool), enqueued.id, wait, true).await.map_err(|error| {
                    anyhow!("task {} was enqueued, but the wait failed: {error}", enqueued.id)
                })?;
            return print_outcome(outcome, enqueued, settings);
        }
        if settings.json {
            return print_json(
                &json!({ "id": enqueued.id, "duplicate": enqueued.duplicate, "replaced": enqueued.replaced }),
            );
        }
        if enqueued.duplicate {
            note(format!(
                "This task holds the key, and {}:",
                if enqueued.replaced { "was overwritten" } else { "is unchanged" }
            ));
        }
        print_line(enqueued.id)
    }
}

fn print_outcome(outcome: Outcome, enqueued: Enqueued, settings: &Settings) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Waited<'a> {
        #[serde(flatten)]
        outcome: &'a Outcome,
        duplicate: bool,
        replaced: bool,
    }

    let Enqueued { id, duplicate, replaced, .. } = enqueued;
    if settings.json {
        print_json(&Waited { outcome: &outcome, duplicate, replaced })?;
    } else {
        if duplicate {
            note(format!("Task {id} holds the key, so this is its outcome."));
        }
        if let Some(result) = &outcome.result {
            print_line(result.get())?;
        }
    }
    let cause = outcome.error.map(|error| format!(": {error}")).unwrap_or_default();
    match outcome.state {
        TaskState::Succeeded => Ok(()),
        state @ (TaskState::Pending | TaskState::Running) => {
            bail!("the wait is over, but task {id} is still {state}, and goes on")
        }
        state => bail!("task {id} is {state}{cause}"),
    }
}

/// The task of the program handler that runs this command, if one does.
fn parent() -> Option<Uuid> {
    std::env::var("POSTRIDER_TASK_ID").ok()?.parse().ok()
}

async fn enqueue_file(path: &Path, settings: &Settings) -> Result<()> {
    let source = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
    let refused = |error: anyhow::Error| anyhow!("{source}: {error}; nothing was enqueued");
    let file = text_file::open(path).map_err(|error| refused(error.into()))?;
    let mut admin = settings.admin().await?;

    let (sender, mut batches) = mpsc::channel(1);
    // A thread of its own, since a runtime would wait at its end for a read that never returns.
    let reader = std::thread::spawn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        task_file::read(file, |task| {
            bytes += task.record.len();
            batch.push(task);
            if batch.len() < BATCH_TASKS && bytes < BATCH_BYTES {
                return true;
            }
            bytes = 0;
            sender.blocking_send(std::mem::take(&mut batch)).is_ok()
        })?;
        sender.blocking_send(batch).map_err(|_| anyhow!("stopped"))
    });

    admin.begin_file(parent()).await?;
    let mut duplicates = 0;
    let progress = progress(None);
    while let Some(batch) = batches.recv().await {
        duplicates += admin.enqueue_batch(&batch).await.map_err(refused)?;
        progress.inc(batch.len() as u64);
    }
    progress.finish_and_clear();
    reader.join().map_err(|_| anyhow!("the reader failed")).flatten().map_err(refused)?;
    admin.commit_file().await?;

    let accepted = progress.position();
    if settings.json {
        return print_json(&json!({ "count": accepted, "duplicates": duplicates }));
    }
    print_line(format!("Took {}.", count(accepted, "task")))?;
    if duplicates > 0 {
        note(format!(
            "{duplicates} added no task, since another holds the key. A dead one does until it is discarded."
        ));
    }
    Ok(())
}
