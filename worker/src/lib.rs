//! Run Postrider tasks: typed handlers, retries, leases and dead-lettering.
//!
//! What a handler writes through [`TaskContext::tx`] commits once, together with the task's
//! completion. Anything else that it does happens at least once.
//!
//! ```
//! use postrider_worker::{Task, TaskContext, TaskError, Worker, shutdown_signal};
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
//! async fn close_order(task: CloseOrder, ctx: &mut TaskContext<()>) -> Result<(), TaskError> {
//!     let close = sqlx::query("update orders set state = 'closed' where id = $1 and state = 'open'");
//!     if close.bind(task.order_id).execute(ctx.tx().await?).await?.rows_affected() == 0 {
//!         return Err(TaskError::skip("already paid"));
//!     }
//!     Ok(())
//! }
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let bed = postrider_testbed::Bed::new().await?;
//! # let (pool, amqp_url) = (bed.pool.clone(), &bed.amqp_url);
//! # let shutdown_signal = async || bed.until_count("postrider._worker", 1).await.unwrap();
//! Worker::builder(pool, amqp_url, ()).handle(close_order).build()?.run(shutdown_signal()).await?;
//! # Ok(())
//! # }
//! ```

mod attempt;
mod batch;
mod builder;
mod call;
mod compute;
mod connection_wait;
mod context;
mod control;
mod declarations;
mod encryption;
mod ended;
mod error;
mod facilities;
mod handler;
mod journal;
mod lease;
mod metrics;
mod middleware;
mod quarantine;
mod queue;
mod queue_runner;
mod redact;
mod report;
mod schedule;
mod sessions;
mod settings;
mod shard;
mod shared;
mod stop;
mod subscription;
mod task_error;
pub mod testing;
mod transaction;
mod vitals;
mod warm_up;
mod worker;
mod workflow;

pub use batch::{BatchContext, BatchHandler, BatchTask, Batching};
pub use builder::WorkerBuilder;
pub use context::TaskContext;
pub use error::Error;
pub use handler::{Handler, HandlerClosure, handler_fn};
pub use middleware::{AttemptEnd, Handled, Middleware, Next};
pub use postrider_producer::{
    Event, FollowUp, NewEvent, NewSignal, NewTask, RetryPolicy, Signalled, Task, TaskRef,
    TaskState, Uuid, fan_out, migrate, sqlx,
};
pub use postrider_telemetry::shutdown_signal;
#[doc(inline)]
pub use postrider_timetable::{Dialect, Misfire, Overlap};
pub use queue::Queue;
pub use redact::redact_credentials;
pub use schedule::Schedule;
pub use shard::Shard;
pub use stop::{StopCause, StopNotice};
pub use subscription::{Origin, Subscription};
pub use task_error::TaskError;
pub use worker::Worker;
pub use workflow::{ChildFailure, Step};
