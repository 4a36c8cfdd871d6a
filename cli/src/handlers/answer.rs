//! What a program or a URL says of an attempt that it does not fail.

use postrider_admin::values;
use postrider_worker::TaskError;
use serde_json::value::RawValue;

/// The attempt's result, or its snooze or skip.
pub(super) type Answer = Result<Option<Box<RawValue>>, TaskError>;

/// Of a program's notes, and of a response's headers.
pub(super) const NAMES: [&str; 3] = ["skip", "snooze", "result"];

/// Gives nothing for a name that is not one of [`NAMES`].
pub(super) fn read(name: &str, text: &str) -> Option<Answer> {
    // A retry would repeat the handler's effects, only to fail here again.
    let invalid = |problem: String| TaskError::permanent(problem).code("invalid_result");
    Some(match name {
        "result" => serde_json::from_str(text)
            .map_err(|error| invalid(format!("the handler's result is not JSON: {error}"))),
        "snooze" => Err(match values::duration(text) {
            Ok(delay) => TaskError::snooze(delay),
            Err(problem) => invalid(format!("the handler's snooze: {problem}")),
        }),
        "skip" => Err(TaskError::skip(text.trim())),
        _ => return None,
    })
}
