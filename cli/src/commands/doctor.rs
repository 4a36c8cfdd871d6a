use anyhow::{Result, ensure};
use clap::Args;
use postrider_admin::{
    doctor::{Patience, examine},
    format::count,
};

use crate::{
    output::{note, print_json, print_line, printable},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    patience: Patience,
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let broker = settings.broker_if_set()?;
        let findings = examine(settings.pool().await?, broker.as_ref(), &self.patience).await?;
        if broker.is_none() {
            note(
                "AMQP_URL is not set, so RabbitMQ is known only from what relays and workers say.",
            );
        }
        if settings.json {
            print_json(&findings)?;
        } else if findings.is_empty() {
            print_line("Nothing is wrong.")?;
        } else {
            for finding in &findings {
                let (summary, next_step) =
                    (printable(&finding.summary), printable(&finding.next_step));
                print_line(format!("[{}] {summary}\n  {next_step}\n", finding.cause))?;
            }
        }
        ensure!(findings.is_empty(), "found {}", count(findings.len() as u64, "problem"));
        Ok(())
    }
}
