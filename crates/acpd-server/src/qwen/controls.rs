//! A session's model, mode and title, its heartbeat and its shell.

use super::params::refuse_field;
use super::{Error, InSession, Result};
use acpd_bridge::{Choice, Error as BridgeError};
use acpd_wire::{ClientId, Json, RpcError, SessionId};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Reports an agent that lacks the method as one that does not support `what`.
fn lacking(what: &str, error: BridgeError) -> BridgeError {
    match error {
        BridgeError::Agent(error) if error.code == RpcError::METHOD_NOT_FOUND => BridgeError::Unsupported(what.into()),
        other => other,
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    #[schema(min_length = 1)]
    model_id: String,
}

/// Gives the agent's result.
pub async fn set_model(at: &InSession, ModelRequest { model_id }: ModelRequest) -> Result<Json> {
    if model_id.is_empty() {
        return Err(Error::bad_field("modelId", "it is empty"));
    }
    let chosen = at.session.choose(&at.caller, Choice::Model(model_id)).await;
    let result = chosen.map_err(|error| lacking("A choice of model", error))?;
    Ok(if result.is_null() { Json::empty() } else { result })
}

#[derive(Deserialize, ToSchema)]
pub struct ModeRequest {
    /// One of the agent's modes.
    #[schema(examples("plan"))]
    mode: String,
    /// Also write it to the agent's settings for this directory.
    #[serde(default)]
    persist: bool,
    #[serde(default, rename = "planMode")]
    #[schema(ignore)]
    plan_mode: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ModeChanged)]
pub struct ModeResult {
    #[schema(value_type = String)]
    session_id: SessionId,
    mode: String,
    previous: Option<String>,
    persisted: bool,
}

pub async fn set_mode(at: &InSession, ModeRequest { mode, persist, plan_mode }: ModeRequest) -> Result<ModeResult> {
    refuse_field("planMode", plan_mode.then_some(()))?;
    let changed = at.bridge.set_mode(&at.caller, &at.session, mode.clone(), persist).await;
    let previous = changed.map_err(|error| lacking("A choice of mode", error))?;
    Ok(ModeResult { session_id: at.session.id().clone(), mode, previous, persisted: persist })
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Metadata)]
pub struct MetadataRequest {
    #[schema(max_length = 256)]
    display_name: Option<String>,
    #[schema(ignore, value_type = Option<Object>)]
    pr: Option<IgnoredAny>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Named)]
pub struct MetadataResult {
    #[schema(value_type = String)]
    session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<String>,
}

pub fn update_metadata(at: &InSession, metadata: MetadataRequest) -> Result<MetadataResult> {
    refuse_field("pr", metadata.pr)?;
    if let Some(name) = metadata.display_name {
        at.session.set_title(&at.caller, &name).map_err(|error| match error {
            BridgeError::Invalid(why) => Error::bad_field("displayName", why),
            other => other.into(),
        })?;
    }
    Ok(MetadataResult { session_id: at.session.id().clone(), display_name: at.session.summary().title })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    #[schema(value_type = String)]
    session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    client_id: Option<ClientId>,
    last_seen_at: u64,
}

pub fn heartbeat(InSession { caller, session, .. }: &InSession) -> Heartbeat {
    Heartbeat { session_id: session.id().clone(), client_id: caller.client.clone(), last_seen_at: session.heartbeat() }
}

#[derive(Deserialize, ToSchema)]
pub struct ShellRequest {
    command: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShellRan {
    exit_code: Option<i32>,
    /// stdout and stderr together.
    output: String,
    /// It ran out of time.
    aborted: bool,
}

/// Dropping the future aborts the command.
pub async fn shell(at: &InSession, ShellRequest { command }: ShellRequest) -> Result<ShellRan> {
    if at.bridge.settings().session_shell && at.caller.client.is_none() {
        return Err(Error::ShellNeedsClient);
    }
    let ran = at.session.shell(&at.caller, &command).await.map_err(|error| match error {
        BridgeError::Disabled(_) => Error::ShellDisabled(error),
        other => other.into(),
    })?;
    Ok(ShellRan { exit_code: ran.exit.code, output: ran.output, aborted: ran.aborted })
}
