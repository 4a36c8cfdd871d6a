//! A due schedule as PostgreSQL gives it, and its advance as `_fire` takes it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Definition, Position, Step, Timetable, plan};

#[derive(Debug, Deserialize)]
pub struct Due {
    pub name: String,
    pub revision: i64,
    pub weight: usize,
    /// Read apart, since a later release may have written it.
    definition: Box<RawValue>,
    #[serde(rename = "standing")]
    position: Position,
}

#[derive(Debug, Serialize)]
pub struct Advance {
    pub name: String,
    pub revision: i64,
    #[serde(flatten)]
    pub step: Step,
}

impl Due {
    /// `room` is the weight that its runs may have together.
    pub fn advance(&self, now: DateTime<Utc>, room: usize) -> Result<Advance, String> {
        let definition: Definition =
            serde_json::from_str(self.definition.get()).map_err(|error| error.to_string())?;
        let timetable = Timetable::parse(&definition.timing)?;
        let step = plan(&definition, &timetable, self.position, now, room / self.weight.max(1));
        Ok(Advance { name: self.name.clone(), revision: self.revision, step })
    }
}
