//! Where usage is kept: this process's memory, or Redis. Knows no HTTP.

mod settings;

pub use settings::{Address, Password, RedisSettings, StoreSettings};
