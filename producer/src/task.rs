use std::time::Duration;

use postrider_schema::internal::{Millis, TaskSettings, defaults};
use serde::{Serialize, de::DeserializeOwned};

use crate::Encrypt;

/// A payload type, and what holds for every task of its kind.
///
/// The handler is separate, so a producer needs no worker code.
pub trait Task: Serialize + DeserializeOwned + Send + 'static {
    /// The name that selects a handler: 1 to 100 letters, digits or `_ . : -`.
    ///
    /// Stored tasks keep it, so it must outlive any renaming of the type.
    const KIND: &'static str;
    /// The queue that its tasks wait in.
    const QUEUE: &'static str = defaults::QUEUE;
    /// How often it is tried, and how far apart.
    const RETRY: RetryPolicy = RetryPolicy::new();
    /// How long one attempt may run.
    const TIMEOUT: Duration = defaults::TIMEOUT;
    /// From 1 (first) to 5 (last), within its queue. Without one, a task has its parent's, or else 3.
    const PRIORITY: Option<u8> = None;
    /// A task to enqueue in the same transaction when one of these dies, however it dies.
    const ON_DEAD: Option<FollowUp> = None;
    /// What is encrypted of its tasks.
    const ENCRYPT: Encrypt = Encrypt::Nothing;
}

/// How often a failing task is tried, and how far apart.
///
/// After its *n*th failure a task waits `min(cap, base × 2^(n−1))`, less a random part of up to
/// `jitter` of that.
///
/// ```
/// # use std::time::Duration;
/// # use postrider_producer::RetryPolicy;
/// const RETRY: RetryPolicy = RetryPolicy::new().max_attempts(5).backoff_base(Duration::from_millis(200));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RetryPolicy {
    max_attempts: u32,
    base: Duration,
    cap: Duration,
    jitter: f32,
}

impl RetryPolicy {
    /// 25 attempts, a base of 1 s, a cap of 1 h and a jitter of 0.5.
    pub const fn new() -> Self {
        Self {
            max_attempts: defaults::MAX_ATTEMPTS,
            base: defaults::BACKOFF_BASE,
            cap: defaults::BACKOFF_CAP,
            jitter: defaults::JITTER,
        }
    }

    /// The number of attempts, the first included, after which the task is dead.
    pub const fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// The wait after the first failure.
    pub const fn backoff_base(self, base: Duration) -> Self {
        Self { base, ..self }
    }

    /// The longest wait.
    pub const fn backoff_cap(self, cap: Duration) -> Self {
        Self { cap, ..self }
    }

    /// The fraction of each wait that is random, from 0 to 1.
    pub const fn jitter(self, jitter: f64) -> Self {
        Self { jitter: jitter as f32, ..self }
    }

    pub(crate) fn applied_to(self, settings: TaskSettings) -> TaskSettings {
        let Self { max_attempts, base, cap, jitter } = self;
        TaskSettings {
            max_attempts,
            backoff_base: Millis(base),
            backoff_cap: Millis(cap),
            jitter,
            ..settings
        }
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self::new()
    }
}

/// The kind of task to enqueue when another dies.
///
/// It gets the dead task's payload, correlation id, metadata, tenant and priority, and that task
/// as its parent. It has no follow-up of its own.
#[derive(Clone, Copy, Debug)]
pub struct FollowUp {
    kind: &'static str,
    queue: &'static str,
    retry: RetryPolicy,
    timeout: Duration,
    priority: Option<u8>,
}

impl FollowUp {
    /// A task of type `T`, which must be able to read the dead task's payload.
    pub const fn of<T: Task>() -> Self {
        Self {
            kind: T::KIND,
            queue: T::QUEUE,
            retry: T::RETRY,
            timeout: T::TIMEOUT,
            priority: T::PRIORITY,
        }
    }

    #[doc(hidden)]
    pub fn settings(self) -> TaskSettings {
        let Self { kind, queue, retry, timeout, priority } = self;
        let plain = TaskSettings::of_kind(kind.to_owned());
        retry.applied_to(TaskSettings {
            queue: queue.to_owned(),
            timeout: Millis(timeout),
            priority,
            ..plain
        })
    }
}
