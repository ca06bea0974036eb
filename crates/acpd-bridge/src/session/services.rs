//! Serves the agent's requests for files and terminals: on the host, or through the prompting client.

use super::resident::{Inner, Resident};
use super::state::State;
use crate::ServedBy;
use crate::agent::Peer;
use crate::workspace::{HostServices, OutputSink};
use acpd_wire::{Json, RequestId};
use futures_util::FutureExt;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::task::AbortHandle;

/// Terminals that one session may have on clients; further ones are made on the host, which has its own limit.
const MAX_CLIENT_TERMINALS: usize = 256;

#[derive(Default)]
pub(super) struct Services {
    host: Option<Arc<HostServices>>,
    /// The sender of each pending prompt.
    peers: HashMap<String, Arc<dyn Peer>>,
    /// The client that made each terminal that the host did not.
    client_terminals: HashMap<String, Arc<dyn Peer>>,
    serving: HashMap<RequestId, AbortHandle>,
}

impl Services {
    pub fn set_peer(&mut self, prompt: &str, peer: Arc<dyn Peer>) {
        self.peers.insert(prompt.into(), peer);
    }

    pub fn forget_peers(&mut self, state: &State) {
        self.peers.retain(|id, _| state.pending().any(|prompt| prompt.id == *id));
    }

    pub fn is_busy(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_busy())
    }

    pub fn abort(&mut self, id: &RequestId) {
        self.serving.remove(id).iter().for_each(AbortHandle::abort);
    }

    /// Ends every request in flight and every terminal.
    pub fn stop(&mut self) {
        self.serving.drain().for_each(|(_, task)| task.abort());
        self.client_terminals.clear();
        if let Some(host) = self.take_host() {
            tokio::spawn(async move { host.release_all().await });
        }
    }

    pub fn take_host(&mut self) -> Option<Arc<HostServices>> {
        self.host.take()
    }
}

impl Resident {
    pub(super) fn serve(self: &Arc<Self>, inner: &mut Inner, id: RequestId, method: String, params: Json) {
        let (state, settings) = (&inner.machine.state, &self.context.settings);
        let terminal = params.fields().string("terminalId");
        let served_by = if method.starts_with("fs/") { settings.fs } else { settings.terminal };
        let peer = match &terminal {
            Some(terminal) => inner.services.client_terminals.get(terminal),
            None if served_by != ServedBy::Client => None,
            None if method == "terminal/create" && inner.services.client_terminals.len() >= MAX_CLIENT_TERMINALS => {
                None
            }
            None => state
                .running()
                .and_then(|turn| inner.services.peers.get(&turn.prompt.id))
                .filter(|peer| peer.can(&method, &params)),
        };
        let peer = peer.cloned();
        let known = inner.machine.known;
        let params = params.fields().with("sessionId", &self.identity.id);
        let params =
            Json::from(known.into_iter().fold(params, |params, known| known.in_standard_terms(&method, params)));
        let work = match &peer {
            Some(peer) => peer.call(&method, params),
            None => {
                let (host, sink, method) = (self.host(inner), self.terminal_sink(), method.clone());
                async move { host.call(&method, &params, sink).await }.boxed()
            }
        };
        let (this, request) = (self.clone(), id.clone());
        let task = tokio::spawn(async move {
            let outcome = work.await;
            this.step_with(|inner| {
                inner.services.serving.remove(&request);
                let created = outcome
                    .as_ref()
                    .ok()
                    .filter(|_| method == "terminal/create")
                    .and_then(|result| result.fields().string("terminalId"));
                match (created, peer, terminal) {
                    (Some(created), Some(peer), _) => drop(inner.services.client_terminals.insert(created, peer)),
                    (Some(created), None, _) => inner.machine.terminal_created(&created),
                    (_, _, Some(terminal)) if method == "terminal/release" => {
                        drop(inner.services.client_terminals.remove(&terminal))
                    }
                    _ => {}
                }
                let outcome = known.into_iter().fold(outcome, |outcome, known| known.in_own_terms(&method, outcome));
                inner.machine.served(request, outcome);
            });
        });
        inner.services.serving.insert(id, task.abort_handle());
    }

    fn host(&self, inner: &mut Inner) -> Arc<HostServices> {
        let make = || {
            let more: Vec<PathBuf> = inner.machine.state.setup.get("additionalDirectories").unwrap_or_default();
            let dirs = [self.identity.cwd.clone()].into_iter().chain(more).collect();
            Arc::new(HostServices::new(self.context.files.clone(), self.context.pool.channels.clone(), dirs))
        };
        inner.services.host.get_or_insert_with(make).clone()
    }

    fn terminal_sink(self: &Arc<Self>) -> OutputSink {
        let session = Arc::downgrade(self);
        Arc::new(move |event| {
            if let Some(session) = session.upgrade() {
                session.step(|machine| machine.terminal_event(event));
            }
        })
    }
}
