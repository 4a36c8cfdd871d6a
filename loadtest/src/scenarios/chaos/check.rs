//! Counts what went wrong. It reads the bank's own tables, and asks Postrider only how
//! tasks have ended.

use std::time::SystemTime;

use anyhow::Result;
use postrider_testbed::{Bed, saga};
use sqlx::{
    AssertSqlSafe,
    types::chrono::{DateTime, Utc},
};

use super::operator;
use crate::{
    rig::report::{Report, quantile},
    workloads::{
        bank::{WIRES_AT_ONCE, WIRES_OF_A_TENANT},
        errand,
    },
};

/// Each must be zero.
const FAILURES: [(&str, &str); 19] = [
    ("acknowledged_lost", "(table acknowledged except select id from transfers) lost"),
    ("lost", "transfers t where not exists (select from postings where transfer_id = t.id)"),
    ("doubled", "(select from postings group by transfer_id having count(*) > 1) doubled"),
    (
        "rolled_back_run",
        "(select transfer_id from sightings union select transfer_id from postings except select id from transfers) run",
    ),
    (
        "early",
        "transfers t join (table sightings union all select transfer_id, at from postings) s on s.transfer_id = t.id and s.at < t.not_before",
    ),
    (
        "out_of_order",
        "(select began < lag(at) over (partition by stream order by place) as overtook
        from transfers t join postings on transfer_id = t.id where stream is not null) pairs where overtook",
    ),
    ("over_limit", "wires_at_once where wires > (table wire_limit)"),
    ("over_tenant_limit", "wires_at_once where of_tenant > (table tenant_limit)"),
    ("started_while_paused", operator::STARTED_WHILE_PAUSED),
    (
        "wrong_runs",
        "generate_series((select coalesce(min(window_end), now() - interval '1 day') from audits), (table ending), '1 s') instant
        where array(select coalesce(shard, 8) from audits
            where window_end = instant and window_start = instant - interval '1 s' and at >= instant order by shard is null, shard)
            <> '{0,1,2,3,4,5,6,7,8}'
        or (select shard from audits where window_end = instant order by at desc limit 1) is not null",
    ),
    (
        "events_lost",
        "(select id, subscriber from transfers, generate_series(0, 1) subscriber where is_announced
        except select transfer_id, subscriber from notices) lost",
    ),
    ("events_doubled", "(select from notices group by transfer_id, subscriber having count(*) > 1) doubled"),
    ("events_rolled_back_run", "(select transfer_id from notices except select id from transfers) run"),
    (
        "events_out_of_order",
        "(select at < lag(at) over (partition by subscriber, stream order by place) as overtook
        from transfers t join notices on transfer_id = t.id where stream is not null) pairs where overtook",
    ),
    ("wrong_workflows", saga::WRONG),
    ("wrong_errands", errand::WRONG),
    ("wrong_debounces", errand::WRONG_DEBOUNCES),
    (
        "stuck",
        "postrider.tasks where state <> 'succeeded' and (kind, state) <> ('saga', 'dead')
            and not (kind like 'errand%' and state in ('cancelled', 'skipped'))",
    ),
    (
        "wrong_balances",
        "accounts left join (
            select id, sum(amount) from (
                select source as id, -amount as amount from transfers union all select target, amount from transfers
            ) entries group by id
        ) ordered using (id) where balance <> coalesce(sum, 0)",
    ),
];

/// These show that the faults bit.
const EVENTS: [(&str, &str); 18] = [
    ("transfers", "transfers"),
    ("batched_transfers", "postrider.tasks where kind = 'payout'"),
    ("encrypted_transfers", "postrider.tasks where payload ? '$encrypted'"),
    ("errands", "errands"),
    ("cancelled_errands", "errands where plan = 'cancel' and was_stopped"),
    ("erased_errands", "errands where plan = 'erase' and was_stopped"),
    ("replayed_errands", "errands where plan = 'replay'"),
    ("debounced_runs", "indexed"),
    ("workflows", "sagas"),
    ("undone_workflows", "saga_entries where label = 'undo debit'"),
    ("scheduled_runs", "audits where shard is null"),
    ("events", "transfers where is_announced"),
    ("starts_at_limit", "wires_at_once where wires = (table wire_limit) and step = 1"),
    ("starts_at_tenant_limit", "wires_at_once where of_tenant = (table tenant_limit) and step = 1"),
    ("changed_settings", "settings"),
    ("with_a_priority", "postrider.tasks where priority <> 3"),
    ("failed_attempts", "postrider.attempts where outcome = 'retried'"),
    ("rescued_attempts", "postrider.attempts where error_code = 'lost'"),
];

