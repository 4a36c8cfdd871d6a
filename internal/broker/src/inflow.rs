//! What comes in from the broker passes through here before lapin reads it. Frames are mended, and
//! reading pauses while enough waits for a consumer, since a prefetch counts messages, not bytes.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures_util::{AsyncRead, AsyncWrite, Stream, task::AtomicWaker};
use lapin::{
    Connection, ConnectionProperties,
    tcp::{AMQPUriTcpExt, AsyncTcpStream, OwnedTLSConfig},
    uri::AMQPUri,
};

use crate::frames::{self, BODY, HEADER, HEARTBEAT, METHOD};

/// The type, the channel and the payload's size.
const FRAME_START: usize = 7;
const READ_BYTES: usize = 32 << 10;

type Socket = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

/// The bytes of messages that have arrived on one connection, and that no consumer has taken.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    bytes: AtomicUsize,
    /// Zero means none.
    limit: AtomicUsize,
    reader: AtomicWaker,
}

impl Backlog {
    /// Only for a connection with a single consumer, since a pause stops all of its channels.
    pub(crate) fn limit_to(&self, bytes: usize) {
        self.limit.store(bytes, Ordering::SeqCst);
    }

    /// Lets a connection that is closing read on, up to the broker's goodbye.
    pub(crate) fn lift_limit(&self) {
        self.limit_to(0);
        self.reader.wake();
    }

    pub(crate) fn take(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Ordering::SeqCst);
        self.reader.wake();
    }

    fn poll_room(&self, context: &Context<'_>) -> Poll<()> {
        let limit = self.limit.load(Ordering::SeqCst);
        let has_room = || limit == 0 || self.bytes.load(Ordering::SeqCst) < limit;
        if !has_room() {
            self.reader.register(context.waker());
        }
        if has_room() { Poll::Ready(()) } else { Poll::Pending }
    }
}

pub(crate) async fn connect(
    uri: AMQPUri,
    properties: ConnectionProperties,
    tls: OwnedTLSConfig,
    backlog: Arc<Backlog>,
) -> lapin::Result<Connection> {
    let tokio = Runtime::tokio_current();
    let runtime =
        Runtime::new(RuntimeParts::new(Tokio::current(), InflowReactor(Tokio::current())));
    let open = async move |uri: AMQPUri, _| {
        let socket = uri.connect_with_config_async(tls.as_ref(), &tokio).await?;
        let backlog = Arc::clone(&backlog);
        Ok(AsyncTcpStream::Plain(Inflow {
            socket,
            backlog,
            raw: Vec::new(),
            mended: Vec::new(),
            handed_over: 0,
        }))
    };
    Connection::connector(uri, runtime, open, properties).await
}

struct Inflow {
    socket: Socket,
    backlog: Arc<Backlog>,
    raw: Vec<u8>,
    mended: Vec<u8>,
    handed_over: usize,
}

impl Inflow {
    /// Mends the whole frames that have been read. It pauses only between messages.
    fn poll_mend(&mut self, context: &Context<'_>) -> Poll<io::Result<()>> {
        let (mut rest, mut room) = (&self.raw[..], Poll::Ready(Ok(())));
        while let Some(&[frame_type, high, low, size @ ..]) = rest.first_chunk::<FRAME_START>() {
            if ![METHOD, HEADER, BODY, HEARTBEAT].contains(&frame_type) {
                return Poll::Ready(Err(io::Error::other("the server does not speak AMQP 0-9-1")));
            } else if frame_type == METHOD && self.backlog.poll_room(context).is_pending() {
                room = Poll::Pending;
                break;
            }
            let size = u32::from_be_bytes(size) as usize;
            let Some([payload @ .., end]) = rest.get(FRAME_START..=FRAME_START + size) else {
                break;
            };

            self.mended.extend([frame_type, high, low, 0, 0, 0, 0]);
            let start = self.mended.len();
            frames::mend(frame_type, payload, &mut self.mended);
            let mended_size = (self.mended.len() - start) as u32;
            self.mended[start - 4..start].copy_from_slice(&mended_size.to_be_bytes());
            self.mended.push(*end);

            if frame_type == BODY {
                self.backlog.bytes.fetch_add(size, Ordering::SeqCst);
            }
            rest = &rest[FRAME_START + size + 1..];
        }
        let used = self.raw.len() - rest.len();
        self.raw.drain(..used);
        if self.mended.is_empty() { room } else { Poll::Ready(Ok(())) }
    }
}

impl AsyncRead for Inflow {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        while this.handed_over == this.mended.len() {
            this.mended.clear();
            this.handed_over = 0;
            ready!(this.poll_mend(context))?;
            if this.mended.is_empty() {
                // The caller's buffer serves as scratch space.
                let scratch = buffer.len().min(READ_BYTES);
                match ready!(Pin::new(&mut this.socket).poll_read(context, &mut buffer[..scratch]))?
                {
                    0 => return Poll::Ready(Ok(0)),
                    length => this.raw.extend(&buffer[..length]),
                }
            }
        }
        let length = Read::read(&mut &this.mended[this.handed_over..], buffer)?;
        this.handed_over += length;
        Poll::Ready(Ok(length))
    }
}

impl AsyncWrite for Inflow {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, parts)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(context)
    }
}

/// lapin takes the type of its stream from its reactor. This one only lends it Tokio's timers.
#[derive(Clone, Debug)]
struct InflowReactor(Tokio);

impl Reactor for InflowReactor {
    type TcpStream = Inflow;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn register<H: Read + Write + Send + 'static>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Inflow, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Inflow>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
