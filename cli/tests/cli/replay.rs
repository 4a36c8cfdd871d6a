//! Guarded replay. How closely it keeps its rate is for the load test.

use anyhow::Result;
use postrider_testbed::{Bed, Signal, eventually};
use serde_json::json;
use tempfile::TempDir;

use crate::*;

/// A handler that fails for good until the file `mended` exists.
fn fragile(folder: &TempDir) -> String {
    format!("k=test -e {}/mended || {{ echo still down >&2; exit 65; }}", folder.path().display())
}

async fn until_replay(bed: &Bed, field: &str, wanted: Value) -> Result<Value> {
    let latest = async || Ok::<_, anyhow::Error>(json(bed, "replays list").await?[0].clone());
    eventually(&format!("{field} to be {wanted}"), async || Ok(latest().await?[field] == wanted))
        .await?;
    latest().await
}

async fn expect_each_ran_once(bed: &Bed, tasks: i64) -> Result<()> {
    bed.until_succeeded(tasks).await?;
    assert_eq!(bed.count("postrider.attempts").await?, tasks);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_shows_count_groups_and_duration_and_changes_nothing() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("a", 200).await?;
    bed.add_dead("b", 5).await?;
    bed.run("update postrider._finished set expires_at = now() where kind = 'b' and key < '3'")
        .await?;
    let preview = json(&bed, "dead replay --dry-run --rate 2/s").await?;
    assert_eq!(
        [&preview["count"], &preview["expired"], &preview["duration_seconds"]],
        [203, 2, 104]
    );
    assert_eq!(pluck(&preview["groups"], "count"), json!([200, 3]));
    assert_eq!(
        pluck(&json(&bed, "dead replay --dry-run --limit 7").await?["groups"], "count"),
        json!([7])
    );
    assert!(
        postrider(&bed, "dead replay --dry-run --rate 2/s")
            .text()
            .await?
            .contains("203 tasks in about 1m44s")
    );
    postrider(&bed, "dead replay").fails(2, "--yes").await?;
    assert_eq!(
        (bed.count("postrider.tasks where state = 'dead'").await?, json(&bed, "audit").await?),
        (205, json!([]))
    );
    Ok(())
}

#[tokio::test]
async fn it_halts_after_the_trial_while_the_fault_remains_and_resumes() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    bed.add_dead("k", 60).await?;
    let _fleet = fleet(&bed, &fragile(&folder)).await?;
    postrider(&bed, "dead replay --yes")
        .fails(1, "too many tasks failed again, with: still down")
        .await?;
    let replay = until_replay(&bed, "in_flight", json!(0)).await?;
    let failed = replay["failed"].as_i64().unwrap();
    assert!(
        (3..=10).contains(&failed)
            && replay["state"] == "halted"
            && replay["waiting"] == 60 - failed,
        "{replay}"
    );
    assert_eq!(bed.count("postrider.attempts").await?, failed);

    std::fs::write(folder.path().join("mended"), "")?;
    json(&bed, &format!("replays resume {} --rate 500/s", replay["id"])).await?;
    until_replay(&bed, "state", json!("finished")).await?;
    assert_eq!(
        bed.count("postrider.tasks where state = 'succeeded'").await?,
        60,
        "the trial is tried again"
    );
    let replay = &json(&bed, "replays list").await?[0];
    assert_eq!(
        ["replayed", "succeeded", "failed", "skipped"].map(|name| replay[name].clone()),
        [60, 60, 0, 0]
    );
    postrider(&bed, &format!("replays resume {}", replay["id"])).fails(1, "is finished").await?;
    postrider(&bed, "replays stop 999").fails(1, "no replay 999").await.map(drop)
}

#[tokio::test]
async fn it_halts_when_the_fault_returns_after_the_trial_also_for_tasks_that_retry() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 400).await?;
    bed.run("update postrider._finished set max_attempts = 5, backoff_base = '1 hour'").await?;
    let _fleet = fleet(&bed, "k=test $(tr -dc 0-9) -le 40").await?;
    postrider(&bed, "dead replay --yes --max-in-flight 10").fails(1, "halted").await?;
    let replay = until_replay(&bed, "in_flight", json!(0)).await?;
    assert!(
        replay["succeeded"] == 40 && (21..=40).contains(&replay["failed"].as_i64().unwrap()),
        "{replay}"
    );
    Ok(())
}

