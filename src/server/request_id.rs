//! Ids for the requests that come without one.

use bytes::Bytes;
use http::header::Entry;
use http::{HeaderName, HeaderValue, Request};

pub(super) static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The header is the id's only home. tower-http's layer would allocate an extension for it too.
pub(super) fn ensure<B>(mut request: Request<B>) -> Request<B> {
    if let Ok(Entry::Vacant(place)) = request.headers_mut().try_entry(&X_REQUEST_ID)
        && let Some(id) = random()
    {
        place.insert(id);
    }
    request
}

/// 32 hex digits, the shape of nginx's `$request_id`. They tell requests apart and are no secret,
/// so the thread's own generator will do, and no request makes a system call for one.
fn random() -> Option<HeaderValue> {
    let bits = fastrand::u128(..).to_ne_bytes();
    let digits: [u8; 32] = std::array::from_fn(|at| {
        b"0123456789abcdef"[usize::from(bits[at / 2] >> (at % 2 * 4) & 0xf)]
    });
    HeaderValue::from_maybe_shared(Bytes::from_owner(digits)).ok()
}
