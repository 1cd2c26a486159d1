//! Ids for the requests that come without one.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};

pub(super) static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// 32 hex digits, the shape of nginx's `$request_id`. They tell requests apart and are no secret,
/// so the thread's own generator will do, and no request makes a system call for one.
pub(super) fn random<B>(_: &Request<B>) -> Option<HeaderValue> {
    let bits = fastrand::u128(..).to_ne_bytes();
    let digits: [u8; 32] = std::array::from_fn(|at| {
        b"0123456789abcdef"[usize::from(bits[at / 2] >> (at % 2 * 4) & 0xf)]
    });
    HeaderValue::from_maybe_shared(Bytes::from_owner(digits)).ok()
}
