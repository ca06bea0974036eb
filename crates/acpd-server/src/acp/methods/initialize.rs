//! `initialize`, which acpd answers itself, always with version 1.

use crate::acp::Connection;
use crate::acp::capabilities::{Capabilities, offer};
use acpd_bridge::Agent;
use acpd_wire::meta::{self, ConnectionMeta, InitializeMeta, InitializeResultMeta};
use acpd_wire::{Json, Message, Object};
use serde_json::json;
use std::sync::Arc;

/// An agent that cannot start does not fail this, so that its sessions can still be read. The first request that
/// needs the agent names the cause.
pub(in crate::acp) async fn initialize(connection: &Connection, params: &Object) -> Json {
    *connection.capabilities.lock() = Some(Arc::new(Capabilities::of(params)));
    let (bridge, caller) = (&connection.app.bridge, &connection.caller);
    let agent = connection.own_agent();
    let workspace = agent.as_ref().map(|agent| agent.cwd().to_owned());
    let waits = meta::read::<InitializeMeta>(params).and_then(|meta| meta.wait_for_agent) != Some(false);
    let hello = match agent {
        Some(agent) if waits => agent.hello().await.ok(),
        agent => agent.and_then(|agent| agent.last_hello()),
    };
    let mut result = offer(hello.as_deref());
    let methods =
        super::qwen::METHODS.iter().chain(&["_qwen/session/detach"]).collect::<std::collections::BTreeSet<_>>();
    let qwen = json!({"connectionId": connection.id, "workspaceCwd": workspace, "methods": methods});
    result.set_path(&["agentCapabilities", "_meta", "qwen"], qwen);
    let own = InitializeResultMeta {
        version: env!("CARGO_PKG_VERSION").into(),
        client_id: caller.client.clone(),
        role: caller.person.role,
        policy: bridge.settings().policy,
        connection: ConnectionMeta {
            name: caller.person.name.clone(),
            max_message_bytes: Some(connection.app.options.max_body_of(Some(caller)).0),
        },
    };
    meta::write(&mut result, &own);
    result.into()
}

impl Connection {
    /// The endpoint's agent, in the first workspace. A confined caller has none.
    fn own_agent(&self) -> Option<Agent> {
        (!self.caller.is_confined()).then(|| self.app.bridge.agent(&self.caller, self.agent.as_deref()).ok())?
    }

    /// Sends what the agent last said of its sign-in and quota. Call it once the result of `initialize` is on its way.
    pub fn send_account_notices(&self) {
        for notice in self.own_agent().iter().flat_map(|agent| agent.account_notices()) {
            self.send(&Message::notification(&notice.method, notice.params));
        }
    }
}
