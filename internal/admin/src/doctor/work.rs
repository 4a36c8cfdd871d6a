//! Findings about queues and kinds.

use std::collections::BTreeSet;

use super::{Facts, Finding};
use crate::{
    format::{count, seconds},
    status::Figures,
};

/// Short tasks leave some slots free at any one instant, however long the line is.
const BUSY_SHARE: f64 = 0.75;
/// Fewer attempts than this say nothing about a kind.
const SAMPLE: u64 = 10;
const SURGE_SHARE: f64 = 0.25;
const FAR_LONGER: f64 = 10.0;

/// `upstream` are the findings so far. A symptom that one of them explains is left out.
pub(super) fn diagnose(facts: &Facts<'_>, upstream: &[Finding]) -> Vec<Finding> {
    let figures = &facts.measurement.figures;
    let names =
        figures.iter().map(|kind| &kind.queue).chain(facts.queues.iter().map(|queue| &queue.name));
    let mut findings = Vec::new();
    for queue in names.collect::<BTreeSet<_>>() {
        let kinds: Vec<_> = figures.iter().filter(|kind| kind.queue == *queue).collect();
        let is_cut_off = upstream.iter().any(|finding| match finding.cause {
            "outbox_stuck" => finding.queue.as_ref() == Some(queue),
            cause => ["no_relay", "broker_alarm", "broker_unreachable", "worker_trouble"]
                .contains(&cause),
        });
        let hold_up =
            hold_up(facts, queue, &kinds, is_cut_off).map(|finding| finding.about(queue, None));
        let is_held_up = is_cut_off || hold_up.is_some();
        findings.extend(hold_up);
        for kind in kinds {
            let unknown = unknown_kind(facts, kind);
            let old = old_tasks(facts, kind)
                .filter(|_| !is_held_up && unknown.is_none() && !is_mostly_held(kind));
            let about_kind = [
                unknown,
                long_running(facts, kind),
                retry_surge(facts, kind),
                old,
                dead_tasks(kind),
            ];
            findings.extend(
                about_kind
                    .into_iter()
                    .flatten()
                    .map(|finding| finding.about(queue, Some(&kind.kind))),
            );
        }
    }
    findings
}

/// Why a queue's due tasks do not start.
fn hold_up(facts: &Facts<'_>, name: &str, kinds: &[&Figures], is_cut_off: bool) -> Option<Finding> {
    let queue = facts.queues.iter().find(|queue| queue.name == name);
    let (due, running) =
        kinds.iter().fold((0, 0), |(due, running), kind| (due + kind.due, running + kind.running));
    let wait = kinds.iter().map(|kind| kind.longest_wait).fold(0.0, f64::max);
    let is_late =
        |kind: &&Figures| kind.due > 0 && kind.longest_wait > facts.patience.max_wait.as_secs_f64();
    let backlog = match due {
        0 => "No task is due".to_owned(),
        _ => format!("It has {}, waiting for up to {}", count(due, "due task"), seconds(wait)),
    };
    let slots = queue.map_or(0, |queue| queue.slots);

    if queue.is_some_and(|queue| queue.paused_at.is_some()) {
        Some(Finding::new(
            "queue_paused",
            format!("Queue {name} is paused. {backlog}."),
            format!(
                "`postrider audit` says who paused it and why. Then: postrider queues resume {name}"
            ),
        ))
    } else if slots == 0 && due > 0 {
        Some(Finding::new(
            "no_consumer",
            format!("Queue {name} has no consumer: no worker is on it. {backlog}."),
            "Start a worker on it, or check its name, and whether workers are drained: postrider workers list",
        ))
    } else if !kinds.iter().any(is_late) {
        None
    } else if running as f64 >= slots as f64 * BUSY_SHARE {
        Some(Finding::new(
            "slots_busy",
            format!("All slots of queue {name} are busy: {running} of {slots}. {backlog}."),
            sizing_advice(facts, name).unwrap_or_default()
                + "If run times are as usual, add workers or concurrency. If they have risen, more would only add load. \
                   Compare them in: postrider status",
        ))
    } else {
        (!is_cut_off && kinds.iter().any(|kind| is_late(kind) && !is_mostly_held(kind))).then(|| {
            Finding::new(
                "slow_starts",
                format!("Queue {name} is behind, though only {running} of {slots} slots are busy. {backlog}."),
                "Lost tickets are sent again within a minute. If it lasts, check the load on PostgreSQL and the workers' \
                 prefetch, and follow: postrider status --watch",
            )
        })
    }
}

/// Then a limit or an ordering key explains its waits.
fn is_mostly_held(kind: &Figures) -> bool {
    kind.held * 2 >= kind.due && kind.held > 0
}

