//! A queue runner's concurrency: the operator's, the one that it has found, or the code's.

use std::time::Duration;

use super::sizing::Sizer;
use crate::{Queue, attempt::Attempt, compute::cores, report::Outcome, vitals::SharedLoad};

pub(super) struct Concurrency {
    ordered: Option<usize>,
    sizer: Option<Sizer>,
    fixed: usize,
    load: SharedLoad,
    /// Whether more tasks wait than there are free slots.
    pub(super) is_behind: bool,
}

impl Concurrency {
    pub(super) fn new(queue: &Queue, load: SharedLoad) -> Self {
        let sizer =
            (queue.min < queue.max).then(|| Sizer::new(queue.min as usize, queue.max as usize));
        Self { ordered: None, sizer, fixed: queue.min as usize, load, is_behind: false }
    }

    pub(super) fn get(&self) -> usize {
        self.ordered.or(self.sizer.as_ref().map(Sizer::size)).unwrap_or(self.fixed)
    }

    pub(super) fn obey(&mut self, ordered: Option<usize>) {
        self.ordered = ordered;
    }

    /// `running` are the attempts that are left.
    pub(super) fn record(&mut self, attempt: &Attempt, outcome: Outcome, running: usize) {
        let compute = attempt.compute_time();
        let wait: Duration = attempt.began_at.elapsed().saturating_sub(compute);
        let mut load = self.load.get();
        load.add_attempt(&attempt.kind, compute, wait);

        let Some(sizer) = &mut self.sizer else { return };
        if self.ordered.is_some() || running == 0 && !self.is_behind {
            // The pause that may follow must not count as slowness.
            return sizer.restart(1);
        }
        let has_succeeded =
            matches!(outcome, Outcome::Succeeded | Outcome::Committed | Outcome::Skipped);
        sizer.record(has_succeeded, self.is_behind, || {
            load.profile.fitting_concurrency(cores()).unwrap_or_default()
        });
    }

    /// Shows operators the slots as they are now.
    pub(super) fn show(&self, busy_slots: usize, tasks_per_second: Option<f64>) {
        let mut load = self.load.get();
        (load.slots, load.busy_slots) = (self.get(), busy_slots);
        load.tasks_per_second = tasks_per_second;
        load.is_self_sizing = self.sizer.is_some() && self.ordered.is_none();
    }
}
