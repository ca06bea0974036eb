//! The requests that act on one session.

use super::{Request, Result};
use crate::acp::feed;
use acpd_bridge::{Choice, Error, NewPrompt};
use acpd_wire::meta::{self, PromptMeta, StateMeta};
use acpd_wire::{Json, Object, method};
use serde_json::json;

impl Request {
    pub(super) async fn prompt(&mut self) -> Result<Json> {
        let (session, key, peer) = (self.session().await?, self.meta::<PromptMeta>()?.idempotency_key, self.peer());
        let params = std::mem::take(&mut self.params);
        if let Some(call) = self.call.take()
            && let Err((call, error)) = feed::prompt(call, &session, NewPrompt { params, key, deadline: None, peer })
        {
            self.call = Some(call);
            return Err(error.into());
        }
        Ok(Json::default())
    }

    /// The three ways to change an option.
    pub(super) async fn choose(&mut self) -> Result<Json> {
        let choice = match self.method.as_str() {
            method::SET_MODE => Choice::Mode(self.required("modeId")?),
            method::SET_MODEL => Choice::Model(self.required("modelId")?),
            _ => Choice::Config { id: self.required("configId")?, value: self.required("value")? },
        };
        let session = self.session().await?;
        let chosen = session.choose(&self.connection.caller, choice);
        self.lane = None;
        Ok(self.connection.capabilities().with_options(chosen.await?.fields().into()))
    }

    pub(super) async fn set_title(&self) -> Result<Json> {
        let title: String = self.required("title")?;
        if title.trim().is_empty() {
            return Err(Error::Invalid("`title` is empty".into()).into());
        }
        self.session().await?.set_title(&self.connection.caller, &title)?;
        Ok(json!({"title": title}).into())
    }

    pub(super) async fn archive(&self) -> Result<Json> {
        self.session().await?.set_archived(&self.connection.caller, self.method == method::ARCHIVE)?;
        Ok(Json::empty())
    }

    pub(super) async fn status(&self) -> Result<Json> {
        let state = self.session().await?.summary().state;
        let mut result = Object::default().with("status", if state.is_awake() { "open" } else { "saved" });
        meta::write(&mut result, &StateMeta { state, agent: None });
        Ok(result.into())
    }

    pub(super) async fn delete(&self) -> Result<Json> {
        let (connection, id) = (&self.connection, self.required::<String>("sessionId")?);
        connection.app.bridge.delete_anywhere(&connection.caller, &id, connection.agent.as_deref()).await?;
        Ok(Json::empty())
    }
}
