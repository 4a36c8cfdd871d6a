//! The application under test: producers that order transfers, and the handler that books them.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use postrider_producer::{NewEvent, NewTask, RetryPolicy, Task};
use postrider_worker::{BatchContext, TaskContext, TaskError};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};

use crate::workloads::{notice::Notice, probe::State};

const ACCOUNTS: i32 = 10_000;
const STREAMS: i32 = 50;
/// The kind of the transfers that are under a fleet-wide limit.
pub(crate) const WIRE: &str = "wire";
pub(crate) const WIRES_AT_ONCE: u32 = 5;
pub(crate) const WIRES_OF_A_TENANT: u32 = 2;
/// Half of the accounts belong to these tenants, and the others to none.
const TENANTS: i32 = 4;

/// What handlers write has no unique constraint, which could hide a double.
pub(crate) const TABLES: &str = "
    create table accounts (id integer primary key, balance bigint not null);
    insert into accounts select generate_series(0, 9999), 0;
    create table transfers (id bigint, source integer, target integer, amount bigint, not_before timestamptz,
        is_wire boolean, stream integer, place bigint, is_announced boolean, tenant integer);
    create table streams as select generate_series(0, 49) as id, 0::bigint as length;
    create table postings (transfer_id bigint, began timestamptz, at timestamptz default clock_timestamp());
    create table sightings (transfer_id bigint, at timestamptz default clock_timestamp());";

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Transfer {
    id: i64,
    source: i32,
    target: i32,
    amount: i64,
    /// This many attempts fail after they have booked it.
    failures: u32,
    /// The milliseconds that the handler waits before its transaction.
    wait: u64,
}

impl Task for Transfer {
    const KIND: &'static str = "transfer";
    const RETRY: RetryPolicy = RetryPolicy::new()
        .backoff_base(Duration::from_millis(300))
        .backoff_cap(Duration::from_secs(5));
    const TIMEOUT: Duration = Duration::from_secs(15);
}

/// A transfer that is booked in a batch.
#[derive(Deserialize, Serialize)]
pub(crate) struct Payout(Transfer);

impl Task for Payout {
    const KIND: &'static str = "payout";
    const RETRY: RetryPolicy = Transfer::RETRY;
    const TIMEOUT: Duration = Transfer::TIMEOUT;
}

impl Transfer {
    /// Records a start outside the task's transaction, and returns its time.
    async fn sight(&self, state: &State) -> sqlx::Result<String> {
        let sighting = sqlx::query_scalar("insert into sightings values ($1) returning at::text");
        sighting.bind(self.id).fetch_one(&state.outside).await
    }

    async fn book(&self, began: &str, tx: &mut PgConnection) -> sqlx::Result<()> {
        let book = sqlx::query(
            "with posted as (insert into postings values ($1, $5::timestamptz))
            update accounts set balance = balance + case id when $2 then -$4 else $4 end
            where id in (select id from accounts where id in ($2, $3) order by id for update)",
        );
        let book = book.bind(self.id).bind(self.source).bind(self.target).bind(self.amount);
        book.bind(began).execute(tx).await.map(drop)
    }
}

pub(crate) async fn transfer(
    task: Transfer,
    ctx: &mut TaskContext<State>,
) -> Result<(), TaskError> {
    let began = task.sight(&ctx.state()).await?;
    tokio::time::sleep(Duration::from_millis(task.wait)).await;
    task.book(&began, ctx.tx().await?).await?;
    if ctx.attempt() <= task.failures { Err("a planned failure".into()) } else { Ok(()) }
}

pub(crate) async fn pay_out(
    tasks: Vec<Payout>,
    ctx: &mut BatchContext<State>,
) -> Result<(), TaskError> {
    let accounts: Vec<_> =
        tasks.iter().flat_map(|Payout(task)| [task.source, task.target]).collect();
    let lock = sqlx::query("select from accounts where id = any($1) order by id for update");
    lock.bind(accounts).execute(ctx.tx().await?).await?;
    for (index, Payout(task)) in tasks.iter().enumerate() {
        let began = task.sight(&ctx.state()).await?;
        task.book(&began, ctx.tx().await?).await?;
        if ctx.tasks()[index].attempt() > task.failures {
            continue;
        } else if task.id % 2 == 0 {
            return Err("a planned failure of the whole batch".into());
        }
        ctx.fail(index, "a planned failure");
    }
    Ok(())
}

