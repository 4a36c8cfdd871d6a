use std::{collections::BTreeMap, fmt};

use postrider_schema::internal::{check_key, check_metadata};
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

    fn select(&self, start: &'static str) -> Result<QueryBuilder<Postgres>, Error> {
        let mut query = QueryBuilder::new(start);
        query.push(" from postrider.tasks where true");
        for (column, value) in &self.equal {
            check_key(column, value).map_err(Error::Invalid)?;
            query.push(format_args!(" and {column} = ")).push_bind(value);
        }
        if !self.metadata.is_empty() {
            check_metadata(&self.metadata).map_err(Error::Invalid)?;
            query.push(" and metadata @> ").push_bind(Json(&self.metadata));
        }
        Ok(query)
    }
}
