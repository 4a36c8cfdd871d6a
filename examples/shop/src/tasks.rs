//! The shop's task types. A service that only enqueues needs nothing else.

use std::time::Duration;

use postrider_producer::{FollowUp, RetryPolicy, Task, Uuid};
use serde::{Deserialize, Serialize};

/// The signal that carries a card, for an order that was placed without one.
pub(crate) const CARD_GIVEN: &str = "card";

/// Takes an order from placed to paid, or undoes it.
#[derive(Deserialize, Serialize)]
pub(crate) struct FulfilOrder {
    pub(crate) order_id: i64,
    pub(crate) card: Option<String>,
    pub(crate) pay_within: Duration,
}

impl Task for FulfilOrder {
    const KIND: &'static str = "order.fulfil";
    const QUEUE: &'static str = "payments";
    // Short, so that the demo is. A real shop would keep the default of 25 attempts.
    const RETRY: RetryPolicy =
        RetryPolicy::new().max_attempts(3).backoff_base(Duration::from_millis(500));
    const ON_DEAD: Option<FollowUp> = Some(FollowUp::of::<FlagOrder>());
}

/// Tells the staff of an order whose workflow is dead.
#[derive(Deserialize, Serialize)]
pub(crate) struct FlagOrder {
    pub(crate) order_id: i64,
}

impl Task for FlagOrder {
    const KIND: &'static str = "order.flag";
    const QUEUE: &'static str = "orders";
}

/// Undoes a reservation, and closes the order.
#[derive(Deserialize, Serialize)]
pub(crate) struct ReleaseStock {
    pub(crate) order_id: i64,
}

impl Task for ReleaseStock {
    const KIND: &'static str = "stock.release";
    const QUEUE: &'static str = "orders";
}

/// Undoes the charge that had this idempotency key, if there was one.
#[derive(Deserialize, Serialize)]
pub(crate) struct Refund {
    pub(crate) charge_key: Uuid,
}

impl Task for Refund {
    const KIND: &'static str = "payment.refund";
    const QUEUE: &'static str = "payments";
}
