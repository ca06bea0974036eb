//! The routes that make, join and leave a session.

use super::fault::{Fault, Reply, Result};
use super::history::{history_reply, page_limit};
use super::input::{Body, ClaimedCaller, Path};
use super::openapi::AgentFailures;
use super::prompts::idempotency_key;
use super::replay::{RecentHistory, Replay};
use crate::qwen::InSession;
use crate::qwen::controls::{self, Heartbeat};
use crate::qwen::params::refuse_field;
use crate::{App, Scope};
use acpd_bridge::export::time_text;
use acpd_bridge::transcript::Reading;
use acpd_bridge::{Choice, Error, Opened, Setup};
use acpd_wire::Object;
use acpd_wire::changes::{Worktree, WorktreeRequest};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CreateRequest {
    /// An absolute path under a workspace; by default the first workspace.
    #[schema(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    /// By default the first agent.
    agent: Option<String>,
    /// `single` joins the directory's default session, and `thread` always makes one.
    #[schema(value_type = Option<String>, pattern = "^(single|thread)$")]
    session_scope: Option<Scope>,
    /// Makes a new session with this id.
    #[schema(format = "uuid")]
    session_id: Option<String>,
    model_service_id: Option<String>,
    approval_mode: Option<String>,
    #[serde(rename = "_meta")]
    #[schema(value_type = Option<Object>)]
    meta: Option<Object>,
    /// Makes a new session in a worktree of its own.
    worktree: Option<WantedWorktree>,
    #[schema(ignore, value_type = Option<Object>)]
    branch: Option<IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
struct WantedWorktree {
    /// Its branch is `worktree-` and this.
    #[schema(pattern = "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]
    slug: Option<String>,
}

impl WantedWorktree {
    fn request(self) -> Result<WorktreeRequest> {
        let is_plain = |slug: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
            (1..=64).contains(&slug.len()) && !slug.starts_with(['.', '-']) && slug.bytes().all(is_allowed)
        };
        match self.slug.as_deref().is_none_or(is_plain) {
            true => Ok(WorktreeRequest { branch: self.slug.map(|slug| format!("{BRANCH_PREFIX}{slug}")) }),
            false => {
                Err(Fault::invalid("worktree_invalid_slug", "A slug has 1 to 64 letters, digits and characters of _.-"))
            }
        }
    }
}

const BRANCH_PREFIX: &str = "worktree-";

#[derive(Serialize, ToSchema)]
struct SessionWorktree {
    slug: String,
    path: String,
    branch: String,
}

impl From<Worktree> for SessionWorktree {
    fn from(Worktree { path, branch, .. }: Worktree) -> Self {
        let slug = branch.strip_prefix(BRANCH_PREFIX).or(branch.rsplit('/').next()).unwrap_or_default().into();
        SessionWorktree { slug, path: path.to_string_lossy().into(), branch }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attached {
    session_id: String,
    #[schema(value_type = String)]
    workspace_cwd: PathBuf,
    /// The session was in use already.
    attached: bool,
    /// For the header `X-Qwen-Client-Id`.
    client_id: String,
    created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_active_prompt: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_applied: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree: Option<SessionWorktree>,
    /// Its directory in that worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    current_cwd: Option<String>,
}

fn setup(claimed: &ClaimedCaller, cwd: Option<PathBuf>, agent: Option<String>, mode: Option<String>) -> Result<Setup> {
    match cwd.as_ref().is_some_and(|cwd| cwd.is_relative()) {
        true => Err(Fault::bad_field("cwd", "expected an absolute path")),
        false => Ok(Setup { cwd, agent, mode, attach: Some(claimed.claim.clone()), ..Setup::default() }),
    }
}

/// Goes on under the client id that the set-up asked for.
fn attached(claimed: ClaimedCaller, opened: &Opened) -> (InSession, Attached) {
    let session = opened.session.clone();
    let client_id = opened.client.clone().unwrap_or_default();
    let at = InSession { bridge: claimed.bridge, caller: claimed.claim.with_client(Some(client_id.clone())), session };
    let summary = at.session.summary();
    let attached = Attached {
        session_id: summary.session_id.to_string(),
        workspace_cwd: summary.project(),
        current_cwd: summary.worktree.is_some().then(|| summary.cwd.to_string_lossy().into()),
        worktree: summary.worktree.map(Into::into),
        attached: opened.joined,
        client_id: client_id.to_string(),
        created_at: time_text(summary.created_at),
        has_active_prompt: Some(summary.pending_prompts > 0),
        model_applied: None,
    };
    (at, attached)
}

/// Make a session, or join the default one
#[utoipa::path(post, path = "/session", request_body = Option<CreateRequest>,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat gives the first session")),
    responses((status = 200, body = Attached), (status = 409), AgentFailures))]
