//! Takes a client's messages to the bridge, in order.

mod acpd;
mod changes;
mod initialize;
mod list;
mod params;
mod qwen;
mod session;
mod setup;
mod shares;

pub(super) use initialize::initialize;

use super::Connection;
use super::call::{ClientCall, HeldBytes, too_long};
use super::error::to_rpc;
use super::peer::Requester;
use acpd_bridge::agent::Peer;
use acpd_bridge::{Agent, Cancel, Error, MAX_NAME_BYTES, Session};
use acpd_wire::extension::{self, Method, Vote};
use acpd_wire::{Json, Message, Object, RpcError, RpcResult, method};
use std::sync::Arc;
use tokio::sync::OwnedMutexGuard;

/// A bridge error, or one of the front's own.
pub(super) struct RequestError(RpcError);

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        RequestError(to_rpc(error))
    }
}

type Result<T> = std::result::Result<T, RequestError>;

/// A request that is being handled.
pub(super) struct Request {
    connection: Arc<Connection>,
    method: String,
    params: Object,
    /// The params as they came, if they are a list.
    positional: Option<Json>,
    session_id: Option<String>,
    /// Taken by whoever else will answer.
    call: Option<ClientCall>,
    /// Held until the request has started, or is over.
    lane: Option<OwnedMutexGuard<()>>,
    _held: HeldBytes,
}

impl Connection {
    /// Never waits for the message to be handled: a cancel may be right behind it. `named_session` is the session
    /// that the transport says the message is for.
    pub async fn receive(self: &Arc<Self>, message: Message, named_session: Option<&str>) {
        let (id, method, params) = match message {
            Message::Response { id, outcome } => return self.answered(&id, outcome),
            Message::Notification { method, params } if method == method::CANCEL_REQUEST => {
                return params.fields().get("requestId").iter().for_each(|id| self.withdraw(id));
            }
            Message::Notification { method, params } => (None, method, params),
            Message::Request { id, method, params } => (Some(id), method, params),
        };
        self.app.bridge.catalog().tokens().note_use(&self.grant.held);
        let size = params.size();
        let positional = Some(params.clone()).filter(|params| params.text().starts_with('['));
        let params = params.fields();
        let session_id = params.string("sessionId");
        let call = match named_session.zip(session_id.as_deref()) {
            Some((named, given)) if named != given => {
                Err(RpcError::new(RpcError::INVALID_PARAMS, "Acp-Session-Id and params.sessionId differ"))
            }
            _ if [Some(&method), session_id.as_ref()].into_iter().flatten().any(|name| name.len() > MAX_NAME_BYTES) => {
                Err(too_long("A method's name or a session id"))
            }
            _ => self.calls.hold(size).and_then(|held| Ok((ClientCall::begin(self, id.clone())?, held))),
        };
        let (call, _held) = match call {
            Ok(begun) => begun,
            Err(error) => {
                return id.into_iter().for_each(|id| self.send(&Message::Response { id, outcome: Err(error.clone()) }));
            }
        };
        session_id.iter().filter_map(|id| self.feed(id)).for_each(|feed| feed.end_detour());
        let request = Request {
            connection: self.clone(),
            method,
            params,
            positional,
            session_id,
            call: Some(call),
            lane: None,
            _held,
        };
        let mut handling = Box::pin(request.handle(id.is_some()));
        // The first poll takes the lane, so it must not be put off.
        if futures_util::future::poll_immediate(tokio::task::unconstrained(&mut handling)).await.is_none() {
            tokio::spawn(handling);
        }
    }
}

impl Request {
    async fn handle(mut self, wants_answer: bool) {
        if let Some(id) = &self.session_id {
            self.lane = Some(self.connection.calls.lanes.enter(id.clone()).await);
        }
        if !wants_answer {
            if let Err(RequestError(error)) = self.notification().await {
                tracing::debug!("ignoring a notification: {error}");
            }
            return;
        }
        // The stream is chosen now, because the client may open the session stream as soon as history arrives.
        let via = self.setup_stream();
        let outcome = self.dispatch(&via).await.map_err(|RequestError(error)| error);
        let Some(response) = self.call.take().map(|call| call.response(outcome)) else { return };
        match self.method.as_str() {
            method::LOAD | method::RESUME => via.push(self.connection.frame(&response)),
            method::INITIALIZE => {
                self.connection.send(&response);
                self.connection.send_account_notices();
            }
            method::FORK | Vote::NAME => self.connection.send(&response),
            // Qwen's clients expect these responses on the connection stream.
            other if other.starts_with("_qwen/") => self.connection.send(&response),
            _ => self.connection.send_behind(self.session_id.as_deref(), &response),
        }
    }

