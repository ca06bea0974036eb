//! Questions about a session. Qwen Code answers them itself. For another agent the answers come from ACP and the log,
//! and a figure that they do not hold is `null`.

use super::params::{Flag, bounded};
use super::qwen_code::QwenCode;
use super::{InSession, Result};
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

/// Asks Qwen Code about `topic`. For another agent, or a session that the caller may not wake, it awaits `otherwise`.
async fn report(
    at: &InSession,
    topic: &str,
    params: Object,
    otherwise: impl Future<Output = acpd_bridge::Result<Object>>,
) -> Result<Json> {
    let answer = match QwenCode::of(&at.inspector()?) {
        Ok(qwen) if at.caller.may(acpd_bridge::Action::Prompt) || at.session.summary().state.is_awake() => {
            qwen.session_status(&at.session, topic, params).await
        }
        _ => otherwise.await.map(Json::from),
    };
    Ok(answer?)
}

pub async fn context(at: &InSession) -> Result<Json> {
    let from_acp = async {
        let mut state = Object::default();
        at.session.view().options.write_to(&mut state);
        Ok(about(&at.session).with("state", state))
    };
    report(at, "context", Object::default(), from_acp).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// Qwen Code then lists each tool, file and skill.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    detail: Flag,
}

pub async fn context_usage(at: &InSession, query: UsageQuery) -> Result<Json> {
    let inspector = at.inspector()?;
    let from_log = async {
        let usage = at.session.context_usage().await?;
        if usage.is_none() && !inspector.abilities().await.usage {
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
    report(at, "context_usage", Object::default().with("detail", query.detail.0), from_log).await
}

pub async fn supported_commands(at: &InSession) -> Result<Json> {
    let from_log = async {
        Ok(about(&at.session)
            .with("availableCommands", at.session.commands().await?)
            .with("availableSkills", json!([])))
    };
    report(at, "supported_commands", Object::default(), from_log).await
}

pub async fn tasks(at: &InSession) -> Result<Json> {
    let unknown = async { Err(Error::Unsupported("A list of background tasks".into())) };
    report(at, "tasks", Object::default().with("includeWorkflows", false), unknown).await
}

pub async fn stats(at: &InSession) -> Result<Json> {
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
    report(at, "stats", Object::default(), from_log).await
}

pub async fn recap(at: &InSession) -> Result<Json> {
    Ok(QwenCode::of(&at.inspector()?)?.ask_model(&at.session, "recap", Object::default()).await?)
}

#[derive(Deserialize, ToSchema)]
pub struct SideQuestion {
    #[schema(min_length = 1, max_length = 4096)]
    question: String,
}

/// Asks the model a question that leaves no trace in the session.
pub async fn btw(at: &InSession, SideQuestion { question }: SideQuestion) -> Result<Json> {
    let params = Object::default().with("question", bounded("question", &question, 4096)?);
    Ok(QwenCode::of(&at.inspector()?)?.ask_model(&at.session, "btw", params).await?)
}
