use std::{fmt, time::Duration};

use postrider_producer::{FollowUp, Task};
use postrider_schema::internal::{Millis, check_name, to_checked_json};
use postrider_timetable::{Definition, Dialect, Misfire, Overlap, Timetable, Timing};

pub(crate) struct CheckedSchedule {
    pub(crate) name: String,
    pub(crate) definition: Definition,
    pub(crate) payload: String,
    pub(crate) revision: u32,
    pub(crate) timetable: Timetable,
}

/// A recurring task, which a worker declares with
/// [`WorkerBuilder::schedule`](crate::WorkerBuilder::schedule) and relays enqueue.
///
/// A version takes effect only the first time that any worker declares it. So an old release that
/// restarts undoes neither a new release's version nor an operator's edit.
#[derive(Clone)]
#[must_use]
pub struct Schedule {
    name: String,
    definition: Definition,
    payload: Result<String, String>,
    revision: u32,
}

impl Schedule {
    /// Runs `task` at the instants of a Unix or Quartz cron expression, or of a nickname such as
    /// `@daily`. `@every 90s` is a fixed rate, and `@after 90s` a fixed delay after each run's end.
    pub fn new<T: Task>(name: impl Into<String>, cron: impl Into<String>, task: &T) -> Self {
        let plain = Definition::new(Timing::new(cron.into()), FollowUp::of::<T>().settings());
        let definition = Definition { on_dead: T::ON_DEAD.map(FollowUp::settings), ..plain };
        Self {
            name: name.into(),
            definition,
            payload: to_checked_json("payload", task),
            revision: 0,
        }
    }

    /// The time zone, such as `Europe/Berlin`; UTC by default.
    pub fn tz(mut self, zone: impl Into<String>) -> Self {
        self.definition.timing.tz = zone.into();
        self
    }

    /// Says what a weekday's number means in an expression of six fields.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.definition.timing.dialect = Some(dialect);
        self
    }

    /// Leaves out dates: `2027-04-02`, `2027-08-02..2027-08-13`, or `*-12-25` for every year.
    pub fn except(mut self, dates: impl IntoIterator<Item: Into<String>>) -> Self {
        self.definition.timing.except.extend(dates.into_iter().map(Into::into));
        self
    }

    /// Gives its tasks a priority, from 1 (first) to 5 (last), in place of their type's.
    pub fn priority(mut self, priority: u8) -> Self {
        self.definition.task.priority = Some(priority);
        self
    }

    /// Gives its tasks a tenant.
    pub fn tenant(mut self, tenant: impl fmt::Display) -> Self {
        self.definition.task.tenant = Some(tenant.to_string());
        self
    }

    /// Uses another queue than that of the task's type.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.definition.task.queue = queue.into();
        self
    }

    /// Makes each run this many tasks, up to 10,000.
    pub fn shards(mut self, shards: u32) -> Self {
        self.definition.shards = Some(shards);
        self
    }

    /// Makes each run one task for each value.
    pub fn parameters(mut self, values: impl IntoIterator<Item: Into<String>>) -> Self {
        self.definition.parameters.extend(values.into_iter().map(Into::into));
        self
    }

    /// Makes each run one task on every live worker that has the kind and the queue.
    pub fn every_worker(mut self) -> Self {
        self.definition.every_worker = true;
        self
    }

    /// Enqueues a `T`, with the same payload and window, once all shards of a run have succeeded.
    pub fn then<T: Task>(mut self) -> Self {
        self.definition.then = Some(FollowUp::of::<T>().settings());
        self
    }

    /// What to do about missed instants; [`Misfire::Once`] by default.
    pub fn misfire(mut self, policy: Misfire) -> Self {
        self.definition.misfire = policy;
        self
    }

    /// How late an instant may be without counting as missed; 5 s by default.
    pub fn misfire_grace(mut self, grace: Duration) -> Self {
        self.definition.misfire_grace = Millis(grace);
        self
    }

    /// The most runs that [`Misfire::All`] makes up for; 100 by default.
    pub fn misfire_cap(mut self, runs: u32) -> Self {
        self.definition.misfire_cap = runs;
        self
    }

    /// What to do when an earlier run has not ended; [`Overlap::Allow`] by default.
    pub fn overlap(mut self, policy: Overlap) -> Self {
        self.definition.overlap = policy;
        self
    }

    /// Makes a version count as new. Raise it to go back to settings that were declared before.
    pub fn revision(mut self, revision: u32) -> Self {
        self.revision = revision;
        self
    }

    pub(crate) fn check(self) -> Result<CheckedSchedule, String> {
        let Self { name, definition, payload, revision } = self;
        match check_name("its name", &name)
            .and(payload)
            .and_then(|payload| Ok((payload, definition.check()?)))
        {
            Ok((payload, timetable)) => {
                Ok(CheckedSchedule { name, definition, payload, revision, timetable })
            }
            Err(problem) => Err(format!("schedule {name:?}: {problem}")),
        }
    }
}

// By hand, to keep the payload out of logs.
impl fmt::Debug for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Schedule");
        fields
            .field("name", &self.name)
            .field("definition", &self.definition)
            .finish_non_exhaustive()
    }
}
