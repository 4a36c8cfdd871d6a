//! Findings about PostgreSQL itself.

use anyhow::Result;
use postrider_schema::{Error, internal::VERSION};
use serde::Deserialize;

use super::Finding;
use crate::format::{count, seconds};

const TOO_MANY_CONNECTIONS: &str = "53300";
const NEARLY_ALL: f64 = 0.9;

/// This part of what `survey.sql` says.
#[derive(Deserialize)]
pub(super) struct Survey {
    is_standby: bool,
    is_read_only: bool,
    public_functions: u64,
    connections: u32,
    max_connections: u32,
    /// Attempts that were given back for want of a connection.
    releases: Vec<Releases>,
    transactions: Vec<Transaction>,
    vacuum_holders: Vec<VacuumHolder>,
}

#[derive(Deserialize)]
struct Releases {
    worker: String,
    attempts: u64,
    example: Option<String>,
}

#[derive(Deserialize)]
struct Transaction {
    pid: i32,
    role: Option<String>,
    application: Option<String>,
    other_database: Option<String>,
    age: Option<f64>,
}

#[derive(Deserialize)]
struct VacuumHolder {
    what: String,
    name: String,
    transactions: u64,
}

pub(super) fn unusable(error: anyhow::Error) -> Result<Finding> {
    match error.downcast_ref() {
        Some(Error::Missing | Error::TooOld { .. }) => Ok(Finding::new(
            "schema_mismatch",
            format!("The schema does not fit: {error}."),
            "Check that DATABASE_URL names the right database, then run: postrider migrate",
        )),
        Some(Error::Connect { source: sqlx::Error::Database(refusal), .. })
            if refusal.code().is_some_and(|code| code == TOO_MANY_CONNECTIONS) =>
        {
            Ok(connections_exhausted(format!("PostgreSQL takes no more connections: {error}.")))
        }
        Some(Error::Connect { .. } | Error::Timeout(_)) => Ok(Finding::new(
            "database_unreachable",
            format!("PostgreSQL cannot be reached: {error}."),
            "Bring it back. Relays and workers wait for it, and lose nothing.",
        )),
        _ => Err(error),
    }
}

pub(super) fn newer_schema(version: i32) -> Finding {
    Finding::new(
        "schema_mismatch",
        format!(
            "The schema is at version {version}, and this command knows only {VERSION}, so it may miss causes."
        ),
        "Upgrade this command, and any relay or worker of its release.",
    )
}

/// What keeps tasks from running now.
pub(super) fn causes(survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    if survey.is_standby {
        findings.push(Finding::new(
            "database_read_only",
            "The database is a read-only standby, so nothing can be enqueued or run.",
            "Point DATABASE_URL at the primary, or promote this server.",
        ));
    } else if survey.is_read_only {
        findings.push(Finding::new("database_read_only", "The database is read-only, by default_transaction_read_only, so no task can run.", "Hosts set that when the disk is full. Once that is mended, reset it for the server, the database or the role."));
    }
    let Survey { connections, max_connections, .. } = *survey;
    if f64::from(connections) >= f64::from(max_connections) * NEARLY_ALL {
        findings.push(connections_exhausted(format!(
            "PostgreSQL has {connections} connections, of at most {max_connections}."
        )));
    }
    if let Some(Releases { worker, attempts, example }) = survey.releases.first() {
        findings.push(Finding::new("connection_trouble",
format!("Worker {worker} gave back {} for want of a connection, uncharged: {}.", count(*attempts, "attempt"), example.as_deref().unwrap_or("no cause")),
"Give its pool a connection for each handler that uses ctx.tx(), or lower its concurrency."));
    }
    findings
}

/// What will do harm if it stays.
pub(super) fn hazards(survey: &Survey) -> Vec<Finding> {
    let mut findings: Vec<_> = survey.transactions.iter().map(old_transaction).collect();
    findings.extend(survey.vacuum_holders.iter().map(vacuum_holder));
    if survey.public_functions > 0 {
        findings.push(Finding::new("public_functions",
format!("Every role may call {} of the schema, as after a restore without privileges.", count(survey.public_functions, "function")),
"Give each role its rights with `postrider grants`. Then, as the schema's owner: postrider migrate"));
    }
    findings
}

fn connections_exhausted(summary: String) -> Finding {
    Finding::new(
        "connections_exhausted",
        summary,
        "See who holds them in pg_stat_activity. Shrink their pools, add PgBouncer, or raise max_connections.",
    )
}

fn old_transaction(transaction: &Transaction) -> Finding {
    let Transaction { pid, role, application, other_database, age } = transaction;
    let database = other_database.as_ref().map(|name| format!("in database {name}"));
    let owner: Vec<_> = [role, application, &database]
        .into_iter()
        .flatten()
        .filter(|name| !name.is_empty())
        .cloned()
        .collect();
    let age = age.map_or("over 100,000 later transactions".to_owned(), seconds);
    Finding::new(
        "old_transaction",
        format!(
            "The transaction of backend {pid} ({}) has been open for {age}. It blocks clean-up, so queues get slower.",
            owner.join(", ")
        ),
        format!("End it if you can: select pg_terminate_backend({pid});"),
    )
}

fn vacuum_holder(VacuumHolder { what, name, transactions }: &VacuumHolder) -> Finding {
    let (holder, next_step) = match what.as_str() {
        "prepared" => (
            "prepared transaction",
            "Have its owner finish it, with COMMIT PREPARED or ROLLBACK PREPARED.",
        ),
        "slot" => (
            "replication slot",
            "End the long query on its standby, or drop the slot if nothing uses it.",
        ),
        _ => ("standby", "End the long query on it, or turn hot_standby_feedback off there."),
    };
    Finding::new(
        "vacuum_held_back",
        format!(
            "The {holder} {name:?} has held back vacuum for {}. It blocks clean-up, so queues get slower.",
            count(*transactions, "transaction")
        ),
        next_step,
    )
}
