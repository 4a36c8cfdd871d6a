//! `tasks cancel` and `reschedule`, and the audit trail.

use anyhow::Result;
use postrider_testbed::{Bed, eventually};
use serde_json::json;

use crate::*;

#[tokio::test]
async fn tasks_are_rescheduled_and_cancelled_in_bulk_after_a_preview() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, "k=true").await?;
    let later = "scheduled_at => now() + '7 days'";
    bed.run(format!(
        "select postrider.enqueue(case when n > 20 then 'junk' else 'k' end, {later}) from generate_series(1, 2520) n"
    ))
    .await?;

    assert_eq!(json(&bed, "tasks cancel --kind junk --dry-run").await?["count"], 2500);
    postrider(&bed, "tasks cancel --kind junk").fails(2, "--yes").await?;
    assert_eq!(
        json(&bed, "tasks reschedule --to 2099-01-01 --kind junk --yes").await?["changed"],
        2500
    );
    assert_eq!(bed.count("postrider.tasks where scheduled_at = '2099-01-01Z'").await?, 2500);
    assert_eq!(json(&bed, "tasks cancel --kind junk --yes").await?["changed"], 2500);
    assert_eq!(bed.count("postrider._outbox").await?, 20);

    assert_eq!(json(&bed, "tasks reschedule --to NOW --yes").await?["changed"], 20);
    bed.until_succeeded(20).await?;
    let finished: uuid::Uuid = bed.get("select id from postrider.tasks limit 1").await?;
    postrider(&bed, &format!("tasks cancel {finished} --yes"))
        .fails(1, "no unfinished task")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_locked_task_is_reported_and_holds_up_no_other() -> Result<()> {
    let bed = Bed::new().await?;
    let (held, _free) = (enqueue(&bed, "k").await?, enqueue(&bed, "k").await?);
    let mut application = bed.pool.begin().await?;
    sqlx::query("select postrider.reschedule($1)").bind(held).execute(&mut *application).await?;
    assert!(
        postrider(&bed, "tasks cancel --yes")
            .fails(1, "left 1 task")
            .await?
            .stdout
            .contains("Cancelled 1 task")
    );
    Ok(())
}

#[tokio::test]
async fn a_running_program_shows_its_notes_and_is_killed_by_a_cancel() -> Result<()> {
    let bed = Bed::new().await?;
    let notes = r#"printf 'postrider:log pid %s\r\npostrider:progress 3/10\n' $$ >&2"#;
    let _fleet = fleet(&bed, &format!("k={notes}; exec sleep 600")).await?;
    let task = enqueue(&bed, "k").await?;
    let attempt = async || {
        Ok::<_, anyhow::Error>(
            json(&bed, &format!("tasks show {task}")).await?["attempts"][0].clone(),
        )
    };
    eventually("its progress", async || {
        Ok(attempt().await?["progress"] == json!({"done": 3, "total": 10}))
    })
    .await?;
    let pid = attempt().await?["log"][0]["text"].as_str().unwrap().replace("pid ", "");
    let is_sleeping = || {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") S "))
    };
    eventually("the program to sleep", async || Ok(is_sleeping())).await?;

    assert_eq!(json(&bed, "tasks cancel --state pending --yes").await?["changed"], 0);
    assert_eq!(
        json(&bed, &format!("tasks cancel {task} --yes --actor oncall")).await?["changed"],
        1
    );
    bed.until_state(task, "cancelled").await?;
    eventually("the program to end", async || Ok(!is_sleeping())).await?;
    let timeline = postrider(&bed, &format!("tasks show {task}")).text().await?;
    assert!(
        timeline.contains("3 of 10") && timeline.contains("cancel requested by oncall"),
        "{timeline}"
    );
    Ok(())
}

#[tokio::test]
async fn every_action_is_recorded_with_who_what_and_why() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 30).await?;
    let actions = [
        ("dead replay", "--yes --detach", json!(10)),
        ("replays stop", "1", json!(null)),
        ("replays resume", "1 --detach", json!(null)),
        ("tasks reschedule", "--to 1h --limit 4 --yes", json!(4)),
        ("tasks cancel", "--kind k --yes", json!(10)),
        ("dead discard", "--yes", json!(20)),
        ("queues pause", "default", json!(null)),
        ("queues resume", "default", json!(null)),
        ("queues set", "default --bundle 5", json!(null)),
        ("queues unset", "default", json!(null)),
    ];
    for (action, arguments, _) in &actions {
        let mut command = postrider(&bed, &format!("{action} {arguments} --reason"));
        command.arg(format!("why {action}")).env("POSTRIDER_ACTOR", "oncall").text().await?;
    }
    postrider(&bed, "replays resume 1").fails(1, "is running").await?;

    let audit = json(&bed, "audit --since 1h").await?;
    assert_eq!(audit.as_array().map(Vec::len), Some(actions.len()));
    for (record, (action, _, tasks)) in audit.as_array().unwrap().iter().rev().zip(actions) {
        let told = [&record["action"], &record["actor"], &record["reason"], &record["tasks"]];
        assert_eq!(
            told,
            [&json!(action), &json!("oncall"), &json!(format!("why {action}")), &tasks]
        );
    }
    assert_eq!(audit[5]["detail"], json!({"kind": "k"}));
    assert_eq!(pluck(&json(&bed, "audit --after 3").await?, "id"), json!([2, 1]));
    Ok(())
}
