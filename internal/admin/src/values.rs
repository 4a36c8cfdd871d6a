//! Durations, rates, times and names as people type them.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use postrider_producer::Encrypt;
use postrider_schema::{
    TaskState,
    internal::{MAX_DURATION, check_key, check_metadata, check_name, to_checked_json},
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use uuid::Uuid;

pub fn duration(text: &str) -> Result<Duration, String> {
    match postrider_timetable::parse_duration(text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) | Err(humantime::DurationError::NumberOverflow) => {
            Err("a duration must be at most 100 years".to_owned())
        }
        Err(error) => Err(format!("write a duration like 1500ms, 90s or 2h ({error})")),
    }
}

/// Events a second.
pub fn rate(text: &str) -> Result<f64, String> {
    let parsed = text.split_once('/').and_then(|(count, period)| {
        let period = duration(period).or_else(|_| duration(&format!("1{}", period.trim()))).ok()?;
        Some(count.trim().parse::<f64>().ok()? / period.as_secs_f64())
    });
    parsed
        .filter(|rate| (1e-5..=1e9).contains(rate))
        .ok_or("write a rate above zero, like 50/s or 100/m".to_owned())
}

/// A time or a date. Without a zone it is in UTC.
fn calendar_time(text: &str) -> Option<DateTime<Utc>> {
    // 01/02/03 would pass for the year 1.
    if !text.get(..4)?.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let text = text.to_uppercase().replace('/', "-");
    let text = text.trim_end_matches("UTC").trim_end().replacen(' ', "T", 1);
    let zoned = ["%FT%T%.f %#z", "%FT%R %#z"]
        .iter()
        .find_map(|format| DateTime::parse_from_str(&text, format).ok());
    let plain = ["%FT%T%.f", "%FT%R"]
        .iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok());
    let midnight = NaiveDate::parse_from_str(&text, "%F").ok().map(NaiveDateTime::from);
    zoned.map(Into::into).or(plain.or(midnight).map(|time| time.and_utc()))
}

/// Which way a bare duration points.
#[derive(Clone, Copy)]
enum Direction {
    Past,
    Future,
}

fn moment(text: &str, bare: Direction) -> Result<DateTime<Utc>, String> {
    let text = text.trim().to_lowercase();
    let (length, direction) = match text.strip_suffix("ago").or(text.strip_prefix('-')) {
        Some(length) => (length, Direction::Past),
        None => match text.strip_prefix("in ").or(text.strip_prefix('+')) {
            Some(length) => (length, Direction::Future),
            None => (&*text, bare),
        },
    };
    let time = match (duration(length), direction) {
(Ok(length), Direction::Past) => (Utc::now() - length).max(DateTime::UNIX_EPOCH),
(Ok(length), Direction::Future) => Utc::now() + length,
(Err(_), _) if text == "now" => Utc::now(),
(Err(_), _) => calendar_time(&text).ok_or("write a time like 2027-03-14 07:00 (UTC, unless you add a zone), a date like 2027-03-14, now, or a duration like 2h")?,
};
    postrider_schema::internal::checked_time("a time", time.into())
}

/// A time, a date, `now`, or a duration from now.
pub fn time(text: &str) -> Result<DateTime<Utc>, String> {
    moment(text, Direction::Future)
}

/// The same, but a bare duration means that long ago.
pub fn past_time(text: &str) -> Result<DateTime<Utc>, String> {
    moment(text, Direction::Past)
}

/// A [`time`] to move tasks to. Any past time means now by the database's clock, whatever ours says.
pub fn coming_time(text: &str) -> Result<DateTime<Utc>, String> {
    if text.trim().eq_ignore_ascii_case("now") { Ok(DateTime::UNIX_EPOCH) } else { time(text) }
}

/// From 0 to 1. A bare number is refused, since 1 might mean either 1% or all.
pub fn share(text: &str) -> Result<f64, String> {
    let percent =
        text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or("write a share from 0% to 100%, like 20%".to_owned())
}

/// JSON within a payload's limits.
pub fn json(text: &str) -> Result<String, String> {
    let value: &RawValue = serde_json::from_str(text.trim_start_matches('\u{FEFF}'))
        .map_err(|error| format!("that is not JSON: {error}"))?;
    to_checked_json("payload", &value)
}

