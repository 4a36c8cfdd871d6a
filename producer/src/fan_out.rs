use sqlx::{Connection, PgConnection};
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    Error, NewTask,
    enqueue::{check_all, into_batches, write},
    record::{Record, Shard},
    trace::{self, TraceContext},
};

const MAX_SHARDS: usize = 100_000;

/// Writes up to 100,000 tasks as the shards of one run, and returns the run's id.
///
/// The final task, `then`, is enqueued once every shard has succeeded or had nothing to do. If a
/// shard is dead, replay it. If a shard is cancelled or expires, the final task never runs.
/// Its `delay` and `expires_in` count from when it is enqueued. If it expires, it is dead.
///
/// None of the tasks may have a key, since a duplicate would belong to another run.
pub async fn fan_out(
    connection: &mut PgConnection,
    shards: impl IntoIterator<Item = NewTask>,
    then: NewTask,
) -> Result<Uuid, Error> {
    let mut records = check_all(shards.into_iter().take(MAX_SHARDS + 1))?;
    let then = Record::check(then)
        .map_err(|problem| Error::Invalid(format!("the task that follows: {problem}")))?;
    if records.len() > MAX_SHARDS {
        return Err(Error::Invalid(format!("a fan-out has at most {MAX_SHARDS} shards")));
    } else if then.options.key.is_some()
        || records.iter().any(|(_, record)| record.options.key.is_some())
    {
        return Err(Error::Invalid("the tasks of a fan-out cannot have keys".to_owned()));
    }
    let (run, total) = (Uuid::now_v7(), records.len());
    for (number, record) in &mut records {
        record.shard = Some(Shard { run_id: run, number: *number, total });
    }
    let ids: Vec<_> = records.iter().map(|(_, record)| record.id).collect();

    let span = trace::span_for_many(total);
    let context = TraceContext::of(&span);
    let written = async {
        let mut transaction = connection.begin().await?;
        write(&mut transaction, into_batches(records, &context)?, &mut []).await?;
        sqlx::query("select postrider._open_fan_out($1, $2, $3::text::jsonb)")
            .bind(run)
            .bind(ids)
            .bind(then.to_json(&context)?)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(run)
    };
    written.instrument(span).await
}
