//! Calls and notifications that go to a session's agent unread.

use super::Session;
use crate::agent::instance::Call;
use crate::agent::{Hello, Peer, presets};
use crate::session::driver::Resources;
use crate::session::machine::{Command, Machine, prompt_needs};
use crate::session::options::answer_for_clients;
use crate::{Action, Caller, Error, Result};
use acpd_wire::{Json, Object, method};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The right that it takes to pass a client's method to the agent unread. Those that control the whole agent, or
/// redirect its model traffic, are refused.
pub fn forwarding_needs(method: &str) -> Result<Action> {
    let family = method.split_once('/').map_or(method, |(family, _)| family);
    match method {
        _ if matches!(family, "providers" | "proxy") || presets::is_control_family(family) => {
            Err(Error::Disabled(format!("{method} is not passed on, because it controls the whole agent")))
        }
        _ if method::SESSION_REQUESTS.contains(&method) => {
            Err(Error::Invalid(format!("{method} is a request, and needs an id")))
        }
        "auth/status" | "authentication/status" | "quota/status" => Ok(Action::Watch),
        _ if is_about_signing_in(method) => Ok(Action::SignInAgent),
        _ => Ok(Action::Prompt),
    }
}

/// Agents have names of their own for these methods, such as `authentication/logout`.
fn is_about_signing_in(method: &str) -> bool {
    const WORDS: [&str; 5] = ["auth", method::AUTHENTICATE, "authentication", "login", method::LOGOUT];
    method.trim_start_matches('_').split('/').any(|word| WORDS.contains(&word))
}

/// Even a request that acpd does not know names no directory outside the workspaces.
pub(crate) async fn check_forwarded(resources: &Resources, params: &Object) -> Result<()> {
    if let Some(cwd) = params.get::<PathBuf>("cwd") {
        resources.workspaces.locate(&cwd).await?;
    }
    Ok(())
}

impl Session {
    /// What the session's agent said when it last started, if it has.
    pub fn hello(&self) -> Option<Arc<Hello>> {
        self.0.awake().map(|awake| awake.hello.clone()).or_else(|| self.0.resources.pool.last_hello(self.agent()))
    }

    /// Wakes the session and calls the agent, with the agent's own `sessionId` added to `params`. `action` is the
    /// right that the call takes. A caller below operator wakes nothing.
    pub async fn call(
        &self,
        caller: &Caller,
        action: Action,
        method: &str,
        params: Object,
        timeout: Duration,
    ) -> Result<Json> {
        self.permit(caller, action)?;
        self.call_agent(caller, params, Call::new(method, Json::default(), timeout)).await
    }

    /// Passes on a client's request that acpd does not know. Dropping the future cancels it in the agent.
    pub async fn forward(
        &self,
        caller: &Caller,
        method: &str,
        params: Object,
        peer: Option<Arc<dyn Peer>>,
    ) -> Result<Json> {
        self.permit(caller, forwarding_needs(method)?)?;
        // An agent's own method may carry a prompt, and start a turn with it.
        if prompt_needs(&params) == Action::SignInAgent {
            self.authorize(caller, Action::SignInAgent)?;
        }
        check_forwarded(&self.0.resources, &params).await?;
        self.call_agent(caller, params, Call { peer, ..Call::new(method, Json::default(), None) })
            .await
            .map(answer_for_clients)
    }

    async fn call_agent(&self, caller: &Caller, params: Object, call: Call<'_>) -> Result<Json> {
        let awake = match self.0.awake() {
            Some(awake) => awake,
            // Waking adds to the log, and to what the agent stores.
            None if caller.may(Action::Prompt) => self.0.wake().await?,
            None => return Err(Error::Invalid("The session is asleep, and only an operator can wake it".into())),
        };
        let result =
            awake.instance.call(Call { params: params.with("sessionId", &awake.agent_id).into(), ..call }).await?;
        let fields = result.fields();
        let names_it = **self.id() != *awake.agent_id && fields.get("sessionId") == Some(awake.agent_id);
        Ok(if names_it { fields.with("sessionId", self.id()).into() } else { result })
    }

    /// Passes on a client's notification, if the session is awake. `subagent` addresses one of its subagents.
    pub fn notify(&self, caller: &Caller, method: &str, params: Object, subagent: Option<&str>) -> Result<()> {
        let cancels = subagent.filter(|_| method == method::CANCEL);
        self.permit(caller, if cancels.is_some() { Action::Cancel } else { forwarding_needs(method)? })?;
        if let Some(awake) = self.0.awake().filter(|_| subagent.is_none_or(|id| self.has_subagent(id))) {
            let params = params.with("sessionId", subagent.unwrap_or(&awake.agent_id));
            awake.instance.notify(method, params.into())?;
        }
        cancels.map_or(Ok(()), |subagent| self.command(caller, Command::CancelSubagent(subagent)))
    }

    /// Whether the agent has announced a subagent with this id since the session last woke.
    pub fn has_subagent(&self, id: &str) -> bool {
        self.0.look(|machine| machine.has_subagent(id))
    }

    /// Only an open session takes calls. The agent may answer from all its sessions, so a confined caller makes none.
    fn permit(&self, caller: &Caller, action: Action) -> Result<()> {
        self.authorize(caller, action)?;
        self.0.resources.authority.check_unconfined(caller)?;
        self.0.look(Machine::check_open)
    }
}
