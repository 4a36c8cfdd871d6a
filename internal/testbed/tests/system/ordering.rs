//! Tasks with an ordering key.

use postrider_producer::{NewTask, enqueue_many};
use postrider_testbed::{
    Signal, eventually_within,
    script::{Script, Step::*},
};
use uuid::Uuid;

use crate::*;

fn ordered(script: Script) -> NewTask {
    script.task().ordering_key("account 7")
}

async fn order_of_effects(bed: &Bed) -> Result<Vec<Uuid>> {
    bed.column("select task_id from effects order by at").await
}

#[tokio::test]
async fn a_hundred_keys_of_a_hundred_tasks_finish_in_order_through_failures_and_kills() -> Result<()>
{
    let bed = Bed::new().await?;
    let (mut relays, mut workers) =
        ([relay(&bed).await?, relay(&bed).await?], three_workers(&bed, SHORT_LEASE).await?);
    let task = |number: usize| {
        let script = if number.is_multiple_of(17) {
            Script::of([Write, Fail("not yet".into())]).then([Write])
        } else {
            Script::writing()
        };
        script.task().ordering_key(number % 100).key(number)
    };
    enqueue_many(&mut *bed.pool.acquire().await?, (0..10_000).map(task)).await?;

    let until_effects = async |effects| {
        eventually_within(Duration::from_secs(600), "effects", async || {
            Ok(bed.count("effects").await? >= effects)
        })
        .await
    };
    for round in 0..3 {
        until_effects(2000 * (round as i64 + 1)).await?;
        tokio::try_join!(workers[round].end(Signal::KILL), relays[round % 2].end(Signal::KILL))?;
        (relays[round % 2], workers[round]) =
            tokio::try_join!(relay(&bed), worker(&bed, SHORT_LEASE))?;
    }
    until_effects(10_000).await?;
    expect_one_effect_each(&bed, 10_000).await?;

    let overtaking = "(
        select first_start < lag(e.at) over (partition by ordering_key order by key::integer) as is_early
        from postrider.tasks t join effects e on e.task_id = t.id
        join (select task_id, min(at) as first_start from starts group by 1) s on s.task_id = t.id
    ) pairs where is_early";
    assert_eq!(bed.count(overtaking).await?, 0);
    assert!(
        bed.get::<i32>("select max(running) from starts").await? > 1,
        "keys did not run in parallel"
    );
    assert_eq!(bed.count("postrider._turn").await?, 0);
    Ok(())
}

#[tokio::test]
async fn the_order_is_that_of_commits_and_no_enqueue_waits_for_another() -> Result<()> {
    let bed = Bed::new().await?;
    let (mut early, mut late) = (bed.pool.begin().await?, bed.pool.begin().await?);
    let committed_last = ordered(Script::writing()).enqueue(&mut late).await?.id;
    Script::of([]).task().ordering_key("other").enqueue(&mut early).await?;
    let committed_first = ordered(Script::writing()).queue("other").enqueue(&mut early).await?.id;
    Script::of([]).task().ordering_key("other").enqueue(&mut late).await?;
    early.commit().await?;
    late.commit().await?;

    let _fleet = (relay(&bed).await?, worker(&bed, "--queue default --queue other").await?);
    bed.until_succeeded(4).await?;
    assert_eq!(order_of_effects(&bed).await?, [committed_first, committed_last]);
    Ok(())
}

#[tokio::test]
async fn transactions_with_many_keys_in_opposite_orders_do_not_deadlock() -> Result<()> {
    let bed = Bed::new().await?;
    let produce = async |direction: &str| {
        for _ in 0..20 {
            bed.run(format!(
                "select postrider.enqueue('k', ordering_key => n::text) from generate_series({direction}) n"
            ))
            .await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(produce("1, 100"), produce("100, 1, -1"))?;
    assert_eq!(bed.count("postrider._turn where place is not null").await?, 4000);
    Ok(())
}

#[tokio::test]
async fn a_waiting_task_gets_no_turn_from_a_reschedule_and_loses_it_by_a_cancel() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let first = bed.enqueue(ordered(Script::writing()).delay(Duration::from_secs(3600))).await?;
    let waiting = bed.enqueue_copies(ordered(Script::writing()), 3).await?;
    bed.run(format!(
        "select postrider.reschedule('{}'), postrider.cancel('{}')",
        waiting[2], waiting[0]
    ))
    .await?;
    let bystander = bed.enqueue(Script::writing()).await?;
    bed.until_succeeded(1).await?;
    bed.run(format!("select postrider.cancel('{first}')")).await?;
    bed.until_succeeded(3).await?;
    assert_eq!(order_of_effects(&bed).await?, [bystander, waiting[1], waiting[2]]);
    Ok(())
}

#[tokio::test]
async fn a_commit_that_waits_for_a_deferred_foreign_key_holds_no_key() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(
        "create table accounts (id integer primary key); insert into accounts values (7);
        create table entries (account integer references accounts deferrable initially deferred)",
    )
    .await?;
    let (mut locker, mut waiter) = (bed.pool.begin().await?, bed.pool.begin().await?);
    sqlx::query("select from accounts for update").execute(&mut *locker).await?;
    let first = ordered(Script::writing()).enqueue(&mut locker).await?.id;
    let second = ordered(Script::writing()).enqueue(&mut waiter).await?.id;
    sqlx::query("insert into entries values (7)").execute(&mut *waiter).await?;
    let overtake = async {
        bed.until_count(
            "pg_stat_activity where datname = current_database() and wait_event = 'transactionid'",
            1,
        )
        .await?;
        anyhow::Ok(locker.commit().await?)
    };
    tokio::try_join!(async { Ok(waiter.commit().await?) }, overtake)?;
    assert_eq!(
        bed.column::<Uuid>("select task_id from postrider._turn order by place").await?,
        [first, second]
    );
    Ok(())
}