#[tokio::test]
async fn it_survives_a_killed_command_and_relay_and_never_outruns_its_rate() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 200).await?;
    let (mut first_relay, _worker) = fleet(&bed, "k=true").await?;
    let mut command = Process::spawn(&mut postrider(&bed, "dead replay --yes --rate 40/s"))?;
    bed.until_count("postrider._replay where succeeded > 20", 1).await?;
    command.end(Signal::KILL).await?;
    first_relay.end(Signal::KILL).await?;

    let _relays = (relay(&bed).await?, relay(&bed).await?);
    expect_each_ran_once(&bed, 200).await?;
    assert_eq!(until_replay(&bed, "state", json!("finished")).await?["succeeded"], 200);
    let busiest_two_seconds = "select max(tasks) from (
        select count(*) over (order by at range between '2 seconds' preceding and current row) as tasks
        from postrider._task_action) t";
    assert!(bed.get::<i64>(busiest_two_seconds).await? <= 90);
    Ok(())
}

#[tokio::test]
async fn slow_tasks_leave_half_the_slots_to_fresh_ones_and_a_stop_holds() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 30).await?;
    let _relay = relay(&bed).await?;
    let _worker =
        start(postrider(&bed, "work --concurrency 4 --handler fresh=true").arg("k=sleep 600"))
            .await?;
    let id = json(&bed, "dead replay --yes --detach --trial 0").await?["replay"]["id"].take();
    bed.until_count("postrider.tasks where state = 'running'", 2).await?;
    bed.run("select postrider.enqueue('fresh') from generate_series(1, 20)").await?;
    bed.until_succeeded(20).await?;
    assert_eq!(json(&bed, &format!("replays stop {id}")).await?["replayed"], 2);

    json(&bed, "tasks cancel --kind k --yes").await?;
    assert_eq!(until_replay(&bed, "in_flight", json!(0)).await?["waiting"], 28);
    postrider(&bed, &format!("replays watch {id}")).fails(1, "was stopped").await.map(drop)
}

#[tokio::test]
async fn overlapping_replays_take_each_task_once_even_if_it_dies_again() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    bed.add_dead("k", 100).await?;
    for _ in 0..2 {
        json(&bed, "dead replay --yes --detach --max-failures 100%").await?;
    }
    bed.add_dead("later", 3).await?;
    bed.run("update postrider._finished set expires_at = now() where key = '100'").await?;
    let _fleet = (fleet(&bed, &fragile(&folder)).await?, relay(&bed).await?);
    bed.until_count("postrider._replay where state = 'finished'", 2).await?;

    assert_eq!(bed.count("postrider.tasks where state = 'dead' and attempt = 1").await?, 99);
    assert_eq!(bed.count("postrider.tasks where state = 'dead' and attempt = 0").await?, 4);
    assert_eq!(pluck(&json(&bed, "replays list").await?, "expired"), json!([1, 1]));
    Ok(())
}

#[tokio::test]
async fn one_task_is_replayed_elsewhere_with_a_corrected_payload_and_the_old_one_is_kept()
-> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    bed.add_dead("k", 2).await?;
    let _relay = relay(&bed).await?;
    let _worker =
        start(postrider(&bed, "work --queue other --handler").arg("k=grep -q mended")).await?;
    let task: uuid::Uuid = bed.get("select id from postrider.tasks where key = '2'").await?;
    postrider(&bed, "dead replay --yes --payload {}").fails(2, "one task").await?;
    let refusal = postrider(&bed, &format!("dead replay {task} --yes --payload secret"))
        .fails(2, "not JSON")
        .await?;
    assert!(!refusal.stderr.contains("secret"));

    let file = folder.path().join("payload.json");
    std::fs::write(&file, "\u{FEFF}{\r\n \"n\": \"mended\"\r\n}\r\n")?;
    json(
        &bed,
        &format!(
            "dead replay {task} --yes --to-queue other --reason typo --payload @{}",
            file.display()
        ),
    )
    .await?;
    expect_each_ran_once(&bed, 1).await?;
    let shown = json(&bed, &format!("tasks show {task} --payload")).await?;
    assert_eq!(
        [&shown["payload"], &shown["actions"][0]["old_payload"]],
        [&json!({"n": "mended"}), &json!({"n": 2})]
    );
    assert_eq!(
        [&shown["queue"], &shown["key"], &shown["actions"][0]["reason"]],
        ["other", "2", "typo"]
    );
    for arguments in [&format!("tasks show {task} --json"), "audit --json"] {
        assert!(!postrider(&bed, arguments).text().await?.contains(r#""n""#));
    }
    Ok(())
}
