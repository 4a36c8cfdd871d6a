//! Signals, steps and checkpoints, as an operator and a program meet them.

use postrider_testbed::saga::{self, Saga};
use postrider_worker::{Worker, testing::TestWorker};
use serde_json::json;

use crate::*;

#[tokio::test]
async fn a_workflow_is_shown_signalled_and_its_dead_undo_is_named() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(saga::TABLES).await?;
    let worker = TestWorker::new(saga::register(Worker::builder(bed.pool.clone(), "", ()))).await?;
    let patience = std::time::Duration::from_secs(3600);
    Saga { number: 1, patience, dies: true, crash_at: None }
        .start(&mut *bed.pool.acquire().await?)
        .await?;
    let task = worker.advance(patience / 2).await?[0].task_id;

    let shown = postrider(&bed, &format!("tasks show {task}")).text().await?;
    for line in
        [r#"It waits for the signal "go"."#, "debit: succeeded", "go (signal): waiting until"]
    {
        assert!(shown.contains(line), "{line} in {shown}");
    }
    let signal = format!("tasks signal {task} go 7 --signal-id once");
    assert_eq!(json(&bed, &signal).await?["duplicate"], false);
    assert_eq!(json(&bed, &signal).await?["duplicate"], true);

    bed.run("alter table saga_entries add check (label <> 'undo note')").await?;
    worker.drain().await?;
    let shown = json(&bed, &format!("tasks show {task} --payload")).await?;
    assert_eq!(
        pluck(&shown["steps"], "undo_state"),
        json!(["succeeded", null, null, "dead", null])
    );
    assert_eq!(
        (&shown["steps"][2]["result"], &shown["signals"][0]["taken_by"]),
        (&json!(7), &json!("go"))
    );
    postrider(&bed, &format!("tasks signal {task} go")).fails(1, "has finished").await?;
    let findings = postrider(&bed, "doctor").run().await?.stdout;
    assert!(findings.contains(&format!("of the workflow {task}")), "{findings}");
    Ok(())
}

#[tokio::test]
async fn a_program_goes_on_from_its_checkpoint() -> Result<()> {
    let bed = Bed::new().await?;
    let count =
        "k=n=$((${POSTRIDER_CHECKPOINT:-0} + 1)); echo postrider:checkpoint $n >&2; [ $n = 3 ]";
    let _fleet = fleet(&bed, count).await?;
    bed.run("select postrider.enqueue('k', max_attempts => 2, backoff_base => '1 ms')").await?;
    bed.until_count("postrider.tasks where state = 'succeeded' and attempt = 3", 1).await
}
