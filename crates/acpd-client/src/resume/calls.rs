//! What has been asked of the daemon and not yet answered.

use super::history::History;
use super::{Resumer, is_restart};
use crate::error_kind;
use crate::link::Outgoing;
use acpd_wire::event::{Authorship, CloseReason, EventData, PromptAnswer, SessionClosed, TurnComplete, Warning};
use acpd_wire::extension::{self, CancelPrompt, Method, Notification, Notify, Vote};
use acpd_wire::meta::{self, PromptMeta, SetupResultMeta};
use acpd_wire::{Json, Message, Object, PromptId, RequestId, RpcError, RpcResult, method};
use serde_json::json;
use std::time::UNIX_EPOCH;

/// As many as the daemon takes from one connection.
const MAX_CALLS: usize = 1024;
/// Room for the JSON-RPC envelope around params or a result.
const ENVELOPE_BYTES: usize = 256;

pub struct PendingCall {
    /// `None` for a notification, which is done with once a link has it.
    id: Option<RequestId>,
    method: String,
    params: Object,
    /// The params as they are sent, which need not be an object.
    sent_as: Json,
    session: Option<String>,
    key: Option<String>,
    /// Made here, so its response is not for the program.
    is_own: bool,
    on_link: bool,
    /// How many links have had it.
    tries: u32,
    cancelled: bool,
    history: History,
}

impl PendingCall {
    fn new(id: Option<RequestId>, method: String, sent_as: Json) -> Self {
        let params = sent_as.fields();
        let session = params.string("sessionId");
        // A new session and a fork have their key in the same field as a prompt.
        let key = meta::read::<PromptMeta>(&params).and_then(|meta| meta.idempotency_key);
        let (is_own, on_link, tries, cancelled, history) = Default::default();
        PendingCall { id, method, params, sent_as, session, key, is_own, on_link, tries, cancelled, history }
    }

    fn is(&self, method: &str, session: &str) -> bool {
        self.method == method && self.session.as_deref() == Some(session)
    }

    fn attaches(&self) -> bool {
        matches!(self.method.as_str(), method::LOAD | method::RESUME)
    }

    /// Whether sending it twice does what sending it once does.
    fn is_repeatable(&self) -> bool {
        match self.method.as_str() {
            CancelPrompt::NAME => self
                .sent_as
                .parse::<CancelPrompt>()
                .is_ok_and(|cancel| cancel.prompt_id.is_some() || cancel.idempotency_key.is_some()),
            method::AUTHENTICATE | method::LOGOUT | "auth/status" | "quota/status" => true,
            method::LIST | method::STATUS | Vote::NAME => true,
            // A second undo would take back one more turn, so acpd's own methods are repeated only if they are listed.
            name if name.starts_with(extension::PREFIX) => {
                let harmless =
                    ["status", "start", "sessions", "list", "watch", "get", "history", "diff", "end", "allow"];
                name.rsplit('/').next().is_some_and(|verb| harmless.contains(&verb))
            }
            name => method::SESSION_REQUESTS.contains(&name),
        }
    }

    fn is_for_later(&self) -> bool {
        let time = meta::read::<PromptMeta>(&self.params).and_then(|meta| meta.not_before);
        time.is_some_and(|time| UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_millis() < time.into()))
    }

    fn cancellation(&self) -> RpcResult {
        match self.method.as_str() {
            method::PROMPT => Ok(json!({"stopReason": "cancelled"}).into()),
            _ => Err(RpcError::new(RpcError::CANCELLED, "Request cancelled")),
        }
    }
}

fn connection_lost(why: String) -> RpcError {
    RpcError::new(RpcError::INTERNAL, why).with_data(json!({"errorKind": "connection_lost"}))
}

impl Resumer {
    pub(super) fn call(&mut self, id: Option<RequestId>, method: String, params: Json) {
        let mut call = PendingCall::new(id, method, params);
        if call.key.is_none()
            && matches!(call.method.as_str(), method::PROMPT | method::STEER | method::NEW | method::FORK)
        {
            call.key = Some(self.mint());
            meta::write(&mut call.params, &PromptMeta { idempotency_key: call.key.clone(), ..PromptMeta::default() });
            call.sent_as = call.params.clone().into();
        }
        let crowded = || RpcError::new(RpcError::OVERLOADED, format!("{MAX_CALLS} requests are waiting already"));
        match self.oversize(call.sent_as.text().len()).or_else(|| (self.calls.len() >= MAX_CALLS).then(crowded)) {
            Some(error) => self.finish(call, Err(error)),
            None => self.calls.push(call),
        }
    }

