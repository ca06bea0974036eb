//! The routes that say whether the daemon is well, and what it can do.

use super::fault::Reply;
use super::input::{InWorkspace, Query};
use crate::App;
use crate::access::{Grant, Problem};
use crate::qwen::discovery::{self, DaemonCapabilities, Health};
use crate::qwen::params::Flag;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct HealthQuery {
    /// Also count sessions, prompts and clients.
    #[param(value_type = Option<bool>)]
    deep: Option<Flag>,
}

/// Whether the daemon is up
///
/// Needs no token unless `deep` is asked for, or the daemon has `--require-auth`.
#[utoipa::path(get, path = "/health", params(HealthQuery), security((), ("token" = [])),
    responses((status = 200, body = Health)))]
pub(super) async fn health(
    State(app): State<App>,
    grant: Result<Grant, Problem>,
    Query(query): Query<HealthQuery>,
) -> Reply<Health> {
    let counts_for = query.deep.is_some_and(|deep| deep.0).then_some(grant).transpose()?.map(|grant| grant.caller);
    Ok(discovery::health(&app.bridge, counts_for.as_ref()).into())
}

/// What the daemon and its default agent can do
#[utoipa::path(get, path = "/capabilities", responses((status = 200, body = DaemonCapabilities)))]
pub(super) async fn capabilities(
    State(app): State<App>,
    InWorkspace(inspector): InWorkspace,
) -> Reply<DaemonCapabilities> {
    Ok(discovery::capabilities(&inspector, &app.options).await.into())
}
