//! Messages that no relay or worker could read.

use axum::{Json, extract::State};
use maud::html;
use postrider_admin::parking::ParkedMessage;

use super::{
    form::{Form, Kind, field},
    layout::{Page, View},
    parts::{brief, cells, maybe, number, table, when},
};
use crate::{
    api::parking::list_parked,
    request::{Database, WithPayload},
    state::Console,
};

const TITLE: &str = "Parked messages";
const SHOWN_CHARACTERS: usize = 2000;

pub(super) async fn page(console: State<Console>, view: View, database: Database) -> Page {
    if console.options.broker.is_none() {
        let body = html! { p.empty { "They are in RabbitMQ, and this console has no " code { "AMQP_URL" } "." } };
        return Ok(view.page(TITLE, html! {}, body));
    }
    let Json(parking) = list_parked(console, WithPayload(view.may_change()), database).await?;
    let row = |message: &ParkedMessage| {
        let body = message
            .payload
            .as_ref()
            .map(|body| brief(&body.chars().take(SHOWN_CHARACTERS).collect::<String>()));
        cells![
            maybe(message.parked_at.map(when)),
            message.source(),
            number(message.bytes as u64),
            brief(&message.reason),
            maybe(body)
        ]
    };
    let retry = Form::new("Retry", "Send parked messages back", "POST parking/retry")
        .primary()
        .reporting("Sent back", "message")
        .explained("Those that still cannot be read are parked again.")
        .with([field("subscription", "Only of the subscription", Kind::Text).hint("all")]);
    let body = html! {
        (table(&["Parked", "From", "#Bytes", "Reason", "Body"], parking.items.iter().map(row), "Nothing is parked. A message that cannot be read waits here."))
        @if parking.count > parking.items.len() as u64 { p.muted { "These are the oldest of " (number(parking.count)) "." } }
    };
    Ok(view.page(TITLE, html! { @if parking.count > 0 { (retry) } }, body))
}
