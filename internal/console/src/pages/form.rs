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
    name: &'a str,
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
            label.check[kind == Kind::Check].wide[kind == Kind::Json] data-only-if-changed[!is_sent_unchanged] {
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
            }
        }
    }
}

pub(super) struct Form {
    label: &'static str,
    title: String,
    /// A method, and a path below api/v1.
    call: String,
    explanation: &'static str,
    fields: Vec<Markup>,
    /// What it counts in a dry run, which must come first.
    previews: Option<&'static str>,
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
            explanation: "",
            fields: Vec::new(),
            previews: None,
            then: None,
            tone: "",
        }
    }

    pub(super) fn explained(self, explanation: &'static str) -> Self {
        Self { explanation, ..self }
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

    pub(super) fn previewing(self, noun: &'static str) -> Self {
        Self { previews: Some(noun), ..self }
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
        html! {
            form data-call=(self.call) data-previews=[self.previews] data-then=[self.then] data-label=(self.label) {
                @if !self.explanation.is_empty() { p.muted { (self.explanation) } }
                .fields {
                    @for field in &self.fields { (field) }
                    .wide { (field("?reason", "Reason, for the audit trail", Kind::Text)) }
                }
                output {}
                footer {
                    (way_out)
                    button class=(if self.tone == "danger" { "danger solid" } else { "primary" }) {
                        (if self.previews.is_some() { "Preview" } else { self.label })
                    }
                }
            }
        }
    }
}

/// A button that opens the form in a dialog.
impl Render for Form {
    fn render(&self) -> Markup {
        html! {
            button type="button" class=(self.tone) data-opens aria-haspopup="dialog" title=(self.title) { (self.label) }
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