    fn call_own(&mut self, method: &str, params: Json) {
        let id = self.mint().as_str().into();
        self.calls.push(PendingCall { is_own: true, ..PendingCall::new(Some(id), method.into(), params) });
    }

    /// The daemon closes a link that brings too large a message, and would close the next as well.
    pub(super) fn oversize(&self, bytes: usize) -> Option<RpcError> {
        let max = self.max_message_bytes.filter(|max| bytes + ENVELOPE_BYTES > *max)?;
        let why = format!("The message is larger than the daemon's limit of {max} bytes (--max-body-bytes)");
        Some(RpcError::new(RpcError::INVALID_REQUEST, why).with_data(json!({"errorKind": "message_too_large"})))
    }

    /// Resumes the sessions that the link lacks, and sends every call that need not wait for that.
    pub(super) fn advance(&mut self) {
        if !self.online {
            return;
        }
        let lacking = self.sessions.iter().filter(|(id, session)| {
            let mut its_calls = self.calls.iter().filter(|call| call.session.as_ref() == Some(id));
            !session.attached
                && (!session.dormant || its_calls.clone().count() > 0)
                && !its_calls.any(PendingCall::attaches)
        });
        for params in Vec::from_iter(lacking.map(|(id, session)| session.resumption(id))) {
            self.call_own(method::RESUME, params.into());
        }
        for at in 0..self.calls.len() {
            let call = &self.calls[at];
            if call.on_link || self.must_wait(call) {
                continue;
            }
            let follow = call.session.clone().filter(|_| call.attaches() || call.method == method::PROMPT);
            self.to_daemon.extend(follow.map(Outgoing::Follow));
            let (method, params) = (call.method.clone(), call.sent_as.clone());
            self.tell_daemon(match call.id.clone() {
                Some(id) => Message::Request { id, method, params },
                None => Message::Notification { method, params },
            });
            let call = &mut self.calls[at];
            (call.on_link, call.tries) = (true, call.tries + 1);
            if call.cancelled {
                self.cancel_by_key(at);
            }
        }
        self.calls.retain(|call| call.id.is_some() || !call.on_link);
        if self.calls.iter().any(|call| !call.on_link && !self.must_wait(call)) {
            self.advance();
        }
    }

    /// A response must follow the session's events, two set-ups of one session would mix their frames, and an id
    /// that the program uses again is not free until the link has answered it.
    fn must_wait(&self, call: &PendingCall) -> bool {
        if call.id.as_ref().is_some_and(|id| self.answered.contains(id)) {
            return true;
        }
        let Some(id) = &call.session else { return false };
        match call.attaches() {
            true => self.calls.iter().any(|other| other.on_link && other.attaches() && other.session == call.session),
            false => self.sessions.get(id).is_some_and(|session| !session.attached),
        }
    }

