//! Tenants and their limits, through a real fleet.

use std::time::Duration;

use anyhow::Result;
use postrider_producer::NewTask;
use postrider_testbed::{
    Bed, eventually,
    script::{
        Script,
        Step::{self, *},
    },
};

use crate::{expect_one_effect_each, fleet, relay, three_workers, worker};

const STARTS: &str = "starts s join postrider.tasks t on t.id = s.task_id";

fn of(tenant: &str, steps: impl Into<Vec<Step>>) -> NewTask {
    Script::of(steps).task().tenant(tenant)
}

async fn until_starts(bed: &Bed, tenant: &str, starts: i64) -> Result<()> {
    bed.until_count(format!("{STARTS} where tenant = '{tenant}'"), starts).await
}

#[tokio::test]
async fn a_small_tenant_and_tasks_without_one_pass_a_large_backlog() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue_copies(of("import", [Sleep(50)]), 3000).await?;
    let _fleet = (relay(&bed).await?, worker(&bed, "--concurrency 2").await?);
    eventually("some starts", async || Ok(bed.count("starts").await? > 10)).await?;
    for task in [of("small", []), Script::of([]).task()] {
        bed.until_state(bed.enqueue(task).await?, "succeeded").await?;
    }
    assert!(bed.count("starts").await? < 1000);
    Ok(())
}

#[tokio::test]
async fn a_tenant_at_its_concurrency_delays_nobody_and_an_override_holds() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_limit("queue", "default", r#"{"tenant_concurrency": 2}"#).await?;
    bed.set_limit("queue", "default", r#"{"tenant": "large", "tenant_concurrency": 5}"#).await?;
    for tenant in ["usual", "large"] {
        bed.enqueue_copies(of(tenant, [Gate, Write]), 30).await?;
    }
    let _fleet = (relay(&bed).await?, three_workers(&bed, "").await?);
    until_starts(&bed, "usual", 2).await?;
    until_starts(&bed, "large", 5).await?;
    bed.enqueue_copies(of("other", [Write]), 20).await?;
    bed.until_succeeded(20).await?;
    assert_eq!(bed.count("starts").await?, 27);

    bed.open_gate().await?;
    expect_one_effect_each(&bed, 80).await?;
    let most = "select max(running) from (
        select tenant, sum(step) over (partition by tenant order by moment, step) as running
        from postrider.tasks t join postrider.attempts a on a.task_id = t.id,
            lateral (values (a.started_at, 1), (a.finished_at, -1)) event (moment, step)) e
        group by tenant order by tenant";
    let most: Vec<i64> = bed.column(most).await?;
    assert!(most[0] == 5 && most[1] <= 2 && most[2] == 2, "{most:?}");
    Ok(())
}

#[tokio::test]
async fn each_tenant_has_a_rate_of_its_own_across_the_kinds_of_a_limit() -> Result<()> {
    let bed = Bed::new().await?;
    let limit = r#"{"kinds": ["script", "quick"], "tenant_rate": 0.0001}"#;
    bed.set_limit("limit", "provider", limit).await?;
    bed.set_limit("limit", "provider", r#"{"tenant": "fast", "tenant_rate": 20}"#).await?;
    let quick = NewTask::untyped("quick", &());
    bed.enqueue_all([of("a", []), quick.clone().tenant("a"), quick.tenant("b"), of("b", [])])
        .await?;
    bed.enqueue_copies(of("fast", []), 30).await?;
    let _fleet = (relay(&bed).await?, three_workers(&bed, "").await?);
    bed.until_count("postrider.tasks where tenant = 'fast' and state = 'succeeded'", 30).await?;
    assert_eq!(bed.count("postrider.attempts").await?, 32);
    let span = "select date_part('epoch', max(a.started_at) - min(a.started_at))
        from postrider.tasks t join postrider.attempts a on a.task_id = t.id where tenant = 'fast'";
    assert!(bed.get::<f64>(span).await? >= 29.0 / 20.0 - 0.15);

    bed.set_limit("limit", "provider", r#"{"tenant_rate": null}"#).await?;
    bed.until_succeeded(34).await
}

#[tokio::test]
async fn a_paused_or_throttled_tenant_waits_alone_until_it_is_resumed() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    bed.set_tenant("paused", r#"{"paused_at": "2020-01-01"}"#).await?;
    bed.enqueue(of("throttled", [ThrottleTenant(Duration::from_secs(3600))])).await?;
    bed.until_count("postrider.attempts where outcome = 'retried'", 1).await?;
    for tenant in ["paused", "throttled", "other"] {
        bed.enqueue_copies(of(tenant, []), 5).await?;
    }
    bed.until_succeeded(5).await?;
    assert_eq!(bed.count("starts").await?, 6);

    for (tenant, succeeded) in [("paused", 10), ("throttled", 15)] {
        bed.set_tenant(tenant, r#"{"paused_at": null}"#).await?;
        bed.until_succeeded(succeeded).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_tenants_task_can_be_replaced_debounced_moved_and_cancelled_with_nothing_piling_up()
-> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let debounced = |run: u64| of("t", [Return(run.into())]).key("k").debounce(crate::millis(200));
    for run in 1..=100 {
        bed.enqueue(debounced(run)).await?;
    }
    let later = bed.enqueue(of("t", []).delay(Duration::from_secs(3600))).await?;
    let gone = bed.enqueue(of("t", [])).await?;
    bed.run(format!("select postrider.cancel('{gone}')")).await?;
    assert_eq!(bed.count("postrider._held").await?, 2);
    bed.until_count("postrider._notice", 0).await?;

    let _worker = worker(&bed, "").await?;
    bed.until_count("postrider.tasks where result = '100'", 1).await?;
    bed.run(format!("select postrider.reschedule('{later}')")).await?;
    bed.until_succeeded(2).await?;
    assert_eq!((bed.count("starts").await?, bed.count("postrider._held").await?), (2, 0));
    Ok(())
}

#[tokio::test]
async fn a_flood_under_a_limit_does_not_pass_through_the_broker() -> Result<()> {
    let bed = Bed::new().await?;
    bed.set_limit("kind", "script", r#"{"rate": 0.001}"#).await?;
    let relay = crate::start(&mut crate::node(&bed, "relay --listen 127.0.0.1:0")).await?;
    let _worker = worker(&bed, "").await?;
    bed.set_bundle("default", 1).await?;
    bed.enqueue_copies(Script::of([]), 5100).await?;
    bed.until_state(bed.enqueue(NewTask::untyped("quick", &())).await?, "succeeded").await?;
    bed.until_count("postrider._held", 5099).await?;
    assert!(crate::metric(&relay, "postrider_tickets_published_total").await? < 200.0);
    Ok(())
}
