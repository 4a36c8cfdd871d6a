//! The fields that people write for both schedules and subscriptions.

use postrider_schema::internal::{Millis, TaskSettings};

use crate::values;

/// Reads a field that may be absent, and names it in an error.
pub(crate) fn field<T>(
    name: &str,
    text: &Option<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    text.as_deref().map(parse).transpose().map_err(|problem| format!("{name}: {problem}"))
}

/// The settings that people can give the tasks of a schedule or a subscription.
pub(crate) fn task_settings(
    kind: &str,
    queue: &Option<String>,
    max_attempts: Option<u32>,
    timeout: &Option<String>,
) -> Result<TaskSettings, String> {
    let plain = TaskSettings::of_kind(kind.trim().to_owned());
    Ok(TaskSettings {
        queue: field("queue", queue, values::name)?.unwrap_or(plain.queue),
        max_attempts: max_attempts.unwrap_or(plain.max_attempts),
        timeout: field("timeout", timeout, values::duration)?.map_or(plain.timeout, Millis),
        ..plain
    })
}

/// Entries without the spaces around them, and without the blank ones.
pub(crate) fn tidy(entries: &[String]) -> Vec<String> {
    entries.iter().map(|entry| entry.trim().to_owned()).filter(|entry| !entry.is_empty()).collect()
}

pub(crate) fn length(Millis(duration): Millis) -> Option<String> {
    Some(humantime::format_duration(duration).to_string())
}
