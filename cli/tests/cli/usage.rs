//! Exit statuses, error messages and `migrate`.

use anyhow::Result;
use postrider_testbed::{Bed, Servers};

use crate::*;

#[tokio::test]
async fn wrong_usage_exits_with_2_and_names_the_cause() -> Result<()> {
    let bed = Bed::new().await?;
    for (arguments, cause) in [
        ("enqueue a/b", "1 to 100 letters"),
        ("enqueue k {", "not JSON"),
        (r#"enqueue k "\u0000""#, "NUL"),
        ("enqueue k --delay 5", "like 1500ms"),
        ("enqueue k --max-attempts 0", "max_attempts"),
        ("tasks list --since 03/04/2027", "like 2027-03-14 07:00"),
        ("tasks list --state gone", "pending"),
        ("work --handler k", "KIND=COMMAND"),
        ("work --handler k=true k=false", "two handlers"),
        ("work --handler k=true --prefetch 2001", "prefetch"),
        ("relay --amqp-url http://u:hunter2@mq", "AMQP_URL"),
        ("relay --database-url mysql://u:hunter2@db", "DATABASE_URL"),
        ("dead replay --rate fast", "50/s"),
    ] {
        let ran = postrider(&bed, arguments).fails(2, cause).await?;
        assert!(ran.stdout.is_empty() && !ran.stderr.contains("hunter2"), "{ran:?}");
    }
    postrider(&bed, "tasks list").env_remove("DATABASE_URL").fails(2, "set DATABASE_URL").await?;
    assert_eq!(bed.count("postrider.tasks").await?, 0);
    Ok(())
}

#[tokio::test]
async fn it_tells_its_version_and_completes_in_bash() -> Result<()> {
    assert_eq!(
        Command::new(PROGRAM).arg("--version").text().await?.trim(),
        concat!("postrider ", env!("CARGO_PKG_VERSION"))
    );
    let complete = r#"eval "$("$0" completions Bash)"; COMP_WORDS=(postrider dead rep); COMP_CWORD=2
        _postrider postrider rep dead; echo "${COMPREPLY[@]}""#;
    assert_eq!(Command::new("bash").args(["-c", complete, PROGRAM]).text().await?, "replay\n");
    Ok(())
}

#[tokio::test]
async fn a_server_that_is_down_exits_with_1_and_is_named() -> Result<()> {
    let bed = Bed::new().await?;
    let closed = postrider_testbed::Proxy::before(&bed.database_url).await?.url().to_owned();
    for arguments in ["migrate", "enqueue k", "tasks list"] {
        postrider(&bed, arguments)
            .env("DATABASE_URL", &closed)
            .fails(1, "cannot connect to PostgreSQL at")
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn commands_ask_for_migrate_until_it_has_run() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    for arguments in ["enqueue k", "tasks list", "dead replay", "relay", "work --handler k=true"] {
        postrider(&bed, arguments).fails(1, "run `postrider migrate`").await?;
    }
    assert_eq!(json(&bed, "migrate").await?["previous_version"], 0);
    let again = json(&bed, &format!("migrate --namespace {}", bed.name)).await?;
    assert_eq!(
        (&again["previous_version"], again["namespace"].as_str()),
        (&again["version"], Some(&*bed.name))
    );
    enqueue(&bed, "k").await.map(drop)
}

#[tokio::test]
async fn the_printed_migration_needs_no_database_and_makes_a_working_schema() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    let sql = postrider(&bed, "migrate --print").env_remove("DATABASE_URL").text().await?;
    bed.run(&sql).await?;
    bed.run(&sql).await?;
    enqueue(&bed, "k").await.map(drop)
}
