//! The circuit breaker.

use postrider_testbed::{
    eventually,
    script::{Script, Step::*},
};

use crate::*;

#[tokio::test]
async fn it_opens_saves_attempts_probes_and_closes() -> Result<()> {
    let bed = Bed::new().await?;
    let relay = start(&mut node(&bed, "relay --listen 127.0.0.1:0")).await?;
    let _workers = three_workers(&bed, "--concurrency 2").await?;
    let until_state = async |state: f64| {
        eventually("the state", async || {
            Ok(metric(&relay, r#"postrider_breaker_state{kind="script"}"#).await? == state)
        })
        .await
    };
    bed.set_limit("kind", "script", r#"{"has_breaker": true}"#).await?;
    bed.enqueue_copies(
        Script::of([Sql("table provider".into()), Write]).task().max_attempts(2),
        300,
    )
    .await?;
    until_state(2.0).await?;
    bed.until_count("postrider._gate_state where (breaker).cooldown >= '4 s'", 1).await?;
    let attempts = bed.count("postrider.attempts").await?;
    assert!((12..40).contains(&attempts), "{attempts} attempts");

    bed.run("create table provider ()").await?;
    expect_one_effect_each(&bed, 300).await?;
    let closes = async || {
        bed.enqueue(Script::of([])).await?;
        Ok(bed.count("postrider._breakers() where state = 'closed'").await? == 1)
    };
    eventually("it to close", closes).await?;
    until_state(0.0).await
}

/// Feeds it one outcome a tenth of a second, as far as it lets tasks start, and sums up its states.
async fn simulate(bed: &Bed, seed: f64, failure_share: &str) -> Result<String> {
    bed.get(format!(
        "with recursive run (step, b) as (
            select 0, ('closed', 0, 0, null, null, null)::postrider._breaker from setseed({seed})
            union all
            select step + 1, postrider._step_breaker(b, 1 - failed, failed, 'epoch'::timestamptz + step * interval '100 ms', 64)
            from run, lateral (select (random() < {failure_share})::integer as failed, step as seen offset 0) outcome
            where step < 2000
        )
        select concat_ws(' ', (array_agg((b).state order by step desc))[1], max((b).cooldown),
            case when bool_or((b).state = 'open' and (b).slots <> 0 or (b).slots >= 64) then 'wrong slots' end) from run"
    ))
    .await
}

#[tokio::test]
async fn only_a_majority_of_failures_opens_it_and_it_always_recovers() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run("alter function postrider._step_breaker set search_path = postrider").await?;
    for seed in (0..10).map(|seed| f64::from(seed) / 10.0) {
        assert_eq!(simulate(&bed, seed, "0.1").await?, "closed");
        assert!(simulate(&bed, seed, "1").await?.ends_with(" 00:00:30"));
        // Tasks that fail for their own reasons must not hold up the rest for long.
        assert!(
            simulate(&bed, seed, "case when (b).slots = 1 then 0 else 1 end")
                .await?
                .ends_with(" 00:00:01")
        );
        let recovered =
            simulate(&bed, seed, "case when step < 1000 then 0.9 else 0.05 end").await?;
        assert!(
            recovered.starts_with("closed 00:00:") && !recovered.contains("wrong"),
            "{recovered}"
        );
    }
    Ok(())
}
