//! Schedules that workers declare.

use anyhow::Result;
use postrider_testbed::{Bed, eventually, script::Script};
use postrider_worker::{Schedule, Worker};

use crate::*;

#[tokio::test]
async fn old_and_new_releases_do_not_make_a_schedule_flip() -> Result<()> {
    let bed = Bed::new().await?;
    for (declared, in_effect) in [
        ("@daily", "@daily"),
        ("@hourly", "@hourly"),
        ("@daily", "@hourly"),
        ("@hourly", "@hourly"),
        ("@daily --revision 2", "@daily"),
        ("@hourly", "@daily"),
    ] {
        let worker = worker(&bed, &format!("--schedule {declared}")).await?;
        let cron: String =
            bed.get("select definition #>> '{timing,cron}' from postrider._schedule").await?;
        assert_eq!(
            (&*cron, worker.log().contains("raise its revision")),
            (in_effect, !declared.starts_with(in_effect))
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_declared_schedule_runs_and_its_success_is_in_the_metrics_after_its_runs_are_pruned()
-> Result<()> {
    let bed = Bed::new().await?;
    let relay = start(&mut node(&bed, "relay --listen 127.0.0.1:0 --retention 0s")).await?;
    let _worker = start(node(&bed, "worker --schedule").arg("@every 1s")).await?;
    bed.until_count("(select from effects limit 4) some_effects", 4).await?;
    bed.run("select postrider._pause_schedule('declared', true, null)").await?;
    bed.until_count("postrider._run", 0).await?;

    let end: f64 =
        bed.get("select date_part('epoch', window_start) from postrider._schedule").await?;
    let gauge = async |name| {
        metric(&relay, &format!(r#"postrider_schedule_{name}_seconds{{schedule="declared"}}"#))
            .await
    };
    eventually("the last window", async || Ok(gauge("window_end_timestamp").await? == end)).await?;
    assert!(
        gauge("window_start_timestamp").await? < end
            && gauge("last_success_timestamp").await? > end
    );
    eventually("nothing overdue", async || Ok(gauge("overdue").await? == 0.0)).await
}

#[tokio::test]
async fn a_bad_schedule_is_refused_before_the_worker_starts() -> Result<()> {
    let bed = Bed::new().await?;
    let schedule = |cron| Schedule::new("s", cron, &Script::writing());
    for (schedules, cause) in [
        (vec![schedule("0 0 30 2 *")], "never fires"),
        (vec![schedule("@daily").shards(2).every_worker()], "choose one"),
        (vec![schedule("@daily"), schedule("@hourly")], "declared twice"),
    ] {
        let worker = Worker::builder(bed.pool.clone(), &bed.amqp_url, ());
        let refusal = schedules
            .into_iter()
            .fold(worker, |worker, schedule| worker.schedule(schedule))
            .build()
            .unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    Ok(())
}
