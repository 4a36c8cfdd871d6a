//! Finds the concurrency at which more slots would only add latency.

use std::time::Duration;

use tokio::time::Instant;

/// A trial changes the size by these factors, the next one after each success.
const STRIDES: [f64; 3] = [1.2, 1.5, 2.0];
/// More slots must bring this much more throughput, and fewer may cost this much.
const MIN_GAIN: f64 = 1.04;
const MIN_KEPT: f64 = 0.975;
/// The most windows between trials.
const LONGEST_REST: u32 = 12;

const SHORTEST_WINDOW: Duration = Duration::from_millis(500);
const ENOUGH_ATTEMPTS: usize = 50;
/// After this, slow tasks are judged by fewer attempts.
const LONG_WINDOW: Duration = Duration::from_secs(30);

/// Tries a size, compares its throughput with that of the last, and keeps the better.
struct Search {
    min: usize,
    max: usize,
    size: usize,
    /// During a trial: the size to go back to, and its throughput.
    base: Option<(usize, f64)>,
    has_started: bool,
    is_growing: bool,
    stride: usize,
    /// Failed trials in a row, and windows until the next.
    failures: u32,
    rest: u32,
}

impl Search {
    fn new(min: usize, max: usize) -> Self {
        Self {
            min,
            max,
            size: min,
            base: None,
            has_started: false,
            is_growing: true,
            stride: 0,
            failures: 0,
            rest: 0,
        }
    }

    /// Takes the throughput at the current size, under a backlog. The first trial goes to
    /// `estimate`.
    fn judge(&mut self, throughput: f64, estimate: usize) {
        if let Some((base, base_throughput)) = self.base.take() {
            let is_better = match self.size > base {
                true => throughput > base_throughput * MIN_GAIN,
                false => throughput >= base_throughput * MIN_KEPT,
            };
            if !is_better {
                self.size = base;
                return self.turn();
            }
            (self.stride, self.failures) = ((self.stride + 1).min(STRIDES.len() - 1), 0);
        } else if self.rest > 0 {
            self.rest -= 1;
            return;
        }

        let next = match self.is_growing {
            true => (self.size as f64 * STRIDES[self.stride]).ceil() as usize,
            false => (self.size as f64 / STRIDES[self.stride]) as usize,
        };
        let next =
            if std::mem::replace(&mut self.has_started, true) { next } else { next.max(estimate) };
        match next.clamp(self.min, self.max) {
            next if next == self.size => {
                self.stride = 0;
                self.turn();
            }
            next => self.base = Some((std::mem::replace(&mut self.size, next), throughput)),
        }
    }

    /// After a long stride that failed it tries a short one, and after a short one the other way.
    fn turn(&mut self) {
        if std::mem::take(&mut self.stride) == 0 {
            self.is_growing = !self.is_growing;
            self.rest = (self.failures * 2).min(LONGEST_REST);
            self.failures = self.failures.saturating_add(1).min(LONGEST_REST);
        }
    }

    /// Without a backlog, throughput says nothing about the size.
    fn abandon_trial(&mut self) {
        self.size = self.base.take().map_or(self.size, |(base, _)| base);
    }
}

/// Measures throughput in windows, and lets the search judge each.
pub(super) struct Sizer {
    search: Search,
    /// Attempts that started under the last size, and so do not count.
    stragglers: usize,
    began: Instant,
    ended: usize,
    succeeded: usize,
    ended_behind: usize,
}

impl Sizer {
    pub(super) fn new(min: usize, max: usize) -> Self {
        let search = Search::new(min, max);
        Self {
            search,
            stragglers: min,
            began: Instant::now(),
            ended: 0,
            succeeded: 0,
            ended_behind: 0,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.search.size
    }

    pub(super) fn restart(&mut self, stragglers: usize) {
        (self.stragglers, self.began) = (stragglers, Instant::now());
        (self.ended, self.succeeded, self.ended_behind) = (0, 0, 0);
    }

    /// Counts an attempt. A failed one is no throughput, or a service that fails fast would invite
    /// more.
    pub(super) fn record(
        &mut self,
        has_succeeded: bool,
        is_behind: bool,
        estimate: impl FnOnce() -> usize,
    ) {
        if self.stragglers > 0 {
            return self.restart(self.stragglers - 1);
        }
        self.ended += 1;
        self.succeeded += usize::from(has_succeeded);
        self.ended_behind += usize::from(is_behind);

        // Whole turns of all slots, since tasks of one length end in waves.
        let (size, length) = (self.size(), self.began.elapsed());
        let is_enough =
            length >= SHORTEST_WINDOW && (self.ended >= ENOUGH_ATTEMPTS || length >= LONG_WINDOW);
        if is_enough && self.ended.is_multiple_of(size) && self.ended >= 2 * size {
            match self.ended_behind * 2 > self.ended {
                true => self.search.judge(self.succeeded as f64 / length.as_secs_f64(), estimate()),
                false => self.search.abandon_trial(),
            }
            self.restart(if self.size() == size { 0 } else { self.size().max(size) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each slot adds one to the throughput up to the knee, and past it takes `penalty` away.
    fn throughput(size: usize, knee: usize, penalty: f64) -> f64 {
        size.min(knee) as f64 / (1.0 + penalty * size.saturating_sub(knee) as f64 / knee as f64)
    }

    #[test]
    fn from_any_estimate_it_stays_in_bounds_and_settles_near_the_knee() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let (min, max) = (random.usize(1..=4), random.usize(300..2000));
            let (knee, penalty, estimate) =
                (random.usize(4..300), random.f64() / 2.0, random.usize(..5000));
            let mut search = Search::new(min, max);
            let sizes = (0..260).map(|_| {
                search.judge(
                    throughput(search.size, knee, penalty) * (0.99 + random.f64() / 50.0),
                    estimate,
                );
                assert!((min..=max).contains(&search.size));
                search.size
            });
            let recorded: Vec<_> = sizes.skip(60).collect();
            let mean = recorded.iter().map(|&size| throughput(size, knee, penalty)).sum::<f64>()
                / recorded.len() as f64;
            assert!(
                mean >= 0.9 * knee as f64 && recorded.iter().all(|&size| size <= 3 * knee),
                "{knee} {penalty}: {recorded:?}"
            );
        }
    }

    #[test]
    fn it_shrinks_to_the_least_while_nothing_succeeds() {
        let mut search = Search { size: 500, has_started: true, ..Search::new(2, 1000) };
        (0..15).for_each(|_| search.judge(0.0, 1000));
        search.abandon_trial();
        assert_eq!(search.size, 2);
    }
}
