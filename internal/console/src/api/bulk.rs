//! Changes to all tasks that match a filter. Each has a preview.

use std::{
    convert::identity,
    sync::atomic::{AtomicU64, Ordering},
};

use postrider_admin::erasure::OUT_OF_REACH;

use axum::Json;
use chrono::{DateTime, Utc};
use postrider_admin::{
    audit::Signature,
    bulk::{Change, FinishedTask},
    fields,
    filter::Filter,
    replay::{Correction, Guards, Replay},
    selection::{Group, Preview, Selection},
    values,
};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Map, value::RawValue};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::{Answer, Routes};
use crate::{
    failure::Failure,
    request::{Database, Input},
};

const MAX_TASKS: i32 = 100_000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(cancel))
        .routes(routes!(reschedule))
        .routes(routes!(prioritize))
        .routes(routes!(discard))
        .routes(routes!(erase))
        .routes(routes!(replay))
}

/// A script's unset variable must not widen a change to all tasks.
fn without_blanks<'de, D: Deserializer<'de>>(input: D) -> Result<Filter, D::Error> {
    let filter = Map::deserialize(input)?;
    match filter.iter().find(|(_, value)| {
        value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
    }) {
        Some((name, _)) => {
            Err(D::Error::custom(format_args!("{name} is empty; give it a value, or leave it out")))
        }
        None => serde_path_to_error::deserialize(filter).map_err(D::Error::custom),
    }
}

