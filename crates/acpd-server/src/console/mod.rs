//! The web console's static files.

use crate::App;
use axum::Router;

pub(crate) fn router(_app: &App) -> Router<App> {
    Router::new()
}
