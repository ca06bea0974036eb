//! The commands of a session that wait for its agent.

use super::machine::Chooser;
use super::{Choice, Session, detached};
use crate::agent::instance::Call;
use crate::agent::{Hello, Peer};
use crate::log::kind;
use crate::{Action, Caller, Error, Result};
use acpd_wire::{Json, Message, Object, method};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

/// Changes of mode or model that may wait in one session.
const MAX_PENDING_CHOICES: usize = 64;

/// A change of mode, model or another option.
#[derive(Clone, Debug)]
pub struct Choose {
    pub choice: Choice,
    /// The caller also writes it to the agent's settings; the event says so.
    pub persisted: bool,
}

impl From<Choice> for Choose {
    fn from(choice: Choice) -> Self {
        Choose { choice, persisted: false }
    }
}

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

impl Session {
    /// Makes the change and tells every client; gives the agent's result. Changes happen in the order of the
    /// calls, and before any later prompt, whether or not the future is polled.
    pub fn choose(
        &self,
        caller: &Caller,
        choose: impl Into<Choose>,
    ) -> impl Future<Output = Result<Json>> + Send + 'static {
        let started = self.start_choice(caller, choose.into());
        async { started?.await }
    }

    /// Switches to a mode that a set-up asks for, unless the session is in it.
    pub(crate) async fn enter_mode(&self, caller: &Caller, mode: Option<String>) -> Result<()> {
        let Some(mode) = mode.filter(|mode| self.0.peek(|machine| machine.state.options.mode.as_ref() != Some(mode)))
        else {
            return Ok(());
        };
        self.0.peek(|machine| machine.state.options.check_mode(&mode))?;
        self.choose(caller, Choice::Mode(mode)).await.map(drop)
    }

    fn start_choice(
        &self,
        caller: &Caller,
        Choose { choice, persisted }: Choose,
    ) -> Result<impl Future<Output = Result<Json>> + use<>> {
        self.permit(caller, Action::Configure)?;
        if self.0.context.guards_the_vote() && self.0.peek(|machine| machine.stops_asking(&choice)) {
            self.authorize(caller, Action::BypassVote)?;
        }
        let (done, finished) = tokio::sync::oneshot::channel::<()>();
        let earlier = self.0.step_with(|inner| {
            if inner.machine.choices_pending >= MAX_PENDING_CHOICES {
                return Err(Error::Invalid(format!(
                    "{MAX_PENDING_CHOICES} changes of mode or model are waiting already"
                )));
            }
            inner.machine.choices_pending += 1;
            Ok(inner.last_choice.replace(finished))
        })?;
        let (session, chooser) = (self.0.clone(), Chooser { client: caller.client.clone(), persisted });
        Ok(detached(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let made = async {
                let awake = session.wake().await?;
                let options = session.step(|machine| {
                    machine.chooser = chooser.clone();
                    machine.state.options.clone()
                });
                session.request_choice(&awake.instance, &awake.agent_id, &choice, &options).await
            };
            let made = made.await;
            session.step(|machine| {
                match (&made, machine.state.options.model_in(&choice)) {
                    (Ok((choice, result)), _) => {
                        machine.change_options(None, |options| options.accept(choice.clone(), result))
                    }
                    (Err(error), Some(model)) => {
                        let data = json!({"requestedModelId": model, "error": error.to_string()});
                        machine.emit(kind::MODEL_SWITCH_FAILED, chooser.client.as_deref(), data);
                    }
                    (Err(_), None) => {}
                }
                machine.chooser = Chooser::default();
                machine.choices_pending -= 1;
                machine.advance();
            });
            drop(done);
            made.map(|(_, result)| result)
        }))
    }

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
        self.call_agent(params, Call { peer, ..Call::new(method, Json::default(), None) }).await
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
        let names_it = awake.agent_id != self.id() && fields.string("sessionId").as_ref() == Some(&awake.agent_id);
        Ok(if names_it { fields.with("sessionId", self.id()).into() } else { result })
    }

    /// Passes on a client's notification, if the session is awake. `subagent` addresses one of its subagents.
    pub fn notify(&self, caller: &Caller, method: &str, params: Object, subagent: Option<&str>) -> Result<()> {
        let cancels = subagent.filter(|_| method == method::CANCEL);
        self.permit(caller, if cancels.is_some() { Action::Cancel } else { forwarding_needs(method)? })?;
        if let Some(awake) = self.0.awake().filter(|_| subagent.is_none_or(|id| self.has_subagent(id))) {
            let params = params.with("sessionId", subagent.unwrap_or(&awake.agent_id));
            awake.instance.send(&Message::notification(method, params), None);
        }
        if cancels.is_some() {
            self.0.step(|machine| {
                machine.cancel_requests(|ballot| ballot.params.string("sessionId").as_deref() == cancels)
            });
        }
        Ok(())
    }

    pub fn has_subagent(&self, id: &str) -> bool {
        self.0.peek(|machine| machine.state.subagents.iter().any(|subagent| subagent == id))
    }
}
