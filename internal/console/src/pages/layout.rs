//! What surrounds every page, and links that keep a page's query.

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
};
use maud::{DOCTYPE, Markup, html};

use crate::{
    access::Caller,
    assets,
    failure::Failure,
    request::{caller, query_pairs},
    state::Console,
};

/// A link, its label, and the first path segments of the pages below it.
const SECTIONS: [(&str, &str, &[&str]); 11] = [
    ("./", "Overview", &[""]),
    ("tasks", "Tasks", &["tasks"]),
    ("dead", "Dead letters", &["dead", "replays"]),
    ("parked", "Parked", &["parked"]),
    ("queues", "Queues", &["queues", "kinds"]),
    ("tenants", "Tenants", &["tenants"]),
    ("workers", "Workers", &["workers"]),
    ("schedules", "Schedules", &["schedules", "new-schedule", "runs"]),
    ("subscriptions", "Subscriptions", &["subscriptions"]),
    ("erasure", "Erasure", &["erasure"]),
    ("audit", "Audit", &["audit"]),
];

pub(super) type Page = Result<Markup, Failure>;

/// Who looks at which page. All links are relative to the console's root.
pub(crate) struct View {
    prefix: String,
    caller: Option<Caller>,
    pub(super) path: String,
    pub(super) query: Vec<(String, String)>,
}

impl FromRequestParts<Console> for View {
    type Rejection = Failure;

    async fn from_request_parts(head: &mut Parts, console: &Console) -> Result<Self, Failure> {
        Ok(Self::new(console, Some(caller(head)?), &head.uri))
    }
}

pub(super) fn link<V: serde::Serialize>(path: &str, query: &[(&str, V)]) -> String {
    match serde_html_form::to_string(query).unwrap_or_default() {
        query if query.is_empty() => format!("./{path}"),
        query => format!("./{path}?{query}"),
    }
}

impl View {
    pub(crate) fn new(console: &Console, caller: Option<Caller>, uri: &Uri) -> Self {
        let path = uri.path().trim_start_matches('/').to_owned();
        Self { prefix: console.options.prefix.clone(), caller, path, query: query_pairs(uri) }
    }

    pub(super) fn may_change(&self) -> bool {
        self.caller.as_ref().is_some_and(Caller::is_operator)
    }

    pub(super) fn value(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// This page from its start, with these parameters changed or, without a value, left out.
    pub(super) fn link_with(&self, changes: &[(&str, Option<&str>)]) -> String {
        self.link_to(&self.path, changes)
    }

    /// Another page, with this one's parameters so changed.
    pub(super) fn link_to(&self, path: &str, changes: &[(&str, Option<&str>)]) -> String {
        let is_kept =
            |name: &str| name != "after" && changes.iter().all(|(changed, _)| *changed != name);
        let kept = self
            .query
            .iter()
            .filter(|(name, _)| is_kept(name))
            .map(|(name, value)| (name.as_str(), value.as_str()));
        link(
            path,
            &kept
                .chain(changes.iter().filter_map(|(name, value)| Some((*name, (*value)?))))
                .collect::<Vec<_>>(),
        )
    }

    pub(super) fn pager(&self, next: Option<&str>) -> Markup {
        html! {
            nav.pager aria-label="Pages" {
                @if self.value("after").is_some() { a.button href=(self.link_with(&[])) { "First page" } }
                @if next.is_some() { a.button rel="next" href=(self.link_with(&[("after", next)])) { "Next page" } }
            }
        }
    }

    /// Links that switch one parameter. The first choice is its default.
    pub(super) fn switch(&self, name: &str, choices: [(&str, &str); 2]) -> Markup {
        let chosen = self.value(name).unwrap_or(choices[0].0);
        html! {
            nav.switch aria-label=(name) {
                @for (value, label) in choices {
                    a href=(self.link_with(&[(name, Some(value))])) aria-current=[(value == chosen).then_some("true")] { (label) }
                }
            }
        }
    }

    /// `actions` are shown only to operators.
    pub(super) fn page(&self, title: &str, actions: Markup, body: Markup) -> Markup {
        self.frame(
            title,
            html! {
                header.title { h1 { (title) } @if self.may_change() { .actions { (actions) } } }
                (body)
            },
        )
    }

    pub(crate) fn failure(&self, failure: &Failure) -> Markup {
        if let Some((title, form)) = self.refused_filter().filter(|_| failure.code == "invalid") {
            let refusal = html! { p.notice.bad #refusal role="alert" { (failure.message) } };
            return self.page(title, html! {}, html! { (form) (refusal) });
        }
        let title = match failure.code {
            "invalid" => "This address is not valid",
            "database_unavailable" => "PostgreSQL is not available",
            "busy" => "The console is busy",
            "query_timeout" => "That took too long",
            _ => failure.status.canonical_reason().unwrap_or_default(),
        };
        let message = html! { p.notice.bad #failure role="alert" { (failure.message) } };
        let is_passing = failure.status == 503;
        self.frame(
            title,
            super::parts::live(
                is_passing.then_some(5),
                html! {
                    header.title { h1 { (title) } }
                    (message)
                    @if is_passing { p.muted { "No task is lost meanwhile. This page tries again by itself." } }
                },
            ),
        )
    }

    pub(super) fn frame(&self, title: &str, main: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";

                    base href={ (self.prefix) "/" };
                    title { (title) " · Postrider" }
                    // Someone who is refused gets no files either.
                    @if self.caller.is_some() {
                        link rel="icon" href=(assets::link("icon.svg"));
                        @for sheet in ["vendor/uPlot.min.css", "console.css"] { link rel="stylesheet" href=(assets::link(sheet)); }
                        @for script in ["vendor/idiomorph.min.js", "vendor/uPlot.iife.min.js"] { script defer src=(assets::link(script)) {} }
                        @for script in ["forms.js", "live.js", "charts.js"] { script type="module" src=(assets::link(script)) {} }
                    }
                }
                body {
                    @if let Some(caller) = &self.caller { (self.navigation(caller)) }
                    main #main tabindex="-1" {
                        .freshness { p #age {} p.notice.bad #stale role="alert" hidden {} }
                        #news role="status" {}
                        (main)
                    }
                }
            }
        }
    }

    fn navigation(&self, caller: &Caller) -> Markup {
        let section = self.path.split('/').next().unwrap_or_default();
        html! {
            a.skip href={ (self.link_with(&[("after", self.value("after"))])) "#main" } { "Skip to the content" }
            aside {
                a.brand href="./" { img src=(assets::link("icon.svg")) alt=""; "Postrider" }
                form action="find" role="search" aria-label="Find a task" {
                    input type="search" name="text" placeholder="Find an id or a key" aria-label="Find a task by its id or key";
                }
                nav aria-label="Sections" {
                    @for (href, label, below) in SECTIONS {
                        a href=(href) aria-current=[below.contains(&section).then_some("page")] { (label) }
                    }
                }
                footer {
                    @if let Some(name) = &caller.name { p { (name) ", " (if caller.is_operator() { "operator" } else { "viewer" }) } }
                    p { "Times are UTC · " a href="api/v1/openapi.json" { "API" } }
                }
            }
        }
    }
}