/// What a worker with a fixed size has measured.
fn sizing_advice(facts: &Facts<'_>, name: &str) -> Option<String> {
    let (worker, queue, fitting) = facts.workers.iter().find_map(|worker| {
        let queue = worker.queues.iter().find(|queue| queue.name == name && !queue.self_sizing)?;
        Some((worker, queue, queue.fitting_concurrency?))
    })?;
    let profiles = queue.kinds.iter().take(3).map(|(kind, profile)| {
        format!(
            "{kind} computes for {} and waits for {}",
            seconds(profile.compute_seconds),
            seconds(profile.wait_seconds)
        )
    });
    let assessment = match fitting > queue.slots {
        true => format!(
            "could serve about {fitting} slots rather than {}, if what they wait for keeps up; `queues set {name} \
             --worker-concurrency N` tries that",
            queue.slots
        ),
        false => format!("are full at about {fitting} slots, so more would not help"),
    };
    let (profiles, cores) = (profiles.collect::<Vec<_>>().join(", "), worker.cores?);
    Some(format!("On {}, {profiles}. Its {cores} cores {assessment}. ", worker.name))
}

fn unknown_kind(
    facts: &Facts<'_>,
    Figures { queue, kind, due, retrying, .. }: &Figures,
) -> Option<Finding> {
    let mut workers =
        facts.survey.workers.iter().filter(|worker| worker.queues.contains(queue)).peekable();
    let is_unknown = workers.peek().is_some() && workers.all(|worker| !worker.kinds.contains(kind));
    (is_unknown && due + retrying > 0).then(|| {
        Finding::new(
            "unknown_kind",
            format!("No worker on queue {queue} knows the kind {kind}. It has {}, dead after 24 h.", count(due + retrying, "waiting task")),
            format!("Deploy a worker that handles it or, if it is a mistake: postrider tasks cancel --queue {queue} --kind {kind}"),
        )
    })
}

fn long_running(facts: &Facts<'_>, figures: &Figures) -> Option<Finding> {
    let Figures { queue, kind, longest_run, timeout, .. } = figures;
    let usual = figures.run_time.filter(|_| figures.attempts >= SAMPLE).map(|spread| spread.p99);
    let limit = usual.map_or(timeout / 2.0, |usual| (usual * FAR_LONGER).min(*timeout));
    (*longest_run > limit.max(facts.patience.max_wait.as_secs_f64())).then(|| {
        let usual = usual.map(|usual| format!(", and 99% end within {}", seconds(usual))).unwrap_or_default();
        Finding::new(
            "long_running",
            format!("A task of kind {kind} has been running for {}. Its timeout is {}{usual}.", seconds(*longest_run), seconds(*timeout)),
            format!("Find it, then `tasks show` or `tasks cancel` it: postrider tasks list --queue {queue} --kind {kind} --state running"),
        )
    })
}

fn retry_surge(
    facts: &Facts<'_>,
    Figures { queue, kind, attempts, failures, .. }: &Figures,
) -> Option<Finding> {
    let error =
        facts.survey.errors.iter().find(|error| error.queue == *queue && error.kind == *kind)?;
    let error: Vec<_> = [&error.code, &error.example].into_iter().flatten().cloned().collect();
    (*failures >= SAMPLE && *failures as f64 >= *attempts as f64 * SURGE_SHARE).then(|| {
        let window = seconds(facts.measurement.window_seconds);
        Finding::new(
            "retry_surge",
            format!(
                "Retries of {kind} surge: {failures} of {attempts} attempts failed in the last {window}, most with: {}",
                error.join(": ")
            ),
            format!("Mend what that error names. To save the tasks' attempts meanwhile: postrider kinds pause {kind}"),
        )
    })
}

fn old_tasks(
    facts: &Facts<'_>,
    Figures { queue, kind, late, oldest_age, .. }: &Figures,
) -> Option<Finding> {
    let (oldest, max_age) =
        (seconds((*oldest_age)?), humantime::format_duration(facts.patience.max_age).to_string());
    (*late > 0).then(|| {
        Finding::new(
            "old_tasks",
            format!(
                "Kind {kind} has {} while its queue moves. The oldest was planned {oldest} ago.",
                count(*late, "very old task")
            ),
            format!(
                "See their errors: postrider tasks list --queue {queue} --kind {kind} --late {}",
                max_age.replace(' ', "")
            ),
        )
    })
}

fn dead_tasks(Figures { queue, kind, dead, .. }: &Figures) -> Option<Finding> {
    (*dead > 0).then(|| {
        Finding::new(
            "dead_tasks",
            format!("Kind {kind} has {} in queue {queue}.", count(*dead, "dead task")),
            format!("See why, then replay or discard them: postrider dead summary --queue {queue} --kind {kind}"),
        )
    })
}
