use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Utc};
use postrider_schema::internal::{
    Micros, Millis, TaskSettings, check_key, check_metadata, checked_time, to_checked_json,
};
use serde::Serialize;

use crate::{Encrypt, FollowUp, RetryPolicy, Task};

const RETRY_SETTINGS: &[&str] = &["max_attempts", "backoff_base", "backoff_cap", "jitter"];

/// A moment: a [`SystemTime`], or a [`Duration`] from now by the database's clock.
#[derive(Clone, Copy, Debug)]
pub struct When(Moment);

#[derive(Clone, Copy, Debug)]
enum Moment {
    At(SystemTime),
    After(Duration),
}

impl From<SystemTime> for When {
    fn from(time: SystemTime) -> Self {
        Self(Moment::At(time))
    }
}

impl From<Duration> for When {
    fn from(delay: Duration) -> Self {
        Self(Moment::After(delay))
    }
}

impl When {
    /// Gives the time or the delay, whichever this is.
    pub(crate) fn check(
        self,
        what: &str,
    ) -> Result<(Option<DateTime<Utc>>, Option<Micros>), String> {
        Ok(match self.0 {
            Moment::At(time) => (Some(checked_time(what, time)?), None),
            Moment::After(delay) => (None, Some(Micros(delay).check(what)?)),
        })
    }
}

/// A task that is about to be enqueued.
///
/// Anything that breaks a limit is reported by [`enqueue`](Self::enqueue), before it sends any SQL.
#[derive(Clone)]
#[must_use = "a task does nothing until it is enqueued"]
pub struct NewTask {
    pub(crate) settings: TaskSettings,
    pub(crate) payload: Result<String, String>,
    pub(crate) due: Option<When>,
    pub(crate) expiry: Option<When>,
    pub(crate) on_dead: Option<FollowUp>,
    pub(crate) options: Options,
    pub(crate) encrypt: Encrypt,
    /// The follow-up among its kind's defaults, which must be able to decrypt the payload.
    pub(crate) declared_follow_up: Option<String>,
    /// For a task without a type: the settings that its kind's declared defaults may replace.
    pub(crate) unset: Option<Vec<&'static str>>,
}

/// The settings that most tasks leave unset. They reach PostgreSQL under these names.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_ttl: Option<Micros>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) replaces: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) debounce: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce_max: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ordering_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), String> {
        let labels = [
            ("key", &self.key),
            ("correlation_id", &self.correlation_id),
            ("ordering_key", &self.ordering_key),
        ];
        for (what, text) in labels {
            if let Some(text) = text {
                check_key(what, text)?;
            }
        }
        if self.key.is_none() && self.replaces {
            return Err("replace needs a key".to_owned());
        }
        if let (Some(_), Some(key_ttl)) = (&self.key, self.key_ttl) {
            key_ttl.check("key_ttl")?;
        }
        self.check_debounce()?;
        check_metadata(&self.metadata)
    }

    fn check_debounce(&self) -> Result<(), String> {
        match (self.debounce, self.debounce_max) {
            (None, None) => Ok(()),
            (None, Some(_)) => Err("debounce_max needs debounce".to_owned()),
            (Some(_), _) if self.key.is_none() => Err("debounce needs a key".to_owned()),
            (Some(quiet), longest) => {
                quiet.check("debounce")?;
                longest.map_or(Ok(()), |longest| longest.check("debounce_max").map(drop))
            }
        }
    }
}

impl NewTask {
    /// A task with the kind, queue, retry policy and timeout of its type, due at once.
    pub fn new<T: Task>(payload: &T) -> Self {
        Self {
            on_dead: T::ON_DEAD,
            encrypt: T::ENCRYPT,
            ..Self::defined(FollowUp::of::<T>().settings(), payload)
        }
    }

    /// A task of a kind that has no Rust type here. It has the defaults that are declared for its
    /// kind, or else the usual ones.
    pub fn untyped(kind: impl Into<String>, payload: &(impl Serialize + ?Sized)) -> Self {
        let unset = [&["queue", "timeout"], RETRY_SETTINGS].concat();
        Self { unset: Some(unset), ..Self::defined(TaskSettings::of_kind(kind.into()), payload) }
    }

    /// The name that selects its handler.
    pub fn kind(&self) -> &str {
        &self.settings.kind
    }

    fn having_set(mut self, settings: &[&str]) -> Self {
        if let Some(unset) = &mut self.unset {
            unset.retain(|setting| !settings.contains(setting));
        }
        self
    }

    fn defined(settings: TaskSettings, payload: &(impl Serialize + ?Sized)) -> Self {
        Self {
            settings,
            payload: to_checked_json("payload", payload),
            due: None,
            expiry: None,
            on_dead: None,
            options: Options::default(),
            encrypt: Encrypt::Nothing,
            declared_follow_up: None,
            unset: None,
        }
    }

