//! What acpd asks of a client: votes, and requests that the agent's own are passed on as.

use super::Connection;
use acpd_bridge::agent::Peer;
use acpd_bridge::permission::option_in;
use acpd_bridge::{Action, Error, OpenRequest, Session};
use acpd_wire::event::VoteRefused;
use acpd_wire::extension::{Notification, Notify};
use acpd_wire::{BallotId, Json, Message, Object, Question, RequestId, RpcError, RpcResult, method};
use futures_util::future::BoxFuture;
use serde_json::json;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use tokio::sync::oneshot;

const DIALOG_PREFIX: &str = "ask:";
/// How many withdrawn dialogs are remembered, so that a late answer is reported as such; and how many URL
/// elicitations, so that their completion finds its client.
const REMEMBERED: usize = 128;

#[derive(Default)]
pub(super) struct RequestsToClient {
    /// The open requests that the client has been shown and has not answered, by their `requestId`.
    dialogs: HashMap<BallotId, (Session, Question)>,
    withdrawn: VecDeque<(BallotId, (Session, Question))>,
    elicitations: VecDeque<String>,
    passed_on: HashMap<RequestId, (Option<String>, oneshot::Sender<RpcResult>)>,
    passed_on_count: u64,
    pub watches_list: bool,
}

impl RequestsToClient {
    fn note_elicitation(&mut self, params: &Object) {
        if let Some(id) = params.string("elicitationId") {
            self.elicitations.truncate(REMEMBERED - 1);
            self.elicitations.push_front(id);
        }
    }

    /// Whether the elicitation that `params` names was shown to this client.
    pub fn take_elicitation(&mut self, params: &Object) -> bool {
        let (id, before) = (params.string("elicitationId"), self.elicitations.len());
        self.elicitations.retain(|shown| Some(shown) != id.as_ref());
        self.elicitations.len() < before
    }
}

fn cancel_request(id: impl serde::Serialize) -> Message {
    Message::notification(method::CANCEL_REQUEST, json!({"requestId": id}))
}

impl Connection {
    /// The request that shows `open` to this client, unless it could not answer.
    pub fn dialog(&self, session: &Session, open: OpenRequest, event_id: Option<u64>) -> Option<Message> {
        let (capabilities, mut params) = (self.capabilities(), open.params);
        if !self.caller.may(Action::Vote) || !capabilities.takes_request(open.kind.method(), &params) {
            return None;
        }
        if params.raw("sessionId").is_none() || !capabilities.takes_subagents() {
            params.set("sessionId", session.id());
        }
        params.set_path(&["_meta", "qwen", "requestId"], &open.request_id);
        params.set_path(&["_meta", "qwen", "policy"], self.app.bridge.settings().policy);
        event_id.iter().for_each(|id| params.set_path(&["_meta", "qwen", "eventId"], id));
        let mut asked = self.asked.lock();
        asked.note_elicitation(&params);
        asked.dialogs.insert(open.request_id.clone(), (session.clone(), open.kind));
        Some(Message::request(format!("{DIALOG_PREFIX}{}", open.request_id).as_str(), open.kind.method(), params))
    }

    /// The notification that takes a dialog away, if the client still shows it, or with `again`, if it was
    /// withdrawn on a stream that may have lost that.
    pub fn withdraw_dialog(&self, request_id: &str, again: bool) -> Option<Message> {
        let mut asked = self.asked.lock();
        let earlier = asked.withdrawn.iter().position(|(id, _)| again && id == request_id);
        let dialog = asked.dialogs.remove_entry(request_id).or_else(|| asked.withdrawn.remove(earlier?))?;
        asked.withdrawn.truncate(REMEMBERED - 1);
        asked.withdrawn.push_front(dialog);
        Some(cancel_request(format!("{DIALOG_PREFIX}{request_id}")))
    }

    pub fn shows_dialog(&self, request_id: &str) -> bool {
        self.asked.lock().dialogs.contains_key(request_id)
    }

    /// The notifications that take away a session's dialogs, except those to `keep`.
    pub fn withdraw_dialogs(&self, session: &Session, keep: impl Fn(&str) -> bool) -> Vec<Message> {
        let shown: Vec<_> = self
            .asked
            .lock()
            .dialogs
            .iter()
            .filter(|(_, (other, _))| other.id() == session.id())
            .map(|(id, _)| id.clone())
            .collect();
        shown.iter().filter(|id| !keep(id)).filter_map(|id| self.withdraw_dialog(id, false)).collect()
    }

