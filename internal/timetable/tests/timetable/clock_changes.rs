use chrono::TimeDelta;
use proptest::{prelude::*, sample::select};

use crate::*;

#[test]
fn a_fixed_time_in_a_gap_runs_once_at_the_gaps_end() {
    for (tz, cron, from, instants) in [
        (
            "America/New_York",
            "30 2 * * *",
            "2027-03-13 00:00",
            "2027-03-13 07:30, 2027-03-14 07:00, 2027-03-15 06:30",
        ),
        (
            "Europe/Berlin",
            "0,30 2,3 * * *",
            "2027-03-28 00:00",
            "2027-03-28 01:00, 2027-03-28 01:30, 2027-03-29 00:00",
        ),
        (
            "America/St_Johns",
            "30 2 * * *",
            "2027-03-14 00:00",
            "2027-03-14 05:30, 2027-03-15 05:00",
        ),
        (
            "Australia/Adelaide",
            "0 30 2 * * ?",
            "2027-10-02 00:00",
            "2027-10-02 16:30, 2027-10-03 16:00",
        ),
        // The clocks move by half an hour.
        (
            "Australia/Lord_Howe",
            "15 2 * * *",
            "2027-10-02 00:00",
            "2027-10-02 15:30, 2027-10-03 15:15",
        ),
        // The gap ends on the next day.
        ("America/Nuuk", "30 23 * * SAT", "2027-03-27 00:00", "2027-03-28 01:00, 2027-04-04 00:30"),
        ("America/Havana", "@daily", "2027-03-13 12:00", "2027-03-14 05:00, 2027-03-15 04:00"),
    ] {
        expect(&timing(cron, None, tz), from, instants);
    }
}

#[test]
fn a_fixed_time_in_a_repeated_hour_runs_once_on_the_first_pass() {
    for (tz, cron, from, instants) in [
        (
            "America/New_York",
            "30 1 * * *",
            "2027-11-07 00:00",
            "2027-11-07 05:30, 2027-11-08 06:30",
        ),
        ("America/New_York", "30 1 * * *", "2027-11-07 06:10", "2027-11-08 06:30"),
        ("Europe/Berlin", "30 2-3 * * *", "2027-10-31 00:00", "2027-10-31 00:30, 2027-10-31 02:30"),
        (
            "America/St_Johns",
            "30 1 * * *",
            "2027-11-07 00:00",
            "2027-11-07 04:00, 2027-11-08 05:00",
        ),
        (
            "Australia/Adelaide",
            "0 30 2 * * ?",
            "2027-04-03 00:00",
            "2027-04-03 16:00, 2027-04-04 17:00",
        ),
        (
            "Australia/Lord_Howe",
            "45 1 * * *",
            "2027-04-03 00:00",
            "2027-04-03 14:45, 2027-04-04 15:15",
        ),
        ("Asia/Kolkata", "30 1 * * *", "2027-11-06 00:00", "2027-11-06 20:00, 2027-11-07 20:00"),
    ] {
        expect(&timing(cron, None, tz), from, instants);
    }
}

#[test]
fn a_rhythm_goes_on_through_both_changes() {
    for (cron, from, instants) in [
        (
            "*/30 * * * *",
            "2027-03-14 06:00",
            "2027-03-14 06:30, 2027-03-14 07:00, 2027-03-14 07:30",
        ),
        (
            "0 0/30 * * * ?",
            "2027-11-07 05:00",
            "2027-11-07 05:30, 2027-11-07 06:00, 2027-11-07 06:30, 2027-11-07 07:00",
        ),
        ("@hourly", "2027-11-07 04:00", "2027-11-07 05:00, 2027-11-07 06:00, 2027-11-07 07:00"),
    ] {
        expect(&timing(cron, None, "America/New_York"), from, instants);
    }
}

const CHANGES: [(&str, &str); 7] = [
    ("America/New_York", "2027-03-14 07:00"),
    ("America/New_York", "2027-11-07 06:00"),
    ("Australia/Lord_Howe", "2027-10-02 15:30"),
    ("Australia/Lord_Howe", "2027-04-03 15:00"),
    ("America/Nuuk", "2027-03-28 01:00"),
    ("America/Nuuk", "2027-10-31 01:00"),
    // A whole day is missing.
    ("Pacific/Apia", "2011-12-30 10:00"),
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn instants_always_increase_and_are_the_same_from_any_start(
        cron in r"(0|\*/20) (0|30|15,45|\*|0/7|55-5) (\*|1|2|23|0-3|22-2|\*/2) (\*|\*|\*|L-3|LW) \* \?|@every (7m|61s|5h)",
        (tz, change) in select(&CHANGES[..]),
        lead in -7_200_000..90_000_000_i64,
    ) {
        let timetable = Timetable::parse(&timing(&cron, None, tz)).unwrap();
        let from = at(change) - TimeDelta::milliseconds(lead);
        let instants: Vec<_> = timetable.after(from).take(8).collect();
        prop_assert!(instants.len() == 8 && instants[0] > from);
        for pair in instants.windows(2) {
            let between = pair[0] + (pair[1] - pair[0]) / 2;
            prop_assert!(pair[0] < pair[1]);
            prop_assert_eq!(timetable.next_after(between), Some(pair[1]));
            prop_assert_eq!(timetable.last_until(between), Some(pair[0]));
        }
    }
}
