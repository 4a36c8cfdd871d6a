//! One bad row holds up no other, and a producer cannot write one.

use postrider_admin::grants::{Role, statements};
use postrider_producer::fan_out;
use postrider_testbed::{
    Signal, eventually,
    script::{Script, Step::*},
};

use crate::*;

/// Makes PostgreSQL refuse such rows of one of Postrider's tables.
async fn refuse(bed: &Bed, table: &str, condition: &str) -> Result<()> {
    bed.run(format!(
        "alter table postrider.{table} add check (({condition}) is not true) not valid"
    ))
    .await
}

#[tokio::test]
async fn a_report_that_cannot_be_recorded_ends_only_its_own_task() -> Result<()> {
    let bed = Bed::new().await?;
    refuse(&bed, "_finished", "result = '13'").await?;
    let _fleet = fleet(&bed).await?;
    for result in 10..18 {
        bed.enqueue(Script::of([Gate, Return(result.into())])).await?;
    }
    bed.until_count("starts", 8).await?;
    bed.open_gate().await?;
    bed.until_succeeded(7).await?;
    bed.until_count("postrider.tasks where state = 'dead' and last_error_code = 'unrecordable'", 1)
        .await
}

#[tokio::test]
async fn a_run_or_an_event_that_cannot_go_on_is_set_aside_with_a_reason() -> Result<()> {
    let bed = Bed::new().await?;
    refuse(&bed, "_live", "kind = 'bad'").await?;
    bed.run(
        "select postrider.fan_out('k', '[]', kind) from unnest('{good, bad, good}'::text[]) kind",
    )
    .await?;
    bed.publish("t", 1..=3, "").await?;
    // As release 1 let a producer store it.
    bed.run("update postrider._event_outbox set bytes = 9e6 where payload ->> 'n' = '1'").await?;
    let _relay = relay(&bed).await?;

    bed.until_count("postrider.tasks where kind = 'good'", 2).await?;
    assert_eq!(
        bed.count("postrider._run where state = 'failed' and reason like '%check constraint%'")
            .await?,
        1
    );
    bed.until_count("postrider._event_log", 2).await?;
    bed.until_count("postrider._event_outbox where error like '%larger than the limit%'", 1).await
}

