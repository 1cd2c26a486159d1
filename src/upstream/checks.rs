//! Active health checks.

use std::sync::Arc;
use std::time::Duration;

use http::header::{HOST, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderValue, Request};

use super::body::RequestBody;
use super::server::Server;

const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Checks `server` for as long as it is polled.
pub(super) async fn run(server: Arc<Server>, target: PathAndQuery) {
    // One failure is forgiven, but only after a pass.
    let mut passed_last = false;
    loop {
        let outcome = check(&server, &target).await;
        match &outcome {
            Ok(()) => server.health.passed_check(),
            Err(_) if passed_last => {}
            Err(why) => server.health.failed_checks(why),
        }
        passed_last = outcome.is_ok();
        tokio::time::sleep(PAUSE).await;
    }
}

/// On a connection of its own, since a server that accepts no new ones is not well.
async fn check(server: &Server, target: &PathAndQuery) -> Result<(), String> {
    let mut request = Request::new(RequestBody::default());
    *request.uri_mut() = target.clone().into();
    request.headers_mut().insert(HOST, server.addressing.host.clone());
    request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("tollgate-health"));
    let need = server.need(&request);
    let mut link = server.connect_apart(need).await.map_err(|error| error.to_string())?;
    let answer = link.send(request, TIMEOUT.min(server.patience)).await;
    match answer.map_err(|failure| failure.error.to_string())?.status().as_u16() {
        200..400 => Ok(()),
        status => Err(format!("status {status}")),
    }
}
