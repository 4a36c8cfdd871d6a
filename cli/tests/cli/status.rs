//! `status` after a known workload.

use anyhow::Result;
use postrider_testbed::{Bed, eventually};
use serde_json::json;

use crate::*;

fn near(value: &Value, wanted: f64) -> bool {
    value.as_f64().is_some_and(|value| (value - wanted).abs() <= wanted * 0.01)
}

#[tokio::test]
async fn it_counts_each_state_and_reckons_the_time_to_drain() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 3).await?;
    let (_relay, mut worker) = fleet(&bed, "k=test $POSTRIDER_ATTEMPT = 2").await?;
    bed.run("select postrider.enqueue('k', backoff_base => '0') from generate_series(1, 20)")
        .await?;
    bed.until_succeeded(20).await?;
    worker.end(postrider_testbed::Signal::TERM).await?;
    bed.run("select postrider.enqueue('k') from generate_series(1, 30)").await?;
    // All of these arrived before the window. The nth to succeed waited n minutes for its last
    // attempt.
    bed.run(
        "update postrider._live set created_at = now() - interval '2h', scheduled_at = now() - interval '2h',
            available_at = now() - interval '2h';
        update postrider._finished f set created_at = now() - interval '2h', scheduled_at = now() - interval '2h',
            available_at = coalesce(started_at, now()) - interval '1 minute' * (
                select count(*) from postrider._finished where state = 'succeeded' and id <= f.id);
        select postrider.enqueue('k') from generate_series(1, 10);
        select postrider.enqueue('k', scheduled_at => now() + '1 day') from generate_series(1, 7);
        select postrider.enqueue('idle', queue => 'other');
        update postrider._live set available_at = now() - interval '1 minute' where kind = 'idle'",
    )
    .await?;

    let lines = json(&bed, "status --window 1000s").await?;
    let line = &lines[0];
    assert_eq!([&line["due"], &line["running"], &line["scheduled"], &line["dead"]], [40, 0, 7, 3]);
    assert!(near(&line["oldest_due_age_seconds"], 7200.0), "{line}");
    assert!(
        near(&line["arrivals_per_second"], 0.01) && near(&line["completions_per_second"], 0.02),
        "{line}"
    );
    assert!(
        near(&line["drain_seconds"], 4000.0) && near(&line["claim_delay_seconds"]["max"], 1200.0),
        "{line}"
    );
    assert!(near(&line["end_to_end_seconds"]["p50"], 7200.0), "{line}");
    assert!(
        line["first_start_delay_seconds"]["max"].as_f64().is_some_and(|delay| delay < 1000.0),
        "{line}"
    );
    assert_eq!(pluck(&lines, "growing"), json!([false, true]));

    let text = postrider(&bed, "status --window 1000s").text().await?;
    assert!(text.contains("1h6m") && text.contains("growing"), "{text}");
    let watching = Process::spawn(&mut postrider(&bed, "status --watch --json --queue other"))?;
    eventually("two readings", async || {
        Ok(watching.log().matches(r#"[{"queue":"other""#).count() >= 2)
    })
    .await
}

#[tokio::test]
async fn a_flood_of_dead_tasks_shortens_the_window() -> Result<()> {
    let bed = Bed::new().await?;
    bed.add_dead("k", 1).await?;
    bed.run(
        "create temp table flood on commit drop as select f.* from postrider._finished f, generate_series(1, 100000);
        update flood set id = gen_random_uuid(), finished_at = now() - interval '10 min';
        insert into postrider._finished select * from flood",
    )
    .await?;
    let line = &json(&bed, "status --window 1h").await?[0];
    assert_eq!(line["dead"], 100_001);
    assert!(
        line["window_seconds"].as_f64().is_some_and(|seconds| (600.0..1800.0).contains(&seconds)),
        "{line}"
    );
    Ok(())
}
