//! How fast a queue's handlers are, and so how much is worth claiming beyond the free slots.

use std::time::Duration;

/// A worker claims as much ahead as its slots get through in this time.
pub(super) const LOOK_AHEAD: Duration = Duration::from_millis(25);
/// A task that waits this long for a slot goes back, for a worker that has one.
pub(super) const PATIENCE: Duration = Duration::from_millis(250);
const MAX_AHEAD: usize = 1000;
/// The mean is over about this many of the latest calls, and counts once it has a few.
const MEMORY: u32 = 200;
const ENOUGH_CALLS: u32 = 16;
/// One very long call must not outweigh the fast ones for long.
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);
/// After this many entries in a row that took no slot, the next are unlikely to.
const TELLING_STREAK: usize = 8;

#[derive(Default)]
pub(super) struct Pace {
    /// How long a task keeps a slot, on average.
    seconds: f64,
    calls: u32,
    /// Entries in a row that were stale, went to a ready set or joined a batch.
    streak: usize,
}

impl Pace {
    pub(super) fn record(&mut self, took: Duration, tasks: usize) {
        let seconds = took.min(LONGEST_SAMPLE).as_secs_f64() / tasks as f64;
        self.calls = (self.calls + 1).min(MEMORY);
        self.seconds += (seconds - self.seconds) / f64::from(self.calls);
    }

    /// Handlers that have yet to end have shown the mean to be wrong.
    pub(super) fn stall(&mut self) {
        *self = Self { seconds: PATIENCE.as_secs_f64(), calls: 1, streak: 0 };
    }

    /// How many tasks these slots can finish in a second, if any has been timed.
    pub(super) fn tasks_per_second(&self, slots: usize) -> Option<f64> {
        (self.calls > 0).then(|| slots as f64 / self.seconds.max(1e-6))
    }

    /// How many tasks to keep claimed ahead. Slow tasks gain nothing by it.
    pub(super) fn ahead(&self, slots: usize) -> usize {
        if self.calls < ENOUGH_CALLS || self.seconds >= LOOK_AHEAD.as_secs_f64() {
            return 0;
        }
        let tasks = self.tasks_per_second(slots).unwrap_or_default() * LOOK_AHEAD.as_secs_f64();
        (tasks as usize).min(MAX_AHEAD)
    }

    pub(super) fn note_entry(&mut self, took_no_slot: bool) {
        self.streak = if took_no_slot { (self.streak + 1).min(MAX_AHEAD) } else { 0 };
    }

    /// How many further entries to offer, in the hope that they take no slot either.
    pub(super) fn overshoot(&self) -> usize {
        if self.streak < TELLING_STREAK { 0 } else { 4 * self.streak }
    }
}
