//! What runs for a session beside its agent: requests for files and terminals, and shell commands.

use super::Resources;
use crate::agent::Peer;
use crate::agent::channel::ChannelFactory;
use crate::session::machine::Machine;
use crate::tasks::Tasks;
use crate::workspace::HostServices;
use acpd_wire::{Json, PromptId, RequestId};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// One session may have this many terminals on clients. Further ones are made on the host, which has its own limit.
const MAX_CLIENT_TERMINALS: usize = 256;

#[derive(Default)]
pub(super) struct Services {
    host: Option<Arc<HostServices>>,
    /// The sender of each pending prompt.
    peers: HashMap<PromptId, Arc<dyn Peer>>,
    /// The client that made each terminal that the host did not.
    client_terminals: HashMap<String, Arc<dyn Peer>>,
    serving: HashMap<RequestId, AbortHandle>,
    shells: TaskTracker,
    abort_shells: CancellationToken,
}

impl Services {
    pub fn keep_peer(&mut self, prompt: PromptId, peer: Arc<dyn Peer>) {
        self.peers.insert(prompt, peer);
    }

    pub fn forget_peers(&mut self, machine: &Machine) {
        self.peers.retain(|prompt, _| machine.is_pending(prompt));
    }

    /// A terminal stays with whoever made it. Anything else goes to the sender of the prompt, if that client can.
    pub fn client_for(&self, method: &str, params: &Json, sender_of: Option<&PromptId>) -> Option<Arc<dyn Peer>> {
        match params.fields().string("terminalId") {
            Some(terminal) => self.client_terminals.get(&terminal).cloned(),
            None if method == "terminal/create" && self.client_terminals.len() >= MAX_CLIENT_TERMINALS => None,
            None => self.peers.get(sender_of?).filter(|peer| peer.can(method, params)).cloned(),
        }
    }

    pub fn host(
        &mut self,
        resources: &Resources,
        machine: &Machine,
        channels: Arc<dyn ChannelFactory>,
    ) -> Arc<HostServices> {
        let host = self.host.get_or_insert_with(|| {
            let dirs = [machine.identity().cwd.clone()].into_iter().chain(machine.additional_directories()).collect();
            Arc::new(HostServices::new(resources.workspaces.clone(), resources.files.clone(), channels, dirs))
        });
        host.clone()
    }

    pub fn serving(&mut self, id: RequestId, task: AbortHandle) {
        self.serving.insert(id, task);
    }

    /// Notes that a request is done, and which terminals the `client` that served it now has.
    pub fn served(
        &mut self,
        id: &RequestId,
        method: &str,
        params: &Json,
        client: Option<Arc<dyn Peer>>,
        result: Option<&Json>,
    ) {
        self.serving.remove(id);
        let terminal_in = |json: &Json| json.fields().string("terminalId");
        match method {
            "terminal/create" => self.client_terminals.extend(result.and_then(terminal_in).zip(client)),
            "terminal/release" => drop(terminal_in(params).map(|terminal| self.client_terminals.remove(&terminal))),
            _ => {}
        }
    }

    pub fn abort(&mut self, id: &RequestId) {
        self.serving.remove(id).iter().for_each(AbortHandle::abort);
    }

    pub fn is_busy(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_busy())
    }

    /// Ends every request in flight and every terminal.
    pub fn stop(&mut self, tasks: &Tasks) {
        self.serving.drain().for_each(|(_, task)| task.abort());
        self.client_terminals.clear();
        if let Some(host) = self.host.take() {
            tasks.spawn(async move { host.release_all().await });
        }
    }

    /// The tracker for a new shell command, and the token that aborts it.
    pub fn shells(&self) -> (TaskTracker, CancellationToken) {
        (self.shells.clone(), self.abort_shells.child_token())
    }

    pub fn abort_shells(&mut self) {
        std::mem::take(&mut self.abort_shells).cancel();
    }

    /// The future ends the terminals, and waits for them and for the shell commands.
    pub fn finish(&mut self) -> impl Future<Output = ()> + use<> {
        let (host, shells) = (self.host.take(), self.shells.clone());
        async move {
            if let Some(host) = host {
                host.release_all().await;
            }
            shells.close();
            shells.wait().await;
        }
    }
}