/// serde cannot refuse unknown fields beside flattened ones, and a mistyped `dry_run` must not
/// pass.
macro_rules! bulk_request {
    ($name:ident { $($own_fields:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        struct $name {
            /// `{}` chooses all tasks.
            #[serde(deserialize_with = "without_blanks")]
            filter: Filter,
            /// Take at most this many, the oldest. The default and the most are 100,000.
            #[serde(default, deserialize_with = "fields::between::<1, MAX_TASKS, _>")]
            limit: Option<i32>,
            /// Only answer what would happen.
            #[serde(default)]
            dry_run: bool,
            /// That of a dry run of the last day, to take only the tasks that it has counted.
            #[serde(default, deserialize_with = "fields::past_time")]
            as_of: Option<DateTime<Utc>>,
            $($own_fields)*
        }

        impl $name {
            /// `shape` says which of the matching tasks the change is about.
            async fn preview(
                &self,
                narrow: fn(Filter) -> Filter,
                shape: impl FnOnce(Selection) -> anyhow::Result<Selection>,
                database: &mut Database,
            ) -> Result<(Selection, Preview), Failure> {
                let limit = Some(self.limit.unwrap_or(MAX_TASKS) as u64);
                let mut selection = shape(database.select(narrow(self.filter.clone()), limit).await?)?;
                if let Some(moment) = self.as_of {
                    selection = database.as_of(selection, moment).await?;
                }
                let preview = database.preview(&mut selection).await?;
                if self.dry_run {
                    database.keep_preview(&selection).await?;
                }
                Ok((selection, preview))
            }
        }
    };
}

bulk_request!(BulkRequest {
    /// For a cancel: also take all that the matching tasks have enqueued, of any kind and depth.
    #[serde(default)]
    descendants: bool,
});
bulk_request!(EraseRequest {});
bulk_request!(RescheduleRequest {
    /// now, a time, a date (UTC) or a duration from now.
    #[serde(deserialize_with = "fields::coming_time")]
    #[schema(value_type = String, example = "now")]
    to: Option<DateTime<Utc>>,
});
bulk_request!(PrioritizeRequest {
    /// From 1 (first) to 5 (last).
    #[serde(deserialize_with = "fields::priority")]
    #[schema(value_type = u8, example = 1)]
    to: Option<u8>,
});
bulk_request!(ReplayRequest {
    #[serde(default)]
    guards: Guards,
    /// Run the tasks in this queue, rather than their own.
    #[serde(default, deserialize_with = "fields::name")]
    to_queue: Option<String>,
    /// A corrected payload, for a filter with one id. The old one is kept.
    #[serde(default, deserialize_with = "fields::payload")]
    #[schema(value_type = Option<Value>)]
    payload: Option<Box<RawValue>>,
});

#[derive(Serialize, ToSchema)]
struct Selected {
    dry_run: bool,
    as_of: DateTime<Utc>,
    /// The filter's times, as they were understood.
    since: Option<DateTime<Utc>>,
    until: Option<DateTime<Utc>>,
    count: u64,
    /// More tasks may match.
    reached_limit: bool,
    groups: Vec<Group>,
}

impl Selected {
    fn new(selection: &Selection, dry_run: bool, count: u64, groups: Vec<Group>) -> Self {
        let (since, until) = selection.filter.period();
        Self {
            dry_run,
            as_of: selection.moment,
            since,
            until,
            count,
            reached_limit: selection.has_reached_limit(),
            groups,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct BulkAnswer {
    #[serde(flatten)]
    selected: Selected,
    changed: u64,
    /// Tasks that another transaction kept locked, and that are unchanged.
    locked: u64,
    /// Tasks that a cancel came too late for; the first thousand.
    already_finished: Vec<FinishedTask>,
    /// The events that an erasure takes along.
    events: u64,
    /// What an erasure leaves.
    out_of_reach: Option<&'static str>,
    /// The time that a reschedule has understood.
    to: Option<DateTime<Utc>>,
}

#[derive(Serialize, ToSchema)]
struct ReplayAnswer {
    #[serde(flatten)]
    selected: Selected,
    /// Tasks that match, but stay dead since they have expired.
    expired: u64,
    /// Tasks whose `on_dead` follow-up has run or is about to. A replay does not undo it.
    followed_up: u64,
    /// Where its tasks would wait for nothing.
    warnings: Vec<String>,
    /// If workers keep up.
    duration_seconds: u64,
    /// Null after a dry run, or if no task matches.
    replay: Option<Replay>,
}

async fn apply(
    change: Change,
    (selection, preview): (Selection, Preview),
    dry_run: bool,
    signature: &Signature,
    mut database: Database,
) -> Answer<BulkAnswer> {
    let Preview { count, groups, events, .. } = preview;
    let is_erasure = matches!(change, Change::Erase);
    let mut answer = BulkAnswer {
        selected: Selected::new(&selection, dry_run, count, groups),
        changed: 0,
        locked: 0,
        already_finished: Vec::new(),
        events,
        out_of_reach: is_erasure.then_some(OUT_OF_REACH),
        to: match change {
            Change::Reschedule(time) => Some(time.max(selection.moment)),
            _ => None,
        },
    };
    // Events, keys and audit details may match an erasure even if no task does.
    if !dry_run && (count > 0 || is_erasure) {
        let changed = AtomicU64::new(0);
        let outcome = database
            .change(change, selection, signature, |batch| {
                _ = changed.fetch_add(batch, Ordering::Relaxed)
            })
            .await;
        let outcome = outcome.map_err(Failure::from).map_err(|mut failure| {
            failure.message +=
                &format!("; at least {} of {count} tasks were changed", changed.into_inner());
            failure
        })?;
        (answer.changed, answer.locked, answer.events) =
            (outcome.tasks, outcome.locked, outcome.events);
        answer.already_finished = outcome.already_finished;
    } else if matches!(change, Change::Cancel) {
        answer.already_finished = database.finished_among(&selection.filter.id).await?;
    }
    Ok(Json(answer))
}

/// Cancel pending tasks, and stop running ones
#[utoipa::path(post, path = "/tasks/cancel", request_body = BulkRequest, responses((status = OK, body = BulkAnswer)))]
async fn cancel(
    signature: Signature,
    mut database: Database,
    Input(request): Input<BulkRequest>,
) -> Answer<BulkAnswer> {
    let selection = request
        .preview(identity, |tasks| Ok(tasks.to_cancel(request.descendants)), &mut database)
        .await?;
    apply(Change::Cancel, selection, request.dry_run, &signature, database).await
}

/// Move pending tasks to another time
#[utoipa::path(post, path = "/tasks/reschedule", request_body = RescheduleRequest, responses((status = OK, body = BulkAnswer)))]
async fn reschedule(
    signature: Signature,
    mut database: Database,
    Input(request): Input<RescheduleRequest>,
) -> Answer<BulkAnswer> {
    let to = request.to.ok_or(Failure::invalid("to: say when the tasks should run"))?;
    let selection = request.preview(Filter::pending, Ok, &mut database).await?;
    apply(Change::Reschedule(to), selection, request.dry_run, &signature, database).await
}

/// Give pending tasks another priority
#[utoipa::path(post, path = "/tasks/prioritize", request_body = PrioritizeRequest, responses((status = OK, body = BulkAnswer)))]
async fn prioritize(
    signature: Signature,
    mut database: Database,
    Input(request): Input<PrioritizeRequest>,
) -> Answer<BulkAnswer> {
    let to = request.to.ok_or(Failure::invalid("to: say which priority the tasks should have"))?;
    let selection = request.preview(Filter::pending, Ok, &mut database).await?;
    apply(Change::Prioritize(to), selection, request.dry_run, &signature, database).await
}

/// Give dead tasks up
#[utoipa::path(post, path = "/dead/discard", request_body = BulkRequest, responses((status = OK, body = BulkAnswer)))]
async fn discard(
    signature: Signature,
    mut database: Database,
    Input(request): Input<BulkRequest>,
) -> Answer<BulkAnswer> {
    if request.descendants {
        return Err(Failure::invalid("descendants: only a cancel takes them"));
    }
    let selection = request.preview(Filter::dead, Ok, &mut database).await?;
    apply(Change::Discard, selection, request.dry_run, &signature, database).await
}

/// Remove all data of tasks, their descendants and their events; the filter must not be empty
#[utoipa::path(post, path = "/tasks/erase", request_body = EraseRequest, responses((status = OK, body = BulkAnswer)))]
async fn erase(
    signature: Signature,
    mut database: Database,
    Input(request): Input<EraseRequest>,
) -> Answer<BulkAnswer> {
    let selection = request.preview(identity, Selection::to_erase, &mut database).await?;
    apply(Change::Erase, selection, request.dry_run, &signature, database).await
}

/// Start a guarded replay of dead tasks, which relays carry out
#[utoipa::path(post, path = "/dead/replay", request_body = ReplayRequest, responses((status = OK, body = ReplayAnswer)))]
async fn replay(
    signature: Signature,
    mut database: Database,
    Input(request): Input<ReplayRequest>,
) -> Answer<ReplayAnswer> {
    let payload = request
        .payload
        .as_ref()
        .map(|payload| values::json(payload.get()))
        .transpose()
        .map_err(Failure::invalid)?;
    if payload.is_some() && request.filter.id.len() != 1 {
        return Err(Failure::invalid("payload: it corrects one task; name that by its id"));
    }
    let (selection, Preview { count, groups, expired, followed_up, .. }) =
        request.preview(Filter::dead, |tasks| Ok(tasks.without_expired()), &mut database).await?;
    let ReplayRequest { dry_run, guards, to_queue, .. } = request;

    let warnings = database.replay_warnings(&groups, to_queue.as_deref()).await?;
    let mut replay = None;
    if !dry_run && count > 0 {
        let correction = Correction { queue: to_queue, payload };
        replay = Some(database.start_replay(&selection, &correction, &guards, &signature).await?);
    }
    let selected = Selected::new(&selection, dry_run, count, groups);
    Ok(Json(ReplayAnswer {
        selected,
        expired,
        followed_up,
        warnings,
        duration_seconds: guards.duration(count).as_secs(),
        replay,
    }))
}
