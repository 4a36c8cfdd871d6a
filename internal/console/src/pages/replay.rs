//! Watching, stopping and resuming replays.

use maud::{Markup, Render, html};
use postrider_admin::{
    format::rate,
    replay::{Replay, State},
};

use serde_json::Value;

use super::{
    form::{Field, Form, Kind, field},
    layout::{Page, View},
    parts::{badge, cells, exactly, facts, figure, live, maybe, number, share, table, when},
};
use crate::request::{Database, Number, Paging};

pub(super) async fn list(view: View, paging: Paging, mut database: Database) -> Page {
    let replays = paging
        .page(database.replays(paging.after()?, paging.to_fetch()).await?, |replay| replay.id);
    let body = html! { (replay_table(&replays.items)) (view.pager(replays.next.as_deref())) };
    Ok(view.page("Replays", html! {}, live(Some(3), body)))
}

pub(super) fn replay_table(replays: &[Replay]) -> Markup {
    let row = |replay: &Replay| {
        cells![
            html! { a href={ "replays/" (replay.id) } { "Replay " (replay.id) } },
            badge(replay.state.as_str()),
            share(replay.replayed, replay.total),
            number(replay.succeeded),
            number(replay.failed),
            when(replay.started_at),
            maybe(replay.actor.as_ref()),
            maybe(replay.reason.as_ref()),
        ]
    };
    let headings =
        ["Replay", "State", "Sent", "#Succeeded", "#Failed again", "Began", "By", "Reason"];
    table(&headings, replays.iter().map(row), "There is no replay. Start one under Dead letters.")
}

/// A new replay has defaults, and one that is resumed has its earlier guards.
pub(super) fn guard_fields(is_new: bool) -> [Field<'static>; 4] {
    [
        ("guards.rate", "Rate", Kind::Text, "100/s"),
        ("guards.trial", "Tasks in the trial", Kind::Number, "10"),
        ("guards.max_failures", "Halt if more fail than", Kind::Text, "20%"),
        ("guards.max_in_flight", "Most in flight", Kind::Number, "1000"),
    ]
    .map(|(name, label, kind, default)| match is_new {
        true => field(name, label, kind).hint(default),
        false => field(name.trim_start_matches("guards."), label, kind).hint("as before"),
    })
}

pub(super) async fn page(view: View, Number(id): Number, mut database: Database) -> Page {
    let (replay, title) = (database.replay(id).await?, format!("Replay {id}"));
    let standing = database.replay_standing(id).await?;
    let change = match replay.state {
        State::Running => Some(
            Form::new("Stop", format!("Stop replay {id}"), format!("POST replays/{id}/stop"))
                .dangerous()
                .explained("Tasks in flight go on. You can resume it later."),
        ),
        State::Stopped | State::Halted => Some(
            Form::new("Resume", format!("Resume replay {id}"), format!("POST replays/{id}/resume"))
                .primary()
                .explained("It begins with a new trial. After a halt, tasks that are dead again are tried last.")
                .with(guard_fields(false)),
        ),
        State::Finished => None,
    };
    let dead_again = replay.failed.saturating_sub(standing.retrying);
    let body = html! {
        header.title {
            h1 { (title) " " (badge(replay.state.as_str())) }
            @if let Some(change) = change.filter(|_| view.may_change()) { .actions { (change) } }
        }
        @if replay.state == State::Halted { p.notice.bad { "It halted, since too many tasks failed again. Mend the cause, then resume it." } }
        @if let Some(reason) = &standing.waiting_reason { p.notice.warn { (reason) } }
        .card {
            progress.wide value=(replay.total - replay.waiting) max=(replay.total.max(1)) aria-label="Progress" {}
            dl.figures {
                (figure("Tasks", number(replay.total), false))
                (figure("To go", number(replay.waiting), false))
                (figure("In flight", number(replay.in_flight), false))
                (figure("Succeeded", number(replay.succeeded), false))
                (figure("Being retried", number(standing.retrying), false))
                (figure("Failed again", number(dead_again), dead_again > 0))
                (figure("Expired", number(replay.expired), false))
                (figure("Skipped", number(replay.skipped), false))
            }
        }
        .card { (facts([
            ("Covers", standing.covers.as_ref().map(coverage)),
                ("Began", Some(exactly(replay.started_at))),
            ("By", replay.actor.as_ref().map(Render::render)),
            ("Reason", replay.reason.as_ref().map(Render::render)),
            ("Rate", Some(rate(replay.rate_per_second).render())),
            ("Into the queue", replay.to_queue.as_ref().map(Render::render)),
        ])) }
        @if let Some(error) = &replay.last_error { h2 { "Latest failure" } pre.error tabindex="0" { (error) } }
    };
    Ok(view.frame(
        &title,
        live((replay.state != State::Finished || standing.retrying > 0).then_some(1), body),
    ))
}

/// Its filter, from a detail that has its guards too.
fn coverage(detail: &Value) -> Markup {
    let guards = [
        "rate",
        "rate_per_second",
        "trial",
        "max_failures",
        "max_in_flight",
        "to_queue",
        "new_payload",
        "limit",
    ];
    let mut filter = detail.as_object().cloned().unwrap_or_default();
    filter.retain(|name, _| !guards.contains(&name.as_str()));
    html! { @if filter.is_empty() { "all tasks that were dead" } @else { (super::audit::particulars(&filter.into())) } }
}
