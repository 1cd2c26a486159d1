//! An axum server with limits by address and by its own signed-in user.
//!
//! ```text
//! cargo run --example axum
//! curl -i localhost:3000/                                  # 3 a minute, by address
//! curl -i localhost:3000/ -H 'X-Session: alices-session'   # 10 a minute, on the pro plan
//! curl localhost:3000/rate_limit -H 'X-Session: alices-session'
//! ```

use std::net::SocketAddr;

use axum::extract::Request;
use axum::{Router, middleware, routing};
use tokio::net::TcpListener;
use tollgate::{Limiter, Verified};

const POLICY: &str = "
plans:
  pro: {app.plan: pro}
limits:
  api: {by: app.user, rate: 3/min, plans: {pro: 10/min}}
routes:
  - {match: /, limits: api}
usage_path: /rate_limit
";

/// Stands for the application's own authentication.
async fn authenticate(mut request: Request) -> Request {
    if request.headers().get("x-session").is_some_and(|session| session == "alices-session") {
        request.extensions_mut().insert(Verified::new("user", "alice").and("plan", "pro"));
    }
    request
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let limiter = Limiter::from_yaml(POLICY).await?;
    // A request meets the last layer first.
    let app = Router::new()
        .route("/", routing::get(async || "hello\n"))
        .layer(limiter.clone())
        .layer(middleware::map_request(authenticate));

    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;
    limiter.stop().await;
    Ok(())
}
