//! Schedules as relays fire them.

use anyhow::Result;
use postrider_testbed::{Bed, Signal};

use crate::*;

/// Checks that each window of each schedule starts where the one before ended.
async fn expect_tiling(bed: &Bed) -> Result<()> {
    let seams = "select window_start = lag(window_end) over (partition by schedule order by window_end) as is_tight
        from postrider.tasks where shard = 0";
    assert_eq!(
        bed.get::<Option<bool>>(format!("select bool_and(is_tight) from ({seams}) seams")).await?,
        Some(true)
    );
    Ok(())
}

#[tokio::test]
async fn each_instant_gets_its_eight_shards_once_while_three_relays_are_killed_at_random()
-> Result<()> {
    let (bed, mut random) = (Bed::new().await?, fastrand::Rng::with_seed(1));
    let mut relays =
        Vec::from(<[_; 3]>::from(tokio::try_join!(relay(&bed), relay(&bed), relay(&bed))?));
    postrider(&bed, "schedules add tick --kind k --shards 8 --misfire all --cron")
        .arg("* * * * * ?")
        .text()
        .await?;
    for instants in 1..=15 {
        // Relays fire at once, so this is when one is most likely to be in the middle of it.
        bed.run("select pg_sleep_until(date_trunc('second', clock_timestamp()) + '1 s')").await?;
        tokio::time::sleep(std::time::Duration::from_micros(random.u64(..5000))).await;
        relays.swap_remove(random.usize(..3)).end(Signal::KILL).await?;
        relays.push(relay(&bed).await?);
        until_some(&bed, "postrider.tasks", 8 * instants).await?;
    }
    drop(relays);
    let wrong = "generate_series((select min(window_end) from postrider.tasks), (select max(window_end) from postrider.tasks), '1 s') instant
        where array(select shard from postrider.tasks where window_end = instant order by 1) <> '{0,1,2,3,4,5,6,7}'";
    assert_eq!(bed.count(wrong).await?, 0);
    expect_tiling(&bed).await
}

#[tokio::test]
async fn misfire_policies_hold_across_a_stop() -> Result<()> {
    let bed = Bed::new().await?;
    for policy in ["skip", "once", "all", "all --misfire-cap 2"] {
        let name = policy.replace(" --misfire-cap ", "");
        let add =
            format!("schedules add {name} --kind k --misfire-grace 3s --misfire {policy} --cron");
        postrider(&bed, &add).arg("@every 1s").text().await?;
    }
    let mut first = relay(&bed).await?;
    bed.until_count("(select distinct schedule from postrider.tasks) fired", 4).await?;
    first.end(Signal::KILL).await?;
    let stopped = until_seconds_after(&bed, 7).await?;
    let _second = relay(&bed).await?;
    let after = format!("postrider.tasks where created_at > '{stopped}'::timestamptz + '7 s'");
    bed.until_count(format!("(select distinct schedule from {after}) fired"), 4).await?;

    // What the first step after the stop did: how many runs, and the longest window in seconds.
    let first_step = async |name: &str| {
        let runs = format!("{after} and schedule = '{name}'");
        let runs = format!("{runs} and created_at = (select min(created_at) from {runs})");
        let longest =
            format!("select extract(epoch from max(window_end - window_start))::int from {runs}");
        tokio::try_join!(bed.count(&runs), bed.get::<i32>(longest))
    };
    assert!(
        matches!(first_step("skip").await?, (1, 7..))
            && matches!(first_step("once").await?, (1, 7..))
    );
    assert!(
        matches!(first_step("all").await?, (7.., 1))
            && matches!(first_step("all2").await?, (2, 6..))
    );
    assert!(
        pluck(&json(&bed, "schedules runs skip").await?, "reason").to_string().contains("misfire")
    );
    expect_tiling(&bed).await
}

