//! The tasks that a bulk action is about, and its preview.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{Postgres, QueryBuilder};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, filter::Filter};

/// Tasks that matched at one moment. One that is created, or dies, after the preview is left alone.
pub struct Selection {
    pub filter: Filter,
    pub moment: DateTime<Utc>,
    pub limit: Option<u64>,
    skips_expired: bool,
    family: Option<Family>,
}

/// A cancel follows the tasks that its tasks enqueue, or a chain would slip past it.
struct Family {
    /// Whether it also takes those that do not match the filter.
    has_all_descendants: bool,
    /// The tasks to go on from, in place of those that match.
    roots: Option<Vec<Uuid>>,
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
    /// Dead tasks whose `on_dead` follow-up has run, or is about to.
    pub followed_up: u64,
    pub groups: Vec<Group>,
}

impl Selection {
    pub fn without_expired(self) -> Self {
        Self { skips_expired: true, ..self }
    }

    /// The unfinished tasks, with any that they enqueue meanwhile and that match too. With
    /// `descendants`, also all that any matching task has led to.
    pub fn to_cancel(self, descendants: bool) -> Self {
        Self { family: Some(Family { has_all_descendants: descendants, roots: None }), ..self }
    }

    /// Makes a cancel's selection what is left of these tasks and their children. Returns false
    /// for any other selection.
    pub(crate) fn go_on_from(&mut self, task_ids: Vec<Uuid>) -> bool {
        let Some(family) = &mut self.family else { return false };
        family.roots = Some(task_ids);
        true
    }

    /// As it was at an earlier preview.
    pub fn at(self, moment: Option<DateTime<Utc>>) -> Self {
        Self { moment: moment.map_or(self.moment, |moment| moment.min(self.moment)), ..self }
    }

    pub(crate) fn describe(&self) -> Value {
        let mut detail = self.filter.describe();
        detail["limit"] = json!(self.limit);
        if self.family.as_ref().is_some_and(|family| family.has_all_descendants) {
            detail["descendants"] = json!(true);
        }
        detail
    }

    fn push_matches(&self, query: &mut QueryBuilder<Postgres>) {
        self.filter.push_to(query);
        query.push(" and coalesce(finished_at, created_at) < ").push_bind(self.moment);
    }

    /// Adds all that follows the columns of a `select`. The oldest come first.
    pub(crate) fn push_to(&self, query: &mut QueryBuilder<Postgres>, is_ordered: bool) {
        if let Some(family) = &self.family {
            return self.push_family(query, family);
        }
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
        self.push_limit(query);
    }

    fn push_limit(&self, query: &mut QueryBuilder<Postgres>) {
        if let Some(limit) = self.limit {
            query.push(" limit ").push_bind(i64::try_from(limit).unwrap_or(i64::MAX));
        }
    }

    /// One statement, so that it sees a chain's task either before its commit or with its child.
    fn push_family(&self, query: &mut QueryBuilder<Postgres>, family: &Family) {
        query.push(" from postrider.tasks where finished_at is null");
        if !family.has_all_descendants {
            self.filter.push_conditions(query);
        }
        query.push(" and id in (with recursive family (id, attempt) as ((select id, attempt");
        if let Some(roots) = &family.roots {
            query.push(" from postrider.tasks where id = any(").push_bind(roots).push(")");
        } else {
            self.filter.push_to(query);
            query.push(" and created_at < ").push_bind(self.moment);
            if !family.has_all_descendants {
                query.push(" and state <> 'dead' and (finished_at is null or finished_at >= ");
                query.push_bind(self.moment).push(") order by id");
                self.push_limit(query);
            }
        }
        // Only a task that has started can have children.
        query.push(
            ") union select child.* from family, lateral (
                select id, attempt from postrider.tasks
                where parent_id = family.id and family.attempt > 0",
        );
        if !family.has_all_descendants {
            query.push(" and created_at >= ").push_bind(self.moment);
        }
        query.push(" offset 0) child) select id from family) order by id");
        if family.has_all_descendants && family.roots.is_none() {
            self.push_limit(query);
        }
    }
}

impl Admin {
    pub async fn select(&mut self, filter: Filter, limit: Option<u64>) -> Result<Selection> {
        Ok(Selection {
            filter,
            moment: self.now().await?,
            limit,
            skips_expired: false,
            family: None,
        })
    }

    pub async fn preview(&mut self, selection: &Selection) -> Result<Preview> {
        let mut query = QueryBuilder::new(
            "select to_json(g)::text from (select *, count(*) from (select kind, queue, state, last_error_code as error_code",
        );
        selection.push_to(&mut query, false);
        query.push(") t group by 1, 2, 3, 4 order by 5 desc, 1, 2, 3, 4) g");
        let groups: Vec<Group> = self.fetch(query.build()).await?;

        let (mut expired, mut followed_up) = (0, 0);
        if selection.skips_expired {
            let mut query = QueryBuilder::new("select count(*)::text");
            selection.push_matches(&mut query);
            query.push(" and expires_at <= ").push_bind(selection.moment);
            expired = self.fetch_one(query.build()).await?;
            let mut query = QueryBuilder::new("select postrider._count_follow_ups(array(select id");
            selection.push_to(&mut query, false);
            followed_up = self.fetch_one(query.push("))::text").build()).await?;
        }
        Ok(Preview {
            count: groups.iter().map(|group| group.count).sum(),
            expired,
            followed_up,
            groups,
        })
    }
}
