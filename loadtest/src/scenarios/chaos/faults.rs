//! The relays and workers of two services, and the seeded schedule of what befalls them and their
//! servers.

use std::time::Duration;

use Fault::*;
use anyhow::{Result, bail};
use fastrand::Rng;
use postrider_testbed::{Bed, Mode, Process, Proxy, Signal, eventually};
use tokio::time::sleep;

use crate::{
    rig::servers::{Rig, node_command},
    workloads::notice,
};

const RELAY: &str = "relay --sweep 1s --republish-after-loss 1h";
const BANK_WORKER: &str = "worker --lease 3s --audit --subscribe";
const SUBSCRIBER_WORKER: &str = "worker --lease 3s --subscribe";
/// Two for each database.
const RELAYS: usize = 4;
/// Three for the bank, and one for the other service.
const WORKERS: usize = 4;
/// Longer than a lease and the rescuer's tick.
const SILENCE: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    StopWorker,
    FreezeWorker,
    KillRelay,
    FreezeRelay,
    CutConnections,
    SlowNetwork,
    SilenceDatabase,
    SilenceBroker,
    RestartPostgres,
    CrashPostgres,
    RestartRabbitMq,
    CrashRabbitMq,
    WipeRabbitMq,
    PurgeQueues,
}

const PROCESS_FAULTS: [Fault; 9] = [
    KillWorker,
    StopWorker,
    FreezeWorker,
    KillRelay,
    FreezeRelay,
    CutConnections,
    SlowNetwork,
    SilenceDatabase,
    SilenceBroker,
];
const SERVER_FAULTS: [Fault; 6] =
    [RestartPostgres, CrashPostgres, RestartRabbitMq, CrashRabbitMq, WipeRabbitMq, PurgeQueues];

/// Deals from shuffled decks, so that every kind comes up before any repeats.
fn deal(kinds: &[Fault], count: usize, random: &mut Rng) -> Vec<Fault> {
    let deck = || {
        let mut deck = kinds.to_vec();
        random.shuffle(&mut deck);
        deck
    };
    std::iter::repeat_with(deck).flatten().take(count).collect()
}

struct Member<'a> {
    bed: &'a Bed,
    role: &'static str,
    process: Process,
    database: Proxy,
    broker: Proxy,
}

fn spawn(bed: &Bed, role: &str, database: &Proxy, broker: &Proxy) -> Result<Process> {
    let mut command = node_command(bed, role)?;
    Ok(Process::spawn(command.env("DATABASE_URL", database.url()).env("AMQP_URL", broker.url()))?
        .quiet())
}

impl Member<'_> {
    fn expect_running(&mut self) -> Result<()> {
        match self.process.status()? {
            Some(status) => {
                bail!("a {} ended by itself with {status}:\n{}", self.role, self.process.log_tail())
            }
            None => Ok(()),
        }
    }

    async fn suffer(&mut self, fault: Fault) -> Result<()> {
        self.expect_running()?;
        match fault {
            KillWorker | KillRelay | StopWorker => {
                self.process
                    .end(if let StopWorker = fault { Signal::TERM } else { Signal::KILL })
                    .await?;
                self.process = spawn(self.bed, self.role, &self.database, &self.broker)?;
            }
            FreezeWorker | FreezeRelay => {
                self.process.signal(Signal::STOP)?;
                sleep(SILENCE).await;
                self.process.signal(Signal::CONT)?;
            }
            CutConnections => [&self.database, &self.broker].into_iter().for_each(Proxy::cut),
            _ => {
                let (database, broker) = match fault {
                    SilenceDatabase => (Mode::BlackHole, Mode::Pass),
                    SilenceBroker => (Mode::Pass, Mode::BlackHole),
                    _ => (
                        Mode::Delay(Duration::from_millis(100)),
                        Mode::Delay(Duration::from_millis(100)),
                    ),
                };
                self.set(database, broker);
                sleep(SILENCE).await;
                self.set(Mode::Pass, Mode::Pass);
            }
        }
        Ok(())
    }

    fn set(&self, database: Mode, broker: Mode) {
        self.database.set(database);
        self.broker.set(broker);
    }
}

