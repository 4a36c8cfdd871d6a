//! The controls whose promises are about time.

mod breaker;
mod isolation;
mod sizing;

use anyhow::Result;
use clap::Args;

use crate::rig::{
    report::Report,
    servers::{Rig, expect_finished_once, fill, fleet},
};

const RATE: u64 = 200;
const RATE_SECONDS: u64 = 20;

#[derive(Args)]
pub(crate) struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',', value_parser = ["rate", "isolation", "breaker", "sizing"])]
    only: Vec<String>,
}

pub(crate) async fn run(rig: &Rig, options: &Options) -> Result<Report> {
    let is_wanted =
        |part: &str| options.only.is_empty() || options.only.iter().any(|only| only == part);
    let mut report = Report::new("Flow control");
    if is_wanted("rate") {
        rate(rig, &mut report).await?;
    }
    if is_wanted("isolation") {
        isolation::run(rig, &mut report).await?;
    }
    if is_wanted("breaker") {
        breaker::run(rig, &mut report).await?;
    }
    if is_wanted("sizing") {
        sizing::run(rig, &mut report).await?;
    }
    Ok(report)
}

async fn rate(rig: &Rig, report: &mut Report) -> Result<()> {
    eprintln!("  rate");
    let bed = rig.bed().await?;
    bed.set_limit("kind", "probe", &format!(r#"{{"rate": {RATE}}}"#)).await?;
    let _fleet = fleet(&bed).await?;
    fill(&bed, RATE * RATE_SECONDS, |task, _| task).await?;
    expect_finished_once(&bed, RATE * RATE_SECONDS).await?;

    let row = format!("rate_of_{RATE}");
    let mean = "select count(*) / date_part('epoch', max(started_at) - min(started_at)) from postrider.attempts";
    report.add(&row, "per_second", bed.get(mean).await?);
    let busiest = "select max(tasks) from (
        select count(*) over (order by started_at range between '1 second' preceding and current row) as tasks
        from postrider.attempts) t";
    report.add(&row, "busiest_second", bed.get::<i64>(busiest).await? as f64);
    Ok(())
}
