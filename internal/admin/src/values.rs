//! Durations, rates, times and names as people type them.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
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

/// An RFC 3339 time, or a date, which means its midnight in UTC.
pub fn time(text: &str) -> Result<DateTime<Utc>, String> {
    let text = text.trim();
    let date = ["%Y-%m-%d", "%Y/%m/%d"]
        .iter()
        .find_map(|format| NaiveDate::parse_from_str(text, format).ok());
    // 01/02/03 would pass for the year 1.
    let date = date.filter(|_| text.bytes().take(4).all(|byte| byte.is_ascii_digit()));
    let time = text
        .parse::<DateTime<Utc>>()
        .or_else(|_| DateTime::parse_from_str(text, "%FT%R%#z").map(Into::into));
    let time = time.ok().or(date.map(|date| date.and_time(NaiveTime::MIN).and_utc()));
    let time = time.ok_or(
        "write a time with its zone, like 2027-03-14T07:00:00Z, or a date, like 2027-03-14",
    )?;
    postrider_schema::internal::checked_time("a time", time.into())
}

/// A [`time`], or a duration ago.
pub fn past_time(text: &str) -> Result<DateTime<Utc>, String> {
    match duration(text.trim().trim_end_matches("ago")) {
        Ok(ago) => Ok(Utc::now() - ago),
        Err(_) => time(text).map_err(|problem| format!("{problem}, or a duration ago, like 1h")),
    }
}

/// `now`, a [`time`], or a duration from now.
pub fn coming_time(text: &str) -> Result<DateTime<Utc>, String> {
    let text = text.trim().to_lowercase();
    match duration(text.trim_start_matches("in ").trim_start_matches('+')) {
        Ok(delay) => Ok(Utc::now() + delay),
        // A past time means now, by the database's clock.
        Err(_) if text == "now" => Ok(DateTime::UNIX_EPOCH),
        Err(_) => time(&text.to_uppercase())
            .map_err(|problem| format!("{problem}, or now, or a duration from now, like 1h")),
    }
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
    text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).to_owned()
}

/// Short text for the audit trail.
pub fn remark(text: &str) -> Result<String, String> {
    check_key("this text", text.trim()).map(|()| text.trim().to_owned())
}

pub fn name(text: &str) -> Result<String, String> {
    check_name("a name", text.trim()).map(|()| text.trim().to_owned())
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
        ] {
            assert_eq!(time(text), Ok(midnight), "{text}");
        }
        for text in ["2027-03-14 07:00:00", "03/04/2027", "01/02/03", "2027-02-30"] {
            assert!(time(text).unwrap_err().contains("with its zone"), "{text}");
        }
    }
}
