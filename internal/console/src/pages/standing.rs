//! Whether the tasks of a queue, a kind or a limit can start. Every page says it in the same words.

use std::collections::BTreeSet;

use maud::{Markup, html};
use postrider_admin::{
    limits::{Limit, Scope},
    queues::Queue,
};

use super::parts::{badge, when};

/// From the kind's own limit, and from those that it shares.
pub(super) fn restraints_on(kind: &str, limits: &[Limit]) -> BTreeSet<&'static str> {
    let applies = |limit: &&Limit| limit.kinds.iter().any(|named| named == kind);
    limits.iter().filter(applies).filter_map(Limit::restraint).collect()
}

pub(super) fn limit_state(limit: &Limit) -> Markup {
    html! {
        (badge(limit.restraint().unwrap_or("active")))
        @if let Some(since) = limit.paused_at { " " (when(since)) }
        @else if let Some(until) = limit.held_until { " ends " (when(until)) }
    }
}

/// A queue is unknown until it has had a worker or a setting.
pub(super) fn queue_state(name: &str, queue: Option<&Queue>, limits: &[Limit]) -> Markup {
    let own = limits.iter().find(|limit| limit.scope == Scope::Queue && limit.name == name);
    let has_worker = queue.is_some_and(|queue| queue.workers > 0);
    html! {
        @if let Some(since) = queue.and_then(|queue| queue.paused_at) { (badge("paused")) " " (when(since)) " " }
        @else if let Some(limit) = own.filter(|limit| limit.restraint().is_some()) { (limit_state(limit)) " " }
        @else if has_worker { (badge("active")) }
        @if !has_worker { (badge("no worker")) }
        @if queue.is_some_and(|queue| queue.full) { " " (badge("full")) }
    }
}
