//! The one line of an error that says what went wrong. Rust finds it to show it, and SQL to group
//! and choose tasks by it, so both use the same patterns.

use std::sync::LazyLock;

use regex::Regex;

/// A stack's frames are indented, and runtimes put these lines around them.
const NOISE: &str = r"^([ \t].*|.*Traceback( \(.*\))?:\s*|thread .* panicked at .*:\s*|note: .*|stack backtrace:.*)$";
/// A program may have written much else before it failed.
const TELLING: &str = "^.*(?:error|exception|fail|fatal|panic|refused|denied|timed out).*$";
const ANY: &str = r"^\S.*$";
const IDS_AND_NUMBERS: &str =
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\w.+-]+@[\w.-]+|\m\w*\d\w*(\.\d+)*";
/// In a filter, for a task that has no error, or no code.
pub const NONE: &str = "(none)";

static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
    let compile = |pattern| Regex::new(&format!("(?im){pattern}")).ok();
    Some([compile(NOISE)?, compile(TELLING)?, compile(ANY)?])
});

/// The first line that speaks of a failure, or else the first, leaving stack traces aside.
pub fn useful_line(error: &str) -> String {
    let found = PATTERNS.as_ref().and_then(|[noise, telling, any]| {
        let text = noise.replace_all(error, "");
        telling.find(&text).or(any.find(&text)).map(|line| line.as_str().to_owned())
    });
    found.as_deref().or(error.trim().lines().next()).unwrap_or_default().trim().to_owned()
}

/// SQL for the useful line of a `column`, with `#` for ids, addresses and numbers.
pub(crate) fn masked_message(column: &str) -> String {
    let quiet = format!("regexp_replace({column}, '{NOISE}', '', 'gin')");
    format!(
        r"case when starts_with({column}, 'postrider1 ') then '(encrypted)'
        else nullif(regexp_replace(btrim(left(case when strpos({column}, E'\n') = 0 then {column}
            else coalesce(
                (regexp_match({quiet}, '{TELLING}', 'in'))[1], (regexp_match({quiet}, '{ANY}', 'n'))[1],
                split_part(btrim({column}, E' \t\r\n'), E'\n', 1))
            end, 200), E' \t\r'), '{IDS_AND_NUMBERS}', '#', 'gi'), '') end"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_in_the_errors_of_common_runtimes() {
        for (error, cause) in [
            (
                "Traceback (most recent call last):\n  File \"a.py\"\n    raise Error\nKeyError: 'id'\n",
                "KeyError: 'id'",
            ),
            (
                "/app/a.js:1\n  throw e\n  ^\n\nTypeError: no id\r\n    at run (a.js:1)\n\nNode.js v20",
                "TypeError: no id",
            ),
            ("thread 'main' panicked at a.rs:1:1:\nno id\nnote: run with more", "no id"),
            ("loading\nconnection refused\nbye", "connection refused"),
            ("card declined\nrequest 7", "card declined"),
            ("  all indented\n  lines", "all indented"),
        ] {
            assert_eq!(useful_line(error), cause);
        }
    }
}
