//! The console and its API.

mod access;
mod api;
mod clients;
mod failures;

use anyhow::Result;
use postrider_testbed::{Bed, Process, http};
use reqwest::RequestBuilder;
use serde_json::Value;

use crate::*;

const SECRET: &str = "sixteen or more characters";

/// A running console.
struct Web {
    process: Process,
    url: String,
}

impl Web {
    /// It has the users `operator` and `viewer`.
    async fn start(bed: &Bed, flags: &str) -> Result<Self> {
        Self::of(&mut Self::command(bed, flags)).await
    }

    fn command(bed: &Bed, flags: &str) -> Command {
        let mut command = postrider(bed, &format!("console --listen 127.0.0.1:0 {flags}"));
        command.env(
            "POSTRIDER_CONSOLE_USERS",
            format!("operator:operator:{SECRET}\nviewer:viewer:{SECRET}"),
        );
        command
    }

    async fn of(command: &mut Command) -> Result<Self> {
        let process = start(command).await?;
        Ok(Self { url: process.console_url().await?, process })
    }

    /// `call` is such as `GET tasks`.
    fn anonymous(&self, call: &str) -> RequestBuilder {
        let (method, path) = call.split_once(' ').unwrap_or_default();
        http().request(method.parse().unwrap_or_default(), format!("{}{path}", self.url))
    }

    fn by(&self, user: &str, call: &str) -> RequestBuilder {
        self.anonymous(call).basic_auth(user, Some(SECRET))
    }

    /// The operator's call of a path below api/v1.
    fn api(&self, call: &str, body: Value) -> RequestBuilder {
        self.by("operator", &call.replacen(' ', " api/v1/", 1)).body(body.to_string())
    }

    async fn get(&self, path: &str) -> Result<Value> {
        self.by("operator", &format!("GET api/v1/{path}")).answer().await
    }
}

trait Ask: Sized {
    async fn ask(self) -> Result<(u16, String)>;

    /// The body of a request that must succeed.
    async fn page(self) -> Result<String> {
        let (status, body) = self.ask().await?;
        ensure!((200..300).contains(&status), "{status}: {body}");
        Ok(body)
    }

    async fn answer(self) -> Result<Value> {
        let body = self.page().await?;
        Ok(if body.is_empty() { Value::Null } else { serde_json::from_str(&body)? })
    }

    /// Checks for an error in the API's format, and returns its message.
    async fn refused(self, status: u16, code: &str) -> Result<String> {
        let (found, body) = self.ask().await?;
        let error = &serde_json::from_str::<Value>(&body).unwrap_or_default()["error"];
        ensure!(
            found == status && error["code"] == code,
            "expected {status} {code}, found {found}: {body}"
        );
        Ok(error["message"].as_str().unwrap_or_default().to_owned())
    }
}

impl Ask for RequestBuilder {
    async fn ask(self) -> Result<(u16, String)> {
        let response = self.send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }
}
