//! Slots and reserves with someone else's service and bodies, on tokio's paused clock.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::sleep;
use tollgate::upstream::UploadError;
use tollgate::{Limiter, Peer};
use tower::{ServiceBuilder, ServiceExt};

const POLICY: &str = "always: [lock, tokens]\n\
    limits: {lock: {concurrent: 1}, tokens: {rate: 1000/day, cost: 100, settle: json.n}}";
const BODY: &str = r#"{"n":7}"#;

/// Its body never says that it has ended. Under `/sized` it has a `Content-Length`.
async fn api<B>(request: Request<B>) -> Result<Response<axum::body::Body>, Infallible> {
    let frames = stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(BODY)))]);
    let body = axum::body::Body::new(StreamBody::new(frames.chain(stream::pending())));
    let mut response = Response::new(body);
    if request.uri() == "/sized" {
        response.headers_mut().insert("content-length", BODY.len().into());
    }
    if request.uri() == "/broken" {
        *response.status_mut() = http::StatusCode::BAD_REQUEST;
        response.extensions_mut().insert(UploadError::Broken);
    }
    Ok(response)
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_ends_is_let_go_at_its_length_or_five_seconds_after_a_hang_up() {
    let layers = Limiter::from_yaml(POLICY).await.unwrap();
    let service = ServiceBuilder::new().layer(layers).service_fn(api);
    let send = async |method: &str, path: &str| {
        let request = Request::builder().method(method).uri(path);
        let request = request.extension(Peer(([127, 0, 0, 1], 1).into()));
        let request = request.body(axum::body::Body::empty()).unwrap();
        service.clone().oneshot(request).await.unwrap()
    };

    let mut sized = send("GET", "/sized").await;
    assert_eq!(send("GET", "/").await.status(), 429);
    sized.body_mut().frame().await.unwrap().unwrap();

    let endless = send("GET", "/").await;
    assert_eq!(endless.headers()["x-ratelimit-remaining"], "893");
    drop(endless);
    sleep(Duration::from_millis(4900)).await;
    assert_eq!(send("GET", "/").await.status(), 429);
    sleep(Duration::from_millis(200)).await;

    // The stream was cut off, so its figure of 7 earned no refund.
    let head = send("HEAD", "/").await;
    assert_eq!(head.headers()["x-ratelimit-remaining"], "793");

    // Nor does the 400 that answers a broken upload.
    assert_eq!(send("POST", "/broken").await.status(), 400);
    assert_eq!(send("HEAD", "/").await.headers()["x-ratelimit-remaining"], "593");
}
