use std::time::Duration;

use humantime::DurationError;

/// No text within these adds up to `u64::MAX` seconds, at which humantime panics.
const MAX_DIGITS: usize = 11;
const MAX_BYTES: usize = 64;

/// A duration as people type it, such as `1M30s`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim().to_lowercase();
    // humantime allows spaces between digits.
    let digits = |number: &str| number.bytes().filter(u8::is_ascii_digit).count();
    if text.len() > MAX_BYTES
        || text
            .split(|c: char| c.is_alphabetic() || c == '.')
            .any(|number| digits(number) > MAX_DIGITS)
    {
        return Err(DurationError::NumberOverflow);
    }
    humantime::parse_duration(&text)
}
