//! Each open session's place in its log, and which of its frames the program has had.

use super::frame::{Notification, Params, digest, read};
use super::{Resumer, SHUTDOWN, method};
use acpd_wire::event::{Authorship, PromptRef, RequestRef, VoteRefused, kind};
use acpd_wire::meta::{self, ResumeMeta, SetupResultMeta};
use acpd_wire::{Object, PromptId, RESENT_SNAPSHOTS, update_kind};
use std::collections::VecDeque;

/// Far more than the pieces of one event and the snapshots together.
const MAX_UNNUMBERED: usize = 256;

#[derive(Default)]
pub struct Session {
    /// The params that opened it.
    setup: Object,
    epoch: Option<String>,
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
    ended: VecDeque<PromptId>,
    /// The id of the prompt whose turn the program is watching, if it is someone else's.
    pub turn: Option<PromptId>,
}

impl Session {
    pub fn detach(&mut self) {
        self.attached = false;
        self.repeats.clone_from(&self.unnumbered);
    }

    pub fn resumption(&self, id: &str) -> Object {
        let mut params = self.setup.clone().with("sessionId", id);
        let cursor = ResumeMeta { after_event_id: Some(self.cursor), epoch: self.epoch.clone(), reopen: Some(false) };
        meta::write(&mut params, &cursor);
        params
    }

    /// Takes the result of a set-up call.
    pub fn attach(&mut self, result: &Object) {
        (self.attached, self.dormant) = (true, false);
        if let Some(SetupResultMeta { epoch, last_event_id, .. }) = meta::read(result) {
            (self.epoch, self.cursor) = (Some(epoch), last_event_id);
        }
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

    /// Says whether the echo of the program's own prompt is new. The link that sent the prompt left it out, so it may
    /// lie before updates that have come already.
    fn pass_own_echo(&mut self, event: u64) -> bool {
        let kept = (std::mem::take(&mut self.unnumbered), std::mem::take(&mut self.repeats));
        let is_new = self.reach(event);
        (self.unnumbered, self.repeats) = kept;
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
        let is_new = !(self.moved && RESENT_SNAPSHOTS.contains(&kind));
        if is_new && self.unnumbered.len() < MAX_UNNUMBERED {
            self.unnumbered.push(digest);
        }
        is_new
    }

    /// Says whether the end of this prompt is new.
    fn end(&mut self, prompt: PromptId, has_id: bool) -> bool {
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
    pub(super) fn opened(&mut self, id: String, setup: &Object, result: &Object, turn: Option<PromptId>) {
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
            return self.request_withdrawn(read(params.request_id));
        }
        let root = self.root_of(&params.session_id).to_owned();
        let update = params.update.filter(|_| method == method::UPDATE);
        let kind = update.map(|update| update_kind(update.get()));
        if kind.as_deref() == Some("subagent_update")
            && let Some(child) = read::<Object>(update).and_then(|update| update.string("sessionId"))
        {
            self.subagents.insert(child, root.clone());
        }
        let author = read::<Authorship>(params.meta.acpd.filter(|_| kind.as_deref() == Some("user_message_chunk")));
        let (event, echoed) = (params.meta.qwen.event_id, author.as_ref().map(|author| &author.prompt_id));
        if event.is_none() && self.replayed(&root, line, echoed) {
            return;
        }

        let is_own = author.as_ref().is_some_and(|author| self.has_sent(author));
        if let Some(session) = self.sessions.get_mut(&root) {
            let is_new = match (event, &kind) {
                (Some(event), _) if is_own => session.pass_own_echo(event),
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
        let ballot = || read::<RequestRef>(params.data).map(|about| about.request_id);
        match params.kind.map_or("", |kind| kind.get().trim_matches('"')) {
            kind::PERMISSION_RESOLVED | kind::QUESTION_RESOLVED => self.ballot_settled(ballot()),
            // The answer is kept, and the next daemon gets it when it asks.
            kind::VOTE_REFUSED if read(params.data).is_some_and(|refusal: VoteRefused| refusal.code == SHUTDOWN) => {
                return;
            }
            kind::VOTE_REFUSED => self.vote_refused(ballot()),
            kind::TURN_COMPLETE | kind::TURN_ERROR => return self.turn_ended(id, params, line),
            _ => {}
        }
        self.to_app.push_str(line);
    }

    fn turn_ended(&mut self, id: &str, params: &Params, line: &str) {
        let prompt = read::<PromptRef>(params.data).map(|about| about.prompt_id);
        let has_id = params.meta.qwen.event_id.is_some();
        if self.sessions.get_mut(id).zip(prompt).is_none_or(|(session, prompt)| session.end(prompt, has_id)) {
            self.to_app.push_str(line);
        }
        if let Some(answer) = read(params.meta.acpd) {
            self.prompt_ended(id, answer, read(params.data));
        }
    }
}
