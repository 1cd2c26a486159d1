//! Stopping: the signals that ask for it, and telling every connection.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

/// SIGTERM and SIGINT. While this exists, neither ends the process by itself.
#[derive(Debug)]
pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// The tasks that a graceful stop waits for.
#[derive(Debug, Default)]
pub(super) struct Shutdown {
    tasks: TaskTracker,
    begun: AtomicBool,
    wake: Notify,
}

impl Shutdown {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Asks the tasks to finish, and waits until they have.
    pub async fn drain(&self) {
        self.begun.store(true, Ordering::SeqCst);
        self.wake.notify_waiters();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Ready once the stop has begun. It must stay in the task that first polls it.
    ///
    /// A connection polls this several times for each request. A `CancellationToken` would take a
    /// lock every time; this takes one once, and then only reads a flag.
    pub async fn begun(&self) {
        let mut woken = pin!(self.wake.notified());
        let mut registered = false;
        poll_fn(|cx| {
            if !std::mem::replace(&mut registered, true) {
                let _ = woken.as_mut().poll(cx);
            }
            if self.begun.load(Ordering::SeqCst) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
