use anyhow::Result;
use clap::{Args, Subcommand};
use postrider_admin::{
    audit::Signature,
    format::{instant, megabytes, or_dash, seconds},
    values,
    workers::{Worker, WorkerQueue},
};

use crate::{
    output::{print_json, print_table},
    settings::Settings,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the workers, with their load
    #[command(after_help = "Example:\n  postrider workers list")]
    List,
    /// Have a worker finish its tasks and start no more, until it is resumed or restarted
    #[command(after_help = "Example:\n  postrider workers drain web-3-4182")]
    Drain(Named),
    /// Let a drained worker start tasks again
    #[command(after_help = "Example:\n  postrider workers resume web-3-4182")]
    Resume(Named),
    /// Drain all workers on a host, also those that start later
    #[command(
        after_help = "Example:\n  postrider workers block web-3 --reason 'its disk is failing'"
    )]
    Block(Host),
    /// Let a host's workers start tasks again
    #[command(after_help = "Example:\n  postrider workers unblock web-3")]
    Unblock(Host),
    /// List the blocked hosts
    #[command(after_help = "Example:\n  postrider workers blocked")]
    Blocked,
}

#[derive(Args)]
pub(crate) struct Named {
    /// The worker's name, as `workers list` shows it
    #[arg(value_parser = values::remark)]
    name: String,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Args)]
pub(crate) struct Host {
    /// A host's name or address as `workers list` shows them, or a network such as 10.0.3.0/24
    #[arg(value_parser = values::remark)]
    host: String,
    #[command(flatten)]
    signature: Signature,
}

impl Command {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        match self {
            Self::List => {}
            Self::Drain(Named { name, signature }) => {
                admin.set_drained(&name, true, &signature).await?
            }
            Self::Resume(Named { name, signature }) => {
                admin.set_drained(&name, false, &signature).await?
            }
            Self::Block(Host { host, signature }) => {
                admin.set_blocked(&host, true, &signature).await?
            }
            Self::Unblock(Host { host, signature }) => {
                admin.set_blocked(&host, false, &signature).await?
            }
            Self::Blocked => {
                let hosts = admin.blocked_hosts().await?;
                let rows =
                    hosts.iter().map(|host| vec![host.host.clone(), instant(host.blocked_at)]);
                return if settings.json {
                    print_json(&hosts)
                } else {
                    print_table(&["HOST", "BLOCKED SINCE"], rows)
                };
            }
        }
        let workers = admin.workers().await?;
        let header = [
            "WORKER",
            "STATE",
            "HOST",
            "ADDRESS",
            "VERSION",
            "BUSY/SLOTS",
            "CORES USED",
            "MEMORY",
            "HEARTBEAT",
            "KINDS",
        ];
        if settings.json {
            print_json(&workers)
        } else {
            print_table(&header, workers.iter().map(row))
        }
    }
}

fn row(worker: &Worker) -> Vec<String> {
    let slots =
        |queue: &WorkerQueue| format!("{} {}/{}", queue.name, queue.busy_slots, queue.slots);
    vec![
        worker.name.clone(),
        worker.state.clone(),
        worker.host.clone(),
        or_dash(worker.address.as_ref()),
        worker.version.clone(),
        worker.queues.iter().map(slots).collect::<Vec<_>>().join(", "),
        or_dash(
            worker
                .cores_used
                .zip(worker.cores)
                .map(|(used, cores)| format!("{used:.1} of {cores}")),
        ),
        or_dash(worker.memory_bytes.map(megabytes)),
        format!("{} ago", seconds(worker.heartbeat_age_seconds)),
        worker.kinds.join(" "),
    ]
}
