//! Findings about schedules.

use postrider_timetable::{Timetable, Timing};
use serde::Deserialize;

use super::Finding;
use crate::{
    format::{seconds, window},
    schedules::Schedule,
};

/// An outage makes every schedule overdue, and other findings say why.
pub(super) const MAX_FINDINGS: u32 = 10;

pub(super) fn diagnose(Schedule { settings, record, definition, .. }: &Schedule) -> Finding {
    let name = &settings.name;
    let finding = match &record.problem {
        Some(problem) => Finding::new(
            "schedule_unreadable",
            format!("A relay cannot fire the schedule {name}: {problem}."),
            "Upgrade the relays, or their time zone files; or add the schedule again with other settings.",
        ),
        None => {
            let success = record.last_success.as_ref().map_or(
                "It has never succeeded".to_owned(),
                |success| {
                    format!(
                        "Its last success covers {}",
                        window((success.window_start, success.window_end))
                    )
                },
            );
            let last = record.last_run.as_ref().map_or("it has had no run".to_owned(), |run| {
                format!("its latest run is {}", run.state)
            });
            Finding::new(
                "schedule_overdue",
                format!(
                    "The schedule {name} is {} overdue. {success}, and {last}.",
                    seconds(record.overdue_seconds)
                ),
                format!(
                    "Replay its dead shards, or use `schedules run`. See: postrider schedules runs {name}"
                ),
            )
        }
    };
    finding.about(&definition.task.queue, Some(&definition.task.kind))
}

/// A stored expression, and the first schedule that has it.
#[derive(Deserialize)]
pub(super) struct Expression {
    name: String,
    cron: String,
    dialect: serde_json::Value,
}

pub(super) fn misleading(Expression { name, cron, dialect }: &Expression) -> Option<Finding> {
    let timing =
        Timing { dialect: Deserialize::deserialize(dialect).ok()?, ..Timing::new(cron.clone()) };
    let timetable = Timetable::parse(&timing).ok()?;
    Some(Finding::new(
        "schedule_misleading",
        format!(
            "The schedule {name} fires more often than {cron:?} suggests: {}.",
            timetable.pitfall()?
        ),
        "Add it again, with an expression that says what is meant.",
    ))
}
