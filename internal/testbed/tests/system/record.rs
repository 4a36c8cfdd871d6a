//! A task's fields, on every way in and out.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use postrider_producer::{NewTask, RetryPolicy, enqueue_many};
use postrider_testbed::script::{Mortal, Script, Step::*};
use postrider_worker::{
    TaskContext, TaskError, Worker, handler_fn,
    testing::{TestWorker, enqueued},
};
use serde_json::{Value, json};

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Sets every field that both twins of the insert take.
fn full_task(script: Script, key: &str) -> NewTask {
    NewTask::new(&Mortal(script))
        .retry(RetryPolicy::new().max_attempts(7).backoff_cap(HOUR / 2).jitter(0.25))
        .timeout(HOUR)
        .expires_in(HOUR)
        .key(key)
        .key_ttl(HOUR)
        .correlation_id("request")
        .metadata("tenant", "acme")
}

/// Each row without what must differ between two tasks. Of those columns, only nulls are kept.
async fn rows_without(bed: &Bed, table: &str, differing: &str) -> Result<Vec<Value>> {
    bed.column(format!(
        "select (select jsonb_object_agg(key, value) from jsonb_each(to_jsonb(t))
                 where value = 'null' or key !~ '^({differing}|.*_at)$')
         from postrider.{table} t"
    ))
    .await
}

#[tokio::test]
async fn the_single_and_the_bulk_insert_write_the_same_rows() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue(full_task(Script::writing(), "single").delay(HOUR)).await?;
    let bulk = [full_task(Script::writing(), "bulk").delay(HOUR)];
    enqueue_many(&mut *bed.pool.acquire().await?, bulk).await?;
    for table in ["_live", "_outbox"] {
        let rows = rows_without(&bed, table, "id|task_id|key").await?;
        assert!(rows.len() == 2 && rows[0] == rows[1], "{rows:#?}");
    }
    let planned = "scheduled_at = created_at + '1h' and available_at = scheduled_at
        and expires_at = scheduled_at and metadata ->> 'tenant' = 'acme'";
    assert_eq!(bed.count(format!("postrider._live where {planned}")).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_success_is_archived_alike_with_and_without_a_transaction() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    for (key, first) in [("with", Write), ("without", Sleep(0))] {
        let script = Script::of([Fail("once".into())]).then([first, Return(json!(7))]);
        bed.enqueue(full_task(script, key).ordering_key("account")).await?;
    }
    bed.until_succeeded(2).await?;
    let rows = rows_without(&bed, "_finished", "id|attempt_id|key|payload").await?;
    assert_eq!(rows[0], rows[1]);
    assert_eq!(rows[0]["metadata"], json!({"tenant": "acme"}));
    assert_eq!(bed.count("postrider._key where expires_at is not null").await?, 2);
    Ok(())
}

#[tokio::test]
async fn metadata_reaches_a_closure_and_is_inherited_unless_a_child_has_its_own() -> Result<()> {
    let bed = Bed::new().await?;
    let seen = Arc::new(Mutex::new(BTreeMap::new()));
    let for_handler = Arc::clone(&seen);
    let note = async move |name: String, ctx: &mut TaskContext<()>| {
        for_handler.lock().unwrap().insert(name, json!(ctx.metadata()));
        Ok(())
    };
    let spawn = async |(): (), ctx: &mut TaskContext<()>| {
        NewTask::untyped("note", "heir").enqueue(ctx.tx().await?).await?;
        enqueue_many(ctx.tx().await?, [NewTask::untyped("note", "own").metadata("b", 2)]).await?;
        let from_sql = r#"select postrider.enqueue('note', '"from SQL"')"#;
        sqlx::query(from_sql).execute(ctx.tx().await?).await?;
        Ok::<_, TaskError>(())
    };
    let builder = Worker::builder(bed.pool.clone(), "", ())
        .handle_kind("default", "note", handler_fn(note))
        .handle_kind("default", "spawn", spawn);
    let worker = TestWorker::new(builder).await?;
    bed.enqueue(NewTask::untyped("spawn", &()).metadata("a", "é")).await?;
    bed.enqueue(NewTask::untyped("note", "none")).await?;
    worker.drain().await?;
    let expected =
        json!({"heir": {"a": "é"}, "from SQL": {"a": "é"}, "own": {"b": "2"}, "none": {}});
    assert_eq!(json!(*seen.lock().unwrap()), expected);

    bed.enqueue(Script::writing().task().metadata("c", 3)).await?;
    assert_eq!(enqueued::<Script>(&mut *bed.pool.acquire().await?).await?[0].metadata["c"], "3");
    Ok(())
}

