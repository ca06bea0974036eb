//! The REST and SSE dialect of `qwen serve`. What `/acp` offers too is done in [`crate::qwen`].

mod controls;
mod discovery;
mod envelope;
mod events;
mod fault;
mod files;
mod git;
mod history;
mod input;
mod listing;
mod mcp;
mod openapi;
mod prompts;
mod replay;
mod reports;
mod sessions;
mod steering;
mod workspace;

use crate::App;
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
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
        .routes(routes!(steering::send))
        .routes(routes!(steering::list))
        .routes(routes!(steering::remove))
        .routes(routes!(prompts::vote))
        .routes(routes!(prompts::vote_anywhere))
        .routes(routes!(controls::model))
        .routes(routes!(controls::approval_mode))
        .routes(routes!(controls::metadata))
        .routes(routes!(controls::shell))
        .routes(routes!(listing::status))
        .routes(routes!(listing::list_sessions))
        .routes(routes!(history::transcript))
        .routes(routes!(history::export))
        .routes(routes!(reports::context))
        .routes(routes!(reports::context_usage))
        .routes(routes!(reports::supported_commands))
        .routes(routes!(reports::tasks))
        .routes(routes!(reports::stats))
        .routes(routes!(reports::recap))
        .routes(routes!(reports::btw))
        .routes(routes!(workspace::skills))
        .routes(routes!(workspace::tools))
        .routes(routes!(workspace::providers))
        .routes(routes!(workspace::env))
        .routes(routes!(workspace::preflight))
        .routes(routes!(workspace::channel))
        .routes(routes!(workspace::preheat))
        .routes(routes!(workspace::toggle_tool))
        .routes(routes!(workspace::generate_agent))
        .routes(routes!(workspace::generate_text))
        .routes(routes!(mcp::servers))
        .routes(routes!(mcp::server_tools))
        .routes(routes!(mcp::restart_server))
        .routes(routes!(mcp::manage_server))
        .routes(routes!(mcp::add_server))
        .routes(routes!(mcp::remove_server))
        .routes(routes!(files::read_file))
        .routes(routes!(files::read_bytes))
        .routes(routes!(files::stat))
        .routes(routes!(files::list_directory))
        .routes(routes!(files::glob))
        .routes(routes!(git::git_status))
        .routes(routes!(git::git_diff))
        .routes(routes!(git::git_hunks))
        .routes(routes!(git::git_log))
        .routes(routes!(git::git_commit))
        .routes(routes!(git::git_branches))
}

pub(crate) fn router(app: &App) -> Router<App> {
    Router::from(routes())
        .route("/openapi.json", get(document))
        .route_layer(axum::middleware::map_response_with_state(app.clone(), finish))
}

/// Makes the document anew for each request, so that it takes no memory in a daemon that is never asked for it.
async fn document() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], format!("{:#}\n", openapi::complete(routes().get_openapi())))
}

/// Keeps a response out of caches, and under the readers' budget.
async fn finish(app: State<App>, mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    crate::bodies::under_budget(app, response).await
}
