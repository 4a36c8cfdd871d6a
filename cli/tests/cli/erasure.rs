use anyhow::Result;
use postrider_producer::{Error, NewTask, TaskFilter, erase};
use postrider_testbed::{Bed, Signal, Stack};
use serde_json::json;

use crate::{
    Run, causes, dump, enqueue, fleet, json, lines_with, pluck, postrider, relay, subscribe,
    until_some,
};

const ERASED: &str = "postrider.tasks where erased_at is not null";

fn of_tenant(tenant: &str, tasks: u32) -> impl Iterator<Item = NewTask> {
    (0..tasks).map(move |number| NewTask::untyped("k", &number).tenant(tenant))
}

#[tokio::test]
async fn an_erased_key_still_stops_a_duplicate() -> Result<()> {
    let bed = Bed::new().await?;
    let pending = enqueue(&bed, "k --key ann-1 --tenant ann").await?;
    let pruned = enqueue(&bed, "k --key ann-2").await?;
    bed.run(format!(
        "select postrider.cancel('{pruned}'); delete from postrider._finished;
        insert into postrider._key values ('k', 'ann-2', '{pruned}', now() + interval '1 day')"
    ))
    .await?;
    json(&bed, "tasks erase --tenant ann --yes").await?;
    assert_eq!(json(&bed, "tasks erase --key ann-2 --yes").await?["changed"], 0);

    assert_eq!(enqueue(&bed, "k --key ann-1 --replace").await?, pending);
    assert_eq!(bed.enqueue_all([NewTask::untyped("k", &()).key("ann-2")]).await?, [pruned]);
    assert_eq!(lines_with(&dump(&bed).await?, "ann-"), [""; 0]);
    assert_ne!(enqueue(&bed, "other --key ann-1").await?, pending);
    bed.run("update postrider._key set expires_at = now() where kind = ''").await?;
    assert_ne!(enqueue(&bed, "k --key ann-1").await?, pending);
    Ok(())
}

#[tokio::test]
async fn an_erasure_commits_with_the_application_and_relays_finish_a_large_one() -> Result<()> {
    let bed = Bed::new().await?;
    bed.enqueue_all(of_tenant("ann", 5600).chain(of_tenant("bob", 10))).await?;
    let ann = TaskFilter::new().tenant("ann");

    let mut transaction = bed.pool.begin().await?;
    let too_wide = erase(&mut transaction, &TaskFilter::new().kind("k"), "why").await;
    assert!(matches!(too_wide, Err(Error::Invalid(_))));
    assert!(erase(&mut transaction, &TaskFilter::new().tenant("bob"), "why").await?.is_complete);
    transaction.rollback().await?;
    assert_eq!((bed.count(ERASED).await?, bed.count("postrider._action").await?), (0, 0));

    let erased = erase(&mut *bed.pool.acquire().await?, &ann, "request 7").await?;
    assert_eq!((erased.tasks, erased.is_complete), (5000, false));
    bed.run("update postrider._erasure set began_at = now() - interval '1 hour'").await?;
    assert!(causes(&bed).await?.contains("erasure_stuck"));
    let _relay = relay(&bed).await?;
    bed.until_count("postrider._erasure", 0).await?;
    assert_eq!(
        (bed.count(ERASED).await?, bed.count("postrider.tasks where tenant = 'bob'").await?),
        (5600, 10)
    );
    assert_eq!(json(&bed, "audit").await?[0]["tasks"], 5600);
    Ok(())
}

#[tokio::test]
async fn a_locked_task_is_reported_and_a_second_run_takes_only_what_is_left() -> Result<()> {
    let bed = Bed::new().await?;
    let ids = bed.enqueue_all(of_tenant("ann", 3)).await?;
    let mut holder = bed.pool.begin().await?;
    sqlx::query("select from postrider._live where id = $1 for update")
        .bind(ids[1])
        .execute(&mut *holder)
        .await?;
    let ran =
        postrider(&bed, "tasks erase --tenant ann --yes").fails(1, "keeps 1 task locked").await?;
    assert!(ran.stdout.contains("Erased 2 tasks") && ran.stderr.contains("backups"), "{ran:?}");
    holder.rollback().await?;
    assert_eq!(json(&bed, "tasks erase --tenant ann --yes").await?["changed"], 1);
    Ok(())
}

