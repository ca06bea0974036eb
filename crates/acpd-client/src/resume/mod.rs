//! The rules that make a series of links look like one connection. They do no I/O and know no time.
//!
//! Invariant: a session's cursor names the last event whose frames are all in `to_app`, or were withheld on purpose.

mod calls;
mod dialogs;
mod frame;
mod history;
mod sessions;
#[cfg(test)]
mod tests;

use crate::error_kind;
use crate::link::Outgoing;
use acpd_wire::meta::{self, ConnectionMeta, InitializeMeta};
use acpd_wire::{Json, Message, RequestId, RpcError, method};
use calls::PendingCall;
use dialogs::Dialog;
use sessions::Session;
use std::collections::{HashMap, VecDeque};
use std::fmt::Write;

#[derive(Default)]
pub struct Resumer {
    /// Lines for the program.
    pub to_app: String,
    /// For the present link. What is lost with it is made again from the state below.
    pub to_daemon: VecDeque<Outgoing>,
    /// Begins every id and key that is made here.
    name: String,
    minted: u64,
    /// The program has asked to be shown its own prompts.
    wants_echo: bool,
    online: bool,
    max_message_bytes: Option<usize>,
    /// The name of the token; the shared one has none.
    person: Option<String>,
    /// In the order in which they were made.
    calls: Vec<PendingCall>,
    /// Prompts that were answered from the event that ended them, and whose responses this link has yet to bring.
    answered: Vec<RequestId>,
    sessions: HashMap<String, Session>,
    /// The session whose log holds each subagent's events.
    subagents: HashMap<String, String>,
    dialogs: Vec<Dialog>,
}

impl Resumer {
    /// `name` is unique among all clients, and `initialize` is the program's params of that method.
    pub fn new(name: String, initialize: &Json) -> Self {
        let wants_echo =
            meta::read::<InitializeMeta>(&initialize.fields()).and_then(|meta| meta.echo_prompts) == Some(true);
        Resumer { name, wants_echo, ..Resumer::default() }
    }

    /// `hello` is the new link's result of `initialize`.
    pub fn connected(&mut self, hello: &Json) {
        self.online = true;
        let terms: ConnectionMeta = meta::read(&hello.fields()).unwrap_or_default();
        (self.max_message_bytes, self.person) = (terms.max_message_bytes, terms.name);
        self.advance();
    }

    pub fn disconnected(&mut self) {
        self.online = false;
        self.to_daemon.clear();
        self.answered.clear();
        self.sessions.values_mut().for_each(Session::detach);
        self.interrupt_dialogs();
        self.interrupt_calls();
    }

    /// Takes a message from the program.
    pub fn submit(&mut self, message: Message) {
        match message {
            Message::Request { id, method, params } => self.call(Some(id), method, params),
            Message::Response { id, outcome } => self.answer(&id, outcome),
            Message::Notification { method, params } => match method.as_str() {
                method::CANCEL => self.cancel_turns(params),
                method::CANCEL_REQUEST => self.cancel_request(params),
                _ => self.call(None, method, params),
            },
        }
        self.advance();
    }

    /// Takes frames from the link, each followed by a newline.
    pub fn received(&mut self, frames: &str) {
        self.to_app.reserve(frames.len());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', frames.as_bytes()) {
            let line = &frames[start..=end];
            start = end + 1;
            match frame::plain_update(line) {
                Some((session, event)) => self.updated(session, event, line),
                None => self.received_one(line),
            }
        }
    }

    fn received_one(&mut self, line: &str) {
        if let Some(notification) = frame::Notification::parse(line) {
            return self.notified(&notification, line);
        }
        match Message::parse(line) {
            Ok(Message::Request { id, method, params }) => self.asked(id, method, params),
            Ok(Message::Response { id, outcome }) => self.responded(&id, outcome),
            Ok(Message::Notification { .. }) => self.to_app.push_str(line),
            Err(_) => {}
        }
    }

    fn mint(&mut self) -> String {
        self.minted += 1;
        format!("{}-{}", self.name, self.minted)
    }

    fn tell_app(&mut self, message: &Message) {
        let _ = writeln!(self.to_app, "{message}");
    }

    fn tell_daemon(&mut self, message: Message) {
        self.to_daemon.push_back(Outgoing::Send(message));
    }
}

/// The code of a refusal by a daemon that is going down.
const SHUTDOWN: &str = "daemon_shutdown";

/// Whether a daemon that is going down has turned a call away, so that the next one should be asked. The same
/// error with a `promptId` is how a turn ended, and no daemon will say otherwise.
pub fn is_restart(error: &RpcError) -> bool {
    error_kind(error).as_deref() == Some(SHUTDOWN)
        && error.data.as_ref().is_some_and(|data| data.fields().raw("promptId").is_none())
}
