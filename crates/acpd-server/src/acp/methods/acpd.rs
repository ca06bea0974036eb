//! `_acpd/*`: what the console and the command line need beyond ACP. `docs/extensions.md` is the contract.

use super::{Refusal, Request, Result};
use acpd_bridge::catalog::SessionQuery;
use acpd_bridge::{Agent, Cancel, Event};
use acpd_wire::{Json, Object, RpcError};
use serde_json::json;

const HISTORY_ENTRIES: usize = 200;
const MAX_HISTORY_ENTRIES: usize = 5000;

impl Request {
    pub(super) async fn acpd(&mut self) -> Result<Json> {
        let connection = self.connection.clone();
        let (bridge, caller) = (&connection.app.bridge, &connection.caller);
        let result = match self.method.trim_start_matches("_acpd/") {
            "status" => {
                json!({"version": env!("CARGO_PKG_VERSION"), "workspaces": bridge.workspaces(), "policy": bridge.settings().policy, "agents": bridge.agent_statuses()})
            }
            "agent/start" => return Ok(self.named_agent().await?.preheat().await?.result.clone().into()),
            "agent/sessions" => {
                let everywhere = self.params.raw("cwd").is_none();
                let (sessions, cursor) =
                    self.named_agent().await?.own_sessions(everywhere, self.optional("cursor")?).await?;
                return Ok(Object::default().with("sessions", sessions).with("nextCursor", cursor).into());
            }
            "session/list" => {
                let query = SessionQuery {
                    agent: self.optional("agent")?,
                    cwd: self.optional("cwd")?,
                    title_contains: self.optional("title")?,
                    id_prefix: self.optional("idPrefix")?,
                    archived: self.optional("archived")?,
                    cursor: self.optional("cursor")?,
                    limit: self.optional("limit")?.unwrap_or(0),
                };
                let listing = bridge.list_waiting_first(caller, query).await?;
                json!({"sessions": listing.sessions, "nextCursor": listing.next_cursor})
            }
            "session/watch" => {
                connection.watch_list();
                json!({})
            }
            "session/get" => {
                let session = self.session().await?;
                let (last_event_id, view) = (session.last_event_id(), session.view());
                let mut result =
                    Json::of(&view).fields().with("epoch", session.epoch()).with("lastEventId", last_event_id);
                view.options.write_to(&mut result);
                return Ok(result.into());
            }
            "session/history" => return self.history().await,
            "session/cancel" => {
                let (by_id, by_key) =
                    (self.optional("promptId")?.map(Cancel::Prompt), self.optional("idempotencyKey")?.map(Cancel::Key));
                json!({"cancelled": self.session().await?.cancel(caller, &by_id.or(by_key).unwrap_or(Cancel::Running))?})
            }
            "session/end" => {
                self.session().await?.close(caller)?;
                json!({})
            }
            _ => return Err(Refusal(RpcError::method_not_found(&self.method))),
        };
        Ok(result.into())
    }

    async fn named_agent(&self) -> Result<Agent> {
        let name = self.optional::<String>("agent")?.or_else(|| self.connection.agent.clone());
        Ok(self
            .connection
            .app
            .bridge
            .agent(&self.connection.caller, name.as_deref())?
            .in_dir(self.optional("cwd")?)
            .await?)
    }

    async fn history(&mut self) -> Result<Json> {
        let session = self.session().await?;
        self.lane = None;
        let limit = self.optional("limit")?.unwrap_or(HISTORY_ENTRIES).min(MAX_HISTORY_ENTRIES);
        let page = session.transcript().until(self.optional("until")?.unwrap_or(u64::MAX)).last_page(limit).await?;
        let entries: Vec<_> = page.entries.iter().filter(|event| !is_command_list(event)).map(entry).collect();
        let result = Object::default().with("entries", entries).with("after", page.after).with("until", page.until);
        Ok(result.with("epoch", session.epoch()).into())
    }
}

/// It is large, and a resume sends it.
fn is_command_list(event: &Event) -> bool {
    event.kind == acpd_bridge::kind::UPDATE && acpd_wire::update_kind(event.data) == "available_commands_update"
}

fn entry(event: Event) -> Object {
    let mut entry = Object::default()
        .with("id", event.id)
        .with("at", event.at_ms)
        .with("kind", event.kind)
        .with("data", event.fields());
    for (key, value) in [("promptId", event.prompt), ("originatorClientId", event.by)] {
        value.iter().for_each(|value| entry.set(key, value));
    }
    if event.extra.is_some() { entry.with("extra", event.extra_fields()) } else { entry }
}
