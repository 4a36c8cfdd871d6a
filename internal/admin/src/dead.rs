//! Counts dead tasks by their cause.

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use sqlx::QueryBuilder;
use utoipa::ToSchema;

use crate::{Admin, error_line::masked_message, filter::Filter};

#[derive(Clone, Copy, Default, Deserialize, PartialEq, ToSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// Kind and error code
    #[default]
    Code,
    /// Kind and error message, with ids and numbers masked
    Message,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Cause {
    pub kind: String,
    pub error_code: Option<String>,
    /// Masked, or as one of the group's tasks has it.
    pub message: Option<String>,
    pub count: u64,
    pub first_at: DateTime<Utc>,
    pub last_at: DateTime<Utc>,
}

impl Admin {
    /// The largest groups first, among all tasks that match, or only the `latest` to have died.
    pub async fn dead_summary(
        &mut self,
        filter: Filter,
        grouping: Grouping,
        latest: Option<u32>,
        limit: u32,
    ) -> Result<Vec<Cause>> {
        let (message, groups) = match grouping {
            Grouping::Code => ("min(left(error, 200))".to_owned(), "1, 2"),
            Grouping::Message => (masked_message("error"), "1, 2, 3"),
        };
        let mut query = QueryBuilder::new(format!(
            "select to_json(c)::text from (
                select kind, error_code, {message} as message, sum(count) as count, min(first) as first_at, max(last) as last_at
                from (select kind, last_error_code as error_code, last_error as error, count(*),
                    min(finished_at) as first, max(finished_at) as last
                from (select kind, last_error_code, last_error, finished_at"
        ));
        filter.dead().push_to(&mut query);
        if let Some(latest) = latest {
            query.push(format_args!(" order by finished_at desc limit {latest}"));
        }
        query.push(format_args!(
            ") dead group by 1, 2, 3) t group by {groups} order by 4 desc, 1, 2, 3 limit {limit}) c"
        ));
        self.fetch(query.build()).await
    }
}
