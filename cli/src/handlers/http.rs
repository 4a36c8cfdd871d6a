//! Runs a task as a POST request.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use clap::Args;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use postrider_admin::{Usage, values};
use postrider_schema::internal::{MAX_JSON_BYTES, to_checked_json};
use postrider_worker::{TaskContext, TaskError};
use reqwest::{
    Client, Response, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use serde_json::value::RawValue;

use super::{
    answer::{self, Answer},
    facts::{facts, traceparent},
    signature::Signer,
};

/// Of a body that is no result, this much is read.
const KEPT_BYTES: usize = 4 << 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);
/// Beside all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

#[derive(Args)]
#[command(next_help_heading = "HTTP handlers")]
pub(crate) struct HttpOptions {
    /// How long a request may take, within the task's own timeout
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    http_timeout: Duration,
    /// The Authorization header of each request
    #[arg(
        long,
        value_name = "VALUE",
        env = "POSTRIDER_HTTP_AUTHORIZATION",
        hide_env_values = true
    )]
    http_authorization: Option<String>,
    /// Sign each request by Standard Webhooks, with this whsec_ secret, or several
    #[arg(
        long,
        value_name = "SECRET",
        env = "POSTRIDER_HTTP_SIGNING_SECRET",
        hide_env_values = true
    )]
    http_signing_secret: Option<String>,
    /// Put the start of an answer's body in the error, and so in logs; it may repeat the payload
    #[arg(long)]
    http_error_body: bool,
    /// Keep an answer's JSON body as the task's result, which producers can read
    #[arg(long)]
    http_result_body: bool,
}

pub(crate) struct Caller {
    client: Client,
    keeps_body: bool,
    takes_body_as_result: bool,
    signer: Option<Signer>,
}

impl Caller {
    pub(crate) fn new(options: &HttpOptions) -> Result<Self> {
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(text) = &options.http_authorization {
            let refusal =
                |_| Usage("the authorization holds a character that no header can".to_owned());
            let mut value = HeaderValue::from_str(text.trim()).map_err(refusal)?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        // It only fails if there is one already.
        #[allow(deprecated, reason = "ring is the one provider in the build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client =
            Client::builder().redirect(Policy::none()).no_proxy().timeout(options.http_timeout);
        let client = client
            .default_headers(headers)
            .user_agent(concat!("postrider/", env!("CARGO_PKG_VERSION")));
        let signer =
            options.http_signing_secret.as_deref().map(Signer::parse).transpose().map_err(Usage)?;
        Ok(Self {
            signer,
            client: client.build()?,
            keeps_body: options.http_error_body,
            takes_body_as_result: options.http_result_body,
        })
    }

    pub(super) async fn post<S>(
        &self,
        url: &Url,
        payload: Box<RawValue>,
        task: &TaskContext<S>,
    ) -> Answer {
        let mut request = self.client.post(url.clone());
        if let Some(signer) = &self.signer {
            for (name, value) in
                signer.headers(&task.task_id().to_string(), Utc::now().timestamp(), payload.get())
            {
                request = request.header(name, value);
            }
        }
        request = request
            .body(String::from(Box::<str>::from(payload)))
            .header("idempotency-key", task.task_id().to_string())
            .header("traceparent", traceparent(task));
        if let Some(Ok(state)) = task.tracestate().map(HeaderValue::from_str) {
            request = request.header("tracestate", state);
        }
        for (name, value) in
            facts(task).into_iter().filter_map(|(name, value)| Some((name, value?)))
        {
            let name = format!("postrider-{}", name.replace('_', "-"));
            request = request.header(name, utf8_percent_encode(&value, ESCAPED).to_string());
        }
        let response = request.send().await.map_err(|error| {
            let code = if error.is_timeout() { "http_timeout" } else { "http_failed" };
            TaskError::retry(error.without_url()).code(code)
        })?;

        if response.status().is_success() {
            return read_success(response, self.takes_body_as_result, task).await;
        }
        let (status, delay) =
            (response.status(), response.headers().get(RETRY_AFTER).and_then(retry_after));
        let (body, _) = start_of_body(response, KEPT_BYTES).await;
        let error =
            format!("{status} {}", if self.keeps_body { &body } else { "" }).trim().to_owned();
        // 409 says that a request with this idempotency key is still in progress.
        let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 425 | 429);
        let error = match delay {
            _ if !may_pass => TaskError::permanent(error),
            Some(delay) if status == StatusCode::TOO_MANY_REQUESTS => {
                TaskError::throttled(delay, error)
            }
            Some(delay) => TaskError::retry_after(delay, error),
            None => TaskError::retry(error),
        };
        Err(error.code(format!("http_{}", status.as_u16())))
    }
}

async fn read_success<S>(response: Response, takes_body: bool, task: &TaskContext<S>) -> Answer {
    let header = |name: &str| {
        response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
    };
    let named = answer::NAMES
        .iter()
        .find_map(|name| answer::read(name, &header(&format!("postrider-{name}"))?));
    let is_json = header("content-type")
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("application/json"));
    let is_result = takes_body && is_json && named.is_none();
    // In any case, since the connection is kept only if its body has been read.
    let (body, is_whole) =
        start_of_body(response, if is_result { MAX_JSON_BYTES + 1 } else { KEPT_BYTES }).await;
    if !is_result || body.is_empty() {
        return named.unwrap_or(Ok(None));
    }
    // The status has said that the work is done, so a bad body must not fail it.
    let result = serde_json::from_str::<Box<RawValue>>(&body)
        .ok()
        .filter(|result| is_whole && to_checked_json("result", result).is_ok());
    if result.is_none() {
        task.log("the answer's body was not kept, since it is not JSON within a result's limits");
    }
    Ok(result)
}

/// Seconds or a date. One that asks for no wait leaves it to the backoff.
fn retry_after(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?.trim();
    let until_date =
        || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok();
    let delay = text.parse().ok().map(Duration::from_secs).or_else(until_date)?;
    (!delay.is_zero()).then_some(delay.min(LONGEST_RETRY_AFTER))
}

/// Also says whether that is all of it.
async fn start_of_body(mut response: Response, most_bytes: usize) -> (String, bool) {
    let mut body = Vec::new();
    let is_whole = loop {
        match response.chunk().await {
            Ok(Some(chunk)) if body.len() < most_bytes => {
                body.extend(chunk.iter().take(most_bytes - body.len()))
            }
            rest => break matches!(rest, Ok(None)) && body.len() < most_bytes,
        }
    };
    (String::from_utf8_lossy(&body).into_owned(), is_whole)
}