#[tokio::test]
async fn a_producer_cannot_forge_a_parent_pass_a_cap_or_store_what_would_fail_later() -> Result<()>
{
    let bed = Bed::new().await?;
    let role = &bed.name;
    bed.run(format!("create role {role}; {}", statements(Role::Producer, role).concat())).await?;
    bed.run("select postrider.enqueue('k', queue => 'full'); select postrider._set_queue('full', '{\"max_backlog\": 1}')").await?;
    bed.add_dead("old", 1).await?;
    let old: uuid::Uuid = bed.get("select id from postrider._finished").await?;
    let as_producer = async |statement: &str| {
        bed.run(format!(
            "set local role {role}; set local postrider.task_id = '{old}'; select {statement}"
        ))
        .await
    };
    let task = |fields: &str| {
        format!(
            "postrider._enqueue_task(jsonb_build_object('id', gen_random_uuid(), 'kind', 'k', {fields}))"
        )
    };
    let namespace = bed.namespace().await?;

    for (statement, cause) in [
    ("postrider.enqueue('k', queue => 'full')".to_owned(), "is full"),
    ("postrider.fan_out('k', '[]', 'k', queue => 'full')".to_owned(), "is full"),
    ("postrider.enqueue('k', queue => q, key => 'a', replace => true) from unnest('{other, full}'::text[]) q".to_owned(), "is full"),
    (task(&format!("'id', '{old}'")), "the id is taken"),
    (task(r#"'shard', '{"number": 0, "total": 1}'::jsonb"#), "shard"),
    (task("'timeout', '300000 months -9000000 days 1 second'"), "timeout"),
    ("postrider._publish_event('{\"topic\": \"t\"}', null, '1')".to_owned(), "needs an id"),
    ("postrider.publish('t', to_jsonb(repeat('x', 9000000)))".to_owned(), "1 MiB"),
    ("postrider.publish('t', '[1e1001]')".to_owned(), "1,000 digits"),
    (format!("postrider.publish('t', exchange => 'postrider.{namespace}.work')"), "uses itself"),
    (format!("postrider.publish('postrider.{namespace}.queue.default', exchange => '')"), "uses itself"),
] {
    let error = as_producer(&statement).await.expect_err(&statement);
    assert!(error.root_cause().to_string().contains(cause), "{error:#}");
}
    as_producer(&task(&format!("'key', 'child', 'parent_id', '{old}'"))).await?;
    assert_eq!(bed.count("postrider.tasks where key = 'child' and parent_id is null").await?, 1);
    bed.run(format!("drop owned by {role}; drop role {role}")).await
}

#[tokio::test]
async fn a_handlers_code_does_not_steer_its_run_and_a_final_task_cannot_expire_unnoticed()
-> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let shard = Script::of([Gate, SkipWith("expired".into())]).task();
    let mut connection = bed.pool.acquire().await?;
    fan_out(&mut connection, [shard.clone()], Script::writing().task().delay(millis(300))).await?;
    fan_out(
        &mut connection,
        [shard],
        Script::writing().task().expires_at(std::time::SystemTime::now()),
    )
    .await?;
    bed.open_gate().await?;

    expect_one_effect_each(&bed, 1).await?;
    bed.until_count("postrider.tasks where state = 'dead' and last_error_code = 'expired'", 1)
        .await?;
    let delayed = "postrider.tasks final join postrider.tasks shard using (run_id)
        where final.state = 'succeeded' and shard.shard = 0 and final.scheduled_at >= shard.finished_at + '300 ms'";
    assert_eq!(bed.count(delayed).await?, 1);
    Ok(())
}

/// The rows of a table that a statement reads, by any kind of scan.
async fn rows_read(bed: &Bed, table: &str, statement: &str) -> Result<i64> {
    let mut transaction = bed.pool.begin().await?;
    let read = format!("select sum(pg_stat_get_xact_tuples_returned(oid))::bigint from pg_class
        where oid = 'postrider.{table}'::regclass
            or oid in (select indexrelid from pg_index where indrelid = 'postrider.{table}'::regclass)");
    let read = || sqlx::query_scalar::<_, i64>(sqlx::AssertSqlSafe(read.clone()));
    let before = read().fetch_one(&mut *transaction).await?;
    sqlx::raw_sql(sqlx::AssertSqlSafe(statement)).execute(&mut *transaction).await?;
    Ok(read().fetch_one(&mut *transaction).await? - before)
}

#[tokio::test]
async fn a_rescue_reads_no_backlog_and_the_gauges_read_no_history() -> Result<()> {
    let bed = Bed::new().await?;
    let (mut relay, mut worker) = fleet(&bed).await?;
    bed.enqueue(Script::of([Hang])).await?;
    bed.until_count("starts", 1).await?;
    relay.end(Signal::KILL).await?;
    worker.end(Signal::KILL).await?;
    bed.run("select postrider.enqueue(kind) from unnest('{due, done}'::text[]) kind, generate_series(1, 3000)").await?;
    bed.run(Bed::finishing("succeeded", "kind = 'done'")).await?;
    bed.run("select postrider._end_lease(id) from postrider._worker; analyze").await?;

    let rescue =
        "do $$ begin assert (select cardinality(kinds) from postrider._rescue(now())) = 1; end $$";
    assert!(rows_read(&bed, "_live", rescue).await? < 50);
    assert!(rows_read(&bed, "_finished", "select count(*) from postrider.tasks").await? >= 3000);
    let gauges = "select postrider._backlog(now(), 'infinity', '0'), postrider._list_queues(), postrider._outbox_backlog(),
        postrider._breakers(), postrider._schedule_health(), postrider._event_health(), postrider._subscriptions()";
    assert!(rows_read(&bed, "_finished", gauges).await? < 50);
    Ok(())
}

#[tokio::test]
async fn upkeep_that_has_nothing_to_do_reads_neither_history_nor_backlog() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(
        "select postrider.enqueue(kind, key => n::text), postrider.publish('sent', '{}')
        from unnest('{due, done}'::text[]) kind, generate_series(1, 3000) n",
    )
    .await?;
    bed.run(Bed::finishing("succeeded", "kind = 'done'")).await?;
    bed.run("analyze").await?;

    let upkeep = "select postrider._prune('1 day'), postrider._prune_events('1 day'),
        postrider._skip_expired(), postrider._enforce_caps(), postrider._tend_runs(),
        postrider._step_replays(), postrider._step_erasures()";
    for table in ["_live", "_finished", "_key", "_outbox", "_event_outbox"] {
        let rows = rows_read(&bed, table, upkeep).await?;
        assert!(rows < 50, "{rows} rows of {table}");
    }
    Ok(())
}

#[tokio::test]
async fn a_locked_table_stops_only_the_jobs_that_need_it() -> Result<()> {
    let bed = Bed::new().await?;
    let mut holder = bed.pool.begin().await?;
    sqlx::query("lock postrider._history_mark, postrider._declaration, postrider._replay")
        .execute(&mut *holder)
        .await?;
    let relay = relay(&bed).await?;
    relay.logged("lock timeout").await?;
    bed.run(
        "select postrider.fan_out('k', '[]', 'k'), postrider.enqueue('k', expires_at => now())",
    )
    .await?;
    bed.until_count("postrider.tasks where state = 'skipped' or run_id is not null", 2).await
}

#[tokio::test]
async fn a_rescued_task_that_hangs_holds_up_no_other() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue(Script::of([Hang])).await?;
    bed.enqueue_copies(Script::writing(), 5).await?;
    bed.run("update postrider._live set losses = 2, attempt = 2, max_attempts = 3").await?;
    let _fleet = fleet(&bed).await?;
    expect_one_effect_each(&bed, 5).await
}

#[tokio::test]
async fn the_rest_of_a_bundle_goes_before_later_bundles() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_bundle("default", 100).await?;
    bed.enqueue_copies(Script::of([Sleep(100)]), 1000).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 4").await?);
    eventually("150 starts", async || Ok(bed.count("starts").await? >= 150)).await?;
    let furthest = "select max(place) from (select id, rank() over (order by id) as place from postrider.tasks) t
        join (select task_id as id from starts order by at limit 150) s using (id)";
    assert!(bed.get::<i64>(furthest).await? <= 250);
    Ok(())
}

#[tokio::test]
async fn counters_start_at_zero_and_a_handlers_span_hides_no_field() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let mut worker = node(&bed, "worker");
    let worker = start(worker.env("POSTRIDER_LOG_FORMAT", "json")).await?;
    let task = bed.enqueue(Script::of([LogInSpan])).await?;
    worker.logged("inside").await?;
    assert!(
        worker
            .log()
            .lines()
            .any(|line| line.contains("inside") && line.contains(&task.to_string()))
    );

    let idle = crate::worker(&bed, "--queue other --listen 127.0.0.1:0").await?;
    idle.until_metric(r#"postrider_attempts_total{queue="other",kind="script",outcome="dead",error_class="handler"}"#, 0.0).await
}
