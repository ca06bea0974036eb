//! What acpd asks of a client: votes, and requests that the agent's own are passed on as.

use super::Connection;
use acpd_bridge::agent::Peer;
use acpd_bridge::permission::option_in;
use acpd_bridge::{Action, Error, OpenRequest, Session};
use acpd_wire::event::VoteRefused;
use acpd_wire::extension::{Notification, Notify};
use acpd_wire::plain::{choice_answer, choice_request, form_notice, notice_as_text, without_terminal};
use acpd_wire::{BallotId, Json, Message, Object, Question, RequestId, RpcError, RpcResult, method};
use futures_util::future::BoxFuture;
use serde_json::json;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use tokio::sync::oneshot;

const DIALOG_PREFIX: &str = "ask:";
/// Ends the id of a second dialog for one request.
const AGAIN: &str = ":again";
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

/// The vote that `answer` means. A client that has no forms answers a question as it would a permission request.
pub(super) fn vote_in(session: &Session, request_id: &BallotId, answer: Object) -> Object {
    let question = session.open_request(request_id).filter(|open| open.kind == Question::Elicitation);
    question.and_then(|open| choice_answer(&open.params, &answer)).unwrap_or(answer)
}

impl Connection {
    /// A notice, as part of the reply. It is for this client alone, and in no log.
    pub fn words(session: &Session, notice: &Object) -> Message {
        let params = Object::default().with("sessionId", session.id()).with("update", notice_as_text(notice));
        Message::notification(method::UPDATE, params)
    }

    /// The request that shows `open` to this client, unless it may not answer. If it has no way to, it is told in words.
    pub fn dialog(&self, session: &Session, open: OpenRequest, event_id: Option<u64>) -> Option<Message> {
        let (capabilities, mut params, mut kind) = (self.capabilities(), open.params, open.kind);
        if !self.caller.may(Action::Vote) {
            return None;
        }
        if !capabilities.takes_request(kind.method(), &params) {
            let Some(choice) = choice_request(&params, &open.request_id) else {
                return Some(Self::words(session, &form_notice(&params, session.id())));
            };
            (params, kind) = (choice, Question::Permission);
        }
        let call = params.raw("toolCall").filter(|_| capabilities.understood.output_key.is_none()).map(Json::fields);
        if let Some(call) = call.filter(|call| !call.is_empty()) {
            params.set("toolCall", without_terminal(call));
        }
        if params.raw("sessionId").is_none() || !capabilities.takes_subagents() {
            params.set("sessionId", session.id());
        }
        params.set_path(&["_meta", "qwen", "requestId"], &open.request_id);
        params.set_path(&["_meta", "qwen", "policy"], self.app.bridge.settings().policy);
        event_id.iter().for_each(|id| params.set_path(&["_meta", "qwen", "eventId"], id));
        let mut asked = self.asked.lock();
        asked.note_elicitation(&params);
        asked.dialogs.insert(open.request_id.clone(), (session.clone(), kind));
        Some(Message::request(format!("{DIALOG_PREFIX}{}", open.request_id).as_str(), kind.method(), params))
    }

    /// A second dialog, for a client that has dropped the first. It does not name the request in its `_meta`, since
    /// a reconnecting client in between passes each request on only once.
    pub fn dialog_again(&self, session: &Session, open: OpenRequest) -> Option<Message> {
        let request_id = format!("{}{AGAIN}", open.request_id).as_str().into();
        match self.dialog(session, OpenRequest { request_id, ..open }, None)? {
            Message::Request { id, method, params } => {
                let mut params = params.fields();
                params.set_path(&["_meta", "qwen"], Json::empty());
                Some(Message::Request { id, method, params: params.into() })
            }
            words => Some(words),
        }
    }

    /// The notifications that take away a request's first and second dialog.
    pub fn withdraw_both(&self, request_id: &str, again: bool) -> Vec<Message> {
        let ids = [request_id.to_owned(), format!("{request_id}{AGAIN}")];
        ids.iter().filter_map(|id| self.withdraw_dialog(id, again)).collect()
    }

    /// The notification that takes a dialog away, if the client still shows it, or with `again`, if it was
    /// withdrawn on a stream that may have lost that.
    fn withdraw_dialog(&self, request_id: &str, again: bool) -> Option<Message> {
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
        let (dialog_id, request_id) = (request_id.clone(), BallotId::from(request_id.trim_end_matches(AGAIN)));
        // Dismissing a dialog decides nothing.
        let Some(answer) = outcome
            .ok()
            .map(|answer| answer.fields())
            .filter(|answer| !matches!(option_in(question, answer), Ok(None)))
        else {
            return;
        };
        let Err(error) = session.vote(&self.caller, &request_id, vote_in(&session, &request_id, answer)) else {
            return;
        };
        if !matches!(error, Error::RequestSettled(_) | Error::RequestNotFound(_)) {
            self.asked.lock().dialogs.insert(dialog_id, (session.clone(), question));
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
