use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use postrider_admin::{Usage, doctor::Patience, values};
use postrider_console::{Hosts, Options, Users};
use postrider_relay::shutdown_signal;

use crate::{settings::Settings, text_file};

pub(super) const AFTER_HELP: &str = "Without users it serves only this machine, and everyone there is an operator.

Examples:
  postrider console
  postrider console --listen 0.0.0.0:8080 --users users.txt --allow-host ops.example.com --path-prefix /postrider

The file has a line NAME:ROLE:SECRET for each user. A role is viewer or operator, and a secret has at least 16 characters.
POSTRIDER_CONSOLE_USERS can hold those lines instead.";

const USERS_VARIABLE: &str = "POSTRIDER_CONSOLE_USERS";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Where to listen; any address but loopback needs users
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8642", value_parser = values::address)]
    listen: SocketAddr,
    /// The file of those who may sign in
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// A name by which browsers reach it, beside localhost; repeat for several. It needs users
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Hosts::name)]
    allow_host: Vec<String>,
    /// The path under which a proxy serves it
    #[arg(long, value_name = "PATH", default_value = "/", value_parser = path_prefix)]
    path_prefix: String,
    /// How long one query may run
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::duration)]
    query_timeout: Duration,
    #[command(flatten)]
    patience: Patience,
}

/// With a slash before each segment, and none at its end.
fn path_prefix(text: &str) -> Result<String, String> {
    let is_plain = |segment: &str| {
        !segment.starts_with('.')
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
    };
    let segments = text.trim().split('/').filter(|segment| !segment.is_empty());
    let prefix: Option<String> =
        segments.map(|segment| is_plain(segment).then(|| format!("/{segment}"))).collect();
    prefix.ok_or("write a path of letters, digits and - . _ ~, like /postrider".to_owned())
}

impl Arguments {
    fn users(&self) -> Result<Option<Users>> {
        let (source, text) = match (&self.users, std::env::var_os(USERS_VARIABLE)) {
            (Some(path), _) => (path.display().to_string(), text_file::read(path, 1)?),
            (None, Some(text)) => (USERS_VARIABLE.to_owned(), text.to_string_lossy().into_owned()),
            (None, None) => return Ok(None),
        };
        Ok(Some(Users::parse(&text).map_err(|problem| Usage(format!("{source}: {problem}")))?))
    }

    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let users = self.users()?;
        ensure!(
            users.is_some() || (self.listen.ip().is_loopback() && self.allow_host.is_empty()),
            Usage(format!(
                "other machines could reach this console, so it needs --users or {USERS_VARIABLE}"
            ))
        );
        ensure!(
            (Duration::from_millis(100)..=Duration::from_mins(5)).contains(&self.query_timeout),
            Usage("--query-timeout must be between 100ms and 5m".to_owned())
        );
        let _telemetry = settings.telemetry("postrider-console")?;
        let options = Options {
            pool: settings.pool().await?,
            broker: settings.broker_if_set()?,
            jaeger_url: settings.jaeger_url().map(str::to_owned),
            users,
            hosts: Hosts::new(self.listen.ip(), self.allow_host),
            prefix: self.path_prefix,
            query_timeout: self.query_timeout,
            patience: self.patience,
        };
        postrider_console::serve(options, self.listen, shutdown_signal()).await
    }
}
