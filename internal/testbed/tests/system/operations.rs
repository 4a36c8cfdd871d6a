//! What operators' actions and handlers' notes do in the database.

use anyhow::Result;
use postrider_testbed::{
    Bed, Signal,
    script::{Script, Step::*},
};
use uuid::Uuid;

use crate::*;

async fn request_cancel(bed: &Bed, task: Uuid) -> Result<()> {
    let action = "postrider._record_action('test', 'tasks cancel', '{}', null)";
    bed.run(format!("select postrider._cancel_tasks({action}, '{{{task}}}', true)")).await
}

#[tokio::test]
async fn cancelling_a_running_task_rolls_its_transaction_back_and_frees_its_key() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let stuck =
        Script::of([Write, Sql("update counter set value = 1; select pg_sleep(600)".into())]);
    let task = bed.enqueue(stuck.task().key("k")).await?;
    bed.until_count(
        "pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'",
        1,
    )
    .await?;
    request_cancel(&bed, task).await?;
    bed.until_state(task, "cancelled").await?;
    assert_eq!(bed.outcomes(task).await?, ["cancelled"]);

    bed.enqueue(Script::of([Write, Sql("update counter set value = 2".into())]).task().key("k"))
        .await?;
    expect_one_effect_each(&bed, 1).await?;
    bed.until_count("postrider._cancel_request", 0).await
}

#[tokio::test]
async fn a_cancel_that_its_worker_never_hears_still_prevents_the_next_attempt() -> Result<()> {
    let bed = Bed::new().await?;
    let (_relay, mut doomed) = (relay(&bed).await?, worker(&bed, SHORT_LEASE).await?);
    let task = bed.enqueue(Script::of([Hang]).then([Write])).await?;
    bed.until_count("starts", 1).await?;
    doomed.signal(Signal::STOP)?;
    request_cancel(&bed, task).await?;
    doomed.end(Signal::KILL).await?;

    let _survivor = worker(&bed, "").await?;
    bed.until_count("postrider._cancel_request", 0).await?;
    bed.until_state(task, "cancelled").await?;
    assert_eq!(
        (bed.outcomes(task).await?, bed.count("starts").await?),
        (vec!["cancelled".to_owned()], 1)
    );
    Ok(())
}

#[tokio::test]
async fn notes_are_bounded_redacted_kept_through_a_rollback_and_pruned_with_their_task()
-> Result<()> {
    let bed = Bed::new().await?;
    let fleet = fleet(&bed).await?;
    let task = bed.enqueue(Script::of([Write, Log(250), Doom]).then([])).await?;
    bed.until_count(r#"postrider._note where text = '{"done":250,"total":250}'"#, 1).await?;
    let numbers =
        "select split_part(text, ' ', 2)::integer from postrider._note where slot > 0 order by 1";
    assert_eq!(bed.column::<i32>(numbers).await?, (151..=250).collect::<Vec<_>>());
    assert_eq!(
        bed.count("postrider._note where octet_length(text) > 1024 or text like '%secret%'")
            .await?,
        0
    );

    bed.until_state(task, "dead").await?;
    bed.replay(task).await?;
    bed.until_succeeded(1).await?;
    bed.until_count("postrider._replay where state = 'finished'", 1).await?;
    drop(fleet);
    bed.run("update postrider._replay set stepped_at = now() - interval '8 days'").await?;
    let _pruner = start(&mut node(&bed, "relay --retention 0s")).await?;
    for table in ["_note", "_task_action", "_replay"] {
        bed.until_count(format!("postrider.{table}"), 0).await?;
    }
    assert_eq!(bed.count("postrider._action").await?, 1, "the audit trail outlives its tasks");
    bed.run("update postrider._action set at = now() - interval '401 days'").await?;
    bed.until_count("postrider._action", 0).await
}
