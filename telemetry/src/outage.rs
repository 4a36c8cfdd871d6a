use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff};

use crate::health::{Health, STARTING};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Paces one part's retries while it fails, and keeps the process's health and log current.
#[derive(Debug)]
pub struct Outage {
    health: Health,
    part: String,
    pauses: ExponentialBackoff,
    has_problem: bool,
    /// What the part has failed for since it last worked.
    causes: Vec<String>,
}

impl Outage {
    /// For a part that counts as working until it fails.
    pub fn new(health: &Health, part: impl Into<String>) -> Self {
        let pauses = ExponentialBackoffBuilder::new()
            .with_initial_interval(FIRST_PAUSE)
            .with_multiplier(2.0)
            .with_max_interval(LONGEST_PAUSE)
            .with_max_elapsed_time(None)
            .build();
        let (health, part) = (health.clone(), part.into());
        Self { health, part, pauses, has_problem: false, causes: Vec::new() }
    }

    /// For a part that is not ready until it first works.
    pub fn starting(health: &Health, part: impl Into<String>) -> Self {
        let mut outage = Self::new(health, part);
        outage.has_problem = true;
        health.set_problem(&outage.part, STARTING);
        outage
    }

    /// Records a failure, and waits until it is time to try again. `server` is the one that is
    /// out of reach, if that is the cause.
    pub async fn wait_after(&mut self, server: Option<&str>, error: impl Display) {
        self.record(server, error.to_string());
        tokio::time::sleep(self.pauses.next_backoff().unwrap_or(LONGEST_PAUSE)).await;
    }

    fn record(&mut self, server: Option<&str>, problem: String) {
        let (cause, now) = (server.unwrap_or(&self.part), Instant::now());
        let mut log = self.health.outages();
        if !self.causes.iter().any(|known| known == cause) {
            self.causes.push(cause.to_owned());
            log.join(cause, now);
        }
        if log.fail(cause, now) {
            tracing::warn!(part = self.part, "{problem}; retrying");
        }
        self.health.set_problem(&self.part, problem);
        self.has_problem = true;
    }

    /// Records that the part works.
    pub fn end(&mut self) {
        if !std::mem::take(&mut self.has_problem) {
            return;
        }
        for cause in self.causes.drain(..) {
            if self.health.outages().leave(&cause, Instant::now()) {
                tracing::info!("{cause} is working again");
            }
        }
        self.health.clear_problem(&self.part);
        self.pauses.reset();
    }
}

impl Drop for Outage {
    /// A part that is gone must not keep an outage open.
    fn drop(&mut self) {
        for cause in &self.causes {
            self.health.outages().leave(cause, Instant::now());
        }
    }
}
