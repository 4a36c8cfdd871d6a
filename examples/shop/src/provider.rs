//! A pretend payment provider. Like a real one, it lies outside the task's transaction.

use std::time::Duration;

use postrider_producer::Uuid;
use sqlx::PgPool;

/// Its first two charges go through, but their answers are lost.
pub(crate) const FLAKY_CARD: &str = "flaky";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProviderError {
    #[error("503: the card's bank is unavailable")]
    Outage,
    #[error("the provider did not answer in time")]
    Timeout,
    #[error(transparent)]
    Records(#[from] sqlx::Error),
}

pub(crate) struct Provider {
    pub(crate) records: PgPool,
}

impl Provider {
    /// Charges once for each key, and returns the charge's id.
    #[tracing::instrument(name = "POST provider/charges", skip_all, fields(otel.kind = "client"))]
    pub(crate) async fn charge(
        &self,
        card: &str,
        idempotency_key: Uuid,
    ) -> Result<Uuid, ProviderError> {
        tokio::time::sleep(Duration::from_millis(30)).await;
        let call = sqlx::query_as(
            "insert into shop.provider_calls as c
            values ($1, 1, case when $2 not in (select card from shop.provider_outages) then gen_random_uuid() end)
            on conflict (idempotency_key) do update
                set calls = c.calls + 1, charge_id = coalesce(c.charge_id, excluded.charge_id)
            returning calls, charge_id",
        );
        let (calls, charge_id): (i32, Option<Uuid>) =
            call.bind(idempotency_key).bind(card).fetch_one(&self.records).await?;
        if card == FLAKY_CARD && calls <= 2 {
            return Err(ProviderError::Timeout);
        }
        charge_id.ok_or(ProviderError::Outage)
    }

    /// Returns whether there was a charge to take back.
    pub(crate) async fn refund(&self, idempotency_key: Uuid) -> Result<bool, ProviderError> {
        let refund = sqlx::query(
            "update shop.provider_calls set charge_id = null where idempotency_key = $1 and charge_id is not null",
        );
        Ok(refund.bind(idempotency_key).execute(&self.records).await?.rows_affected() == 1)
    }

    pub(crate) async fn begin_outage(&self, card: &str) -> Result<(), sqlx::Error> {
        let begin =
            sqlx::query("insert into shop.provider_outages values ($1) on conflict do nothing");
        begin.bind(card).execute(&self.records).await.map(drop)
    }

    pub(crate) async fn end_outages(&self) -> Result<(), sqlx::Error> {
        sqlx::query("delete from shop.provider_outages").execute(&self.records).await.map(drop)
    }
}
