//! Keeps apart the tasks that may be what kills this process.
//!
//! A task that was lost twice runs with no other such task. So one that kills its process uses up
//! only its own attempts.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::time::Instant;

/// A task that has run for this long no longer keeps others out, since it may only hang.
const PROBATION: Duration = Duration::from_secs(10);

/// All queues of a worker share one.
#[derive(Clone, Default)]
pub(crate) struct Quarantine {
    /// When the holder's probation ends.
    holder: Arc<Mutex<Weak<Instant>>>,
}

/// Holds the quarantine until it is dropped.
pub(crate) struct Admission {
    _probation_end: Arc<Instant>,
}

impl Quarantine {
    pub(crate) fn try_enter(&self, now: Instant) -> Option<Admission> {
        let mut holder = self.holder.lock().unwrap_or_else(PoisonError::into_inner);
        if holder.upgrade().is_some_and(|probation_end| now < *probation_end) {
            return None;
        }
        let probation_end = Arc::new(now + PROBATION);
        *holder = Arc::downgrade(&probation_end);
        Some(Admission { _probation_end: probation_end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_keeps_others_out_until_it_ends_or_its_probation_does() {
        let (quarantine, now) = (Quarantine::default(), Instant::now());
        let first = quarantine.try_enter(now).unwrap();
        assert!(quarantine.try_enter(now).is_none());
        drop(first);
        let _hanging = quarantine.try_enter(now).unwrap();
        assert!(quarantine.try_enter(now + PROBATION / 2).is_none());
        assert!(quarantine.try_enter(now + PROBATION).is_some());
    }
}
