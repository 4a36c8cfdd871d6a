//! What an enqueue costs the transaction that makes it. No relay runs.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use postrider_producer::NewTask;

use crate::{
    rig::{
        bare,
        node::pool,
        peers::Peer,
        report::Report,
        servers::{Rig, fill},
    },
    workloads::probe::Probe,
};

const CONNECTIONS: u64 = 16;
/// Runs with a transaction each get this share of the tasks.
const SLOW_SHARE: u64 = 4;

#[derive(Args)]
pub(crate) struct Options {
    /// Tasks in a bulk enqueue; runs with a transaction each get a quarter
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    tasks: u64,
    /// Interleaved rounds, of which the median is shown
    #[arg(long, default_value_t = 3)]
    rounds: u8,
    /// Also install and run River and Graphile Worker
    #[arg(long)]
    peers: bool,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let peers = if options.peers { &[Peer::River, Peer::Graphile][..] } else { &[] };
    for peer in peers {
        peer.install().await?;
    }
    let (tasks, few) = (options.tasks, options.tasks / SLOW_SHARE);
    let mut report = Report::new(format!(
        "Transactions a second on {CONNECTIONS} connections, and tasks a second in bulk"
    ));
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        for (row, task) in [
            ("bare_transaction", None),
            ("postrider", Some(NewTask::new(&Probe { number: 0, due: None }))),
        ] {
            let bed = rig.bed().await?;
            let pool = bare::warm(pool(&bed.database_url, CONNECTIONS as u32)?).await?;
            let expected = if task.is_some() { few as i64 } else { 0 };
            let meter = rig.meter(&[std::process::id()]).await?;
            bare::transactions(&pool, CONNECTIONS, few, task).await?;
            meter.record(&mut report, row, few)?;
            ensure!(bed.count("postrider.tasks").await? == expected, "a task is missing");
        }
        {
            let bed = rig.bed().await?;
            let began = Instant::now();
            fill(&bed, tasks, |task, _| task).await?;
            report.add(
                "postrider_bulk",
                "per_second",
                tasks as f64 / began.elapsed().as_secs_f64(),
            );
            ensure!(bed.count("postrider.tasks").await? == tasks as i64, "a task is missing");
        }
        for peer in peers {
            let seconds = peer.fill(&rig.bed().await?, tasks).await?;
            report.add(&format!("{}_bulk", peer.name()), "per_second", tasks as f64 / seconds);
        }
    }
    Ok(report)
}
