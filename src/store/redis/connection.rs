//! A connection to one server, driven by whoever uses it.
//!
//! The redis crate would drive it from a task of its own. On an overloaded gateway a reply would
//! then queue behind every request, and Redis would look silent.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, RedisConnectionInfo, Value};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::fault::Fault;
use crate::clock::Span;
use crate::store::{Address, Login, RedisSettings};
use crate::tls::ClientTls;

/// Connecting takes several round trips.
const MIN_CONNECT_TIMEOUT: Span = Span::SECOND;

#[derive(Debug)]
pub(super) struct Dialer {
    tls: Mutex<Option<ClientTls>>,
    timeout: Span,
}

pub(super) struct Connection {
    handle: MultiplexedConnection,
    /// `None` once the connection has closed.
    driver: Option<BoxFuture<'static, ()>>,
    pub timeout: Span,
    /// The longest that it may go without a reply, and when it had the last.
    silence: Option<(Duration, Arc<Mutex<Instant>>)>,
}

impl Dialer {
    pub fn new(settings: &RedisSettings) -> Self {
        Self { tls: Mutex::new(settings.tls.clone()), timeout: settings.timeout }
    }

    pub fn renew(&self, settings: &RedisSettings) {
        self.tls.lock().clone_from(&settings.tls);
    }

    pub async fn dial(
        &self,
        server: &Address,
        login: &Login,
        database: i64,
    ) -> Result<Connection, Fault> {
        let mut greeting = RedisConnectionInfo::default().set_db(database).set_skip_set_lib_name();
        if let Some(username) = &login.username {
            greeting = greeting.set_username(username);
        }
        if let Some(password) = &login.password {
            greeting = greeting.set_password(&password.0);
        }
        let tls = self.tls.lock().as_ref().map(ClientTls::config).transpose();
        let connect = async {
            let stream = TcpStream::connect((server.host.as_str(), server.port)).await?;
            stream.set_nodelay(true)?;
            let Some(tls) = tls.map_err(std::io::Error::other)? else {
                return self.greet(&greeting, stream).await;
            };
            let name = ServerName::try_from(server.host.clone()).map_err(std::io::Error::other)?;
            self.greet(&greeting, TlsConnector::from(Arc::new(tls)).connect(name, stream).await?)
                .await
        };
        let patience = self.timeout.max(MIN_CONNECT_TIMEOUT);
        timeout(patience.into(), connect).await.map_err(|_| Fault::Silent(patience))?
    }

    async fn greet(
        &self,
        greeting: &RedisConnectionInfo,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Connection, Fault> {
        let untimed = AsyncConnectionConfig::new().set_response_timeout(None);
        let (handle, driver) =
            MultiplexedConnection::new_with_config(greeting, stream, untimed).await?;
        Ok(Connection {
            handle,
            driver: Some(driver.boxed()),
            timeout: self.timeout,
            silence: None,
        })
    }
}

impl Connection {
    /// Once it has had no reply for so long, it sends nothing more and counts as closed. Unlike
    /// the time-out, this also holds when it is this process that was frozen.
    pub fn close_after_silence(&mut self, longest: Duration) {
        self.silence = Some((longest, Arc::new(Instant::now().into())));
    }

    /// Sends a command once, when it is driven. Several can be in flight.
    pub fn call<T: FromRedisValue>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Fault>> + use<T> {
        let mut handle = self.handle.clone();
        let heard = self.silence.as_ref().map(|(_, heard)| Arc::clone(heard));
        async move {
            let reply = command.query_async(&mut handle).await?;
            heard.inspect(|heard| *heard.lock() = Instant::now());
            Ok(reply)
        }
    }

    /// Writes and reads until `work` is done, or the connection closes.
    pub async fn drive<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Fault> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if let Poll::Ready(done) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(done));
            }
            let is_stale = (self.silence.as_ref())
                .is_some_and(|(longest, heard)| heard.lock().elapsed() > *longest);
            self.driver.take_if(|driver| is_stale || driver.poll_unpin(cx).is_ready());
            match work.as_mut().poll(cx) {
                Poll::Pending if self.driver.is_none() => Poll::Ready(Err(Fault::Closed)),
                polled => polled.map(Ok),
            }
        })
        .await
    }

    /// One command and its answer, within the time-out.
    pub async fn ask<T: FromRedisValue>(&mut self, command: Cmd) -> Result<T, Fault> {
        self.in_time(self.call(command)).await
    }

    /// Several commands and their answers, within the time-out. An answer may be an error.
    pub async fn ask_all(&mut self, commands: &Pipeline) -> Result<Vec<Value>, Fault> {
        let mut handle = self.handle.clone();
        self.in_time(async { Ok(handle.send_packed_commands(commands, 0, commands.len()).await?) })
            .await
    }

    /// Drives the connection until `answer` is there, within the time-out.
    pub async fn in_time<T>(
        &mut self,
        answer: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let patience = self.timeout;
        timeout(patience.into(), self.drive(answer))
            .await
            .map_err(|_| Fault::Silent(patience))??
    }
}
