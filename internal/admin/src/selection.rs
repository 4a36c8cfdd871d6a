//! The tasks that a bulk action is about, and its preview.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{Postgres, QueryBuilder, Row, types::Json};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Admin, filter::Filter};

/// Tasks that matched at one moment. Once it has been previewed, it takes no other task than those
/// that were shown, and of those only the ones that still match.
pub struct Selection {
    pub filter: Filter,
    pub moment: DateTime<Utc>,
    pub limit: Option<u64>,
    skips_expired: bool,
    family: Option<Family>,
    pub(crate) is_erasure: bool,
    previewed: Option<Vec<Uuid>>,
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

#[derive(Default, Serialize)]
pub struct Preview {
    pub count: u64,
    /// Tasks that match, but are left out since they would not run.
    pub expired: u64,
    /// Dead tasks whose `on_dead` follow-up has run, or is about to.
    pub followed_up: u64,
    /// Those that an erasure takes along.
    pub events: u64,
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

    pub(crate) fn for_erasure(self) -> Self {
        Self { is_erasure: true, ..self }
    }

    /// Whether more tasks may match than the preview has shown.
    pub fn has_reached_limit(&self) -> bool {
        self.previewed.as_ref().is_some_and(|ids| self.limit == Some(ids.len() as u64))
    }

    fn pin(&mut self, task_ids: Vec<Uuid>) {
        self.go_on_from(task_ids.clone());
        self.previewed = Some(task_ids);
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
        match self.is_erasure {
            true => query.push(" and erased_at is null and created_at < "),
            false => query.push(" and coalesce(finished_at, created_at) < "),
        };
        query.push_bind(self.moment);
    }

    /// Adds all that follows the columns of a `select`. The oldest come first.
    pub(crate) fn push_to(&self, query: &mut QueryBuilder<Postgres>, is_ordered: bool) {
        if let Some(family) = &self.family {
            return self.push_family(query, family);
        }
        self.push_matches(query);
        if let Some(previewed) = &self.previewed {
            query.push(" and id = any(").push_bind(previewed).push(")");
        }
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
            is_erasure: false,
            previewed: None,
        })
    }

    /// The selection as it was at a preview that [`Self::keep_preview`] has kept. For any other
    /// `moment`, it leaves alone the tasks that were created or have died since.
    pub async fn as_of(
        &mut self,
        mut selection: Selection,
        moment: DateTime<Utc>,
    ) -> Result<Selection> {
        selection.moment = moment.min(selection.moment);
        let kept = sqlx::query("select postrider._previewed($1)").bind(moment);
        if let Some(task_ids) = self.session.fetch_one(kept).await?.try_get(0)? {
            selection.pin(task_ids);
        }
        Ok(selection)
    }

    /// For a caller who confirms in another request.
    pub async fn keep_preview(&mut self, selection: &Selection) -> Result<()> {
        let keep = sqlx::query("select postrider._keep_preview($1, $2)").bind(selection.moment);
        self.session
            .fetch_one(keep.bind(selection.previewed.as_deref().unwrap_or_default()))
            .await?;
        Ok(())
    }

    /// The ids of the tasks that `push_tasks` chooses, and their groups.
    pub(crate) async fn survey_tasks(
        &mut self,
        push_tasks: impl FnOnce(&mut QueryBuilder<Postgres>),
    ) -> Result<(Vec<Uuid>, Preview)> {
        let mut query = QueryBuilder::new(
            "with chosen as materialized (select id, kind, queue, state, last_error_code as error_code",
        );
        push_tasks(&mut query);
        query.push(
            ") select array(select id from chosen), to_json(array(
                select g from (
                    select kind, queue, state, error_code, count(*) from chosen
                    group by 1, 2, 3, 4 order by 5 desc, 1, 2, 3, 4) g))",
        );
        let row = self.session.fetch_one(query.build()).await?;
        let (task_ids, Json(groups)): (Vec<Uuid>, _) = (row.try_get(0)?, row.try_get(1)?);
        let preview = Preview { count: task_ids.len() as u64, groups, ..Preview::default() };
        Ok((task_ids, preview))
    }

    pub async fn preview(&mut self, selection: &mut Selection) -> Result<Preview> {
        let (task_ids, preview) =
            self.survey_tasks(|query| selection.push_to(query, false)).await?;
        if selection.previewed.is_none() {
            selection.pin(task_ids.clone());
        }
        if selection.is_erasure {
            return self.preview_erasure(selection, &task_ids).await;
        }

        let (mut expired, mut followed_up) = (0, 0);
        if selection.skips_expired {
            let mut query = QueryBuilder::new("select count(*)::text");
            selection.push_matches(&mut query);
            query.push(" and expires_at <= ").push_bind(selection.moment);
            expired = self.fetch_one(query.build()).await?;
            let count = sqlx::query("select postrider._count_follow_ups($1)::text");
            followed_up = self.fetch_one(count.bind(task_ids)).await?;
        }
        Ok(Preview { expired, followed_up, ..preview })
    }
}
