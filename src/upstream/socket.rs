//! The TCP stream to a server.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};
use url::Host;

use super::ServerUrl;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Socket {
    stream: TcpStream,
    patience: Duration,
    /// Runs while the server takes no more of an upload, which would otherwise never end.
    stalled: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    /// A name is looked up for each new connection, so a server that moves is followed.
    pub async fn connect(server: &ServerUrl, patience: Duration) -> io::Result<Self> {
        let port = server.port;
        let connect = async {
            match &server.host {
                Host::Domain(name) => TcpStream::connect((name.as_str(), port)).await,
                Host::Ipv4(ip) => TcpStream::connect(SocketAddr::from((*ip, port))).await,
                Host::Ipv6(ip) => TcpStream::connect(SocketAddr::from((*ip, port))).await,
            }
        };
        let stream = timeout(CONNECT_TIMEOUT.min(patience), connect).await??;
        stream.set_nodelay(true)?;
        Ok(Self { stream, patience, stalled: None })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, patience, stalled } = &mut *self;
        let Poll::Ready(written) = Pin::new(stream).poll_write(cx, buf) else {
            ready!(stalled.get_or_insert_with(|| Box::pin(sleep(*patience))).as_mut().poll(cx));
            return Poll::Ready(Err(ErrorKind::TimedOut.into()));
        };
        *stalled = None;
        Poll::Ready(written.or_else(|error| match error.kind() {
            // A server that refuses an upload answers and closes. Failing here would lose that
            // answer, so it is left to the reading side to find the connection closed.
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(buf.len()),
            _ => Err(error),
        }))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
