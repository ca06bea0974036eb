//! Whether the daemon is well, and what it can do.

use super::abilities::Abilities;
use super::fault::{Reply, Result};
use super::input::{Flag, InWorkspace, Query};
use crate::App;
use crate::access::{Grant, Problem};
use acpd_bridge::catalog::now_ms;
use acpd_bridge::export::time_text;
use acpd_bridge::{Activity, Bridge, Policy, Session};
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use utoipa::{IntoParams, ToSchema};

/// What the bridge does for any agent.
const FEATURES: &str = "health capabilities client_identity client_heartbeat typed_event_schema slow_client_warning \
    non_blocking_prompt session_create session_scope_override session_id_override session_load session_resume \
    unstable_session_resume session_list session_close session_metadata session_status session_prompt session_cancel \
    session_events session_context session_supported_commands session_stats session_transcript \
    session_transcript_pagination session_export permission_vote session_permission_vote permission_mediation \
    workspace_providers workspace_env workspace_preflight workspace_acp_preheat workspace_acp_status \
    workspace_file_read workspace_file_bytes workspace_file_read_cursor";

/// What takes Qwen Code's own methods.
const QWEN_FEATURES: &str = "session_tasks session_recap session_btw workspace_mcp workspace_skills \
    workspace_agent_generate workspace_generation workspace_mcp_restart workspace_mcp_manage \
    mcp_server_runtime_mutation mcp_guardrails mcp_guardrail_events mcp_workspace_pool mcp_pool_restart";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct HealthQuery {
    /// Also count sessions, prompts and clients.
    #[param(value_type = Option<bool>)]
    deep: Option<Flag>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    status: &'static str,
    #[serde(flatten)]
    #[schema(ignore)]
    deep: Option<Value>,
}

/// Whether the daemon is up
///
/// Needs no token unless `deep` is asked for, or the daemon has `--require-auth`.
#[utoipa::path(get, path = "/health", params(HealthQuery), security((), ("token" = [])),
    responses((status = 200, body = Health)))]
pub(super) async fn health(
    State(app): State<App>,
    grant: std::result::Result<Grant, Problem>,
    Query(query): Query<HealthQuery>,
) -> Reply<Health> {
    let deep = query
        .deep
        .is_some_and(|deep| deep.0)
        .then(|| grant.map(|grant| load_of(&app.bridge, &grant.caller)))
        .transpose()?;
    Ok(Health { status: "ok", deep }.into())
}

fn load_of(bridge: &Bridge, caller: &acpd_bridge::Caller) -> Value {
    let (stats, summaries) =
        (bridge.stats(), bridge.live_sessions(caller).iter().map(Session::summary).collect::<Vec<_>>());
    let last_activity = summaries.iter().map(|summary| summary.updated_at).max();
    json!({
        "workspaceCount": bridge.workspaces().len(),
        "sessions": summaries.iter().filter(|summary| summary.state.is_awake()).count(),
        "pendingPermissions": stats.open_requests,
        "activePrompts": summaries.iter().filter(|summary| summary.pending_prompts > 0).count(),
        "activeWork": summaries.iter().any(|summary| summary.state < Activity::Idle),
        "connectedClients": stats.readers,
        "channelAlive": stats.agent_processes > 0,
        "lastActivityAt": last_activity.map(time_text),
        "idleSinceMs": last_activity.map(|at| now_ms().saturating_sub(at)),
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capabilities {
    v: u8,
    #[schema(value_type = Object)]
    protocol_versions: Value,
    acpd_version: &'static str,
    /// Once Qwen Code has started as the default agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    qwen_code_version: Option<String>,
    mode: &'static str,
    features: Vec<&'static str>,
    model_services: Vec<String>,
    /// The default one first.
    agents: Vec<String>,
    #[schema(value_type = String)]
    workspace_cwd: PathBuf,
    transports: Vec<&'static str>,
    policy: Policies,
    limits: Limits,
    workspaces: Vec<Workspace>,
}

#[derive(Serialize, ToSchema)]
struct Policies {
    #[schema(value_type = String)]
    permission: Policy,
}

/// `null` is no limit.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Limits {
    max_sessions_per_workspace: Option<usize>,
    max_total_sessions: Option<usize>,
    max_pending_prompts_per_session: Option<usize>,
    session_restore_timeout_ms: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Workspace {
    id: String,
    #[schema(value_type = String)]
    cwd: PathBuf,
    primary: bool,
    trusted: bool,
    removable: bool,
}

pub(super) fn workspace_id(root: &Path) -> String {
    format!("{:.16x}", Sha256::digest(root.as_os_str().as_encoded_bytes()))
}

pub(super) fn workspaces(bridge: &Bridge) -> Vec<Workspace> {
    let entry = |(place, cwd): (usize, PathBuf)| Workspace {
        id: workspace_id(&cwd),
        cwd,
        primary: place == 0,
        trusted: true,
        removable: place > 0,
    };
    bridge.workspaces().into_iter().enumerate().map(entry).collect()
}

/// What the daemon and its default agent can do
#[utoipa::path(get, path = "/capabilities", responses((status = 200, body = Capabilities)))]
pub(super) async fn capabilities(
    State(app): State<App>,
    InWorkspace(inspector): InWorkspace,
) -> Result<axum::Json<Capabilities>> {
    let (settings, options) = (app.bridge.settings(), &app.options);
    let is_qwen = inspector.qwen().is_ok();
    let can = match is_qwen {
        true => Abilities { models: true, modes: true, usage: true },
        false => Abilities::of(&app.bridge, &inspector).await,
    };
    let optional = [
        (FEATURES, true),
        (QWEN_FEATURES, is_qwen),
        ("session_set_model", can.models),
        ("session_approval_mode_control", can.modes),
        ("session_context_usage", can.usage),
        ("workspace_tool_toggle", inspector.can_persist()),
        ("acp_http", options.acp_http),
        ("session_shell_command", settings.session_shell),
        ("require_auth", options.require_auth),
        ("allow_origin", !options.allow_origins.is_empty()),
        ("prompt_absolute_deadline", settings.prompt_deadline.is_some()),
    ];
    let limit = |limit: usize| (limit > 0).then_some(limit);
    let capabilities = Capabilities {
        v: 1,
        protocol_versions: json!({"current": "v1", "supported": ["v1"]}),
        acpd_version: env!("CARGO_PKG_VERSION"),
        qwen_code_version: inspector.qwen().ok().and_then(|qwen| qwen.version()),
        mode: "http-bridge",
        features: optional.iter().filter(|(_, on)| *on).flat_map(|(tags, _)| tags.split_whitespace()).collect(),
        model_services: Vec::new(),
        agents: app.bridge.agents().iter().map(|agent| agent.name.clone()).collect(),
        workspace_cwd: inspector.agent().cwd().into(),
        transports: vec!["rest"],
        policy: Policies { permission: settings.policy },
        limits: Limits {
            max_sessions_per_workspace: limit(settings.max_sessions),
            max_total_sessions: limit(settings.max_sessions),
            max_pending_prompts_per_session: limit(settings.max_pending_prompts),
            session_restore_timeout_ms: settings.restore_timeout.as_millis() as u64,
        },
        workspaces: workspaces(&app.bridge),
    };
    Ok(capabilities.into())
}
