use std::{io, time::Duration};

use lapin::ErrorKind;

/// Why the broker could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL, or a file that it names, cannot be used.
    #[error("{0}; check AMQP_URL")]
    Url(String),
    /// No connection could be opened.
    #[error("cannot connect to RabbitMQ at {address} ({cause}); check AMQP_URL")]
    Connect {
        /// The node's host and port.
        address: String,
        /// What went wrong.
        cause: lapin::Error,
    },
    /// The broker did not answer in time.
    #[error("RabbitMQ did not answer within {0:?}")]
    Timeout(Duration),
    /// The broker takes no messages.
    #[error(
        "RabbitMQ blocks publishing; look for a memory or disk alarm with `rabbitmq-diagnostics alarms`"
    )]
    Blocked,
    /// The broker ended a consumer.
    #[error("RabbitMQ cancelled the consumer, as it does when a queue is deleted")]
    Cancelled,
    /// Going on would lose messages.
    #[error("{0}")]
    Refused(String),

    /// A channel or the connection failed.
    #[error("RabbitMQ: {0}")]
    Failed(#[from] lapin::Error),
}

const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;

impl Error {
    /// Whether an exchange or a queue does not exist.
    pub fn is_not_found(&self) -> bool {
        let Self::Failed(cause) = self else { return false };
        matches!(cause.kind(), ErrorKind::ProtocolError(refusal) if refusal.get_id() == NOT_FOUND)
    }

    /// Names RabbitMQ if the server is out of reach, rather than one queue or exchange at fault.
    pub fn unreachable_server(&self) -> Option<&'static str> {
        let is_refusal = match self {
            Self::Failed(_) => self.is_not_found() || self.is_misconfiguration(),
            Self::Url(_) | Self::Cancelled | Self::Refused(_) => true,
            Self::Connect { .. } | Self::Timeout(_) | Self::Blocked => false,
        };
        (!is_refusal).then_some("RabbitMQ")
    }

    /// Whether a process that is starting should give up, since waiting will not cure this.
    pub fn is_misconfiguration(&self) -> bool {
        match self {
            Self::Url(_) => true,
            Self::Connect { cause, .. } | Self::Failed(cause) => match cause.kind() {
                // A virtual host or a user at its limit of connections or channels may get room.
                ErrorKind::ProtocolError(refusal)
                    if refusal.get_message().as_str().contains("limit (") =>
                {
                    false
                }
                ErrorKind::ProtocolError(refusal) => {
                    [ACCESS_REFUSED, PRECONDITION_FAILED, NOT_ALLOWED].contains(&refusal.get_id())
                }
                // rustls reports a refused certificate as invalid data.
                ErrorKind::IOError(error) => error.kind() == io::ErrorKind::InvalidData,
                _ => false,
            },
            Self::Timeout(_) | Self::Blocked | Self::Cancelled | Self::Refused(_) => false,
        }
    }
}

/// How long the broker may take over any one request.
pub(crate) const DEADLINE: Duration = Duration::from_secs(10);

pub(crate) async fn in_time<T>(
    request: impl Future<Output = lapin::Result<T>>,
) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| Error::Timeout(DEADLINE))??)
}
