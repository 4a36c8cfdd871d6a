//! The shop's task types. A service that only enqueues needs nothing else.

use std::time::Duration;

use postrider_producer::{FollowUp, RetryPolicy, Task};
use serde::{Deserialize, Serialize};

/// Charges an order's card.
#[derive(Deserialize, Serialize)]
pub(crate) struct ChargeOrder {
    pub(crate) order_id: i64,
}

impl Task for ChargeOrder {
    const KIND: &'static str = "payment.charge";
    const QUEUE: &'static str = "payments";
    // Short, so that the demo is. A real shop would keep the default of 25 attempts.
    const RETRY: RetryPolicy =
        RetryPolicy::new().max_attempts(3).backoff_base(Duration::from_millis(500));
    const ON_DEAD: Option<FollowUp> = Some(FollowUp::of::<FlagOrder>());
}

/// Tells the staff of an order whose charge is dead.
#[derive(Deserialize, Serialize)]
pub(crate) struct FlagOrder {
    pub(crate) order_id: i64,
}

impl Task for FlagOrder {
    const KIND: &'static str = "order.flag";
    const QUEUE: &'static str = "orders";
}

/// Closes an order that was not paid in time.
#[derive(Deserialize, Serialize)]
pub(crate) struct CloseOrder {
    pub(crate) order_id: i64,
}

impl Task for CloseOrder {
    const KIND: &'static str = "order.close";
    const QUEUE: &'static str = "orders";
}
