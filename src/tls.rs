//! Loading certificates and keys.
