//! CPU time as the kernel counts it. Other systems than Unix report none.

use std::time::Duration;

/// The CPU time of this process so far, and that of its children that have ended.
#[cfg(unix)]
pub fn cpu_times() -> [Duration; 2] {
    use nix::sys::{
        resource::{UsageWho, getrusage},
        time::TimeValLike,
    };
    [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(|who| {
        let micros = getrusage(who)
            .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds());
        Duration::from_micros(micros.unsigned_abs())
    })
}

/// The CPU time of this process so far, and that of its children that have ended.
#[cfg(not(unix))]
pub fn cpu_times() -> [Duration; 2] {
    [Duration::ZERO; 2]
}
