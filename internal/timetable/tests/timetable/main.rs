//! Exact instants, and what becomes of them. None of this needs a server.

mod clock_changes;
mod expressions;
mod policies;

use chrono::{DateTime, Utc};
use postrider_timetable::{Dialect, Timetable, Timing};
use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// A time in UTC, written like `2027-03-14 07:00`, with seconds if it has any.
fn at(text: &str) -> DateTime<Utc> {
    format!("{text}{}Z", if text.len() == 16 { ":00" } else { "" }).parse().unwrap_or_default()
}

fn timing(cron: &str, dialect: Option<Dialect>, tz: &str) -> Timing {
    Timing { dialect, tz: tz.to_owned(), ..Timing::new(cron.to_owned()) }
}

/// Checks the next instants, which have commas between.
#[track_caller]
fn expect(timing: &Timing, from: &str, instants: &str) {
    let expected: Vec<_> = instants.split(',').map(|text| at(text.trim())).collect();
    let found = Timetable::parse(timing)
        .map(|timetable| timetable.after(at(from)).take(expected.len()).collect());
    assert_eq!(found, Ok(expected), "{timing:?}");
}
