//! Dates on which a schedule does not fire.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};
use jiff::civil::Date;

const MAX_ENTRIES: usize = 1000;
/// Stands for every year. It is a leap year, so that any day exists in it.
const ANY_YEAR: i32 = 4;

/// A year, a month and a day.
type Day = (i32, u32, u32);

#[derive(Debug)]
pub(crate) struct Calendar(Vec<RangeInclusive<Day>>);

impl Calendar {
    pub(crate) fn parse(entries: &[String]) -> Result<Self, String> {
        if entries.len() > MAX_ENTRIES {
            return Err(format!("a schedule can leave out at most {MAX_ENTRIES} dates or ranges"));
        }
        let mut ranges = Vec::new();
        for entry in entries {
            let (first, last) = entry.split_once("..").unwrap_or((entry, entry));
            match day(first)
                .zip(day(last))
                .map(|(first, last)| (first, last, [first.0, last.0].map(|y| y == ANY_YEAR)))
            {
                Some((first, last, [true, true] | [false, false])) if first <= last => {
                    ranges.push(first..=last)
                }
                Some((first, last, [true, true])) => {
                    ranges.extend([first..=(ANY_YEAR, 12, 31), (ANY_YEAR, 1, 1)..=last])
                }
                _ => {
                    return Err(format!(
                        "write a date like 2027-12-24, a range like 2027-12-24..2027-12-31, or *-12-24 for every year, not {entry:?}"
                    ));
                }
            }
        }
        Ok(Self(ranges))
    }

    pub(crate) fn excludes(&self, date: Date) -> bool {
        let spellings = [date.year().into(), ANY_YEAR]
            .map(|year| (year, date.month() as u32, date.day() as u32));
        self.0.iter().any(|range| spellings.iter().any(|day| range.contains(day)))
    }
}

fn day(text: &str) -> Option<Day> {
    let text = text.trim().replace('/', "-");
    let (year, rest) = text.split_once('-')?;
    let year =
        if year == "*" { ANY_YEAR } else { year.parse().ok().filter(|year| *year >= 1970)? };
    let date = NaiveDate::parse_from_str(&format!("{year}-{rest}"), "%Y-%m-%d").ok()?;
    Some((year, date.month(), date.day()))
}
