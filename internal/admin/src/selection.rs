//! The tasks that a bulk action is about, and its preview.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{Postgres, QueryBuilder};
use utoipa::ToSchema;

use crate::{Admin, filter::Filter};

/// Tasks that matched at one moment. One that is created, or dies, after the preview is left alone.
pub struct Selection {
    pub(crate) filter: Filter,
    pub moment: DateTime<Utc>,
    pub limit: Option<u64>,
    skips_expired: bool,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Group {
    pub kind: String,
    pub queue: String,
    pub state: String,
    pub error_code: Option<String>,
    pub count: u64,
}

#[derive(Serialize)]
pub struct Preview {
    pub count: u64,
    /// Tasks that match, but are left out since they would not run.
    pub expired: u64,
    pub groups: Vec<Group>,
}

impl Selection {
    pub fn without_expired(self) -> Self {
        Self { skips_expired: true, ..self }
    }

    /// As it was at an earlier preview.
    pub fn at(self, moment: Option<DateTime<Utc>>) -> Self {
        Self { moment: moment.map_or(self.moment, |moment| moment.min(self.moment)), ..self }
    }

    pub(crate) fn describe(&self) -> Value {
        let mut detail = self.filter.describe();
        detail["limit"] = json!(self.limit);
        detail
    }

    fn push_matches(&self, query: &mut QueryBuilder<Postgres>) {
        self.filter.push_to(query);
        query.push(" and coalesce(finished_at, created_at) < ").push_bind(self.moment);
    }

    /// Adds all that follows the columns of a `select`. The oldest come first.
    pub(crate) fn push_to(&self, query: &mut QueryBuilder<Postgres>, is_ordered: bool) {
        self.push_matches(query);
        if self.skips_expired {
            query
                .push(" and (expires_at is null or expires_at > ")
                .push_bind(self.moment)
                .push(")");
        }
        if is_ordered || self.limit.is_some() {
            query.push(" order by finished_at, id");
        }
        if let Some(limit) = self.limit {
            query.push(" limit ").push_bind(i64::try_from(limit).unwrap_or(i64::MAX));
        }
    }
}

impl Admin {
    pub async fn select(&mut self, filter: Filter, limit: Option<u64>) -> Result<Selection> {
        Ok(Selection { filter, moment: self.now().await?, limit, skips_expired: false })
    }

    pub async fn preview(&mut self, selection: &Selection) -> Result<Preview> {
        let mut query = QueryBuilder::new(
            "select to_json(g)::text from (select *, count(*) from (select kind, queue, state, last_error_code as error_code",
        );
        selection.push_to(&mut query, false);
        query.push(") t group by 1, 2, 3, 4 order by 5 desc, 1, 2, 3, 4) g");
        let groups: Vec<Group> = self.fetch(query.build()).await?;

        let mut expired = 0;
        if selection.skips_expired {
            let mut query = QueryBuilder::new("select count(*)::text");
            selection.push_matches(&mut query);
            query.push(" and expires_at <= ").push_bind(selection.moment);
            expired = self.fetch_one(query.build()).await?;
        }
        Ok(Preview { count: groups.iter().map(|group| group.count).sum(), expired, groups })
    }
}