/// One producer.
pub(crate) struct Teller {
    pool: PgPool,
    random: Rng,
    next_id: i64,
    last_committed: Option<NewTask>,
}

impl Teller {
    pub(crate) fn new(pool: PgPool, seed: u64, number: u32) -> Self {
        let random = Rng::with_seed(seed.wrapping_mul(1000).wrapping_add(number.into()));
        Self { pool, random, next_id: i64::from(number) << 40, last_committed: None }
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.random.u32(..chances) == 0
    }

    /// Runs one transaction, and returns whether it committed a transfer.
    pub(crate) async fn serve(&mut self) -> Result<bool> {
        self.next_id += 1;
        let source = self.random.i32(0..ACCOUNTS);
        let (is_wire, stream) =
            (self.one_in(10), self.one_in(10).then(|| self.random.i32(0..STREAMS)));
        let transfer = Transfer {
            id: self.next_id,
            source,
            target: (source + self.random.i32(1..ACCOUNTS)) % ACCOUNTS,
            amount: self.random.i64(1..1000),
            failures: if self.one_in(20) { self.random.u32(1..=3) } else { 0 },
            wait: if self.one_in(10) { self.random.u64(..200) } else { 10 * u64::from(is_wire) },
        };
        let delay = Duration::from_millis(if self.one_in(5) && stream.is_none() {
            self.random.u64(..15_000)
        } else {
            0
        });
        let (repeats, rolls_back) = (self.one_in(10), self.one_in(10));

        let mut tx = self.pool.begin().await?;
        let mut task = if is_wire {
            NewTask::untyped(WIRE, &transfer).retry(Transfer::RETRY).timeout(Transfer::TIMEOUT)
        } else if self.one_in(5) {
            NewTask::new(&Payout(transfer.clone()))
        } else {
            NewTask::new(&transfer)
        };
        task = task.key(transfer.id);
        let tenant = Some(source % (2 * TENANTS)).filter(|tenant| *tenant < TENANTS);
        if let Some(tenant) = tenant {
            task = task.tenant(tenant);
        }
        if self.one_in(5) {
            task = task.priority(self.random.u8(1..=5));
        }
        if let Some(stream) = stream {
            task = task.ordering_key(stream);
        }
        let not_before: String = sqlx::query_scalar("select (clock_timestamp() + $1)::text")
            .bind(delay)
            .fetch_one(&mut *tx)
            .await?;
        task.clone().delay(delay).enqueue(&mut tx).await?;
        if let Some(earlier) = self.last_committed.clone().filter(|_| repeats) {
            earlier.enqueue(&mut tx).await?;
        }
        let is_announced = self.one_in(20) || stream.is_some();
        if is_announced {
            let mut event = NewEvent::new(&Notice { transfer_id: transfer.id });
            if let Some(stream) = stream {
                event = event.ordering_key(stream);
            }
            event.publish(&mut tx).await?;
        }
        // The stream's row lock numbers transfers in commit order, which may differ from that of
        // the enqueues.
        let order = sqlx::query(
            "with stream as (update streams set length = length + 1 where id = $7 returning length)
            insert into transfers values ($1, $2, $3, $4, $5::timestamptz, $6, $7, (table stream), $8, $9)",
        );
        let order = order
            .bind(transfer.id)
            .bind(transfer.source)
            .bind(transfer.target)
            .bind(transfer.amount);
        order
            .bind(not_before)
            .bind(is_wire)
            .bind(stream)
            .bind(is_announced)
            .bind(tenant)
            .execute(&mut *tx)
            .await?;
        if rolls_back {
            tx.rollback().await?;
        } else {
            tx.commit().await?;
            self.last_committed = Some(task);
        }
        Ok(!rolls_back)
    }
}