    /// Uses another queue.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.settings.queue = queue.into();
        self.having_set(&["queue"])
    }

    /// Says whose task it is, in up to 512 bytes. Tenants that have waiting tasks share the workers'
    /// time, so one's backlog does not hold up the others. A task's children inherit its tenant.
    pub fn tenant(mut self, tenant: impl fmt::Display) -> Self {
        self.settings.tenant = Some(tenant.to_string());
        self
    }

    /// From 1 (first) to 5 (last). No task starts while one of an earlier priority in its queue
    /// could. A task's children inherit its priority, unless they or their type have one.
    pub fn priority(mut self, priority: u8) -> Self {
        self.settings.priority = Some(priority);
        self
    }

    /// Starts no sooner than this long after the enqueue, by the database's clock.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.due = Some(delay.into());
        self
    }

    /// Starts no sooner than this time, by the database's clock.
    pub fn scheduled_at(mut self, time: impl Into<SystemTime>) -> Self {
        self.due = Some(time.into().into());
        self
    }

    /// Skips the task rather than start an attempt this long after the enqueue.
    pub fn expires_in(mut self, lifetime: Duration) -> Self {
        self.expiry = Some(lifetime.into());
        self
    }

    /// Skips the task rather than start an attempt after this time.
    pub fn expires_at(mut self, time: impl Into<SystemTime>) -> Self {
        self.expiry = Some(time.into().into());
        self
    }

    /// Makes the task unique within its kind: enqueueing the key again gives the first task.
    ///
    /// The key is held while the task is pending, running or dead, and for
    /// [`key_ttl`](Self::key_ttl) after it succeeds or is skipped. It appears in logs and traces.
    pub fn key(mut self, key: impl fmt::Display) -> Self {
        self.options.key = Some(key.to_string());
        self
    }

    /// How long the key stays held after success; 7 days by default.
    pub fn key_ttl(mut self, key_ttl: Duration) -> Self {
        self.options.key_ttl = Some(Micros(key_ttl));
        self
    }

    /// Overwrites the payload, time and settings of a pending task with the same key.
    ///
    /// If that task is running or has finished, this payload is dropped; `Enqueued::replaced`
    /// tells which. Use [`debounce`](Self::debounce) where the last payload must run.
    pub fn replace(mut self) -> Self {
        self.options.replaces = true;
        self
    }

    /// Runs the last payload of a [`key`](Self::key), once none has been enqueued for this long.
    ///
    /// A pending task of the key is overwritten and put off. One that is running is followed by a
    /// new task, which never runs beside it. Give this to every enqueue of the key, or to none.
    pub fn debounce(mut self, quiet: Duration) -> Self {
        self.options.debounce = Some(Micros(quiet));
        self
    }

    /// Makes a debounced task due at most this long after its first enqueue, however many follow.
    pub fn debounce_max(mut self, longest: Duration) -> Self {
        self.options.debounce_max = Some(Micros(longest));
        self
    }

    /// Runs the task only after all that committed earlier with this ordering key have finished.
    ///
    /// The key, of up to 512 bytes, spans kinds and queues. A task that is delayed or retrying
    /// holds up those behind it.
    pub fn ordering_key(mut self, key: impl fmt::Display) -> Self {
        self.options.ordering_key = Some(key.to_string());
        self
    }

    /// Uses another retry policy.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.settings = policy.applied_to(self.settings);
        self.having_set(RETRY_SETTINGS)
    }

    /// Changes only the number of attempts of the retry policy.
    pub fn max_attempts(mut self, max_attempts: u32) -> Self {
        self.settings.max_attempts = max_attempts;
        self.having_set(&["max_attempts"])
    }

    /// Limits each attempt to this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Millis(timeout);
        self.having_set(&["timeout"])
    }

    /// Labels the task, and those that its handler enqueues, with your own id of up to 512 bytes.
    pub fn correlation_id(mut self, id: impl fmt::Display) -> Self {
        self.options.correlation_id = Some(id.to_string());
        self
    }

    /// Adds an entry to the task's metadata: up to 8 KiB of names and values in all.
    ///
    /// A task that a handler enqueues has its parent's metadata, unless it sets its own. Viewers
    /// can read metadata, so keep secrets in the payload.
    pub fn metadata(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.options.metadata.insert(name.into(), value.to_string());
        self
    }

    /// Encrypts this task, if its kind does not ask for as much already.
    pub fn encrypt(mut self, what: Encrypt) -> Self {
        self.encrypt = self.encrypt.max(what);
        self
    }

    #[doc(hidden)]
    pub fn with_declared_follow_up(self, kind: Option<String>) -> Self {
        Self { declared_follow_up: kind, ..self }
    }
}

/// Delays tasks so that they come due evenly over `period`, for
/// [`enqueue_many`](crate::enqueue_many).
///
/// Each keeps its own delay or scheduled time, and gets its share of the period on top.
pub fn spread(tasks: impl IntoIterator<Item = NewTask>, period: Duration) -> Vec<NewTask> {
    let mut tasks: Vec<_> = tasks.into_iter().collect();
    let step = period / u32::try_from(tasks.len()).unwrap_or(u32::MAX).max(1);
    for (index, task) in (0..u32::MAX).zip(&mut tasks) {
        let offset = step.saturating_mul(index);
        task.due = Some(match task.due {
            None => offset.into(),
            Some(When(Moment::After(delay))) => delay.saturating_add(offset).into(),
            // An offset that overflows is past the limit as a delay too.
            Some(When(Moment::At(time))) => {
                time.checked_add(offset).map_or(Duration::MAX.into(), When::from)
            }
        });
    }
    tasks
}

// By hand, to keep the payload out of logs.
impl fmt::Debug for NewTask {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("NewTask");
        fields
            .field("settings", &self.settings)
            .field("due", &self.due)
            .field("key", &self.options.key);
        fields.finish_non_exhaustive()
    }
}
