//! A sample API and a policy for it, to try the gateway with nothing else installed.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

use crate::server;

/// Starts the sample API on a free loopback port, and returns a policy that stands before it.
pub async fn start_api() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let policy =
        format!("{}upstream: http://{}\n", include_str!("demo.yaml"), listener.local_addr()?);
    tokio::spawn(async move {
        loop {
            let (stream, _) = server::accept(&listener).await;
            let api = service_fn(async |request| Ok::<_, Infallible>(answer(&request)));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), api));
        }
    });
    Ok(policy)
}

/// What to try, for a gateway that listens on `address`.
pub fn invitation(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!(
        "Try it. The sixth request within ten seconds gets a 429:\n\n    \
         curl -i http://{address}/hello\n\n\
         Each API key has a bucket of its own:\n\n    \
         curl -i -H 'X-Api-Key: alice' http://{address}/search\n\n\
         Ctrl-C stops the demo.\n"
    )
}

fn answer<B>(request: &Request<B>) -> Response<String> {
    let document = match request.uri().path() {
        "/health" => json!({"status": "ok"}),
        "/login" => json!({"message": "Welcome back."}),
        "/search" => json!({"results": ["turnpike", "toll road", "toll bridge"]}),
        path => json!({"message": "Hello from the sample API.", "path": path}),
    };
    let mut response = Response::new(format!("{document}\n"));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
