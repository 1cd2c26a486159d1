//! One connection to Redis, with our script loaded and its clock known.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, FromRedisValue, IntoConnectionInfo,
    RedisConnectionInfo,
};
use tokio::time::{Instant, timeout};

use super::fault::Fault;
use super::script;
use super::wire::Timing;
use crate::clock::{Micros, Span};
use crate::store::RedisSettings;

/// Connecting takes several round trips, and no request waits for it.
const CONNECT_TIMEOUT: Span = Span::SECOND;

#[derive(Debug)]
pub(super) struct Session {
    connection: MultiplexedConnection,
    pub script_digest: String,
    pub timeout: Span,
    heartbeat: Cmd,
    clock: RedisClock,
    /// The quickest answer so far: how far away Redis is, whatever the load.
    pub distance: Duration,
}

/// Redis's time as of an instant of ours. A reading has travelled, so it is never ahead.
#[derive(Debug)]
struct RedisClock {
    read: Micros,
    at: Instant,
}

/// Seconds, microseconds, gateways.
pub(super) type Heartbeat = (u64, u64, u64);

impl Session {
    /// Succeeds only if Redis took a write.
    pub async fn open(settings: &RedisSettings, heartbeat: Cmd) -> Result<Self, Fault> {
        let patience = settings.timeout.max(CONNECT_TIMEOUT);
        let connecting = timeout(patience.into(), connect(settings));
        let mut session = Self {
            connection: connecting.await.map_err(|_| Fault::Silent(patience))??,
            script_digest: String::new(),
            timeout: settings.timeout,
            heartbeat,
            clock: RedisClock { read: Micros(0), at: Instant::now() },
            distance: Duration::MAX,
        };
        // The short call first: where a password is missing, Redis hangs up on a long one.
        let sent = Instant::now();
        let beat = session.beat().await?;
        session.heard(beat, sent);
        let mut load = redis::cmd("SCRIPT");
        load.arg("LOAD").arg(script::BATCH);
        session.script_digest = session.call(load).await?;
        Ok(session)
    }

    /// Sends a command once. The future does not borrow the session, so several can be in flight.
    pub fn call<T: FromRedisValue>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Fault>> + use<T> {
        let (mut connection, patience) = (self.connection.clone(), self.timeout);
        async move {
            let answer = timeout(patience.into(), command.query_async(&mut connection)).await;
            Ok(answer.map_err(|_| Fault::Silent(patience))??)
        }
    }

    pub fn beat(&self) -> impl Future<Output = Result<Heartbeat, Fault>> + use<> {
        self.call(self.heartbeat.clone())
    }

    pub fn heard(&mut self, (seconds, micros, _): Heartbeat, sent: Instant) {
        self.answered(Micros(micros) + Span::secs(seconds), sent);
    }

    /// Notes that a call sent at `sent` ran when Redis's clock said `time`.
    pub fn answered(&mut self, time: Micros, sent: Instant) {
        let at = Instant::now();
        self.clock = RedisClock { read: time, at };
        self.distance = self.distance.min(at - sent);
    }

    /// For a call sent at `sent`. Its deadline is when we will have given up, or a little before.
    pub fn timing(&self, sent: Instant) -> Timing {
        let now = self.clock.read + (sent - self.clock.at).into();
        Timing::Redis { now, deadline: now + self.timeout }
    }
}

async fn connect(settings: &RedisSettings) -> Result<MultiplexedConnection, Fault> {
    let mut login =
        RedisConnectionInfo::default().set_db(settings.database).set_skip_set_lib_name();
    if let Some(username) = &settings.username {
        login = login.set_username(username);
    }
    if let Some(password) = &settings.password {
        login = login.set_password(&password.0);
    }
    let server = ConnectionAddr::Tcp(settings.address.host.clone(), settings.address.port)
        .into_connection_info()?
        .set_redis_settings(login)
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let untimed =
        AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    Ok(Client::open(server)?.get_multiplexed_async_connection_with_config(&untimed).await?)
}