    /// Fails the requests that were passed on for a session, and gives the notifications that say so.
    pub fn withdraw_passed_on(&self, session: &Session) -> Vec<Message> {
        let mut asked = self.asked.lock();
        let withdrawn = asked.passed_on.extract_if(|_, (other, _)| other.as_deref() == Some(session.id()));
        withdrawn.map(|(id, _)| cancel_request(id)).collect()
    }

    /// Takes the client's answer. One that matches nothing asked of this connection is ignored.
    pub fn answered(&self, id: &RequestId, outcome: RpcResult) {
        let mut asked = self.asked.lock();
        if let Some((_, waiting)) = asked.passed_on.remove(id) {
            return drop(waiting.send(outcome));
        }
        let Some(request_id) = id.as_string().and_then(|id| id.strip_prefix(DIALOG_PREFIX).map(BallotId::from)) else {
            return;
        };
        let late =
            asked.withdrawn.iter().position(|(id, _)| *id == request_id).and_then(|at| asked.withdrawn.remove(at));
        let Some((session, question)) = asked.dialogs.remove(&request_id).or(late.map(|(_, dialog)| dialog)) else {
            return;
        };
        drop(asked);
        // Dismissing a dialog decides nothing.
        let Some(answer) = outcome
            .ok()
            .map(|answer| answer.fields())
            .filter(|answer| !matches!(option_in(question, answer), Ok(None)))
        else {
            return;
        };
        let Err(error) = session.vote(&self.caller, &request_id, answer) else { return };
        if !matches!(error, Error::RequestSettled(_) | Error::RequestNotFound(_)) {
            self.asked.lock().dialogs.insert(request_id.clone(), (session.clone(), question));
        }
        let notice = VoteRefused { request_id, message: error.to_string(), code: error.code().into() };
        self.send_behind(Some(session.id()), &Notify::of(session.id(), &notice).to_message());
    }
}

/// The sender of one request, as the agent's way back to it.
pub(super) struct Requester {
    pub connection: Weak<Connection>,
    pub request: RequestId,
    pub session: Option<String>,
}

impl Peer for Requester {
    fn can(&self, method: &str, params: &Json) -> bool {
        self.connection.upgrade().is_some_and(|connection| {
            let present = !connection.closed.is_cancelled()
                && self.session.as_ref().is_none_or(|id| connection.feed(id).is_some());
            present && connection.capabilities().takes_request(method, &params.fields())
        })
    }

    fn call(&self, method: &str, params: Json) -> BoxFuture<'static, RpcResult> {
        let left = || RpcError::new(RpcError::INTERNAL, "The client that was to serve this request has left");
        let Some(connection) = self.connection.upgrade().filter(|connection| !connection.closed.is_cancelled()) else {
            return Box::pin(async move { Err(left()) });
        };
        let mut params = params.fields();
        if method == method::ELICIT {
            params.set("requestId", &self.request);
        }
        let (answer, answered) = oneshot::channel();
        let mut asked = connection.asked.lock();
        asked.passed_on_count += 1;
        let id = RequestId::from(format!("call:{}", asked.passed_on_count).as_str());
        asked.note_elicitation(&params);
        asked.passed_on.insert(id.clone(), (self.session.clone(), answer));
        drop(asked);
        connection.send_behind(self.session.as_deref(), &Message::request(id.clone(), method, params));
        let guard = WithdrawOnDrop { connection, id, session: self.session.clone() };
        Box::pin(async move {
            let _guard = guard;
            answered.await.unwrap_or_else(|_| Err(left()))
        })
    }
}

/// Withdraws a request that is dropped unanswered.
struct WithdrawOnDrop {
    connection: Arc<Connection>,
    id: RequestId,
    session: Option<String>,
}

impl Drop for WithdrawOnDrop {
    fn drop(&mut self) {
        let unanswered = self.connection.asked.lock().passed_on.remove(&self.id).is_some();
        if unanswered {
            self.connection.send_behind(self.session.as_deref(), &cancel_request(&self.id));
        }
    }
}
