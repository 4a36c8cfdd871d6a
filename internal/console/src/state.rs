//! What all requests share.

use std::sync::Arc;

use crate::{
    database::Connections,
    failure::Failure,
    options::Options,
    snapshot::{Snapshot, Snapshots},
};

#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) options: Arc<Options>,
    pub(crate) connections: Connections,
    snapshots: Snapshots,
}

impl Console {
    pub(crate) fn new(options: Options) -> Self {
        let options = Arc::new(options);
        let connections = Connections::new(Arc::clone(&options));
        Self { options, connections, snapshots: Snapshots::default() }
    }

    /// None while the first is being taken.
    pub(crate) async fn snapshot(&self) -> Result<Option<Arc<Snapshot>>, Failure> {
        self.snapshots.latest(&self.options, &self.connections).await
    }
}
