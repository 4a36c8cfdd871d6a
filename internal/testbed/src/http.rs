use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::{Process, eventually};

/// A client for loopback, which follows no redirect.
pub fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "ring is the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    client.timeout(Duration::from_secs(30)).build().unwrap_or_default()
}

/// The status and the body.
pub async fn get(url: String) -> Result<(u16, String)> {
    let response = http().get(url).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

/// The value of a sample, such as `postrider_worker_slots{queue="default"}`.
pub async fn metric(process: &Process, sample: &str) -> Result<f64> {
    let (_, text) = get(format!("{}/metrics", process.url().await?)).await?;
    let value = text.lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' '));
    Ok(value.ok_or_else(|| anyhow!("no {sample} in:\n{text}"))?.parse()?)
}

impl Process {
    /// Waits for a [`metric`] to have a value.
    pub async fn until_metric(&self, sample: &str, wanted: f64) -> Result<()> {
        eventually(&format!("{sample} = {wanted}"), async || {
            Ok(metric(self, sample).await? == wanted)
        })
        .await
    }
}
