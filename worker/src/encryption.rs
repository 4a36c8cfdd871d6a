//! Opens what an attempt reads, and encrypts what it writes.

use std::borrow::Cow;

use postrider_producer::{
    Encrypt,
    internal::{Envelope, Part, Unopened, held_key_ids, open_json, seal_json, seal_text},
};

use crate::{
    attempt::Attempt,
    report::{Outcome, Report},
};

/// What the worker's log and its traces have in place of encrypted text.
pub(crate) const WITHHELD: &str = "(encrypted)";
const MISSING_KEY: &str = "missing_key";
const UNDECRYPTABLE: &str = "undecryptable";

/// The more of what a task's type and its sender ask for.
pub(crate) fn level_for(of_type: Encrypt, payload: &str) -> Encrypt {
    Envelope::in_json(payload).map_or(of_type, |envelope| of_type.max(envelope.encrypt()))
}

/// `what` is such as "the payload". `_missing_keys` reads the key's id from the end of the error.
fn unopened(what: &str, error: Unopened) -> Report {
    match error {
        Unopened::MissingKey(_) => Report::because(
            Outcome::Unreadable,
            MISSING_KEY,
            format!("for {what}, the worker {error}"),
        ),
        Unopened::Unauthentic(_) => {
            Report::because(Outcome::Dead, UNDECRYPTABLE, format!("{what} {error}"))
        }
    }
}

/// JSON that has been stored as one of these `parts`, and for this `kind` if one is given.
pub(crate) fn open<'a>(
    what: &str,
    json: &'a str,
    parts: &[Part],
    kind: Option<&str>,
) -> Result<Cow<'a, str>, Report> {
    open_json(json, parts, kind).map_err(|error| unopened(what, error))
}

/// Another task's error.
pub(crate) fn open_error(what: &str, error: &str) -> Result<String, Report> {
    match Envelope::in_text(error).map(|envelope| envelope.open_as(&[Part::Text], None)) {
        Some(Ok(plain)) => Ok(plain),
        Some(Err(missing @ Unopened::MissingKey(_))) => Err(unopened(what, missing)),
        // A plain error may only look like an envelope.
        _ => Ok(error.to_owned()),
    }
}

impl Attempt {
    /// A plain payload of an encrypted kind needs a key too, for what its handler will write.
    pub(crate) fn open_payload<'a>(&self, payload: &'a str) -> Result<Cow<'a, str>, Report> {
        let plain = open("the payload", payload, &[Part::Payload, Part::Event], Some(&self.kind))?;
        let is_unopened = self.encrypt != Encrypt::Nothing && matches!(plain, Cow::Borrowed(_));
        if is_unopened && held_key_ids().unwrap_or_default().is_empty() {
            let problem = "the kind is encrypted, and the worker has no key";
            return Err(Report::because(Outcome::Unreadable, MISSING_KEY, problem));
        }
        Ok(plain)
    }

    pub(crate) fn seal(&self, what: &str, part: Part, json: String) -> Result<String, Report> {
        seal_json(json, self.encrypt, part, &self.kind).map_err(|problem| {
            Report::because(Outcome::Dead, "invalid_result", format!("{what}: {problem}"))
        })
    }

    pub(crate) fn encrypts_errors(&self) -> bool {
        self.encrypt == Encrypt::DataAndErrors
    }

    /// For an error or a log line that has been cleaned.
    pub(crate) fn seal_text(&self, text: String) -> String {
        if !self.encrypts_errors() {
            return text;
        }
        seal_text(&text, &self.kind).unwrap_or_else(|_| WITHHELD.to_owned())
    }

    /// Errors about reading a task have nothing of its data, and operators must be able to act on them.
    pub(crate) fn seal_error(&self, report: Report) -> Report {
        if report.outcome == Outcome::Unreadable || report.code.as_deref() == Some(UNDECRYPTABLE) {
            return report;
        }
        Report { error: report.error.map(|error| self.seal_text(error)), ..report }
    }
}
