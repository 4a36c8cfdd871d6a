//! Times, amounts and counts as people read them.

use chrono::{DateTime, Utc};

pub fn instant(time: DateTime<Utc>) -> String {
    time.format("%FT%T%.3fZ").to_string()
}

/// With no fraction unless it has one, as the instants of schedules are written.
pub fn plain_instant(time: DateTime<Utc>) -> String {
    if time.timestamp_subsec_millis() == 0 {
        time.format("%FT%TZ").to_string()
    } else {
        instant(time)
    }
}

pub fn window((start, end): (DateTime<Utc>, DateTime<Utc>)) -> String {
    format!("{} to {}", plain_instant(start), plain_instant(end))
}

/// The time between two instants.
pub fn span(from: DateTime<Utc>, to: DateTime<Utc>) -> String {
    seconds((to - from).as_seconds_f64())
}

/// A length of time, as exact as a person needs it.
pub fn seconds(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let two_units = |large, large_name, small, small_name| match whole % large / small {
        0 => format!("{}{large_name}", whole / large),
        rest => format!("{}{large_name}{rest}{small_name}", whole / large),
    };
    match seconds {
        ..0.001 => "<1ms".to_owned(),
        ..0.9995 => format!("{:.0}ms", seconds * 1000.0),
        ..9.95 => format!("{seconds:.1}s"),
        ..59.5 => format!("{whole}s"),
        ..3599.5 => two_units(60, "m", 1, "s"),
        ..86_399.5 => two_units(3600, "h", 60, "m"),
        _ => two_units(86_400, "d", 3600, "h"),
    }
}

pub fn megabytes(bytes: u64) -> String {
    format!("{} MB", bytes / 1_000_000)
}

/// Events a second, in the unit that suits them.
pub fn rate(per_second: f64) -> String {
    let (count, unit) = match per_second {
        1.0.. => (per_second, "s"),
        _ if per_second * 60.0 >= 1.0 => (per_second * 60.0, "m"),
        _ => (per_second * 3600.0, "h"),
    };
    format!("{}/{unit}", (count * 100.0).round() / 100.0)
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Exactly, in a form that can be typed again.
pub fn length(seconds: f64) -> String {
    let millis = std::time::Duration::from_millis((seconds * 1e3).round() as u64);
    humantime::format_duration(millis).to_string()
}
