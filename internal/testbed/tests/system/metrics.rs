//! Each metric's value after a known workload. Durations are checked against the database's own
//! record, or against a floor that the workload sets, so a slow machine cannot fail them.

use std::time::SystemTime;

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{
    Bed, Process, Signal, eventually,
    script::{Script, Step::*},
};

use crate::*;

const SCRIPTS: &str = r#"{queue="default",kind="script"}"#;
const QUEUE: &str = r#"{queue="default"}"#;
const LISTEN: &str = "--listen 127.0.0.1:0";

async fn value(process: &Process, name: &str, labels: &str) -> Result<f64> {
    metric(process, &format!("postrider_{name}{labels}")).await
}

async fn until_value(process: &Process, name: &str, labels: &str, wanted: f64) -> Result<()> {
    process.until_metric(&format!("postrider_{name}{labels}"), wanted).await
}

fn ending(outcome: &str, class: &str) -> String {
    format!(r#"{{queue="default",kind="script",outcome="{outcome}",error_class="{class}"}}"#)
}

#[tokio::test]
async fn attempts_are_counted_by_outcome_and_timed_as_the_database_records_them() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, worker) = (relay(&bed).await?, worker(&bed, LISTEN).await?);
    let planned = SystemTime::now() - Duration::from_secs(100);
    for task in [
        Script::of([Sleep(300)]).task().scheduled_at(planned),
        Script::writing().task().delay(millis(300)),
        Script::of([Fail("no".into())]).then([Panic]).then([]).task(),
        Script::of([Snooze(millis(10))]).then([Skip]).task(),
        Script::of([Doom]).task(),
        Script::of([Hang]).task().timeout(millis(200)).max_attempts(1),
    ] {
        bed.enqueue(task).await?;
    }
    bed.until_count("postrider.tasks where finished_at is not null", 6).await?;
    for (outcome, class, attempts) in [
        ("succeeded", "", 3.0),
        ("retried", "handler", 1.0),
        ("retried", "panic", 1.0),
        ("snoozed", "", 1.0),
        ("skipped", "", 1.0),
        ("dead", "handler", 1.0),
        ("dead", "timeout", 1.0),
    ] {
        until_value(&worker, "attempts_total", &ending(outcome, class), attempts).await?;
    }

    let histogram = async |name: &str| {
        let (count, sum) = (format!("{name}_seconds_count"), format!("{name}_seconds_sum"));
        tokio::try_join!(value(&worker, &count, SCRIPTS), value(&worker, &sum, SCRIPTS))
    };
    let recorded =
        async |query: &str| bed.get::<f64>(format!("select date_part('epoch', ({query}))")).await;
    let first_start = "(select min(started_at) from postrider.attempts where task_id = t.id)";
    let first_starts =
        recorded(&format!("select sum({first_start} - scheduled_at) from postrider.tasks t"))
            .await?;
    let claims = recorded("select sum(started_at - available_at) from postrider.attempts").await?;
    for (name, wanted_count, wanted_sum) in
        [("first_start_delay", 6.0, first_starts), ("claim_delay", 9.0, claims)]
    {
        let (count, sum) = histogram(name).await?;
        assert!(
            count == wanted_count && (sum - wanted_sum).abs() < 1e-6,
            "{name}: {count}, {sum}, not {wanted_sum}"
        );
    }
    // A task's transaction commits after the database has noted its end.
    let ceiling =
        |since: &str, rows: &str| format!("select sum(now() - {since}) from postrider.{rows}");
    let (count, sum) = histogram("run").await?;
    assert!(
        count == 9.0 && (0.5..recorded(&ceiling("started_at", "attempts")).await?).contains(&sum),
        "{count} {sum}"
    );
    let (count, sum) = histogram("end_to_end").await?;
    let lifetimes = first_starts + 0.5..recorded(&ceiling("scheduled_at", "tasks")).await?;
    assert!(count == 6.0 && first_starts > 100.0 && lifetimes.contains(&sum), "{count} {sum}");
    Ok(())
}

