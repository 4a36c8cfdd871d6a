//! Threads for CPU-bound work, so that it never takes those of I/O handlers.

use std::{
    io,
    num::NonZero,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    thread,
};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Semaphore, oneshot};
use tracing::Span;

/// The cores that this process may use, by its affinity and its container's quota.
pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

pub(crate) struct ComputePool {
    threads: ThreadPool,
    /// Jobs wait here rather than in the pool, where a timeout could not drop them.
    idle: Arc<Semaphore>,
}

impl ComputePool {
    pub(crate) fn start(threads: usize) -> io::Result<Self> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("postrider-cpu{index}"));
        // On Linux each thread has its own priority. These give way to leases and I/O handlers.
        #[cfg(target_os = "linux")]
        let pool = pool.start_handler(|_| _ = rustix::process::nice(10));
        Ok(Self {
            threads: pool.build().map_err(io::Error::other)?,
            idle: Arc::new(Semaphore::new(threads)),
        })
    }

    /// A panic of the job becomes the caller's.
    pub(crate) async fn run<R: Send + 'static>(
        &self,
        job: impl FnOnce() -> R + Send + 'static,
    ) -> R {
        let permit = Arc::clone(&self.idle).acquire_owned().await;
        let (span, (sender, result)) = (Span::current(), oneshot::channel());
        self.threads.spawn(move || {
            // Rayon would abort the process if the drop of an unwanted result panicked.
            let _ = catch_unwind(AssertUnwindSafe(|| {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(|| span.in_scope(job))));
            }));
            drop(permit);
        });
        result
            .await
            .unwrap_or_else(|lost| Err(Box::new(lost.to_string())))
            .unwrap_or_else(|panic| resume_unwind(panic))
    }
}
