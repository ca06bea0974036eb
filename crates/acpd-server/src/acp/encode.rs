//! Turns a session's events into ACP messages for one connection.

use super::Connection;
use super::call::ClientCall;
use super::capabilities::Capabilities;
use super::outlet::Frames;
use super::turns;
use crate::translation::Sent;
use acpd_bridge::{Event, Events, Session, kind};
use acpd_wire::event::{AgentNotification, Authorship, PromptAnswer, QueuedPromptStarted, RequestRef, Warning};
use acpd_wire::extension::{Notification, Notify};
use acpd_wire::plain::{Translator, Understood};
use acpd_wire::{Json, Message, Object, PromptId, RequestId, RpcResult, meta, method, update_kind};
use std::collections::VecDeque;
use std::sync::Arc;

/// How many answered prompts are remembered, for a stream that is reopened from before their end.
const REMEMBERED_PROMPTS: usize = 64;

/// The prompts that a connection has sent to one session.
#[derive(Default)]
pub(super) struct OwnPrompts {
    pub waiting: Vec<(PromptId, ClientCall)>,
    answered: VecDeque<(PromptId, Option<RequestId>)>,
    /// The last event that has been encoded.
    pub position: u64,
    /// Events up to this one were sent on an earlier stream, which may have lost them and their responses.
    pub rewound_from: u64,
    /// The feed is over, and answers no further prompt.
    pub detached: bool,
}

impl OwnPrompts {
    pub fn starting_at(position: u64) -> Self {
        OwnPrompts { position, ..Self::default() }
    }

    pub fn advance_to(&mut self, position: u64) {
        self.position = position;
        if position >= self.rewound_from {
            self.rewound_from = 0;
        }
    }

    fn contains(&self, prompt: &str) -> bool {
        self.waiting.iter().any(|(id, _)| id == prompt) || self.answered.iter().any(|(id, _)| id == prompt)
    }

    /// The requests that the end of `prompt` answers.
    fn answer(&mut self, prompt: &str, again: bool) -> Vec<RequestId> {
        let earlier =
            self.answered.iter().filter(|(id, _)| again && id == prompt).filter_map(|(_, request)| request.clone());
        let mut requests: Vec<_> = earlier.collect();
        for (prompt, call) in Vec::from_iter(self.waiting.extract_if(.., |(id, _)| id == prompt)) {
            requests.push(call.id.clone());
            self.remember(prompt, Some(call.id.clone()));
        }
        requests
    }

