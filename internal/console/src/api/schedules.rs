//! Schedules and their runs.

use axum::{Json, extract::State, http::StatusCode};
use axum::{http::header::ETAG, response::IntoResponse};
use chrono::{DateTime, Utc};
use postrider_admin::{
    audit::Signature,
    fields,
    runs::{Run, RunDetail, Window},
    schedule_input::ScheduleInput,
    schedules::{Put, Schedule},
};
use postrider_timetable::Timetable;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::answer::{Answer, Done, Routes};
use crate::{
    failure::Failure,
    request::{Database, Disclosure, Id, Input, List, Name, Paging, Params, WithPayload, named},
    state::Console,
};

pub(crate) const COMING_INSTANTS: usize = 5;
const MAX_SHARDS: u32 = 100_000;

pub(super) fn routes() -> Routes {
    [
        routes!(list_schedules, create_schedule),
        routes!(show_schedule, edit_schedule, remove_schedule),
        routes!(pause_schedule),
        routes!(resume_schedule),
        routes!(run_schedule),
        routes!(backfill),
        routes!(instants),
        routes!(list_runs),
        routes!(show_run),
    ]
    .into_iter()
    .fold(Routes::new(), Routes::routes)
}

/// Schedules, by name
#[utoipa::path(get, path = "/schedules", params(Params<Paging>), responses((status = OK, body = List<Schedule>)))]
pub(crate) async fn list_schedules(
    paging: Paging,
    mut database: Database,
) -> Answer<List<Schedule>> {
    let after = paging.after::<String>()?.unwrap_or_default();
    let mut schedules = database.schedules(&after, paging.to_fetch() + 1).await?;
    schedules.retain(|schedule| schedule.settings.name != after);
    Ok(Json(paging.page(schedules, |schedule| schedule.settings.name.clone())))
}

/// Add a schedule under a name that is free
#[utoipa::path(post, path = "/schedules", request_body = ScheduleInput, responses((status = OK, body = Schedule)))]
async fn create_schedule(
    signature: Signature,
    mut database: Database,
    Input(input): Input<ScheduleInput>,
) -> Answer<Schedule> {
    let schedules = [input.check().map_err(Failure::invalid)?];
    database.put_schedules(&schedules, Put::Create, &signature, || ()).await?;
    Ok(Json(database.schedule(&schedules[0].name).await?))
}

/// One schedule; with its payload, the ETag is what an edit takes as If-Match
#[utoipa::path(get, path = "/schedules/{name}", params(Params<Disclosure>), responses((status = OK, body = Schedule)))]
async fn show_schedule(
    Name(name): Name,
    WithPayload(with_payload): WithPayload,
    mut database: Database,
) -> Result<impl IntoResponse, Failure> {
    if !with_payload {
        return Ok((None, Json(database.schedule(&name).await?)));
    }
    // First, so that it is never newer than what the caller sees.
    let version = database.version_of("schedule", &name).await?;
    let etag = version.map(|version| [(ETAG, format!("\"{version}\""))]);
    Ok((etag, Json(database.schedule_with_payload(&name).await?)))
}

/// Overwrite a schedule's settings and payload; those left out get their defaults
#[utoipa::path(put, path = "/schedules/{name}", request_body = ScheduleInput, responses((status = OK, body = Schedule)))]
async fn edit_schedule(
    Name(name): Name,
    signature: Signature,
    mut database: Database,
    Input(input): Input<ScheduleInput>,
) -> Answer<Schedule> {
    let input = ScheduleInput { name: named(&name, &input.name)?, ..input };
    database.edit_schedule(input.check().map_err(Failure::invalid)?, &signature).await?;
    Ok(Json(database.schedule(&name).await?))
}

