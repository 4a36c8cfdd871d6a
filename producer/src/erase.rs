use sqlx::{PgConnection, Row};

use crate::{Error, TaskFilter};

const ERASE: &str = "select e.* from jsonb_to_record($1) as given (
        id uuid, kind text, queue text, state text, key text, tenant text, correlation_id text,
        metadata jsonb),
    postrider.erase(
        id => id, kind => kind, queue => queue, state => state, key => key, tenant => tenant,
        correlation_id => correlation_id, metadata => metadata, reason => $2) e";
const MAX_REASON_BYTES: usize = 1000;

/// What [`erase`] has done in the caller's transaction.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Erased {
    /// With their descendants.
    pub tasks: u64,
    /// Those that waited are never published.
    pub events: u64,
    /// If not, relays erase the rest once the transaction has committed.
    pub is_complete: bool,
}

/// Removes all data of the matching tasks, their descendants and their events, and cancels those
/// that are unfinished. Pass your open transaction.
///
/// The filter must name an id, a key, a tenant, a correlation id or metadata. About 5,000 tasks go
/// in this transaction, and relays do the rest. The audit trail keeps the `reason`. Messages in
/// RabbitMQ, other services, logs, traces and backups are out of its reach.
pub async fn erase(
    connection: &mut PgConnection,
    filter: &TaskFilter,
    reason: &str,
) -> Result<Erased, Error> {
    if reason.len() > MAX_REASON_BYTES || reason.contains('\0') {
        return Err(Error::Invalid("a reason has at most 1,000 bytes, and no NUL".to_owned()));
    }
    let erase = sqlx::query(ERASE).bind(filter.for_erasure()?).bind(reason);
    let row = erase.fetch_one(connection).await?;
    Ok(Erased {
        tasks: row.try_get::<i64, _>("tasks")? as u64,
        events: row.try_get::<i64, _>("events")? as u64,
        is_complete: row.try_get("is_complete")?,
    })
}
