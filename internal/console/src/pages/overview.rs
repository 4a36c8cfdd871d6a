//! Is work finishing in time?

use axum::extract::State;
use maud::{Markup, html};
use postrider_admin::{
    doctor::Finding,
    fields,
    format::{count, rate, seconds},
    history::{History, Period},
    status::{Status, drain_seconds},
};
use serde::Deserialize;

use postrider_admin::limits::Limit;

use super::{
    layout::{Page, View, link},
    parts::{badge, cells, figure, kind_link, live, live_since, maybe, number, table},
    standing::{queue_state, restraints_on},
};
use crate::{
    request::{Database, Params},
    state::Console,
};

/// Further queues get a link to their charts.
const CHARTED_QUEUES: usize = 8;

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    period: Period,
    #[serde(default, deserialize_with = "fields::name")]
    queue: Option<String>,
}

pub(super) async fn page(
    State(console): State<Console>,
    view: View,
    Params(query): Params<Query>,
    mut database: Database,
) -> Page {
    let Some(snapshot) = console.snapshot().await? else {
        let waiting = html! { header.title { h1 { "Overview" } } p.empty { "Counting tasks…" } };
        return Ok(view.frame("Overview", live(Some(1), waiting)));
    };
    let known = database.queues().await?;
    let mut names: Vec<_> = snapshot
        .status
        .iter()
        .map(|line| &line.queue)
        .chain(known.iter().map(|queue| &queue.name))
        .collect();
    names.retain(|name| query.queue.as_ref().is_none_or(|only| only == *name));
    // Those in trouble come first.
    names.sort_by_cached_key(|name| {
        (snapshot.findings.iter().all(|finding| finding.queue.as_ref() != Some(name)), *name)
    });
    names.dedup();

    let has_worker = known.iter().any(|queue| queue.workers > 0);
    let mut cards = Vec::new();
    for name in names {
        let history = if cards.len() < CHARTED_QUEUES {
            Some(database.history(name, query.period).await?)
        } else {
            None
        };
        let kinds: Vec<_> = snapshot.status.iter().filter(|line| line.queue == *name).collect();
        let queue = known.iter().find(|queue| queue.name == *name);
        let state = queue_state(name, queue, &snapshot.limits);
        cards.push(queue_card(&view, name, state, &kinds, &snapshot.limits, history));
    }
    let body = html! {
        header.title { h1 { "Overview" } }
        @if !has_worker { p.notice.bad { strong { "No worker is taking tasks." } " Start or resume one; see " a href="workers" { "Workers" } "." } }
        @if has_worker || !snapshot.findings.is_empty() { (findings(&snapshot.findings)) }
        header.title { h2 { "Queues" } (view.switch("period", [("hour", "Last hour"), ("day", "Last day")])) }
        @if cards.is_empty() { p.empty { "No queue has had a task or a worker yet. Start a worker, and enqueue a task under " a href="tasks" { "Tasks" } "." } }
        @for card in cards { (card) }
    };
    Ok(view.frame("Overview", live_since(snapshot.taken_at, 5, body)))
}

fn findings(findings: &[Finding]) -> Markup {
    html! {
        @if findings.is_empty() {
            p.notice.good { strong { "Work is finishing in time." } " Nothing needs you." }
        } @else {
            section.findings aria-label="Findings" {
                h2 { (count(findings.len() as u64, "problem")) }
                @for finding in findings {
                    article {
                        p {
                            (finding.summary) " "
                            @if finding.cause == "dead_tasks" {
                                a href="dead" { "See why" }
                            } @else if finding.cause == "replay_halted" { a href="replays" { "See the replays" } }
                            @else if finding.cause == "parked_messages" { a href="parked" { "See them" } }
                            @else if finding.queue.is_some() {
                                a href=(link("tasks", &[("queue", &finding.queue), ("kind", &finding.kind)])) { "See the tasks" }
                            }
                        }
                        p.muted { (finding.next_step) }
                    }
                }
            }
        }
    }
}

fn drain(seconds_left: Option<f64>) -> String {
    seconds_left.map_or("growing".to_owned(), |left| {
        if left > 0.0 { seconds(left) } else { "no backlog".to_owned() }
    })
}

fn queue_card(
    view: &View,
    name: &str,
    state: Markup,
    kinds: &[&Status],
    limits: &[Limit],
    history: Option<History>,
) -> Markup {
    let total = |of: fn(&Status) -> u64| kinds.iter().copied().map(of).sum::<u64>();
    let oldest = kinds.iter().filter_map(|kind| kind.oldest_due_age_seconds).reduce(f64::max);
    let (to_drain, dead) = (drain_seconds(kinds), total(|kind| kind.dead));
    html! {
        section.card aria-label={ "Queue " (name) } {
            header {
                h3 { a href=(link("tasks", &[("queue", name)])) { (name) } " " (state) }
                dl.figures {
                    (figure("Backlog", number(total(|kind| kind.due)), false))
                    (figure("Oldest", maybe(oldest.map(seconds)), false))
                    (figure("Time to drain", drain(to_drain), to_drain.is_none()))
                    (figure("Running", number(total(|kind| kind.running)), false))
                    (figure("Dead", html! { a href=(link("dead", &[("queue", name)])) { (number(dead)) } }, dead > 0))
                }
            }
            @if let Some(history) = history {
                .charts data-history=(serde_json::to_string(&history).unwrap_or_default()) {
                    figure data-chart="throughput" { figcaption { "Attempts a second" } }
                    figure data-chart="wait" { figcaption { "Wait from due to start" } }
                }
            } @else {
                p { a href=(view.link_with(&[("queue", Some(name))])) { "Show its charts" } }
            }
            (table(
                &["Kind", "#Due", "#Running", "#Scheduled", "#Dead", "#Oldest", "#Arriving", "#Done", "#Wait p99", "#Time to drain"],
                kinds.iter().map(|line| kind_row(line, limits)),
                "No task waits, runs, is dead or has just finished.",
            ))
        }
    }
}

fn kind_row(line: &Status, limits: &[Limit]) -> Vec<Markup> {
    let kind = html! { (kind_link(&line.kind)) @for restraint in restraints_on(&line.kind, limits) { " " (badge(restraint)) } };
    let flow = |per_second: f64| maybe((per_second > 0.0).then(|| rate(per_second)));
    cells![
        kind,
        number(line.due),
        number(line.running),
        number(line.scheduled),
        number(line.dead),
        maybe(line.oldest_due_age_seconds.map(seconds)),
        flow(line.arrivals_per_second),
        flow(line.completions_per_second),
        maybe(line.claim_delay_seconds.map(|wait| seconds(wait.p99))),
        drain(line.drain_seconds),
    ]
}
