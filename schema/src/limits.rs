//! The limits that `checks.sql` enforces, checked early so that the caller's transaction survives.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Utc};
use sqlx::postgres::types::PgInterval;

/// The most bytes in a payload or a result, as compact JSON.
pub const MAX_JSON_BYTES: usize = 1 << 20;
/// The most bytes in a key or a correlation id.
pub const MAX_KEY_BYTES: usize = 512;
/// Stored error text is cut here.
pub const MAX_ERROR_BYTES: usize = 8 << 10;
/// The longest delay, timeout or backoff: 100 years.
pub const MAX_DURATION: Duration = Duration::from_secs(36_525 * 86_400);

const MAX_METADATA_BYTES: usize = 8 << 10;
const MAX_SHORT_BYTES: usize = 255;
const MAX_NAME_LENGTH: usize = 100;
const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);

/// Checks a kind or a queue name.
pub fn check_name(what: &str, name: &str) -> Result<(), String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte);
    if (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_NAME_LENGTH + 10).collect();
    Err(format!("{what} must be 1 to {MAX_NAME_LENGTH} letters, digits or _ . : -, not {shown:?}"))
}

/// Checks a key, or other short text that is stored beside a task.
pub fn check_key(what: &str, key: &str) -> Result<(), String> {
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        Err(format!("{what} must be 1 to {MAX_KEY_BYTES} bytes, not {}", key.len()))
    } else if key.contains('\0') {
        Err(format!("{what} contains NUL, which PostgreSQL cannot store"))
    } else {
        Ok(())
    }
}

/// Checks a task's metadata.
pub fn check_metadata(metadata: &BTreeMap<String, String>) -> Result<(), String> {
    let texts = || metadata.keys().chain(metadata.values());
    if texts().map(String::len).sum::<usize>() > MAX_METADATA_BYTES {
        Err("metadata is larger than the limit of 8 KiB".to_owned())
    } else if texts().any(|text| text.contains('\0')) {
        Err("metadata contains NUL, which PostgreSQL cannot store".to_owned())
    } else {
        Ok(())
    }
}

/// Checks text that AMQP carries as a short string, such as a topic or an exchange.
pub fn check_short(what: &str, text: &str) -> Result<(), String> {
    if text.len() > MAX_SHORT_BYTES {
        Err(format!("{what} must be at most {MAX_SHORT_BYTES} bytes, not {}", text.len()))
    } else if text.is_empty() {
        Ok(())
    } else {
        check_key(what, text)
    }
}

/// Checks a duration and converts it.
pub fn checked_interval(what: &str, duration: Duration) -> Result<PgInterval, String> {
    if duration > MAX_DURATION {
        Err(format!("{what} must be at most 100 years"))
    } else {
        Ok(interval(duration))
    }
}

/// Converts a duration, capped at [`MAX_DURATION`] and rounded up, so that nothing is early.
pub fn interval(duration: Duration) -> PgInterval {
    let microseconds = duration.min(MAX_DURATION).as_nanos().div_ceil(1000) as i64;
    PgInterval { months: 0, days: 0, microseconds }
}

/// Checks a time and converts it, rounded up like [`interval`].
pub fn checked_time(what: &str, time: SystemTime) -> Result<DateTime<Utc>, String> {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .ok()
        .filter(|since_epoch| *since_epoch <= YEAR_9999)
        .and_then(|since_epoch| {
            DateTime::from_timestamp_micros(since_epoch.as_nanos().div_ceil(1000) as i64)
        })
        .ok_or_else(|| format!("{what} must lie between the years 1970 and 9999"))
}

/// Makes any text storable: no NUL, and at most `max_bytes`.
pub fn storable_text(text: &str, max_bytes: usize) -> String {
    let mut stored = text[..text.floor_char_boundary(max_bytes)].replace('\0', "\u{FFFD}");
    stored.truncate(stored.floor_char_boundary(max_bytes));
    stored
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_refused_with_the_rule() {
        assert_eq!(check_name("kind", "order.close:v2_x-y"), Ok(()));
        assert_eq!(check_name("kind", &"k".repeat(100)), Ok(()));
        for bad in ["", "two words", "é", "a\0", &"k".repeat(101)] {
            assert!(check_name("kind", bad).unwrap_err().contains("1 to 100 letters"), "{bad:?}");
        }
    }

    #[test]
    fn conversions_round_up_and_refuse_extremes() {
        assert_eq!(interval(Duration::from_nanos(1001)).microseconds, 2);
        assert_eq!(interval(Duration::MAX), interval(MAX_DURATION));
        assert!(checked_interval("delay", Duration::MAX).is_err());
        assert!(checked_time("time", SystemTime::UNIX_EPOCH - Duration::from_secs(1)).is_err());
        let last = checked_time("time", SystemTime::UNIX_EPOCH + YEAR_9999).unwrap();
        assert_eq!(last.to_rfc3339(), "9999-01-01T00:00:00+00:00");
    }

    #[test]
    fn stored_text_has_no_nul_and_is_cut_between_characters() {
        assert_eq!(storable_text("a\0b", 10), "a\u{FFFD}b");
        assert_eq!(storable_text("ééé", 5), "éé");
        assert_eq!(storable_text("\0\0\0", 4), "\u{FFFD}");
    }
}
