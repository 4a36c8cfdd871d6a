//! Measures how long tenants' tasks keep a slot, so that PostgreSQL can correct its estimates.
//! `usage.sql` is the other half.

use std::{collections::HashMap, time::Duration};

use serde::Serialize;
use tokio::time::Instant;
use uuid::Uuid;

use crate::attempt::Claimed;

/// How often running tasks are charged. Otherwise a tenant whose tasks take an hour would get every
/// slot that comes free, until the first one ends.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

/// A task is slow if it takes this many times as long as the quickest.
const SLOW_FACTOR: f64 = 10.0;
/// Quick tasks need more slots than they keep busy: they come unevenly, and a slot idles for a sync
/// between two.
const HEADROOM: f64 = 1.5;

#[derive(Clone, Eq, Hash, PartialEq, Serialize)]
struct Account {
    /// Empty for none.
    tenant: String,
    priority: u8,
    kind: String,
}

#[derive(Default, Serialize)]
struct Totals {
    tasks: u32,
    seconds: f64,
    excess: f64,
}

#[derive(Serialize)]
pub(super) struct Measured {
    #[serde(flatten)]
    account: Account,
    #[serde(flatten)]
    totals: Totals,
}

/// What a sync tells PostgreSQL.
#[derive(Default)]
pub(super) struct UsageReport {
    pub(super) measured: Vec<Measured>,
    /// In a queue that runs the shortest first, tasks of this length leave `kept_slots` free.
    pub(super) slow_seconds: Option<f64>,
    pub(super) kept_slots: usize,
}

/// The slots that quick tasks have needed lately.
#[derive(Clone, Copy)]
struct QuickLoad {
    slow_seconds: f64,
    slots: f64,
}

impl QuickLoad {
    /// `ended` has each task's estimate and seconds.
    fn of(ended: &[(f64, f64)], period: Duration) -> Option<Self> {
        let quickest = ended.iter().map(|(estimate, _)| *estimate).reduce(f64::min)?;
        let slow_seconds = SLOW_FACTOR * quickest;
        let quick = ended.iter().filter(|(estimate, _)| *estimate < slow_seconds);
        let busy = quick.map(|(_, seconds)| seconds).sum::<f64>() / period.as_secs_f64();
        Some(Self { slow_seconds, slots: HEADROOM * busy })
    }

    /// It fades over some seconds. A worker that slow tasks have filled for a moment sees no quick
    /// ones, and would otherwise never again keep a slot for them.
    fn then(self, latest: Option<Self>) -> Option<Self> {
        let faded = Self { slots: self.slots * 0.9, ..self };
        match latest {
            Some(latest) if latest.slow_seconds < SLOW_FACTOR * self.slow_seconds => {
                Some(Self { slots: latest.slots.max(faded.slots), ..latest })
            }
            _ if faded.slots >= 0.5 => Some(faded),
            _ => latest,
        }
    }
}

struct Open {
    account: Account,
    estimate: f64,
    charged: f64,
    /// When it started, and how many tasks share its slot.
    start: Option<(Instant, usize)>,
}

impl Open {
    fn seconds(&self, now: Instant) -> Option<f64> {
        self.start.map(|(at, tasks)| (now - at).as_secs_f64() / tasks as f64)
    }
}

/// Only attempts that came from ready sets count.
#[derive(Default)]
pub(super) struct Usage {
    open: HashMap<Uuid, Open>,
    totals: HashMap<Account, Totals>,
    reviewed_at: Option<Instant>,
    /// The estimate and the seconds of each task that has ended since.
    ended: Vec<(f64, f64)>,
    quick_load: Option<QuickLoad>,
}

impl Usage {
    pub(super) fn claim(&mut self, Claimed { attempt, estimate, .. }: &Claimed) {
        let Some(charged) = *estimate else { return };
        let account = Account {
            tenant: attempt.tenant.clone().unwrap_or_default(),
            priority: attempt.priority,
            kind: attempt.kind.clone(),
        };
        self.open.insert(attempt.id, Open { account, estimate: charged, charged, start: None });
    }

    pub(super) fn start(&mut self, attempt_id: Uuid, tasks_in_call: usize) {
        if let Some(open) = self.open.get_mut(&attempt_id) {
            open.start = Some((Instant::now(), tasks_in_call));
        }
    }

    pub(super) fn end(&mut self, attempt_id: Uuid) {
        let Some(open) = self.open.remove(&attempt_id) else { return };
        let seconds = open.seconds(Instant::now());
        self.ended.extend(seconds.map(|seconds| (open.estimate, seconds)));
        let totals = self.totals.entry(open.account).or_default();
        totals.tasks += u32::from(seconds.is_some());
        totals.seconds += seconds.unwrap_or_default();
        totals.excess += seconds.unwrap_or_default() - open.charged;
    }

    /// What has been measured since the last call.
    pub(super) fn take(&mut self) -> UsageReport {
        let now = Instant::now();
        let period = now - *self.reviewed_at.get_or_insert(now);
        if period >= REVIEW_INTERVAL {
            self.reviewed_at = Some(now);
            let latest = QuickLoad::of(&std::mem::take(&mut self.ended), period);
            self.quick_load = self.quick_load.map_or(latest, |load| load.then(latest));
            self.charge_running(now);
        }
        let measured = self.totals.drain().map(|(account, totals)| Measured { account, totals });
        UsageReport {
            measured: measured.collect(),
            slow_seconds: self.quick_load.map(|load| load.slow_seconds),
            kept_slots: self.quick_load.map_or(0, |load| self.slots_to_keep(load)),
        }
    }

    fn charge_running(&mut self, now: Instant) {
        for open in self.open.values_mut() {
            if let Some(seconds) = open.seconds(now).filter(|seconds| *seconds > open.charged) {
                let totals = self.totals.entry(open.account.clone()).or_default();
                totals.excess += seconds - std::mem::replace(&mut open.charged, seconds);
            }
        }
    }

    /// Slow tasks would otherwise take each slot that quick ones leave for a moment, and keep it.
    /// They always get half of all slots.
    fn slots_to_keep(&self, load: QuickLoad) -> usize {
        let slow = self.open.values().filter(|open| open.estimate >= load.slow_seconds).count();
        (load.slots.round() as usize).min(slow).saturating_sub(self.open.len() - slow)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_for_quick_tasks_outlast_a_spell_of_slow_ones_and_then_fade() {
        let mixed = [vec![(0.01, 0.01); 50], vec![(1.0, 1.0); 3]].concat();
        let mut load = QuickLoad::of(&mixed, REVIEW_INTERVAL);
        assert!(load.is_some_and(|load| load.slots.round() == 3.0 && load.slow_seconds < 1.0));
        let only_slow = QuickLoad::of(&mixed[50..], REVIEW_INTERVAL);
        for review in 1..=20 {
            load = load.and_then(|load| load.then(only_slow));
            let keeps_slots = load.is_some_and(|load| load.slow_seconds < 1.0);
            assert_eq!(keeps_slots, review <= 17, "review {review}");
        }
    }
}