/// Delete a schedule; tasks that it has enqueued go on
#[utoipa::path(delete, path = "/schedules/{name}", responses((status = NO_CONTENT)))]
async fn remove_schedule(Name(name): Name, signature: Signature, mut database: Database) -> Done {
    database.remove_schedule(&name, &signature).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Fire no more
#[utoipa::path(post, path = "/schedules/{name}/pause", responses((status = OK, body = Schedule)))]
async fn pause_schedule(
    Name(name): Name,
    signature: Signature,
    mut database: Database,
) -> Answer<Schedule> {
    Ok(Json(database.pause_schedule(&name, true, &signature).await?))
}

/// Fire again from the next instant on
#[utoipa::path(post, path = "/schedules/{name}/resume", responses((status = OK, body = Schedule)))]
async fn resume_schedule(
    Name(name): Name,
    signature: Signature,
    mut database: Database,
) -> Answer<Schedule> {
    Ok(Json(database.pause_schedule(&name, false, &signature).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RunRequest {
    /// Only on the worker of this name.
    #[serde(default, deserialize_with = "fields::remark")]
    worker: Option<String>,
}

/// Start an extra run now, for the latest complete window
#[utoipa::path(post, path = "/schedules/{name}/run", request_body = RunRequest, responses((status = OK, body = Run)))]
async fn run_schedule(
    Name(name): Name,
    signature: Signature,
    mut database: Database,
    Input(request): Input<RunRequest>,
) -> Answer<Run> {
    let id = database.run_now(&name, request.worker.as_deref(), &signature).await?;
    Ok(Json(database.run(id, 0, 0, None).await?.run))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BackfillRequest {
    /// A time, a date (UTC) or a duration ago.
    #[serde(deserialize_with = "fields::past_time")]
    #[schema(value_type = String, example = "2d")]
    since: Option<DateTime<Utc>>,
    /// Now by default.
    #[serde(default, deserialize_with = "fields::past_time")]
    #[schema(value_type = Option<String>)]
    until: Option<DateTime<Utc>>,
    #[serde(default)]
    dry_run: bool,
    /// That of a dry run, to take nothing that has come since.
    #[serde(default, deserialize_with = "fields::past_time")]
    as_of: Option<DateTime<Utc>>,
}

#[derive(Serialize, ToSchema)]
struct BackfillAnswer {
    dry_run: bool,
    as_of: DateTime<Utc>,
    /// The period, as it was understood.
    since: DateTime<Utc>,
    until: DateTime<Utc>,
    count: usize,
    windows: Vec<Window>,
    runs: Vec<Uuid>,
}

/// Run the past windows that overlap a period
#[utoipa::path(post, path = "/schedules/{name}/backfill", request_body = BackfillRequest, responses((status = OK, body = BackfillAnswer)))]
async fn backfill(
    Name(name): Name,
    signature: Signature,
    mut database: Database,
    Input(request): Input<BackfillRequest>,
) -> Answer<BackfillAnswer> {
    let BackfillRequest { since, until, dry_run, as_of } = request;
    let since = since.ok_or(Failure::invalid("since: say when the period begins"))?;
    let as_of = as_of.unwrap_or(database.now().await?);
    let windows = database.past_windows(&name, since, until, Some(as_of)).await?;
    let runs = if dry_run || windows.is_empty() {
        Vec::new()
    } else {
        database.backfill(&name, &windows, &signature).await?
    };
    Ok(Json(BackfillAnswer {
        dry_run,
        as_of,
        since,
        until: until.unwrap_or(as_of),
        count: windows.len(),
        windows,
        runs,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimingQuery {
    #[schema(example = "30 2 * * *")]
    cron: String,
    dialect: Option<String>,
    tz: Option<String>,
    /// Dates to leave out, with commas between.
    except: Option<String>,
}

impl TimingQuery {
    pub(crate) fn timetable(self) -> Result<Timetable, Failure> {
        let Self { cron, dialect, tz, except } = self;
        let except = except.iter().flat_map(|dates| dates.split(',')).map(str::to_owned).collect();
        let timing = ScheduleInput { cron, dialect, tz, except, ..Default::default() }.timing();
        timing.and_then(|timing| timing.firing_after(Utc::now())).map_err(Failure::invalid)
    }
}

#[derive(Serialize, ToSchema)]
struct Instants {
    instants: Vec<DateTime<Utc>>,
}

/// The next five instants of an expression
#[utoipa::path(get, path = "/instants", params(Params<TimingQuery>), responses((status = OK, body = Instants)))]
async fn instants(Params(query): Params<TimingQuery>) -> Answer<Instants> {
    Ok(Json(Instants {
        instants: query.timetable()?.after(Utc::now()).take(COMING_INSTANTS).collect(),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RunsQuery {
    #[serde(default, deserialize_with = "fields::name")]
    schedule: Option<String>,
}

/// The runs of schedules and fan-outs, the latest first
#[utoipa::path(get, path = "/runs", params(Params<RunsQuery>, Params<Paging>), responses((status = OK, body = List<Run>)))]
async fn list_runs(
    Params(query): Params<RunsQuery>,
    paging: Paging,
    mut database: Database,
) -> Answer<List<Run>> {
    Ok(Json(paging.page(
        database.runs(query.schedule.as_deref(), paging.after()?, paging.to_fetch()).await?,
        |run| run.id,
    )))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct RunPage {
    #[serde(flatten)]
    pub(crate) detail: RunDetail,
    /// Pass it as `after` for the next shards. Null after the last.
    pub(crate) next: Option<String>,
}

/// A run, with a page of its shards and their attempts
#[utoipa::path(get, path = "/runs/{id}", params(Params<Paging>), responses((status = OK, body = RunPage)))]
pub(crate) async fn show_run(
    State(console): State<Console>,
    Id(id): Id,
    paging: Paging,
    mut database: Database,
) -> Answer<RunPage> {
    let first = paging.after::<u32>()?.map_or(0, |last| last.min(MAX_SHARDS) + 1);
    let detail =
        database.run(id, first, paging.limit(), console.options.jaeger_url.as_deref()).await?;
    let end = first + paging.limit();
    Ok(Json(RunPage { next: (end < detail.run.total).then(|| (end - 1).to_string()), detail }))
}
