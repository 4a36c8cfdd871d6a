//! Stretches of time on one axis: a task's attempts, or a workflow's steps.

use chrono::{DateTime, Utc};
use maud::{Markup, html};
use postrider_admin::format::span;

use super::parts::exactly;

/// In percent of the axis, so that the shortest stretch can be seen.
const NARROWEST: f64 = 0.4;

/// Its class gives its colour.
pub(super) type Stretch<'a> = (&'a str, DateTime<Utc>, DateTime<Utc>);

pub(super) struct Lane<'a> {
    pub(super) name: String,
    pub(super) stretches: Vec<Stretch<'a>>,
    pub(super) remark: String,
}

/// None without lanes.
pub(super) fn chart(lanes: &[Lane<'_>], legend: &str) -> Option<Markup> {
    let stretches = || lanes.iter().flat_map(|lane| &lane.stretches);
    let start = stretches().map(|(_, from, _)| *from).min()?;
    let end = stretches().map(|(.., to)| *to).max()?;
    let position = |time: DateTime<Utc>| {
        (time - start).as_seconds_f64() / (end - start).as_seconds_f64().max(1e-6)
            * (100.0 - NARROWEST)
    };
    Some(html! {
        .card.timeline {
            @for lane in lanes {
                bdi { (lane.name) }
                svg aria-hidden="true" {
                    @for &(class, from, to) in &lane.stretches {
                        rect class=(class) x=(format!("{:.2}%", position(from))) width=(format!("{:.2}%", (position(to) - position(from)).max(NARROWEST))) height="100%" {}
                    }
                }
                span.muted { (lane.remark) }
            }
            .axis.muted { (exactly(start)) span { (legend) } span { "+" (span(start, end)) } }
        }
    })
}
