//! Whether the daemon is well, and what it can do.

use super::qwen_code::QwenCode;
use crate::Options;
use acpd_bridge::catalog::now_ms;
use acpd_bridge::export::time_text;
use acpd_bridge::inspect::{Abilities, Inspector};
use acpd_bridge::{Activity, Bridge, Caller, Policy, Session};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use utoipa::ToSchema;

/// These tags hold for any agent.
const FEATURES: &str = "health capabilities client_identity client_heartbeat typed_event_schema slow_client_warning \
    non_blocking_prompt session_create session_scope_override session_id_override session_load session_resume \
    unstable_session_resume session_list session_close session_metadata session_status session_prompt session_cancel \
    session_events session_context session_supported_commands session_stats session_transcript \
    session_transcript_pagination session_export permission_vote session_permission_vote permission_mediation \
    workspace_providers workspace_env workspace_preflight workspace_acp_preheat workspace_acp_status \
    workspace_file_read workspace_file_bytes workspace_file_read_cursor session_mid_turn_message_mutation \
    session_mid_turn_message_query";

/// These tags need Qwen Code's own methods.
const QWEN_FEATURES: &str = "session_tasks session_recap session_btw workspace_mcp workspace_skills \
    workspace_agent_generate workspace_generation workspace_mcp_restart workspace_mcp_manage \
    mcp_server_runtime_mutation mcp_guardrails mcp_guardrail_events mcp_workspace_pool mcp_pool_restart";

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
    #[serde(flatten)]
    #[schema(ignore)]
    deep: Option<Value>,
}

/// Also counts sessions, prompts and clients for `counts_for`, if that names a caller.
pub fn health(bridge: &Bridge, counts_for: Option<&Caller>) -> Health {
    Health { status: "ok", deep: counts_for.map(|caller| counts(bridge, caller)) }
}

fn counts(bridge: &Bridge, caller: &Caller) -> Value {
    let (stats, summaries) =
        (bridge.stats(), Vec::from_iter(bridge.live_sessions(caller).iter().map(Session::summary)));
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
#[schema(as = Capabilities)]
pub struct DaemonCapabilities {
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
pub struct Workspace {
    id: String,
    #[schema(value_type = String)]
    cwd: PathBuf,
    primary: bool,
    trusted: bool,
    removable: bool,
}

pub fn workspace_id(root: &Path) -> String {
    format!("{:.16x}", Sha256::digest(root.as_os_str().as_encoded_bytes()))
}

pub fn workspaces(bridge: &Bridge) -> Vec<Workspace> {
    let entry = |(place, cwd): (usize, PathBuf)| Workspace {
        id: workspace_id(&cwd),
        cwd,
        primary: place == 0,
        trusted: true,
        removable: place > 0,
    };
    bridge.workspaces().into_iter().enumerate().map(entry).collect()
}

pub async fn capabilities(inspector: &Inspector, options: &Options) -> DaemonCapabilities {
    let (bridge, qwen) = (inspector.bridge(), QwenCode::of(inspector).ok());
    let settings = bridge.settings();
    let can = match qwen {
        Some(_) => Abilities { models: true, modes: true, usage: true },
        None => inspector.abilities().await,
    };
    let optional = [
        (FEATURES, true),
        (QWEN_FEATURES, qwen.is_some()),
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
    DaemonCapabilities {
        v: 1,
        protocol_versions: json!({"current": "v1", "supported": ["v1"]}),
        acpd_version: env!("CARGO_PKG_VERSION"),
        qwen_code_version: qwen.and_then(QwenCode::version),
        mode: "http-bridge",
        features: optional.iter().filter(|(_, on)| *on).flat_map(|(tags, _)| tags.split_whitespace()).collect(),
        model_services: Vec::new(),
        agents: bridge.agents().iter().map(|agent| agent.name.clone()).collect(),
        workspace_cwd: inspector.agent().cwd().into(),
        transports: vec!["rest"],
        policy: Policies { permission: settings.policy },
        limits: Limits {
            max_sessions_per_workspace: limit(settings.max_sessions),
            max_total_sessions: limit(settings.max_sessions),
            max_pending_prompts_per_session: limit(settings.max_pending_prompts),
            session_restore_timeout_ms: settings.restore_timeout.as_millis() as u64,
        },
        workspaces: workspaces(bridge),
    }
}
