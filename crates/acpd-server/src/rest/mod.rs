//! The REST and SSE dialect of `qwen serve`. Each `_qwen/*` method in [`extension`] calls the handler of its route.

mod controls;
mod discovery;
mod envelope;
mod events;
pub(crate) mod extension;
mod fault;
mod files;
mod history;
mod input;
mod listing;
mod openapi;
mod prompts;
mod sessions;

use crate::App;
use axum::Router;
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(discovery::health))
        .routes(routes!(discovery::capabilities))
        .routes(routes!(sessions::create))
        .routes(routes!(sessions::load))
        .routes(routes!(sessions::resume))
        .routes(routes!(sessions::heartbeat))
        .routes(routes!(sessions::detach))
        .routes(routes!(sessions::close))
        .routes(routes!(events::subscribe))
        .routes(routes!(prompts::prompt))
        .routes(routes!(prompts::cancel))
        .routes(routes!(prompts::pending_prompts))
        .routes(routes!(prompts::remove_prompt))
        .routes(routes!(prompts::vote))
        .routes(routes!(prompts::vote_anywhere))
        .routes(routes!(controls::model))
        .routes(routes!(controls::approval_mode))
        .routes(routes!(controls::metadata))
        .routes(routes!(controls::shell))
        .routes(routes!(listing::status))
        .routes(routes!(listing::list_sessions))
        .routes(routes!(history::transcript))
        .routes(routes!(files::read_file))
        .routes(routes!(files::read_bytes))
        .routes(routes!(files::stat))
        .routes(routes!(files::list_directory))
        .routes(routes!(files::glob))
}

pub(crate) fn router(_app: &App) -> Router<App> {
    // Made anew for each request, so that it takes no memory in a daemon that is never asked for it.
    let document = async || format!("{:#}\n", openapi::complete(routes().get_openapi()));
    let document = async move || ([("content-type", "application/json")], document().await);
    Router::from(routes()).route("/openapi.json", get(document))
}

/// RFC 3339, in UTC with milliseconds.
fn time_text(ms: u64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(ms as i64).unwrap_or_default())
}
