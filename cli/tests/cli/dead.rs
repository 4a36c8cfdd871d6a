//! `dead summary`, `export` and `discard`.

use anyhow::Result;
use postrider_testbed::Bed;
use serde_json::json;

use crate::*;

#[tokio::test]
async fn a_summary_groups_by_code_or_by_masked_message() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("charge", 5).await?;
    bed.add_dead("mail", 2).await?;
    let trace = r"E'Traceback:\n  line 3\nno user u' || key || '@example.com at 10.0.0.' || key || ' (req_9a' || key || E')\n'";
    bed.run(format!(
        "update postrider._finished set last_error = {trace} where kind = 'charge' and key < '3'"
    ))
    .await?;

    let by_code = json(&bed, "dead summary").await?;
    assert_eq!(
        [pluck(&by_code, "kind"), pluck(&by_code, "count")],
        [json!(["charge", "mail"]), json!([5, 2])]
    );
    assert!(
        by_code[0]["error_code"] == "down"
            && by_code[0]["last_at"].as_str() < by_code[1]["first_at"].as_str()
    );
    let by_message = json(&bed, "dead summary --by message --kind charge").await?;
    assert_eq!(
        pluck(&by_message, "message"),
        json!(["order # failed after # s", "no user # at # (#)"])
    );
    assert_eq!(pluck(&by_message, "count"), json!([3, 2]));
    Ok(())
}

#[tokio::test]
async fn an_export_has_each_matching_task_once_with_its_payload() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 450).await?;
    bed.add_dead("other", 1).await?;
    let exported = postrider(&bed, "dead export --kind k").text().await?;
    let numbers = exported
        .lines()
        .map(|line| Ok(serde_json::from_str::<Value>(line)?["payload"]["n"].take()));
    assert_eq!(numbers.collect::<Result<Value>>()?, (1..=450).collect::<Value>());
    Ok(())
}

#[tokio::test]
async fn an_export_is_enqueued_again_with_its_settings_and_digits() -> Result<()> {
    let (bed, file) = (Bed::new().await?, tempfile::NamedTempFile::new()?);
    bed.run(
        "select postrider.enqueue('k', '[12345678901234567890.10]', 'q', key => '7', max_attempts => 2, timeout => '90.5 s',
            expires_at => '2099-01-01Z', correlation_id => 'c', backoff_base => '50 ms', backoff_cap => '400 days',
            jitter => 0.1, key_ttl => '0', on_dead => 'follow_up', ordering_key => 'o'), postrider.enqueue('k', 'null')",
    )
    .await?;
    let settings = "select concat_ws(' ', payload, queue, key, max_attempts, extract(epoch from timeout), expires_at,
        correlation_id, backoff_base, extract(epoch from backoff_cap), jitter, key_ttl, on_dead, ordering_key)
        from postrider._live where kind = 'k' order by 1";
    let before: Vec<String> = bed.column(settings).await?;
    bed.run(Bed::finishing("dead", "true")).await?;
    let again = format!("enqueue --file {}", file.path().display());
    std::fs::write(&file, json(&bed, "dead list").await?.to_string())?;
    postrider(&bed, &again).fails(1, "unknown field").await?;
    assert_eq!(pluck(&json(&bed, "dead export").await?, "timeout").as_array().unwrap().len(), 2);
    std::fs::write(&file, postrider(&bed, "dead export").text().await?)?;

    assert_eq!(json(&bed, &again).await?, json!({ "count": 2, "duplicates": 1 }));
    postrider(&bed, "tasks cancel --yes").text().await?;
    postrider(&bed, "dead discard --yes").text().await?;
    assert_eq!(json(&bed, &again).await?["duplicates"], 0);
    assert_eq!(bed.column::<String>(settings).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_discarded_task_is_cancelled_and_frees_its_key() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 3).await?;
    let kept = enqueue(&bed, "k --key 3").await?;
    postrider(&bed, "dead discard --limit 2").fails(2, "--yes").await?;
    assert_eq!(json(&bed, "dead discard --limit 2 --yes").await?["changed"], 2);
    assert_eq!(pluck(&json(&bed, "dead list").await?, "id"), json!([kept]));
    assert_eq!(json(&bed, "enqueue k --key 1").await?["duplicate"], false);
    let discarded = json(&bed, "tasks list --state cancelled").await?[0]["id"].take();
    assert!(
        postrider(&bed, "tasks show")
            .arg(discarded.as_str().unwrap())
            .text()
            .await?
            .contains("discarded by")
    );
    Ok(())
}

#[tokio::test]
async fn one_command_finds_the_member_whose_reminder_failed() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run("select postrider.enqueue('remind', jsonb_build_object('member', n)) from generate_series(1, 1000) n")
        .await?;
    bed.run(Bed::finishing("dead", "payload = '{\"member\": 617}'")).await?;
    bed.run(Bed::finishing("succeeded", "true")).await?;
    assert_eq!(
        pluck(&json(&bed, "dead list --kind remind --payload").await?, "payload"),
        json!([{"member": 617}])
    );
    assert_eq!(
        pluck(&json(&bed, r#"tasks list --containing {"member":617}"#).await?, "state"),
        json!(["dead"])
    );
    Ok(())
}
