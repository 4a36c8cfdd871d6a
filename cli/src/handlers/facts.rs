//! What a handler outside this process is told about its task.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use postrider_worker::TaskContext;

/// What a program gets as `POSTRIDER_…` variables, and a request as `Postrider-…` headers.
pub(super) fn facts<S>(task: &TaskContext<S>) -> Vec<(&'static str, Option<String>)> {
    let time =
        |time: SystemTime| DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::AutoSi, true);
    let (shard, window) = (task.shard(), task.window());
    vec![
        ("TASK_ID", Some(task.task_id().to_string())),
        ("KIND", Some(task.kind().to_owned())),
        ("ATTEMPT", Some(task.attempt().to_string())),
        ("ATTEMPT_ID", Some(task.attempt_id().to_string())),
        ("TENANT", task.tenant().map(str::to_owned)),
        ("CORRELATION_ID", task.correlation_id().map(str::to_owned)),
        ("METADATA", serde_json::to_string(task.metadata()).ok()),
        ("SCHEDULE", task.schedule().map(str::to_owned)),
        ("RUN_ID", task.run_id().map(|id| id.to_string())),
        ("WINDOW_START", window.as_ref().map(|window| time(window.start))),
        ("WINDOW_END", window.map(|window| time(window.end))),
        ("SHARD", shard.as_ref().map(|shard| shard.number.to_string())),
        ("SHARDS", shard.as_ref().map(|shard| shard.total.to_string())),
        ("PARAMETER", shard.and_then(|shard| shard.parameter)),
        ("TOPIC", task.origin().map(|origin| origin.topic.clone())),
        ("EVENT_ID", task.origin().and_then(|origin| origin.id.clone())),
    ]
}

/// Where nothing is traced, an unsampled context that is named after the attempt.
pub(super) fn traceparent<S>(task: &TaskContext<S>) -> String {
    let id = task.attempt_id();
    task.traceparent()
        .map_or_else(|| format!("00-{}-{:016x}-00", id.simple(), id.as_u64_pair().1), str::to_owned)
}
