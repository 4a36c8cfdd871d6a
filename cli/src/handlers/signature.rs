//! Signs requests as Standard Webhooks (standardwebhooks.com) says.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const SHORTEST_SECRET: usize = 24;

pub(super) struct Signer(Vec<Hmac<Sha256>>);

impl Signer {
    /// Takes several secrets, for as long as receivers change over. An error repeats none of them.
    pub(super) fn parse(secrets: &str) -> Result<Self, String> {
        let key = |secret: &str| {
            let bytes =
                BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
            Hmac::new_from_slice(&bytes).ok().filter(|_| bytes.len() >= SHORTEST_SECRET)
        };
        let secrets = secrets.split(',').flat_map(str::split_whitespace);
        match secrets.map(key).collect::<Option<Vec<_>>>() {
            Some(keys) if !keys.is_empty() => Ok(Self(keys)),
            _ => Err(format!(
                "a signing secret is whsec_ and the Base64 of at least {SHORTEST_SECRET} bytes"
            )),
        }
    }

    pub(super) fn headers(
        &self,
        id: &str,
        unix_seconds: i64,
        body: &str,
    ) -> [(&'static str, String); 3] {
        let sign = |key: &Hmac<Sha256>| {
            let signed =
                key.clone().chain_update(format!("{id}.{unix_seconds}.")).chain_update(body);
            format!("v1,{}", BASE64_STANDARD.encode(signed.finalize().into_bytes()))
        };
        [
            ("webhook-id", id.to_owned()),
            ("webhook-timestamp", unix_seconds.to_string()),
            ("webhook-signature", self.0.iter().map(sign).collect::<Vec<_>>().join(" ")),
        ]
    }
}
