//! A schedule as people write it: in flags, in a file, or in a request.

use clap::Args;
use postrider_schema::internal::{Millis, TaskSettings};
use postrider_timetable::{Definition, Timetable, Timing};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    input::{field, length, task_settings, tidy},
    values,
};

#[derive(Args, Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleInput {
    /// The schedule's name
    pub name: String,
    /// A Unix or Quartz cron expression, @daily and its kin, '@every 90s' or '@after 90s'
    #[arg(long, value_name = "EXPR")]
    pub cron: String,
    /// quartz or spring, where a weekday's number needs it
    #[arg(long)]
    pub dialect: Option<String>,
    /// The time zone, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    pub tz: Option<String>,
    /// Leave out dates: 2027-04-02, 2027-08-02..2027-08-13, or '*-12-25' for every year
    #[arg(long, value_name = "DATES", value_delimiter = ',')]
    pub except: Vec<String>,
    /// The kind of its tasks
    #[arg(long)]
    pub kind: String,
    /// Their queue [default: default]
    #[arg(long)]
    pub queue: Option<String>,
    /// Their payload [default: {}]
    #[arg(skip)]
    #[serde(deserialize_with = "crate::fields::payload", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub payload: Option<Box<RawValue>>,
    /// Their tenant
    #[arg(long, value_parser = values::tenant)]
    pub tenant: Option<String>,
    /// Their priority, from 1 (first) to 5 (last) [default: 3]
    #[arg(long, value_name = "N", value_parser = values::priority)]
    #[serde(deserialize_with = "crate::fields::priority")]
    pub priority: Option<u8>,
    /// Attempts after which a task is dead [default: 25]
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "crate::fields::whole_number")]
    pub max_attempts: Option<u32>,
    /// How long one attempt may run [default: 5m]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// Make each run this many tasks
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "crate::fields::whole_number")]
    pub shards: Option<u32>,
    /// Make each run one task for each of these values
    #[arg(long, value_name = "VALUES", value_delimiter = ',')]
    pub parameters: Vec<String>,
    /// Make each run one task on every live worker that has the kind and the queue
    #[arg(long)]
    pub every_worker: bool,
    /// Enqueue a task of this kind once all shards of a run have succeeded
    #[arg(long, value_name = "KIND")]
    pub then: Option<String>,
    /// That task's queue [default: that of the shards]
    #[arg(long, value_name = "QUEUE")]
    pub then_queue: Option<String>,
    /// For instants that passed with no relay running: skip, once or all [default: once]
    #[arg(long, value_name = "POLICY")]
    pub misfire: Option<String>,
    /// How late an instant may be without counting as missed [default: 5s]
    #[arg(long, value_name = "DURATION")]
    pub misfire_grace: Option<String>,
    /// The most runs that `all` makes up for [default: 100]
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "crate::fields::whole_number")]
    pub misfire_cap: Option<u32>,
    /// When an earlier run has not ended: allow, skip, wait or replace [default: allow]
    #[arg(long, value_name = "POLICY")]
    pub overlap: Option<String>,
}

/// A schedule that can be stored.
pub struct Checked {
    pub name: String,
    pub(crate) definition: Definition,
    pub(crate) payload: String,
    pub(crate) timetable: Timetable,
}

fn word(choice: impl Serialize) -> Option<String> {
    serde_json::to_value(choice).ok()?.as_str().map(str::to_owned)
}

impl ScheduleInput {
    pub fn timing(&self) -> Result<Timing, String> {
        let plain = Timing::new(self.cron.split_whitespace().collect::<Vec<_>>().join(" "));
        Ok(Timing {
            dialect: field("dialect", &self.dialect, values::choice)?,
            tz: self.tz.as_deref().map_or(plain.tz, |zone| zone.trim().to_owned()),
            except: tidy(&self.except),
            ..plain
        })
    }

    pub fn check(&self) -> Result<Checked, String> {
        let name = values::name(&self.name)?;
        let task = task_settings(&self.kind, &self.queue, self.max_attempts, &self.timeout)?;
        let task = TaskSettings { tenant: self.tenant.clone(), priority: self.priority, ..task };
        let then_queue =
            field("then_queue", &self.then_queue, values::name)?.unwrap_or(task.queue.clone());
        let then = field("then", &self.then, values::name)?.map(|kind| TaskSettings {
            kind,
            queue: then_queue,
            ..task.clone()
        });
        let plain = Definition::new(self.timing()?, task);
        let definition = Definition {
            misfire: field("misfire", &self.misfire, values::choice)?.unwrap_or_default(),
            misfire_grace: field("misfire_grace", &self.misfire_grace, values::duration)?
                .map_or(plain.misfire_grace, Millis),
            misfire_cap: self.misfire_cap.unwrap_or(plain.misfire_cap),
            overlap: field("overlap", &self.overlap, values::choice)?.unwrap_or_default(),
            then,
            shards: self.shards,
            parameters: tidy(&self.parameters),
            every_worker: self.every_worker,
            ..plain
        };
        let payload = values::json(self.payload.as_ref().map_or("{}", |payload| payload.get()))?;
        Ok(Checked { name, timetable: definition.check()?, definition, payload })
    }

    pub(crate) fn of(name: String, definition: Definition) -> Self {
        let Definition { timing, task, then, .. } = definition;
        Self {
            name,
            cron: timing.cron,
            dialect: word(timing.dialect),
            tz: Some(timing.tz),
            except: timing.except,
            kind: task.kind,
            queue: Some(task.queue),
            payload: None,
            tenant: task.tenant,
            priority: task.priority,
            max_attempts: Some(task.max_attempts),
            timeout: length(task.timeout),
            shards: definition.shards,
            parameters: definition.parameters,
            every_worker: definition.every_worker,
            then_queue: then.as_ref().map(|then| then.queue.clone()),
            then: then.map(|then| then.kind),
            misfire: word(definition.misfire),
            misfire_grace: length(definition.misfire_grace),
            misfire_cap: Some(definition.misfire_cap),
            overlap: word(definition.overlap),
        }
    }
}
