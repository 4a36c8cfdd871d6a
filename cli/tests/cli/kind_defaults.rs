//! `kinds set`, for what enqueues leave out.

use anyhow::Result;
use serde_json::json;

use crate::*;

#[tokio::test]
async fn a_kinds_defaults_hold_for_the_command_and_files_until_they_are_unset() -> Result<()> {
    let (bed, file) = (Bed::new().await?, tempfile::NamedTempFile::new()?);
    postrider(&bed, "kinds set k --queue mail --timeout 90S").text().await?;
    let shown = postrider(&bed, "kinds set k --max-attempts 2 --on-dead mourn").text().await?;
    assert!(shown.contains("queue mail, max attempts 2, timeout 1m 30s, on dead mourn"), "{shown}");
    postrider(&bed, "kinds set mourn --queue sad").text().await?;
    postrider(&bed, "kinds set k --queue other --max-attempts 0").fails(1, "max_attempts").await?;
    postrider(&bed, "kinds set k --timeout soon").fails(2, "timeout").await?;

    enqueue(&bed, "k --max-attempts 25").await?;
    std::fs::write(&file, r#"{"kind": "k", "queue": "own"}"#)?;
    postrider(&bed, "enqueue --file").arg(file.path()).text().await?;
    assert_eq!(json(&bed, "kinds unset k --defaults").await?, json!(null));
    enqueue(&bed, "k").await?;
    let settings = "select concat_ws(' ', queue, max_attempts, (on_dead).queue) from postrider._live order by id";
    assert_eq!(bed.column::<String>(settings).await?, ["mail 25 sad", "own 2 sad", "default 25"]);

    postrider(&bed, "kinds set f --max-attempts 1").text().await?;
    let _worker =
        start(&mut postrider(&bed, "work --queue fax --handler f=true --declare-kinds")).await?;
    let defaults = &json(&bed, "kinds list").await?[0]["defaults"];
    assert_eq!((&defaults["queue"], &defaults["max_attempts"]), (&json!("fax"), &json!(1)));
    Ok(())
}
