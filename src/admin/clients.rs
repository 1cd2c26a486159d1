//! `/api/client/*` and `/api/overrides`.
