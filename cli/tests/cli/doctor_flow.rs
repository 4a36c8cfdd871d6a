//! The causes that come from limits, breakers, ordering keys and caps.

use crate::{
    doctor::{DOCTOR, backdate, diagnosis},
    *,
};

#[tokio::test]
async fn a_paused_kind_a_reached_limit_and_a_held_one() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=sleep 600").await?;
    json(&bed, "limits set provider --kind k --global-concurrency 1").await?;
    json(&bed, "kinds pause k").await?;
    bed.run("select postrider.enqueue('k', timeout => '1 hour') from generate_series(1, 3)")
        .await?;
    bed.until_count("postrider._held", 3).await?;
    assert!(diagnosis(&bed, DOCTOR, &["kind_paused"]).await?.contains("postrider kinds resume k"));
    let status = json(&bed, "status").await?;
    assert_eq!((&status[0]["paused"], &status[0]["held"]), (&true.into(), &3.into()));

    json(&bed, "kinds resume k").await?;
    bed.until_count("postrider._held", 2).await?;
    diagnosis(&bed, DOCTOR, &[]).await?;
    backdate(&bed, &["available_at"], "10 minutes").await?;
    bed.run("update postrider._held set since = since - interval '10 minutes'").await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["limit_reached"])
            .await?
            .contains("provider is at its limit of 1 at once")
    );

    bed.run("set local search_path = postrider; select _throttle_limits('default', 'k', '1 hour')")
        .await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["limit_held"])
            .await?
            .contains("postrider limits resume provider")
    );
    Ok(())
}

#[tokio::test]
async fn an_open_breaker_and_a_full_queue() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=false").await?;
    json(&bed, "kinds set k --breaker").await?;
    bed.run("select postrider.enqueue('k') from generate_series(1, 50)").await?;
    diagnosis(&bed, DOCTOR, &["breaker_open", "retry_surge"]).await?;
    let shows = async || Ok(postrider(&bed, "status").text().await?.contains("k (breaker open)"));
    postrider_testbed::eventually("status to show it", shows).await?;

    json(&bed, "queues set default --max-backlog 50").await?;
    postrider(&bed, "enqueue k").fails(1, "queue default is full").await?;
    diagnosis(&bed, DOCTOR, &["breaker_open", "queue_full", "retry_surge"]).await.map(drop)
}

#[tokio::test]
async fn a_hot_key_and_one_that_a_dead_task_holds() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=read code; test $code = 1 && sleep 600; exit $code").await?;
    json(&bed, "kinds set k --dead-holds-key").await?;
    let slow = enqueue(&bed, "k 1 --ordering-key tenant-7").await?;
    let doomed = enqueue(&bed, "k 65 --ordering-key tenant-7").await?;
    enqueue(&bed, "k 0 --ordering-key tenant-7").await?;
    bed.until_state(slow, "running").await?;
    diagnosis(&bed, DOCTOR, &[]).await?;
    backdate(&bed, &["available_at"], "10 minutes").await?;
    assert!(diagnosis(&bed, DOCTOR, &["hot_key"]).await?.contains("tenant-7"));

    json(&bed, &format!("tasks cancel {slow} --yes")).await?;
    assert!(
        diagnosis(&bed, DOCTOR, &["held_key", "dead_tasks"])
            .await?
            .contains(&format!("dead replay {doomed}"))
    );
    json(&bed, "dead discard --ordering-key tenant-7 --yes").await?;
    bed.until_succeeded(1).await
}

#[tokio::test]
async fn busy_slots_come_with_a_size_that_fits_the_work() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let _worker =
        start(postrider(&bed, "work --concurrency 1 --handler").arg("k=sleep $(cat)")).await?;
    for seconds in [2, 600, 600] {
        enqueue(&bed, &format!("k {seconds}")).await?;
    }
    bed.until_count("postrider._workers() w where w #> '{queues, 0, kinds}' ? 'k'", 1).await?;
    backdate(&bed, &["available_at"], "10 minutes").await?;
    let findings = diagnosis(&bed, DOCTOR, &["slots_busy"]).await?;
    assert!(
        findings.contains("k computes for") && findings.contains("slots rather than 1"),
        "{findings}"
    );
    Ok(())
}
