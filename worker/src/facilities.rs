use std::sync::{Arc, OnceLock};

use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use crate::{
    compute::ComputePool, journal::Journal, middleware::Layer, report::Redactor, workflow::Crashes,
};

/// What handlers reach through their context.
pub(crate) struct Facilities {
    pub(crate) pool: PgPool,
    pub(crate) compute: ComputePool,
    pub(crate) journal: Journal,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) middleware: Vec<Arc<dyn Layer>>,
    pub(crate) stopping: CancellationToken,
    /// Set only by a test.
    pub(crate) crashes: OnceLock<Crashes>,
}
