//! What a worker has ready before its first task.

use postrider_testbed::{
    eventually,
    script::{Script, Step::*},
};

use crate::*;

#[tokio::test]
async fn nothing_starts_and_nothing_is_ready_until_the_warm_up_has_succeeded() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    bed.enqueue(Script::of([Sql(
        "select from pg_prepared_statements having 1 / count(*) filter (where statement like '%_commit(%') > 0"
            .into(),
    )]))
    .await?;
    bed.until_published().await?;
    let worker =
        Process::spawn(&mut node(&bed, "worker --warm-up prices --pool 3 --listen 127.0.0.1:0"))?;
    let readiness = async || get(format!("{}/readyz", worker.url().await?)).await;
    eventually("the failure", async || Ok(readiness().await?.1.contains("the warm-up failed")))
        .await?;
    assert_eq!((readiness().await?.0, bed.count("postrider.attempts").await?), (503, 0));

    bed.run("create table prices ()").await?;
    eventually("readiness", async || Ok(readiness().await?.0 == 200)).await?;
    bed.until_succeeded(1).await?;
    assert_eq!(
        bed.count("postrider.attempts").await?,
        1,
        "its connection had not prepared the completion"
    );
    Ok(())
}

#[tokio::test]
async fn compute_threads_are_there_beforehand_and_outlive_a_panic() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, worker) = fleet(&bed).await?;
    let threads = || {
        let names = std::fs::read_dir(format!("/proc/{}/task", worker.pid()))?
            .map(|thread| std::fs::read_to_string(thread?.path().join("comm")));
        anyhow::Ok(names.flatten().filter(|name| name.starts_with("postrider-cpu")).count())
    };
    let cores = std::thread::available_parallelism()?.get();
    eventually("a thread for each core", async || Ok(threads()? == cores)).await?;

    let tasks = bed
        .enqueue_copies(
            Script::of([Compute { panics: true }]).then([Compute { panics: false }]),
            20,
        )
        .await?;
    bed.until_count("postrider.tasks where result #>> '{}' like 'postrider-cpu%'", 20).await?;
    assert_eq!(bed.outcomes(tasks[0]).await?, ["retried:panic", "succeeded"]);
    assert_eq!(threads()?, cores);
    Ok(())
}
