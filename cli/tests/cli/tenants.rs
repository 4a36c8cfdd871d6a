//! Tenants and priorities, as operators see and change them.

use serde_json::json;

use crate::{
    doctor::{DOCTOR, backdate, diagnosis},
    *,
};

async fn why(bed: &Bed, task: uuid::Uuid) -> Result<Value> {
    Ok(json(bed, &format!("tasks show {task}")).await?["waiting_reason"].take())
}

#[tokio::test]
async fn tenants_are_listed_weighed_paused_and_filtered_by() -> Result<()> {
    let bed = Bed::new().await?;
    assert_eq!(json(&bed, "tenants list").await?, json!([]));
    json(&bed, "tenants pause <acme>").await?;
    assert_eq!(json(&bed, "tenants set <acme> --weight 2.5").await?["weight"], 2.5);
    let task = enqueue(&bed, "k --tenant <acme> --priority 2").await?;
    enqueue(&bed, "k --tenant <acme>").await?;
    let _fleet = fleet(&bed, "k=echo postrider:log of $POSTRIDER_TENANT >&2").await?;
    let other = enqueue(&bed, "k --tenant other").await?;
    bed.until_succeeded(1).await?;
    postrider_testbed::eventually("the log line", async || {
        Ok(postrider(&bed, &format!("tasks show {other}")).text().await?.contains("of other"))
    })
    .await?;

    let by_backlog = json(&bed, "tenants list").await?;
    assert_eq!(pluck(&by_backlog, "name"), json!(["<acme>", "other"]));
    assert_eq!(
        (pluck(&by_backlog, "due"), pluck(&by_backlog, "share")),
        (json!([2, 0]), json!([0.0, 1.0]))
    );
    assert_eq!(
        pluck(&json(&bed, "tenants list --sort SHARE --limit 1").await?, "name"),
        json!(["other"])
    );
    assert!(postrider(&bed, "status").text().await?.contains("<acme>"));
    assert_eq!(
        pluck(&json(&bed, "tasks list --tenant <acme> --priority 2").await?, "id"),
        json!([task])
    );
    assert_eq!(why(&bed, task).await?, "It waits since its tenant is paused.");
    assert!(diagnosis(&bed, DOCTOR, &["tenant_paused"]).await?.contains("<acme>"));

    json(&bed, "tenants resume <acme>").await?;
    bed.until_succeeded(3).await?;
    assert_eq!(why(&bed, task).await?, Value::Null);
    postrider(&bed, "tenants set a --weight 0").fails(2, "a weight is a number").await?;
    postrider(&bed, "enqueue k --priority 6").fails(2, "from 1 (first) to 5 (last)").await.map(drop)
}

#[tokio::test]
async fn limits_for_tenants_are_set_overridden_and_unset() -> Result<()> {
    let bed = Bed::new().await?;
    json(&bed, "limits set l --kind k").await?;
    for scope in ["queues", "kinds", "limits"] {
        json(&bed, &format!("{scope} set l --tenant-concurrency 1 --tenant-rate 120/m")).await?;
        let set = json(&bed, &format!("{scope} set l --tenant big --tenant-concurrency 9")).await?;
        assert!(set["tenant_concurrency"] == 1 && set["tenant_rate_per_second"] == 2.0, "{set}");
        assert_eq!(set["tenant_overrides"]["big"]["tenant_concurrency"], 9);
        let mixed = format!("{scope} set l --tenant big --rate 1/s");
        postrider(&bed, &mixed).fails(2, "only the tenant concurrency").await?;
        let unset = json(&bed, &format!("{scope} unset l --tenant big")).await?;
        assert!(
            unset["tenant_overrides"] == json!({}) && unset["tenant_concurrency"] == 1,
            "{unset}"
        );
    }

    let _fleet = fleet(&bed, "k=sleep 600").await?;
    enqueue(&bed, "k --tenant t").await?;
    let second = enqueue(&bed, "k --tenant t").await?;
    bed.until_count("postrider.attempts", 1).await?;
    let reason = "It waits since its tenant runs 1 at once, its limit in the limit l.";
    assert_eq!(why(&bed, second).await?, reason);

    let queue = json(&bed, "queues set q --shortest-first --bundle AUTO").await?;
    assert!(queue["shortest_first"] == true && queue["bundle_auto"] == true, "{queue}");
    assert_eq!(json(&bed, "queues unset q --shortest-first").await?["shortest_first"], false);
    Ok(())
}

#[tokio::test]
async fn doctor_names_a_starving_priority_and_its_tasks_can_be_moved_forward() -> Result<()> {
    let bed = Bed::new().await?;
    json(&bed, "queues set default --worker-concurrency 1").await?;
    bed.run("select postrider.enqueue('k', priority => 2, timeout => '1 hour') from generate_series(1, 2)").await?;
    let last = enqueue(&bed, "k --priority 5").await?;
    let _fleet = fleet(&bed, "k=sleep 600").await?;
    bed.until_count("postrider.attempts", 1).await?;
    assert_eq!(why(&bed, last).await?, "It waits behind tasks of priority 2.");
    backdate(&bed, &["available_at"], "10 minutes").await?;
    let advice = diagnosis(&bed, DOCTOR, &["priority_starving", "slots_busy"]).await?;
    assert!(advice.contains("tasks prioritize --queue default --priority 5 --to 2"), "{advice}");

    assert_eq!(json(&bed, "tasks prioritize --priority 5 --to 1 --yes").await?["changed"], 1);
    json(&bed, "tasks cancel --state running --yes").await?;
    bed.until_state(last, "running").await
}

#[tokio::test]
async fn schedules_subscriptions_files_and_exports_carry_tenant_and_priority() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    json(&bed, "schedules add s --cron @yearly --kind k --tenant t --priority 2").await?;
    json(&bed, "schedules run s").await?;
    let topic = format!("{}.#", bed.name);
    json(&bed, &format!("subscriptions add s --topic {topic} --kind k --tenant t --priority 2"))
        .await?;
    bed.until_count("postrider._subscription where waiting is not null", 1).await?;
    bed.publish("e", 1..=1, "").await?;
    let ranked = "postrider.tasks where state = 'pending' and tenant = 't' and priority = 2";
    bed.until_count(ranked, 2).await?;

    bed.run(Bed::finishing("dead", "key is null")).await?;
    let file = std::env::temp_dir().join(&bed.name);
    std::fs::write(&file, postrider(&bed, "dead export --tenant t").text().await?)?;
    json(&bed, &format!("enqueue --file {}", file.display())).await?;
    std::fs::remove_file(file)?;
    bed.until_count(ranked, 2).await
}
