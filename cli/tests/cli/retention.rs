use anyhow::Result;
use postrider_testbed::Bed;
use serde_json::json;

use crate::{Run, enqueue, fleet, json, pluck, postrider};

/// Does what a relay with a retention of a day does, until nothing is left to do.
async fn prune(bed: &Bed) -> Result<Vec<String>> {
    while bed.get("select postrider._prune('1 day')").await? {}
    bed.column("select distinct key from postrider.tasks order by 1").await
}

async fn add(bed: &Bed, state: &str, kind: &str, age: &str, copies: u32) -> Result<()> {
    bed.run(format!(
        "select postrider.enqueue('{kind}') from generate_series(1, {copies});
        update postrider._live set key = '{kind} {state} {age}'; {};
        update postrider._finished set finished_at = now() - interval '{age}'
        where key = '{kind} {state} {age}'",
        Bed::finishing(state, "true")
    ))
    .await
}

#[tokio::test]
async fn each_kind_is_kept_for_as_long_as_it_says() -> Result<()> {
    let bed = Bed::new().await?;
    json(&bed, "kinds set brief --retention 1h --dead-retention 2d").await?;
    json(&bed, "kinds set long --retention 30d").await?;
    // More than a batch of what must stay lies ahead of what must go.
    add(&bed, "succeeded", "long", "3 days", 5100).await?;
    for (state, kind, age) in [
        ("succeeded", "brief", "1 minute"),
        ("succeeded", "brief", "2 hours"),
        ("succeeded", "usual", "2 hours"),
        ("succeeded", "usual", "2 days"),
        ("succeeded", "long", "40 days"),
        ("dead", "brief", "1 day"),
        ("dead", "brief", "3 days"),
        ("dead", "long", "400 days"),
    ] {
        add(&bed, state, kind, age, 1).await?;
    }
    let kept = [
        "brief dead 1 day",
        "brief succeeded 1 minute",
        "long dead 400 days",
        "long succeeded 3 days",
        "usual succeeded 2 hours",
    ];
    assert_eq!(prune(&bed).await?, kept);

    // A new setting reaches the tasks that have finished already.
    json(&bed, "kinds set usual --retention 1h").await?;
    json(&bed, "kinds unset long --retention").await?;
    assert_eq!(prune(&bed).await?, kept[..3]);
    assert_eq!(
        pluck(&json(&bed, "kinds list").await?, "dead_retention_seconds"),
        json!([172_800.0, null])
    );
    Ok(())
}

#[tokio::test]
async fn a_payload_can_go_at_success_and_a_pruned_dead_task_frees_its_key() -> Result<()> {
    let bed = Bed::new().await?;
    json(&bed, "kinds set k --drop-payload --dead-retention 1h").await?;
    let _fleet = fleet(&bed, "k=grep -q good && echo postrider:result 7 >&2").await?;
    assert_eq!(postrider(&bed, r#"enqueue k "good" --wait 1m"#).text().await?, "7\n");
    let dead = enqueue(&bed, r#"k "bad" --key 1 --max-attempts 1"#).await?;
    bed.until_state(dead, "dead").await?;
    assert_eq!(pluck(&json(&bed, "tasks list --payload").await?, "payload"), json!(["bad", null]));

    bed.run("update postrider._finished set finished_at = now() - interval '2 hours'").await?;
    bed.until_count("postrider.tasks where state = 'dead'", 0).await?;
    assert_eq!(bed.count("postrider._attempt").await?, 0);
    assert_ne!(enqueue(&bed, "k --key 1 --delay 1h").await?, dead);
    Ok(())
}
