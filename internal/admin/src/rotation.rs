//! Which encryption keys stored values need, and encrypting them anew with the current one.

use anyhow::{Result, bail};
use postrider_producer::internal::{Envelope, KEYS_VARIABLE, held_key_ids};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::Row;

use crate::{Admin, Usage, audit::Signature};

/// Each pass gets the rows that moved, were locked or were running during the one before.
const PASSES: u32 = 3;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct KeyUse {
    pub key: String,
    /// Payloads, results, steps, signals, events, errors and log lines.
    pub stored_values: u64,
    pub unfinished_tasks: u64,
    /// Whether this process has the key, and whether it encrypts with it.
    pub is_held: bool,
    pub is_current: bool,
}

impl Admin {
    /// The keys that are held here, and any others that stored values need.
    pub async fn encryption_keys(&mut self) -> Result<Vec<KeyUse>> {
        let census = sqlx::query("select to_json(k)::text from postrider._encryption_keys() k");
        let mut needed: Vec<KeyUse> = self.fetch(census).await?;
        let mut keys = Vec::new();
        for key in held_key_ids().map_err(Usage)? {
            let found =
                needed.extract_if(.., |needed| needed.key == key).next().unwrap_or_default();
            keys.push(KeyUse { key, is_held: true, is_current: keys.is_empty(), ..found });
        }
        keys.extend(needed);
        Ok(keys)
    }

    /// Returns how many values it has encrypted anew. It calls `advance` with those of each batch.
    pub async fn rotate(&mut self, signature: &Signature, advance: impl Fn(u64)) -> Result<u64> {
        let held = held_key_ids().map_err(Usage)?;
        let Some((current, older)) = held.split_first() else {
            bail!(Usage(format!(
                "set {KEYS_VARIABLE}, with the new key first and the old ones after it"
            )));
        };
        self.record_action(signature, "encryption rotate", json!({ "to": current })).await?;
        let mut total = 0;
        for _ in 0..PASSES {
            let (found, replaced) = self.rotate_once(older, &advance).await?;
            total += replaced;
            if found == 0 {
                break;
            }
        }
        Ok(total)
    }

    /// Returns how many envelopes it found, and how many of them it replaced.
    async fn rotate_once(
        &mut self,
        key_ids: &[String],
        advance: &impl Fn(u64),
    ) -> Result<(u64, u64)> {
        let (mut place, mut after) = (1, "(0,0)".to_owned());
        let (mut found, mut replaced) = (0, 0);
        loop {
            let find = sqlx::query("select * from postrider._find_envelopes($1, $2, $3)");
            let rows = self.session.fetch_all(find.bind(place).bind(&after).bind(key_ids)).await?;
            let Some(last) = rows.last() else { return Ok((found, replaced)) };
            (place, after) = (last.try_get::<i32, _>("place")?, last.try_get("row_id")?);

            let (mut row_ids, mut old, mut new) = (Vec::<&str>::new(), Vec::new(), Vec::new());
            for row in &rows {
                let Some(text) = row.try_get::<Option<&str>, _>("envelope")? else { continue };
                let Some(envelope) = Envelope::in_text(text) else { continue };
                // One that fails to authenticate stays, and so does its key in the list.
                let Ok(plain) = envelope.open() else { continue };
                new.push(envelope.seal_alike(&plain).map_err(Usage)?);
                old.push(text);
                row_ids.push(row.try_get("row_id")?);
            }
            if !row_ids.is_empty() {
                found += row_ids.len() as u64;
                let replace = sqlx::query("select postrider._replace_envelopes($1, $2, $3, $4)");
                let replace = replace.bind(place).bind(row_ids).bind(old).bind(new);
                let batch = self.session.fetch_one(replace).await?.try_get::<i64, _>(0)? as u64;
                replaced += batch;
                advance(batch);
            }
        }
    }
}