pub(super) struct Fleet<'a> {
    members: Vec<Member<'a>>,
    beds: [&'a Bed; 2],
}

impl<'a> Fleet<'a> {
    pub(super) async fn start(bank: &'a Bed, other: &'a Bed) -> Result<Self> {
        let mut members = Vec::new();
        let relays = [bank, other].repeat(RELAYS / 2).into_iter().map(|bed| (bed, RELAY));
        for (bed, role) in
            relays.chain([(bank, BANK_WORKER); WORKERS - 1]).chain([(other, SUBSCRIBER_WORKER)])
        {
            let (database, broker) =
                (Proxy::before(&bed.database_url).await?, Proxy::before(&bed.amqp_url).await?);
            let process = spawn(bed, role, &database, &broker)?.started().await?;
            members.push(Member { bed, role, process, database, broker });
        }
        Ok(Self { members, beds: [bank, other] })
    }

    pub(super) fn expect_running(&mut self) -> Result<()> {
        self.members.iter_mut().try_for_each(Member::expect_running)
    }

    /// Faults of processes and of servers run side by side, so that they overlap.
    pub(super) async fn suffer(
        &mut self,
        rig: &Rig,
        seed: u64,
        count: u32,
        committed: impl Fn() -> u64,
    ) -> Result<()> {
        let (mut random, mut server_random) = (Rng::with_seed(seed), Rng::with_seed(!seed));
        let of_servers =
            count as usize * SERVER_FAULTS.len() / (SERVER_FAULTS.len() + PROCESS_FAULTS.len());
        let announce = |fault: Fault| eprintln!("  {fault:?}, after {} transfers", committed());

        let processes = async {
            for fault in deal(&PROCESS_FAULTS, count as usize - of_servers, &mut random) {
                sleep(Duration::from_millis(random.u64(500..2500))).await;
                let victim = random.usize(match fault {
                    KillRelay | FreezeRelay => 0..RELAYS,
                    KillWorker | StopWorker | FreezeWorker => RELAYS..RELAYS + WORKERS,
                    _ => 0..RELAYS + WORKERS,
                });
                announce(fault);
                self.members[victim].suffer(fault).await?;
            }
            anyhow::Ok(())
        };
        let servers = async {
            for fault in deal(&SERVER_FAULTS, of_servers, &mut server_random) {
                // Long enough for leases to be revoked, and for new queues to reach RabbitMQ's
                // disk.
                sleep(Duration::from_millis(server_random.u64(2000..6000))).await;
                announce(fault);
                harm_server(rig, self.beds, fault).await?;
            }
            anyhow::Ok(())
        };
        tokio::try_join!(processes, servers).map(drop)
    }
}

async fn harm_server(rig: &Rig, beds @ [bed, _]: [&Bed; 2], fault: Fault) -> Result<()> {
    let (action, server) = match fault {
        RestartPostgres => ("stop", "postgres"),
        CrashPostgres => ("crash", "postgres"),
        RestartRabbitMq => ("stop", "rabbitmq"),
        CrashRabbitMq => ("crash", "rabbitmq"),
        WipeRabbitMq => ("wipe", "rabbitmq"),
        _ => {
            let broker = bed.broker().await?;
            broker.purge("queue.default").await?;
            return broker.purge("delay.10000").await.map(drop);
        }
    };
    rig.stack.run(&[action, server]).await?;
    rig.stack.run(&["up", server]).await?;
    // RabbitMQ can leave a queue without a leader if it is killed just after declaring it.
    let has_queues = async || {
        for bed in beds {
            let broker = bed.broker().await?;
            for queue in ["delay.100", "queue.default", notice::QUEUE] {
                broker.waiting(queue).await?;
            }
        }
        Ok(true)
    };
    eventually("the queues to be declared again", has_queues).await
}
