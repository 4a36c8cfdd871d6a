//! How far back a scan of the outbox reaches.
//!
//! A long transaction stops PostgreSQL from removing deleted outbox rows, which makes each full
//! scan slower. The relay therefore scans only recent rows most of the time, and runs a full scan
//! now and then to catch late commits. While full scans are quick, nearly every scan is one.

use std::time::{Duration, Instant};

/// A row is as old as its enqueue, not its commit.
const COMMIT_SLACK: Duration = Duration::from_secs(1);
/// After a full scan, the next is due in this many times as long as it took.
const REST: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct ScanRange {
    /// None while old rows may wait.
    mark: Option<Mark>,
    last_full_scan_took: Duration,
}

struct Mark {
    caught_up_at: Instant,
    next_full_scan: Instant,
}

#[derive(Clone, Copy)]
pub(super) struct Scan {
    started: Instant,
    /// None for the whole outbox.
    pub(super) reach: Option<Duration>,
}

impl ScanRange {
    pub(super) fn start_scan(&self, now: Instant) -> Scan {
        let mark = self.mark.as_ref().filter(|mark| now < mark.next_full_scan);
        Scan { started: now, reach: mark.map(|mark| now - mark.caught_up_at + COMMIT_SLACK) }
    }

    /// Records a scan that left no due row within its reach.
    pub(super) fn caught_up(&mut self, scan: Scan, ended: Instant) {
        if scan.reach.is_none() {
            // One slow scan may only have met a stall.
            let took = ended - scan.started;
            let rest = (took.min(self.last_full_scan_took) * REST).min(LONGEST_REST);
            self.mark = Some(Mark { caught_up_at: scan.started, next_full_scan: ended + rest });
            self.last_full_scan_took = took;
        } else if let Some(mark) = &mut self.mark {
            mark.caught_up_at = scan.started;
        }
    }

    /// Makes the next scan a full one.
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

    /// Returns the scan range, and when the last scan ended.
    fn after_full_scans(lengths: &[u64]) -> (ScanRange, Instant) {
        let (mut scan_range, mut now) = (ScanRange::default(), Instant::now());
        for &length in lengths {
            let scan = scan_range.start_scan(now + LONGEST_REST);
            assert_eq!(scan.reach, None);
            now = scan.started + millis(length);
            scan_range.caught_up(scan, now);
        }
        (scan_range, now)
    }

    #[test]
    fn full_scans_rest_by_their_length_up_to_a_limit() {
        for (lengths, rest) in
            [([1, 1], 20), ([100, 100], 2000), ([1, 5000], 20), ([5000, 5000], 10_000)]
        {
            let (scan_range, now) = after_full_scans(&lengths);
            assert!(scan_range.start_scan(now + millis(rest - 1)).reach.is_some(), "{lengths:?}");
            assert_eq!(scan_range.start_scan(now + millis(rest)).reach, None, "{lengths:?}");
        }
    }

    #[test]
    fn a_scan_reaches_back_to_the_last_that_caught_up() {
        let (mut scan_range, now) = after_full_scans(&[100, 100]);
        let scan = scan_range.start_scan(now + millis(400));
        assert_eq!(scan.reach, Some(millis(500) + COMMIT_SLACK));

        scan_range.caught_up(scan, now + millis(401));
        assert_eq!(scan_range.start_scan(now + millis(410)).reach, Some(millis(10) + COMMIT_SLACK));
        // Partial scans never put off a full one.
        assert_eq!(scan_range.start_scan(now + millis(2000)).reach, None);

        scan_range.forget();
        assert_eq!(scan_range.start_scan(now + millis(410)).reach, None);
    }
}
