//! How late delayed tasks start.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::rig::{
    bare::warm,
    node::pool,
    pace::{lateness, open_loop, send_probe},
    report::Report,
    servers::{Rig, expect_finished_once, start_node},
};

const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Options {
    /// Tasks a second
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// How long tasks are enqueued for
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    length: Duration,
    /// Rounds, of which the median is shown; early starts are summed
    #[arg(long, default_value_t = 3)]
    rounds: u8,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let mut report = Report::new(format!(
        "Milliseconds late, at {}/s with delays from 100 ms to 30 s",
        options.rate
    ));
    let mut early = 0;
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        let bed = rig.bed().await?;
        let (_relay, worker) =
            (start_node(&bed, "relay").await?, start_node(&bed, "worker").await?);
        let (pool, mut random) =
            (warm(pool(&bed.database_url, 8)?).await?, fastrand::Rng::with_seed(round.into()));
        // Even on a log scale, so that each delay queue gets its share.
        let mut delay = || SHORTEST.mul_f64(LONGEST.div_duration_f64(SHORTEST).powf(random.f64()));
        let sent = open_loop(options.rate.into(), options.length, |planned| {
            send_probe(pool.clone(), planned, delay())
        })
        .await?;
        tokio::time::sleep(LONGEST).await;

        let millis = lateness(&worker, 0, sent).await?;
        expect_finished_once(&bed, sent as u64).await?;
        early += millis.iter().filter(|late| **late < 0.0).count();
        report.add_spread("postrider", millis);
    }
    report.add("postrider", "early", early as f64);
    report.has_failed = early > 0;
    Ok(report)
}