#[tokio::test]
async fn a_wait_is_charged_to_the_stage_that_caused_it() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_bundle("default", 1).await?;
    let hold = async || {
        let until: String = bed.get("select (now() + interval '500 ms')::text").await?;
        bed.until_count(format!("(select where now() > '{until}') later"), 1).await
    };
    bed.enqueue_copies(Script::of([Sleep(300)]), 2).await?;
    // A task is due a moment before its outbox row is written, and no stage counts that.
    let writing = "select date_part('epoch', sum(deliver_at - available_at))
        from postrider._outbox join postrider._live on id = task_id";
    let writing: f64 = bed.get(writing).await?;
    hold().await?;
    let relay = start(&mut node(&bed, &format!("relay {LISTEN}"))).await?;
    bed.until_published().await?;
    hold().await?;
    let worker = worker(&bed, &format!("{LISTEN} --concurrency 1")).await?;
    bed.until_succeeded(2).await?;

    let mut waits = Vec::new();
    for (process, stage) in [(&relay, "outbox"), (&worker, "broker"), (&worker, "worker")] {
        assert_eq!(value(process, &format!("{stage}_wait_seconds_count"), QUEUE).await?, 2.0);
        waits.push(value(process, &format!("{stage}_wait_seconds_sum"), QUEUE).await?);
    }
    assert!(
        waits[0] >= 1.0 && waits[1] >= 0.5 && waits[2] > 0.0 && waits[1] + waits[2] >= 1.3,
        "{waits:?}"
    );
    let claim_delays = value(&worker, "claim_delay_seconds_sum", SCRIPTS).await? - writing;
    assert!(
        (waits.iter().sum::<f64>() - claim_delays).abs() < 0.001,
        "{waits:?} do not add up to {claim_delays}"
    );
    assert_eq!(value(&relay, "tickets_published_total", "").await?, 2.0);
    Ok(())
}

#[tokio::test]
async fn every_relay_reports_the_whole_backlog_and_nothing_that_is_not_due() -> Result<()> {
    let bed = Bed::new().await?;
    let ago = |seconds| SystemTime::now() - Duration::from_secs(seconds);
    bed.add_dead("script", 4).await?;
    let relays = [
        start(&mut node(&bed, &format!("relay {LISTEN}"))).await?,
        start(&mut node(&bed, &format!("relay {LISTEN}"))).await?,
    ];
    let worker = worker(&bed, &format!("{LISTEN} --concurrency 2")).await?;
    // The oldest task waits for a retry, so it is not due, yet its age must show.
    bed.enqueue(Script::of([FailFor(Duration::from_secs(3600))]).task().scheduled_at(ago(5000)))
        .await?;
    bed.until_count("postrider.attempts where outcome = 'retried'", 1).await?;
    bed.enqueue_copies(Script::of([Gate]).task().scheduled_at(ago(100)), 5).await?;
    bed.enqueue_copies(Script::writing().task().delay(Duration::from_secs(3600)), 7).await?;

    for relay in &relays {
        for (name, wanted) in [("tasks_running", 2.0), ("tasks_due", 3.0), ("tasks_dead", 4.0)] {
            until_value(relay, name, SCRIPTS, wanted).await?;
        }
        assert!((5000.0..6000.0).contains(&value(relay, "oldest_due_age_seconds", SCRIPTS).await?));
        for (name, wanted) in [("outbox_depth", 0.0), ("queue_workers", 1.0), ("queue_paused", 0.0)]
        {
            until_value(relay, name, QUEUE, wanted).await?;
        }
    }
    assert_eq!(value(&worker, "worker_slots", QUEUE).await?, 2.0);
    until_value(&worker, "worker_busy_slots", QUEUE, 2.0).await?;

    bed.open_gate().await?;
    bed.until_succeeded(5).await?;
    bed.run("select postrider.cancel(id) from postrider.tasks where state = 'pending'").await?;
    bed.run("select postrider._set_paused('default', true)").await?;
    for name in ["tasks_due", "tasks_running", "oldest_due_age_seconds"] {
        until_value(&relays[0], name, SCRIPTS, 0.0).await?;
    }
    until_value(&relays[0], "queue_paused", QUEUE, 1.0).await?;
    until_value(&worker, "worker_held_tickets", QUEUE, 0.0).await
}

