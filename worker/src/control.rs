//! A worker's life: start-up, its queue runners and lease side by side, and shutdown.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::join_all;
use postrider_broker::{Broker, Endpoints, Topology};
use postrider_telemetry::internal::{Health, Outage, Server};
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use crate::{
    Error,
    journal::JournalWriter,
    lease::Lease,
    quarantine::Quarantine,
    queue_runner::QueueRunner,
    sessions::Sessions,
    settings::Settings,
    shared::{Shared, Stages},
    warm_up::warm_up,
};

/// After the grace, this long is left to record what was released.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);
const GOODBYE_DEADLINE: Duration = Duration::from_secs(1);

pub(crate) async fn run(
    endpoints: Endpoints,
    settings: Settings,
    handlers: Handle,
    stages: Stages,
) -> Result<(), Error> {
    let health = Health::default();
    let mut starting = Outage::starting(&health, "worker");
    let _server = Server::start(settings.listen, &health).await.map_err(Error::Invalid)?;
    let broker = Broker::new(&endpoints, "postrider worker");
    let facilities = settings.start_facilities(stages.drain.clone())?;
    let start = start(&settings, &broker, &handlers, &health, &mut starting);
    let Some(started) = stages.drain.run_until_cancelled(start).await else {
        return Ok(());
    };
    let (mut lease, topology) = started?;

    let shared = Arc::new(Shared {
        sessions: Sessions::new(&settings.pool),
        settings,
        broker,
        topology,
        health,
        runtime: handlers,
        facilities,
        stages,
        quarantine: Quarantine::default(),
    });
    let Shared { settings, health, broker, facilities, .. } = &*shared;
    let mut journal_writer = JournalWriter::new(&facilities.journal, &settings.pool);
    let queues = settings.queues.values().zip(&lease.vitals.queues);
    let runners: Vec<_> = queues
        .map(|(queue, (_, load))| QueueRunner::new(&shared, queue, load.clone(), lease.watch()))
        .collect();
    starting.end();
    tracing::info!(name = settings.name, queues = ?settings.queues.keys(), "worker started");

    let mut runners = pin!(run_queues(runners, &shared));
    let failure = tokio::select! {
        () = &mut runners => None,
        error = lease.keep(settings, health) => Some(error),
        never = journal_writer.run(Outage::new(health, "task logs")) => match never {},
    };
    if failure.is_some() {
        shared.stages.halt.cancel();
        runners.await;
    }
    // Without its lease, whatever could not be released is rescued at once.
    let _ = timeout(GOODBYE_DEADLINE, async {
        tokio::join!(lease.end(), broker.close(), journal_writer.flush())
    })
    .await;
    tracing::info!("worker stopped");
    failure.map_or(Ok(()), Err)
}

async fn start(
    settings: &Settings,
    broker: &Broker,
    handlers: &Handle,
    health: &Health,
    starting: &mut Outage,
) -> Result<(Lease, Topology), Error> {
    let mut lease = loop {
        match Lease::connect(settings).await {
            Ok(lease) => break lease,
            Err(error) if error.is_misconfiguration() => return Err(error.into()),
            Err(error) => starting.wait_after(error.unreachable_server(), error).await,
        }
    };
    let topology = Topology::new(lease.namespace());
    while let Err(error) = topology.declare(broker).await {
        if error.is_misconfiguration() {
            return Err(Error::Broker(error.to_string()));
        }
        starting.wait_after(error.unreachable_server(), error).await;
    }
    warm_up(settings, handlers, starting).await;
    while let Err(error) = settings.declarations.store(&settings.pool, broker, &topology).await {
        if error.is_misconfiguration() {
            return Err(error.into());
        }
        starting.wait_after(error.unreachable_server(), error).await;
    }
    while let Err(error) = lease.take(settings, health).await {
        if error.is_misconfiguration() || error.is_namespace_change() {
            return Err(error.into());
        }
        starting.wait_after(error.unreachable_server(), error).await;
    }
    Ok((lease, topology))
}

async fn run_queues(runners: Vec<QueueRunner>, Shared { stages, settings, health, .. }: &Shared) {
    let deadline = async {
        stages.drain.cancelled().await;
        health.set_stopping("worker");
        tracing::info!(grace = ?settings.grace, "worker is stopping; running handlers may finish");
        stages.halt.run_until_cancelled(sleep(settings.grace)).await;
        stages.halt.cancel();
        sleep(RELEASE_DEADLINE).await;
        tracing::warn!("PostgreSQL has not heard how some attempts ended; they will count as lost");
    };
    // As tasks of their own, so that a busy queue runner does not keep the others or the lease waiting.
    let runners = join_all(runners.into_iter().map(|runner| tokio::spawn(runner.run())));
    tokio::select! {
        _ = runners => {}
        () = deadline => {}
    }
}