    /// `request` is the one that the prompt's end has answered, if it answers any.
    pub fn remember(&mut self, prompt: PromptId, request: Option<RequestId>) {
        self.answered.truncate(REMEMBERED_PROMPTS - 1);
        self.answered.push_front((prompt, request));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum EncodeMode {
    Live,
    /// Folded history and snapshots have no ids and open no dialogs, and they include the client's own prompts.
    Past,
}

pub(super) struct Encoder {
    connection: Arc<Connection>,
    session: Session,
    /// A `session/update`, up to its update.
    update_head: String,
    translator: Translator,
}

impl Encoder {
    pub fn new(connection: Arc<Connection>, session: Session) -> Self {
        let id = Json::of(session.id());
        let update_head =
            format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":{id},"update":"#);
        Encoder { connection, session, update_head, translator: Translator::default() }
    }

    /// Forgets what has been translated, and takes `history` as what the client was shown before the next event.
    pub fn go_on_from(&mut self, history: &Events) {
        self.translator = Translator::history(self.connection.capabilities().understood);
        history.lend(|| history.iter().for_each(|event| drop(Sent::of(&event, &mut self.translator))));
    }

    pub fn encode(&mut self, events: &Events, mode: EncodeMode, own: &mut OwnPrompts) -> Frames {
        events.lend(|| self.encode_lent(events, mode, own)).on(&self.connection.account)
    }

    fn encode_lent(&mut self, events: &Events, mode: EncodeMode, own: &mut OwnPrompts) -> Frames {
        let mut frames = Frames::new(self.connection.framing);
        frames.text.reserve(events.bytes() + events.bytes() / 4 + 256);
        frames.logged = mode != EncodeMode::Past;
        let (capabilities, mut digits) = (self.connection.capabilities(), itoa::Buffer::new());
        // A notice is for the moment, so history has it as text.
        let notices = capabilities.understood.notices && mode == EncodeMode::Live;
        self.translator.understood = Understood { notices, ..capabilities.understood };
        self.translator.is_history = mode == EncodeMode::Past;
        for event in events.iter() {
            let id = Some(event.id).filter(|_| mode != EncodeMode::Past && !event.partial);
            let update_kind = if event.kind == kind::UPDATE { update_kind(event.data) } else { "".into() };
            let adapted = capabilities.adapt_update(&update_kind, &event);
            let event = Event { data: adapted.as_ref().map_or(event.data, Json::text), ..event };
            let sent = match event.kind {
                kind::UPDATE => Sent::of_update(&update_kind, &event, &mut self.translator),
                _ => Sent::Same,
            };
            let Some(event) = sent.for_event(event) else { continue };
            match (event.kind, event.extra, id) {
                (kind::UPDATE, ..) if !capabilities.takes_update(&update_kind) => {}
                (kind::UPDATE, None, Some(id)) => {
                    let id = digits.format(id);
                    let tail = [r#","_meta":{"qwen":{"eventId":"#, id, "}}}}"];
                    frames.push_around(Some(id), &self.update_head, event.data, tail);
                }
                (kind::UPDATE, None, None) => frames.push_around(None, &self.update_head, event.data, ["}}"]),
                (kind::UPDATE, Some(_), _) => self.update_with_extra(
                    &mut frames,
                    &event,
                    id,
                    &capabilities,
                    (mode != EncodeMode::Past).then_some(own),
                ),
                _ => self.other(&mut frames, &event, id, mode, own),
            }
        }
        frames
    }

    /// A prompt's echo, a subagent's update, or one to which the agent added params.
    fn update_with_extra(
        &self,
        frames: &mut Frames,
        event: &Event,
        id: Option<u64>,
        capabilities: &Capabilities,
        own: Option<&OwnPrompts>,
    ) {
        let extra = event.extra_fields();
        let is_echo = || meta::read::<Authorship>(&extra).is_some_and(|author| event.prompt == Some(&author.prompt_id));
        let is_own = own.zip(event.prompt).is_some_and(|(own, prompt)| own.contains(prompt));
        if is_own && !capabilities.echo_prompts && is_echo() {
            return;
        }
        let update: Json = serde_json::from_str(event.data).unwrap_or_default();
        let mut params = Object::default().with("sessionId", self.session.id()).with("update", update);
        params.extend(&extra);
        frames.push(id, &Message::notification(method::UPDATE, numbered(params, id)));
    }

    fn other(&self, frames: &mut Frames, event: &Event, id: Option<u64>, mode: EncodeMode, own: &mut OwnPrompts) {
        let connection = &self.connection;
        let again = (own.position + 1..=own.rewound_from).contains(&event.id);
        let request_id = || {
            let about: RequestRef = serde_json::from_str(event.data).ok()?;
            (mode == EncodeMode::Live).then_some(about.request_id)
        };
        match event.kind {
            kind::AGENT_NOTIFICATION => {
                let Some(AgentNotification { method, params }) = event.parse() else { return };
                let mut params = params.fields();
                if params.raw("sessionId").is_none() {
                    params.set("sessionId", self.session.id());
                } else if !connection.capabilities().takes_subagents() {
                    return;
                }
                return frames.push(id, &Message::notification(&method, numbered(params, id)));
            }
            kind::PERMISSION_REQUEST | kind::QUESTION => {
                let open = request_id().and_then(|request| self.session.open_request(&request));
                match open.and_then(|open| connection.dialog(&self.session, open, id)) {
                    Some(dialog @ Message::Request { .. }) => return frames.push(id, &dialog),
                    words => words.iter().for_each(|words| frames.push(None, words)),
                }
            }
            kind::PERMISSION_RESOLVED | kind::QUESTION_RESOLVED => {
                let withdrawals =
                    request_id().into_iter().flat_map(|request| connection.withdraw_both(&request, again));
                withdrawals.for_each(|withdrawal| frames.push(None, &withdrawal));
            }
            kind::QUEUED_PROMPT_STARTED
                if !own.waiting.is_empty() && connection.capabilities().hears_only_in_prompt =>
            {
                if let Some(QueuedPromptStarted { prompt_id, text }) = event.parse() {
                    frames.push(None, &turns::mark(&self.session, &text, own.contains(&prompt_id)));
                }
            }
            _ => {}
        }
        let answered =
            event.prompt.filter(|_| event.ends_turn()).map(|prompt| own.answer(prompt, again)).unwrap_or_default();
        // A response has no params to hold an id, so it can take the id only where the framing has a place for one.
        let notice_id = id.filter(|_| answered.is_empty() || !frames.carries_ids());
        let mut notice = Notify {
            prompt_id: event.prompt.map(Into::into),
            originator_client_id: event.by.map(Into::into),
            ..Notify::new(self.session.id(), event.kind, event.fields())
        };
        // With the outcome in the notice, a cursor alone recovers a response that was lost with its connection.
        if event.ends_turn() && mode == EncodeMode::Live {
            notice.meta.set("acpd", event.extra_fields());
        }
        notice_id.iter().for_each(|id| notice.meta.set_path(&["qwen", "eventId"], id));
        frames.push(notice_id, &notice.to_message());
        // A mark has only the one id of what it replaces, so the form that editors show is made here.
        if let Some(warning) = event.parse::<Warning>().filter(|warning| warning.code == Warning::LOG_DAMAGED) {
            frames.push_around(
                None,
                &self.update_head,
                meta::warning_as_reply(&warning.code, &warning.message).text(),
                ["}}"],
            );
        }
        for (n, request) in answered.iter().enumerate() {
            frames.push(
                id.filter(|_| n + 1 == answered.len()),
                &Message::Response { id: request.clone(), outcome: outcome_of(event) },
            );
        }
    }
}

fn numbered(mut params: Object, id: Option<u64>) -> Object {
    id.iter().for_each(|id| params.set_path(&["_meta", "qwen", "eventId"], id));
    params
}

/// The answer to `session/prompt` that a turn's end holds.
pub(super) fn outcome_of(end: &Event) -> RpcResult {
    let answer: PromptAnswer = end.extra.and_then(|extra| serde_json::from_str(extra).ok()).unwrap_or_default();
    answer.into_outcome(end.parse())
}