pub(super) async fn count(bed: &Bed, report: &mut Report) -> Result<()> {
    bed.run(format!(
        "create index on transfers (ordered_at);
        analyze transfers, postings, sightings, notices, audits, settings;
        create view wire_limit as select {WIRES_AT_ONCE};
        create view tenant_limit as select {WIRES_OF_A_TENANT};
        create view wires_at_once as select step, sum(step) over (order by moment, step) as wires,
            sum(step) over (partition by tenant order by moment, step) as of_tenant
        from transfers t join postings on transfer_id = t.id, lateral (values (began, 1), (at, -1)) event (moment, step)
        where is_wire"
    ))
    .await?;
    // With the default memory, PostgreSQL 18 can take many minutes to group a large run's rows.
    let mut tx = bed.pool.begin_with("begin; set local work_mem = '512MB'").await?;
    for (name, rows) in FAILURES {
        let count = sqlx::query_scalar(AssertSqlSafe(format!("select count(*) from {rows}")));
        let count: i64 = count.fetch_one(&mut *tx).await?;
        report.add(name, "failures", count as f64);
        report.has_failed |= count > 0;
    }
    tx.commit().await?;
    for (name, rows) in EVENTS {
        report.add(name, "run", bed.count(rows).await? as f64);
    }
    Ok(())
}

/// Adds the time from a promotion until a transfer that was ordered after it had been booked. That
/// takes a producer, a relay and a worker which have all found the new primary.
pub(super) async fn time_failovers(
    bed: &Bed,
    promotions: &[SystemTime],
    report: &mut Report,
) -> Result<()> {
    let promotions: Vec<_> = promotions.iter().map(|&at| DateTime::<Utc>::from(at)).collect();
    let gaps = sqlx::query_scalar(
        "select date_part('epoch', min(at) - promoted_at) from unnest($1) promoted_at
        join transfers t on ordered_at > promoted_at and tenant is null
        join postings on transfer_id = t.id group by promoted_at",
    );
    let mut seconds: Vec<f64> = gaps.bind(&promotions).fetch_all(&bed.pool).await?;
    report.add("failovers", "run", promotions.len() as f64);
    for (row, share) in
        [("median_seconds_after_failover", 0.5), ("max_seconds_after_failover", 1.0)]
    {
        if let Some(value) = quantile(&mut seconds, share) {
            report.add(row, "run", value);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn each_kind_of_failure_is_counted() -> Result<()> {
        let bed = Bed::new().await?;
        bed.run(crate::workloads::bank::TABLES).await?;
        bed.run(crate::workloads::audit::TABLES).await?;
        bed.run(crate::workloads::notice::TABLES).await?;
        bed.run(saga::TABLES).await?;
        bed.run(errand::TABLES).await?;
        bed.run(operator::TABLES).await?;
        bed.run(
            "create table ending as select '2020-01-01 00:00:04Z'::timestamptz as at;
            insert into audits select at - (n + 1) * interval '1 s', at - n * interval '1 s', nullif(shard, 8), now() + shard * interval '1 s'
            from ending, generate_series(0, 3) n, generate_series(0, 8) shard where (n, shard) <> (0, 3);
            insert into audits select at - interval '2 s', at - interval '1 s', 5, now() from ending;
            update audits set at = now() where shard is null and window_end = '2020-01-01 00:00:02Z';
            insert into transfers select id, 0, 1, 10, now() + (id = 4)::int * interval '1 hour' from generate_series(1, 4) id;
            insert into postings values (1), (2), (2), (4);
            insert into transfers select id, 2, 2, 0, '-infinity', true, nullif(id < 12, false)::int, id from generate_series(10, 15) id;
            insert into postings select id, now() - interval '1 s', now() from generate_series(10, 15) id;
            insert into sightings values (9), (1), (10);
            insert into settings values (0, 'pause kind', '2020-01-01', 'infinity');
            insert into sagas values (1);
            insert into acknowledged values (1), (99);
            insert into errands (number, plan) values (1, 'export'), (2, 'export');
            insert into errand_entries (number, label) select 1, 'page ' || generate_series(0, 2);
            update documents set version = 1 where id = 0;
            update transfers set is_announced = id in (10, 11);
            insert into notices values (11, '2020-01-01', 0), (10, now(), 0), (10, now(), 1), (10, now(), 1), (9, now(), 0);
            select postrider.enqueue('transfer')",
        )
        .await?;
        let mut report = Report::default();
        count(&bed, &mut report).await?;
        let expected = json!({"acknowledged_lost": 1, "wrong_errands": 1, "wrong_debounces": 1, "lost": 1, "doubled": 1, "rolled_back_run": 1, "early": 1, "out_of_order": 1, "over_limit": 6, "over_tenant_limit": 6, "started_while_paused": 1, "wrong_runs": 3, "events_lost": 1, "events_doubled": 1, "events_rolled_back_run": 1, "events_out_of_order": 1, "wrong_workflows": 1, "stuck": 1, "wrong_balances": 2});
        assert_eq!((report.has_failed, &report.to_json()["failures"]), (true, &expected));
        Ok(())
    }
}
