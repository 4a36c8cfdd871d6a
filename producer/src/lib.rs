//! Enqueue Postrider tasks, and publish events, in your own PostgreSQL transaction.
//!
//! A task runs if the transaction commits, and never if it rolls back. This crate talks to
//! PostgreSQL only; a relay takes committed tasks to RabbitMQ.
//!
//! ```
//! use std::time::Duration;
//!
//! use postrider_producer::{NewTask, Task};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct CloseOrder {
//!     order_id: i64,
//! }
//!
//! impl Task for CloseOrder {
//!     const KIND: &'static str = "order.close";
//!     const QUEUE: &'static str = "orders";
//! }
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let bed = postrider_testbed::Bed::new().await?;
//! # let (pool, order_id) = (bed.pool.clone(), 7);
//! let mut tx = pool.begin().await?;
//! NewTask::new(&CloseOrder { order_id })
//!     .delay(Duration::from_secs(30 * 60))
//!     .key(order_id)
//!     .enqueue(&mut tx)
//!     .await?;
//! tx.commit().await?;
//! # Ok(())
//! # }
//! ```

mod awaited;
mod change;
mod client;
mod encryption;
mod enqueue;
mod erase;
mod error;
mod event;
mod fan_out;
mod new_task;
mod record;
mod signal;
mod statement;
mod task;
mod trace;

pub use change::{Change, TaskRef, cancel, cancel_running, reschedule};
pub use client::{Client, Progress, TaskFilter, TaskInfo, WaitError};
pub use encryption::{Encrypt, keys::Keys};
pub use enqueue::{Enqueued, enqueue_many};
pub use erase::{Erased, erase};
pub use error::Error;
pub use event::{Event, NewEvent};
pub use fan_out::fan_out;
pub use new_task::{NewTask, When, spread};
pub use postrider_schema::{TaskState, Uuid, migrate, sqlx};
pub use signal::{NewSignal, Signalled};
pub use statement::Statement;
pub use task::{FollowUp, RetryPolicy, Task};

/// Shared by Postrider's own crates, and free to change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::encryption::{
        envelope::*,
        keys::{KEYS_VARIABLE, held_key_ids},
    };
}
