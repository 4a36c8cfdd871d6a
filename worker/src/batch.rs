//! Handlers that take several tasks of a kind in one call.

mod context;
mod run;

use std::time::Duration;

pub use self::context::{BatchContext, BatchTask};
pub(crate) use self::run::{ErasedBatchHandler, erase};
use crate::TaskError;

const MAX_SIZE: usize = 10_000;
/// `_check_claims` allows for it.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How a worker gathers the tasks of a batch.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Batching {
    pub(crate) size: usize,
    pub(crate) wait: Duration,
}

impl Batching {
    /// Batches of at most this many tasks, up to 10,000, and about 16 MiB of payloads.
    pub const fn up_to(tasks: usize) -> Self {
        Self { size: tasks, wait: Duration::from_millis(50) }
    }

    /// How long the first task waits for the batch to fill, up to a minute. The default is 50 ms.
    pub const fn within(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    pub(crate) fn check(&self, kind: &str) -> Result<(), String> {
        if !(1..=MAX_SIZE).contains(&self.size) {
            Err(format!("a batch of {kind} must have between 1 and {MAX_SIZE} tasks"))
        } else if self.wait > MAX_WAIT {
            Err(format!("a batch of {kind} may be gathered for at most a minute"))
        } else {
            Ok(())
        }
    }
}

/// An `async fn(Vec<T>, &mut BatchContext<S>) -> Result<(), TaskError>`. Every such function is one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch handler",
    note = "that is an `async fn(tasks: Vec<T>, ctx: &mut BatchContext<S>) -> Result<(), TaskError>`",
    note = "S is the worker's state, and the future must be Send"
)]
pub trait BatchHandler<'a, T, S: 'a>:
    Fn(Vec<T>, &'a mut BatchContext<S>) -> Self::Future + Send + Sync + 'static
{
    #[doc(hidden)]
    type Future: Future<Output = Result<(), TaskError>> + Send + 'a;
}

impl<'a, T, S: 'a, H, F> BatchHandler<'a, T, S> for H
where
    H: Fn(Vec<T>, &'a mut BatchContext<S>) -> F + Send + Sync + 'static,
    F: Future<Output = Result<(), TaskError>> + Send + 'a,
{
    type Future = F;
}
