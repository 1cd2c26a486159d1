//! A TCP stream whose small messages leave together with those of other streams.
//!
//! Each write may have to wake its reader, and runs much of the kernel. One after another, they
//! find the reader awake and that code in the cache. So on a busy thread a request or a response
//! waits in a *convoy*, which leaves once the tasks that were ready have had their turn. No timer
//! is involved, and on a thread with nothing else to do a write leaves at once.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::task::coop::unconstrained;

/// Anything larger goes out from where it is, uncopied.
const MAX_MESSAGE: usize = 4096;
/// After a convoy of one, so many writes go alone before another is tried.
const LONE_WRITES: u8 = 16;
/// For a peer that has not read what came before.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Stream {
    reader: OwnedReadHalf,
    writer: Arc<Mutex<Writer>>,
    /// Only an answer to something read joins a convoy. The peer then has room for it, as a rule.
    has_heard: bool,
}

struct Writer {
    half: OwnedWriteHalf,
    /// Accepted, and not yet with the kernel.
    unsent: Vec<u8>,
    /// Whether a task of its own is waiting for room for that.
    is_stuck: bool,
    /// The stream's task, which has more to write.
    waiting: Option<Waker>,
    failure: Option<ErrorKind>,
}

/// `None` once it has left. Its task owns it, and may be stolen by another thread.
type Convoy = Mutex<Option<Vec<Arc<Mutex<Writer>>>>>;

thread_local! {
    static FORMING: RefCell<Weak<Convoy>> = const { RefCell::new(Weak::new()) };
    static LONE_WRITES_LEFT: Cell<u8> = const { Cell::new(0) };
}

impl Stream {
    pub fn new(stream: TcpStream) -> Self {
        let (reader, half) = stream.into_split();
        let writer =
            Writer { half, unsent: Vec::new(), is_stuck: false, waiting: None, failure: None };
        Self { reader, writer: Arc::new(Mutex::new(writer)), has_heard: false }
    }

    pub fn socket(&self) -> &TcpStream {
        self.reader.as_ref()
    }
}

impl Writer {
    /// Ready once the kernel has all that was accepted.
    fn poll_sent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_stuck || self.poll_send(cx).is_pending() {
            self.waiting = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(self.failure.map_or(Ok(()), |kind| Err(kind.into())))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.half).poll_write(cx, &self.unsent)) {
                Ok(length) if length == self.unsent.len() => self.unsent = Vec::new(),
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(error) => self.fail(error.kind()),
            }
        }
        Poll::Ready(())
    }

    fn fail(&mut self, kind: ErrorKind) {
        (self.unsent, self.failure) = (Vec::new(), Some(kind));
    }
}

/// Says whether `writer` will be sent with one.
fn join_convoy(writer: &Arc<Mutex<Writer>>) -> bool {
    if let Some(left) = LONE_WRITES_LEFT.get().checked_sub(1) {
        LONE_WRITES_LEFT.set(left);
        return false;
    }
    let join = |convoy: Arc<Convoy>| convoy.lock().as_mut().map(|all| all.push(Arc::clone(writer)));
    if FORMING.with_borrow(Weak::upgrade).and_then(join).is_none() {
        let convoy = Arc::new(Mutex::new(Some(vec![Arc::clone(writer)])));
        FORMING.set(Arc::downgrade(&convoy));
        tokio::spawn(unconstrained(send_convoy(convoy)));
    }
    true
}

async fn send_convoy(convoy: Arc<Convoy>) {
    // To the back of the queue. `yield_now` would also wait for the next look at the sockets.
    let mut has_yielded = false;
    let requeue = |cx: &mut Context<'_>| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    };
    poll_fn(requeue).await;

    let writers = convoy.lock().take().unwrap_or_default();
    if writers.len() == 1 {
        LONE_WRITES_LEFT.set(LONE_WRITES);
    }
    let unheard = &mut Context::from_waker(Waker::noop());
    for writer in writers {
        let mut locked = writer.lock();
        if !locked.is_stuck && locked.poll_send(unheard).is_pending() {
            locked.is_stuck = true;
            tokio::spawn(send_when_there_is_room(Arc::clone(&writer)));
        }
    }
}

