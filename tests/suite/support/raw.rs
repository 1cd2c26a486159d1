//! Bytes on a socket, for what no HTTP library would send, or would show as it came.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::client::dial;
use super::wait::soon;

/// Sends `request` and reads until the server closes, so it should say `Connection: close`.
pub async fn raw(server: SocketAddr, request: impl AsRef<[u8]>) -> String {
    let mut connection = Raw::connect(server).await;
    connection.write(request).await;
    connection.read_to_end().await
}

/// Either end of a connection.
pub struct Raw {
    stream: TcpStream,
    unread: Vec<u8>,
}

impl From<TcpStream> for Raw {
    fn from(stream: TcpStream) -> Self {
        Self { stream, unread: Vec::new() }
    }
}

impl Raw {
    pub async fn connect(server: SocketAddr) -> Self {
        dial(server, None).await.into()
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        soon("a write", self.stream.write_all(bytes.as_ref())).await.unwrap();
    }

    /// The head of the next request or response, with its empty line.
    pub async fn read_head(&mut self) -> String {
        self.read_until("\r\n\r\n").await
    }

    /// Everything up to and including `end`.
    pub async fn read_until(&mut self, end: &str) -> String {
        loop {
            if let Some(start) = memchr::memmem::find(&self.unread, end.as_bytes()) {
                return self.take(start + end.len());
            }
            let read = soon(end, self.stream.read_buf(&mut self.unread)).await.unwrap();
            assert!(read > 0, "closed before {end:?}, after {}", self.unread.escape_ascii());
        }
    }

    /// Everything until the other end closes. A reset fails the test.
    pub async fn read_to_end(&mut self) -> String {
        soon("the connection's end", self.stream.read_to_end(&mut self.unread)).await.unwrap();
        self.take(self.unread.len())
    }

    fn take(&mut self, length: usize) -> String {
        String::from_utf8_lossy(self.unread.drain(..length).as_slice()).into_owned()
    }
}
