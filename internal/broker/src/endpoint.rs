use std::{fmt, fs, sync::Arc};

use lapin::{
    tcp::{OwnedIdentity, OwnedTLSConfig},
    uri::AMQPUri,
};
use url::Url;

use crate::Error;

/// A silent connection is given up after two of these.
const HEARTBEAT_SECONDS: u16 = 10;
const CONNECT_MILLISECONDS: u64 = 5000;

/// The nodes that an `AMQP_URL` names. There is at least one.
#[derive(Clone, Debug)]
pub struct Endpoints(Arc<[Endpoint]>);

impl Endpoints {
    /// Reads comma-separated URLs. No error repeats them, since they hold passwords.
    pub fn parse(urls: &str) -> Result<Self, Error> {
        let urls = urls.split(',').map(str::trim).filter(|url| !url.is_empty());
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
        let mut url = Url::parse(text).map_err(|error| malformed(&error.to_string()))?;
        if !["amqp", "amqps"].contains(&url.scheme()) || url.host_str().is_none_or(str::is_empty) {
            return Err(malformed("the scheme or host is wrong"));
        }
        // By the standard this names the vhost "", which nobody has.
        if url.path() == "/" {
            url.set_path("");
        }
        let mut uri: AMQPUri =
            url.as_str().parse().map_err(|_| malformed("a parameter or escape is wrong"))?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        uri.query.connection_timeout.get_or_insert(CONNECT_MILLISECONDS);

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
