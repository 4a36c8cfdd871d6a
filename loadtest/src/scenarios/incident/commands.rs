//! How long commands take when all tasks wait, are dead, or have just succeeded.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use postrider_testbed::{Bed, Usage};
use tokio::{process::Command, time::timeout};

use super::pages::ROUNDS;
use crate::rig::{
    program::Program,
    report::Report,
    servers::{Rig, fill},
};

/// The lists match nothing, and so must read every task.
const COMMANDS: [(&str, &str); 4] = [
    ("status", "status --window 1h"),
    ("doctor", "doctor"),
    ("list_by_kind", "tasks list --kind none"),
    ("list_by_error", "tasks list --error none"),
];

pub(super) async fn run(
    rig: &Rig,
    program: &Program,
    tasks: u64,
    report: &mut Report,
) -> Result<()> {
    let bed = rig.bed().await?;
    fill(&bed, tasks, |task, _| task).await?;
    time_commands(&bed, program, "waiting", report).await?;

    for (row, share) in
        [("export_tenth", "(payload -> 'number')::bigint % 10 = 0"), ("export_all", "true")]
    {
        bed.run(Bed::finishing("dead", share)).await?;
        export(&bed, program, row, report).await?;
    }
    time_commands(&bed, program, "dead", report).await?;

    let run = "state = 'succeeded', attempt = 1, attempt_id = id, worker_name = 'worker', started_at = now()";
    bed.run(format!("update postrider._finished set {run}, finished_at = clock_timestamp()"))
        .await?;
    time_commands(&bed, program, "succeeded", report).await
}

async fn time_commands(bed: &Bed, program: &Program, row: &str, report: &mut Report) -> Result<()> {
    eprintln!("  {row}");
    bed.run("vacuum analyze").await?;
    for (column, arguments) in (0..ROUNDS).flat_map(|_| COMMANDS) {
        let began = Instant::now();
        program.ask(bed, arguments).await?;
        report.add(row, column, began.elapsed().as_secs_f64());
    }
    super::pages::time(bed, program, row, report).await
}

async fn export(bed: &Bed, program: &Program, row: &str, report: &mut Report) -> Result<()> {
    eprintln!("  {row}");
    let mut command = Command::from(program.command(bed, "dead export"));
    let (began, mut child) =
        (Instant::now(), command.stdout(Stdio::null()).kill_on_drop(true).spawn()?);
    let (pid, mut peak) = (child.id().context("the export did not start")?, 0);
    let status = loop {
        peak = Usage::of(pid).map_or(peak, |usage| usage.peak_memory.max(peak));
        if let Ok(status) = timeout(Duration::from_millis(20), child.wait()).await {
            break status?;
        }
    };
    ensure!(status.success(), "the export failed");
    report.add(row, "seconds", began.elapsed().as_secs_f64());
    report.add(row, "peak_mb", peak as f64 / 1e6);
    Ok(())
}
