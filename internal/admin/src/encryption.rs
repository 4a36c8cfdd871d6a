//! What operators see of encrypted values, and how what they write is encrypted.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use anyhow::Result;
use postrider_producer::{
    Encrypt,
    internal::{Envelope, Part, held_key_ids, placeholder, seal_json, seal_payload, wrap},
};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use sqlx::Row;
use uuid::Uuid;

use crate::{Admin, Usage};

pub(crate) const ENCRYPTION_OF_KIND: &str =
    "select to_json(k)::text from postrider._encryption_of_kind($1) k";

/// In JSON: an encrypted value, or else encrypted text. A report may have cut the text short.
static ENVELOPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"\{"\$encrypted": ?"(postrider1 [^"\\]*)"\}|"(postrider1 [\w.-]+ text [^"\\]*)""#)
        .ok()
});

/// JSON from PostgreSQL as an operator sees it. What is not to be `revealed`, or has no key here,
/// stays an envelope if it is a value, and becomes a short note if it is text.
pub(crate) fn shown(json: &str, revealed: bool) -> Cow<'_, str> {
    let Some(envelopes) = ENVELOPES.as_ref() else { return json.into() };
    envelopes.replace_all(json, |found: &Captures<'_>| {
        let envelope =
            found.get(1).or(found.get(2)).and_then(|text| Envelope::in_text(text.as_str()));
        let plain = envelope.filter(|_| revealed).and_then(|envelope| envelope.open().ok());
        match envelope {
            Some(envelope) if found.get(2).is_some() => {
                Value::from(plain.unwrap_or_else(|| placeholder(envelope.key_id()))).to_string()
            }
            _ => plain
                .filter(|plain| serde_json::from_str::<&RawValue>(plain).is_ok())
                .unwrap_or_else(|| found[0].to_owned()),
        }
    })
}

/// What a kind's defaults say.
#[derive(Clone, Default, Deserialize)]
pub(crate) struct KindEncryption {
    pub(crate) encrypt: Option<Encrypt>,
    pub(crate) on_dead: Option<String>,
}

pub(crate) fn has_keys() -> bool {
    held_key_ids().is_ok_and(|ids| !ids.is_empty())
}

/// The fields of a task's record that decide how it is encrypted.
#[derive(Deserialize)]
struct Wishes {
    kind: String,
    encrypt: Option<Encrypt>,
    on_dead: Option<FollowUp>,
}

#[derive(Deserialize)]
struct FollowUp {
    kind: String,
}

impl Admin {
    /// Encrypts the payload in a task's record, if the record or its kind asks for that. Without a
    /// key it changes nothing, and PostgreSQL refuses the task.
    pub(crate) async fn seal_record<'a>(&mut self, record: &'a str) -> Result<Cow<'a, str>> {
        if !has_keys() {
            return Ok(record.into());
        }
        let Wishes { kind, encrypt, on_dead } = serde_json::from_str(record)?;
        if !self.kinds_encryption.contains_key(&kind) {
            let declared = self.fetch_one(sqlx::query(ENCRYPTION_OF_KIND).bind(&kind)).await?;
            self.kinds_encryption.insert(kind.clone(), declared);
        }
        let declared = self.kinds_encryption.get(&kind).cloned().unwrap_or_default();
        let Some(encrypt) = encrypt.max(declared.encrypt) else { return Ok(record.into()) };
        let follow_up = on_dead.map(|follow_up| follow_up.kind).or(declared.on_dead);

        let mut fields: BTreeMap<&str, Box<RawValue>> = serde_json::from_str(record)?;
        let payload = fields.get("payload").map_or("{}", |payload| payload.get()).to_owned();
        let sealed = seal_payload(payload, encrypt, &kind, follow_up.as_deref()).map_err(Usage)?;
        fields.insert("payload", RawValue::from_string(sealed)?);
        Ok(serde_json::to_string(&fields)?.into())
    }

    /// Encrypts a corrected payload as the one that it replaces was.
    pub(crate) async fn seal_correction(&mut self, task: Uuid, json: &str) -> Result<String> {
        let read =
            sqlx::query("select payload ->> '$encrypted' from postrider.tasks where id = $1");
        let old = self.session.fetch_all(read.bind(task)).await?;
        let old = old.first().map(|row| row.try_get::<Option<&str>, _>(0)).transpose()?.flatten();
        match old.and_then(Envelope::in_text) {
            Some(old) if Envelope::in_json(json).is_none() => {
                Ok(old.seal_alike(json).and_then(|new| wrap(&new)).map_err(for_encrypted_task)?)
            }
            _ => Ok(json.to_owned()),
        }
    }

    /// Encrypts a signal's payload if its task is encrypted. An empty one needs no key.
    pub(crate) async fn seal_signal(&mut self, task: Uuid, json: String) -> Result<String> {
        if ["null", "{}"].contains(&json.as_str()) || Envelope::in_json(&json).is_some() {
            return Ok(json);
        }
        let kind = sqlx::query(
            "select to_json(kind)::text from postrider.tasks t, postrider._encryption_of_kind(kind)
            where t.id = $1 and (encrypt is not null or payload ->> '$encrypted' is not null)",
        );
        let Some(kind) = self.fetch::<String>(kind.bind(task)).await?.pop() else {
            return Ok(json);
        };
        Ok(seal_json(json, Encrypt::Data, Part::Signal, &kind).map_err(for_encrypted_task)?)
    }
}

fn for_encrypted_task(problem: String) -> Usage {
    Usage(format!("the task is encrypted, and so must this payload be: {problem}"))
}
