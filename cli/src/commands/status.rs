use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::Result;
use chrono::Utc;
use clap::Args;
use postrider_admin::{
    Admin,
    format::{instant, seconds},
    status::{Spread, Status},
    tenants::TenantQuery,
    values,
};

use crate::{
    output::{note, print_json, print_line, print_table, printable, printable_json},
    settings::Settings,
};

const SHOWN_TENANTS: i32 = 5;
const REFRESH: Duration = Duration::from_secs(2);
/// Watching must not add much to the load of a database in trouble.
const PAUSE_PER_READING: u32 = 5;
const CLEAR_SCREEN: &str = "\u{1b}[H\u{1b}[2J";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Show it anew every few seconds; with --json, one array a line
    #[arg(long)]
    watch: bool,
    /// How far back rates and delays reach
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::duration)]
    window: Duration,
    /// Only this queue
    #[arg(long, value_parser = values::name)]
    queue: Option<String>,
    /// Only this kind
    #[arg(long, value_parser = values::name)]
    kind: Option<String>,
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut admin = settings.admin().await?;
        let is_wanted = |line: &Status| {
            self.queue.as_ref().is_none_or(|queue| *queue == line.queue)
                && self.kind.as_ref().is_none_or(|kind| *kind == line.kind)
        };
        loop {
            let started = Instant::now();
            let lines = admin
                .status(self.window)
                .await
                .map(|lines| lines.into_iter().filter(is_wanted).collect::<Vec<_>>());
            if !self.watch {
                if settings.json {
                    return print_json(&lines?);
                }
                print(&lines?)?;
                return self.print_tenants(&mut admin).await;
            }
            if !settings.json {
                print_line(format!(
                    "{}{}",
                    if io::stdout().is_terminal() { CLEAR_SCREEN } else { "\n" },
                    instant(Utc::now())
                ))?;
            }
            match lines {
                Ok(lines) if settings.json => {
                    print_line(printable_json(&serde_json::to_string(&lines)?))?
                }
                Ok(lines) => {
                    print(&lines)?;
                    if let Err(error) = self.print_tenants(&mut admin).await {
                        note(printable(&error.to_string()));
                    }
                }
                Err(error) => note(format!("{}; trying again", printable(&error.to_string()))),
            }
            tokio::time::sleep(
                (started.elapsed() * PAUSE_PER_READING).clamp(REFRESH, REFRESH * 15),
            )
            .await;
        }
    }

    /// Their figures cover all queues and kinds.
    async fn print_tenants(&self, admin: &mut Admin) -> Result<()> {
        if self.queue.is_some() || self.kind.is_some() {
            return Ok(());
        }
        let query = TenantQuery {
            limit: Some(SHOWN_TENANTS),
            window: Some(self.window),
            ..TenantQuery::default()
        };
        let tenants = admin.tenants(&query).await?;
        if tenants.is_empty() {
            return Ok(());
        }
        print_line("\nThe tenants with the largest backlog:")?;
        super::tenants::print(&tenants)
    }
}

fn print(lines: &[Status]) -> Result<()> {
    let Some(first) = lines.first() else {
        return print_line("No task waits, runs, is dead or has just finished.");
    };
    let header = [
        "QUEUE",
        "KIND",
        "DUE",
        "HELD",
        "RUNNING",
        "SCHEDULED",
        "DEAD",
        "OLDEST",
        "IN/S (λ)",
        "DONE/S (μ)",
        "DRAIN",
    ];
    print_table(&header, lines.iter().map(backlog_row))?;

    let timed: Vec<_> = lines.iter().filter(|line| line.claim_delay_seconds.is_some()).collect();
    if !timed.is_empty() {
        print_line(format!(
            "\nOver the last {}, as p50 / p99 / max:",
            seconds(first.window_seconds)
        ))?;
        let header =
            ["QUEUE", "KIND", "FIRST-START DELAY", "CLAIM DELAY", "RUN TIME", "END TO END"];
        print_table(&header, timed.into_iter().map(delay_row))?;
    }
    Ok(())
}

fn backlog_row(line: &Status) -> Vec<String> {
    let rate = |rate: f64| if rate < 100.0 { format!("{rate:.1}") } else { format!("{rate:.0}") };
    let kind = match line.breaker.as_deref() {
        _ if line.paused => format!("{} (paused)", line.kind),
        None | Some("closed") => line.kind.clone(),
        Some(state) => format!("{} (breaker {state})", line.kind),
    };
    vec![
        line.queue.clone(),
        kind,
        line.due.to_string(),
        line.held.to_string(),
        line.running.to_string(),
        line.scheduled.to_string(),
        line.dead.to_string(),
        line.oldest_due_age_seconds.map_or("-".to_owned(), seconds),
        rate(line.arrivals_per_second),
        rate(line.completions_per_second),
        line.drain_seconds.map_or("growing".to_owned(), |drain| {
            if drain > 0.0 { seconds(drain) } else { "-".to_owned() }
        }),
    ]
}

fn delay_row(line: &Status) -> Vec<String> {
    let cell = |spread: Option<Spread>| {
        spread.map_or("-".to_owned(), |Spread { p50, p99, max }| {
            [p50, p99, max].map(seconds).join(" / ")
        })
    };
    let spreads = [
        line.first_start_delay_seconds,
        line.claim_delay_seconds,
        line.run_seconds,
        line.end_to_end_seconds,
    ];
    [line.queue.clone(), line.kind.clone()].into_iter().chain(spreads.map(cell)).collect()
}
