//! Deletes a session for good: its log here, and where the agent allows, the agent's own copy.

use super::create::{is_safe, place_key};
use super::state::Memory;
use super::storage::{self, is_deleted};
use super::{Context, Resident, detached};
use crate::agent::instance::{Call, Key, Purpose};
use crate::catalog::AuditKind;
use crate::{Action, Caller, Error, Result};
use acpd_wire::method;
use serde_json::json;
use std::fs;
use std::sync::Arc;

/// Whose copy goes.
pub(crate) enum Reach {
    /// For retention, which is about acpd's disk.
    LogOnly,
    AgentToo,
    /// The same; and a session that acpd does not have is deleted in this agent, or the default one.
    OrOnlyIn(Option<String>),
}

pub(crate) async fn session(context: &Arc<Context>, caller: &Caller, id: &str, reach: Reach) -> Result<()> {
    context.authorize(caller, Action::End, Some(id))?;
    let (context, caller, id) = (context.clone(), caller.clone(), id.to_owned());
    detached(async move {
        let _gate = context.registry.gates.enter(format!("session {id}")).await;
        match (storage::find(&context, &id).await, reach) {
            (Ok(Some(session)), reach) => stored(&session, &caller, !matches!(reach, Reach::LogOnly)).await,
            (Ok(None), Reach::OrOnlyIn(agent)) => only_in_agent(&context, &caller, agent, id),
            (Ok(None), _) => Err(Error::SessionNotFound(id)),
            (Err(Error::Storage(_)), _) => unreadable(&context, &id).await,
            (Err(other), _) => Err(other),
        }
    })
    .await
}

async fn stored(session: &Arc<Resident>, caller: &Caller, in_agent: bool) -> Result<()> {
    let (context, id, awake) = (&session.context, &session.identity.id, session.awake());
    let (agent_id, memory) = session.step(|machine| {
        machine.close(caller, "deleted");
        (machine.state.agent_id.clone(), machine.state.memory)
    });
    bury(context, id)?;
    // An agent that counts its ids from 1 in each process may have given this one to another session too.
    let is_shared = agent_id != id.as_str() && context.data.log(&agent_id).exists();
    match awake.filter(|awake| awake.hello.can("delete")) {
        _ if !in_agent => {}
        Some(awake) => awake.instance.tell(method::DELETE, json!({"sessionId": agent_id}).into()),
        None if memory != Memory::Blank && !is_shared => ask_agent(context, session.key(), agent_id),
        None => {}
    }
    storage::discard(session).await;
    Ok(())
}

fn only_in_agent(context: &Arc<Context>, caller: &Caller, agent: Option<String>, id: String) -> Result<()> {
    let key = place_key(context, caller, agent.as_deref(), None)?;
    let could_be_listed = context.pool.last_hello(&key.agent).is_none_or(|hello| hello.can("list"));
    if could_be_listed && !is_deleted(context, &id) && !is_open_in(context, &key, &id) {
        bury(context, &id)?;
        context.audit(caller, AuditKind::Session, Some(&id), json!({"action": "deleted"}));
        // Agents make file names of ids, and nothing says that the agent ever gave this one.
        if is_safe(&id) {
            ask_agent(context, key, id);
        }
    }
    Ok(())
}

async fn unreadable(context: &Context, id: &str) -> Result<()> {
    bury(context, id)?;
    let _ = fs::remove_file(context.data.log(id));
    context.catalog.remove_session(id).await
}

fn bury(context: &Context, id: &str) -> Result<()> {
    let tombstone = context.data.tombstone(id);
    // Where there is no room for a new file, the log itself is emptied to become one.
    let reuse_log = |_| fs::rename(context.data.log(id), &tombstone).and_then(|()| fs::write(&tombstone, ""));
    fs::write(&tombstone, "").or_else(reuse_log).map_err(Error::storage)
}

fn is_open_in(context: &Context, key: &Key, agent_id: &str) -> bool {
    context.pool.instances().iter().any(|instance| instance.spec.name == key.agent && instance.has_route(agent_id))
}

/// In the background, since the agent may have to be started first.
fn ask_agent(context: &Arc<Context>, key: Key, agent_id: String) {
    if context.pool.last_hello(&key.agent).is_some_and(|hello| !hello.can("delete")) {
        return;
    }
    let context = context.clone();
    tokio::spawn(async move {
        let asked = async {
            context.workspaces.resolve_dir(&key.cwd)?;
            let (lease, hello) = context.pool.lease(&key, Purpose::Errand).await?;
            if hello.can("delete") && !is_open_in(&context, &key, &agent_id) {
                let params = json!({"sessionId": agent_id});
                lease.call(Call::new(method::DELETE, params, context.settings.initialize_timeout)).await?;
            }
            Result::Ok(())
        };
        if let Err(error) = asked.await {
            tracing::warn!(
                agent = key.agent,
                session = agent_id,
                "the agent may keep its copy of a deleted session: {error}"
            );
        }
    });
}