    pub(super) fn responded(&mut self, id: &RequestId, outcome: RpcResult) {
        if let Some(at) = self.answered.iter().position(|answered| answered == id) {
            self.answered.swap_remove(at);
            return self.advance();
        }
        // The link is about to end, and the call goes out on the next.
        if outcome.as_ref().is_err_and(is_restart) {
            let refused = self.calls.iter_mut().find(|call| call.id.as_ref() == Some(id));
            return refused.into_iter().for_each(|call| call.tries -= u32::from(!call.is_repeatable()));
        }
        let Some(at) = self.calls.iter().position(|call| call.on_link && call.id.as_ref() == Some(id)) else { return };
        let mut call = self.calls.remove(at);
        let session = call.session.clone().unwrap_or_default();
        let mut outcome = match (call.method.as_str(), outcome) {
            (method::CLOSE | method::DELETE, Err(error))
                if call.tries > 1 && error_kind(&error).as_deref() == Some("session_not_found") =>
            {
                Ok(Json::empty())
            }
            (_, outcome) => outcome,
        };
        match (call.method.as_str(), &outcome) {
            (method::RESUME, Ok(result)) if call.is_own => {
                let result = result.fields();
                self.sessions.get_mut(&session).into_iter().for_each(|session| session.attach(&result));
                if meta::read::<SetupResultMeta>(&result).is_some_and(|meta| meta.resync_required) {
                    self.reopen_dialogs_of(&session);
                }
            }
            (method::RESUME, Err(error)) if call.is_own => self.resume_failed(&session, error),
            (method::LOAD | method::RESUME, Ok(result)) => {
                self.reopen_dialogs_of(&session);
                self.opened(session, &call.params, &result.fields(), call.history.turn.take());
                if !call.history.finish(&mut self.to_app) {
                    outcome = Err(connection_lost("The history changed during an outage; load it again".into()));
                }
            }
            (method::NEW | method::FORK, Ok(result)) => {
                let result = result.fields();
                let session = result.string("sessionId").unwrap_or_default();
                self.to_daemon.push_back(Outgoing::Follow(session.clone()));
                self.opened(session, &call.params, &result, None);
            }
            (method::CLOSE | method::DELETE, Ok(_)) => self.forget(&session),
            _ => {}
        }
        self.finish(call, outcome);
        self.advance();
    }

    /// Answers a prompt at the event that ends it. After an outage, its response may come long after that event.
    pub(super) fn prompt_ended(&mut self, session: &str, mut answer: PromptAnswer, end: Option<TurnComplete>) {
        if answer.name != self.person || answer.result.is_none() && answer.error.is_none() {
            return;
        }
        let (key, outcome) = (answer.idempotency_key.take(), answer.into_outcome(end));
        let is_its = |call: &PendingCall| call.is(method::PROMPT, session) && call.key == key;
        for call in Vec::from_iter(self.calls.extract_if(.., |call| is_its(call))) {
            self.answered.extend(call.id.clone().filter(|_| call.on_link));
            self.finish(call, outcome.clone());
        }
    }

    /// A prompt on a link that lacks its session would be answered without its output, so it fails instead.
    fn resume_failed(&mut self, id: &str, error: &RpcError) {
        self.sessions.get_mut(id).into_iter().for_each(|session| session.dormant = true);
        self.withdraw_dialogs_of(id);
        let waits = |call: &mut PendingCall| call.session.as_deref() == Some(id) && !call.attaches();
        if error_kind(error).as_deref() == Some("session_not_found") {
            self.tell_app_of(id, &SessionClosed { reason: CloseReason::Deleted, closed_by: None });
            return self.forget(id);
        }
        let message = format!("The session cannot be followed until it is used again: {}", error.cause());
        self.tell_app_of(id, &Warning { code: "resume_refused".into(), message });
        for call in Vec::from_iter(self.calls.extract_if(.., waits)) {
            self.finish(call, Err(error.clone()));
        }
    }

    fn tell_app_of(&mut self, session: &str, event: &impl EventData) {
        self.tell_app(&Notify::of(&session.into(), event).to_message());
    }

    fn finish(&mut self, call: PendingCall, outcome: RpcResult) {
        if let Some(id) = call.id.filter(|_| !call.is_own) {
            self.tell_app(&Message::Response { id, outcome });
        }
    }

    pub(super) fn interrupt_calls(&mut self) {
        for mut call in std::mem::take(&mut self.calls) {
            // The next link makes its own resumes and cancels by key, from the state that it finds.
            if call.is_own && (call.attaches() || call.params.raw("idempotencyKey").is_some()) {
                continue;
            }
            if call.cancelled && call.method != method::PROMPT {
                let outcome = call.cancellation();
                self.finish(call, outcome);
            } else if call.tries > 0 && !call.is_repeatable() {
                let why = format!("The link to the daemon broke during {}, which may or may not have run", call.method);
                self.finish(call, Err(connection_lost(why)));
            } else {
                call.history.begin_again();
                self.calls.push(PendingCall { on_link: false, ..call });
            }
        }
    }

    /// Ends every call, since there will be no further link.
    pub fn fail(&mut self, why: &str) {
        for call in std::mem::take(&mut self.calls) {
            self.finish(call, Err(connection_lost(why.into())));
        }
    }

