use std::sync::Arc;

use postrider_broker::{Broker, Topology};
use postrider_telemetry::internal::Health;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{
    facilities::Facilities, quarantine::Quarantine, sessions::Sessions, settings::Settings,
};

/// The two steps of a shutdown. A halt implies a drain.
pub(crate) struct Stages {
    /// Start nothing new.
    pub(crate) drain: CancellationToken,
    /// Stop what is running.
    pub(crate) halt: CancellationToken,
}

/// What a worker's queue runners have in common.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) broker: Broker,
    pub(crate) topology: Topology,
    pub(crate) sessions: Sessions,
    pub(crate) health: Health,
    /// The application's, on which handlers run.
    pub(crate) runtime: Handle,
    pub(crate) facilities: Arc<Facilities>,
    pub(crate) stages: Stages,
    pub(crate) quarantine: Quarantine,
}
