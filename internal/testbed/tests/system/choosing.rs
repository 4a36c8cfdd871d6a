//! Seeded properties of the rule that chooses from ready sets. The test plays the worker, so no time
//! passes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fastrand::Rng;
use postrider_producer::NewTask;
use postrider_testbed::Bed;
use serde_json::{Value, json};
use sqlx::{PgConnection, prelude::FromRow};
use uuid::Uuid;

const SYNC: &str = "select attempt_id, (task).id, coalesce((task).tenant, '') as tenant,
        (task).priority, (task).kind, estimate
    from postrider._sync($1, 'default', '{}', '{}', null, '{}', '{}', '{}', '{}', '{}', '{}', '0',
        '{}', $2, cardinality($2), 0, 0, '{}', $3)
    where status = 'claimed'";

#[derive(Debug, FromRow)]
struct Chosen {
    attempt_id: Uuid,
    id: Uuid,
    tenant: String,
    priority: i16,
    kind: String,
    estimate: f64,
}

async fn bed_with_worker() -> Result<Bed> {
    let bed = Bed::new().await?;
    bed.run(format!(
        "select postrider._take_lease(namespace, '{}', 'w', '{{default}}', '{{16}}', '{{a,b,c}}',
            '1 hour', 'h', 'v', false) from postrider._identity()",
        Uuid::max()
    ))
    .await?;
    Ok(bed)
}

/// The chosen tasks, in order.
async fn choose(
    connection: &mut PgConnection,
    slots: usize,
    usage: Vec<Value>,
) -> Result<Vec<Chosen>> {
    let ids: Vec<_> = (0..slots).map(|_| Uuid::now_v7()).collect();
    let sync = sqlx::query_as(SYNC).bind(Uuid::max()).bind(ids).bind(Value::from(usage));
    let mut chosen: Vec<Chosen> = sync.fetch_all(connection).await?;
    chosen.sort_by_key(|task| task.attempt_id);
    Ok(chosen)
}

#[tokio::test]
async fn priority_is_strict_a_tenant_keeps_its_order_and_no_slot_idles() -> Result<()> {
    let bed = bed_with_worker().await?;
    bed.set_tenant("t0", r#"{"paused_at": "2020-01-01"}"#).await?;
    let mut connection = bed.pool.acquire().await?;
    for seed in 0..12 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut waiting = BTreeSet::new();
        for _ in 0..6 {
            let (tenants, tasks) = (random.u32(2..30), random.usize(..40));
            let new = (0..tasks).map(|_| (random.u8(1..=5), format!("t{}", random.u32(..tenants))));
            let new: Vec<_> = new.collect();
            let task = |(priority, tenant): &(u8, String)| {
                NewTask::untyped(["a", "b", "c"][random.usize(..3)], &())
                    .priority(*priority)
                    .tenant(tenant)
            };
            let ids = bed.enqueue_all(new.iter().map(task)).await?;
            let entries = new
                .into_iter()
                .zip(ids)
                .map(|((priority, tenant), id)| (i16::from(priority), tenant, id));
            waiting.extend(entries.filter(|(_, tenant, _)| tenant != "t0"));

            let slots = random.usize(1..=20);
            let expected = slots.min(waiting.len());
            let chosen = choose(&mut connection, slots, vec![]).await?;
            assert_eq!(chosen.len(), expected);
            for Chosen { id, tenant, priority, .. } in chosen {
                assert_eq!(waiting.first().map(|first| first.0), Some(priority));
                let own = waiting.iter().find(|entry| entry.0 == priority && entry.1 == tenant);
                assert_eq!(own.map(|entry| entry.2), Some(id));
                waiting.remove(&(priority, tenant, id));
            }
        }
        while !choose(&mut connection, 50, vec![]).await?.is_empty() {}
    }
    Ok(())
}

/// Runs `slots` tasks at a time, and returns the seconds that each tenant has had.
async fn run(
    bed: &Bed,
    syncs: u32,
    slots: usize,
    seconds_of: impl Fn(&Chosen) -> f64,
) -> Result<BTreeMap<String, f64>> {
    let (mut connection, mut usage) = (bed.pool.acquire().await?, Vec::new());
    let mut totals = BTreeMap::new();
    for _ in 0..syncs {
        for task in choose(&mut connection, slots, std::mem::take(&mut usage)).await? {
            let seconds = seconds_of(&task);
            usage.push(json!({
                "tenant": task.tenant, "priority": task.priority, "kind": task.kind, "tasks": 1,
                "seconds": seconds, "excess": seconds - task.estimate,
            }));
            *totals.entry(task.tenant).or_default() += seconds;
        }
    }
    choose(&mut connection, 0, usage).await?;
    Ok(totals)
}

