//! The demo's sample clients. Each has an address from a documentation range, and so budgets of
//! its own: the reader's are left alone.

use std::error::Error;
use std::f64::consts::TAU;
use std::net::SocketAddr;
use std::time::Duration;

use http::Request;
use http::header::HOST;
use http_body_util::BodyExt as _;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

#[derive(Clone, Copy)]
struct Caller {
    address: &'static str,
    key: Option<&'static str>,
    method: &'static str,
    path: &'static str,
    per_second: f64,
    /// The seconds from one of its rushes to the next. `None` keeps an even pace.
    tide: Option<f64>,
}

const CALLERS: [Caller; 14] = [
    // Polite.
    Caller::get("/orders", "192.0.2.14", 0.35),
    Caller::get("/orders", "192.0.2.87", 0.3),
    Caller::get("/products", "198.51.100.5", 0.25),
    Caller::get("/products", "2001:db8:4:2::9", 0.2),
    Caller::get("/orders", "198.51.100.40", 3.5).key("sk_demo_pro_7f3a9c41d2e8"),
    Caller::get("/search", "198.51.100.40", 5.0).key("sk_demo_pro_7f3a9c41d2e8").tide(70.0),
    Caller::get("/search", "192.0.2.14", 0.6).key("sk_demo_web_52b0e6a1c97d"),
    Caller::login("192.0.2.14", 0.03),
    Caller::login("192.0.2.87", 0.02),
    // Greedy: two scrapers, two careless scripts and a password guesser.
    Caller::get("/products", "203.0.113.66", 3.0).tide(45.0),
    Caller::get("/products", "203.0.113.208", 0.8),
    Caller::get("/search", "198.51.100.77", 3.0).key("sk_demo_bot_c8d41f09b63e").tide(32.0),
    Caller::get("/search", "192.0.2.150", 1.3).key("sk_demo_etl_0a6e3d75f2b4"),
    Caller::login("203.0.113.9", 1.2).tide(55.0),
];

/// Starts every sample client. They call `gateway` for as long as the runtime lasts.
pub(super) fn start(gateway: SocketAddr) {
    for caller in CALLERS {
        tokio::spawn(async move {
            let started = Instant::now();
            loop {
                let _ = caller.call_until_cut_off(gateway, started).await;
                sleep(Duration::from_secs(1)).await;
            }
        });
    }
}

impl Caller {
    const fn get(path: &'static str, address: &'static str, per_second: f64) -> Self {
        Self { address, key: None, method: "GET", path, per_second, tide: None }
    }

    const fn login(address: &'static str, per_second: f64) -> Self {
        Self { method: "POST", ..Self::get("/login", address, per_second) }
    }

    const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    const fn tide(self, seconds: f64) -> Self {
        Self { tide: Some(seconds), ..self }
    }

    async fn call_until_cut_off(
        self,
        gateway: SocketAddr,
        started: Instant,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let stream = TcpStream::connect(gateway).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        loop {
            let mut request = Request::builder()
                .method(self.method)
                .uri(self.path)
                .header(HOST, gateway.to_string())
                .header("x-forwarded-for", self.address);
            if let Some(key) = self.key {
                request = request.header("x-api-key", key);
            }
            sender.ready().await?;
            sender.send_request(request.body(String::new())?).await?.collect().await?;
            sleep(self.pause(started.elapsed())).await;
        }
    }

    fn pause(self, elapsed: Duration) -> Duration {
        let swell = self.tide.map_or(0.0, |tide| (TAU * elapsed.as_secs_f64() / tide).sin());
        let jitter = 0.8 + 0.4 * fastrand::f64();
        Duration::from_secs_f64(jitter / (self.per_second * (1.0 + 0.8 * swell)))
    }
}