#[tokio::test]
async fn a_replaced_task_follows_its_new_ordering_key() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let later = |task: NewTask| task.delay(Duration::from_secs(3600));
    let blocker = bed.enqueue(later(Script::writing().task().ordering_key("new"))).await?;
    let moved = bed.enqueue(later(ordered(Script::writing())).key("k")).await?;
    let freed = bed.enqueue(ordered(Script::writing())).await?;
    bed.enqueue(Script::writing().task().key("k").replace().ordering_key("new")).await?;
    bed.until_state(freed, "succeeded").await?;
    bed.run(format!("select postrider.reschedule('{blocker}')")).await?;
    bed.until_succeeded(3).await?;
    assert_eq!(order_of_effects(&bed).await?, [freed, blocker, moved]);
    Ok(())
}

#[tokio::test]
async fn a_key_whose_first_task_keeps_changing_is_not_stranded() -> Result<()> {
    let bed = Bed::new().await?;
    let keyed = (0..2000).map(|key| Script::of([]).task().ordering_key(key));
    let tasks = enqueue_many(&mut *bed.pool.acquire().await?, keyed).await?;
    let reschedule = async {
        while bed.count("postrider._outbox where ordering_key is not null").await? > 0 {
            for task in tasks.iter().step_by(20) {
                bed.run(format!("select postrider.reschedule('{}')", task.id)).await?;
            }
        }
        anyhow::Ok(())
    };
    let _relay = tokio::try_join!(relay(&bed), reschedule)?;
    bed.until_count("postrider._live where awaits_turn", 0).await
}

#[tokio::test]
async fn a_dead_task_releases_its_key_unless_its_kind_holds_it() -> Result<()> {
    let bed = Bed::new().await?;
    let _fleet = fleet(&bed).await?;
    let doomed = || ordered(Script::of([Doom]).then([Write]));
    let (released, next) =
        (bed.enqueue(doomed()).await?, bed.enqueue(ordered(Script::writing())).await?);
    bed.until_succeeded(1).await?;

    bed.set_limit("kind", "script", r#"{"dead_holds_key": true}"#).await?;
    let (holder, behind) =
        (bed.enqueue(doomed()).await?, bed.enqueue(ordered(Script::writing())).await?);
    bed.until_state(holder, "dead").await?;
    bed.replay(released).await?;
    bed.until_published().await?;
    assert_eq!(bed.count("postrider._live where awaits_turn").await?, 2);
    bed.replay(holder).await?;
    bed.until_succeeded(4).await?;
    assert_eq!(order_of_effects(&bed).await?, [next, holder, behind, released]);
    Ok(())
}

#[tokio::test]
async fn a_serializable_handler_passes_the_key_to_a_task_that_it_cannot_see() -> Result<()> {
    let bed = Bed::new().await?;
    bed.run(format!(
        "alter database {} set default_transaction_isolation = serializable",
        bed.name
    ))
    .await?;
    let _fleet = fleet(&bed).await?;
    let first = bed.enqueue(ordered(Script::of([Write, Gate]))).await?;
    bed.until_count("pg_stat_activity where datname = current_database() and application_name like 'postrider:%' and backend_xid is not null", 1).await?;
    let second = bed.enqueue(ordered(Script::writing())).await?;
    bed.until_published().await?;
    bed.open_gate().await?;
    bed.until_succeeded(2).await?;
    assert_eq!(order_of_effects(&bed).await?, [first, second]);
    Ok(())
}
