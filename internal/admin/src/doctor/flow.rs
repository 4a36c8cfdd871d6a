//! Findings about limits, breakers, ordering keys and caps.

use serde::Deserialize;
use uuid::Uuid;

use super::{Facts, Finding};
use crate::{
    format::{count, instant, rate, seconds},
    limits::{Limit, Scope},
    queues::Queue,
};

/// Under a rate, a limit whose tasks start this much more slowly is not what holds them up.
const REACHED_SHARE: f64 = 0.5;

#[derive(Deserialize)]
pub(super) struct StalledKey {
    key: String,
    waiting: u64,
    first: Option<FirstTask>,
}

#[derive(Deserialize)]
struct FirstTask {
    id: Uuid,
    kind: String,
    queue: String,
    state: String,
    attempt: u32,
}

pub(super) fn diagnose(facts: &Facts<'_>) -> Vec<Finding> {
    let limits = facts.limits.iter().filter_map(|limit| {
        let finding = stopped(limit).or_else(|| reached(facts, limit))?;
        let name_as = |scope| (limit.scope == scope).then(|| limit.name.clone());
        Some(Finding { queue: name_as(Scope::Queue), kind: name_as(Scope::Kind), ..finding })
    });
    let keys = facts.survey.keys.iter().filter_map(stalled_key);
    limits.chain(keys).chain(facts.queues.iter().filter_map(full_queue)).collect()
}

fn stopped(limit: &Limit) -> Option<Finding> {
    let (noun, name, waiting) = (limit.scope.noun(), &limit.name, count(limit.waiting, "task"));
    let resume = format!("postrider {noun}s resume {name}");
    if limit.paused_at.is_some() {
        Some(Finding::new(
            "kind_paused",
            format!("The {noun} {name} is paused, and holds {waiting}."),
            format!("`postrider audit` says who paused it and why. Then: {resume}"),
        ))
    } else if limit.breaker.as_deref() == Some("open") && limit.waiting > 0 {
        Some(Finding::new(
            "breaker_open",
            format!(
                "The breaker of {name} is open, since most of its attempts failed. It holds {waiting}, and probes now and then."
            ),
            format!(
                "Mend the cause, and it closes by itself. See the errors: postrider tasks list --kind {name} --state pending"
            ),
        ))
    } else {
        let until = instant(limit.held_until?);
        Some(Finding::new(
            "limit_held",
            format!("A handler was throttled, so the {noun} {name} holds {waiting} until {until}."),
            format!("It goes on by itself. To go on sooner: {resume}"),
        ))
    }
}

fn reached(facts: &Facts<'_>, limit: &Limit) -> Option<Finding> {
    let wait =
        limit.longest_wait_seconds.filter(|wait| *wait > facts.patience.max_wait.as_secs_f64())?;
    let covered = facts.measurement.figures.iter().filter(|figures| match limit.scope {
        Scope::Queue => figures.queue == limit.name,
        _ => limit.kinds.contains(&figures.kind),
    });
    let attempts: u64 = covered.map(|figures| figures.attempts).sum();
    let allowed = |per_second: f64| {
        (per_second * wait.min(facts.measurement.window_seconds) * REACHED_SHARE).floor()
    };
    // With short tasks, some permits are free at any one instant.
    let concurrency = limit
        .global_concurrency
        .filter(|most| limit.running.unwrap_or_default() * 2 >= u64::from(*most));
    let per_second =
        limit.rate_per_second.filter(|per_second| attempts as f64 >= allowed(*per_second));
    let bound = concurrency.map(|most| format!("{most} at once")).or(per_second.map(rate))?;

    let (noun, name) = (limit.scope.noun(), &limit.name);
    Some(Finding::new(
        "limit_reached",
        format!(
            "The {noun} {name} is at its limit of {bound}. It holds {}, for up to {}.",
            count(limit.waiting, "task"),
            seconds(wait)
        ),
        format!(
            "More workers will not help. If what it protects can take more: postrider {noun}s set {name} --help"
        ),
    ))
}

fn stalled_key(StalledKey { key, waiting, first }: &StalledKey) -> Option<Finding> {
    let FirstTask { id, kind, queue, state, attempt } = first.as_ref()?;
    if state != "dead" && *waiting == 0 {
        return None;
    }
    let waiting = count(*waiting, "task");
    let finding = if state == "dead" {
        Finding::new(
            "held_key",
            format!("A dead task holds the ordering key {key:?}, with {waiting} behind it."),
            format!("Give it up with `dead discard`, or run it again: postrider dead replay {id}"),
        )
    } else {
        Finding::new(
            "hot_key",
            format!(
                "The ordering key {key:?} runs one task at a time, and has {waiting} waiting. Its first is {state}, at attempt {attempt}."
            ),
            format!(
                "If that task moves, use finer keys: more workers will not help. See: postrider tasks show {id}"
            ),
        )
    };
    Some(finding.about(queue, Some(kind)))
}

fn full_queue(Queue { name, max_backlog, full, .. }: &Queue) -> Option<Finding> {
    let cap = max_backlog.filter(|_| *full)?;
    let finding = Finding::new(
        "queue_full",
        format!("Queue {name} refuses new tasks, since its backlog has reached the cap of {cap}."),
        format!("Let it drain, or raise the cap: postrider queues set {name} --max-backlog N"),
    );
    Some(finding.about(name, None))
}
