//! Keys that an issuer publishes at a URL: fetched, kept fresh, and kept while it is down.

use std::str::FromStr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt as _, Empty, Limited};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::BoxError;
use url::{Position, Url};

use super::KeySet;
use crate::upstream::{ServerUrl, Upstream, UpstreamSettings};

const MAX_DOCUMENT: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request, or the start, waits for a fetch. The fetch itself goes on.
const PATIENCE: Duration = Duration::from_secs(2);
const REFRESH: Duration = Duration::from_secs(300);
/// The least time between fetches that tokens cause, and the time to the next try after a failure.
const PACE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq)]
pub struct JwksUrl {
    server: ServerUrl,
    target: Uri,
}

impl FromStr for JwksUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |error: &dyn std::fmt::Display| format!("this is not a valid URL: {error}");
        let url = Url::parse(text).map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("a `jwks` URL starts with https:// or http://".into());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a `jwks` URL cannot hold a user name or password".into());
        }
        let target = &url[Position::BeforePath..Position::AfterQuery];
        Ok(Self {
            server: url[..Position::BeforePath].parse().map_err(|error| invalid(&error))?,
            target: target.parse().map_err(|error| invalid(&error))?,
        })
    }
}

/// Without the query, which may hold a secret.
impl std::fmt::Debug for JwksUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.server, self.target.path())
    }
}

#[derive(Debug)]
pub struct Published {
    pub(super) url: JwksUrl,
    pub(super) keys: ArcSwap<KeySet>,
    /// Whether the last fetch failed. Locked during one, so that old keys never replace new ones.
    failing: tokio::sync::Mutex<bool>,
    /// The last fetch that a token caused, and when.
    demanded: Mutex<Option<(Instant, Fetch)>>,
}

/// A fetch of the keys that is under way.
#[derive(Clone, Debug, Default)]
pub struct Fetch(CancellationToken);

impl Fetch {
    /// Returns when it has ended, or has taken too long to wait for.
    pub async fn wait(self) {
        let _ = timeout(PATIENCE, self.0.cancelled()).await;
    }
}

impl Published {
    /// Has no keys, and touches no network, until it is started.
    pub fn new(url: JwksUrl) -> Self {
        let keys = ArcSwap::from_pointee(KeySet::empty());
        Self { url, keys, failing: false.into(), demanded: Mutex::new(None) }
    }

    /// Fetches the keys, now and from time to time for as long as this lives.
    pub(super) fn start(self: &Arc<Self>) -> Fetch {
        let first = Fetch::default();
        tokio::spawn(keep_fresh(Arc::downgrade(self), first.clone()));
        first
    }

    /// A token names a key that is not here. `None` if it is too soon to ask again.
    pub(super) fn demand(self: &Arc<Self>) -> Option<Fetch> {
        let mut demanded = self.demanded.lock();
        if let Some((at, fetch)) = &*demanded
            && at.elapsed() < PACE
        {
            return (!fetch.0.is_cancelled() && at.elapsed() < PATIENCE).then(|| fetch.clone());
        }
        let (published, fetch) = (Arc::clone(self), Fetch::default());
        let ended = fetch.0.clone().drop_guard();
        tokio::spawn(async move {
            published.refresh().await;
            drop(ended);
        });
        *demanded = Some((Instant::now(), fetch.clone()));
        Some(fetch)
    }

    /// Whether it worked.
    async fn refresh(&self) -> bool {
        let mut failing = self.failing.lock().await;
        let fetched = timeout(FETCH_TIMEOUT, self.fetch()).await;
        let fetched = fetched.unwrap_or_else(|_| Err("no answer in time".into()));
        let (url, was_failing) = (&self.url, std::mem::replace(&mut *failing, fetched.is_err()));
        match fetched {
            Ok(keys) if keys.fingerprint != self.keys.load().fingerprint => {
                match keys.is_empty() {
                    true => tracing::warn!(?url, "the JWKS has no usable key, so no token counts"),
                    false => tracing::info!(?url, "signing keys fetched"),
                }
                let old = self.keys.swap(Arc::new(keys));
                // Freeing its tokens takes a while.
                tokio::task::spawn_blocking(move || drop(old));
            }
            Ok(_) if was_failing => tracing::info!(?url, "signing keys fetched"),
            Err(error) if !was_failing => {
                tracing::warn!(?url, %error, "cannot fetch signing keys; any known ones stay");
            }
            _ => {}
        }
        !*failing
    }

    async fn fetch(&self) -> Result<KeySet, BoxError> {
        let upstream = Upstream::new(UpstreamSettings::new("jwks", self.url.server.clone()));
        let request = Request::get(self.url.target.clone())
            .header(ACCEPT, "application/jwk-set+json, application/json")
            .header(USER_AGENT, concat!("tollgate/", env!("CARGO_PKG_VERSION")))
            .body(Empty::<Bytes>::new())?;
        let response = upstream.send(request, upstream.settings().timeout).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("the answer was {}", response.status()).into());
        }
        let document = Limited::new(response.into_body(), MAX_DOCUMENT).collect().await?;
        Ok(KeySet::parse_jwks(&document.to_bytes(), true)?)
    }
}

async fn keep_fresh(published: Weak<Published>, first: Fetch) -> Option<()> {
    loop {
        let worked = published.upgrade()?.refresh().await;
        first.0.cancel();
        sleep(if worked { REFRESH } else { PACE }).await;
    }
}
