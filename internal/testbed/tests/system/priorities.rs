//! Priorities, through a real fleet.

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{
    Bed, Signal,
    script::{Mortal, Script, Step::*},
};

use crate::{SHORT_LEASE, fleet, millis, relay, worker};

const STARTED: &str = "select string_agg(coalesce(t.correlation_id, '.'), '' order by s.at)
    from starts s join postrider.tasks t on t.id = s.task_id";

fn labelled(label: &str, priority: u8) -> NewTask {
    Script::of([]).task().correlation_id(label).priority(priority)
}

#[tokio::test]
async fn an_early_priority_passes_tickets_in_the_broker() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_bundle("default", 1).await?;
    bed.enqueue(Script::of([Gate])).await?;
    bed.enqueue_copies(Script::of([]), 200).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 1").await?);
    bed.until_count("starts", 1).await?;
    bed.enqueue_all([labelled("2", 2), labelled("1", 1)]).await?;
    bed.open_gate().await?;
    bed.until_succeeded(203).await?;
    assert!(bed.get::<String>(STARTED).await?.starts_with(".12..."));
    Ok(())
}

#[tokio::test]
async fn priority_never_reorders_a_key_and_a_delay_still_holds() -> Result<()> {
    let bed = Bed::new().await?;
    let ordered = [labelled("a", 5), labelled("b", 1), labelled("c", 3)];
    bed.enqueue_all(ordered.map(|task| task.ordering_key("k").tenant("t"))).await?;
    let _fleet = fleet(&bed).await?;
    bed.until_succeeded(3).await?;
    bed.enqueue_all([labelled("e", 1).delay(millis(3500)), labelled("d", 1).delay(millis(300))])
        .await?;
    bed.until_succeeded(5).await?;
    assert_eq!(bed.get::<String>(STARTED).await?, "abcde");
    let early = "starts s join postrider.tasks t on t.id = s.task_id where s.at < t.scheduled_at";
    assert_eq!(bed.count(early).await?, 0);
    Ok(())
}

#[tokio::test]
async fn tenant_and_priority_hold_through_retries_rescues_and_replays_and_are_inherited()
-> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let mut first = worker(&bed, SHORT_LEASE).await?;
    let script =
        Script::of([Hang]).then([Fail("no".into())]).then([Doom]).then([Enqueue(Script::of([]))]);
    let task = bed
        .enqueue(NewTask::new(&Mortal(script)).max_attempts(5).tenant("acme").priority(1))
        .await?;
    bed.until_count("starts", 1).await?;
    first.end(Signal::KILL).await?;
    let _second = worker(&bed, "").await?;
    bed.until_state(task, "dead").await?;
    bed.replay(task).await?;
    // The task, its follow-up and its child.
    bed.until_succeeded(3).await?;
    assert_eq!(bed.count("postrider.tasks where tenant = 'acme' and priority = 1").await?, 3);
    Ok(())
}

#[tokio::test]
async fn bad_tenants_and_priorities_are_refused_by_name() -> Result<()> {
    let bed = Bed::new().await?;
    let task = || Script::of([]).task();
    for (bad, cause) in [
        (task().priority(0), "priority must be from 1"),
        (task().priority(6), "priority must be from 1"),
        (task().tenant(""), "tenant must be 1 to 512 bytes"),
        (task().tenant("é".repeat(257)), "tenant must be 1 to 512 bytes"),
        (task().tenant("a\0"), "tenant contains NUL"),
    ] {
        let refusal = bed.enqueue(bad).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    for (bad, cause) in [("priority => 70000", "priority must"), ("tenant => ''", "tenant must")] {
        let refusal = bed.run(format!("select postrider.enqueue('k', {bad})")).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(cause), "{refusal:#}");
    }
    assert_eq!(bed.count("postrider.tasks").await?, 0);
    Ok(())
}

#[tokio::test]
async fn shortest_first_takes_the_backlog_out_of_due_order() -> Result<()> {
    let bed = Bed::new().await?;
    let (slow, quick) = (Script::of([Sleep(400)]).task(), NewTask::untyped("quick", &()));
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 1").await?);
    bed.enqueue_all([slow.clone(), quick.clone()]).await?;
    bed.until_succeeded(2).await?;
    bed.run(
        r#"select postrider._set_queue('default', '{"shortest_first": true}');
        update postrider._run_time set seconds = seconds / 100 where kind = 'quick'"#,
    )
    .await?;
    bed.enqueue_all([slow.clone(), slow, quick.clone(), quick]).await?;
    bed.until_succeeded(6).await?;
    let kinds: Vec<String> =
        bed.column("select kind from postrider.tasks order by finished_at").await?;
    assert_eq!(kinds[2..], ["quick", "quick", "script", "script"]);
    Ok(())
}
