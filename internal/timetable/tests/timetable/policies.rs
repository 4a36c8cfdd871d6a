use chrono::TimeDelta;
use postrider_schema::internal::TaskSettings;
use postrider_timetable::{Definition, Misfire, Overlap, Position, Step, plan};
use proptest::{prelude::*, sample::select};

use crate::*;

fn second(count: i64) -> DateTime<Utc> {
    at("2027-01-01 00:00") + TimeDelta::seconds(count)
}

/// Due at second 10, after a run at second 0.
fn due() -> Position {
    Position {
        next_at: second(10),
        window_start: second(0),
        waits: false,
        is_busy: false,
        ended_at: None,
    }
}

fn step(
    cron: &str,
    misfire: Misfire,
    overlap: Overlap,
    position: Position,
    now: i64,
) -> Result<Step, String> {
    let plain =
        Definition::new(Timing::new(cron.to_owned()), TaskSettings::of_kind("k".to_owned()));
    let definition = Definition { misfire, overlap, misfire_cap: 3, ..plain };
    Ok(plan(&definition, &definition.check()?, position, second(now), 10))
}

/// Windows as `0-10`, skipped instants as `misfire@10`, and then the next instant.
fn summary(step: &Step) -> String {
    let seconds = |instant: DateTime<Utc>| (instant - second(0)).num_seconds();
    let runs = step.runs.iter().map(|run| match run.window_start {
        Some(start) => format!("{}-{}", seconds(start), seconds(run.instant)),
        None => format!("{}@{}", run.reason.unwrap_or_default(), seconds(run.instant)),
    });
    let flags = [(step.replaces, "replaces"), (step.waits, "waits")]
        .map(|(is_set, name)| is_set.then(|| name.to_owned()));
    let next = step.next_at.filter(|_| !step.waits).map(|next| format!("next {}", seconds(next)));
    runs.chain(flags.into_iter().flatten()).chain(next).collect::<Vec<_>>().join(" ")
}

#[test]
fn missed_instants_follow_the_misfire_policy() {
    for (misfire, now, expected) in [
        (Misfire::Skip, 15, "0-10 next 20"),
        (Misfire::Skip, 16, "misfire@10 next 20"),
        (Misfire::Skip, 58, "misfire@10 next 60"),
        (Misfire::Skip, 51, "misfire@10 0-50 next 60"),
        (Misfire::Once, 58, "0-50 next 60"),
        (Misfire::All, 38, "0-10 10-20 20-30 next 40"),
        (Misfire::All, 1_000_008, "0-999980 999980-999990 999990-1000000 next 1000010"),
    ] {
        assert_eq!(
            summary(&step("0/10 * * * * ?", misfire, Overlap::Allow, due(), now).unwrap()),
            expected
        );
    }
    let slightly_late = step("* * * * * ?", Misfire::Once, Overlap::Allow, due(), 12).unwrap();
    assert_eq!(summary(&slightly_late), "0-10 10-11 11-12 next 13");
}

#[test]
fn an_unfinished_run_is_met_by_the_overlap_policy() {
    let (busy, waited) = (Position { is_busy: true, ..due() }, Position { waits: true, ..due() });
    for (misfire, overlap, position, now, expected) in [
        (Misfire::Once, Overlap::Allow, busy, 10, "0-10 next 20"),
        (Misfire::Once, Overlap::Skip, busy, 10, "overlap@10 next 20"),
        (Misfire::Once, Overlap::Replace, busy, 10, "0-10 replaces next 20"),
        (Misfire::Skip, Overlap::Replace, busy, 18, "misfire@10 next 20"),
        (Misfire::Once, Overlap::Wait, busy, 10, "waits"),
        (Misfire::Skip, Overlap::Wait, waited, 38, "0-30 next 40"),
        (Misfire::All, Overlap::Wait, waited, 38, "0-10 next 20"),
        (Misfire::All, Overlap::Skip, due(), 28, "0-10 overlap@20 next 30"),
        (Misfire::All, Overlap::Replace, due(), 28, "overlap@10 0-20 next 30"),
    ] {
        assert_eq!(
            summary(&step("@every 10s", misfire, overlap, position, now).unwrap()),
            expected
        );
    }
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_the_last_run() {
    let ended =
        Position { waits: true, window_start: second(10), ended_at: Some(second(33)), ..due() };
    for (position, now, expected) in [
        (due(), 11, "0-10 waits"),
        (due(), 99, "0-99 waits"),
        (Position { is_busy: true, ..due() }, 11, "waits"),
        (ended, 34, "next 43"),
    ] {
        assert_eq!(
            summary(&step("@after 10s", Misfire::Once, Overlap::Allow, position, now).unwrap()),
            expected
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn windows_tile_time_whatever_happens(
        cron in select(&["* * * * * ?", "0/10 * * * * ?", "@every 10s", "@after 10s"][..]),
        misfire in select(&[Misfire::Skip, Misfire::Once, Misfire::All][..]),
        overlap in select(&[Overlap::Allow, Overlap::Skip, Overlap::Wait, Overlap::Replace][..]),
        looks in prop::collection::vec((0..25_i64, any::<bool>()), 1..20),
    ) {
        let (mut position, mut now, mut covered) = (due(), 0, second(0));
        for (pause, is_busy) in looks {
            now += pause;
            if position.next_at > second(now) {
                continue;
            }
            let step = step(cron, misfire, overlap, Position { is_busy, ..position }, now).unwrap();
            for run in step.runs.iter().filter(|run| run.reason.is_none()) {
                prop_assert!(run.window_start == Some(covered) && covered < run.instant && run.instant <= second(now));
                covered = run.instant;
            }
            position = Position { next_at: step.next_at.unwrap(), window_start: step.window_start, waits: step.waits, ..position };
        }
    }
}