    async fn dispatch(&mut self, via: &Arc<super::outlet::Outlet>) -> Result<Json> {
        if self.method == method::INITIALIZE {
            return Ok(Box::pin(initialize(&self.connection, &self.params)).await);
        }
        if self.connection.capabilities.lock().is_none() {
            return Err(RequestError(RpcError::new(RpcError::INVALID_REQUEST, "Send initialize first")));
        }
        self.check_confinement()?;
        match self.method.as_str() {
            method::PROMPT => self.prompt().await,
            // The others are boxed, so that a prompt's future stays small.
            _ => Box::pin(self.dispatch_other(via)).await,
        }
    }

    async fn dispatch_other(&mut self, via: &Arc<super::outlet::Outlet>) -> Result<Json> {
        match self.method.as_str() {
            method::NEW | method::FORK => self.create().await,
            method::LOAD | method::RESUME => self.open(via).await,
            method::STEER => self.steer().await,
            method::LIST => self.list().await,
            method::CLOSE | "_qwen/session/detach" => self.detach().await,
            method::CANCEL => self.notification().await.map(|()| Json::empty()),
            method::DELETE => self.delete().await,
            method::SET_MODE | method::SET_MODEL | method::SET_CONFIG_OPTION => self.choose().await,
            method::SET_TITLE => self.set_title().await,
            method::ARCHIVE | method::UNARCHIVE => self.archive().await,
            method::STATUS => self.status().await,
            own if own == Vote::NAME || own.starts_with(extension::PREFIX) => self.own_method().await,
            qwen if qwen.starts_with("_qwen/") => {
                crate::qwen::params::check_sizes(self.params.iter())?;
                let (connection, method, params) = (self.connection.clone(), self.method.clone(), self.params.clone());
                self.wait_for(qwen::call(&connection, &method, params)).await
            }
            _ => self.forward().await.map(|result| self.connection.capabilities().with_options(result)),
        }
    }

    async fn forward(&mut self) -> Result<Json> {
        let (caller, method, params, peer) =
            (self.connection.caller.clone(), self.method.clone(), self.params.clone(), self.peer());
        acpd_bridge::forwarding_needs(&method)?;
        if self.session_id.is_some() {
            let session = self.session().await?;
            self.wait_for(async { session.forward(&caller, &method, params, peer).await.map_err(to_rpc) }).await
        } else {
            let (agent, params) = (self.agent()?, self.positional.take().unwrap_or_else(|| params.into()));
            self.wait_for(async { agent.forward(&method, params, peer).await.map_err(to_rpc) }).await
        }
    }

    async fn notification(&self) -> Result<()> {
        self.check_confinement()?;
        let (connection, params) = (&self.connection, self.params.clone());
        let Some(id) = &self.session_id else {
            return Ok(self.agent()?.notify(&self.method, self.positional.clone().unwrap_or_else(|| params.into()))?);
        };
        let root = || {
            let sessions: Vec<_> = connection.feeds.lock().values().map(|feed| feed.session.clone()).collect();
            sessions.into_iter().find(|session| session.has_subagent(id))
        };
        if let Some(root) = connection.feed(id).is_none().then(root).flatten() {
            return Ok(root.notify(&connection.caller, &self.method, params, Some(id))?);
        }
        let session = self.session().await?;
        match self.method.as_str() {
            method::CANCEL => session.cancel(&connection.caller, &Cancel::Own).map(drop)?,
            other => session.notify(&connection.caller, other, params, None)?,
        }
        Ok(())
    }

    /// Lets the session's next message start, and waits for something that the client may withdraw.
    async fn wait_for(&mut self, work: impl Future<Output = RpcResult>) -> Result<Json> {
        self.lane = None;
        match &self.call {
            Some(call) => call.unless_withdrawn(work).await.map_err(RequestError),
            None => work.await.map_err(RequestError),
        }
    }

    /// The session that the request names, closed or not. Its own methods refuse what a closed one cannot do.
    async fn session(&self) -> Result<Session> {
        self.find_session(&self.required::<String>("sessionId")?).await
    }

    async fn find_session(&self, id: &str) -> Result<Session> {
        match self.connection.feed(id) {
            Some(feed) => Ok(feed.session.clone()),
            None => Ok(self.connection.app.bridge.stored_session(&self.connection.caller, id).await?),
        }
    }

    /// The endpoint's agent, in the first workspace.
    fn agent(&self) -> Result<Agent> {
        Ok(self.connection.app.bridge.agent(&self.connection.caller, self.connection.agent.as_deref())?)
    }

    fn peer(&self) -> Option<Arc<dyn Peer>> {
        let request = self.call.as_ref()?.id.clone();
        Some(Arc::new(Requester {
            connection: Arc::downgrade(&self.connection),
            request,
            session: self.session_id.clone(),
        }))
    }
}
