//! Neither type knows of tenants or request ids. Middleware carries those.

use postrider::Task;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub(crate) struct BuildReport {
    pub(crate) region: String,
}

impl Task for BuildReport {
    const KIND: &'static str = "report.build";
    const QUEUE: &'static str = "reports";
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Report {
    pub(crate) cents: i64,
    pub(crate) request_id: String,
}
