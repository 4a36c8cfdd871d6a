//! Runs tasks outside this process: as programs, or as HTTP requests.

mod facts;
mod http;
mod program;

use std::{collections::HashMap, time::Duration};

use postrider_worker::{TaskContext, TaskError};
use reqwest::Url;
use serde_json::value::RawValue;

pub(crate) use self::http::{Caller, HttpOptions};

#[derive(Clone)]
pub(crate) enum Target {
    Program(String),
    Http(Url),
}

pub(crate) struct Handlers {
    pub(crate) by_kind: HashMap<String, Target>,
    /// Only if a target needs it, since it reads the system's certificates.
    pub(crate) caller: Option<Caller>,
    /// How long a program has between SIGTERM and SIGKILL.
    pub(crate) kill_grace: Duration,
}

impl Target {
    /// An error never repeats the text, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            Some("http" | "https") => {
                text.trim().parse().map(Self::Http).map_err(|error| format!("its URL: {error}"))
            }
            _ => Ok(Self::Program(text.to_owned())),
        }
    }
}

pub(crate) async fn run(
    payload: Box<RawValue>,
    task: &mut TaskContext<Handlers>,
) -> Result<(), TaskError> {
    let handlers = task.state();
    match (handlers.by_kind.get(task.kind()), &handlers.caller) {
        (Some(Target::Program(command)), _) => {
            program::run(command, &payload, handlers.kill_grace, task).await
        }
        (Some(Target::Http(url)), Some(caller)) => {
            let request = tokio::time::timeout(task.time_left(), caller.post(url, payload, task));
            request.await.unwrap_or_else(|_| Err(task.timed_out("")))
        }
        _ => Err("no handler for this kind".into()),
    }
}
