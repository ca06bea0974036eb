//! The REST and SSE dialect of `qwen serve`.

use crate::App;
use axum::Router;

pub(crate) fn router(_app: &App) -> Router<App> {
    Router::new()
}
