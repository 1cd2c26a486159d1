//! Ids for the requests that come without one.

use bytes::Bytes;
use http::{HeaderValue, Request};
use tower_http::request_id::{MakeRequestId, RequestId};

/// 32 hex digits, the shape of nginx's `$request_id`. They tell requests apart and are no secret,
/// so the thread's own generator will do, and no request makes a system call for one.
#[derive(Clone, Copy, Debug)]
pub(super) struct RandomId;

impl MakeRequestId for RandomId {
    fn make_request_id<B>(&mut self, _: &Request<B>) -> Option<RequestId> {
        let bits = fastrand::u128(..).to_ne_bytes();
        let digits: [u8; 32] = std::array::from_fn(|at| {
            b"0123456789abcdef"[usize::from(bits[at / 2] >> (at % 2 * 4) & 0xf)]
        });
        HeaderValue::from_maybe_shared(Bytes::from_owner(digits)).ok().map(RequestId::new)
    }
}
