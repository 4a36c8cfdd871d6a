//! Deploys over waiting workflows, their attempt budget, and their limits.

use postrider_producer::{NewSignal, TaskState};
use postrider_worker::{TaskError, handler_fn, testing::TestWorker};

use crate::{
    workflows::{Context, DAY, builder, flow, log, logging, write},
    *,
};

/// A release whose handler takes these steps, of which "wait" waits for a signal.
async fn release(bed: &Bed, steps: &'static [&'static str]) -> Result<TestWorker> {
    let handler = async move |(): (), ctx: &mut Context| {
        let mut results = Vec::new();
        for &name in steps {
            if name == "wait" {
                ctx.wait_for::<()>("go", DAY).await;
            } else {
                let body = async |step: &mut postrider_worker::Step<_>| {
                    write(step.tx().await?, name).await.map(|()| name.to_uppercase())
                };
                results.push(ctx.step(name, body).await?);
            }
        }
        Ok(results.join(""))
    };
    Ok(TestWorker::new(builder(bed).await?.handle_kind("default", "flow", handler_fn(handler)))
        .await?)
}

#[tokio::test]
async fn a_deploy_may_add_remove_and_swap_steps_under_waiting_workflows() -> Result<()> {
    let bed = Bed::new().await?;
    let old = release(&bed, &["a", "b", "c", "wait", "e"]).await?;
    let tasks = [old.run(flow()).await?.task_id, old.run(flow()).await?.task_id];
    let new = release(&bed, &["c", "n", "a", "wait", "e"]).await?;
    for task in tasks {
        assert_eq!(new.signal(task, NewSignal::new("go", &())).await?[0].result, "CNAE");
    }
    assert_eq!(log(&bed).await?.concat(), "abcabcnene");
    Ok(())
}

#[tokio::test]
async fn a_saved_value_that_no_longer_fits_waits_for_a_handler_that_it_does() -> Result<()> {
    let bed = Bed::new().await?;
    let good = release(&bed, &["secret", "wait"]).await?;
    let task = good.run(flow()).await?.task_id;
    let changed = async |(): (), ctx: &mut Context| ctx.step("secret", async |_| Ok(1)).await;
    let bad = TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", changed)).await?;
    let error = bad.signal(task, NewSignal::new("go", &())).await.expect_err("it fits").to_string();
    assert!(
        error.contains(r#"step "secret" no longer fits"#) && !error.contains("SECRET"),
        "{error}"
    );
    assert_eq!(good.drain().await?[0].result, "SECRET");
    assert_eq!(log(&bed).await?, ["secret"]);
    Ok(())
}

#[tokio::test]
async fn each_finished_step_renews_the_attempts() -> Result<()> {
    let bed = Bed::new().await?;
    let handler = async |(): (), ctx: &mut Context| {
        for number in 1..=4 {
            let succeeds = ctx.attempt() > number && number < 4;
            let body =
                async |_: &mut _| if succeeds { Ok(()) } else { Err(TaskError::retry("not yet")) };
            ctx.step(&number.to_string(), body).await?;
        }
        Ok(())
    };
    let worker =
        TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", handler)).await?;
    let task = bed.enqueue(flow().max_attempts(2)).await?;
    worker.drain().await?;
    assert_eq!(bed.outcomes(task).await?, ["retried", "retried", "retried", "retried", "dead"]);
    Ok(())
}

async fn misuse(case: String, ctx: &mut Context) -> Result<(), TaskError> {
    ctx.step("first", async |step| write(step.tx().await?, &case).await).await?;
    // No handler can catch any of these.
    let _ = match case.as_str() {
        "twice" => ctx.step("first", async |_| Ok(())).await,
        "open" => {
            ctx.tx().await?;
            ctx.step("next", async |_| Ok(())).await
        }
        "large" => {
            let body = async |step: &mut postrider_worker::Step<_>| {
                write(step.tx().await?, "rolled back").await.map(|()| "x".repeat(2 << 20))
            };
            ctx.step("next", body).await.map(drop)
        }
        "lossy" => ctx.step("next", async |_| Ok(f64::NAN)).await.map(drop),
        "heavy" => {
            for number in 0..17 {
                ctx.step(&number.to_string(), async |_| Ok("x".repeat(1_000_000))).await?;
            }
            Ok(())
        }
        _ => {
            ctx.call_all::<()>("many", vec![logging("child"); 10_000]).await;
            Ok(())
        }
    };
    Ok(())
}

#[tokio::test]
async fn a_broken_rule_gets_a_clear_error_and_the_history_stays() -> Result<()> {
    let bed = Bed::new().await?;
    let worker =
        TestWorker::new(builder(&bed).await?.handle_kind("default", "flow", misuse)).await?;
    let cases = [
        ("twice", TaskState::Pending, "invalid_step", r#""first" is used for two steps"#),
        ("open", TaskState::Pending, "invalid_step", "ctx.tx() is open"),
        ("large", TaskState::Dead, "invalid_result", "1 MiB"),
        ("lossy", TaskState::Dead, "invalid_result", r#"step "next""#),
        ("heavy", TaskState::Dead, "history_too_large", "16 MiB"),
        ("many", TaskState::Dead, "history_too_large", "10000 steps"),
    ];
    for (case, state, code, cause) in cases {
        let ran = worker.run(postrider_producer::NewTask::untyped("flow", case)).await?;
        assert_eq!((ran.state, ran.error_code.as_deref()), (state, Some(code)), "{ran:?}");
        assert!(ran.error.as_ref().is_some_and(|error| error.contains(cause)), "{ran:?}");
    }
    assert_eq!(log(&bed).await?, cases.map(|case| case.0));
    assert_eq!(bed.count("postrider.steps where name = 'first'").await?, 6);
    Ok(())
}
