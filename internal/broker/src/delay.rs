//! Chooses a delay queue. Each has one fixed TTL, so no message waits behind a later one.

use std::time::Duration;

/// Longest first. The outbox shows a row to relays when the longest remains.
pub(crate) const TTLS: [Duration; 4] = [
    Duration::from_secs(60),
    Duration::from_secs(10),
    Duration::from_secs(1),
    Duration::from_millis(100),
];

/// How late a hop may make a task. A relay that is further behind waits for a shorter queue.
const TOLERANCE: Duration = Duration::from_millis(40);

/// The way to a work queue.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Route {
    /// Straight there.
    Direct,
    /// Through the delay queue with this TTL.
    Delayed(Duration),
}

impl Route {
    /// How long a message takes to arrive.
    pub fn transit(self) -> Duration {
        match self {
            Self::Direct => Duration::ZERO,
            Self::Delayed(ttl) => ttl,
        }
    }
}

/// What to do with an outbox row.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Plan {
    /// Publish it now.
    Send(Route),
    /// Look again when only this much of its delay remains.
    WaitUntil(Duration),
}

/// Plans for a task that is due in `remaining`.
pub fn plan(remaining: Duration) -> Plan {
    if remaining.is_zero() {
        return Plan::Send(Route::Direct);
    }
    for ttl in TTLS {
        if remaining > ttl {
            return Plan::WaitUntil(ttl);
        } else if remaining + TOLERANCE >= ttl {
            return Plan::Send(Route::Delayed(ttl));
        }
    }
    Plan::WaitUntil(Duration::ZERO)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn a_task_arrives_on_time_however_slow_the_relay(
            micros in prop_oneof![0..200_000u64, 0..70_000_000u64, any::<u64>()],
            lag in (0..300_000u64).prop_map(Duration::from_micros),
        ) {
            let mut remaining = Duration::from_micros(micros);
            for _ in 0..=TTLS.len() + 1 {
                match plan(remaining) {
                    Plan::Send(route) => {
                        prop_assert!((remaining..=remaining + TOLERANCE).contains(&route.transit()));
                        return Ok(());
                    }
                    Plan::WaitUntil(next) => {
                        prop_assert!(next < remaining);
                        remaining = next.saturating_sub(lag);
                    }
                }
            }
            prop_assert!(false, "never sent");
        }
    }

    #[test]
    fn a_prompt_relay_uses_each_delay_queue() {
        for ttl in TTLS {
            assert_eq!(plan(ttl + Duration::from_millis(1)), Plan::WaitUntil(ttl));
            assert_eq!(plan(ttl - Duration::from_millis(5)), Plan::Send(Route::Delayed(ttl)));
        }
    }
}
