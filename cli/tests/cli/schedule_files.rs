//! `schedules apply`.

use anyhow::Result;
use postrider_testbed::Bed;
use serde_json::json;

use crate::*;

const FILE: &str = r#"[calendars]
holidays = ["*-12-25", 2027-03-26]

[[schedule]]
name = "reconcile"
cron = "30 2 * * *"
tz = "Europe/Berlin"
calendar = "holidays"
kind = "ledger.reconcile"
payload = { fee = 19.90, id = 123_456_789_012_345_678_901, note = "é" }
misfire = "All"

[[schedule]]
name = "sweep"
cron = "@every 5m"
kind = "sweep"
payload = '{"deep": null}'
"#;

async fn apply(bed: &Bed, file: impl AsRef<[u8]>, flags: &str) -> Result<Ran> {
    let path = tempfile::NamedTempFile::new()?;
    std::fs::write(&path, file)?;
    postrider(bed, &format!("schedules apply --json {flags}")).arg(path.path()).run().await
}

#[tokio::test]
async fn a_file_is_applied_as_people_save_it_and_keeps_its_digits() -> Result<()> {
    let bed = Bed::new().await?;
    let changes =
        |ran: Ran| pluck(&serde_json::from_str(&ran.stdout).expect(&ran.stderr), "change");
    assert_eq!(changes(apply(&bed, FILE, "--dry-run").await?), json!(["added", "added"]));
    assert_eq!(changes(apply(&bed, FILE, "").await?), json!(["added", "added"]));
    let windows = format!("\u{FEFF}\r\n{}", FILE.trim().replace('\n', "\r\n"));
    for saved in
        [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        assert_eq!(changes(apply(&bed, saved, "").await?), json!(["unchanged", "unchanged"]));
    }
    assert_eq!(
        changes(apply(&bed, FILE.replace("5m", "6m"), "").await?),
        json!(["unchanged", "changed"])
    );

    let listed = json(&bed, "schedules list").await?;
    assert_eq!(
        [&listed[0]["except"], &listed[0]["misfire"]],
        [&json!(["*-12-25", "2027-03-26"]), &json!("all")]
    );
    let payloads: Vec<String> =
        bed.column("select payload::text from postrider._schedule order by name").await?;
    assert_eq!(
        payloads,
        [r#"{"id": 123456789012345678901, "fee": 19.90, "note": "é"}"#, r#"{"deep": null}"#]
    );
    Ok(())
}

#[tokio::test]
async fn an_error_names_its_line_and_nothing_is_applied() -> Result<()> {
    let bed = Bed::new().await?;
    for (right, wrong, cause) in [
        (r#"kind = "sweep""#, r#"knid = "sweep""#, "line 16: unknown field `knid`"),
        (r#"kind = "sweep""#, "", "line 13: this schedule has no kind"),
        (r#"kind = "sweep""#, "kind = sweep", "line 16: "),
        (
            "@every 5m",
            "0 0 30 2 *",
            "line 13: schedule \"sweep\": the expression \"0 0 30 2 *\" never fires",
        ),
        ("@every 5m", "0 0 0 1 1 ? 2020", "schedule sweep: the expression"),
        (r#"name = "sweep""#, r#"name = "reconcile""#, "line 13: an earlier schedule"),
        (r#"= "holidays""#, r#"= "feasts""#, "line 8: [calendars] has no \"feasts\""),
        ("19.90", "nan", "line 10: JSON has no such number"),
        ("null}", "null", "line 17: payload: that is not JSON"),
        ("[calendars]", "[calendar]", "line 1: expected [[schedule]]"),
    ] {
        let ran = apply(&bed, FILE.replace(right, wrong), "").await?;
        assert!(ran.status != Some(0) && ran.stderr.contains(cause), "{wrong}: {ran:?}");
    }
    assert_eq!(json(&bed, "schedules list").await?, json!([]));
    Ok(())
}
