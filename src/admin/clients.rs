//! `/api/client/*` and `/api/overrides`.

pub(super) fn router() -> axum::Router<std::sync::Arc<crate::gateway::Gateway>> {
    axum::Router::new()
}
