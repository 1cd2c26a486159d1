//! Stopping: the signals that ask for it, and telling every connection.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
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
    begun: CancellationToken,
}

impl Shutdown {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Asks the tasks to finish, and waits until they have.
    pub async fn drain(&self) {
        self.begun.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Ready once the stop has begun.
    pub async fn begun(&self) {
        self.begun.cancelled().await;
    }
}