#[tokio::test]
async fn a_running_task_is_stopped_and_can_write_nothing_more() -> Result<()> {
    let bed = Bed::new().await?;
    let chatter = "k=while :; do echo postrider:log ann-marker >&2; sleep 0.02; done";
    let (_relay, mut worker) = fleet(&bed, chatter).await?;
    let id = enqueue(&bed, "k --correlation-id ann-marker --ordering-key ann-marker").await?;
    until_some(&bed, "postrider._note", 1).await?;
    json(&bed, "tasks erase --correlation-id ann-marker --yes").await?;
    bed.until_state(id, "cancelled").await?;
    bed.until_count("postrider._cancel_request", 0).await?;
    worker.end(Signal::TERM).await?;
    bed.until_count("postrider._erasure_recheck", 0).await?;
    assert_eq!(lines_with(&dump(&bed).await?, "ann-marker"), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn events_match_by_their_payload_unless_the_filter_is_about_tasks() -> Result<()> {
    let bed = Bed::new().await?;
    bed.publish("t", 1..=3, ", ordering_key => 'one'").await?;
    assert_eq!(
        json(&bed, r#"tasks erase --containing {"n":1} --kind k --yes"#).await?["events"],
        0
    );
    assert_eq!(json(&bed, r#"tasks erase --containing {"n":1} --yes"#).await?["events"], 1);
    let _relay = relay(&bed).await?;
    bed.until_count("postrider._event_log", 2).await?;
    let erase = r#"select events from postrider.erase(containing => '{"n": 2}')"#;
    assert_eq!(bed.get::<i64>(erase).await?, 1);
    assert_eq!(
        bed.column::<serde_json::Value>("select payload from postrider._event_log").await?,
        [json!({ "n": 3 })]
    );
    Ok(())
}

#[tokio::test]
async fn the_tasks_made_of_a_matching_event_go_with_it() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    subscribe(&bed, "all", &bed, "t").await?;
    bed.publish("t", 1..=1, ", ordering_key => 'ann'").await?;
    bed.publish("t", 2..=2, ", ordering_key => 'bob'").await?;
    bed.until_count("postrider.tasks", 2).await?;
    let erased = json(&bed, "tasks erase --ordering-key ann --yes").await?;
    assert_eq!([&erased["count"], &erased["changed"], &erased["events"]], [1, 1, 1]);
    assert_eq!(
        pluck(&json(&bed, "tasks list --payload").await?, "payload"),
        json!([{ "n": 2 }, null])
    );
    Ok(())
}

#[tokio::test]
async fn a_producer_may_erase_but_not_search_payloads() -> Result<()> {
    // Roles belong to a whole server.
    let stack = Stack::start(&["postgres"]).await?;
    let (bed, role) = (Bed::on(stack.servers()?).await?, "shop");
    bed.run(format!("create role {role}")).await?;
    postrider(&bed, &format!("grants --role producer --to {role} --apply")).text().await?;
    enqueue(&bed, "k --tenant ann").await?;
    let erase = async |filter| {
        bed.run(format!("set local role {role}; select postrider.erase({filter})")).await
    };
    let refusal = format!("{:#}", erase("containing => '7'").await.unwrap_err());
    assert!(refusal.contains("read payloads"), "{refusal}");
    erase("tenant => 'ann'").await?;
    assert_eq!(bed.count(ERASED).await?, 1);
    Ok(())
}

#[tokio::test]
async fn an_erasure_of_everything_is_refused() -> Result<()> {
    let bed = Bed::new().await?;
    enqueue(&bed, "k").await?;
    postrider(&bed, "tasks erase --yes").fails(2, "needs a filter").await?;
    postrider(&bed, "tasks erase --containing {} --yes").fails(2, "every task").await?;
    for arguments in ["kind => 'k', tenant => null", "metadata => '{}'", "containing => '{}'"] {
        assert!(
            bed.run(format!("select postrider.erase({arguments})")).await.is_err(),
            "{arguments}"
        );
    }
    assert_eq!(bed.count(ERASED).await?, 0);
    Ok(())
}
