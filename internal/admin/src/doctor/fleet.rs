//! Findings about the broker, relays and workers.

use super::{BrokerState, Facts, Finding, Process};
use crate::format::{count, seconds};

/// A slow heartbeat also looks like a clock that is behind, so this is generous.
const MAX_SKEW_SECONDS: f64 = 2.0;

pub(super) fn diagnose(facts: &Facts<'_>) -> Vec<Finding> {
    let survey = &facts.survey;
    let mut findings = broker(&facts.broker);
    // A broker that is down troubles every process alike.
    if findings.iter().all(|finding| finding.cause == "parked_messages") {
        findings.extend(troubled("relay_trouble", "relay", &survey.relays));
        findings.extend(troubled("worker_trouble", "worker", &survey.workers));
    }
    if survey.relays.is_empty() {
        findings.push(Finding::new(
            "no_relay",
            "No relay is running, so tasks stay in the outbox, and nothing rescues or replays them.",
            "Start one: postrider relay",
        ));
    }
    for outbox in survey
        .outbox
        .iter()
        .filter(|outbox| !outbox.is_moving || survey.relays.is_empty())
        .filter(|outbox| outbox.oldest_age > facts.patience.max_wait.as_secs_f64())
    {
        let (tasks, age) = (count(outbox.depth, "due task"), seconds(outbox.oldest_age));
        let summary = format!(
            "The outbox is stuck: it holds {tasks} for queue {}, the oldest for {age}.",
            outbox.queue
        );
        let next_step = match survey.relays.is_empty() {
            true => "Start a relay: postrider relay",
            false => "The relays' logs say if RabbitMQ refuses this queue.",
        };
        findings.push(Finding::new("outbox_stuck", summary, next_step).about(&outbox.queue, None));
    }
    findings.extend(lost_leases(facts));

    findings.extend(clock_skew(facts));
    findings
}

fn broker(state: &BrokerState) -> Vec<Finding> {
    match state {
        BrokerState::NotAsked => Vec::new(),
        BrokerState::Unreachable(error) => vec![Finding::new(
            "broker_unreachable",
            format!("RabbitMQ cannot be used: {error}."),
            "Bring it back, even with an empty disk. Tasks wait in PostgreSQL, and are sent again.",
        )],
        BrokerState::Reached { has_alarm, parked } => {
            let alarm = Finding::new(
                "broker_alarm",
                "RabbitMQ has a memory or disk alarm, and blocks publishing. New tasks wait in the outbox.",
                "See which, and free memory or disk space: rabbitmq-diagnostics alarms",
            );
            let parking = Finding::new(
                "parked_messages",
                format!(
                    "The parking queue holds {}. No task is lost by that, but a parked event is nowhere else.",
                    count((*parked).into(), "message")
                ),
                "See why, then `parking retry` or `parking purge` them: postrider parking list",
            );
            has_alarm.then_some(alarm).into_iter().chain((*parked > 0).then_some(parking)).collect()
        }
    }
}

fn troubled(cause: &'static str, role: &str, processes: &[Process]) -> Option<Finding> {
    let troubled: Vec<_> = processes
        .iter()
        .filter_map(|process| Some((&process.name, process.problem.as_ref()?)))
        .collect();
    let (name, problem) = troubled.first()?;
    let share = format!("{} of {}", troubled.len(), count(processes.len() as u64, role));
    Some(Finding::new(
        cause,
        format!("{share} cannot work. {name} says: {problem}."),
        "Mend that; they go on by themselves.",
    ))
}

fn lost_leases(facts: &Facts<'_>) -> Option<Finding> {
    let losses = &facts.survey.losses;
    let workers: Vec<_> =
        losses.iter().map(|loss| format!("{} ({})", loss.worker, loss.attempts)).collect();
    let window = seconds(facts.measurement.window_seconds);
    (!losses.is_empty()).then(|| {
        Finding::new(
            "lost_leases",
            format!("In the last {window}, workers lost their lease, and attempts with it: {}.", workers.join(", ")),
            "Look for out-of-memory kills, crashes and frozen hosts. A task that kills its worker shows in: \
             postrider tasks list --error 'lost: worker'",
        )
    })
}

fn clock_skew(facts: &Facts<'_>) -> Option<Finding> {
    let processes = facts.survey.relays.iter().chain(&facts.survey.workers);
    let clocks =
        processes.filter_map(|process| Some((process.name.as_str(), process.clock_ahead?)));
    let clocks = clocks.chain([("this machine", facts.own_clock_ahead)]);
    let (name, ahead) = clocks.max_by(|(_, a), (_, b)| a.abs().total_cmp(&b.abs()))?;
    let direction = if ahead > 0.0 { "ahead of" } else { "behind" };
    (ahead.abs() > MAX_SKEW_SECONDS).then(|| {
        Finding::new(
            "clock_skew",
            format!(
                "The clock of {name} is {} {direction} the database's. Tasks follow the database's; logs and traces mislead.",
                seconds(ahead.abs())
            ),
            "Check time synchronisation on both machines: timedatectl status",
        )
    })
}
