//! The engine and the current snapshot.