async fn send_when_there_is_room(writer: Arc<Mutex<Writer>>) {
    let sent = tokio::time::timeout(PATIENCE, poll_fn(|cx| writer.lock().poll_send(cx))).await;
    let mut writer = writer.lock();
    if sent.is_err() {
        writer.fail(ErrorKind::TimedOut);
    }
    writer.is_stuck = false;
    writer.waiting.take().into_iter().for_each(Waker::wake);
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.reader).poll_read(cx, buffer);
        self.has_heard |= read.is_ready();
        read
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let mut writer = this.writer.lock();
        ready!(writer.poll_sent(cx))?;
        let length = parts.iter().map(|part| part.len()).sum();
        if length > MAX_MESSAGE {
            this.has_heard = false;
            return Pin::new(&mut writer.half).poll_write_vectored(cx, parts);
        }
        // Joining the parts also costs less than the kernel's vectored write does.
        let mut message = Vec::with_capacity(length);
        parts.iter().for_each(|part| message.extend_from_slice(part));
        if std::mem::take(&mut this.has_heard) && join_convoy(&this.writer) {
            writer.unsent = message;
            return Poll::Ready(Ok(length));
        }
        Pin::new(&mut writer.half).poll_write(cx, &message)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// What is in a convoy leaves without further help.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut writer = self.writer.lock();
        ready!(writer.poll_sent(cx))?;
        Pin::new(&mut writer.half).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
    use tokio::net::TcpSocket;

    use super::*;

    /// Our end and the peer's, with as little room between them as the kernel allows.
    async fn narrow_pair() -> (Stream, TcpStream) {
        let [ours, theirs] = [(); 2].map(|()| TcpSocket::new_v4().unwrap());
        ours.set_send_buffer_size(1).and(theirs.set_recv_buffer_size(1)).unwrap();
        theirs.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = theirs.listen(1).unwrap();
        let ours = ours.connect(listener.local_addr().unwrap()).await.unwrap();
        (Stream::new(ours), listener.accept().await.unwrap().0)
    }

    async fn answer(stream: &mut Stream) {
        let question = stream.read_u8().await.unwrap();
        stream.write_all(&[question; MAX_MESSAGE]).await.unwrap();
    }

    #[tokio::test]
    async fn a_peer_that_reads_late_gets_every_answer_in_order_though_the_stream_is_dropped() {
        let questions: Vec<u8> = (0..12).collect();
        let talk = async |()| {
            let (mut stream, mut peer) = narrow_pair().await;
            peer.write_all(&questions).await.unwrap();
            let writer = Arc::downgrade(&stream.writer);
            let answering = tokio::spawn(async move {
                for _ in 0..12 {
                    LONE_WRITES_LEFT.set(0);
                    answer(&mut stream).await;
                    tokio::task::yield_now().await;
                }
            });
            while !writer.upgrade().unwrap().lock().is_stuck {
                tokio::task::yield_now().await;
            }
            let mut answers = Vec::new();
            peer.read_to_end(&mut answers).await.unwrap();
            answering.await.unwrap();
            answers
        };
        let expected: Vec<_> = questions.iter().flat_map(|&byte| [byte; MAX_MESSAGE]).collect();
        assert!(join_all([(); 3].map(talk)).await.iter().all(|answers| *answers == expected));
    }

    #[tokio::test]
    async fn answers_wait_for_each_other_only_where_there_are_others() {
        let (mut stream, mut peer) = narrow_pair().await;
        let mut waited = Vec::new();
        for _ in 0..3 {
            peer.write_u8(0).await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_u8(1).await.unwrap();
            waited.push(!stream.writer.lock().unsent.is_empty());
            assert_eq!(peer.read_u8().await.unwrap(), 1);
        }
        assert_eq!(waited, [true, false, false]);
    }
}
