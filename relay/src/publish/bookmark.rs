//! How far back a look at the outbox reaches.
//!
//! An old snapshot keeps every taken row in the index, and a whole look steps over all of them. So
//! most looks start where an earlier one left nothing behind. Whole looks, which also find rows that
//! were committed late, get a small share of the time: while they are quick, that is nearly always.

use std::time::{Duration, Instant};

/// A row is as old as its enqueue, not its commit.
const COMMIT_SLACK: Duration = Duration::from_secs(1);
/// After a whole look, the next is due in this many times as long as it took.
const REST: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Bookmark {
    /// None while old rows may wait.
    mark: Option<Mark>,
    last_whole_look_took: Duration,
}

struct Mark {
    caught_up_at: Instant,
    next_whole_look: Instant,
}

#[derive(Clone, Copy)]
pub(super) struct Look {
    started: Instant,
    /// None for the whole outbox.
    pub(super) reach: Option<Duration>,
}

impl Bookmark {
    pub(super) fn start_look(&self, now: Instant) -> Look {
        let mark = self.mark.as_ref().filter(|mark| now < mark.next_whole_look);
        Look { started: now, reach: mark.map(|mark| now - mark.caught_up_at + COMMIT_SLACK) }
    }

    /// Records a look that left no due row within its reach.
    pub(super) fn caught_up(&mut self, look: Look, ended: Instant) {
        if look.reach.is_none() {
            // One slow look may only have met a stall.
            let took = ended - look.started;
            let rest = (took.min(self.last_whole_look_took) * REST).min(LONGEST_REST);
            self.mark = Some(Mark { caught_up_at: look.started, next_whole_look: ended + rest });
            self.last_whole_look_took = took;
        } else if let Some(mark) = &mut self.mark {
            mark.caught_up_at = look.started;
        }
    }

    /// Makes the next look a whole one.
    pub(super) fn forget(&mut self) {
        self.mark = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// Returns the bookmark, and when the last look ended.
    fn after_whole_looks(lengths: &[u64]) -> (Bookmark, Instant) {
        let (mut bookmark, mut now) = (Bookmark::default(), Instant::now());
        for &length in lengths {
            let look = bookmark.start_look(now + LONGEST_REST);
            assert_eq!(look.reach, None);
            now = look.started + millis(length);
            bookmark.caught_up(look, now);
        }
        (bookmark, now)
    }

    #[test]
    fn whole_looks_rest_by_their_length_up_to_a_limit() {
        for (lengths, rest) in [([1, 1], 20), ([100, 100], 2000), ([1, 5000], 20), ([5000, 5000], 10_000)] {
            let (bookmark, now) = after_whole_looks(&lengths);
            assert!(bookmark.start_look(now + millis(rest - 1)).reach.is_some(), "{lengths:?}");
            assert_eq!(bookmark.start_look(now + millis(rest)).reach, None, "{lengths:?}");
        }
    }

    #[test]
    fn a_look_reaches_back_to_the_last_that_caught_up() {
        let (mut bookmark, now) = after_whole_looks(&[100, 100]);
        let look = bookmark.start_look(now + millis(400));
        assert_eq!(look.reach, Some(millis(500) + COMMIT_SLACK));

        bookmark.caught_up(look, now + millis(401));
        assert_eq!(bookmark.start_look(now + millis(410)).reach, Some(millis(10) + COMMIT_SLACK));
        // Partial looks never put off a whole one.
        assert_eq!(bookmark.start_look(now + millis(2000)).reach, None);

        bookmark.forget();
        assert_eq!(bookmark.start_look(now + millis(410)).reach, None);
    }
}
