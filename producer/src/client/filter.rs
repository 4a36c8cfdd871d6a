use std::{collections::BTreeMap, fmt};

use postrider_schema::internal::{check_key, check_metadata};
use serde_json::{Value, json};
use sqlx::{Postgres, QueryBuilder, types::Json};
use uuid::Uuid;

use super::info::info_columns;
use crate::{Error, Task, TaskState};

const USUAL_PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

/// Chooses the tasks that match all that it is given. Give a state where you can, since that
/// decides whether history is read.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TaskFilter {
    /// Values by their column.
    equal: BTreeMap<&'static str, String>,
    metadata: BTreeMap<String, String>,
    id: Option<Uuid>,
    after: Option<Uuid>,
    limit: Option<u32>,
}

impl TaskFilter {
    /// All tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// The tasks of a type.
    pub fn of<T: Task>() -> Self {
        Self::new().kind(T::KIND)
    }

    /// This one task.
    pub fn id(self, id: Uuid) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Of this kind.
    pub fn kind(self, kind: impl fmt::Display) -> Self {
        self.with("kind", kind)
    }

    /// In this queue.
    pub fn queue(self, queue: impl fmt::Display) -> Self {
        self.with("queue", queue)
    }

    /// In this state.
    pub fn state(self, state: TaskState) -> Self {
        self.with("state", state)
    }

    /// With this key, whether they still hold it or not.
    pub fn key(self, key: impl fmt::Display) -> Self {
        self.with("key", key)
    }

    /// Of this tenant.
    pub fn tenant(self, tenant: impl fmt::Display) -> Self {
        self.with("tenant", tenant)
    }

    /// With this correlation id.
    pub fn correlation_id(self, correlation_id: impl fmt::Display) -> Self {
        self.with("correlation_id", correlation_id)
    }

    /// Whose metadata has this entry.
    pub fn metadata(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.metadata.insert(name.into(), value.to_string());
        self
    }

    /// Lists the page that follows this task.
    pub fn after(self, id: Uuid) -> Self {
        Self { after: Some(id), ..self }
    }

    /// The tasks on a page: 100 by default, and at most 1,000.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    fn with(mut self, column: &'static str, value: impl fmt::Display) -> Self {
        self.equal.insert(column, value.to_string());
        self
    }

    pub(super) fn count(&self) -> Result<QueryBuilder<Postgres>, Error> {
        self.select("select count(*)")
    }

    pub(super) fn page(&self) -> Result<QueryBuilder<Postgres>, Error> {
        let limit = self.limit.unwrap_or(USUAL_PAGE);
        if limit > LARGEST_PAGE {
            return Err(Error::Invalid(format!("a page has at most {LARGEST_PAGE} tasks")));
        }
        let mut query = self.select(concat!("select ", info_columns!(), " from (select id"))?;
        if let Some(after) = self.after {
            query.push(" and id < ").push_bind(after);
        }
        query.push(" order by id desc limit ").push_bind(i64::from(limit));
        query.push(") page, postrider.outcome(page.id) o order by o.id desc");
        Ok(query)
    }

    /// The arguments of `postrider.erase`.
    pub(crate) fn for_erasure(&self) -> Result<Value, Error> {
        self.check()?;
        let names_data = self.id.is_some()
            || !self.metadata.is_empty()
            || ["key", "tenant", "correlation_id"]
                .iter()
                .any(|column| self.equal.contains_key(column));
        if !names_data || self.after.is_some() || self.limit.is_some() {
            let problem = "an erasure needs an id, a key, a tenant, a correlation id or metadata, and has no pages";
            return Err(Error::Invalid(problem.to_owned()));
        }
        let mut arguments = json!(self.equal);
        arguments["id"] = json!(self.id);
        arguments["metadata"] = json!((!self.metadata.is_empty()).then_some(&self.metadata));
        Ok(arguments)
    }

    fn check(&self) -> Result<(), Error> {
        let values = self.equal.iter().try_for_each(|(column, value)| check_key(column, value));
        values.and_then(|()| check_metadata(&self.metadata)).map_err(Error::Invalid)
    }

    fn select(&self, start: &'static str) -> Result<QueryBuilder<Postgres>, Error> {
        self.check()?;
        let mut query = QueryBuilder::new(start);
        query.push(" from postrider.tasks where true");
        for (column, value) in &self.equal {
            query.push(format_args!(" and {column} = ")).push_bind(value);
        }
        if let Some(id) = self.id {
            query.push(" and id = ").push_bind(id);
        }
        if !self.metadata.is_empty() {
            query.push(" and metadata @> ").push_bind(Json(&self.metadata));
        }
        Ok(query)
    }
}
