//! The overview's findings and figures. They take seconds among a million tasks, so all who look
//! share one reading, and nobody waits long for the next.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use postrider_admin::{doctor::Finding, limits::Limit, status::Status};
use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};

use crate::{database::Connections, failure::Failure, options::Options};

pub(crate) const WINDOW: Duration = Duration::from_mins(1);
const WAIT: Duration = Duration::from_millis(400);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Looking must not add much to the load of a database in trouble.
const PAUSE_PER_READING: u32 = 5;
/// An older one would mislead.
const LIFETIME: Duration = Duration::from_mins(2);

pub(crate) struct Snapshot {
    pub(crate) taken_at: DateTime<Utc>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) status: Vec<Status>,
    pub(crate) limits: Vec<Limit>,
}

struct Reading {
    result: Result<Arc<Snapshot>, Failure>,
    ended: Instant,
    pause: Duration,
}

#[derive(Clone, Default)]
pub(crate) struct Snapshots {
    latest: watch::Sender<Option<Reading>>,
    reader: Arc<Mutex<()>>,
}

impl Snapshots {
    /// None while the first is being taken.
    pub(crate) async fn latest(
        &self,
        options: &Arc<Options>,
        connections: &Connections,
    ) -> Result<Option<Arc<Snapshot>>, Failure> {
        let mut latest = self.latest.subscribe();
        let is_due = latest
            .borrow_and_update()
            .as_ref()
            .is_none_or(|reading| reading.ended.elapsed() > reading.pause);
        if is_due {
            if let Ok(turn) = Arc::clone(&self.reader).try_lock_owned() {
                let (options, connections) = (Arc::clone(options), connections.clone());
                let sender = self.latest.clone();
                tokio::spawn(async move {
                    let began = Instant::now();
                    let result = Self::take(&options, &connections).await.map(Arc::new);
                    let pause =
                        (began.elapsed() * PAUSE_PER_READING).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    sender.send_replace(Some(Reading { result, ended: Instant::now(), pause }));
                    drop(turn);
                });
            }
            let _ = timeout(WAIT, latest.changed()).await;
        }
        let latest = latest.borrow();
        latest
            .as_ref()
            .filter(|reading| reading.ended.elapsed() < LIFETIME)
            .map(|reading| reading.result.clone())
            .transpose()
    }

    async fn take(options: &Options, connections: &Connections) -> Result<Snapshot, Failure> {
        let (mut database, taken_at) = (connections.for_reading().await?, Utc::now());
        let findings = database.examine(options.broker.as_ref(), &options.patience).await?;
        Ok(Snapshot {
            taken_at,
            findings,
            status: database.status(WINDOW).await?,
            limits: database.limits().await?,
        })
    }
}
