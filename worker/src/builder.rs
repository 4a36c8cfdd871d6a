use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use postrider_broker::Endpoints;
use postrider_producer::{Encrypt, Task};
use postrider_telemetry::internal::process_name;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::PgPool;

use crate::{
    BatchHandler, Batching, Error, Handler, Middleware, Queue, Schedule, Subscription, TaskError,
    Worker, batch,
    compute::cores,
    declarations::Declarations,
    handler::erase,
    middleware::WithState,
    redact_credentials,
    settings::{Registered, Settings},
};

/// A worker's handlers and settings.
#[must_use]
pub struct WorkerBuilder<S> {
    amqp_url: String,
    state: Arc<S>,
    settings: Settings,
    problem: Option<String>,
}

impl Worker {
    /// Task transactions take their connections from `pool`. Beside it, with the same options, the
    /// worker opens one connection for its lease, up to eight for its queues, and one if handlers log.
    /// New connections follow [`PgPool::set_connect_options`], which is the way to renew a password.
    /// `amqp_url` may list the nodes of a cluster, with commas between.
    pub fn builder<S: Send + Sync + 'static>(
        pool: PgPool,
        amqp_url: impl Into<String>,
        state: S,
    ) -> WorkerBuilder<S> {
        WorkerBuilder::new(pool, amqp_url.into(), state)
    }
}