#[tokio::test]
async fn rows_that_stay_in_the_outbox_show_with_their_age() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue_copies(Script::writing(), 3).await?;
    bed.enqueue(Script::writing().task().delay(Duration::from_secs(3600))).await?;
    bed.run("update postrider._outbox set deliver_at = deliver_at - interval '500 seconds'")
        .await?;
    let mut stalled_relay = bed.pool.begin().await?;
    sqlx::query("select from postrider._outbox for update").execute(&mut *stalled_relay).await?;

    let relay = start(&mut node(&bed, &format!("relay {LISTEN}"))).await?;
    until_value(&relay, "outbox_depth", QUEUE, 3.0).await?;
    assert!((500.0..1000.0).contains(&value(&relay, "outbox_oldest_age_seconds", QUEUE).await?));
    Ok(())
}

#[tokio::test]
async fn a_killed_workers_attempts_and_lease_are_counted_once() -> Result<()> {
    let bed = Bed::new().await?;
    let relay = start(&mut node(&bed, &format!("relay {LISTEN}"))).await?;
    let mut victim = worker(&bed, SHORT_LEASE).await?;
    bed.enqueue_copies(Script::of([Hang]), 2).await?;
    bed.until_count("starts", 2).await?;
    victim.end(Signal::KILL).await?;
    until_value(&relay, "attempts_total", &ending("lost", "lost"), 2.0).await?;
    until_value(&relay, "leases_reclaimed_total", "", 1.0).await
}

#[tokio::test]
async fn labels_stay_few_and_process_figures_match_the_kernels() -> Result<()> {
    let bed = Bed::new().await?;
    let relay = start(&mut node(&bed, &format!("relay {LISTEN}"))).await?;
    let worker = worker(&bed, LISTEN).await?;
    bed.enqueue(NewTask::untyped("novel", &"secret")).await?;
    let unreadable = r#"{queue="default",kind="",outcome="unreadable",error_class="unknown_kind"}"#;
    eventually("an unknown kind", async || {
        Ok(value(&worker, "attempts_total", unreadable).await? > 0.0)
    })
    .await?;

    bed.run("select postrider.enqueue('k' || n, queue => 'idle') from generate_series(1, 1500) n")
        .await?;
    let due = async || -> Result<Vec<f64>> {
        let (_, text) = get(format!("{}/metrics", relay.url().await?)).await?;
        let lines = text
            .lines()
            .filter(|line| line.starts_with("postrider_tasks_due{") && !line.contains("novel"));
        Ok(lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect())
    };
    eventually("all to be counted", async || Ok(due().await?.iter().sum::<f64>() == 1500.0))
        .await?;
    assert!(due().await?.len() <= 1001);

    let before = relay.usage()?.cpu.as_secs_f64();
    let (user, system) = ("process_cpu_user_seconds_total", "process_cpu_system_seconds_total");
    let reported = value(&relay, user, "").await? + value(&relay, system, "").await?;
    // The kernel's figure has whole ticks.
    assert!(
        (before - 0.03..relay.usage()?.cpu.as_secs_f64() + 0.03).contains(&reported)
            && reported > 0.0
    );
    assert!(value(&relay, "process_voluntary_context_switches_total", "").await? > 0.0);
    value(&worker, "process_involuntary_context_switches_total", "").await.map(drop)
}
