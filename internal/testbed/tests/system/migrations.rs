//! Creating the schema, and meeting the wrong one.

use anyhow::Result;
use futures_util::future::try_join_all;
use postrider_schema::{Migrator, migrate};
use postrider_testbed::{Bed, Process, Servers, script::Script};

use crate::*;

#[tokio::test]
async fn migrations_that_race_apply_once_and_touch_no_other_schema() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    let results = try_join_all((0..6).map(|_| migrate(&bed.pool))).await?;
    assert_eq!(results.iter().filter(|result| result.previous_version == 0).count(), 1);
    assert!(results.iter().all(|result| result.namespace == results[0].namespace));
    assert_eq!(bed.count("pg_class where relnamespace = 'public'::regnamespace").await?, 0);

    bed.enqueue(Script::writing()).await?;
    let again = migrate(&bed.pool).await?;
    assert_eq!((again.previous_version, bed.count("postrider.tasks").await?), (again.version, 1));
    Ok(())
}

async fn expect_advice_to_migrate(bed: &Bed) -> Result<()> {
    for role in ["relay", "worker"] {
        let mut process = Process::spawn(&mut node(bed, role))?;
        assert!(!process.exit().await?.success());
        assert!(process.log().contains("run `postrider migrate`"), "{role}");
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_or_older_schema_names_the_command_to_run() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    expect_advice_to_migrate(&bed).await?;
    assert!(
        bed.enqueue(Script::writing())
            .await
            .unwrap_err()
            .to_string()
            .contains("run `postrider migrate`")
    );

    migrate(&bed.pool).await?;
    bed.run("update postrider._migration set version = version - 1000").await?;
    expect_advice_to_migrate(&bed).await
}

#[tokio::test]
async fn a_later_schema_is_used_and_left_alone() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run("insert into postrider._migration values (1000, now())").await?;
    assert_eq!(migrate(&bed.pool).await?.version, 1000);
    let _fleet = fleet(&bed).await?;
    bed.enqueue(Script::writing()).await?;
    expect_one_effect_each(&bed, 1).await
}

#[tokio::test]
async fn a_new_namespace_stops_old_processes_and_loses_no_task() -> Result<()> {
    let bed = Bed::new().await?;
    let (mut old_relay, mut old_worker) =
        (relay(&bed).await?, worker(&bed, "--queue other").await?);
    bed.enqueue_copies(Script::writing(), 10).await?;
    bed.until_published().await?;

    Migrator::new().namespace(format!("{}-clone", bed.name)).run(&bed.pool).await?;
    bed.enqueue(Script::writing()).await?;
    for process in [&mut old_relay, &mut old_worker] {
        assert!(!process.exit().await?.success());
        assert!(process.log().contains("the namespace changed"));
    }
    let _fleet = fleet(&bed).await?;
    expect_one_effect_each(&bed, 11).await
}

#[tokio::test]
async fn functions_are_closed_to_the_public_and_definers_pin_their_search_path() -> Result<()> {
    let bed = Bed::new().await?;
    let ours = "pg_proc where pronamespace = 'postrider'::regnamespace";
    assert!(bed.count(format!("{ours} and prosecdef")).await? > 10);
    let unpinned =
        "prosecdef and not coalesce('search_path=postrider, pg_temp' = any(proconfig), false)";
    assert_eq!(bed.count(format!("{ours} and {unpinned}")).await?, 0);
    assert_eq!(
        bed.count(format!("{ours} and has_function_privilege('public', oid, 'execute')")).await?,
        0
    );
    Ok(())
}
