use std::{fmt, fs, sync::Arc, time::Duration};

use lapin::{
    tcp::{OwnedIdentity, OwnedTLSConfig},
    uri::AMQPUri,
};
use url::Url;

use crate::Error;

/// A silent connection is given up after two of these.
const HEARTBEAT_SECONDS: u16 = 10;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// The nodes that an `AMQP_URL` names. There is at least one.
#[derive(Clone, Debug)]
pub struct Endpoints(Arc<[Endpoint]>);

impl Endpoints {
    /// Reads comma-separated URLs. No error repeats them, since they hold passwords.
    pub fn parse(urls: &str) -> Result<Self, Error> {
        let urls = split_list(urls).into_iter().map(str::trim).filter(|url| !url.is_empty());
        let endpoints =
            urls.map(Endpoint::parse).collect::<Result<Arc<[_]>, _>>().map_err(Error::Url)?;
        if endpoints.is_empty() {
            Err(Error::Url("the broker's URL is empty".to_owned()))
        } else {
            Ok(Self(endpoints))
        }
    }

    /// Every node once, starting at `first`, each with its index.
    pub(crate) fn starting_at(&self, first: usize) -> impl Iterator<Item = (usize, &Endpoint)> {
        self.0.iter().enumerate().cycle().skip(first).take(self.0.len())
    }
}

/// A comma may also stand in a password, so it parts URLs only where another one, or none, follows.
fn split_list(urls: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (comma, _) in urls.match_indices(',') {
        let next = urls[comma + 1..].trim_start_matches([',', ' ', '\t', '\r', '\n']);
        let scheme = next.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if next.is_empty() || matches!(scheme.as_deref(), Some("amqp" | "amqps")) {
            parts.push(&urls[start..comma]);
            start = comma + 1;
        }
    }
    parts.push(&urls[start..]);
    parts
}

/// Whether a password seems to hold a character that ends a URL's host.
fn has_unescaped_password(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.split_once(['/', '?', '#']).is_some_and(|(authority, after)| {
        authority.contains(':') && !authority.contains('@') && after.contains('@')
    })
}

pub(crate) struct Endpoint {
    pub(crate) uri: AMQPUri,
    authority_file: Option<String>,
    certificate_and_key_files: Option<(String, String)>,
}

impl Endpoint {
    fn parse(text: &str) -> Result<Self, String> {
        let malformed = |cause: &str| {
            format!("the broker's URL must read amqp[s]://user:password@host:port/vhost ({cause})")
        };
        if has_unescaped_password(text) {
            return Err(malformed("in a password, write / as %2F, ? as %3F and # as %23"));
        }
        let mut url = Url::parse(text).map_err(|error| malformed(&error.to_string()))?;
        if !["amqp", "amqps"].contains(&url.scheme())
            || url.host_str().is_none_or(|host| host.is_empty() || host.contains(','))
        {
            return Err(malformed("the scheme or host is wrong"));
        }
        // By the standard this names the vhost "", which nobody has.
        if url.path() == "/" {
            url.set_path("");
        }
        let mut uri: AMQPUri =
            url.as_str().parse().map_err(|_| malformed("a parameter or escape is wrong"))?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);

        let parameter = |wanted| {
            url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned())
        };
        let (authority_file, certificate, key) =
            (parameter("cacertfile"), parameter("certfile"), parameter("keyfile"));
        if certificate.is_some() != key.is_some() {
            return Err("certfile and keyfile go together".to_owned());
        }
        if url.scheme() == "amqp" && (authority_file.is_some() || key.is_some()) {
            return Err("certificates need amqps://, not amqp://".to_owned());
        }
        Ok(Self { uri, authority_file, certificate_and_key_files: certificate.zip(key) })
    }

    /// Reads the files anew, so that a reconnect picks up renewed certificates.
    pub(crate) fn tls(&self) -> Result<OwnedTLSConfig, Error> {
        let read = |path: &String| {
            fs::read_to_string(path)
                .map_err(|error| Error::Url(format!("cannot read {path:?}: {error}")))
        };
        let identity = match &self.certificate_and_key_files {
            Some((certificate, key)) => Some(OwnedIdentity::PKCS8 {
                pem: read(certificate)?.into(),
                key: read(key)?.into(),
            }),
            None => None,
        };
        Ok(OwnedTLSConfig {
            identity,
            cert_chain: self.authority_file.as_ref().map(read).transpose()?,
        })
    }

    pub(crate) fn connect_deadline(&self) -> Duration {
        self.uri.query.connection_timeout().unwrap_or(CONNECT_DEADLINE)
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.uri.authority.host, self.uri.authority.port)
    }
}

// By hand, to keep the password out of logs.
impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_type_it() {
        let endpoints =
            Endpoints::parse(" AMQP://u:secret@a/ , amqps://u:secret@b:1/prod,\r\n").unwrap();
        assert_eq!(format!("{endpoints:?}"), "Endpoints([a:5672, b:1])");
        let vhosts: Vec<_> =
            endpoints.starting_at(1).map(|(_, endpoint)| endpoint.uri.vhost.as_str()).collect();
        assert_eq!(vhosts, ["prod", "/"]);
    }

    #[test]
    fn a_password_may_hold_reserved_characters() {
        let endpoints = Endpoints::parse("amqp://u:a,b@c%2F@one,amqp://u:a:b@two").unwrap();
        let passwords: Vec<_> =
            endpoints.0.iter().map(|node| &node.uri.authority.userinfo.password).collect();
        assert_eq!(passwords, ["a,b@c/", "a:b"]);
        for url in ["amqp://u:12/secret@mq", "amqp://u:#secret@mq", "amqp://u:a?secret@mq"] {
            assert!(Endpoints::parse(url).unwrap_err().to_string().contains("%2F"), "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in [
            "",
            "mq:5672",
            "http://u:secret@mq",
            "amqp://u:secret@mq:port",
            "amqp://u:secret@mq?heartbeat=secret",
            "amqp://u:secret@mq?cacertfile=ca.crt",
            "amqps://u:secret@mq?certfile=client.crt",
        ] {
            let message = Endpoints::parse(url).unwrap_err().to_string();
            assert!(message.contains("AMQP_URL") && !message.contains("secret"), "{message}");
        }
    }
}
