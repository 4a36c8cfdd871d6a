//! Small pieces that many pages show.

use chrono::{DateTime, Utc};
use maud::{Markup, Render, html};
use postrider_admin::format::{instant, seconds};
use postrider_admin::{error_line::useful_line, search::SHORT_ID_DIGITS};
use uuid::Uuid;

const BRIEF_CHARACTERS: usize = 160;

/// A table's row, from anything that can be shown.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$(maud::Render::render(&$cell)),*] };
}
pub(super) use cells;

/// A heading that starts with # is that of numbers. A phone shows each row as a card.
pub(super) fn table(
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<Markup>>,
    if_empty: impl Render,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    let columns = || {
        headings.iter().map(|heading| (heading.trim_start_matches('#'), heading.starts_with('#')))
    };
    html! {
        @if rows.peek().is_none() {
            p.empty { (if_empty) }
        } @else {
            .table { table {
                thead { tr { @for (heading, is_number) in columns() { th.number[is_number] scope="col" {
                    @if heading.is_empty() { span.unseen { "Actions" } } @else { (heading) }
                } } } }
                tbody { @for row in rows {
                    tr { @for (cell, (heading, is_number)) in row.iter().zip(columns()) {
                        td.number[is_number] data-label=(heading) { div { (cell) } }
                    } }
                } }
            } }
        }
    }
}

/// The part of a page that is fetched anew every so many seconds.
pub(super) fn live(seconds: Option<u32>, body: Markup) -> Markup {
    html! { #live data-every=[seconds] { (body) } }
}

/// The same, for figures that were counted before the request.
pub(super) fn live_since(counted_at: DateTime<Utc>, seconds: u32, body: Markup) -> Markup {
    html! { #live data-every=(seconds) data-age=((Utc::now() - counted_at).num_seconds()) { (body) } }
}

/// Those that have a value.
pub(super) fn facts<const N: usize>(facts: [(&str, Option<Markup>); N]) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}

pub(super) fn figure(name: &str, value: impl Render, is_bad: bool) -> Markup {
    html! { .alarming[is_bad] { dt { (name) } dd { (value) } } }
}

pub(super) fn badge(state: &str) -> Markup {
    let tone = match state {
        "succeeded" | "finished" | "working" | "active" | "published" | "closed" => "good",
        "dead" | "failed" | "halted" | "stuck" | "silent" | "lost" | "open" | "full"
        | "failing" | "breaker open" | "no worker" => "bad",
        "retried" | "paused" | "stopped" | "drained" | "blocked" | "recovering" | "held"
        | "overdue" | "throttled" | "at its limit" => "warn",
        "running" => "busy",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (state) } }
}

/// With commas between thousands.
pub(super) fn number(number: impl Into<u64>) -> String {
    indicatif::HumanCount(number.into()).to_string()
}

pub(super) fn maybe(value: Option<impl Render>) -> Markup {
    value.map_or(html! { span.muted.none { "–" } }, |value| value.render())
}

pub(super) fn only_if(is_shown: bool, markup: Markup) -> Markup {
    if is_shown {
        markup
    } else {
        html! {}
    }
}

/// As seen from now.
pub(super) fn when(time: DateTime<Utc>) -> Markup {
    let text = match (Utc::now() - time).as_seconds_f64() {
        -1.0..1.0 => "just now".to_owned(),
        ago @ 1.0.. => format!("{} ago", seconds(ago).replace(".0s", "s")),
        ahead => format!("in {}", seconds(-ahead)),
    };
    html! { time datetime=(instant(time)) title=(instant(time)) { (text) } }
}

pub(super) fn exactly(time: DateTime<Utc>) -> Markup {
    html! { time datetime=(instant(time)) title=(instant(time)) { (time.format("%F %T").to_string()) } }
}

pub(super) fn period((start, end): (DateTime<Utc>, DateTime<Utc>)) -> Markup {
    html! { (exactly(start)) " to " (exactly(end)) }
}

/// A text's most useful line. If there is more, a click shows all of it.
pub(super) fn brief(text: &str) -> Markup {
    let line: String = useful_line(text).chars().take(BRIEF_CHARACTERS).collect();
    html! {
        @if line == text.trim() { bdi.brief { (line) } }
        @else { details { summary { bdi { (line) "…" } } pre tabindex="0" { (text) } } }
    }
}

pub(super) fn kind_link(kind: &str) -> Markup {
    html! { a href={ "kinds/" (kind) } { (kind) } }
}

/// Ids of one time begin alike, so this shows the end.
pub(super) fn id_link(section: &str, id: Uuid) -> Markup {
    let text = id.to_string();
    html! { a.id href={ (section) "/" (text) } title=(text) { "…" (text[text.len() - SHORT_ID_DIGITS..]) } }
}

pub(super) fn trace_link(url: &Option<String>, trace_id: &Option<String>) -> Option<Markup> {
    let link =
        url.as_ref().map(|url| html! { a href=(url) rel="noreferrer" { "Trace in Jaeger" } });
    link.or(trace_id.as_ref().map(|id| html! { code { (id) } }))
}

pub(super) fn share(done: u64, total: u64) -> Markup {
    html! { span.share { progress value=(done) max=(total.max(1)) aria-hidden="true" {} (number(done)) " of " (number(total)) } }
}
