//! The SQL files, in the order they are applied.

/// Locks what an upgrade alters.
pub(crate) const UPGRADE: &str = include_str!("../sql/common/upgrade.sql");

/// Tables and types. A released file never changes, and changing a function needs a new one.
pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../sql/migrations/0001_tasks.sql"),
    include_str!("../sql/migrations/0002_operations.sql"),
    include_str!("../sql/migrations/0003_flow.sql"),
    include_str!("../sql/migrations/0004_schedules.sql"),
    include_str!("../sql/migrations/0005_events.sql"),
    include_str!("../sql/migrations/0006_history.sql"),
    include_str!("../sql/migrations/0007_open_record.sql"),
    include_str!("../sql/migrations/0008_cancel_debounce_rescue.sql"),
    include_str!("../sql/migrations/0009_claim_ahead.sql"),
    include_str!("../sql/migrations/0010_tenants.sql"),
    include_str!("../sql/migrations/0011_steps.sql"),
    include_str!("../sql/migrations/0012_kind_defaults.sql"),
];

/// The schema version that this release makes and needs.
pub const VERSION: i32 = MIGRATIONS.len() as i32;

macro_rules! functions {
    ($($name:literal),*) => { &[$(include_str!(concat!("../sql/", $name, ".sql"))),*] };
}

/// Functions and views, each in its current form. They are applied anew after any migration.
pub(crate) const FUNCTIONS: &[&str] = functions![
    "common/ids",
    "common/checks",
    "common/locks",
    "common/wake_ups",
    "common/isolate",
    "common/namespace",
    "common/declaration",
    "tasks/views",
    "tasks/record",
    "tasks/kind_defaults",
    "ready_sets/entries",
    "dispatch/send",
    "tasks/ordering",
    "tasks/keys",
    "tasks/insert",
    "tasks/debounce",
    "tasks/enqueue",
    "tasks/archive",
    "tasks/cancel",
    "dispatch/lease",
    "limits/queues",
    "limits/breaker",
    "limits/permits",
    "limits/tenants",
    "dispatch/reports",
    "dispatch/complete",
    "dispatch/claim",
    "ready_sets/choose",
    "ready_sets/usage",
    "ready_sets/take",
    "dispatch/reconcile",
    "dispatch/sync",
    "dispatch/rescue",
    "dispatch/outbox",
    "tasks/change",
    "workflows/wake",
    "workflows/steps",
    "workflows/endings",
    "workflows/signals",
    "workflows/views",
    "tasks/backlog",
    "tasks/notes",
    "tasks/outcome",
    "limits/settings",
    "operations/workers",
    "operations/audit",
    "operations/bulk",
    "operations/replay_step",
    "operations/replay",
    "schedules/runs",
    "schedules/progress",
    "schedules/fan_out",
    "schedules/definitions",
    "schedules/fire",
    "schedules/summaries",
    "events/publish",
    "events/outbox",
    "events/log",
    "events/subscriptions",
    "events/receive",
    "operations/measure",
    "operations/tenants",
    "operations/waiting",
    "operations/survey",
    "operations/history",
    "operations/prune",
    "tasks/testing",
    "release_1/producers",
    "release_1/processes",
    "release_1/stored",
    "common/comments",
    "common/harden",
    "common/rights"
];
