//! Questions about a session. Qwen Code answers them itself. For another agent the answers come from ACP and the log,
//! and a figure that they do not hold is `null`.

use super::abilities::Abilities;
use super::fault::{Fault, Reply};
use super::input::{Body, Flag, InSession, Query, bounded};
use super::openapi::AgentFailures;
use acpd_bridge::catalog::now_ms;
use acpd_bridge::inspect::ToolTally;
use acpd_bridge::{Error, Session};
use acpd_wire::{Json, Object};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

fn about(session: &Session) -> Object {
    Object::default().with("v", 1).with("sessionId", session.id()).with("workspaceCwd", session.cwd())
}

/// Qwen's answer, or else `otherwise`.
async fn report(
    at: &InSession,
    topic: &str,
    params: Object,
    otherwise: impl Future<Output = Result<Object, Error>>,
) -> Reply<Json> {
    let answer = match at.inspector().await?.qwen() {
        Ok(qwen) => qwen.session_status(&at.session, topic, params).await,
        Err(_) => otherwise.await.map(Json::from),
    };
    answer.map(Into::into).map_err(Fault::from)
}

/// A session's modes, models and options
#[utoipa::path(get, path = "/session/{id}/context", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn context(at: InSession) -> Reply<Json> {
    let from_acp = async {
        let mut state = Object::default();
        at.session.view().options.write_to(&mut state);
        Ok(about(&at.session).with("state", state))
    };
    report(&at, "context", Object::default(), from_acp).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct UsageQuery {
    /// Qwen Code then lists each tool, file and skill.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    detail: Flag,
}

/// How full the model's context is
#[utoipa::path(get, path = "/session/{id}/context-usage", params(UsageQuery),
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn context_usage(at: InSession, Query(query): Query<UsageQuery>) -> Reply<Json> {
    let inspector = at.inspector().await?;
    let from_log = async {
        let usage = at.session.context_usage().await?;
        if usage.is_none() && !Abilities::of(&at.bridge, &inspector).await.usage {
            return Err(Error::Unsupported("Context usage, of which it has reported none,".into()));
        }
        let text =
            usage.map_or("Not reported yet".into(), |usage| format!("{} of {} tokens used", usage.used, usage.size));
        let unknown =
            ["systemPrompt", "builtinTools", "mcpTools", "memoryFiles", "skills", "messages", "autocompactBuffer"];
        let mut breakdown: Value = unknown.into_iter().map(|part| (part, Value::Null)).collect();
        breakdown["freeSpace"] = json!(usage.map(|usage| usage.size.saturating_sub(usage.used)));
        let usage = json!({
            "modelName": at.session.view().options.model,
            "totalTokens": usage.map(|usage| usage.used),
            "contextWindowSize": usage.map(|usage| usage.size),
            "breakdown": breakdown,
            "builtinTools": [], "mcpTools": [], "memoryFiles": [], "skills": [],
            "showDetails": false,
        });
        Ok(about(&at.session).with("usage", usage).with("formattedText", text))
    };
    report(&at, "context_usage", Object::default().with("detail", query.detail.0), from_log).await
}

/// The agent's slash commands
#[utoipa::path(get, path = "/session/{id}/supported-commands", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn supported_commands(at: InSession) -> Reply<Json> {
    let from_log = async {
        Ok(about(&at.session)
            .with("availableCommands", at.session.commands().await?)
            .with("availableSkills", json!([])))
    };
    report(&at, "supported_commands", Object::default(), from_log).await
}

/// The agent's background tasks
#[utoipa::path(get, path = "/session/{id}/tasks", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn tasks(at: InSession) -> Reply<Json> {
    let unknown = async { Err(Error::Unsupported("A list of background tasks".into())) };
    report(&at, "tasks", Object::default().with("includeWorkflows", false), unknown).await
}

/// Counts of prompts, tool calls and tokens
#[utoipa::path(get, path = "/session/{id}/stats", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn stats(at: InSession) -> Reply<Json> {
    let from_log = async {
        let (view, tallies) = (at.session.view(), at.session.tool_tallies().await?);
        let total = |part: fn(&ToolTally) -> u64| tallies.values().map(part).sum::<u64>();
        let by_kind = tallies.iter().map(|(kind, tally)| {
            let counts = json!({
                "count": tally.calls,
                "success": tally.completed,
                "fail": tally.failed,
                "durationMs": tally.duration_ms,
                "decisions": {"accept": tally.allowed, "reject": tally.rejected, "modify": null, "auto_accept": null},
            });
            (kind, counts)
        });
        let tools = json!({
            "totalCalls": total(|tally| tally.calls),
            "totalSuccess": total(|tally| tally.completed),
            "totalFail": total(|tally| tally.failed),
            "totalDurationMs": total(|tally| tally.duration_ms),
            "byName": by_kind.collect::<Value>(),
        });
        Ok(about(&at.session)
            .with("sessionStartTimeMs", view.session.created_at)
            .with("durationMs", now_ms().saturating_sub(view.session.created_at))
            .with("promptCount", view.prompt_count)
            .with("models", json!({}))
            .with("tools", tools)
            .with("files", json!({"totalLinesAdded": null, "totalLinesRemoved": null})))
    };
    report(&at, "stats", Object::default(), from_log).await
}

/// Have the model sum a session up
#[utoipa::path(post, path = "/session/{id}/recap", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn recap(at: InSession) -> Reply<Json> {
    Ok(at.inspector().await?.qwen()?.recap(&at.session).await?.into())
}

#[derive(Deserialize, ToSchema)]
pub(super) struct SideQuestion {
    #[schema(min_length = 1, max_length = 4096)]
    question: String,
}

/// Ask the model a question that leaves no trace in the session
#[utoipa::path(post, path = "/session/{id}/btw", request_body = SideQuestion,
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn btw(at: InSession, Body(SideQuestion { question }): Body<SideQuestion>) -> Reply<Json> {
    let question = bounded("question", &question, 4096)?;
    Ok(at.inspector().await?.qwen()?.btw(&at.session, question).await?.into())
}
