use sqlx::{Connection, PgConnection, Row, postgres::PgRow};
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    Error, NewTask, Statement,
    record::Record,
    trace::{self, TraceContext},
};

/// One statement carries at most this many tasks, or about this many bytes.
const STATEMENT_TASKS: usize = 10_000;
const STATEMENT_BYTES: usize = 16 << 20;

// PostgreSQL answers only for tasks that it has not written.
const ENQUEUE_ONE: &str = "select holder, replaced, full_queue
    from postrider._enqueue_task($1::text::jsonb)
    where holder is not null or full_queue is not null";
const ENQUEUE_FOR_DRIVER: &str = "select postrider._enqueue_for_driver($1::text::jsonb) as answer";
const ENQUEUE_MANY: &str =
    "select index, holder, replaced, full_queue from postrider._enqueue_tasks($1::text::jsonb)";

/// What an enqueue did.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Enqueued {
    /// The new task's id or, for a duplicate, that of the task that holds the key.
    pub id: Uuid,
    /// Whether another task held the key, so that none was added.
    pub duplicate: bool,
    /// Whether [`NewTask::replace`] overwrote that task.
    pub replaced: bool,
}

impl Enqueued {
    fn fresh(record: &Record) -> Self {
        Self { id: record.id, duplicate: false, replaced: false }
    }

    fn from_json(answer: &str) -> Option<Self> {
        let answer: serde_json::Value = serde_json::from_str(answer).ok()?;
        Some(Self {
            id: answer["id"].as_str()?.parse().ok()?,
            duplicate: answer["duplicate"].as_bool()?,
            replaced: answer["replaced"].as_bool()?,
        })
    }

    fn unwritten(answer: &PgRow) -> Result<Self, Error> {
        if let Some(queue) = answer.try_get("full_queue")? {
            return Err(Error::QueueFull { queue });
        }
        Ok(Self {
            id: answer.try_get("holder")?,
            duplicate: true,
            replaced: answer.try_get("replaced")?,
        })
    }
}

impl NewTask {
    /// Writes the task, with the current trace context. Pass your open transaction.
    pub async fn enqueue(self, connection: &mut PgConnection) -> Result<Enqueued, Error> {
        let mut record = Record::check(self).map_err(Error::Invalid)?;
        record.joins_trace = true;
        let span = trace::span_for_one(&record.settings, record.options.key.as_deref());
        let statement = sqlx::query(ENQUEUE_ONE).bind(record.to_json(&TraceContext::of(&span))?);
        let answers = statement.fetch_all(connection).instrument(span.clone()).await?;
        let enqueued = match answers.first() {
            Some(answer) => Enqueued::unwritten(answer)?,
            None => Enqueued::fresh(&record),
        };
        trace::record_result(&span, enqueued.id, enqueued.duplicate);
        Ok(enqueued)
    }

    /// [`enqueue`](Self::enqueue) for another driver than sqlx. A full queue fails the statement.
    pub fn statement(self) -> Result<Statement<Enqueued>, Error> {
        let mut record = Record::check(self).map_err(Error::Invalid)?;
        record.joins_trace = true;
        let span = trace::span_for_one(&record.settings, record.options.key.as_deref());
        let parameter = record.to_json(&TraceContext::of(&span))?;
        Ok(Statement { sql: ENQUEUE_FOR_DRIVER, parameter, read: Enqueued::from_json })
    }
}

/// Writes many tasks, of any kinds, all or none. The answers are in the order of `tasks`.
///
/// Each task starts a trace of its own, linked to the current one. [`spread`](crate::spread)
/// turns a burst into an even flow.
pub async fn enqueue_many(
    connection: &mut PgConnection,
    tasks: impl IntoIterator<Item = NewTask>,
) -> Result<Vec<Enqueued>, Error> {
    let mut records = check_all(tasks)?;
    let mut answers: Vec<_> = records.iter().map(|(_, record)| Enqueued::fresh(record)).collect();
    // Keys are taken in one order across statements too, so that two callers cannot deadlock.
    // Ordered tasks must stay as they are.
    if records.iter().all(|(_, record)| record.options.ordering_key.is_none()) {
        records.sort_by(|(_, a), (_, b)| a.lock_order().cmp(&b.lock_order()));
    }
    let span = trace::span_for_many(records.len());
    let batches = into_batches(records, &TraceContext::of(&span))?;
    let written = async {
        if batches.len() <= 1 {
            return write(connection, batches, &mut answers).await;
        }
        let mut transaction = connection.begin().await?;
        write(&mut transaction, batches, &mut answers).await?;
        Ok(transaction.commit().await?)
    };
    written.instrument(span).await?;
    Ok(answers)
}

/// Each record comes with its index in `tasks`.
pub(crate) fn check_all(
    tasks: impl IntoIterator<Item = NewTask>,
) -> Result<Vec<(usize, Record)>, Error> {
    let check = |(index, task)| match Record::check(task) {
        Ok(record) => Ok((index, record)),
        Err(problem) => Err(Error::Invalid(format!("the task at index {index}: {problem}"))),
    };
    tasks.into_iter().enumerate().map(check).collect()
}

/// The tasks of one statement.
#[derive(Default)]
pub(crate) struct Batch {
    /// A JSON array that lacks its closing bracket.
    json: String,
    /// The caller's index of each task.
    indexes: Vec<usize>,
}

pub(crate) fn into_batches(
    records: Vec<(usize, Record)>,
    context: &TraceContext,
) -> Result<Vec<Batch>, Error> {
    let (mut batches, mut batch) = (Vec::new(), Batch::default());
    for (index, record) in records {
        if batch.indexes.len() == STATEMENT_TASKS || batch.json.len() >= STATEMENT_BYTES {
            batches.push(std::mem::take(&mut batch));
        }
        batch.json.push(if batch.indexes.is_empty() { '[' } else { ',' });
        batch.json.push_str(&record.to_json(context)?);
        batch.indexes.push(index);
    }
    if !batch.indexes.is_empty() {
        batches.push(batch);
    }
    Ok(batches)
}

/// Overwrites the answers of the tasks that met a duplicate.
pub(crate) async fn write(
    connection: &mut PgConnection,
    batches: Vec<Batch>,
    answers: &mut [Enqueued],
) -> Result<(), Error> {
    for Batch { json, indexes } in batches {
        for row in sqlx::query(ENQUEUE_MANY).bind(json + "]").fetch_all(&mut *connection).await? {
            let duplicate = Enqueued::unwritten(&row)?;
            // SQL counts from 1.
            let index = indexes.get((row.try_get::<i32, _>("index")? - 1) as usize);
            let answer = index.and_then(|index| answers.get_mut(*index));
            *answer.ok_or(sqlx::Error::RowNotFound)? = duplicate;
        }
    }
    Ok(())
}
