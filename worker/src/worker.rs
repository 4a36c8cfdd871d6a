use std::{io, pin::pin, thread};

use postrider_broker::Endpoints;
use tokio::{runtime, sync::oneshot};
use tokio_util::sync::CancellationToken;
use tracing::{Dispatch, dispatcher};

use crate::{Error, control, settings::Settings, shared::Stages};

/// Consumes queues and runs their tasks.
#[derive(Debug)]
pub struct Worker {
    pub(crate) endpoints: Endpoints,
    pub(crate) settings: Settings,
}

impl Worker {
    /// Runs until `shutdown` completes and handlers have had their grace, waiting out any outage
    /// of either server. Handlers are spawned on the calling Tokio runtime.
    ///
    /// Dropping this future stops the worker without a grace.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        let handlers = runtime::Handle::try_current()
            .map_err(|error| Error::Thread(io::Error::other(error)))?;
        let halt = CancellationToken::new();
        let drain = halt.child_token();
        let stages = Stages { drain: drain.clone(), halt: halt.clone() };
        let _halt_on_drop = halt.drop_guard();

        // Leases, timeouts and acks get a thread that no handler can block.
        let (sender, stopped) = oneshot::channel();
        let logs = dispatcher::get_default(Dispatch::clone);
        let control = move || {
            let _logs = dispatcher::set_default(&logs);
            let result =
                runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Thread);
            let _ = sender.send(result.and_then(|runtime| {
                runtime.block_on(control::run(self.endpoints, self.settings, handlers, stages))
            }));
        };
        thread::Builder::new()
            .name("postrider-worker".to_owned())
            .spawn(control)
            .map_err(Error::Thread)?;

        let mut stopped =
            pin!(async { stopped.await.map_err(|error| Error::Thread(io::Error::other(error)))? });
        tokio::select! {
            result = &mut stopped => return result,
            () = async { shutdown.await; } => drain.cancel(),
        }
        stopped.await
    }
}
