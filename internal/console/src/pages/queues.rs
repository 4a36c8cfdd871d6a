//! Queues, kinds and shared limits, with their settings.

use std::collections::BTreeSet;

use axum::extract::State;
use maud::{Markup, Render, html};
use postrider_admin::{
    format::rate,
    limits::{Limit, Scope},
    queues::Queue,
};

use super::{
    form::{Form, Kind, field, pause_or_resume},
    layout::{Page, View, link},
    limit_forms::{self, OF_A_PAUSE, kind_fields, limit_fields, settings, tenant_override},
    parts::{badge, cells, kind_link, live, maybe, number, only_if, table},
    standing::{limit_state, queue_state},
};
use crate::{request::Database, state::Console};

pub(super) async fn page(
    State(console): State<Console>,
    view: View,
    mut database: Database,
) -> Page {
    let (queues, limits) = (database.queues().await?, database.limits().await?);
    // Its figures are only a help here, so the page does without them if they fail.
    let snapshot = console.snapshot().await.ok().flatten();
    let with_tasks =
        snapshot.iter().flat_map(|snapshot| &snapshot.status).map(|line| line.queue.as_str());
    let unserved: BTreeSet<_> =
        with_tasks.filter(|name| queues.iter().all(|queue| queue.name != *name)).collect();
    let rows = |scope| {
        limits.iter().filter(move |limit| limit.scope == scope).map(|limit| gate_row(&view, limit))
    };
    let headings = |first, own| {
        [first, "State", own, "#At once", "#Rate", "Per tenant", "#Running", "#Held back", ""]
    };
    let body = html! {
        (table(
            &["Queue", "State", "#Workers", "#Slots", "#At once", "#Rate", "Per tenant", "#Bundle", "#Backlog cap", ""],
            unserved.into_iter().map(unserved_row).chain(queues.iter().map(|queue| queue_row(&view, queue, &limits))),
            "No queue has had a task, a worker or a setting yet.",
        ))
        h2 { "Kinds with settings" }
        (table(&headings("Kind", "Also"), rows(Scope::Kind), "No kind is paused or limited. A limited kind holds up no other on its queue."))
        h2 { "Shared limits" }
        (table(&headings("Limit", "Kinds"), rows(Scope::Limit), "None yet. Kinds that call one provider can share its rate."))
    };
    let name = |label| [field("{name}", label, Kind::Text).required()];
    let actions = html! {
        (Form::new("Pause a kind", "Pause a kind", "POST kinds/{name}/pause").explained(OF_A_PAUSE).with(name("Kind")))
        (settings(Form::new("Limit a kind", "Limit a kind", "PATCH kinds/{name}").with(name("Kind")), kind_fields(None)))
        form.actions action="kinds" { input name="name" required placeholder="Open a kind" aria-label="Open a kind by its name"; }
        (settings(Form::new("Add a shared limit", "Add a shared limit", "PATCH limits/{name}").overwriting(None).with(name("Name")), limit_fields(None)))
    };
    Ok(view.page("Queues", actions, live(Some(5), body)))
}

fn rate_cell(per_second: Option<f64>, burst: Option<u32>) -> Markup {
    html! { (maybe(per_second.map(rate))) @if let Some(burst) = burst { ", burst " (burst) } }
}

/// It has tasks, but has never had a worker or a setting.
fn unserved_row(name: &str) -> Vec<Markup> {
    let mut cells = cells![
        html! { a href=(link("tasks", &[("queue", name)])) { (name) } },
        queue_state(name, None, &[]),
        0,
        0
    ];
    cells.extend(std::iter::repeat_n(maybe(None::<u8>), 6));
    cells
}

fn queue_row(view: &View, queue: &Queue, limits: &[Limit]) -> Vec<Markup> {
    let (name, path) = (&queue.name, format!("queues/{}", queue.name));
    let mut fields = limit_forms::limits(
        queue.global_concurrency,
        queue.rate_per_second,
        queue.burst,
        Some(&queue.tenants),
    );
    fields.extend([
        field("worker_concurrency", "Slots of each worker", Kind::Number)
            .value(queue.worker_concurrency)
            .hint("as its code says"),
        field("bundle", "Tasks in one message", Kind::Number)
            .value((!queue.bundle_auto).then_some(queue.bundle))
            .hint("auto"),
        field("max_backlog", "Backlog cap", Kind::Number).value(queue.max_backlog),
        field("shortest_first", "Shortest first", Kind::Check).value(Some(queue.shortest_first)),
        field("announce_dead", "Announce dead tasks", Kind::Check).value(Some(queue.announce_dead)),
    ]);
    let actions = html! { .actions {
        (pause_or_resume(queue.paused_at.is_some(), name, &path, OF_A_PAUSE))
        (settings(Form::new("Change", format!("Change {name}"), format!("PATCH {path}")), fields))
        (tenant_override(name, &path))
            @if queue.workers == 0 {
                (Form::new("Remove", format!("Remove {name}"), format!("DELETE {path}")).dangerous())
            }
        }
    };
    let state = html! {
        (queue_state(name, Some(queue), limits))
        @if queue.shortest_first { " " (badge("shortest first")) }
    };
    cells![
        html! { a href=(link("tasks", &[("queue", name)])) { (name) } },
        state,
        queue.workers,
        number(queue.slots),
        maybe(queue.global_concurrency.map(number)),
        rate_cell(queue.rate_per_second, queue.burst),
        maybe(queue.tenants.describe()),
        queue.bundle_text(),
        maybe(queue.max_backlog.map(number)),
        only_if(view.may_change(), actions),
    ]
}

fn gate_row(view: &View, limit: &Limit) -> Vec<Markup> {
    let is_limit = limit.scope == Scope::Limit;
    let actions =
        html! { .actions { (limit_forms::changes(limit.scope, &limit.name, Some(limit))) } };
    let own = html! {
        @if is_limit { (limit.kinds.join(", ")) }
        @if let Some(state) = &limit.breaker { "breaker " (badge(state)) " " }
        @if limit.dead_holds_key { (badge("dead holds key")) " " }
        @if limit.announce_dead { (badge("announces dead")) " " }
        @if let Some(defaults) = limit.defaults.describe() { (defaults) }
        @if let Some(retention) = limit.describe_retention() { " keeps " (retention) }
    };
    cells![
        if is_limit { limit.name.render() } else { kind_link(&limit.name) },
        limit_state(limit),
        own,
        maybe(limit.global_concurrency.map(number)),
        rate_cell(limit.rate_per_second, limit.burst),
        maybe(limit.tenants.describe()),
        maybe(limit.running.map(number)),
        number(limit.waiting),
        only_if(view.may_change(), actions),
    ]
}
