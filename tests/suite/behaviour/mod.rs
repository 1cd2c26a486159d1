//! What limits do, as timelines on a virtual clock. Each test runs on every store.

/// Makes a test of each `async fn(Rig)` for each store.
macro_rules! on_every_store {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::behaviour::Rig;

            #[tokio::test]
            async fn memory() {
                super::$test(Rig::memory().await).await;
            }

            #[tokio::test]
            async fn redis() {
                super::$test(Rig::redis().await).await;
            }
        }
    )+};
}

mod algorithms;
mod calendar;
mod counting;
mod full_memory;
mod reserves;
mod rig;
mod slots;
mod waiting;

pub use rig::*;
