//! From the planned moment of an enqueue to the start of its handler.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use postrider_testbed::Process;
use sqlx::PgPool;

use crate::{
    rig::{
        bare::{BareQueue, warm},
        node::pool,
        pace::{lateness, open_loop, send_probe},
        peers::Peer,
        report::Report,
        servers::{Rig, expect_finished_once, start_node},
    },
    workloads::probe::unix_micros,
};

/// Slow enough for relays to fall back to their longest pause, and in step with no timer.
const IDLE_RATE: f64 = 2.3;
const WARM_UP: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct Options {
    /// Tasks a second
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// The length of each measurement
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    length: Duration,
    /// Interleaved rounds, of which the median is shown
    #[arg(long, default_value_t = 3)]
    rounds: u8,
    /// Also install and run River and Graphile Worker
    #[arg(long)]
    peers: bool,
}

impl Options {
    /// Each row's suffix, rate and length. The warm-up has no row.
    fn phases(&self) -> [(Option<&'static str>, f64, Duration); 3] {
        let rate = self.rate.into();
        [
            (None, rate, WARM_UP),
            (Some(""), rate, self.length),
            (Some("_after_idling"), IDLE_RATE, self.length),
        ]
    }
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let peers = Peer::ALL.into_iter().filter(|_| options.peers);
    let peers: Vec<_> = peers.filter_map(|peer| Some((peer, peer.enqueue_statement()?))).collect();
    for (peer, _) in &peers {
        peer.install().await?;
    }
    let mut report =
        Report::new(format!("Milliseconds from enqueue to handler, at {}/s", options.rate));
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        {
            let bed = rig.bed().await?;
            let (_relay, worker) =
                (start_node(&bed, "relay").await?, start_node(&bed, "worker").await?);
            let send = |pool, planned| send_probe(pool, planned, Duration::ZERO);
            let sent = measure(options, &mut report, "postrider", &bed.database_url, &worker, send)
                .await?;
            expect_finished_once(&bed, sent).await?;
        }
        {
            let bed = rig.bed().await?;
            let (mut queue, pool) =
                (BareQueue::open(&bed).await?, warm(pool(&bed.database_url, 8)?).await?);
            for (suffix, rate, length) in options.phases() {
                let millis = queue.floor(&pool, rate, length).await?;
                suffix.into_iter().for_each(|suffix| {
                    report.add_spread(&format!("floor{suffix}"), millis.clone())
                });
            }
        }
        for &(peer, statement) in &peers {
            let bed = rig.bed().await?;
            peer.fill(&bed, 0).await?;
            let mut worker = peer.load(&bed, 0, peer.tunings()[0]).await?;
            worker.send_line("go")?;
            let send = async move |pool: PgPool, planned: i64| {
                sqlx::query(statement).bind(planned).execute(&pool).await?;
                Ok(())
            };
            measure(
                options,
                &mut report,
                peer.name(),
                &bed.database_url,
                &worker,
                move |pool, at| async move { send(pool, at).await },
            )
            .await?;
            Peer::stop(worker).await?;
        }
    }
    Ok(report)
}

async fn measure<F: Future<Output = Result<()>> + Send + 'static>(
    options: &Options,
    report: &mut Report,
    contender: &str,
    database_url: &str,
    worker: &Process,
    send: impl Fn(PgPool, i64) -> F,
) -> Result<u64> {
    eprintln!("  {contender}");
    let (pool, mut total) = (warm(pool(database_url, 8)?).await?, 0);
    for (suffix, rate, length) in options.phases() {
        let since = unix_micros();
        let sent = open_loop(rate, length, |planned| send(pool.clone(), planned)).await?;
        let millis = lateness(worker, since, sent).await?;
        if let Some(suffix) = suffix {
            report.add_spread(&format!("{contender}{suffix}"), millis);
        }
        total += sent as u64;
    }
    Ok(total)
}
