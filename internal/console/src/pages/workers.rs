//! Workers, host by host.

use maud::{Markup, html};
use postrider_admin::{
    format::{count, megabytes},
    workers::{BlockedHost, Worker},
};
use serde_json::json;

use super::{
    form::{Form, Kind, field},
    layout::{Page, View},
    parts::{badge, brief, cells, live, maybe, only_if, share, table, when},
};
use crate::request::Database;

const OF_A_BLOCK: &str =
    "Its workers finish their tasks and start no more. Nor do any that start there later.";

pub(super) async fn page(view: View, mut database: Database) -> Page {
    let (mut workers, blocked) = (database.workers().await?, database.blocked_hosts().await?);
    workers.sort_by(|one, other| (&one.host, &one.name).cmp(&(&other.host, &other.name)));
    let body = html! {
        @if workers.is_empty() { p.empty { "No worker is running. Start one from your code, or with " code { "postrider work" } "." } }
        @for on_host in workers.chunk_by(|one, other| one.host == other.host) { (host(&view, on_host)) }
        @if !blocked.is_empty() {
            h2 { "Blocked hosts" }
            (table(&["Host", "Blocked", ""], blocked.iter().map(|host| blocked_row(&view, host)), ""))
        }
    };
    let block = Form::new("Block a host", "Block a host", "POST workers/block")
        .explained(OF_A_BLOCK)
        .dangerous();
    let block = block.with([field("name", "Name, address or network", Kind::Text)
        .hint("10.0.3.0/24")
        .required()]);
    Ok(view.page("Workers", html! { (block) }, live(Some(3), body)))
}

fn host(view: &View, workers: &[Worker]) -> Markup {
    let heard = || workers.iter().filter(|worker| worker.state != "silent");
    let used = heard().filter_map(|worker| worker.cores_used).fold(0.0, |sum, used| sum + used);
    let cores = heard().filter_map(|worker| worker.cores).max();
    let headings = [
        "Worker",
        "State",
        "Busy slots",
        "#Cores used",
        "#Memory",
        "Version",
        "Heartbeat",
        "Kinds",
        "",
    ];
    html! {
        section.card {
            header {
                h2 { bdi { (workers[0].host) } " " span.muted { (maybe(workers[0].address.as_ref())) } }
                @if let Some(cores) = cores {
                    span.share {
                        meter value=(used) max=(cores) high=(f64::from(cores) * 0.8) optimum="0" aria-label="Cores used" {}
                        "Its workers use " (format!("{used:.1}")) " of " (count(cores.into(), "core")) ", and "
                        (megabytes(heard().filter_map(|worker| worker.memory_bytes).sum()))
                        @if let Some(load) = heard().find_map(|worker| worker.host_load) { ". Load average " (format!("{load:.1}")) }
                    }
                }
            }
            (table(&headings, workers.iter().map(|worker| worker_row(view, worker)), ""))
        }
    }
}

fn worker_row(view: &View, worker: &Worker) -> Vec<Markup> {
    let change = match worker.is_drained {
        true => Form::new("Resume", format!("Resume {}", worker.name), "POST workers/resume"),
        false => Form::new("Drain", format!("Drain {}", worker.name), "POST workers/drain")
            .explained(
                "It finishes its tasks and starts no more, until it is resumed or restarted.",
            ),
    };
    cells![
        html! { bdi { (worker.name) } },
        html! { (badge(&worker.state)) @if worker.is_drained && worker.state != "drained" { " " (badge("drained")) } @if let Some(problem) = &worker.problem { " " (brief(problem)) } },
        html! { @for queue in &worker.queues { div { span.share { (share(queue.busy_slots, queue.slots)) span.muted { (queue.name) } } } } },
        maybe(worker.cores_used.map(|used| format!("{used:.2}"))),
        maybe(worker.memory_bytes.map(megabytes)),
        worker.version,
        when(worker.heartbeat_at),
        brief(&worker.kinds.join(", ")),
        only_if(
            view.may_change(),
            html! { .actions { (change.fixed("name", &json!(worker.name))) } }
        ),
    ]
}

fn blocked_row(view: &View, BlockedHost { host, blocked_at }: &BlockedHost) -> Vec<Markup> {
    let unblock = Form::new("Unblock", format!("Unblock {host}"), "POST workers/unblock")
        .fixed("name", &json!(host));
    cells![host, when(*blocked_at), only_if(view.may_change(), html! { .actions { (unblock) } })]
}
