//! Checks that a task, an event and a signal commit and roll back with each driver's transaction.

use anyhow::{Result, ensure};
use postrider::{
    NewEvent, NewSignal, NewTask, Signalled, Task,
    sqlx::{self, PgPool},
};

#[derive(serde::Deserialize, serde::Serialize)]
struct Ship {
    note: String,
}

impl Task for Ship {
    const KIND: &'static str = "parcel.ship";
    const QUEUE: &'static str = "parcels";
}

/// `$run` is the example of the module in which this expands.
macro_rules! write_all {
    ($run:ident, $tx:expr) => {
        let task = crate::NewTask::new(&crate::Ship { note: "it's $1 \"é\"".into() });
        let task = $run($tx, task.statement()?).await?;
        $run($tx, crate::NewEvent::untyped("parcel.sent", &1).statement()?).await?;
        let signal = crate::NewSignal::new("go", &2).statement(task.id)?;
        anyhow::ensure!($run($tx, signal).await? == crate::Signalled::Sent);
    };
}

mod with_tokio_postgres {
    include!(concat!(env!("OUT_DIR"), "/1.rs"));

    pub async fn write(url: &str, commits: bool) -> anyhow::Result<()> {
        let (mut client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        let tx = client.transaction().await?;
        write_all!(run, &tx);
        Ok(if commits { tx.commit().await } else { tx.rollback().await }?)
    }
}

mod with_sea_orm {
    include!(concat!(env!("OUT_DIR"), "/2.rs"));

    pub async fn write(url: &str, commits: bool) -> anyhow::Result<()> {
        let database = sea_orm::Database::connect(url).await?;
        let tx = sea_orm::TransactionTrait::begin(&database).await?;
        write_all!(run, &tx);
        Ok(if commits { tx.commit().await } else { tx.rollback().await }?)
    }
}

mod with_diesel {
    use diesel_async::{AnsiTransactionManager as Manager, AsyncConnection, TransactionManager};

    include!(concat!(env!("OUT_DIR"), "/3.rs"));

    pub async fn write(url: &str, commits: bool) -> anyhow::Result<()> {
        let mut connection = AsyncPgConnection::establish(url).await?;
        Manager::begin_transaction(&mut connection).await?;
        write_all!(run, &mut connection);
        match commits {
            true => Ok(Manager::commit_transaction(&mut connection).await?),
            false => Ok(Manager::rollback_transaction(&mut connection).await?),
        }
    }
}

const WRITTEN: &str = r#"select array[
    (select count(*) from postrider.tasks where queue = 'parcels' and payload ->> 'note' = 'it''s $1 "é"'),
    (select count(*) from postrider._event_outbox),
    (select count(*) from postrider._signal where payload = '2'),
    (select count(*) from orders join postrider.tasks on payload -> 'order_id' = to_jsonb(orders.id))]"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL")?;
    let pool = PgPool::connect(&url).await?;
    for (commits, each) in [(false, 0), (true, 3)] {
        with_tokio_postgres::write(&url, commits).await?;
        with_sea_orm::write(&url, commits).await?;
        with_diesel::write(&url, commits).await?;
        let written: Vec<i64> = sqlx::query_scalar(WRITTEN).fetch_one(&pool).await?;
        // The last are the orders of the examples in Python and JavaScript, which have run before.
        ensure!(written == [each, each, each, 2], "commits: {commits}, written: {written:?}");
    }
    println!("The examples of all five drivers work.");
    Ok(())
}
