//! Who is asking, and what they may do.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::http::{HeaderMap, StatusCode};
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use postrider_admin::values;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::failure::Failure;

const SHORTEST_SECRET: usize = 16;
/// Failures are counted in a table of fixed size, so that they cannot use up memory.
const TALLIES: usize = 4096;
const FREE_FAILURES: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_mins(1);
const MEMORY: Duration = Duration::from_mins(15);

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Role {
    Viewer,
    Operator,
}

#[derive(Clone)]
pub(crate) struct Caller {
    /// None on a console without users.
    pub(crate) name: Option<String>,
    role: Role,
}

impl Caller {
    pub(crate) const LOCAL: Self = Self { name: None, role: Role::Operator };

    pub(crate) fn is_operator(&self) -> bool {
        self.role == Role::Operator
    }

    /// `what` is such as "a change".
    pub(crate) fn expect_operator(&self, what: &str) -> Result<(), Failure> {
        let refusal = || {
            Failure::new(
                StatusCode::FORBIDDEN,
                "forbidden",
                format!("{what} needs the operator role"),
            )
        };
        self.is_operator().then_some(()).ok_or_else(refusal)
    }
}

#[derive(Clone, Copy)]
struct Tally {
    failures: u32,
    last_at: Instant,
    /// The latest wrong guesses. A tab with an old secret repeats one, which tells it nothing new.
    guesses: [u64; 4],
}

impl Tally {
    /// From 1 s, doubling with each failure.
    fn wait(self) -> Duration {
        let doublings = self.failures.checked_sub(FREE_FAILURES);
        let wait = doublings
            .map_or(Duration::ZERO, |doublings| Duration::from_secs(1 << doublings.min(6)));
        wait.min(LONGEST_WAIT).saturating_sub(self.last_at.elapsed())
    }
}

pub struct Users {
    /// Digests have one length, so comparing them tells nothing of a secret's.
    by_digest: Vec<([u8; 32], Caller)>,
    tallies: Mutex<Vec<Option<Tally>>>,
    hasher: RandomState,
}

fn digest(name: &str, secret: &str) -> [u8; 32] {
    Sha256::digest(format!("{name}:{secret}")).into()
}

/// No message repeats a part of the line, since any part may be the secret.
fn user(line: &str) -> Result<Vec<([u8; 32], Caller)>, String> {
    let [name, role, secret] = line.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err("write NAME:ROLE:SECRET".to_owned());
    };
    let name = values::remark(name).map_err(|_| "a name is 1 to 512 bytes of text")?;
    let role = values::choice(role).map_err(|_| "a role is viewer or operator")?;
    if secret.chars().count() < SHORTEST_SECRET {
        return Err(format!("a secret has at least {SHORTEST_SECRET} characters"));
    }
    // What looks like a comment may be part of a secret that is in use, so both readings work.
    let uncommented = secret
        .match_indices('#')
        .map(|(index, _)| &secret[..index])
        .find(|start| start.ends_with([' ', '\t']))
        .map(str::trim_end);
    let readings = [Some(secret), uncommented].into_iter().flatten();
    let readings = readings.filter(|secret| secret.chars().count() >= SHORTEST_SECRET);
    Ok(readings
        .map(|secret| (digest(&name, secret), Caller { name: Some(name.clone()), role }))
        .collect())
}

impl Users {
    pub fn parse(text: &str) -> Result<Self, String> {
        let lines = (1..)
            .zip(text.lines().map(str::trim))
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let mut by_digest: Vec<([u8; 32], Caller)> = Vec::new();
        for (number, line) in lines {
            for (digest, caller) in
                user(line).map_err(|problem| format!("line {number}: {problem}"))?
            {
                if by_digest
                    .iter()
                    .any(|(known, other)| *known == digest && other.role != caller.role)
                {
                    return Err(format!(
                        "line {number}: an earlier line gives this name and secret another role"
                    ));
                }
                by_digest.push((digest, caller));
            }
        }
        if by_digest.is_empty() {
            return Err("it names no user".to_owned());
        }
        Ok(Self { by_digest, tallies: Mutex::new(vec![None; TALLIES]), hasher: RandomState::new() })
    }

    pub(crate) fn identify(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Caller, Failure> {
        let refusal = || {
            Failure::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "sign in with your name and secret",
            )
        };
        let Authorization::<Basic>(given) = headers.typed_get().ok_or_else(refusal)?;
        let mut tallies = self.tallies.lock().unwrap_or_else(PoisonError::into_inner);
        // Unknown names share a tally, so that one client cannot fill the table.
        let name = Some(given.username()).filter(|name| {
            self.by_digest.iter().any(|(_, user)| user.name.as_deref() == Some(name))
        });
        let tally = &mut tallies[self.hasher.hash_one((peer, name)) as usize % TALLIES];
        tally.take_if(|tally| tally.last_at.elapsed() > MEMORY);
        let given = digest(given.username(), given.password());
        let guess = self.hasher.hash_one(given);
        if tally.is_some_and(|tally| tally.guesses.contains(&guess)) {
            return Err(refusal());
        }
        // Even with the right secret, or guessing would not be slowed at all.
        if let Some(wait) = tally.map(Tally::wait).filter(|wait| !wait.is_zero()) {
            return Err(Failure::too_many_failures(wait.as_secs() + 1));
        }

        let matches = self.by_digest.iter().filter(|(known, _)| known.ct_eq(&given).into());
        // It looks at all of them, wherever the match is.
        matches.collect::<Vec<_>>().pop().map(|(_, caller)| caller.clone()).ok_or_else(|| {
            let failures = tally.map_or(1, |tally| tally.failures.saturating_add(1));
            let [first, second, third, _] = tally.map(|tally| tally.guesses).unwrap_or_default();
            *tally = Some(Tally {
                failures,
                last_at: Instant::now(),
                guesses: [guess, first, second, third],
            });
            if failures >= FREE_FAILURES {
                tracing::warn!(%peer, failures, "repeated failures to sign in");
            }
            refusal()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "0123456789abcdef";

    fn is_operator(users: &Users, secret: &str) -> Option<bool> {
        let mut headers = HeaderMap::new();
        headers.typed_insert(Authorization::basic("ivan", secret));
        users.identify(&headers, [127, 0, 0, 1].into()).ok().map(|caller| caller.is_operator())
    }

    #[test]
    fn a_secret_works_with_and_without_what_looks_like_a_comment() {
        let users = Users::parse(&format!("ivan:operator:{SECRET} # on call")).unwrap();
        assert_eq!(is_operator(&users, SECRET), Some(true));
        assert_eq!(is_operator(&users, &format!("{SECRET} # on call")), Some(true));
        assert_eq!(is_operator(&users, &format!("{SECRET} #")), None);
    }

    #[test]
    fn a_name_may_have_two_secrets_but_a_secret_only_one_role() {
        let users =
            Users::parse(&format!("ivan:operator:{SECRET}\nivan:viewer:{SECRET}2")).unwrap();
        assert_eq!(is_operator(&users, SECRET), Some(true));
        assert_eq!(is_operator(&users, &format!("{SECRET}2")), Some(false));
        let refusal = Users::parse(&format!("ivan:viewer:{SECRET}\nivan:operator:{SECRET}")).err();
        assert!(refusal.unwrap().starts_with("line 2: an earlier line"));
    }
}
