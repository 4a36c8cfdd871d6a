//! A task's life as text.

use anyhow::Result;
use postrider_admin::{
    format::{instant, span, window},
    timeline::{Attempt, TaskAction, Timeline},
    workflows::Step,
};

use crate::output::{print_line, printable};

/// The width of an instant and the gap after it.
const MARGIN: usize = 26;

pub(super) fn print(timeline: &Timeline) -> Result<()> {
    let Timeline { task, trace_url, attempts, actions, children, waiting_reason, steps, signals } =
        timeline;
    let facts = [
        ("task", Some(task.id.to_string())),
        ("kind", Some(task.kind.clone())),
        ("queue", Some(task.queue.clone())),
        ("state", Some(task.state.clone())),
        ("waiting", waiting_reason.clone()),
        ("tenant", task.tenant.clone()),
        ("priority", (task.priority != 3).then(|| task.priority.to_string())),
        ("key", task.key.clone()),
        ("ordering key", task.ordering_key.clone()),
        ("correlation", task.correlation_id.clone()),
        ("parent", task.parent_id.map(|id| id.to_string())),
        ("schedule", task.schedule.clone()),
        ("run", task.run_id.map(|id| id.to_string())),
        ("shard", task.shard.map(|number| number.to_string())),
        ("parameter", task.parameter.clone()),
        ("window", task.window_start.zip(task.window_end).map(window)),
        ("subscription", task.subscription.clone()),
        ("topic", task.topic.clone()),
        ("event", task.event_id.clone()),
        ("expires", task.expires_at.map(instant)),
        ("payload", task.payload.as_ref().map(ToString::to_string)),
        ("result", task.result.as_ref().map(ToString::to_string)),
    ];
    let metadata = task.metadata.iter().flatten();
    let metadata = metadata.map(|(name, value)| ("metadata", Some(format!("{name}={value}"))));
    let children = children.iter().map(|id| ("child", Some(id.to_string())));
    for (name, value) in facts.into_iter().chain(metadata).chain(children) {
        if let Some(value) = value {
            print_line(format!("{name:14}{}", printable(&value)))?;
        }
    }

    steps.iter().try_for_each(print_step)?;
    for signal in signals {
        print_line(printable(&format!(
            "{:14}{}, sent {}: {}",
            "signal",
            signal.name,
            instant(signal.sent_at),
            signal.standing()
        )))?;
    }

    let planned =
        timeline.planned_for().map(|at| format!(", for {}", instant(at))).unwrap_or_default();
    print_line(format!("\n{}  enqueued{planned}", instant(task.created_at)))?;
    print_detail("trace", trace_url.as_ref().or(task.trace_id.as_ref()))?;
    let mut actions = actions.iter().peekable();
    for attempt in attempts {
        while let Some(earlier) = actions.next_if(|next| next.action.at <= attempt.started_at) {
            print_action(earlier)?;
        }
        print_attempt(attempt)?;
    }
    actions.try_for_each(print_action)?;

    if let Some(finished_at) = task.finished_at {
        print_line(format!("{}  {}", instant(finished_at), task.state))?;
    } else if let Some(due_at) = timeline.due_at() {
        print_line(format!("{}  due", instant(due_at)))?;
    }
    print_detail("error", timeline.lone_error())
}

fn print_step(step: &Step) -> Result<()> {
    let heading = match step.kind.as_str() {
        "checkpoint" => format!("{:14}saved {}", "checkpoint", instant(step.started_at)),
        "step" => format!("{:14}{}: {}", "step", step.name, step.standing()),
        kind => format!("{:14}{} ({kind}): {}", "step", step.name, step.standing()),
    };
    print_line(printable(&heading))?;
    let undo =
        step.undo_id.map(|id| format!("{id}, {}", step.undo_state.as_deref().unwrap_or("pruned")));
    let details = [
        ("task", step.child_id.map(|id| id.to_string())),
        ("result", step.result.as_ref().map(ToString::to_string)),
        ("error", step.error.clone()),
        ("undo", undo),
    ];
    for (name, value) in details {
        if let Some(value) = value {
            print_line(format!("{:16}{name:8}{}", "", printable(&value)))?;
        }
    }
    Ok(())
}

fn print_attempt(attempt: &Attempt) -> Result<()> {
    let outcome = match (&attempt.outcome, attempt.finished_at) {
        (Some(outcome), Some(finished_at)) => {
            format!("{outcome} after {}", span(attempt.started_at, finished_at))
        }
        _ => "running".to_owned(),
    };
    let (started, waited) =
        (instant(attempt.started_at), span(attempt.available_at, attempt.started_at));
    let worker = printable(&attempt.worker);
    print_line(format!(
        "{started}  attempt {}: {outcome}, on {worker}, waited {waited}",
        attempt.number
    ))?;
    print_detail("id", Some(&attempt.id.to_string()))?;
    for line in &attempt.log {
        print_detail(
            "log",
            Some(&format!("+{} {}", span(attempt.started_at, line.at), line.text)),
        )?;
    }
    print_detail(
        "done",
        attempt
            .progress
            .as_ref()
            .map(|progress| format!("{} of {}", progress.done, progress.total))
            .as_ref(),
    )?;
    print_detail("code", attempt.error_code.as_ref())?;
    print_detail("error", attempt.error.as_ref())?;
    print_detail("trace", attempt.trace_url.as_ref().or(attempt.trace_id.as_ref()))
}

fn print_action(TaskAction { action, old_payload }: &TaskAction) -> Result<()> {
    let deed = match action.action.as_str() {
        "dead replay" => format!("replayed, in replay {},", action.id),
        "dead discard" => "discarded".to_owned(),
        "tasks cancel" => "cancel requested".to_owned(),
        "tasks reschedule" => "rescheduled".to_owned(),
        "tasks signal" => "signalled".to_owned(),
        other => other.to_owned(),
    };
    print_line(printable(&format!("{}  {deed} by {}", instant(action.at), action.actor)))?;
    print_detail("reason", action.reason.as_ref())?;
    print_detail(
        "to",
        action.detail["to"]
            .as_str()
            .or(action.detail["to_queue"].as_str())
            .map(str::to_owned)
            .as_ref(),
    )?;
    let correction =
        old_payload.as_ref().map_or("corrected".to_owned(), |old| format!("corrected, from {old}"));
    print_detail("payload", action.detail.get("new_payload").map(|_| &correction))
}

fn print_detail(name: &str, text: Option<&String>) -> Result<()> {
    let labels = std::iter::once(name).chain(std::iter::repeat(""));
    for (label, line) in labels.zip(text.iter().flat_map(|text| text.lines())) {
        print_line(format!("{:MARGIN$}  {label:8}{}", "", printable(line)))?;
    }
    Ok(())
}