/// A word that names one of an enum's variants, in any letter case.
pub fn choice<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.trim().to_lowercase().into())
        .map_err(|error| error.to_string().replace("variant", "choice"))
}

/// serde's message without its position.
pub fn cause_of(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    cause.replace("expected f64", "expected a number")
}

/// Short text for the audit trail.
pub fn remark(text: &str) -> Result<String, String> {
    check_key("this text", text.trim()).map(|()| text.trim().to_owned())
}

pub fn name(text: &str) -> Result<String, String> {
    check_name("a name", text.trim()).map(|()| text.trim().to_owned())
}

/// Taken as it is, since an application has chosen it.
pub fn tenant(text: &str) -> Result<String, String> {
    postrider_schema::internal::check_key("a tenant", text).map(|()| text.to_owned())
}

pub fn priority(text: &str) -> Result<u8, String> {
    let priority = text.trim().parse().ok().filter(|priority| (1..=5).contains(priority));
    priority.ok_or("a priority is a whole number from 1 (first) to 5 (last)".to_owned())
}

pub fn weight(text: &str) -> Result<f64, String> {
    let weight = text.trim().parse().ok().filter(|weight| (0.001..=1e6).contains(weight));
    weight.ok_or("a weight is a number from 0.001 to 1000000".to_owned())
}

pub fn id(text: &str) -> Result<Uuid, String> {
    text.trim()
        .parse()
        .map_err(|_| "an id is a UUID, like 0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47".to_owned())
}

/// An entry of metadata, as `NAME=VALUE`. The value may be empty, or hold further equals signs.
pub fn entry(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    let entry = (name.trim().to_owned(), value.to_owned());
    check_metadata(&[entry.clone()].into())?;
    Ok(entry)
}

pub fn state(text: &str) -> Result<TaskState, String> {
    text.parse::<TaskState>().map_err(|error| error.to_string())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let address = text.trim().to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or(
        "write a host and port, like 127.0.0.1:9464, or 0.0.0.0:9464 for every interface"
            .to_owned(),
    )
}

pub fn encrypt(text: &str) -> Result<Encrypt, String> {
    match text.trim().to_ascii_lowercase().replace('-', "_").as_str() {
        "data" | "true" => Ok(Encrypt::Data),
        "data_and_errors" => Ok(Encrypt::DataAndErrors),
        _ => Err("write data, or data-and-errors".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_rates_ignore_case_and_spaces() {
        for text in ["90s", " 90 S\r", "1M30s", "1.5m", "90 seconds"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["2/s", " 120 / M", "20/10s", "7200/hour"] {
            assert_eq!(rate(text), Ok(2.0), "{text}");
        }
        assert!(
            ["90", "-1s", "soon", "101y", "", "18446744073709551615s1000ms"]
                .iter()
                .all(|text| duration(text).is_err())
        );
        assert!(
            ["5", "0/s", "-1/s", "1/0s", "nan/s", "inf/s"].iter().all(|text| rate(text).is_err())
        );
    }

    #[test]
    fn spellings_of_a_time_agree_and_ambiguous_ones_are_refused() {
        let midnight = time("2027-03-14T00:00:00Z").unwrap();
        for text in [
            "2027-03-14",
            "2027/3/14",
            "2027-03-14 02:00:00+02:00",
            "2027-03-14t00:00:00z",
            "2027-03-14T00:00Z",
            "2027-03-14 00:00",
            "2027/03/14 00:00:00.0 utc",
            "2027-03-14 01:00 +01:00",
        ] {
            assert_eq!(time(text), Ok(midnight), "{text}");
        }
        for text in ["2027-03-14 07:00 CET", "03/04/2027", "01/02/03", "2027-02-30"] {
            assert!(time(text).unwrap_err().contains("like 2027-03-14 07:00"), "{text}");
        }
    }

    #[test]
    fn a_bare_duration_points_the_way_that_fits_its_flag() {
        let hours = |time: Result<DateTime<Utc>, String>| {
            ((time.unwrap() - Utc::now()).as_seconds_f64() / 3600.0).round()
        };
        assert_eq!(
            ["2h", "NOW", "2h ago", "in 2h"].map(|text| hours(time(text))),
            [2.0, 0.0, -2.0, 2.0]
        );
        assert_eq!(
            ["2h", "now", "-2h", "+2h"].map(|text| hours(past_time(text))),
            [-2.0, 0.0, -2.0, 2.0]
        );
    }
}
