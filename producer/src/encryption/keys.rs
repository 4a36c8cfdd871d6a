use std::{
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};

use crate::Error;

/// The variable that a process takes its keys from, unless it installs some.
pub const KEYS_VARIABLE: &str = "POSTRIDER_ENCRYPTION_KEYS";
const MAX_ID_BYTES: usize = 64;
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A process's keys, or what is wrong with its variable.
type Held = Result<Option<Arc<Keys>>, String>;

static HELD: LazyLock<RwLock<Held>> = LazyLock::new(|| RwLock::new(from_environment()));

/// Encryption keys of 32 bytes, each with an id. The first encrypts, and all decrypt.
///
/// A process reads them from `POSTRIDER_ENCRYPTION_KEYS`, as `ID:BASE64[,ID:BASE64…]`. To take them
/// from a key service instead, [`install`](Self::install) them.
///
/// ```
/// # let (current, previous) = ([2; 32], [1; 32]);
/// postrider_producer::Keys::new("2027", &current)?.and("2026", &previous)?.install();
/// # Ok::<(), postrider_producer::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "keys do nothing until they are installed"]
pub struct Keys {
    current: Key,
    others: Vec<Key>,
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) id: String,
    pub(super) cipher: XChaCha20Poly1305,
}

impl Key {
    /// Its messages repeat neither argument, since a mistake may have put the secret in the id.
    fn new(id: &str, secret: &[u8]) -> Result<Self, String> {
        if !is_key_id(id) {
            return Err(format!("its id must be 1 to {MAX_ID_BYTES} letters, digits or _ . -"));
        }
        let cipher = XChaCha20Poly1305::new_from_slice(secret)
            .map_err(|_| format!("it has {} bytes, and must have 32", secret.len()))?;
        Ok(Self { id: id.to_owned(), cipher })
    }

    fn parse(entry: &str) -> Result<Self, String> {
        let (id, secret) = entry.split_once(':').ok_or("it must read ID:BASE64")?;
        let secret = BASE64.decode(secret.trim()).map_err(|_| "its secret is not base64")?;
        Self::new(id.trim(), &secret)
    }
}

pub(super) fn is_key_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

impl Keys {
    /// With the key that encrypts. An id has 1 to 64 letters, digits or `_ . -`, and is stored
    /// with all that its key encrypts.
    pub fn new(id: &str, secret: &[u8]) -> Result<Self, Error> {
        Self::of([Key::new(id, secret)]).map_err(Error::Invalid)
    }

    /// Adds a key that only decrypts.
    pub fn and(self, id: &str, secret: &[u8]) -> Result<Self, Error> {
        let known = [self.current].into_iter().chain(self.others).map(Ok);
        Self::of(known.chain([Key::new(id, secret)])).map_err(Error::Invalid)
    }

    /// Makes these the keys of this process. Call it again at any time to rotate them.
    pub fn install(self) {
        *HELD.write().unwrap_or_else(PoisonError::into_inner) = Ok(Some(Arc::new(self)));
    }

    fn of(entries: impl IntoIterator<Item = Result<Key, String>>) -> Result<Self, String> {
        let mut keys: Vec<Key> = Vec::new();
        for (number, entry) in (1..).zip(entries) {
            let key = entry.map_err(|problem| format!("encryption key {number}: {problem}"))?;
            if keys.iter().any(|earlier| earlier.id == key.id) {
                return Err(format!("encryption key {number}: an earlier one has the same id"));
            }
            keys.push(key);
        }
        let mut keys = keys.into_iter();
        let current = keys.next().ok_or("there is no encryption key in the list")?;
        Ok(Self { current, others: keys.collect() })
    }

    pub(super) fn current(&self) -> &Key {
        &self.current
    }

    pub(super) fn named(&self, id: &str) -> Option<&Key> {
        self.all().find(|key| key.id == id)
    }

    fn all(&self) -> impl Iterator<Item = &Key> {
        [&self.current].into_iter().chain(&self.others)
    }
}

/// Reads `ID:BASE64[,ID:BASE64…]`.
impl FromStr for Keys {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let entries = list.trim_start_matches('\u{FEFF}').split([',', '\n']).map(str::trim);
        Self::of(entries.filter(|entry| !entry.is_empty()).map(Key::parse)).map_err(Error::Invalid)
    }
}

// By hand, to keep the secrets out of logs.
impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.all().map(|key| &key.id)).finish()
    }
}

fn from_environment() -> Held {
    let list = std::env::var_os(KEYS_VARIABLE).unwrap_or_default();
    match list.to_string_lossy().trim() {
        "" => Ok(None),
        list => match list.parse() {
            Ok(keys) => Ok(Some(Arc::new(keys))),
            Err(problem) => Err(format!("{KEYS_VARIABLE}: {problem}")),
        },
    }
}

pub(super) fn held() -> Held {
    HELD.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// The ids of this process's keys, the one that encrypts first. Fails if its variable is malformed.
pub fn held_key_ids() -> Result<Vec<String>, String> {
    Ok(held()?.iter().flat_map(|keys| keys.all()).map(|key| key.id.clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0MTI=";

    #[test]
    fn a_list_is_read_as_people_save_it() {
        let unpadded = SECRET.trim_end_matches('=');
        let list = format!("\u{FEFF} new : {SECRET},\r\nold:{unpadded}\r\n,");
        assert_eq!(format!("{:?}", list.parse::<Keys>().unwrap()), r#"["new", "old"]"#);
    }

    #[test]
    fn a_malformed_list_is_refused_without_a_word_of_it() {
        for (list, cause) in [
            (SECRET.to_owned(), "key 1: it must read ID:BASE64"),
            (format!("{SECRET}:new"), "key 1: its"),
            (format!("a:{SECRET},b:{}", &SECRET[..24]), "key 2: it has 18 bytes"),
            (format!("a:{SECRET}!"), "not base64"),
            (format!("a:{SECRET},a:{SECRET}"), "the same id"),
            (",".to_owned(), "no encryption key"),
        ] {
            let error = list.parse::<Keys>().unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains(&SECRET[..8]), "{error}");
        }
    }
}
