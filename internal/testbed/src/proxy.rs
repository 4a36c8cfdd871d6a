//! A TCP proxy on loopback that cuts, delays and swallows traffic, or stops it at a chosen message.

use std::{
    future::pending,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::wait::DEADLINE;

/// What a proxy does with traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// Forwards it.
    #[default]
    Pass,
    /// Forwards each chunk after this long.
    Delay(Duration),
    /// Forwards nothing and closes nothing. A connection that has met this stays silent for good.
    BlackHole,
}

/// The message at which a [`Trap`] stops a connection.
#[derive(Clone, Copy, Debug)]
pub enum Snare {
    /// The client's first with these bytes, which the server does not get.
    Request(&'static [u8]),
    /// The server's first with these bytes, which the client does not get.
    Reply(&'static [u8]),
    /// The server's answer to the client's first with these bytes.
    ReplyTo(&'static [u8]),
}

/// Holds one message back.
#[derive(Clone, Debug)]
pub struct Trap {
    snare: Snare,
    sprung: CancellationToken,
    released: CancellationToken,
}

impl Trap {
    /// Waits until the message is held.
    pub async fn sprung(&self) -> Result<()> {
        timeout(DEADLINE, self.sprung.cancelled())
            .await
            .with_context(|| format!("nothing met {:?}", self.snare))
    }

    /// Lets the message go on.
    pub fn release(&self) {
        self.released.cancel();
    }
}

/// Stands between clients and one server.
#[derive(Debug)]
pub struct Proxy {
    url: String,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    mode: Mode,
    trap: Option<Trap>,
    cut: CancellationToken,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proxy {
    /// Listens in front of the server that a URL names.
    pub async fn before(server_url: &str) -> Result<Self> {
        let mut url = Url::parse(server_url)?;
        let server_port = url.port().context("the URL has no port")?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        url.set_port(Some(listener.local_addr()?.port()))
            .map_err(|()| anyhow!("the URL has no host"))?;

        let shared = Arc::new(Shared::default());
        let for_acceptor = Arc::clone(&shared);
        let acceptor = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let shared = Arc::clone(&for_acceptor);
                let cut = lock(&shared.state).cut.clone();
                tokio::spawn(async move {
                    cut.run_until_cancelled(shared.join(client, server_port)).await
                });
            }
        });
        Ok(Self { url: url.into(), shared, acceptor })
    }

    /// The server's URL, with the proxy's port.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Applies to all traffic from now on.
    pub fn set(&self, mode: Mode) {
        lock(&self.shared.state).mode = mode;
    }

    /// Closes every open connection, and drops what a trap holds.
    pub fn cut(&self) {
        std::mem::take(&mut lock(&self.shared.state).cut).cancel();
    }

    /// Sets a trap that springs once.
    pub fn trap(&self, snare: Snare) -> Trap {
        let trap =
            Trap { snare, sprung: CancellationToken::new(), released: CancellationToken::new() };
        lock(&self.shared.state).trap = Some(trap.clone());
        trap
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
        self.cut();
    }
}

impl Shared {
    async fn join(&self, mut client: TcpStream, server_port: u16) -> Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let awaited_reply = Mutex::new(None);

        let on_request = |bytes: &[u8]| {
            let trap = self.take_trap(|snare| match snare {
                Snare::Request(needle) | Snare::ReplyTo(needle) => contains(bytes, needle),
                Snare::Reply(_) => false,
            })?;
            if matches!(trap.snare, Snare::Request(_)) {
                return Some(trap);
            }
            *lock(&awaited_reply) = Some(trap);
            None
        };
        let on_reply = |bytes: &[u8]| {
            let awaited = lock(&awaited_reply).take();
            awaited.or_else(|| {
                self.take_trap(
                    |snare| matches!(snare, Snare::Reply(needle) if contains(bytes, needle)),
                )
            })
        };
        tokio::select! {
            ended = self.forward(from_client, to_server, on_request) => ended,
            ended = self.forward(from_server, to_client, on_reply) => ended,
        }
    }

    fn take_trap(&self, catches: impl Fn(Snare) -> bool) -> Option<Trap> {
        lock(&self.state).trap.take_if(|trap| catches(trap.snare))
    }

    async fn forward(
        &self,
        mut source: ReadHalf<'_>,
        mut sink: WriteHalf<'_>,
        trap_for: impl Fn(&[u8]) -> Option<Trap>,
    ) -> Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = source.read(&mut buffer).await.unwrap_or(0);
            let mode = lock(&self.state).mode;
            match mode {
                Mode::Pass => {}
                Mode::Delay(delay) => sleep(delay).await,
                Mode::BlackHole => return pending().await,
            }
            if length == 0 {
                return Ok(());
            }
            if let Some(trap) = trap_for(&buffer[..length]) {
                trap.sprung.cancel();
                trap.released.cancelled().await;
            }
            sink.write_all(&buffer[..length]).await?;
        }
    }
}

fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    bytes.windows(needle.len()).any(|window| window == needle)
}
