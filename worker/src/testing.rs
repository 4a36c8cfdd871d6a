//! Helpers for your own tests. They need only PostgreSQL, and a database for each test, such as
//! `#[sqlx::test]` makes.
//!
//! [`enqueued`] and [`published`] show what your code has written, and a [`TestWorker`] runs your
//! handlers as a real worker would, but without waiting.

mod clock;
mod messages;
mod outbox;
mod worker;

pub use outbox::{PendingEvent, PendingTask, enqueued, published};
pub use worker::{Ran, TestWorker};
