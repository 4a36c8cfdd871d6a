use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The most tasks in one ticket.
pub const MAX_BUNDLE: usize = 1000;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 128 << 10;
/// Microseconds from 1970 to the year 9999. PostgreSQL refuses some times outside that.
const MAX_STAMP: i64 = 253_370_764_800_000_000;

/// A task's id, and the dispatch number that a claim must still find on it.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Entry(pub Uuid, pub i64);

/// The message in a work queue. It only points at tasks, which stay in PostgreSQL.
#[derive(Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Ticket {
    v: u32,
    /// The tasks to claim.
    pub tasks: Vec<Entry>,
    /// When it should reach its work queue, by the database's clock, in microseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
    /// The reconciler's stamp, in microseconds since 1970, on a ticket without tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<i64>,
}

impl Ticket {
    /// A ticket for tasks.
    pub fn new(tasks: Vec<Entry>, at: i64) -> Self {
        Self { v: VERSION, tasks, at: Some(at), marker: None }
    }

    /// A ticket that shows how far its queue has been read.
    pub fn marker(stamp: i64) -> Self {
        Self { v: VERSION, tasks: Vec::new(), at: None, marker: Some(stamp) }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        // Numbers and ids always serialise.
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// The reason for a refusal never quotes the message, which may be anyone's.
    pub(crate) fn decode(body: &[u8]) -> Result<Self, &'static str> {
        if body.len() > MAX_BYTES {
            return Err("it is larger than any ticket");
        }
        match serde_json::from_slice::<Self>(body) {
            Err(error) if error.is_data() => Err("it is JSON, but no ticket"),
            Err(_) => Err("it is not JSON"),
            Ok(ticket) if ticket.v != VERSION => Err("its version is unknown"),
            Ok(ticket) if ticket.tasks.len() > MAX_BUNDLE => Err("it has too many tasks"),
            Ok(ticket) if ticket.marker.is_some_and(|stamp| !(0..MAX_STAMP).contains(&stamp)) => {
                Err("its marker is out of range")
            }
            Ok(ticket) => Ok(ticket),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_stable() {
        let stored = br#"{"v":1,"tasks":[["00000000-0000-0000-0000-000000000007",3]],"at":9}"#;
        let ticket = Ticket::new(vec![Entry(Uuid::from_u128(7), 3)], 9);
        assert_eq!(ticket.encode(), stored);
        assert_eq!(Ticket::decode(stored), Ok(ticket));
        assert_eq!(
            Ticket::decode(br#"{"v":1,"tasks":[],"marker":5,"later":0}"#),
            Ok(Ticket::marker(5))
        );
    }

    #[test]
    fn the_largest_bundle_fits() {
        let ticket = Ticket::new(vec![Entry(Uuid::max(), i64::MAX); MAX_BUNDLE], i64::MAX);
        assert_eq!(Ticket::decode(&ticket.encode()), Ok(ticket));
    }

    #[test]
    fn garbage_is_refused_with_a_reason() {
        let crowded = Ticket::new(vec![Entry(Uuid::nil(), 1); MAX_BUNDLE + 1], 0).encode();
        for (body, reason) in [
            (&b"\xff\0"[..], "not JSON"),
            (br#"{"tasks":"secret"}"#, "no ticket"),
            (br#"{"v":2,"tasks":[]}"#, "version"),
            (br#"{"v":1,"tasks":[],"marker":-1}"#, "marker"),
            (&crowded, "too many"),
            (&[b' '; MAX_BYTES + 1], "larger"),
        ] {
            assert!(Ticket::decode(body).unwrap_err().contains(reason), "{reason}");
        }
    }
}
