//! Settings that a running fleet obeys.

use postrider_testbed::eventually;
use serde_json::json;

use crate::*;

const RUNNING: &str = "postrider.tasks where state = 'running'";

async fn until_slots(bed: &Bed, slots: u64) -> Result<()> {
    eventually("the slots", async || Ok(json(bed, "queues list").await?[0]["slots"] == slots)).await
}

#[tokio::test]
async fn the_concurrency_of_workers_is_overridden_until_it_is_unset() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let _worker =
        start(postrider(&bed, "work --name w --concurrency 2 --handler").arg("k=sleep 600"))
            .await?;
    bed.run("select postrider.enqueue('k') from generate_series(1, 30)").await?;
    bed.until_count(RUNNING, 2).await?;
    json(&bed, "queues set default --worker-concurrency 12").await?;
    bed.until_count(RUNNING, 12).await?;
    eventually("its load", async || {
        Ok(json(&bed, "workers list").await?[0]["queues"][0]["busy_slots"] == 12)
    })
    .await?;

    let worker = &json(&bed, "workers list").await?[0];
    assert_eq!(
        json!([worker["name"], worker["state"], worker["kinds"]]),
        json!(["w", "working", ["k"]])
    );
    assert_eq!(
        json!([worker["address"], worker["version"]]),
        json!(["127.0.0.1", env!("CARGO_PKG_VERSION")])
    );
    assert!(
        worker["memory_bytes"].as_u64() > Some(1 << 20)
            && worker["cores_used"].is_number()
            && worker["host_load"].is_number(),
        "{worker}"
    );
    assert!(postrider(&bed, "workers list").text().await?.contains("default 12/12"));

    json(&bed, "queues unset default").await?;
    until_slots(&bed, 2).await?;
    json(&bed, "tasks cancel --state running --yes").await?;
    bed.until_count("postrider.tasks where state = 'cancelled'", 12).await?;
    bed.until_count(RUNNING, 2).await
}

#[tokio::test]
async fn a_drained_worker_and_a_blocked_host_start_nothing() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let worker = async |name: &str| {
        start(&mut postrider(&bed, &format!("work --name {name} --handler k=true"))).await
    };
    let _workers = (worker("a").await?, worker("b").await?);
    postrider(&bed, "workers drain c").fails(1, "no worker is named").await?;
    assert_eq!(
        pluck(&json(&bed, "workers drain a").await?, "state"),
        json!(["drained", "working"])
    );
    bed.run("select postrider.enqueue('k') from generate_series(1, 20)").await?;
    bed.until_count("postrider.attempts where worker = 'b' and outcome = 'succeeded'", 20).await?;
    json(&bed, "workers resume a").await?;
    until_slots(&bed, 32).await?;

    let host = json(&bed, "workers list").await?[0]["host"].as_str().unwrap().to_uppercase();
    for (round, host) in [&host, "127.0.0.1", "127.0.0.0/8"].into_iter().enumerate() {
        assert_eq!(
            pluck(&json(&bed, &format!("workers block {host}")).await?, "state"),
            json!(["blocked", "blocked"])
        );
        assert_eq!(
            pluck(&json(&bed, "workers blocked").await?, "host"),
            json!([host.to_lowercase()])
        );
        let mut newcomer = worker("c").await?;
        until_slots(&bed, 0).await?;
        enqueue(&bed, "k").await?;
        doctor::diagnosis(&bed, doctor::DOCTOR, &["no_consumer"]).await?;
        newcomer.end(postrider_testbed::Signal::TERM).await?;
        assert_eq!(bed.count("postrider.attempts").await?, 20 + round as i64);
        json(&bed, &format!("workers unblock {host}")).await?;
        bed.until_succeeded(21 + round as i64).await?;
    }
    postrider(&bed, "workers unblock elsewhere").fails(1, "is not blocked").await?;
    postrider(&bed, "workers block 10.0.0.0/99").fails(1, "10.0.0.0/99").await.map(drop)
}

#[tokio::test]
async fn settings_change_one_by_one_and_are_audited() -> Result<()> {
    let bed = Bed::new().await?;
    let limits =
        |set: &Value| json!([set["global_concurrency"], set["rate_per_second"], set["burst"]]);
    json(&bed, "limits set x --kind a,b --kind c").await?;
    for noun in ["queues", "kinds", "limits"] {
        postrider(&bed, &format!("{noun} set x")).fails(2, "name a setting").await?;
        postrider(&bed, &format!("{noun} set x --burst 5"))
            .fails(1, "a burst needs a rate")
            .await?;
        json(&bed, &format!("{noun} set x --global-concurrency 3")).await?;
        assert_eq!(
            limits(&json(&bed, &format!("{noun} set x --rate 120/M --burst 5")).await?),
            json!([3, 2.0, 5])
        );
        assert!(postrider(&bed, &format!("{noun} list")).text().await?.contains("2/s, burst 5"));
        assert_eq!(
            limits(&json(&bed, &format!("{noun} unset x --rate")).await?),
            json!([3, null, null])
        );
        json(&bed, &format!("{noun} unset x --reason over")).await?;
        let action = &json(&bed, "audit").await?[0];
        assert_eq!(
            json!([action["action"], action["reason"]]),
            json!([format!("{noun} unset"), "over"])
        );
    }
    assert_eq!(bed.count("postrider._gate").await?, 0);
    postrider(&bed, "limits pause x").fails(1, "no limit named x").await.map(drop)
}