impl<S: Send + Sync + 'static> WorkerBuilder<S> {
    fn new(pool: PgPool, amqp_url: String, state: S) -> Self {
        let settings = Settings {
            pool,
            name: process_name(),
            handlers: HashMap::new(),
            batch_kinds: Vec::new(),
            encrypted_kinds: BTreeMap::new(),
            queues: BTreeMap::new(),
            declarations: Declarations::default(),
            lease: Duration::from_secs(15),
            grace: Duration::from_secs(25),
            timeout_grace: Duration::ZERO,
            listen: None,
            redactor: Arc::new(redact_credentials),
            compute_threads: cores().min(1024),
            warm_up: None,
            middleware: Vec::new(),
        };
        Self { amqp_url, state: Arc::new(state), settings, problem: None }
    }

    /// Runs tasks of the handler's payload type, and consumes that type's queue.
    ///
    /// What the handler returns in `Ok` is stored as the task's result, within the payload's
    /// limits.
    pub fn handle<T, R, H>(mut self, handler: H) -> Self
    where
        T: Task,
        R: Serialize + 'static,
        H: for<'a> Handler<'a, T, S, R>,
    {
        self.add_type::<T>();
        self.handle_kind(T::QUEUE, T::KIND, handler)
    }

    /// Like [`handle`](Self::handle), for a queue and a kind that are known only at run time.
    pub fn handle_kind<T, R, H>(self, queue: &str, kind: &str, handler: H) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        R: Serialize + 'static,
        H: for<'a> Handler<'a, T, S, R>,
    {
        let handler = erase(handler, Arc::clone(&self.state));
        self.register(queue, kind, Registered::Single(handler))
    }

    /// Runs tasks of the handler's payload type several at a time, in one slot and one transaction.
    /// See [`BatchContext`](crate::BatchContext).
    pub fn handle_batch<T, H>(mut self, batching: Batching, handler: H) -> Self
    where
        T: Task,
        H: for<'a> BatchHandler<'a, T, S>,
    {
        self.add_type::<T>();
        self.settings.batch_kinds.push((T::KIND.to_owned(), batching));
        let handler = batch::erase(handler, Arc::clone(&self.state));
        self.register(T::QUEUE, T::KIND, Registered::Batch(handler))
    }

    fn add_type<T: Task>(&mut self) {
        self.settings.declarations.add_type::<T>();
        if T::ENCRYPT != Encrypt::Nothing {
            self.settings.encrypted_kinds.insert(T::KIND.to_owned(), T::ENCRYPT);
        }
    }

    fn register(mut self, queue: &str, kind: &str, handler: Registered) -> Self {
        if self.settings.handlers.insert(kind.to_owned(), handler).is_some() {
            self.problem.get_or_insert(format!("the kind {kind:?} has two handlers"));
        }
        self.settings.declarations.add_kind(kind, queue);
        self.settings.queues.entry(queue.to_owned()).or_insert_with(|| Queue::new(queue));
        self
    }

    /// Adds behaviour to all handlers. The first that is added is the outermost.
    pub fn middleware(mut self, middleware: impl Middleware<S>) -> Self {
        self.settings
            .middleware
            .push(Arc::new(WithState { middleware, state: Arc::clone(&self.state) }));
        self
    }

    /// Stores the queue, retry policy, timeout, priority and follow-up of each handler's type when the
    /// worker starts. Enqueues from SQL, the command and the API then get those by default.
    ///
    /// Each version takes effect once, so a worker that restarts undoes no operator's change.
    pub fn declare_kinds(mut self) -> Self {
        self.settings.declarations.stores_kinds = true;
        self
    }

    /// Sets a queue's concurrency and prefetch, or adds a queue that no handler's type names.
    pub fn queue(mut self, queue: Queue) -> Self {
        self.settings.queues.insert(queue.name.clone(), queue);
        self
    }

    /// Stores a schedule when the worker starts. It stays until an operator removes it.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.problem = self.problem.or(self.settings.declarations.add_schedule(schedule).err());
        self
    }

    /// Stores a subscription when the worker starts. It stays until an operator removes it.
    pub fn subscribe(mut self, subscription: Subscription) -> Self {
        self.problem =
            self.problem.or(self.settings.declarations.add_subscription(subscription).err());
        self
    }

    /// The name on this worker's attempts; the host and process id by default.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// How long the worker may be silent before its tasks go to others; 15 s by default.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long running handlers get after a shutdown; 25 s by default. Those still running then
    /// are stopped, and their tasks start elsewhere, uncharged.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.grace = grace;
        self
    }

    /// Lets handlers run this long past their timeout, for those that stop by themselves.
    #[doc(hidden)]
    pub fn timeout_grace(mut self, grace: Duration) -> Self {
        self.settings.timeout_grace = grace;
        self
    }

    /// Serves `/metrics`, `/healthz` and `/readyz` at this address.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.settings.listen = Some(address);
        self
    }

    /// Rewrites error text before it is stored, logged or traced, in place of
    /// [`redact_credentials`].
    pub fn redactor(mut self, redactor: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.settings.redactor = Arc::new(redactor);
        self
    }

    /// The threads for [`TaskContext::compute`](crate::TaskContext::compute). The default is one
    /// for each core that the process may use, by its container's quota.
    pub fn compute_threads(mut self, threads: usize) -> Self {
        self.settings.compute_threads = threads;
        self
    }

    /// Runs before the worker takes a task or reports ready, to fill a cache, say. It is repeated
    /// until it succeeds within 5 minutes.
    pub fn warm_up<F>(mut self, hook: impl Fn(Arc<S>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), TaskError>> + Send + 'static,
    {
        let shared = Arc::new((hook, Arc::clone(&self.state)));
        self.settings.warm_up = Some(Box::new(move || {
            let shared = Arc::clone(&shared);
            Box::pin(async move { (shared.0)(Arc::clone(&shared.1)).await })
        }));
        self
    }

    /// Checks the handlers and settings. It connects to nothing yet.
    pub fn build(self) -> Result<Worker, Error> {
        let endpoints =
            Endpoints::parse(&self.amqp_url).map_err(|error| Error::Invalid(error.to_string()));
        Ok(Worker { settings: self.into_settings()?, endpoints: endpoints? })
    }

    pub(crate) fn into_settings(self) -> Result<Settings, Error> {
        if let Some(problem) = self.problem {
            return Err(Error::Invalid(problem));
        }
        self.settings.check().map_err(Error::Invalid)?;
        Ok(self.settings)
    }
}

// By hand, to keep passwords out of logs.
impl<S> fmt::Debug for WorkerBuilder<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("WorkerBuilder")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
