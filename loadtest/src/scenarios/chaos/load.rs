//! The bank's producers. They go on through every fault, and remember what was acknowledged.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::Result;
use futures_util::future::try_join_all;
use postrider_producer::{Error, NewTask};
use postrider_testbed::{
    Bed,
    saga::{Saga, SendSignal},
};
use sqlx::PgPool;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::{Options, PATIENCE, cluster::Cluster};
use crate::workloads::{bank::Teller, errand};

const TELLERS: u32 = 4;
const TURNS_PER_SAGA: u64 = 70;
const TURNS_PER_ERRAND: u64 = 70;
/// After this long, nobody knows whether a transaction has committed. Its rows will tell.
const DEADLINE: Duration = Duration::from_secs(20);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub(super) struct Load<'a> {
    cluster: &'a Cluster<'a>,
    bank: &'a Bed,
    options: &'a Options,
    /// Kept outside the database, which a failover could make forget them.
    acknowledged: RefCell<Vec<i64>>,
    refusals: Cell<u64>,
    uses_every_feature: Cell<bool>,
    may_end: Cell<bool>,
}

impl<'a> Load<'a> {
    pub(super) fn new(cluster: &'a Cluster<'a>, bank: &'a Bed, options: &'a Options) -> Self {
        Self {
            cluster,
            bank,
            options,
            acknowledged: RefCell::default(),
            refusals: Cell::new(0),
            uses_every_feature: Cell::new(false),
            may_end: Cell::new(false),
        }
    }

    pub(super) fn transfers(&self) -> u64 {
        self.acknowledged.borrow().len() as u64
    }

    /// How often the library has refused a transfer because its queue was full.
    pub(super) fn refusals(&self) -> u64 {
        self.refusals.get()
    }

    /// Until this is called, producers use only the SQL functions that release 1 has.
    pub(super) fn use_every_feature(&self) {
        self.uses_every_feature.set(true);
    }

    pub(super) fn end_when_enough(&self) {
        self.may_end.set(true);
    }

    pub(super) fn is_done(&self) -> bool {
        self.may_end.get() && self.transfers() >= self.options.tasks
    }

    pub(super) async fn run(&self) -> Result<()> {
        let tellers = try_join_all((0..TELLERS).map(|number| self.order_transfers(number)));
        let sagas = self.now_and_then(TURNS_PER_SAGA, start_saga);
        let errands = self.now_and_then(TURNS_PER_ERRAND, errand::start);
        tokio::try_join!(tellers, sagas, errands).map(drop)
    }

    async fn order_transfers(&self, number: u32) -> Result<()> {
        let pool = self.cluster.pool(self.bank, 1).await?;
        let mut teller = Teller::new(pool, self.options.seed, number);
        let mut turns = interval(Duration::from_secs(TELLERS.into()) / self.options.rate);
        turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut served_at = Instant::now();
        while !self.is_done() {
            turns.tick().await;
            let served = timeout(DEADLINE, teller.serve(self.uses_every_feature.get())).await;
            match served.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(committed) => {
                    self.acknowledged.borrow_mut().extend(committed);
                    served_at = Instant::now();
                }
                Err(error) if served_at.elapsed() > PATIENCE => {
                    return Err(error.context("a producer is stuck"));
                }
                Err(error) => {
                    if let Some(Error::QueueFull { .. }) = error.downcast_ref() {
                        self.refusals.set(self.refusals() + 1);
                    }
                    sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
        Ok(())
    }

    async fn now_and_then(
        &self,
        turns: u64,
        start: impl AsyncFn(&PgPool, i64) -> Result<()>,
    ) -> Result<()> {
        let pool = self.cluster.pool(self.bank, 1).await?;
        for number in (0..).take_while(|_| !self.is_done()) {
            sleep(Duration::from_secs(turns) / self.options.rate).await;
            if self.uses_every_feature.get() {
                let _ = timeout(DEADLINE, start(&pool, number)).await;
            }
        }
        Ok(())
    }

    pub(super) async fn record_acknowledged(&self) -> Result<()> {
        let record = sqlx::query("insert into acknowledged select unnest($1)");
        record.bind(self.acknowledged.take()).execute(&self.bank.pool).await?;
        Ok(())
    }
}

/// A third die and are undone. Half would wait for ever if the wake-up of their signal were lost.
async fn start_saga(pool: &PgPool, number: i64) -> Result<()> {
    let patience = if number % 2 == 0 { Duration::MAX } else { Duration::from_millis(100) };
    let mut tx = pool.begin().await?;
    Saga { number, patience, dies: number % 3 == 0, crash_at: None }.start(&mut tx).await?;
    NewTask::new(&SendSignal(number))
        .delay(Duration::from_millis(number as u64 % 5 * 50))
        .enqueue(&mut tx)
        .await?;
    Ok(tx.commit().await?)
}