#[tokio::test]
async fn skip_runs_nothing_for_an_instant_that_once_makes_up_for() -> Result<()> {
    let bed = Bed::new().await?;
    let soon: String =
        bed.get("select to_char(now() at time zone 'UTC' + '15 s', 'SS MI HH24 * * ?')").await?;
    for policy in ["skip", "once"] {
        postrider(
            &bed,
            &format!(
                "schedules add {policy} --kind k --misfire-grace 1s --misfire {policy} --cron"
            ),
        )
        .arg(&soon)
        .text()
        .await?;
    }
    bed.until_count("postrider._schedule where next_at < now() - interval '1 s'", 2).await?;
    let _relay = relay(&bed).await?;
    bed.until_count("postrider._schedule where next_at > now()", 2).await?;
    assert_eq!(bed.column::<String>("select schedule from postrider.tasks").await?, ["once"]);
    Ok(())
}

#[tokio::test]
async fn overlap_policies_hold_across_a_stop() -> Result<()> {
    let (bed, folder) = (Bed::new().await?, tempfile::TempDir::new()?);
    for policy in ["allow", "skip", "wait", "replace"] {
        postrider(&bed, &format!("schedules add {policy} --kind k --overlap {policy} --cron"))
            .arg("@every 2s")
            .text()
            .await?;
    }
    postrider(&bed, "schedules add delay --kind k --cron").arg("@after 2s").text().await?;
    let gate = folder.path().join("gate");
    let mut work = postrider(&bed, "work --concurrency 100 --handler");
    let _worker =
        start(work.arg(format!("k=until test -e {}; do sleep 0.5; done", gate.display()))).await?;
    let mut first = relay(&bed).await?;
    bed.until_count(
        "(select distinct schedule from postrider.tasks where state = 'running') begun",
        5,
    )
    .await?;
    first.end(Signal::KILL).await?;
    until_seconds_after(&bed, 3).await?;
    let _second = relay(&bed).await?;

    until_some(&bed, "postrider.tasks where schedule = 'allow' and state = 'running'", 3).await?;
    until_some(&bed, "postrider.attempts where outcome = 'cancelled'", 2).await?;
    assert_eq!(bed.count("postrider.tasks where schedule in ('skip', 'wait', 'delay')").await?, 3);
    assert_eq!(
        bed.count("postrider.tasks where state = 'cancelled' and schedule <> 'replace'").await?,
        0
    );
    assert_eq!(json(&bed, "schedules runs skip").await?[0]["reason"], "overlap");
    assert_eq!(json(&bed, "schedules runs wait").await?.as_array().unwrap().len(), 1);

    std::fs::write(gate, "")?;
    bed.until_count(
        "(select from postrider.tasks where state = 'succeeded' group by schedule having count(*) > 1) going",
        5,
    )
    .await?;
    let rests = "(select schedule, created_at - lag(finished_at) over (partition by schedule order by window_end) as rest from postrider.tasks) t";
    let too_soon =
        "schedule in ('skip', 'wait') and rest < '0' or schedule = 'delay' and rest < '2 s'";
    assert_eq!(bed.count(format!("{rests} where {too_soon}")).await?, 0);
    expect_tiling(&bed).await
}