#[tokio::test]
async fn metadata_survives_a_death_a_follow_up_and_a_replay() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let task = bed.enqueue(full_task(Script::of([Doom]).then([]), "key")).await?;
    bed.until_state(task, "dead").await?;
    bed.replay(task).await?;
    bed.until_count("postrider.tasks where state = 'succeeded' and metadata ? 'tenant'", 2).await
}

#[tokio::test]
async fn metadata_past_its_limits_is_refused_in_rust_and_in_sql() -> Result<()> {
    let bed = Bed::new().await?;
    let with = |value: &str| NewTask::untyped("k", &()).metadata("k", value);
    bed.enqueue(with(&"x".repeat(8191))).await?;
    for (value, cause) in [(&*"x".repeat(8192), "8 KiB"), ("\0", "NUL")] {
        assert!(bed.enqueue(with(value)).await.unwrap_err().to_string().contains(cause));
    }
    for (metadata, cause) in [
        ("'[]'", "object of strings"),
        (r#"'{"a": 1}'"#, "object of strings"),
        (r#"'{"a": ["b"]}'"#, "object of strings"),
        ("jsonb_build_object('k', repeat('x', 8192))", "8 KiB"),
    ] {
        let enqueue = format!("select postrider.enqueue('k', metadata => {metadata})");
        assert!(format!("{:#}", bed.run(enqueue).await.unwrap_err()).contains(cause), "{metadata}");
    }
    Ok(())
}

#[tokio::test]
async fn the_quick_check_passes_no_task_that_the_full_check_refuses() -> Result<()> {
    let bed = Bed::new().await?;
    let names = [json!(""), json!("a b"), json!("é"), json!("a\n"), json!("a".repeat(101))];
    let lengths = ["-1 s", "0", "1 ms", "1 day", "101 years", "200 years -72000 days +1 s"];
    let nested = (0..101).fold(json!(1), |inner, _| json!([inner]));
    let mut changes = vec![json!({"payload": nested}), json!({"tracestate": "a".repeat(513)})];
    for field in ["kind", "queue", "traceparent"] {
        changes.extend(names.iter().chain([&Value::Null]).map(|name| json!({ field: name })));
    }
    for field in ["timeout", "backoff_base", "backoff_cap"] {
        changes.extend(lengths.map(Some).iter().chain([&None]).map(|it| json!({ field: it })));
    }
    for field in ["max_attempts", "jitter"] {
        changes.extend([Some(-1), Some(0), Some(1), Some(2), None].map(|it| json!({ field: it })));
    }
    let mut tx = bed.pool.begin().await?;
    sqlx::query("set local search_path = postrider").execute(&mut *tx).await?;
    let verdicts = sqlx::query_as(
        "select _is_plainly_valid(t), _task_problem(t) is null
        from jsonb_array_elements($1) change, _task_from('{\"kind\": \"k\"}' || change) t",
    );
    let verdicts: Vec<(bool, bool)> = verdicts.bind(json!(changes)).fetch_all(&mut *tx).await?;
    for (change, verdict) in changes.iter().zip(&verdicts) {
        assert_ne!(*verdict, (true, false), "{change}");
    }
    assert!(verdicts.contains(&(true, true)) && verdicts.contains(&(false, false)));
    Ok(())
}