#[tokio::test]
async fn tenants_share_run_time_by_weight_however_long_their_tasks_are() -> Result<()> {
    for seed in 0..3 {
        let (bed, mut random) = (bed_with_worker().await?, Rng::with_seed(seed));
        let mut tenants = BTreeMap::new();
        for name in ["x", "y", "z"] {
            let (weight, seconds) = (random.u8(1..=4), f64::from(random.u8(1..=10)) / 100.0);
            bed.set_tenant(name, &format!(r#"{{"weight": {weight}}}"#)).await?;
            let task = |n: usize| NewTask::untyped(["a", "b"][n % 2], &()).tenant(name);
            bed.enqueue_all((0..1500).map(task)).await?;
            tenants.insert(name.to_owned(), (f64::from(weight), seconds));
        }
        let totals = run(&bed, 100, 12, |task| tenants[&task.tenant].1).await?;
        let shares: Vec<_> = totals.iter().map(|(name, total)| total / tenants[name].0).collect();
        let is_even = shares.iter().all(|share| (share / shares[0] - 1.0).abs() < 0.1);
        assert!(shares.len() == 3 && is_even, "seed {seed}: {tenants:?} got {totals:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_tenant_that_was_idle_goes_next_but_has_no_credit() -> Result<()> {
    let bed = bed_with_worker().await?;
    let task = NewTask::untyped("a", &());
    bed.enqueue(task.clone().tenant("late")).await?;
    bed.enqueue_copies(task.clone().tenant("busy"), 400).await?;
    run(&bed, 20, 10, |_| 0.1).await?;
    bed.enqueue_copies(task.tenant("late"), 400).await?;
    assert!(run(&bed, 1, 1, |_| 0.1).await?.contains_key("late"));
    let totals = run(&bed, 10, 10, |_| 0.1).await?;
    assert!((totals["late"] - totals["busy"]).abs() < 1.0, "{totals:?}");
    Ok(())
}

#[tokio::test]
async fn choosing_reads_neither_all_tenants_nor_a_paused_backlog() -> Result<()> {
    let bed = bed_with_worker().await?;
    bed.set_tenant("paused", r#"{"paused_at": "2020-01-01"}"#).await?;
    bed.enqueue_copies(NewTask::untyped("a", &()).tenant("paused"), 3000).await?;
    bed.enqueue_all((0..3000).map(|n| NewTask::untyped("a", &()).tenant(n))).await?;
    choose(&mut *bed.pool.acquire().await?, 1, vec![]).await?;

    let mut transaction = bed.pool.begin().await?;
    let read = "select sum(seq_tup_read + idx_tup_fetch)::bigint from pg_stat_xact_user_tables";
    let before: i64 = sqlx::query_scalar(read).fetch_one(&mut *transaction).await?;
    assert_eq!(choose(&mut transaction, 16, vec![]).await?.len(), 16);
    let after: i64 = sqlx::query_scalar(read).fetch_one(&mut *transaction).await?;
    assert!((16..500).contains(&(after - before)), "{} rows", after - before);
    Ok(())
}

#[tokio::test]
async fn short_kinds_go_first_until_a_long_one_has_waited_long_enough() -> Result<()> {
    let bed = bed_with_worker().await?;
    bed.run(r#"select postrider._set_queue('default', '{"shortest_first": true}')"#).await?;
    let task = |kind| NewTask::untyped(kind, &()).tenant("t");
    let seconds_of = |task: &Chosen| if task.kind == "a" { 1.0 } else { 0.01 };
    bed.enqueue_all([task("a"), task("b")]).await?;
    run(&bed, 1, 2, seconds_of).await?;

    let order = async || {
        let chosen = choose(&mut *bed.pool.acquire().await?, 3, vec![]).await?;
        anyhow::Ok(chosen.into_iter().map(|task| task.kind).collect::<String>())
    };
    // The kind c has no history.
    bed.enqueue_all([task("a"), task("c"), task("b")]).await?;
    assert_eq!(order().await?, "bca");
    bed.enqueue_all([task("b"), task("c"), task("a")]).await?;
    bed.run("update postrider._held set since = since - interval '21 s' where kind = 'a'").await?;
    assert_eq!(order().await?, "abc");
    Ok(())
}
