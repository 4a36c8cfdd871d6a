//! The events that come in, and those that go out.

use maud::{Markup, html};
use postrider_admin::{events::Event, subscriptions::Subscription};

use super::{
    form::{Form, Kind, field},
    layout::{Page, View, link},
    parts::{badge, brief, cells, live, maybe, number, only_if, table, when},
};
use crate::request::Database;

const SHOWN_EVENTS: u32 = 20;

pub(super) async fn page(view: View, mut database: Database) -> Page {
    let (subscriptions, events) =
        (database.subscriptions().await?, database.events(SHOWN_EVENTS).await?);
    let body = html! {
        (table(
            &["Subscription", "Topics", "Kind", "#Waiting", "#Received", "#Repeats", "#Parked", "Latest", ""],
            subscriptions.iter().map(|subscription| subscription_row(&view, subscription)),
            "There is no subscription. One turns other services' events into tasks here.",
        ))
        h2 { "Events that this database publishes" }
        (table(
            &["Topic", "State", "Ordering key", "Created", "Error", ""],
            events.iter().map(|event| event_row(&view, event)),
            "None waits, and none has been published lately.",
        ))
    };
    let add = Form::new("Add", "Add a subscription", "PUT subscriptions/{name}")
        .primary()
        .overwriting(None);
    let actions = html! {
        (Form::new("Republish", "Send events again", "POST events/republish").previewing().reporting("Republished", "event")
            .explained("They go to all subscribers. Subscriptions drop those that they have had.")
            .with([
                field("since", "Since", Kind::Text).hint("2h, or a date").required(),
                field("until", "Until", Kind::Text).hint("now"),
                field("topic", "Only the topic", Kind::Text),
            ]))
        (with_settings(add.with([field("{name}", "Name", Kind::Text).required()])))
    };
    Ok(view.page("Subscriptions", actions, live(Some(5), body)))
}

fn with_settings(form: Form) -> Form {
    form.with([
        field("topics", "Topics", Kind::List).hint("order.*, refund.#").required(),
        field("kind", "Kind of its tasks", Kind::Text).required(),
        field("queue", "Queue", Kind::Text).hint("default"),
        field("tenant", "Tenant", Kind::Text),
        field("priority", "Priority", Kind::Number).hint("3; 1 goes first"),
        field("exchange", "Exchange", Kind::Text).hint("postrider.events"),
        field("key_ttl", "Drop repeats for", Kind::Text).hint("7d"),
        field("signal", "Send this signal instead", Kind::Text).hint("none"),
        field("signal_key", "Field with the task's key", Kind::Text).hint("order_id"),
    ])
}

fn subscription_row(
    view: &View,
    Subscription { settings, traffic, .. }: &Subscription,
) -> Vec<Markup> {
    let name = &settings.name;
    let remove =
        Form::new("Remove", format!("Remove {name}"), format!("DELETE subscriptions/{name}"))
            .dangerous();
    let remove = remove.explained(
        "Its queue is deleted, with any events that wait there. Tasks that it has made go on.",
    );
    let remove =
        remove.with([field("?force", "Even if events wait there, and are lost", Kind::Check)]);
    let title = html! {
        a href=(link("tasks", &[("subscription", name)])) { (name) }
        @if let Some(problem) = &traffic.problem { " " (badge("failing")) " " (brief(problem)) }
    };
    cells![
        title,
        html! { code { (brief(&settings.topics.join(" "))) } },
        settings.kind,
        maybe(traffic.waiting.map(number)),
        number(traffic.received),
        number(traffic.duplicates),
        html! { a href="parked" { (number(traffic.parked)) } },
        maybe(traffic.received_at.map(when)),
        only_if(view.may_change(), html! { .actions { (remove) } }),
    ]
}

fn event_row(view: &View, event: &Event) -> Vec<Markup> {
    let discard = Form::new("Discard", "Discard this event", format!("DELETE events/{}", event.id))
        .dangerous();
    let discard =
        discard.explained("It is never published, and those behind it on its ordering key go on.");
    cells![
        brief(&event.topic),
        badge(&event.state),
        maybe(event.ordering_key.as_deref().map(brief)),
        when(event.created_at),
        maybe(event.error.as_deref().map(brief)),
        only_if(view.may_change() && event.state == "stuck", html! { .actions { (discard) } }),
    ]
}
