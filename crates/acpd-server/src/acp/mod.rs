//! ACP over Streamable HTTP and WebSocket.

use crate::App;
use axum::Router;

pub(crate) fn router(_app: &App) -> Router<App> {
    Router::new()
}
