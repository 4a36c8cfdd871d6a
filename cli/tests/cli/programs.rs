//! `work`: tasks that run as programs.

use std::{fs, path::Path};

use anyhow::Result;
use postrider_testbed::{Bed, Signal, Usage, eventually};
use tempfile::TempDir;

use crate::*;

#[tokio::test]
async fn a_program_gets_its_payload_as_input_and_its_ids_as_variables() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    let variables = "$POSTRIDER_TASK_ID $POSTRIDER_KIND $POSTRIDER_ATTEMPT $POSTRIDER_ATTEMPT_ID ${#TRACEPARENT}";
    let _fleet = fleet(
        &bed,
        &format!("k=cd {}; cat >input; echo {variables} >variables", folder.path().display()),
    )
    .await?;
    let payload = r#""$(touch injected); `touch injected` é""#;
    postrider(&bed, "enqueue k").arg(payload).text().await?;
    bed.until_succeeded(1).await?;

    let expected: String =
        bed.get("select concat_ws(' ', task_id, 'k 1', id, 55) from postrider.attempts").await?;
    assert_eq!(fs::read_to_string(folder.path().join("variables"))?.trim(), expected);
    assert_eq!(fs::read_to_string(folder.path().join("input"))?.trim(), payload);
    assert!(!folder.path().join("injected").exists());
    Ok(())
}

#[tokio::test]
async fn the_exit_status_decides_and_the_end_of_standard_error_is_kept() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet =
        fleet(&bed, r"k=seq 100000 >&2; printf 'last\0\377words' >&2; exit $(cat)").await?;
    let (permanent, retried) =
        (enqueue(&bed, "k 65").await?, enqueue(&bed, "k 3 --max-attempts 2").await?);
    bed.until_count("postrider.tasks where state = 'dead'", 2).await?;

    assert_eq!(bed.outcomes(permanent).await?, ["dead:exit_65"]);
    assert_eq!(bed.outcomes(retried).await?, ["retried:exit_3", "dead:exit_3"]);
    let error: String = bed.get("select error from postrider.attempts").await?;
    assert!(error.ends_with("100000\nlast\u{FFFD}\u{FFFD}words") && error.len() <= 8192);
    Ok(())
}

async fn grandchild_in(folder: &Path) -> Result<u32> {
    let read = || anyhow::Ok(fs::read_to_string(folder.join("pid"))?.trim().parse()?);
    eventually("a process id", async || Ok(Usage::of(read()?).is_ok())).await?;
    read()
}

#[tokio::test]
async fn a_timeout_or_the_workers_death_kills_the_whole_process_group() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, TempDir::new()?);
    let handler =
        format!("k=trap '' TERM; sleep 600 & echo $! >{}/pid; wait", folder.path().display());
    let (_relay, mut worker) = fleet(&bed, &handler).await?;

    let task = enqueue(&bed, "k --timeout 3s --max-attempts 1").await?;
    let grandchild = grandchild_in(folder.path()).await?;
    bed.until_state(task, "dead").await?;
    assert_eq!(bed.outcomes(task).await?, ["dead:timeout"]);
    eventually("the end of the first", async || Ok(Usage::of(grandchild).is_err())).await?;

    enqueue(&bed, "k").await?;
    let grandchild = grandchild_in(folder.path()).await?;
    worker.end(Signal::KILL).await?;
    eventually("the end of the second", async || Ok(Usage::of(grandchild).is_err())).await
}
