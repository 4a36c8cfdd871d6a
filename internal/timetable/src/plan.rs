//! What a schedule that has come due does now.
//!
//! Each run's window starts where the last one's ended. So an instant that gets no run, for
//! whatever reason, leaves its period to the next run.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::{Definition, Misfire, Overlap, Timetable};

/// Where a due schedule stands.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Position {
    /// The first instant that has not been dealt with.
    pub next_at: DateTime<Utc>,
    /// Where the last window ended.
    pub window_start: DateTime<Utc>,
    /// Whether it has been waiting for a run to end.
    pub waits: bool,
    /// Whether one of its runs has not ended.
    pub is_busy: bool,
    /// When one last did.
    pub ended_at: Option<DateTime<Utc>>,
}

/// An instant, and what becomes of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Run {
    /// Also the end of its window.
    pub instant: DateTime<Utc>,
    /// None if it is skipped.
    pub window_start: Option<DateTime<Utc>>,
    /// Why it is skipped.
    pub reason: Option<&'static str>,
}

/// The runs to record, and the schedule's next position.
#[derive(Debug, PartialEq, Serialize)]
pub struct Step {
    /// In order.
    pub runs: Vec<Run>,
    /// None once it will never fire again.
    pub next_at: Option<DateTime<Utc>>,
    /// Where the next window starts.
    pub window_start: DateTime<Utc>,
    /// Whether it needs no look until its runs have ended.
    pub waits: bool,
    /// Whether to cancel the runs that have not ended.
    pub replaces: bool,
}

impl Step {
    fn run(&mut self, instant: DateTime<Utc>) {
        let window_start = Some(std::mem::replace(&mut self.window_start, instant));
        self.runs.push(Run { instant, window_start, reason: None });
    }

    fn skip(&mut self, instant: DateTime<Utc>, reason: &'static str) {
        self.runs.push(Run { instant, window_start: None, reason: Some(reason) });
    }
}

/// Deals with at most `most` instants; any others stay due.
pub fn plan(
    definition: &Definition,
    timetable: &Timetable,
    position: Position,
    now: DateTime<Utc>,
    most: usize,
) -> Step {
    let Position { next_at, window_start, waits, is_busy, ended_at } = position;
    let mut step = Step {
        runs: Vec::new(),
        next_at: Some(next_at),
        window_start,
        waits: false,
        replaces: false,
    };
    let grace = TimeDelta::from_std(definition.misfire_grace.0).unwrap_or_default();
    let is_missed = |instant| now - instant > grace;
    let skips = definition.misfire == Misfire::Skip && !waits;

    if is_busy && (timetable.is_delay() || definition.overlap == Overlap::Wait) {
        step.waits = true;
    } else if timetable.is_delay() && waits {
        step.next_at = timetable.next_after(ended_at.unwrap_or(now).max(window_start));
    } else if next_at <= window_start {
        // An edit has crossed a run.
        step.next_at = timetable.next_after(window_start);
    } else if timetable.is_delay() && is_missed(next_at) && skips {
        step.skip(next_at, "misfire");
        step.next_at = timetable.next_after(now);
    } else if timetable.is_delay() {
        step.run(if is_missed(next_at) { now } else { next_at });
        step.waits = true;
    } else {
        let latest = || timetable.last_until(now).map_or(next_at, |latest| latest.max(next_at));
        let due_from = |first| {
            std::iter::once(first).chain(timetable.after(first)).take_while(|due| *due <= now)
        };
        let cap = definition.misfire_cap as usize;
        let first = match definition.misfire {
            _ if !waits && !is_missed(next_at) => next_at,
            Misfire::All if due_from(next_at).nth(cap).is_none() => next_at,
            Misfire::All => {
                (1..cap).fold(latest(), |instant, _| timetable.before(instant)).max(next_at)
            }
            Misfire::Once | Misfire::Skip => latest(),
        };
        if skips && is_missed(next_at) {
            step.skip(next_at, "misfire");
        }
        let most = if definition.overlap == Overlap::Wait { 1 } else { most.max(1) };
        let due: Vec<_> = due_from(first).take(most).collect();
        for (place, &instant) in due.iter().enumerate() {
            match definition.overlap {
                _ if skips && is_missed(instant) => {}
                Overlap::Skip if is_busy || place > 0 => step.skip(instant, "overlap"),
                Overlap::Replace if place + 1 < due.len() => step.skip(instant, "overlap"),
                _ => step.run(instant),
            }
        }
        step.replaces =
            is_busy && definition.overlap == Overlap::Replace && step.window_start > window_start;
        step.next_at = timetable.next_after(due.last().copied().unwrap_or(first));
    }
    step
}
