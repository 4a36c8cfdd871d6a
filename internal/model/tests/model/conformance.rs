//! Makes each call of the delivery model, in each state of its database, of the real SQL functions.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use postrider_model::database::{AttemptId, Call, Database, Task};
use postrider_testbed::Bed;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgConnection, Row};
use uuid::Uuid;

use crate::{SMALL, walk};

const TASK: &str = "(select id from tasks)";
/// What both sides must agree on. The ticket is the one that the task waits for.
const OBSERVE: &str = "select json_build_object(
        'state', t.state, 'is_archived', l.id is null, 'dispatch', l.dispatch, 'attempts_used', l.attempt,
        'losses', l.losses, 'attempt', l.attempt_id,
        'has_ticket_in_outbox', t.state = 'pending' and exists (select from _outbox o where o.dispatch = l.dispatch))
    from tasks t left join _live l on l.id = t.id";

type Calls = HashMap<Database, BTreeSet<Call>>;

/// Each attempt has a lease of its own, with the same id.
fn id(AttemptId(number): AttemptId) -> Uuid {
    Uuid::from_u128(number.into())
}

fn expected(database: &Database) -> Value {
    let state = match database.task {
        Task::Pending => "pending",
        Task::Running { .. } => "running",
        Task::Committed { .. } | Task::Succeeded => "succeeded",
        Task::Dead => "dead",
        Task::Cancelled => "cancelled",
    };
    let while_live = |number: u8| (!database.has_ended()).then_some(number);
    json!({
        "state": state, "is_archived": database.has_ended(), "dispatch": while_live(database.dispatch),
        "attempts_used": while_live(database.attempts_used), "losses": while_live(database.losses),
        "attempt": database.holder().map(|(attempt, _)| id(attempt)),
        "has_ticket_in_outbox": state == "pending" && database.outbox.contains(&database.dispatch),
    })
}

fn sync(lease: Uuid, reports: &str, claims: &str) -> String {
    format!(
        "_sync('{lease}', 'default', '{{}}', '{{}}', {reports}, {claims}, '{{}}', '{{}}', '0', '{{}}', '{{}}', 1, 0, 0, '{{}}')"
    )
}

/// A claim and a commit answer whether they took effect. Shipping and markers are staged.
fn sql_of(call: Call, database: &Database) -> String {
    match call {
        Call::Ship(dispatch) => format!(
            "delete from _outbox where dispatch = {dispatch};
            insert into _shipment values (now() - interval '1 hour', 'default', array[{TASK}], '{{{dispatch}}}')"
        ),
        Call::Claim(dispatch) => {
            let next = id(AttemptId(database.claims + 1));
            let claim = sync(next, "null", &format!("array[{TASK}], '{{{dispatch}}}', '{{{next}}}', '{{true}}'"));
            format!(
                "select _take_lease(namespace, '{next}', 'w', '{{default}}', '{{1}}', '{{k}}', '1 hour', 'h', 'v', false)
                from _setting;
                select count(*) = 1 as took_effect from {claim} where status = 'claimed'"
            )
        }
        Call::Commit(attempt) => format!(
            "select set_config('postrider.task_id', {TASK}::text, true);
            select _commit({TASK}, '{}', null, null) as took_effect", id(attempt)
        ),
        Call::Report { attempt, has_succeeded } => {
            let outcome = if has_succeeded { "succeeded" } else { "failed" };
            let report = format!("jsonb_build_array(_new_report({TASK}, '{}', '{outcome}'))", id(attempt));
            format!("select from {}", sync(id(attempt), &report, "'{}', '{}', '{}', '{}'"))
        }
        // `_revoke_leases` would end this very connection, whose transaction has the sync's lock.
Call::Revoke => "select _end_lease(worker_id) from _live".to_owned(),
Call::Rescue => "select _rescue(now() - interval '2 hours')".to_owned(),
        Call::Cancel => format!("select cancel({TASK}, running => true)"),
        Call::Reconcile => "update _queue set drained_until = now(); select _reconcile('default')".to_owned(),
    }
}

/// Tries all calls of a state, and goes on from each state that is new. Returns how many it tried.
async fn compare_from(
    connection: &mut PgConnection,
    before: &Database,
    calls: &mut Calls,
) -> Result<usize> {
    let mut compared = 0;
    for call in calls.remove(before).unwrap_or_default() {
        let mut after = before.clone();
        let took_effect = after.apply(call, None);

        let sql = format!("savepoint step; {}", sql_of(call, before));
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut *connection).await;
        let rows = rows.with_context(|| format!("{call:?} in {before:?}"))?;
        let answer = rows.last().is_some_and(|row| row.try_get("took_effect").unwrap_or(false));
        let found: Value = sqlx::query_scalar(OBSERVE).fetch_one(&mut *connection).await?;
        ensure!(
            (answer, &found) == (took_effect, &expected(&after)),
            "{call:?} in {before:?} gives {answer} and {found}, not {after:?}"
        );

        compared += 1 + Box::pin(compare_from(connection, &after, calls)).await?;
        sqlx::raw_sql("rollback to step; release step").execute(&mut *connection).await?;
    }
    Ok(compared)
}

#[tokio::test]
async fn the_real_functions_take_every_step_as_the_model_does() -> Result<()> {
    let mut calls = Calls::new();
    walk(&SMALL, &mut |state, step| {
        calls.entry(state.database.clone()).or_default().extend(step.call())
    });
    let (states, wanted) = (calls.len(), calls.values().map(BTreeSet::len).sum::<usize>());

    let bed = Bed::new().await?;
    let mut transaction = bed.pool.begin().await?;
    let enqueue = format!(
        "set local search_path = postrider; insert into _queue (name) values ('default');
        select enqueue('k', max_attempts => {}, backoff_base => '0')",
        SMALL.max_attempts
    );
    sqlx::raw_sql(AssertSqlSafe(enqueue)).execute(&mut *transaction).await?;
    let compared =
        compare_from(&mut transaction, &Database::new(SMALL.max_attempts), &mut calls).await?;
    assert_eq!(compared, wanted);
    println!("{compared} calls in {states} states");
    Ok(())
}
