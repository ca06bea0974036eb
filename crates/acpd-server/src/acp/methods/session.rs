//! The requests that act on one session.

use super::{Request, Result};
use crate::acp::error::to_rpc;
use crate::acp::feed;
use acpd_bridge::{Choice, Error, Event, NewPrompt, kind};
use acpd_wire::meta::{self, Delivery, PromptMeta, StateMeta};
use acpd_wire::{Json, Object, method};
use serde_json::json;

impl Request {
    pub(super) async fn prompt(&mut self) -> Result<Json> {
        let (session, prompt) = (self.session().await?, self.new_prompt()?);
        if let Some(call) = self.call.take()
            && let Err((call, error)) = feed::prompt(call, &session, prompt)
        {
            self.call = Some(call);
            return Err(error.into());
        }
        Ok(Json::default())
    }

    fn new_prompt(&mut self) -> Result<NewPrompt> {
        let PromptMeta { idempotency_key: key, delivery, not_before, resume_after_limit } = self.meta()?;
        let (peer, delivery, params) = (self.peer(), delivery.unwrap_or_default(), std::mem::take(&mut self.params));
        Ok(NewPrompt { params, key, deadline: None, peer, delivery, not_before, resume_after_limit })
    }

    /// `_session/steering`. It is answered as soon as it is known where the message goes.
    pub(super) async fn steer(&mut self) -> Result<Json> {
        let needs_turn = self.params.child("_meta").child("steering").get("idleBehavior") == Some("promptRequired");
        let (session, prompt) = (self.session().await?, NewPrompt { delivery: Delivery::Steer, ..self.new_prompt()? });
        let caller = &self.connection.caller;
        let admit =
            || if needs_turn { session.steer(caller, prompt) } else { session.prompt(caller, prompt).map(Some) };
        let Some(admission) = feed::without_echo(&self.connection, &session, admit)? else {
            return Ok(json!({"outcome": "promptRequired", "reason": "noRunningTurn"}).into());
        };
        let outcome = |event: &Event| match event.kind {
            _ if event.prompt != Some(&admission.prompt_id) => None,
            kind::STEERED => Some("injected"),
            kind::WARNING if event.fields().get("code") == Some("steer_unread") => Some("failed"),
            kind::UPDATE => Some("startedNewTurn"),
            _ => event.ends_turn().then_some("failed"),
        };
        let known = session.first_event(admission.after, |event| outcome(event).is_some(), outcome);
        self.wait_for(async { Ok(json!({"outcome": known.await.map_err(to_rpc)?}).into()) }).await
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
        let kept = connection.app.bridge.delete_anywhere(&connection.caller, &id, connection.agent.as_deref()).await?;
        let mut result = Object::default();
        if !kept.is_empty() {
            acpd_wire::meta::write(&mut result, &acpd_wire::changes::DeletionMeta { kept });
        }
        Ok(result.into())
    }
}
