//! What a relay and a worker take with nothing to do.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use postrider_testbed::Usage;

use crate::rig::{
    report::Report,
    servers::{Rig, expect_finished_once, fill, start_node},
};

#[derive(Args)]
pub(crate) struct Options {
    /// The length of the measurement
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    length: Duration,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let bed = rig.bed().await?;
    let (relay, worker) = (start_node(&bed, "relay").await?, start_node(&bed, "worker").await?);
    fill(&bed, 100, |task, _| task).await?;
    expect_finished_once(&bed, 100).await?;

    eprintln!("idling for {:?}", options.length);
    let processes = [
        ("relay", relay.pid()),
        ("worker", worker.pid()),
        ("postgres", rig.stack.pid("postgres").await?),
    ];
    let before = processes.map(|(_, pid)| Usage::cpu_of_family(pid));
    tokio::time::sleep(options.length).await;
    let mut report = Report::new("Percent of a core, with nothing to do");
    for ((name, pid), before) in processes.into_iter().zip(before) {
        report.add(
            name,
            "cpu_percent",
            (Usage::cpu_of_family(pid)? - before?).div_duration_f64(options.length) * 100.0,
        );
    }
    Ok(report)
}
