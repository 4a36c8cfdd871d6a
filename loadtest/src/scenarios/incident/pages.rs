//! How long the console's pages take.

use std::time::Instant;

use anyhow::{Result, ensure};
use postrider_testbed::{Bed, Process, eventually, get};

use crate::rig::{program::Program, report::Report};

/// A row has the slowest of its pages. The searches match nothing, and so must read every task.
pub(super) const ROUNDS: u32 = 3;
const PAGES: [(&str, &[&str]); 5] = [
    ("overview", &["", "?period=day"]),
    ("tasks", &["tasks", "tasks?state=pending", "tasks?state=dead", "tasks/ID"]),
    (
        "search",
        &[
            "tasks?kind=none",
            "tasks?key=none",
            "tasks?error=none",
            "dead?error=none",
            "find?text=0123abcd",
            "find?text=none",
        ],
    ),
    (
        "dead",
        &[
            "dead",
            "dead?by=code",
            "dead?kind=probe&message=none",
            "dead?kind=probe&message=order+%23+failed+after+%23+s",
        ],
    ),
    (
        "others",
        &[
            "queues",
            "workers",
            "schedules",
            "subscriptions",
            "replays",
            "audit",
            "tenants",
            "kinds/probe",
            "parked",
            "erasure",
        ],
    ),
];

pub(super) async fn time(
    bed: &Bed,
    program: &Program,
    state: &str,
    report: &mut Report,
) -> Result<()> {
    let console =
        Process::spawn(&mut program.command(bed, "console --listen 127.0.0.1:0"))?.quiet();
    let url = console.console_url().await?;
    let id: String = bed.get("select id::text from postrider.tasks limit 1").await?;
    let began = Instant::now();
    eventually("the first count", async || Ok(get(url.clone()).await?.1.contains("data-age")))
        .await?;
    let row = format!("pages_{state}");
    report.add(&row, "first_count", began.elapsed().as_secs_f64());

    for (column, paths) in (0..ROUNDS).flat_map(|_| PAGES) {
        let mut slowest = 0.0_f64;
        for path in paths {
            let began = Instant::now();
            let (status, _) = get(format!("{url}{}", path.replace("ID", &id))).await?;
            ensure!(matches!(status, 200 | 303), "/{path} answered {status}");
            slowest = slowest.max(began.elapsed().as_secs_f64());
            eprintln!("    /{path} {:.2?}", began.elapsed());
        }
        report.add(&row, column, slowest);
    }
    Ok(())
}