    /// `session/cancel` means whatever runs when it arrives, so it is turned into cancels that name their prompts.
    pub(super) fn cancel_turns(&mut self, params: Json) {
        let id = params.fields().string("sessionId").unwrap_or_default();
        let is_stopped = |call: &PendingCall| call.is(method::PROMPT, &id) && !call.is_for_later();
        let own = Vec::from_iter((0..self.calls.len()).filter(|&at| is_stopped(&self.calls[at])));
        if !own.is_empty() {
            // Queued prompts are cancelled first, or each would start as the one before it ends.
            return own.into_iter().rev().for_each(|at| self.cancel(at));
        }
        let session = self.sessions.get(&id);
        match session.and_then(|session| session.turn.clone()) {
            Some(prompt) => {
                let cancel = CancelPrompt { session_id: id.into(), prompt_id: Some(prompt), idempotency_key: None };
                self.call_own(CancelPrompt::NAME, Json::of(&cancel));
            }
            None if self.online && session.is_none_or(|session| session.attached) => {
                self.tell_daemon(Message::notification(method::CANCEL, params));
            }
            None => {}
        }
    }

    pub(super) fn cancel_request(&mut self, params: Json) {
        let id = params.fields().get::<RequestId>("requestId");
        if let Some(at) = self.calls.iter().position(|call| id.is_some() && call.id == id) {
            self.cancel(at);
        }
    }

    fn cancel(&mut self, at: usize) {
        let call = &mut self.calls[at];
        match (call.method == method::PROMPT, call.on_link) {
            _ if std::mem::replace(&mut call.cancelled, true) => {}
            (true, true) => self.cancel_by_key(at),
            (true, false) if call.tries > 0 => {}
            (false, true) => {
                let params = json!({"requestId": call.id});
                self.tell_daemon(Message::notification(method::CANCEL_REQUEST, params));
            }
            (_, false) => {
                let outcome = call.cancellation();
                let call = self.calls.remove(at);
                self.finish(call, outcome);
            }
        }
    }

    fn cancel_by_key(&mut self, at: usize) {
        let call = &self.calls[at];
        let (session_id, idempotency_key) = (call.session.as_deref().unwrap_or_default().into(), call.key.clone());
        self.call_own(CancelPrompt::NAME, Json::of(&CancelPrompt { session_id, prompt_id: None, idempotency_key }));
    }

    /// Says whether the session is being loaded, so that `line` is history. `turn` is the prompt that it echoes.
    pub(super) fn replayed(&mut self, session: &str, line: &str, turn: Option<&PromptId>) -> bool {
        let load = self.calls.iter_mut().find(|call| call.on_link && call.is(method::LOAD, session));
        let Some(PendingCall { history, .. }) = load else { return false };
        history.take(line, &mut self.to_app);
        history.turn = turn.cloned().or(history.turn.take());
        true
    }

    pub(super) fn has_sent(&self, prompt: &Authorship) -> bool {
        let is_own =
            |key: &String| key.starts_with(&self.name) || self.calls.iter().any(|call| call.key.as_ref() == Some(key));
        prompt.sender.name == self.person && prompt.idempotency_key.as_ref().is_some_and(is_own)
    }

    /// Whether the program is waiting for the daemon.
    pub fn is_awaited(&self) -> bool {
        self.calls.iter().any(|call| call.id.is_some() && !call.is_own)
    }

    /// Whether a message or a cancel of the program's may not have reached the daemon.
    pub fn has_undelivered(&self) -> bool {
        let is_undelivered = |call: &PendingCall| match call.is_own {
            true => call.method == CancelPrompt::NAME,
            false => !call.on_link && (call.tries == 0 || call.cancelled),
        };
        !self.to_daemon.is_empty() || self.holds_answers() || self.calls.iter().any(is_undelivered)
    }

    /// Whether closing now would lose nothing: all is sent, and only turns are still going on.
    pub fn is_settled(&self) -> bool {
        let is_left_to_run = |call: &PendingCall| call.method == method::PROMPT && call.tries > 0 && !call.cancelled;
        self.to_daemon.is_empty() && !self.holds_answers() && self.calls.iter().all(is_left_to_run)
    }
}
