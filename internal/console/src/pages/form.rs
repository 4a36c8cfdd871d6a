//! Forms that call the API. `forms.js` reads these attributes, and builds the request.

use maud::{Markup, Render, html};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Number,
    Decimal,
    /// Values with commas between.
    List,
    Json,
    Check,
    Choice(&'static [&'static str]),
}

pub(super) struct Field<'a> {
    /// `guards.rate` nests in the body, `{name}` goes in the path, and `?force` in the query.
    pub(super) name: &'a str,
    label: &'a str,
    kind: Kind,
    value: String,
    hint: &'a str,
    is_required: bool,
    is_sent_unchanged: bool,
}

pub(super) fn field<'a>(name: &'a str, label: &'a str, kind: Kind) -> Field<'a> {
    Field {
        name,
        label,
        kind,
        value: String::new(),
        hint: "",
        is_required: false,
        is_sent_unchanged: true,
    }
}

impl<'a> Field<'a> {
    pub(super) fn value(self, value: Option<impl ToString>) -> Self {
        Self { value: value.map(|value| value.to_string()).unwrap_or_default(), ..self }
    }

    /// An example, or what an empty field means.
    pub(super) fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    pub(super) fn only_if_changed(self) -> Self {
        Self { is_sent_unchanged: false, ..self }
    }

    pub(super) fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

impl Render for Field<'_> {
    fn render(&self) -> Markup {
        let Self { name, label, kind, ref value, hint, is_required, is_sent_unchanged } = *self;
        let (input_type, data_type) = match kind {
            Kind::Number | Kind::Decimal => ("number", "number"),
            Kind::List => ("text", "list"),
            _ => ("text", "text"),
        };
        html! {
            .field.wide[kind == Kind::Json] data-only-if-changed[!is_sent_unchanged] { label.check[kind == Kind::Check] {
                span { (label) }
                @match kind {
                    Kind::Check => input type="checkbox" name=(name) data-type="check" checked[value == "true"];,
                    Kind::Json => textarea name=(name) data-type="json" rows="4" required[is_required] spellcheck="false" placeholder=(hint) { (value) },
                    Kind::Choice(choices) => select name=(name) data-type="text" {
                        @for choice in choices { option value=(choice) selected[choice.eq_ignore_ascii_case(value)] { (if choice.is_empty() { hint } else { choice }) } }
                    },
                    _ => input type=(input_type) name=(name) data-type=(data_type) value=(value) placeholder=(hint)
                        step=[(kind == Kind::Decimal).then_some("any")] required[is_required] autocomplete="off" autocapitalize="off" spellcheck="false";,
                }
            } }
        }
    }
}

pub(super) struct Form {
    label: &'static str,
    title: String,
    /// A method, and a path below api/v1.
    call: String,
    explanation: String,
    fields: Vec<Markup>,
    /// Whether a dry run must come first.
    previews: bool,
    /// For a change to many things: how to say that it was done, and what they are.
    report: Option<(&'static str, &'static str)>,
    /// What its buttons say, if the verb alone would mislead.
    button: Option<&'static str>,
    /// The version that it may overwrite, or empty if there must be none.
    overwrites: Option<String>,
    /// The page to go on to, with `{field}` from the answer.
    then: Option<&'static str>,
    tone: &'static str,
}

impl Form {
    pub(super) fn new(
        label: &'static str,
        title: impl Into<String>,
        call: impl Into<String>,
    ) -> Self {
        let (title, call) = (title.into(), call.into());
        Self {
            label,
            title,
            call,
            explanation: String::new(),
            fields: Vec::new(),
            previews: false,
            report: None,
            button: None,
            overwrites: None,
            then: None,
            tone: "",
        }
    }

    pub(super) fn explained(self, explanation: impl Into<String>) -> Self {
        Self { explanation: explanation.into(), ..self }
    }

    pub(super) fn with<T: Render>(mut self, fields: impl IntoIterator<Item = T>) -> Self {
        self.fields.extend(fields.into_iter().map(|field| field.render()));
        self
    }

    pub(super) fn fixed(self, name: &str, value: &Value) -> Self {
        self.with([
            html! { input type="hidden" name=(name) data-type="json" value=(value.to_string()); },
        ])
    }

    pub(super) fn previewing(self) -> Self {
        Self { previews: true, ..self }
    }

    /// Such as "Discarded" and "task".
    pub(super) fn reporting(self, done: &'static str, noun: &'static str) -> Self {
        Self { report: Some((done, noun)), ..self }
    }

    pub(super) fn labelled(self, button: &'static str) -> Self {
        Self { button: Some(button), ..self }
    }

    /// It is refused if someone has made or changed the thing since this `version` was read.
    pub(super) fn overwriting(self, version: Option<String>) -> Self {
        Self { overwrites: Some(version.unwrap_or_default()), ..self }
    }

    pub(super) fn then(self, page: &'static str) -> Self {
        Self { then: Some(page), ..self }
    }

    pub(super) fn primary(self) -> Self {
        Self { tone: "primary", ..self }
    }

    pub(super) fn dangerous(self) -> Self {
        Self { tone: "danger", ..self }
    }

    /// The form itself, with `way_out` beside its button.
    pub(super) fn inline(&self, way_out: Markup) -> Markup {
        let (is_dangerous, button) = (self.tone == "danger", self.button.unwrap_or(self.label));
        html! {
            form novalidate data-call=(self.call) data-previews[self.previews] data-then=[self.then] data-label=(self.label) data-title=(self.title)
                data-done=[self.report.map(|(done, _)| done)] data-counts=[self.report.map(|(_, noun)| noun)] data-overwrites=[&self.overwrites] {
                @if !self.explanation.is_empty() { p.muted { (self.explanation) } }
                .fields {
                    @for field in &self.fields { (field) }
                    .wide { (field("?reason", "Reason, for the audit trail", Kind::Text)) }
                }
                output {}
                footer {
                    (way_out)
                    @if self.previews || is_dangerous {
                        button type="button" class=(if is_dangerous { "danger solid" } else { "primary" }) data-confirms hidden[self.previews] { (button) }
                    }
                    @if self.previews { button { "Preview" } } @else if !is_dangerous { button.primary { (button) } }
                }
            }
        }
    }
}

/// A button that opens the form in a dialog.
impl Render for Form {
    fn render(&self) -> Markup {
        html! {
            button type="button" class=(self.tone) data-opens aria-haspopup="dialog" title=(self.title) { (self.button.unwrap_or(self.label)) }
            dialog aria-label=(self.title) {
                h2 { (self.title) }
                (self.inline(html! { button type="button" data-closes { "Close" } }))
            }
        }
    }
}

/// The one of the two that changes something. `path` is such as `queues/mail`.
pub(super) fn pause_or_resume(
    is_paused: bool,
    name: &str,
    path: &str,
    of_a_pause: &'static str,
) -> Form {
    match is_paused {
        true => Form::new("Resume", format!("Resume {name}"), format!("POST {path}/resume")),
        false => Form::new("Pause", format!("Pause {name}"), format!("POST {path}/pause"))
            .explained(of_a_pause),
    }
}
