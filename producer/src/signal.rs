use std::fmt;

use postrider_schema::internal::{check_key, check_name, to_checked_json};
use serde::Serialize;
use serde_json::json;
use sqlx::PgConnection;

use crate::{
    Encrypt, Error, Statement, TaskRef,
    encryption::envelope::{ANY_KIND, Part, seal_json},
};

const SIGNAL: &str =
    "select postrider.signal(id, kind, key, name, payload::jsonb, signal_id) as answer
    from jsonb_to_record($1::text::jsonb)
        as sent (id uuid, kind text, key text, name text, payload text, signal_id text)";

/// A message for a workflow. It is kept until the workflow waits for it.
#[derive(Clone)]
#[must_use = "a signal does nothing until it is sent"]
pub struct NewSignal {
    name: String,
    payload: Result<String, String>,
    id: Option<String>,
    encrypt: Encrypt,
}

/// What became of a signal.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use = "there may be no such task"]
#[non_exhaustive]
pub enum Signalled {
    /// The task has it once the transaction commits.
    Sent,
    /// The task has had a signal with this id, so this one was dropped.
    Duplicate,
    /// The task has finished.
    Finished,
    /// There is no such task.
    NotFound,
}

impl NewSignal {
    /// The name has the limits of a kind's, and the payload those of a task's.
    pub fn new(name: impl Into<String>, payload: &(impl Serialize + ?Sized)) -> Self {
        Self {
            name: name.into(),
            payload: to_checked_json("payload", payload),
            id: None,
            encrypt: Encrypt::Nothing,
        }
    }

    /// Makes it safe to send again: a task takes one signal for each id, of up to 512 bytes.
    pub fn id(mut self, id: impl fmt::Display) -> Self {
        self.id = Some(id.to_string());
        self
    }

    /// Encrypts its payload, as an encrypted task requires. [`TaskRef::key`] does so by itself.
    pub fn encrypt(self) -> Self {
        Self { encrypt: Encrypt::Data, ..self }
    }

    /// Writes the signal for a task. Pass your open transaction.
    pub async fn send(
        self,
        connection: &mut PgConnection,
        task: impl Into<TaskRef>,
    ) -> Result<Signalled, Error> {
        let statement = self.statement(task)?;
        let signal = sqlx::query_scalar::<_, String>(SIGNAL).bind(statement.parameter());
        statement.read(&signal.fetch_one(connection).await?)
    }

    /// [`send`](Self::send) for another driver than sqlx.
    pub fn statement(self, task: impl Into<TaskRef>) -> Result<Statement<Signalled>, Error> {
        let TaskRef { id, kind, key, encrypt } = task.into().checked()?;
        check_name("a signal's name", &self.name).map_err(Error::Invalid)?;
        self.id.iter().try_for_each(|id| check_key("a signal's id", id)).map_err(Error::Invalid)?;
        let payload = self.payload.map_err(Error::Invalid)?;
        let kinds = kind.as_deref().unwrap_or(ANY_KIND);
        let payload = seal_json(payload, self.encrypt.max(encrypt), Part::Signal, kinds)
            .map_err(|problem| Error::Invalid(format!("the payload: {problem}")))?;
        let fields = json!({
            "id": id, "kind": kind, "key": key, "name": self.name, "payload": payload,
            "signal_id": self.id,
        });
        Ok(Statement { sql: SIGNAL, parameter: fields.to_string(), read: Signalled::from_sql })
    }
}

impl Signalled {
    fn from_sql(answer: &str) -> Option<Self> {
        match answer {
            "sent" => Some(Self::Sent),
            "duplicate" => Some(Self::Duplicate),
            "finished" => Some(Self::Finished),
            "not_found" => Some(Self::NotFound),
            _ => None,
        }
    }
}

// By hand, to keep the payload out of logs.
impl fmt::Debug for NewSignal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("NewSignal");
        fields.field("name", &self.name).field("id", &self.id).finish_non_exhaustive()
    }
}
