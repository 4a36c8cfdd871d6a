//! One kind: how its tasks run, how they fail, and its settings.

use axum::{extract::State, response::Redirect};
use maud::{Markup, Render, html};
use postrider_admin::{
    dead::Grouping,
    filter::Filter,
    format::{rate, seconds},
    kind_defaults::KindDefaults,
    limits::{Limit, Scope},
    status::{Spread, Status},
    values,
};

use super::{
    dead::{COUNTED_BY_MESSAGE, cause_table},
    layout::{Page, View, link},
    limit_forms,
    parts::{badge, cells, facts, live, live_since, maybe, number, table},
    standing::{limit_state, restraints_on},
};
use crate::{
    failure::Failure,
    request::{Database, Name},
    state::Console,
};

const SHOWN_CAUSES: u32 = 10;
const REFRESH_SECONDS: u32 = 10;

/// Goes to the kind that a form names.
pub(super) async fn open(State(console): State<Console>, view: View) -> Result<Redirect, Failure> {
    let name = values::name(view.value("name").unwrap_or_default()).map_err(Failure::invalid)?;
    Ok(Redirect::to(&format!("{}/kinds/{name}", console.options.prefix)))
}

pub(super) async fn page(
    State(console): State<Console>,
    view: View,
    Name(kind): Name,
    mut database: Database,
) -> Page {
    // Before the settings, so that it is never newer than they are.
    let version = if view.may_change() { database.version_of("kind", &kind).await? } else { None };
    let (limits, snapshot) = (database.limits().await?, console.snapshot().await?);
    let own = limits.iter().find(|limit| limit.scope == Scope::Kind && limit.name == kind);
    let shared =
        limits.iter().filter(|limit| limit.scope == Scope::Limit && limit.kinds.contains(&kind));
    let lines =
        snapshot.iter().flat_map(|snapshot| &snapshot.status).filter(|line| line.kind == kind);
    let dead = Filter::of_kind(&kind);
    let causes = database
        .dead_summary(dead, Grouping::Message, Some(COUNTED_BY_MESSAGE), SHOWN_CAUSES)
        .await?;

    let body = html! {
        header.title {
            h1 { (kind) @for restraint in restraints_on(&kind, &limits) { " " (badge(restraint)) } }
            .actions {
                a.button href=(link("tasks", &[("kind", &kind)])) { "Its tasks" }
                @if view.may_change() {
                    (limit_forms::changes(Scope::Kind, &kind, own))
                    (limit_forms::defaults(&kind, own.map_or(&KindDefaults::default(), |own| &own.defaults), version))
                }
            }
        }
        h2 { "In the last minute" }
        (table(
            &["Queue", "#Due", "#Running", "#Retrying", "#Dead", "#Done", "#Run p50", "#Run p99", "#Longest run", "#Wait p99"],
            lines.map(queue_row),
            if snapshot.is_some() { "No task of this kind waits, runs, is dead or has just finished." } else { "Counting tasks…" },
        ))
        h2 { "Why its tasks have died" }
        (cause_table(&view, &causes, Grouping::Message, "None is dead."))
        h2 { "Settings" }
        .card { @if let Some(own) = own { (settings(own)) } @else { p.muted { "It has none of its own." } } }
        @for limit in shared { p.muted { "It shares the limit " a href="queues" { (limit.name) } ": " (limit_state(limit)) } }
    };
    let body = match snapshot {
        Some(snapshot) => live_since(snapshot.taken_at, REFRESH_SECONDS, body),
        None => live(Some(1), body),
    };
    Ok(view.frame(&kind, body))
}

fn queue_row(line: &Status) -> Vec<Markup> {
    let of = |spread: &Option<Spread>, figure: fn(&Spread) -> f64| {
        maybe(spread.as_ref().map(figure).map(seconds))
    };
    cells![
        line.queue,
        number(line.due),
        number(line.running),
        number(line.retrying),
        number(line.dead),
        maybe((line.completions_per_second > 0.0).then(|| rate(line.completions_per_second))),
        of(&line.run_seconds, |run| run.p50),
        of(&line.run_seconds, |run| run.p99),
        of(&line.run_seconds, |run| run.max),
        of(&line.claim_delay_seconds, |wait| wait.p99),
    ]
}

fn settings(limit: &Limit) -> Markup {
    let text = |text: Option<String>| text.map(|text| text.render());
    facts([
        ("State", Some(limit_state(limit))),
        ("Most at once", text(limit.global_concurrency.map(number))),
        ("Rate", text(limit.rate_per_second.map(rate))),
        ("Burst", text(limit.burst.map(number))),
        ("For each tenant", text(limit.tenants.describe())),
        ("Breaker", limit.breaker.as_deref().map(badge)),
        ("A dead task", limit.dead_holds_key.then(|| "holds its ordering key".render())),
        ("Deaths", limit.announce_dead.then(|| "are announced".render())),
        ("Defaults", text(limit.defaults.describe())),
        ("Keeps", text(limit.describe_retention())),
    ])
}
