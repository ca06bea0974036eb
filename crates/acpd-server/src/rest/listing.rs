//! What sessions there are, and how each is doing.

use super::fault::{Fault, Reply};
use super::input::{ClaimedCaller, Path, Query};
use crate::qwen::InSession;
use crate::qwen::discovery::workspace_id;
use crate::qwen::params::refuse_field;
use acpd_bridge::catalog::SessionQuery;
use acpd_bridge::export::time_text;
use acpd_bridge::permission::Question;
use acpd_bridge::{Activity, Agent, Error, Failure, OpenRequest, Summary, TitleSource, View};
use acpd_wire::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::PathBuf;
use utoipa::{IntoParams, ToSchema};

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionEntry {
    session_id: String,
    agent: String,
    #[schema(value_type = String)]
    workspace_cwd: PathBuf,
    /// For a session that only the agent knows, the time of its last use.
    #[serde(skip_serializing_if = "Option::is_none")]
    created_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<String>,
    /// `manual` or `auto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    title_source: Option<&'static str>,
    client_count: usize,
    has_active_prompt: bool,
    is_archived: bool,
    /// Only for an open session.
    #[serde(flatten)]
    #[schema(ignore)]
    live: Option<Live>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Live {
    /// `idle` or `active`.
    active_work_state: &'static str,
    is_waiting_for_permission: bool,
    is_waiting_for_user_question: bool,
    pending_interaction_count: usize,
    has_turn_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    turn_error: Option<Failure>,
    #[schema(value_type = Vec<Object>)]
    pending_interactions: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SessionStatus {
    #[serde(flatten)]
    entry: SessionEntry,
    #[serde(flatten)]
    live: Live,
}

impl From<Summary> for SessionEntry {
    fn from(summary: Summary) -> Self {
        let workspace_cwd = summary.project();
        let clients: BTreeSet<_> = summary.participants.iter().filter_map(|one| one.client_id.as_ref()).collect();
        SessionEntry {
            client_count: clients.len(),
            session_id: summary.session_id.to_string(),
            agent: summary.agent,
            workspace_cwd,
            created_at: Some(time_text(summary.created_at)),
            updated_at: Some(time_text(summary.updated_at)),
            display_name: summary.title,
            has_active_prompt: summary.pending_prompts > 0,
            is_archived: summary.archived,
            ..SessionEntry::default()
        }
    }
}

impl From<View> for SessionStatus {
    fn from(view: View) -> Self {
        let pending: Vec<_> = view.requests.iter().map(interaction).collect();
        let waits_for = |kind| pending.iter().any(|interaction| interaction["kind"] == kind);
        let live = Live {
            active_work_state: if view.session.state < Activity::Idle { "active" } else { "idle" },
            is_waiting_for_permission: waits_for("permission"),
            is_waiting_for_user_question: waits_for("user_question"),
            pending_interaction_count: pending.len(),
            has_turn_error: view.session.failure.is_some(),
            turn_error: view.session.failure.clone(),
            pending_interactions: pending,
        };
        let title_source =
            view.title_source.map(|source| if source == TitleSource::Manual { "manual" } else { "auto" });
        SessionStatus { entry: SessionEntry { title_source, ..view.session.into() }, live }
    }
}

fn interaction(request: &OpenRequest) -> Value {
    // A list holds every open request, so each gets a modest share. Its event has all of it.
    const MAX_BYTES: usize = 1024 * 1024;
    let params = acpd_wire::shrink_json(request.params.clone().into(), MAX_BYTES);
    let (fields, whole) = (params.fields(), || params.decode::<Value>().unwrap_or_default());
    let call: Value = fields.get("toolCall").unwrap_or_default();
    let options: Vec<Value> = fields.get("options").unwrap_or_default();
    let options =
        options.iter().map(|one| json!({"optionId": one["optionId"], "label": one["name"], "kind": one["kind"]}));
    let mut interaction = json!({
        "requestId": request.request_id,
        "createdAt": time_text(request.created_at),
        "options": options.collect::<Vec<_>>(),
    });
    let questions = &call["rawInput"]["questions"];
    if request.kind == Question::Elicitation {
        (interaction["kind"], interaction["questions"]) = (json!("user_question"), json!([]));
        interaction["elicitation"] = whole();
    } else if let Some(questions) = questions.as_array() {
        let keyed = questions.iter().enumerate().map(|(key, question)| {
            let mut question = question.as_object().cloned().unwrap_or_default();
            question.insert("answerKey".into(), json!(key.to_string()));
            question
        });
        (interaction["kind"], interaction["questions"]) = (json!("user_question"), keyed.collect());
    } else {
        let names = [
            ("type", "kind"),
            ("title", "title"),
            ("content", "content"),
            ("locations", "locations"),
            ("input", "rawInput"),
        ];
        let action = names.into_iter().filter_map(|(ours, acp)| Some((ours, call.get(acp)?.clone())));
        (interaction["kind"], interaction["action"]) = (json!("permission"), action.collect());
    }
    interaction
}

/// How an open session is doing
#[utoipa::path(get, path = "/session/{id}/status", responses((status = 200, body = SessionStatus)))]
pub(super) async fn status(at: InSession) -> Reply<SessionStatus> {
    Ok(SessionStatus::from(at.session.view()).into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct ListQuery {
    /// By default 20, and at most 100.
    size: Option<i64>,
    cursor: Option<String>,
    #[param(inline)]
    archive_state: Option<ArchiveState>,
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ArchiveState {
    Active,
    Archived,
}

/// Filters by what acpd does not record.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OtherFilters {
    group: Option<String>,
    parent_session_id: Option<String>,
    source_type: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionList {
    sessions: Vec<SessionEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// The agent failed to list the sessions that only it knows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    truncated: bool,
}

/// List the sessions of a directory
///
/// `workspace` is a path, percent-encoded as one segment, or the id of a workspace. The latest come first, and those
/// that only the agent knows come last.
#[utoipa::path(get, path = "/workspace/{workspace}/sessions", params(ListQuery),
    responses((status = 200, body = SessionList), (status = 501)))]
pub(super) async fn list_sessions(
    claimed: ClaimedCaller,
    Path(workspace): Path<String>,
    Query(query): Query<ListQuery>,
    Query(other): Query<OtherFilters>,
) -> Reply<SessionList> {
    refuse_field("group", other.group.filter(|group| group != "all"))?;
    refuse_field("parentSessionId", other.parent_session_id)?;
    refuse_field("sourceType", other.source_type)?;
    let (bridge, caller) = (&claimed.bridge, claimed.anonymous());
    let by_id = bridge.workspaces().into_iter().find(|root| workspace_id(root) == workspace);
    let agent = bridge.agent(&caller, None)?.in_dir(Some(by_id.unwrap_or_else(|| workspace.into()))).await?;
    let query = SessionQuery {
        cwd: Some(agent.cwd().into()),
        cursor: query.cursor.filter(|cursor| !cursor.is_empty()),
        archived: Some(query.archive_state == Some(ArchiveState::Archived)),
        limit: query.size.unwrap_or(20).clamp(1, 100) as usize,
        ..SessionQuery::default()
    };
    let (page, truncated) = agent.list_across_agents(query).await.map_err(|error| match error {
        Error::Invalid(_) => Fault::invalid("invalid_cursor", "`cursor` is not one that this listing gave"),
        other => other.into(),
    })?;
    let live = bridge.live_sessions(&caller);
    let stored = page.sessions.into_iter().map(|summary| {
        let open = live.iter().find(|session| *session.id() == summary.session_id && summary.state != Activity::Closed);
        match open.map(|session| SessionStatus::from(session.view())) {
            Some(status) => SessionEntry { live: Some(status.live), ..status.entry },
            None => summary.into(),
        }
    });
    let sessions = stored.chain(page.importable.iter().map(|session| importable(&agent, session))).collect();
    Ok(SessionList { sessions, next_cursor: page.next_cursor, truncated }.into())
}

fn importable(agent: &Agent, session: &Object) -> SessionEntry {
    SessionEntry {
        session_id: session.string("sessionId").unwrap_or_default(),
        agent: agent.name().into(),
        workspace_cwd: agent.cwd().into(),
        created_at: session.child("_meta").string("createdAt").or_else(|| session.string("updatedAt")),
        updated_at: session.string("updatedAt"),
        display_name: session.string("title"),
        ..SessionEntry::default()
    }
}
