//! Deletes a session for good: its log here, and where the agent allows, the agent's own copy.

use super::Directory;
use super::setup::is_safe;
use crate::agent::instance::{Call, Key, Purpose};
use crate::catalog::{AuditKind, AuditRecord, now_ms};
use crate::session::driver::{Driver, ListChange};
use crate::session::machine::{Input, Machine};
use crate::{Action, Caller, Error, Result};
use acpd_wire::changes::Kept;
use acpd_wire::event::CloseReason;
use acpd_wire::{AgentSessionId, SessionId, method};
use futures_util::future::OptionFuture;
use serde_json::json;
use std::sync::Arc;

/// Says whose copy goes.
pub(crate) enum Reach {
    /// Retention is only about acpd's disk.
    LogOnly,
    AgentToo,
    /// As `AgentToo`, and a session that acpd does not have is deleted in this agent, or the default one.
    OrOnlyIn(Option<String>),
}

impl Directory {
    /// Gives what stays on the disk, because it holds the only copy of something.
    pub async fn delete(self: &Arc<Self>, caller: &Caller, id: &str, reach: Reach) -> Result<Vec<Kept>> {
        self.resources.authority.authorize(caller, Action::End, Some(id))?;
        let (this, caller, id) = (self.clone(), caller.clone(), SessionId::from(id));
        let deleted = self.resources.tasks.run_to_end(async move {
            let _gate = this.enter_gate(&id).await;
            let loaded = this.load(&id).await;
            let driver = loaded.as_ref().ok().and_then(Option::as_ref);
            let worktree =
                driver.and_then(|driver| Some((driver.worktree()?.clone(), driver.look(Machine::is_using_files))));
            // A row can outlast its session, if the disk was full when that was deleted.
            if matches!(loaded, Ok(None)) && this.resources.store.is_deleted(&id)? {
                this.resources.store.catalog.remove_session(&id);
            }
            match (loaded, reach) {
                (Ok(Some(driver)), reach) => {
                    this.delete_stored(&driver, &caller, !matches!(reach, Reach::LogOnly)).await
                }
                (Ok(None), Reach::OrOnlyIn(agent)) => this.delete_only_in_agent(&caller, agent, &id).await,
                (Ok(None), _) => Err(Error::SessionNotFound(id.to_string())),
                // A log that cannot be read can still be deleted.
                (Err(Error::Storage(_)), _) => {
                    this.resources.store.bury(&id)?;
                    this.remove(&id, None).await;
                    Ok(())
                }
                (Err(other), _) => Err(other),
            }?;
            let mut kept = Vec::from_iter(this.resources.recorder.kept(&id));
            if let Some((worktree, is_at_work)) = worktree {
                kept.extend(this.release_worktree(worktree, is_at_work).await);
            }
            Ok(kept)
        });
        deleted.await
    }

    async fn delete_stored(self: &Arc<Self>, driver: &Arc<Driver>, caller: &Caller, in_agent: bool) -> Result<()> {
        let (identity, awake) = (&driver.identity, driver.awake());
        self.resources.store.bury(&identity.id)?;
        driver.note_marker();
        driver.report(Input::Deleted(caller));
        self.remove(&identity.id, identity.creation_key.as_deref()).await;
        let (agent_id, was_prompted) = driver.look(|machine| (machine.agent_id().clone(), machine.was_prompted()));
        let (key, in_agent) = (driver.key(), in_agent && !self.is_needed(&identity.agent, &agent_id).await);
        let mut asked = None;
        match awake.filter(|awake| awake.hello.can("delete")) {
            _ if !in_agent => {}
            Some(awake) if key.sandbox.is_none() => {
                awake.instance.tell(method::DELETE, json!({"sessionId": agent_id}).into())
            }
            _ if was_prompted => asked = Some(self.clone().ask_agent_to_delete(key.clone(), agent_id)),
            _ => {}
        }
        let this = self.clone();
        // This goes on in the background, since the agent may have to be started first.
        self.resources.tasks.spawn(async move {
            OptionFuture::from(asked).await;
            key.sandbox.into_iter().for_each(|sandbox| this.end_sandbox(sandbox.id));
        });
        Ok(())
    }

    async fn delete_only_in_agent(self: &Arc<Self>, caller: &Caller, agent: Option<String>, id: &str) -> Result<()> {
        let (resources, key) = (&self.resources, self.process_key(caller, agent.as_deref(), None).await?);
        let could_be_listed = resources.pool.last_hello(&key.agent).is_none_or(|hello| hello.can("list"));
        if !could_be_listed || resources.store.is_deleted(id)? || self.is_open_in(&key, id) {
            return Ok(());
        }
        resources.store.bury(id)?;
        resources.authority.audit(caller, AuditKind::Session, Some(id), json!({"action": CloseReason::Deleted}));
        // Agents make file names of ids, and nothing says that the agent ever gave this one.
        if is_safe(id) && !self.is_needed(&key.agent, id).await {
            resources.tasks.spawn(self.clone().ask_agent_to_delete(key, id.into()));
        }
        Ok(())
    }

    /// Removes a session from memory, from the disk and from the list, and ends the credentials that are confined to it.
    pub(super) async fn remove(&self, id: &SessionId, creation_key: Option<&str>) {
        self.loaded.remove(id);
        self.resources.unindexed.session_deleted(id);
        // The marker goes with the log, so a crash before that has the next daemon do this again.
        self.resources.recorder.remove(id).await;
        self.resources.store.remove_session(id, creation_key).await;
        let _ = self.resources.list_changes.send(ListChange::Deleted(id.clone()));
        for token in self.resources.store.catalog.tokens().revoke_confined_to(id).await {
            let (kind, session, detail) =
                (AuditKind::Token, Some(id.clone()), json!({"action": "revoke", "token": token}));
            self.resources.authority.record(AuditRecord {
                at_ms: now_ms(),
                kind,
                session,
                person: None,
                client: None,
                via: None,
                detail,
            });
        }
    }

    /// Whether another session is restored from the agent's copy. It says yes if it cannot tell.
    async fn is_needed(&self, agent: &str, agent_id: &str) -> bool {
        self.resources.store.catalog.has_agent_id(agent, agent_id).await.unwrap_or(true)
    }

    fn is_open_in(&self, key: &Key, agent_id: &str) -> bool {
        let instances = self.resources.pool.instances();
        instances.iter().any(|instance| instance.spec.name == key.agent && instance.has_route(agent_id))
    }

    async fn ask_agent_to_delete(self: Arc<Self>, key: Key, agent_id: AgentSessionId) {
        if self.resources.pool.last_hello(&key.agent).is_some_and(|hello| !hello.can("delete")) {
            return;
        }
        let asked = async {
            self.resources.workspaces.locate(&key.cwd).await?;
            let (lease, hello) = self.resources.pool.lease(&key, Purpose::Errand).await?;
            if hello.can("delete") && !self.is_open_in(&key, &agent_id) {
                let (params, timeout) = (json!({"sessionId": agent_id}), self.resources.settings.initialize_timeout);
                lease.call(Call::new(method::DELETE, params, timeout)).await?;
            }
            Result::Ok(())
        };
        if let Err(error) = asked.await {
            let (agent, session) = (&key.agent, agent_id.as_str());
            tracing::warn!(agent, session, "the agent may keep its copy of a deleted session: {error}");
        }
    }
}
