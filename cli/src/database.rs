//! Keeps a pool's options current: the server that fits among several, and renewed credentials.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use postrider_schema::internal::Session;
use sqlx::{
    PgPool, Row,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use crate::connection_string::{ConnectionString, Target};

const PAUSE: Duration = Duration::from_millis(500);
const PROBE_DEADLINE: Duration = Duration::from_secs(3);

/// With one server, it connects on first use.
pub(crate) async fn open(string: ConnectionString) -> Result<PgPool> {
    let stamps = stamps_of(&string);
    let servers = string.options().map_err(|problem| anyhow!(problem))?;
    let has_choice = servers.len() > 1;
    let pool = lazy_pool(servers.first().cloned().unwrap_or_default());
    // If none fits, the first will do: using it tells what is wrong.
    if has_choice && let Some(chosen) = choose(servers, string.target).await {
        pool.set_connect_options(chosen);
    }
    tokio::spawn(keep_current(pool.clone(), string, stamps, has_choice));
    Ok(pool)
}

fn lazy_pool(options: PgConnectOptions) -> PgPool {
    PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(Duration::from_secs(10))
        .connect_lazy_with(options)
}

async fn keep_current(
    pool: PgPool,
    string: ConnectionString,
    mut stamps: Vec<Option<SystemTime>>,
    has_choice: bool,
) {
    let mut probe = Session::new(&pool, PROBE_DEADLINE);
    loop {
        tokio::time::sleep(PAUSE).await;
        let earlier_stamps = std::mem::replace(&mut stamps, stamps_of(&string));
        if stamps == earlier_stamps && (!has_choice || fits(&mut probe, string.target).await) {
            continue;
        }
        let mut servers = string.options().unwrap_or_default();
        let chosen = if has_choice { choose(servers, string.target).await } else { servers.pop() };
        if let Some(chosen) = chosen {
            pool.set_connect_options(chosen);
            probe = Session::new(&pool, PROBE_DEADLINE);
        }
    }
}

fn stamps_of(string: &ConnectionString) -> Vec<Option<SystemTime>> {
    string
        .files()
        .iter()
        .map(|file| file.metadata().and_then(|file| file.modified()).ok())
        .collect()
}

async fn choose(servers: Vec<PgConnectOptions>, target: Target) -> Option<PgConnectOptions> {
    for options in servers {
        if fits(&mut Session::new(&lazy_pool(options.clone()), PROBE_DEADLINE), target).await {
            return Some(options);
        }
    }
    None
}

async fn fits(session: &mut Session, target: Target) -> bool {
    let ask = sqlx::query(
        "select pg_is_in_recovery(), current_setting('transaction_read_only')::boolean",
    );
    let Ok(row) = session.fetch_one(ask).await else { return false };
    let (Ok(is_standby), Ok(is_read_only)) = (row.try_get::<bool, _>(0), row.try_get::<bool, _>(1))
    else {
        return false;
    };
    match target {
        Target::Any => true,
        Target::ReadWrite => !is_read_only,
        Target::ReadOnly => is_read_only,
        Target::Primary => !is_standby,
        Target::Standby => is_standby,
    }
}
