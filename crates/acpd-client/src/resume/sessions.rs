//! Each open session's place in its log, and which of its frames the program has had.

use super::frame::{Notification, Params, digest};
use super::{Resumer, method};
use acpd_wire::{Json, Object, update_kind};
use serde_json::json;
use serde_json::value::RawValue;
use std::collections::VecDeque;

/// The updates that the daemon sends again after each set-up result.
const SNAPSHOTS: [&str; 3] = ["available_commands_update", "usage_update", "prompt_suggestions_update"];
/// Far more than the pieces of one event and the snapshots together.
const MAX_UNNUMBERED: usize = 256;

#[derive(Default)]
pub struct Session {
    /// The params that opened it.
    setup: Object,
    epoch: Option<Json>,
    cursor: u64,
    /// Whether the present link has it.
    pub attached: bool,
    /// The daemon has refused the last resume, so the next waits until the program uses the session.
    pub dormant: bool,
    /// Whether the cursor has moved since the program opened it.
    moved: bool,
    /// Digests of the updates without an id that came after the cursor, such as the first pieces of a long text.
    unnumbered: Vec<u64>,
    /// Those of them that the present link has yet to repeat.
    repeats: Vec<u64>,
    /// The prompts whose end came without an id, as it does over HTTP, and so may come again with one.
    ended: VecDeque<String>,
    /// The id of the prompt whose turn the program is watching, if it is someone else's.
    pub turn: Option<String>,
}

impl Session {
    pub fn detach(&mut self) {
        self.attached = false;
        self.repeats.clone_from(&self.unnumbered);
    }

    pub fn resumption(&self, id: &str) -> Object {
        let cursor = json!({"acpd": {"afterEventId": self.cursor, "epoch": self.epoch, "reopen": false}});
        self.setup.clone().with("sessionId", id).with("_meta", cursor)
    }

    /// Takes the result of a set-up call.
    pub fn attach(&mut self, result: &Object) {
        let place = result.child("_meta").child("acpd");
        (self.attached, self.dormant) = (true, false);
        self.epoch = place.raw("epoch").cloned();
        self.cursor = place.get("lastEventId").unwrap_or(self.cursor);
    }

    /// Says whether the event is new.
    fn reach(&mut self, event: u64) -> bool {
        let is_new = event > self.cursor;
        if is_new {
            (self.cursor, self.moved) = (event, true);
            self.unnumbered.clear();
            self.repeats.clear();
        }
        is_new
    }

    /// Says whether an update without an id is new.
    fn note(&mut self, kind: &str, line: &str) -> bool {
        let digest = digest(line);
        if let Some(at) = self.repeats.iter().position(|known| *known == digest) {
            self.repeats.swap_remove(at);
            return false;
        }
        // The program had its snapshots before its first event, and each later one as an event.
        let is_new = !(self.moved && SNAPSHOTS.contains(&kind));
        if is_new && self.unnumbered.len() < MAX_UNNUMBERED {
            self.unnumbered.push(digest);
        }
        is_new
    }

    /// Says whether the end of this prompt is new.
    fn end(&mut self, prompt: String, has_id: bool) -> bool {
        self.turn.take_if(|turn| *turn == prompt);
        let is_new = !self.ended.contains(&prompt);
        if is_new && !has_id {
            self.ended.truncate(MAX_UNNUMBERED - 1);
            self.ended.push_front(prompt);
        }
        is_new
    }
}

impl Resumer {
    /// The program's new, load, resume or fork has succeeded.
    pub(super) fn opened(&mut self, id: String, setup: &Object, result: &Object, turn: Option<String>) {
        let mut session = Session { turn, ..Session::default() };
        for key in ["cwd", "mcpServers", "additionalDirectories"] {
            setup.raw(key).into_iter().for_each(|value| session.setup.insert(key, value.clone()));
        }
        session.attach(result);
        self.sessions.insert(id, session);
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.sessions.remove(id);
        self.subagents.retain(|_, root| root != id);
        self.withdraw_dialogs_of(id);
    }

    pub(super) fn root_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.subagents.get(id).map_or(id, String::as_str)
    }

    /// An update that only moves the cursor.
    pub(super) fn updated(&mut self, id: &str, event: u64, line: &str) {
        let session = self.sessions.get_mut(self.subagents.get(id).map_or(id, String::as_str));
        if session.is_none_or(|session| session.reach(event)) {
            self.to_app.push_str(line);
        }
    }

    pub(super) fn notified(&mut self, Notification { method, params, .. }: &Notification, line: &str) {
        if method == method::CANCEL_REQUEST {
            return self.request_withdrawn(params.request_id.and_then(|id| serde_json::from_str(id.get()).ok()));
        }
        let root = self.root_of(&params.session_id).to_owned();
        let update = params.update.filter(|_| method == method::UPDATE);
        let kind = update.map(|update| update_kind(update.get()));
        if kind.as_deref() == Some("subagent_update")
            && let Some(child) = fields(update).string("sessionId")
        {
            self.subagents.insert(child, root.clone());
        }
        let (event, author) = (params.meta.qwen.event_id, &params.meta.acpd);
        let echoed = author.prompt_id.as_ref().filter(|_| kind.as_deref() == Some("user_message_chunk"));
        if event.is_none() && self.replayed(&root, line, echoed) {
            return;
        }

        let is_own = echoed.is_some() && self.has_sent(author);
        if let Some(session) = self.sessions.get_mut(&root) {
            let is_new = match (event, &kind) {
                (Some(event), _) => session.reach(event),
                (None, Some(kind)) => session.note(kind, line),
                (None, None) => true,
            };
            if !is_new {
                return;
            }
            if echoed.is_some() {
                session.turn = echoed.cloned().filter(|_| !is_own);
            }
        }
        if method == method::NOTIFY {
            self.happened(&root, params, line);
        } else if !is_own || self.wants_echo {
            self.to_app.push_str(line);
        }
    }

    fn happened(&mut self, id: &str, params: &Params, line: &str) {
        let data = || fields(params.data);
        match params.kind.map_or("", |kind| kind.get().trim_matches('"')) {
            "permission_resolved" | "elicitation_resolved" => self.ballot_settled(data().string("requestId")),
            "vote_refused" => self.vote_refused(data().string("requestId")),
            "turn_complete" | "turn_error" => {
                let (data, has_id) = (data(), params.meta.qwen.event_id.is_some());
                let known = self.sessions.get_mut(id).zip(data.string("promptId"));
                if known.is_none_or(|(session, prompt)| session.end(prompt, has_id)) {
                    self.to_app.push_str(line);
                }
                return self.prompt_ended(id, &params.meta.acpd, data.raw("stopReason"));
            }
            _ => {}
        }
        self.to_app.push_str(line);
    }
}

fn fields(raw: Option<&RawValue>) -> Object {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}
