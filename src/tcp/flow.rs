//! Bounds what the gateway holds of a body whose receiver has stalled.
//!
//! Left alone, hyper reads 400 KiB at a time and queues several reads. Here reads are smaller, and
//! a body is read no further until most of the last read has been sent.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http_body::{Body, Frame};
use tokio::io::{AsyncRead, AsyncReadExt as _, ReadBuf};

/// hyper doubles its buffer whenever a read fills it, so this keeps that at 64 KiB.
const MAX_READ: u64 = 60 << 10;
/// Smaller pieces gather up to this, so that they leave in one write.
const MAX_UNSENT: usize = 32 << 10;

pub fn poll_read_bounded(
    from: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    Pin::new(&mut from.take(MAX_READ)).poll_read(cx, buffer)
}

/// The bytes of a body that have been read, and have not reached the kernel.
#[derive(Debug, Default)]
pub struct Unsent {
    bytes: AtomicUsize,
    reader: AtomicWaker,
}

impl Unsent {
    /// Polls `body` once there is room, and counts what it yields.
    pub fn poll_frame<B: Body<Data = Bytes> + ?Sized>(
        &self,
        body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.is_full() {
            self.reader.register(cx.waker());
            if self.is_full() {
                return Poll::Pending;
            }
        }
        let frame = ready!(body.poll_frame(cx));
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            self.bytes.fetch_add(data.len(), AcqRel);
        }
        Poll::Ready(frame)
    }

    pub fn sent(&self, length: usize) {
        let before = self.bytes.fetch_sub(length, AcqRel);
        if before >= MAX_UNSENT && before - length < MAX_UNSENT {
            self.reader.wake();
        }
    }

    /// All of it has been sent.
    pub fn clear(&self) {
        if let length @ 1.. = self.bytes.load(Acquire) {
            self.sent(length);
        }
    }

    fn is_full(&self) -> bool {
        self.bytes.load(Acquire) >= MAX_UNSENT
    }
}
