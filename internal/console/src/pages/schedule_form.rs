//! Creating and editing a schedule, with its next instants shown as you type.

use axum::Extension;
use chrono::{DateTime, Utc};
use maud::{Markup, html};
use postrider_admin::schedule_input::ScheduleInput;
use postrider_timetable::Timetable;
use serde_json::json;

use super::{
    form::{Form, Kind, field},
    layout::{Page, View},
};
use crate::{
    access::Caller,
    api::schedules::{COMING_INSTANTS, TimingQuery},
    failure::Failure,
    request::{Database, Name, Params},
};

pub(super) async fn new(view: View, Extension(caller): Extension<Caller>) -> Page {
    caller.expect_operator("a change")?;
    let form = Form::new("Create", "Create a schedule", "POST schedules").with([field(
        "name",
        "Name",
        Kind::Text,
    )
    .required()]);
    Ok(page(&view, "New schedule", form, &ScheduleInput::default(), "schedules"))
}

pub(super) async fn edit(
    view: View,
    Extension(caller): Extension<Caller>,
    Name(name): Name,
    mut database: Database,
) -> Page {
    caller.expect_operator("a change")?;
    let version = database.version_of("schedule", &name).await?;
    let (schedule, path) =
        (database.schedule_with_payload(&name).await?, format!("schedules/{name}"));
    let form = Form::new("Save", format!("Edit {name}"), format!("PUT {path}"))
        .overwriting(version)
        .explained("An edit causes no backdated run.");
    Ok(page(&view, &format!("Edit {name}"), form, &schedule.settings, &path))
}

fn page(view: &View, title: &str, form: Form, old: &ScheduleInput, back: &str) -> Markup {
    let text = |name, label, value: &Option<String>, hint| {
        field(name, label, Kind::Text).value(value.as_ref()).hint(hint)
    };
    let choice = |name, label, value: &Option<String>, choices| {
        field(name, label, Kind::Choice(choices)).value(value.as_ref())
    };
    let timing = html! {
        fieldset.fields.wide data-shows="instants" {
            legend { "When" }
            (field("cron", "Expression", Kind::Text).value(Some(&old.cron)).hint("30 2 * * *, or @every 90s").required())
            (text("tz", "Time zone", &old.tz, "UTC"))
            (field("except", "Except on", Kind::List).value(Some(old.except.join(", "))).hint("*-12-25, 2027-04-02"))
            (choice("dialect", "Dialect of weekday numbers", &old.dialect, &["", "quartz", "spring"]).hint("not needed"))
            .wide #instants aria-live="polite" {}
        }
    };
    // A comma in a parameter cannot be told from those between them.
    let parameters = match old.parameters.iter().any(|parameter| parameter.contains(',')) {
        true => field("parameters", "Or one for each parameter", Kind::Json)
            .value(Some(json!(old.parameters))),
        false => field("parameters", "Or one for each parameter", Kind::List)
            .value(Some(old.parameters.join(", ")))
            .hint("eur, usd"),
    };
    let rest = html! {
        fieldset.fields.wide {
            legend { "What" }
            (field("kind", "Kind", Kind::Text).value(Some(&old.kind)).required())
            (text("queue", "Queue", &old.queue, "default"))
            (text("tenant", "Tenant", &old.tenant, ""))
            (field("priority", "Priority", Kind::Number).value(old.priority).hint("3; 1 goes first"))
            (field("max_attempts", "Most attempts", Kind::Number).value(old.max_attempts).hint("25"))
            (text("timeout", "Timeout", &old.timeout, "5m"))
            (field("payload", "Payload", Kind::Json).value(old.payload.as_ref()).hint("{}"))
        }
        fieldset.fields.wide {
            legend { "Shards" }
            (field("shards", "Tasks in each run", Kind::Number).value(old.shards).hint("1"))
            (parameters)
            (text("then", "Then, the kind", &old.then, ""))
            (text("then_queue", "In the queue", &old.then_queue, "that of the shards"))
            (field("every_worker", "Or one on every worker", Kind::Check).value(Some(old.every_worker)))
        }
        fieldset.fields.wide {
            legend { "Policies" }
            (choice("overlap", "If an earlier run has not ended", &old.overlap, &["allow", "skip", "wait", "replace"]))
            (choice("misfire", "For missed instants, run", &old.misfire, &["once", "skip", "all"]))
            (text("misfire_grace", "Missed after", &old.misfire_grace, "5s"))
            (field("misfire_cap", "Most runs made up for", Kind::Number).value(old.misfire_cap).hint("100"))
        }
    };
    let form = form
        .with([timing, rest])
        .then("schedules/{name}")
        .inline(html! { a.button href=(back) { "Back" } });
    view.page(title, html! {}, html! { .card { (form) } })
}

/// A fragment of the form. Half an expression is no failure.
pub(super) async fn instants(query: Result<Params<TimingQuery>, Failure>) -> Markup {
    let Ok(Params(query)) = query else {
        return html! { p.muted { "The next instants show here as you type." } };
    };
    match query.timetable() {
        Ok(timetable) => {
            html! { @if let Some(first) = timetable.next_after(Utc::now()) { p.muted { "Next:" } (coming(&timetable, first)) } }
        }
        Err(failure) => html! { p.notice.bad { (failure.message) } },
    }
}

pub(super) fn coming(timetable: &Timetable, first: DateTime<Utc>) -> Markup {
    let instants = std::iter::once(first).chain(timetable.after(first)).take(COMING_INSTANTS);
    html! { ol.instants { @for instant in instants { li { (timetable.local(instant)) } } } }
}
