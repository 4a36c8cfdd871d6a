//! Logs each outage once, and its end once, however many parts of a process meet it.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

/// A cause that comes back this soon after a line about it is not logged until this has passed.
const QUIET_PERIOD: Duration = Duration::from_secs(30);

/// By cause: the name of a server, or of a part that has trouble of its own.
#[derive(Debug, Default)]
pub(crate) struct OutageLog(HashMap<String, Cause>);

#[derive(Debug, Default)]
struct Cause {
    failing_parts: usize,
    is_logged: bool,
    quiet_until: Option<Instant>,
}

impl Cause {
    fn is_quiet(&self, now: Instant) -> bool {
        self.quiet_until.is_some_and(|end| now < end)
    }
}

impl OutageLog {
    /// Counts one more part that fails for this cause.
    pub(crate) fn join(&mut self, cause: &str, now: Instant) {
        self.0.retain(|_, cause| cause.failing_parts > 0 || cause.is_quiet(now));
        self.0.entry(cause.to_owned()).or_default().failing_parts += 1;
    }

    /// Returns whether to log a failure.
    pub(crate) fn fail(&mut self, cause: &str, now: Instant) -> bool {
        let Some(cause) = self.0.get_mut(cause) else { return false };
        let is_due = !cause.is_logged && !cause.is_quiet(now);
        cause.is_logged |= is_due;
        is_due
    }

    /// Counts one part less, and returns whether to log the end of the outage.
    pub(crate) fn leave(&mut self, cause: &str, now: Instant) -> bool {
        let Some(cause) = self.0.get_mut(cause) else { return false };
        cause.failing_parts = cause.failing_parts.saturating_sub(1);
        let has_ended = cause.failing_parts == 0 && cause.is_logged;
        if has_ended {
            cause.is_logged = false;
            cause.quiet_until = Some(now + QUIET_PERIOD);
        }
        has_ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_parts_log_one_outage_once_and_its_end_once() {
        let (mut log, now) = (OutageLog::default(), Instant::now());
        (0..3).for_each(|_| log.join("PostgreSQL", now));
        log.join("RabbitMQ", now);
        let failures = [0, 1, 3600].map(|at| log.fail("PostgreSQL", now + Duration::from_secs(at)));
        assert_eq!(failures, [true, false, false]);
        assert!(log.fail("RabbitMQ", now));
        assert_eq!([(); 3].map(|()| log.leave("PostgreSQL", now)), [false, false, true]);
    }

    #[test]
    fn a_relapse_is_logged_only_if_it_lasts() {
        let (mut log, now) = (OutageLog::default(), Instant::now());
        log.join("PostgreSQL", now);
        assert!(log.fail("PostgreSQL", now) && log.leave("PostgreSQL", now));
        log.join("PostgreSQL", now);
        assert!(!log.fail("PostgreSQL", now) && !log.leave("PostgreSQL", now));
        log.join("PostgreSQL", now);
        assert!(log.fail("PostgreSQL", now + QUIET_PERIOD));
    }
}
