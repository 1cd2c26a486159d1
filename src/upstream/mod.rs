//! The upstream module.
