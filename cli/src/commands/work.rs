use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use clap::Args;
use postrider_admin::{Usage, values};
use postrider_producer::Client;
use postrider_worker::{Queue, Worker, shutdown_signal};

use crate::{
    handlers::{self, Caller, Handlers, HttpOptions, Target},
    settings::Settings,
};

pub(super) const AFTER_HELP: &str = "\
COMMAND runs under `sh -c` with the payload on standard input, and with POSTRIDER_TASK_ID, POSTRIDER_KIND, \
POSTRIDER_ATTEMPT, POSTRIDER_ATTEMPT_ID and TRACEPARENT set. Exit status 0 is success, 65 a permanent failure, \
and any other is retried. At its timeout it gets SIGTERM, and SIGKILL 3 s later. The end of its standard error is the attempt's error. Lines there that read \
`postrider:log TEXT` or `postrider:progress 3/10` go to the task's timeline instead. With exit status 0, \
`postrider:result JSON`, `postrider:snooze 30s` and `postrider:skip REASON` say how the attempt ends. A scheduled task also gets \
POSTRIDER_SHARD (from 0), POSTRIDER_SHARDS, POSTRIDER_WINDOW_START and POSTRIDER_WINDOW_END.

A URL in place of COMMAND gets the payload in a POST, with the task's id as Idempotency-Key. 2xx is success; 408, \
409, 425, 429 and 5xx are retried; any other status is a permanent failure.

Examples:
  postrider work --queue mail --handler mail.send='python3 send.py' --concurrency 4
  postrider work --handler report.build=http://127.0.0.1:8000/reports";

const KILL_GRACE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub(crate) struct Arguments {
    /// The queue to consume; repeat for several
    #[arg(long, default_value = "default", value_parser = values::name)]
    queue: Vec<String>,
    /// The program or the URL for a kind; repeat for several
    #[arg(long, required = true, num_args = 1.., value_name = "KIND=COMMAND")]
    handler: Vec<String>,
    /// The most handlers that run at once, for each queue [default: 16]
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// Let the worker size itself, from --concurrency (here 1 by default) up to this
    #[arg(long, value_name = "N")]
    max_concurrency: Option<u32>,
    /// The most tickets held before their tasks start [default: twice the concurrency]
    #[arg(long, value_name = "N")]
    prefetch: Option<u32>,
    /// The name on this worker's attempts [default: host and process id]
    #[arg(long)]
    name: Option<String>,
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    listen: Option<SocketAddr>,
    /// How long this worker may be silent before its tasks go to others [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    lease: Option<Duration>,
    /// How long running programs get after SIGTERM [default: 25s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    shutdown_grace: Option<Duration>,
    /// Make the first queue the default of these kinds, for enqueues that name none
    #[arg(long)]
    declare_kinds: bool,
    #[command(flatten)]
    http: HttpOptions,
}

/// Read here rather than by clap, which would repeat a bad URL, password and all.
fn handler(text: &str) -> Result<(String, Target), String> {
    let (kind, command) = text
        .split_once('=')
        .filter(|(_, command)| !command.trim().is_empty())
        .ok_or("write KIND=COMMAND")?;
    Ok((values::name(kind)?, Target::parse(command)?))
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let _telemetry = settings.telemetry("postrider-worker")?;
        let targets = self.handler.iter().map(|text| handler(text)).collect::<Result<Vec<_>, _>>();
        let targets = targets.map_err(|problem| Usage(format!("--handler: {problem}")))?;
        let has_urls = targets.iter().any(|(_, target)| matches!(target, Target::Http(_)));
        let caller = has_urls.then(|| Caller::new(&self.http)).transpose()?;
        // An attempt that runs a whole lease past its timeout is lost.
        let kill_grace = self.lease.map_or(KILL_GRACE, |lease| KILL_GRACE.min(lease / 2));
        let pool = settings.pool().await?;
        let handlers = Handlers {
            by_kind: targets.iter().cloned().collect(),
            caller,
            kill_grace,
            client: Client::new(pool.clone()),
        };
        let mut worker = Worker::builder(pool, settings.amqp_url()?, handlers)
            .compute_threads(1)
            .timeout_grace(kill_grace * 4 / 3);
        for (kind, _) in &targets {
            worker = worker.handle_kind(&self.queue[0], kind, handlers::run);
        }
        for name in self.queue {
            let mut queue = match (self.concurrency, self.max_concurrency) {
                (min, Some(max)) => Queue::new(name).concurrency_between(min.unwrap_or(1), max),
                (Some(fixed), None) => Queue::new(name).concurrency(fixed),
                (None, None) => Queue::new(name),
            };
            if let Some(tickets) = self.prefetch {
                queue = queue.prefetch(tickets);
            }
            worker = worker.queue(queue);
        }
        if self.declare_kinds {
            worker = worker.declare_kinds();
        }
        if let Some(name) = self.name {
            worker = worker.name(name);
        }
        if let Some(listen) = self.listen {
            worker = worker.listen(listen);
        }
        if let Some(lease) = self.lease {
            worker = worker.lease(lease);
        }
        if let Some(shutdown_grace) = self.shutdown_grace {
            worker = worker.shutdown_grace(shutdown_grace);
        }
        Ok(worker.build().map_err(|error| Usage(error.to_string()))?.run(shutdown_signal()).await?)
    }
}
