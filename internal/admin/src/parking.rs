//! Messages that no relay or worker could read.

use anyhow::Result;
use chrono::{DateTime, Utc};
use postrider_broker::{Endpoints, Parked};
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::{Admin, audit::Signature};

#[derive(Serialize, ToSchema)]
pub struct ParkedMessage {
    pub parked_at: Option<DateTime<Utc>>,
    pub routing_key: String,
    pub subscription: Option<String>,
    pub reason: String,
    pub bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Parking {
    pub count: u64,
    /// The oldest.
    pub items: Vec<ParkedMessage>,
}

#[derive(Serialize, ToSchema)]
pub struct Retried {
    /// How many were parked.
    pub count: u64,
    pub retried: u64,
}

impl ParkedMessage {
    pub fn source(&self) -> String {
        let of_subscription = self.subscription.as_ref().map(|name| format!("subscription {name}"));
        of_subscription.unwrap_or_else(|| format!("queue {}", self.routing_key))
    }
}

impl Admin {
    /// They stay parked.
    pub async fn parked(
        &mut self,
        broker: &Endpoints,
        limit: u16,
        with_payload: bool,
    ) -> Result<Parking> {
        let inspector = self.inspector(broker).await?;
        let (count, parked) =
            (inspector.parked_count().await?.into(), inspector.parked(limit.into()).await?);
        let read = |Parked { routing_key, subscription, reason, at, body }| ParkedMessage {
            parked_at: at.and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0)),
            routing_key,
            subscription,
            reason,
            bytes: body.len(),
            payload: with_payload.then(|| String::from_utf8_lossy(&body).into_owned()),
        };
        Ok(Parking { count, items: parked.into_iter().map(read).collect() })
    }

    /// Sends them back to their queues: all, or those of one subscription.
    pub async fn retry_parked(
        &mut self,
        broker: &Endpoints,
        subscription: Option<&str>,
        signature: &Signature,
    ) -> Result<Retried> {
        let inspector = self.inspector(broker).await?;
        let count = inspector.parked_count().await?.into();
        let detail = json!({ "messages": count, "subscription": subscription });
        self.record_action(signature, "parking retry", detail).await?;
        let retried = inspector.retry_parked(subscription).await?.into();
        inspector.close().await;
        Ok(Retried { count, retried })
    }
}
