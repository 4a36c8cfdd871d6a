//! Replays while the fault remains, at a rate that workers can keep, and at one that they cannot.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use postrider_producer::NewTask;
use postrider_testbed::{Bed, Process, Signal, eventually_within};
use postrider_worker::Task;

use crate::{
    rig::{
        node::pool,
        pace::{lateness, open_loop, send_probe},
        program::Program,
        report::Report,
        servers::{Rig, await_line, start_node},
    },
    workloads::probe::{Charge, HANGING, Hang, unix_micros},
};

const FRESH_RATE: f64 = 50.0;
const LONGEST_REPLAY: Duration = Duration::from_secs(1200);

pub(super) async fn run(
    rig: &Rig,
    program: &Program,
    dead: u32,
    report: &mut Report,
) -> Result<()> {
    for (row, rate, kills) in
        [("replay_at_200", 200, false), ("replay_at_5000_with_kills", 5000, true)]
    {
        eprintln!("  {row}");
        let bed = rig.bed().await?;
        bed.run("create table outage (); insert into outage default values").await?;
        bed.add_dead(Charge::KIND, dead).await?;
        let (mut relay, mut worker) =
            (start_node(&bed, "relay").await?, start_node(&bed, "worker").await?);

        let halted = program.ask(&bed, "dead replay --yes").await?;
        ensure!(halted["replay"]["state"] == "halted", "it went on through the fault: {halted}");
        bed.until_count("postrider.tasks where state = 'dead'", dead.into()).await?;
        report.add(row, "ran_before_halt", bed.count("postrider.attempts").await? as f64);

        bed.run("delete from outage").await?;
        let replay = async {
            let began = Instant::now();
            let mut command = Process::spawn(
                &mut program.command(&bed, &format!("dead replay --yes --rate {rate}/s")),
            )?
            .quiet();
            if kills {
                until_charged(&bed, dead / 3).await?;
                command.end(Signal::KILL).await?;
                relay.end(Signal::KILL).await?;
                relay = start_node(&bed, "relay").await?;
            }
            until_charged(&bed, dead).await?;
            anyhow::Ok(began.elapsed())
        };
        let (took, waits) = tokio::try_join!(replay, fresh_waits(&bed, &worker, dead))?;
        let effects =
            (bed.count("business").await?, bed.count("(select distinct * from business) b").await?);
        ensure!(
            effects == (dead.into(), dead.into()),
            "charges are missing or doubled: {effects:?}"
        );

        report.add(row, "per_second", f64::from(dead) / took.as_secs_f64());
        let busiest = "select max(tasks) from (
            select count(*) over (order by at range between '1 second' preceding and current row) as tasks
            from postrider._task_action) t";
        report.add(row, "busiest_second", bed.get::<i64>(busiest).await? as f64);
        report.add_spread(row, waits);
        report.add(row, "cancel_seconds", seconds_to_cancel(&bed, program, &mut worker).await?);
    }
    Ok(())
}

async fn until_charged(bed: &Bed, charges: u32) -> Result<()> {
    eventually_within(LONGEST_REPLAY, "the replay", async || {
        Ok(bed.count("business").await? >= charges.into())
    })
    .await
}

/// How long fresh tasks wait, in ms, until the replay is over.
async fn fresh_waits(bed: &Bed, worker: &Process, dead: u32) -> Result<Vec<f64>> {
    let (pool, since, mut sent) = (pool(&bed.database_url, 4)?, unix_micros(), 0);
    while bed.count("business").await? < dead.into() {
        let send = |planned| send_probe(pool.clone(), planned, Duration::ZERO);
        sent += open_loop(FRESH_RATE, Duration::from_secs(1), send).await?;
    }
    lateness(worker, since, sent).await
}

/// From the command's launch until the handler has been stopped, and that recorded.
async fn seconds_to_cancel(bed: &Bed, program: &Program, worker: &mut Process) -> Result<f64> {
    let task = bed.enqueue(NewTask::new(&Hang)).await?;
    await_line(worker, HANGING).await?;
    let began = Instant::now();
    program.ask(bed, &format!("tasks cancel {task} --yes")).await?;
    bed.until_state(task, "cancelled").await?;
    Ok(began.elapsed().as_secs_f64())
}
