//! A PostgreSQL primary with its synchronous standby, a broker, and the faults of all three.

use std::{
    cell::{Cell, RefCell},
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail, ensure};
use postrider_testbed::{Bed, Process, Stack, either_server, eventually};
use sqlx::PgPool;
use tokio::time::sleep;

use super::faults::Fault;
use crate::{rig::node::following_pool, workloads::notice};

/// Longer than RabbitMQ takes between two looks at its free space.
const FULL_DISK: Duration = Duration::from_secs(12);

pub(super) struct Cluster<'a> {
    stack: &'a Stack,
    standby_url: String,
    primary: Cell<&'static str>,
    standby: Cell<&'static str>,
    promotions: RefCell<Vec<SystemTime>>,
    /// A failed write can leave RabbitMQ's files unreadable, which shows at some later start.
    may_be_corrupt: Cell<bool>,
}

impl<'a> Cluster<'a> {
    pub(super) fn new(stack: &'a Stack) -> Result<Self> {
        Ok(Self {
            stack,
            standby_url: stack.variable("STANDBY_URL")?,
            primary: Cell::new("postgres"),
            standby: Cell::new("postgres2"),
            promotions: RefCell::default(),
            may_be_corrupt: Cell::new(false),
        })
    }

    /// The URL of the server that starts as the standby.
    pub(super) fn second_url(&self) -> &str {
        &self.standby_url
    }

    /// A database with the schema of this release, or of the one in a folder.
    pub(super) async fn database(&self, release: Option<&Path>) -> Result<Bed> {
        let mut bed = Bed::empty(self.stack.servers()?, None).await?;
        bed.pool = self.pool(&bed, 4).await?;
        let Some(release) = release else { return bed.migrated().await };
        let mut migrate = bed.command(release.join("postrider"));
        let mut migrate = Process::spawn(migrate.arg("migrate"))?.quiet();
        ensure!(migrate.exit().await?.success(), "{}", migrate.log());
        Ok(bed)
    }

    pub(super) async fn pool(&self, bed: &Bed, size: u32) -> Result<PgPool> {
        following_pool(&either_server(&bed.database_url, &self.standby_url)?, size).await
    }

    pub(super) fn promotions(&self) -> Vec<SystemTime> {
        self.promotions.borrow().clone()
    }

    /// Returns once every server is back.
    pub(super) async fn suffer(&self, fault: Fault, beds: [&Bed; 2]) -> Result<()> {
        let (primary, standby) = (self.primary.get(), self.standby.get());
        match fault {
            Fault::RestartPostgres => self.order("stop", primary).await?,
            Fault::CrashPostgres => self.order("crash", primary).await?,
            Fault::Failover => {
                self.order("wipe", primary).await?;
                self.order("promote", standby).await?;
                self.promotions.borrow_mut().push(SystemTime::now());
                self.primary.swap(&self.standby);
            }
            Fault::FillPostgres => self.fill_for_a_while(primary).await?,
            Fault::RestartRabbitMq => self.order("stop", "rabbitmq").await?,
            Fault::CrashRabbitMq => self.order("crash", "rabbitmq").await?,
            Fault::WipeRabbitMq => self.wipe_rabbitmq().await?,
            Fault::FillRabbitMq => {
                self.may_be_corrupt.set(true);
                self.fill_for_a_while("rabbitmq").await?;
                // After a write has failed, it refuses every login until it is restarted.
                self.order("crash", "rabbitmq").await?;
            }
            Fault::PurgeQueues => {
                eventually("the purge", async || purge(beds[0]).await.map(|()| true)).await?
            }
            _ => bail!("{fault:?} is no fault of a server"),
        }
        match self.bring_back(beds).await {
            Err(error) if self.may_be_corrupt.get() => {
                eprintln!("  Wiped RabbitMQ, which did not survive its full disk: {error}");
                self.wipe_rabbitmq().await?;
                self.bring_back(beds).await
            }
            outcome => outcome,
        }
    }

    async fn bring_back(&self, beds: [&Bed; 2]) -> Result<()> {
        self.stack.run(&["up", self.primary.get(), self.standby.get(), "rabbitmq"]).await?;
        eventually("the queues to be declared again", async || has_queues(beds).await).await
    }

    async fn wipe_rabbitmq(&self) -> Result<()> {
        self.may_be_corrupt.set(false);
        self.order("wipe", "rabbitmq").await
    }

    async fn fill_for_a_while(&self, server: &str) -> Result<()> {
        self.order("fill", server).await?;
        sleep(FULL_DISK).await;
        self.order("unfill", server).await
    }

    async fn order(&self, action: &str, server: &str) -> Result<()> {
        self.stack.run(&[action, server]).await.map(drop)
    }
}

async fn purge(bank: &Bed) -> Result<()> {
    let broker = bank.broker().await?;
    broker.purge("queue.default").await?;
    broker.purge("delay.10000").await.map(drop)
}

/// RabbitMQ can leave a queue without a leader if it is killed just after declaring it.
async fn has_queues(beds: [&Bed; 2]) -> Result<bool> {
    for bed in beds {
        let broker = bed.broker().await?;
        for queue in ["delay.100", "queue.default", notice::QUEUE] {
            broker.waiting(queue).await?;
        }
    }
    Ok(true)
}
