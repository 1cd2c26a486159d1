//! What operators do to clients.
