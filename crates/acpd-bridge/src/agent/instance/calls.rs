//! Requests to an agent whose answer a task waits for. Prompts are not among them: their answers are routed like
//! updates, so that they survive the daemon.

use super::{Instance, Life};
use crate::agent::Peer;
use crate::agent::presets::driving::{QUOTA_NOTICE, with_reset_from};
use crate::{Error, Limit, Result};
use acpd_wire::{Json, Message, RpcError, method};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// Calls that nobody waits for any more are remembered up to this many, in case they make a session.
const MAX_ABANDONED: usize = 1024;
const MAX_BACKLOG_BYTES: usize = 128 * 1024 * 1024;

pub(crate) struct Call<'a> {
    pub method: &'a str,
    pub params: Json,
    pub timeout: Option<Duration>,
    /// Gets the agent's questions about this request.
    pub peer: Option<Arc<dyn Peer>>,
}

impl<'a> Call<'a> {
    pub fn new(method: &'a str, params: impl Into<Json>, timeout: impl Into<Option<Duration>>) -> Self {
        Call { method, params: params.into(), timeout: timeout.into(), peer: None }
    }
}

/// While this lives, the agent's further output waits, so that the caller can act on a reply before the lines that
/// follow it are routed. It must not be held across another call.
pub(crate) struct Hold(#[expect(dead_code, reason = "dropping it is the signal")] oneshot::Sender<()>);

struct Pending {
    reply: oneshot::Sender<Result<(Json, Hold)>>,
    makes_session: bool,
    peer: Option<Arc<dyn Peer>>,
}

pub(super) struct Calls {
    /// Differs between daemons, so that a late answer to an earlier one settles nothing.
    prefix: u32,
    count: u64,
    pending: HashMap<String, Pending>,
}

impl Calls {
    pub fn new() -> Self {
        Calls { prefix: uuid::Uuid::new_v4().as_fields().0, count: 0, pending: HashMap::new() }
    }

    fn next_id(&mut self) -> String {
        self.count += 1;
        format!("{:x}-{}", self.prefix, self.count)
    }

    pub fn is_making_a_session(&self) -> bool {
        self.pending.values().any(|pending| pending.makes_session && !pending.reply.is_closed())
    }

    pub fn peer(&self, id: &str) -> Option<Arc<dyn Peer>> {
        self.pending.get(id)?.peer.clone()
    }

    pub fn fail_all(&mut self, error: &Error) {
        for (_, pending) in self.pending.drain() {
            let _ = pending.reply.send(Err(error.clone()));
        }
    }
}

/// Withdraws a call when its caller stops waiting.
struct Waiting<'a>(&'a Instance, String);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Waiting(instance, id) = self;
        let mut state = instance.state.lock();
        let Some(pending) = state.calls.pending.get(id) else { return };
        if !pending.makes_session || state.calls.pending.len() > MAX_ABANDONED {
            state.calls.pending.remove(id);
        }
        drop(state);
        instance.cancel_request(id);
    }
}

impl Instance {
    /// Dropping the future tells the agent with `$/cancel_request`.
    pub async fn call(&self, call: Call<'_>) -> Result<Json> {
        self.call_holding(call).await.map(|(result, _)| result)
    }

    pub async fn call_holding(&self, call: Call<'_>) -> Result<(Json, Hold)> {
        self.check_backlog(&call.params)?;
        let makes_session = matches!(call.method, method::NEW | method::FORK);
        // The calls of a wake may wait for room, since the prompt behind them has been accepted.
        if makes_session || call.method == method::LIST {
            self.check_is_read()?;
        }
        let (reply, replied) = oneshot::channel();
        let waiting = {
            let mut state = self.state.lock();
            if let Life::Ended(error) = &state.life {
                return Err(error.clone());
            }
            let id = state.calls.next_id();
            state.calls.pending.insert(id.clone(), Pending { reply, makes_session, peer: call.peer });
            Waiting(self, id)
        };
        self.request(&waiting.1, call.method, call.params);
        let replied = match call.timeout {
            Some(after) => {
                tokio::time::timeout(after, replied).await.map_err(|_| self.timed_out(call.method, after))?
            }
            None => replied.await,
        };
        replied.unwrap_or(Err(Error::ShuttingDown))
    }

    /// Passes on a client's notification.
    pub fn notify(&self, method: &str, params: Json) -> Result<()> {
        self.check_backlog(&params)?;
        self.send(&Message::notification(method, params), None);
        Ok(())
    }

    /// Turns a client away well before the backlog would cost everyone their agent.
    fn check_backlog(&self, params: &Json) -> Result<()> {
        let waiting = self.outbox.waiting_bytes();
        match waiting > 0 && waiting + params.size() > MAX_BACKLOG_BYTES {
            true => Err(Limit::AgentBacklog.reached(MAX_BACKLOG_BYTES)),
            false => Ok(()),
        }
    }

    /// Sends a request whose answer does not matter.
    pub fn tell(&self, method: &str, params: Json) {
        let id = self.state.lock().calls.next_id();
        self.request(&id, method, params);
    }

    fn request(&self, id: &str, method: &str, params: Json) {
        let known = self.hello().and_then(|hello| hello.known);
        let params = known.into_iter().fold(params, |params, known| known.own_params(method, params));
        self.send(&Message::request(id, method, params), None);
    }

    fn timed_out(&self, method: &str, after: Duration) -> Error {
        if let Err(cause) = self.check_is_read() {
            return cause;
        }
        let hint = match self.listeners().iter().any(|listener| listener.waits_for_a_person()) {
            true => format!(
                ". Another session in the same agent process is waiting for a permission request to be answered, \
                 which may block it: answer that request, or use {}",
                self.context.settings.names.session_isolation
            ),
            false => String::new(),
        };
        Error::AgentTimeout { method: method.into(), after, hint }
    }

    /// Hands an answer to its caller, and waits until the caller has acted on it.
    pub(super) async fn settle(&self, id: &str, outcome: std::result::Result<Json, RpcError>) {
        let Some(pending) = self.state.lock().calls.pending.remove(id) else { return };
        let (hold, released) = oneshot::channel();
        let outcome = outcome.map(|result| (result, Hold(hold))).map_err(|error| Error::Agent(self.explained(error)));
        if let Err(Ok((result, _))) = pending.reply.send(outcome)
            && let Some(too_late) = result.fields().string("sessionId").filter(|_| pending.makes_session)
        {
            self.close_session(&too_late);
        }
        let _ = released.await;
    }

    /// Adds what to do to an error that a person can mend, such as how to sign in.
    pub(super) fn explained(&self, mut error: RpcError) -> RpcError {
        if let Some(hello) = self.hello().filter(|_| error.code == RpcError::AUTH_REQUIRED) {
            error.message = format!("{}. {}", error.cause().trim_end_matches('.'), hello.sign_in_hint());
        } else if let Some(remedy) = self.hello().and_then(|hello| hello.known?.remedy(&error)) {
            error = RpcError::new(error.code, format!("{} {remedy}", error.cause()));
            // Agents read their settings once, so only a fresh process sees mended ones.
            self.retire(None);
        }
        let quota = self.state.lock().account.iter().find(|notice| notice.method == QUOTA_NOTICE).cloned();
        quota.into_iter().fold(error, |error, quota| with_reset_from(&quota.params, error, jiff::Timestamp::now()))
    }
}
