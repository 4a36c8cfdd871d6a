//! Each role can do its job, and no more.

use anyhow::Result;
use postrider_testbed::{Bed, Stack};
use sqlx::{Connection, PgConnection};

use crate::*;

#[tokio::test]
async fn each_role_does_its_job_and_reads_only_what_it_must() -> Result<()> {
    // Roles belong to a whole server.
    let stack = Stack::start(&["postgres"]).await?;
    let bed = Bed::empty(stack.servers()?, None).await?;
    let url_of = |role: &str| {
        format!("postgres://{role}:pass@{}", bed.database_url.rsplit('@').next().unwrap())
    };
    let run_as = |role: &str, arguments: &str| {
        postrider(&bed, &format!("{arguments} --database-url {}", url_of(role)))
    };
    for role in ["owner", "producer", "worker", "relay", "operator", "viewer"] {
        bed.run(format!("create role {role} login password 'pass'")).await?;
    }
    bed.run(format!(
        "grant create on database {} to owner; grant pg_signal_backend to owner",
        bed.name
    ))
    .await?;
    run_as("owner", "migrate").text().await?;
    run_as("producer", "enqueue k").fails(1, "permission denied").await?;
    for role in ["producer", "worker", "relay", "operator"] {
        run_as("owner", &format!("grants --role {role} --to {role} --apply")).text().await?;
    }
    bed.run(
        postrider(&bed, "grants --role viewer --to viewer")
            .env_remove("DATABASE_URL")
            .text()
            .await?,
    )
    .await?;
    run_as("operator", "grants --role operator --to producer --apply").fails(1, "owner").await?;

    let relay = start(&mut run_as("relay", "relay --sweep-interval 50ms")).await?;
    let mut worker =
        start(run_as("worker", "work --lease 3s").arg("--handler=k=test $POSTRIDER_ATTEMPT = 2"))
            .await?;
    run_as("producer", r#"enqueue k "secret" --key 1 --ordering-key 1 --max-attempts 1"#)
        .text()
        .await?;
    bed.until_count("postrider.tasks where state = 'dead'", 1).await?;
    assert!(run_as("operator", "dead list --payload").text().await?.contains("secret"));
    run_as("viewer", "dead replay --yes").fails(1, "permission denied").await?;
    run_as("operator", "dead replay --yes").text().await?;
    bed.until_succeeded(1).await?;
    bed.until_count("postrider._shipment", 0).await?;
    run_as("operator", "schedules add s --kind idle").arg("--cron=@every 1s").text().await?;
    bed.until_count("(select from postrider.tasks where schedule = 's' limit 1) fired", 1).await?;
    run_as("operator", &format!("subscriptions add s --kind idle --topic {}", bed.name))
        .text()
        .await?;
    let mut producer = PgConnection::connect(&url_of("producer")).await?;
    sqlx::query("select postrider.publish($1, ordering_key => 'a')")
        .bind(&bed.name)
        .execute(&mut producer)
        .await?;
    bed.until_count("postrider.tasks where subscription = 's'", 1).await?;
    for arguments in [
        "subscriptions remove s",
        "events republish --since 1h --yes",
        "schedules pause s",
        "schedules run s",
        "schedules remove s",
        "tasks cancel --yes",
    ] {
        run_as("viewer", arguments).fails(1, "permission denied").await?;
        run_as("operator", arguments).text().await?;
    }
    worker.end(postrider_testbed::Signal::KILL).await?;
    bed.until_count("postrider._worker", 0).await?;
    assert!(!relay.log().contains("denied") && !worker.log().contains("denied"));

    let task: uuid::Uuid = bed.get("select id from postrider.tasks").await?;
    for arguments in [
        "tasks list --error x",
        &format!("tasks show {task}"),
        "queues list",
        "kinds list",
        "workers list",
        "workers blocked",
        "status",
        "subscriptions list",
        "events list",
        "schedules list",
        "schedules runs",
        "audit",
        "replays list",
        "dead summary",
    ] {
        run_as("viewer", arguments).text().await?;
    }
    assert!(!run_as("viewer", "doctor").run().await?.stderr.contains("denied"));
    for arguments in
        ["dead export", "tasks list --containing {}", &format!("tasks show {task} --payload")]
    {
        run_as("viewer", arguments).fails(1, "permission denied").await?;
        run_as("operator", arguments).text().await?;
    }
    run_as("producer", "enqueue k --delay 1h").text().await?;
    for arguments in [
        "tasks reschedule --to 2h --yes",
        "tasks cancel --yes",
        "queues set q --rate 1/s",
        "workers block h",
    ] {
        run_as("viewer", arguments).fails(1, "permission denied").await?;
        run_as("operator", arguments).text().await?;
    }
    assert_eq!(json(&bed, "audit").await?[0]["database_role"], "operator");
    for role in ["producer", "worker", "relay", "viewer"] {
        let mut connection = PgConnection::connect(&url_of(role)).await?;
        for query in
            ["select payload from postrider.tasks", "select payload from postrider._finished"]
        {
            let refusal =
                sqlx::query(query).execute(&mut connection).await.unwrap_err().to_string();
            assert!(refusal.contains("permission denied"), "{role}: {refusal}");
        }
    }
    bed.run(format!("update postrider._finished set result = '7' where id = '{task}'")).await?;
    for (role, result) in [("producer", Some("7")), ("worker", Some("7")), ("viewer", None)] {
        let mut connection = PgConnection::connect(&url_of(role)).await?;
        let read = "select o.result::text from postrider.tasks t, postrider.outcome(t.id) o where t.id = $1";
        let read: Option<String> =
            sqlx::query_scalar(read).bind(task).fetch_one(&mut connection).await?;
        assert_eq!(read.as_deref(), result, "{role}");
    }
    run_as("producer", "work --handler k=true").fails(1, "postrider grants").await?;
    run_as("viewer", "enqueue k").fails(1, "permission denied").await?;
    run_as("worker", "queues pause default").fails(1, "permission denied").await.map(drop)
}

#[tokio::test]
async fn a_roles_name_stays_a_name() -> Result<()> {
    let bed = Bed::new().await?;
    let name = r#"x"; drop schema postrider cascade; --"#;
    postrider(&bed, "grants --role viewer --apply --to")
        .arg(name)
        .fails(1, "does not exist")
        .await?;
    assert_eq!(bed.count("postrider.tasks").await?, 0);
    Ok(())
}
