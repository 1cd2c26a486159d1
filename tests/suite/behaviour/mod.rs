//! What limits do, as timelines on a virtual clock. Each test runs on every store.

/// Makes a test of each `async fn(Rig)` for each store.
macro_rules! on_every_store {
    ($($test:ident),+ $(,)?) => {
    /// For the stores that take seconds to set up.
    pub(super) async fn one_after_another(rig: &impl AsyncFn(&str) -> Rig) {
        $(Box::pin($test(rig(stringify!($test)).await)).await;)+
    }
    $(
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
mod clock_steps;
mod count_added;
mod counting;
mod full_memory;
mod reserves;
mod rig;
mod slots;
mod topologies;
mod waiting;

pub use rig::*;
