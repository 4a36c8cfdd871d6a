use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use postrider_producer::{Encrypt, internal::held_key_ids};
use postrider_schema::internal::{MAX_DURATION, check_key, check_name};
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use crate::{
    Batching, Error, Queue, TaskError, batch::ErasedBatchHandler, compute::ComputePool,
    declarations::Declarations, facilities::Facilities, handler::ErasedHandler, journal::Journal,
    middleware::Layer, report::Redactor,
};

pub(crate) type Hook = Box<dyn Fn() -> BoxFuture<'static, Result<(), TaskError>> + Send + Sync>;

pub(crate) enum Registered {
    Single(ErasedHandler),
    Batch(ErasedBatchHandler),
}

pub(crate) struct Settings {
    pub(crate) pool: PgPool,
    pub(crate) name: String,
    pub(crate) handlers: HashMap<String, Registered>,
    pub(crate) batch_kinds: Vec<(String, Batching)>,
    pub(crate) encrypted_kinds: BTreeMap<String, Encrypt>,
    pub(crate) queues: BTreeMap<String, Queue>,
    pub(crate) declarations: Declarations,
    pub(crate) lease: Duration,
    pub(crate) grace: Duration,
    /// How long past its timeout a handler may take to wind down.
    pub(crate) timeout_grace: Duration,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) middleware: Vec<Arc<dyn Layer>>,
    pub(crate) compute_threads: usize,
    pub(crate) warm_up: Option<Hook>,
}

impl Settings {
    pub(crate) fn start_facilities(
        &self,
        stopping: CancellationToken,
    ) -> Result<Arc<Facilities>, Error> {
        Ok(Arc::new(Facilities {
            pool: self.pool.clone(),
            compute: ComputePool::start(self.compute_threads).map_err(Error::Thread)?,
            journal: Journal::default(),
            redactor: Arc::clone(&self.redactor),
            stopping,
            middleware: self.middleware.clone(),
            crashes: Default::default(),
        }))
    }

    /// The index of a kind in `batch_kinds`.
    pub(crate) fn batch_kind(&self, kind: &str) -> Option<usize> {
        self.batch_kinds.iter().position(|(known, _)| known == kind)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        held_key_ids()?;
        check_key("the worker's name", &self.name)?;
        self.handlers.keys().try_for_each(|kind| check_name("kind", kind))?;
        self.queues.values().try_for_each(Queue::check)?;
        self.batch_kinds.iter().try_for_each(|(kind, batching)| batching.check(kind))?;
        if self.handlers.is_empty() {
            Err("the worker has no handler".to_owned())
        } else if !(Duration::from_millis(500)..=Duration::from_secs(3600)).contains(&self.lease) {
            Err("the lease must be between 500 ms and 1 h".to_owned())
        } else if !(1..=1024).contains(&self.compute_threads) {
            Err("the compute threads must be between 1 and 1024".to_owned())
        } else if self.grace > MAX_DURATION {
            Err("the shutdown grace must be at most 100 years".to_owned())
        } else {
            Ok(())
        }
    }
}

// By hand, to keep passwords out of logs.
impl fmt::Debug for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Settings");
        fields
            .field("name", &self.name)
            .field("kinds", &self.handlers.keys())
            .field("queues", &self.queues.values());
        fields.finish_non_exhaustive()
    }
}