pub(super) async fn create(
    State(app): State<App>,
    claimed: ClaimedCaller,
    headers: HeaderMap,
    Body(request): Body<CreateRequest>,
) -> Reply<Attached> {
    refuse_field("branch", request.branch)?;
    let id = request.session_id.map(|id| id.parse::<uuid::fmt::Hyphenated>().map(|id| id.to_string()));
    let id = id.transpose().map_err(|_| Fault::bad_field("sessionId", "expected a UUID"))?;
    let setup = Setup {
        key: idempotency_key(&headers, request.meta.as_ref()),
        id,
        worktree: request.worktree.map(WantedWorktree::request).transpose()?,
        ..setup(&claimed, request.cwd, request.agent, request.approval_mode)?
    };
    let (bridge, caller) = (claimed.bridge.clone(), claimed.anonymous());
    let opened = match request.session_scope.unwrap_or(app.options.session_scope) {
        Scope::Single if setup.id.is_none() && setup.worktree.is_none() => bridge.default_session(&caller, setup).await,
        _ => bridge.create(&caller, setup).await,
    };
    let opened = match opened {
        Err(Error::SessionExists(id)) => {
            let live = bridge.session(&caller, &id).await;
            let fault = Fault::from(Error::SessionExists(id));
            return Err(match live {
                Ok(live) => fault.with("conflict", "live").with("liveWorkspaceCwd", live.cwd()),
                Err(_) => fault.with("conflict", "persisted"),
            });
        }
        Err(error @ Error::NoRepository(_)) => return Err(Fault::invalid("worktree_not_git_repo", error.to_string())),
        opened => opened?,
    };
    let (at, mut attached) = attached(claimed, &opened);
    if let Some(model) = request.model_service_id {
        attached.model_applied = Some(at.session.choose(&at.caller, Choice::Model(model)).await.is_ok());
    }
    attached.has_active_prompt.take_if(|_| !opened.joined);
    Ok(attached.into())
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RestoreRequest {
    /// Where to look for a session that only the agent knows.
    #[schema(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    agent: Option<String>,
    approval_mode: Option<String>,
    /// For load: at most this many entries of history.
    #[schema(minimum = 1, maximum = 500)]
    history_page_size: Option<usize>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Restored {
    #[serde(flatten)]
    attached: Attached,
    /// `modes`, `models` and `configOptions`, as in ACP.
    #[schema(value_type = Object)]
    state: Object,
    /// The cursor to subscribe from.
    last_event_id: u64,
    event_epoch: String,
}

#[derive(Serialize, ToSchema)]
#[allow(dead_code, reason = "it describes a response that is sent in two parts")]
pub(super) struct Loaded {
    #[serde(flatten)]
    restored: Restored,
    #[serde(flatten)]
    replay: Replay,
}

async fn restore(claimed: ClaimedCaller, id: &str, request: RestoreRequest) -> Result<(InSession, Restored)> {
    let setup = setup(&claimed, request.cwd, request.agent, request.approval_mode)?;
    // A confined caller opens its session wherever that is, and learns nothing of the workspaces.
    if let Some(cwd) = setup.cwd.as_ref().filter(|_| !claimed.claim.is_confined()) {
        claimed.bridge.resolve_dir(cwd).await?;
    }
    let opened = claimed.bridge.open(&claimed.anonymous(), id, setup).await?;
    let (at, attached) = attached(claimed, &opened);
    let mut state = Object::default();
    at.session.view().options.write_to(&mut state);
    let restored =
        Restored { attached, state, last_event_id: at.session.last_event_id(), event_epoch: at.session.epoch() };
    Ok((at, restored))
}

/// Join a session by id, with its history
#[utoipa::path(post, path = "/session/{id}/load", request_body = Option<RestoreRequest>,
    responses((status = 200, body = Loaded), AgentFailures))]
pub(super) async fn load(
    claimed: ClaimedCaller,
    Path(id): Path<String>,
    Body(request): Body<RestoreRequest>,
) -> Result<Response> {
    let limit = request.history_page_size.map(|size| page_limit("historyPageSize", size)).transpose()?;
    let (at, restored) = restore(claimed, &id, request).await?;
    let (transcript, view, until) = (at.session.transcript(), at.session.view(), restored.last_event_id);
    let make = move |reading: &Reading| Ok(RecentHistory::of(reading, view.clone(), until, limit)?.replay());
    history_reply(&transcript, format!("load {until} {limit:?}"), &restored, make).await
}

/// Join a session by id
#[utoipa::path(post, path = "/session/{id}/resume", request_body = Option<RestoreRequest>,
    responses((status = 200, body = Restored), AgentFailures))]
pub(super) async fn resume(
    claimed: ClaimedCaller,
    Path(id): Path<String>,
    Body(request): Body<RestoreRequest>,
) -> Reply<Restored> {
    Ok(restore(claimed, &id, request).await?.1.into())
}

/// Keep a session awake
#[utoipa::path(post, path = "/session/{id}/heartbeat", responses((status = 200, body = Heartbeat)))]
pub(super) async fn heartbeat(at: InSession) -> Reply<Heartbeat> {
    Ok(controls::heartbeat(&at).into())
}

/// Give up a client id
#[utoipa::path(post, path = "/session/{id}/detach", responses((status = 204)))]
pub(super) async fn detach(claimed: ClaimedCaller, Path(id): Path<String>) -> Result<StatusCode> {
    let session = claimed.bridge.session(&claimed.anonymous(), &id).await?;
    let at = claimed.lenient(session);
    at.session.detach_client(&at.caller)?;
    Ok(StatusCode::NO_CONTENT)
}

/// Close a session for everyone
///
/// Its history stays, and load or resume opens it again.
#[utoipa::path(delete, path = "/session/{id}", responses((status = 204)))]
pub(super) async fn close(at: InSession) -> Result<StatusCode> {
    at.session.close(&at.caller)?;
    Ok(StatusCode::NO_CONTENT)
}
