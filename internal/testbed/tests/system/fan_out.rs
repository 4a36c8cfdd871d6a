//! Runs that a producer starts.

use anyhow::Result;
use postrider_producer::{Error, fan_out};
use postrider_testbed::{
    Bed,
    script::{Script, Step::*},
};

use crate::*;

#[tokio::test]
async fn the_follower_runs_once_after_every_shard_even_at_repeatable_read() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(format!(
        "alter database {} set default_transaction_isolation = 'repeatable read'",
        bed.name
    ))
    .await?;
    let _fleet = tokio::try_join!(relay(&bed), relay(&bed), three_workers(&bed, ""))?;
    let mut shards = vec![Script::writing().task(); 200];
    shards
        .extend([Script::of([Skip]).task(), Script::of([Fail("no".into())]).then([Write]).task()]);

    let mut tx = bed.pool.begin().await?;
    fan_out(&mut tx, shards.clone(), Script::writing().task()).await?;
    tx.rollback().await?;
    let run = fan_out(&mut *bed.pool.acquire().await?, shards, Script::writing().task()).await?;
    expect_one_effect_each(&bed, 202).await?;

    assert_eq!(bed.count("postrider.attempts where outcome = 'retried'").await?, 1);
    let by_finish =
        format!("select shard from postrider.tasks where run_id = '{run}' order by finished_at");
    let shards: Vec<Option<i32>> = bed.column(by_finish).await?;
    assert_eq!((shards.len(), shards.iter().position(Option::is_none)), (203, Some(202)));
    Ok(())
}

#[tokio::test]
async fn a_cancelled_or_expired_shard_holds_the_follower_back_and_no_shard_does_not() -> Result<()>
{
    let bed = Bed::new().await?;
    let (mut connection, task) = (bed.pool.acquire().await?, Script::writing().task());
    fan_out(&mut connection, [task.clone(), task.clone().expires_in(Duration::ZERO)], task.clone())
        .await?;
    bed.run(
        r#"select postrider.fan_out('reshaped', '[1, 2]', then_kind => 'novel');
        select postrider.cancel(id) from postrider.tasks where payload = '2';
        select postrider.fan_out('reshaped', '[]', then_kind => 'novel', then_payload => '"alone"')"#,
    )
    .await?;
    let _fleet = tokio::try_join!(relay(&bed), worker(&bed, "--newer"))?;
    bed.until_count("postrider._run where state = 'cancelled'", 2).await?;
    bed.until_succeeded(3).await?;
    assert_eq!(
        bed.column::<String>("select payload::text from postrider.tasks where shard is null")
            .await?,
        [r#""alone""#]
    );

    let keyed = fan_out(&mut connection, [task.clone().key(1)], task).await;
    assert!(matches!(keyed, Err(Error::Invalid(problem)) if problem.contains("keys")));
    let refusal = bed.run("select postrider.fan_out('k', '{}', 'k')").await.unwrap_err();
    assert!(format!("{refusal:#}").contains("JSON array"));
    Ok(())
}
