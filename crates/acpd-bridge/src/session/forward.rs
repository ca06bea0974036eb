//! Calls and notifications that go to a session's agent unread.

use super::toggles::with_select_options;
use super::{Context, Session, detached};
use crate::agent::instance::Call;
use crate::agent::{Hello, Peer};
use crate::{Action, Caller, Error, Result};
use acpd_wire::{Json, Object, method};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The right that it takes to pass a client's method to the agent unread. Those that control the whole agent, or
/// redirect its model traffic, are refused.
pub fn forwarding_needs(method: &str) -> Result<Action> {
    match method.split_once('/').map_or(method, |(family, _)| family) {
        "qwen" | "craft" | "providers" | "proxy" => {
            Err(Error::Disabled(format!("{method} is not passed on, because it controls the whole agent")))
        }
        _ if method::SESSION_REQUESTS.contains(&method) => {
            Err(Error::Invalid(format!("{method} is a request, and needs an id")))
        }
        method::AUTHENTICATE | method::LOGOUT => Ok(Action::SignInAgent),
        _ if matches!(method, "auth/login" | "auth/logout") => Ok(Action::SignInAgent),
        _ if matches!(method, "auth/status" | "quota/status") => Ok(Action::Watch),
        _ => Ok(Action::Prompt),
    }
}

/// Even a request that acpd does not know names no directory outside the workspaces.
pub(crate) fn check_forwarded(context: &Context, params: &Object) -> Result<()> {
    params.get::<PathBuf>("cwd").map_or(Ok(()), |cwd| context.workspaces.resolve_dir(&cwd).map(drop))
}

/// The result of a forwarded request, as every client can read it.
pub(crate) fn answer_for_clients(result: Json) -> Json {
    with_select_options(result.text()).unwrap_or(result)
}

impl Session {
    /// What the session's agent said when it last started, if it has.
    pub fn hello(&self) -> Option<Arc<Hello>> {
        self.0.awake().map(|awake| awake.hello.clone()).or_else(|| self.0.context.pool.last_hello(self.agent()))
    }

    /// Wakes the session and calls the agent, with the agent's own `sessionId` added to `params`. `action` is the
    /// right that the call takes.
    pub async fn call(
        &self,
        caller: &Caller,
        action: Action,
        method: &str,
        params: Object,
        timeout: Duration,
    ) -> Result<Json> {
        self.permit(caller, action)?;
        self.call_agent(params, Call::new(method, Json::default(), timeout)).await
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
        check_forwarded(&self.0.context, &params)?;
        self.call_agent(params, Call { peer, ..Call::new(method, Json::default(), None) }).await.map(answer_for_clients)
    }

    async fn call_agent(&self, params: Object, call: Call<'_>) -> Result<Json> {
        let session = self.0.clone();
        let awake = match self.0.awake() {
            Some(awake) => awake,
            None => detached(async move { session.wake().await }).await?,
        };
        let result =
            awake.instance.call(Call { params: params.with("sessionId", &awake.agent_id).into(), ..call }).await?;
        let fields = result.fields();
        let names_it =
            awake.agent_id != self.id().as_str() && fields.string("sessionId").as_ref() == Some(&awake.agent_id);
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
        if cancels.is_some() {
            self.0.step(|machine| {
                machine.cancel_requests(|ballot| ballot.params.string("sessionId").as_deref() == cancels);
                machine.advance();
            });
        }
        Ok(())
    }

    /// Whether the agent has announced a subagent with this id since the session last woke.
    pub fn has_subagent(&self, id: &str) -> bool {
        self.0.peek(|machine| machine.state.subagents.iter().any(|subagent| subagent == id))
    }
}
