//! Refuses requests that another site has made a browser send.

use std::net::IpAddr;

use axum::http::{HeaderMap, Method, StatusCode, header::ORIGIN, uri::Authority};
use headers::{HeaderMapExt, Host};

use crate::failure::Failure;

/// The names that the console answers to. Any other may be a stranger's, pointed at this machine.
pub struct Hosts {
    listens_on: IpAddr,
    names: Vec<String>,
}

impl Hosts {
    pub fn new(listens_on: IpAddr, names: Vec<String>) -> Self {
        Self { listens_on, names }
    }

    /// A host as people write it, with or without a port.
    pub fn name(text: &str) -> Result<String, String> {
        let authority = text
            .trim()
            .parse::<Authority>()
            .map_err(|_| "write a host's name, like ops.example.com")?;
        Ok(authority.host().to_ascii_lowercase())
    }

    fn allows(&self, name: &str) -> bool {
        let is_own = |address: IpAddr| {
            address.is_loopback() || address == self.listens_on || self.listens_on.is_unspecified()
        };
        let mut names = self.names.iter().map(String::as_str).chain(["localhost"]);
        names.any(|known| known.eq_ignore_ascii_case(name))
            || name.trim_matches(['[', ']']).parse().is_ok_and(is_own)
    }

    pub(crate) fn check(
        &self,
        method: &Method,
        headers: &HeaderMap,
        is_api: bool,
    ) -> Result<(), Failure> {
        let Some(host) = headers.typed_get::<Host>().filter(|host| self.allows(host.hostname()))
        else {
            let message = "the console does not answer to this host name; see --allow-host";
            return Err(Failure::new(StatusCode::FORBIDDEN, "foreign_host", message));
        };
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let is_own = match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
            (Some("same-origin"), _) | (Some("none") | None, None) => true,
            // A link in a chat or an alert.
            (Some(_), None) => {
                method == Method::GET && !is_api && text("sec-fetch-dest") == Some("document")
            }
            (Some(_), Some(_)) => false,
            (None, Some(origin)) => {
                origin.split_once("://").is_some_and(|(_, name)| name == host.to_string())
            }
        };
        is_own.then_some(()).ok_or(Failure::new(
            StatusCode::FORBIDDEN,
            "cross_site",
            "another site sent this request",
        ))
    }
}