#[tokio::test]
async fn neither_an_edit_nor_a_resume_causes_a_backdated_run() -> Result<()> {
    let bed = Bed::new().await?;
    for name in ["edited", "paused"] {
        postrider(&bed, &format!("schedules add {name} --kind k --misfire all --cron @yearly"))
            .text()
            .await?;
    }
    let began: String = bed.get("select now()::text").await?;
    for name in ["edited", "paused"] {
        postrider(&bed, &format!("schedules add {name} --kind k --misfire all --cron"))
            .arg("@every 1s")
            .text()
            .await?;
    }
    assert_eq!(json(&bed, "schedules pause paused").await?["state"], "paused");
    let _relay = relay(&bed).await?;
    until_some(&bed, "postrider.tasks", 3).await?;
    let resumed: String = bed.get("select now()::text").await?;
    assert_eq!(json(&bed, "schedules resume paused").await?["state"], "active");
    until_some(&bed, "postrider.tasks where schedule = 'paused'", 1).await?;
    let backdated =
        format!("window_end < '{began}' or schedule = 'paused' and window_end < '{resumed}'");
    assert_eq!(bed.count(format!("postrider.tasks where {backdated}")).await?, 0);
    // The first schedule had no run, so its year is not owed.
    assert_eq!(
        bed.count(
            "postrider.tasks where schedule = 'edited' and window_end - window_start > '1 s'"
        )
        .await?,
        0
    );

    postrider(&bed, "schedules remove edited").text().await?;
    assert_eq!(pluck(&json(&bed, "schedules list").await?, "name"), serde_json::json!(["paused"]));
    postrider(&bed, "schedules remove edited").fails(1, "no schedule named edited").await?;
    postrider(&bed, "schedules add old --kind k --cron")
        .arg("0 0 0 1 1 ? 2020")
        .fails(2, "never fires")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_schedule_that_a_relay_cannot_read_holds_up_no_other_and_doctor_names_it() -> Result<()> {
    let bed = Bed::new().await?;
    for name in ["bad", "good"] {
        postrider(&bed, &format!("schedules add {name} --kind k --cron"))
            .arg("@every 1s")
            .text()
            .await?;
    }
    bed.run(r#"update postrider._schedule set definition = jsonb_set(definition, '{timing,tz}', '"Mars/Olympus"') where name = 'bad'"#).await?;
    let _relay = relay(&bed).await?;
    until_some(&bed, "postrider.tasks where schedule = 'good'", 3).await?;
    let findings = postrider(&bed, "doctor --max-age 1s").run().await?.stdout;
    assert!(
        findings.contains(
            "[schedule_unreadable] A relay cannot fire the schedule bad: there is no time zone"
        ),
        "{findings}"
    );
    assert!(
        findings.contains("[schedule_overdue] The schedule good is")
            && findings.contains("never succeeded"),
        "{findings}"
    );
    Ok(())
}

#[tokio::test]
async fn preview_needs_no_database_and_prints_utc() -> Result<()> {
    let preview = |cron: &str, flags: &str| {
        let mut command = Command::new(PROGRAM);
        command
            .env_remove("DATABASE_URL")
            .args(["schedules", "preview", "--cron", cron])
            .args(flags.split_whitespace());
        command
    };
    let instants =
        preview("30 2 * * *", "--tz america/new_york --from 2027-03-14 --count 2").text().await?;
    assert_eq!(instants, "2027-03-14T07:00:00Z\n2027-03-15T06:30:00Z\n");
    assert_eq!(
        preview("0 0 9 ? * 2", "--dialect Quartz --from 2027-01-01 --count 1").text().await?,
        "2027-01-04T09:00:00Z\n"
    );
    preview("0 0 9 ? * 2", "").fails(2, "--dialect").await?;
    preview("0 0 31 4 *", "").fails(2, "never fires").await.map(drop)
}

#[tokio::test]
async fn a_schedule_rests_while_its_queue_is_full() -> Result<()> {
    let bed = Bed::new().await?;
    enqueue(&bed, "k").await?;
    postrider(&bed, "queues set default --max-backlog 1").text().await?;
    let _relay = relay(&bed).await?;
    bed.until_count("postrider._full_queue", 1).await?;
    for (name, queue) in [("held", "default"), ("free", "other")] {
        postrider(&bed, &format!("schedules add {name} --kind k --queue {queue} --cron"))
            .arg("* * * * * ?")
            .text()
            .await?;
    }
    until_some(&bed, "postrider.tasks where schedule = 'free'", 2).await?;
    assert_eq!(bed.count("postrider.tasks where schedule = 'held'").await?, 0);
    postrider(&bed, "queues unset default").text().await?;
    until_some(&bed, "postrider.tasks where schedule = 'held'", 2).await?;
    expect_tiling(&bed).await
}
