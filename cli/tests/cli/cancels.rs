//! `tasks cancel`: chains, descendants, and tasks that have already finished.

use crate::*;

const UNFINISHED: &str = "postrider.tasks where finished_at is null";

#[tokio::test]
async fn a_chain_stops_however_fast_it_moves() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed, &format!("k={PROGRAM} enqueue k")).await?;
    for _ in 0..5 {
        let before = bed.count("postrider.tasks").await?;
        enqueue(&bed, "k").await?;
        until_some(&bed, "postrider.tasks", before + 4).await?;
        assert!(json(&bed, "tasks cancel --kind k --yes").await?["changed"].as_u64() >= Some(1));
        bed.until_count(
            format!(
                "(select from {UNFINISHED} union all select from postrider._cancel_request) open"
            ),
            0,
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn descendants_go_too_and_the_answer_names_what_had_finished() -> Result<()> {
    let bed = Bed::new().await?;
    let _relay = relay(&bed).await?;
    let mut work = postrider(&bed, "work --handler");
    work.arg(format!("order={PROGRAM} enqueue pack"))
        .arg(format!("pack={PROGRAM} enqueue ship --delay 1h"));
    let _worker = start(&mut work).await?;
    let (order, stranger) =
        (enqueue(&bed, "order").await?, enqueue(&bed, "ship --delay 1h").await?);
    bed.until_succeeded(2).await?;

    postrider(&bed, &format!("tasks cancel {order} --yes"))
        .fails(1, "had already finished: succeeded")
        .await?;
    let answer = json(&bed, &format!("tasks cancel {order} --descendants --yes")).await?;
    assert_eq!(answer["changed"], 1);
    assert_eq!(
        answer["already_finished"],
        serde_json::json!([{ "id": order, "state": "succeeded" }])
    );
    assert_eq!(bed.column::<uuid::Uuid>(format!("select id from {UNFINISHED}")).await?, [stranger]);
    Ok(())
}
