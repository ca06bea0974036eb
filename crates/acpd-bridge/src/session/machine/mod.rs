//! The rules of a session. They do no I/O and are told the time: an input changes the state, adds lines to the
//! draft of the next commit, and asks for effects, which happen only once that commit is written.

mod cancel;
mod life;
mod requests;
mod terminals;
#[cfg(test)]
mod tests;
mod turns;
mod updates;

pub use cancel::Cancel;
pub use requests::Counted;
pub use turns::{Admission, NewPrompt};

use super::state::{Change, Sender, State};
use crate::agent::channel::Once;
use crate::agent::presets::Known;
use crate::catalog::{AuditKind, AuditRecord};
use crate::log::{Event, Page, kind};
use crate::permission::rules::Rules;
use crate::{Caller, Settings};
use acpd_wire::{Json, Message, RequestId, one_line};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub(super) struct Now {
    /// For stamps only; the clock may be set back.
    pub ms: u64,
    /// For deadlines.
    pub instant: Instant,
}

impl Now {
    pub fn read() -> Self {
        Now { ms: crate::catalog::now_ms(), instant: Instant::now() }
    }
}

/// How the session stands with an agent process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    Asleep,
    /// The agent is getting its context back. What it says meanwhile is history that the log has already.
    Restoring,
    /// The agent has the session, and no turn may start until its mode is set.
    Joining,
    Awake,
}

/// What the rules ask of the world.
#[derive(Debug)]
pub(super) enum Effect {
    Send(Message, Option<Once>),
    Wake,
    /// Leave the process; `close` if the agent should free the session.
    Unbind {
        close: bool,
    },
    /// The process is to take no more work. `stuck` if it ignored a cancel, and must end by a deadline.
    Retire {
        stuck: bool,
    },
    RouteSubagent(String),
    /// Serve a request for a file or a terminal.
    Serve {
        id: RequestId,
        method: String,
        params: Json,
    },
    StopServing(RequestId),
    AbortShells,
    Audit(AuditRecord),
    /// `failure` is the code of its error.
    TurnEnded {
        outcome: &'static str,
        prompt: String,
        failure: Option<String>,
        took: Duration,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    PromptDeadline,
    CancelIgnored,
    Request(String),
    TerminalOutput(String),
}

/// Who is changing an option right now, for an agent that announces the change before it answers.
#[derive(Clone, Default)]
pub(super) struct Chooser {
    pub client: Option<String>,
    pub persisted: bool,
}

pub(super) struct Machine {
    pub state: State,
    pub now: Now,
    pub link: Link,
    pub last_id: u64,
    /// How far the agent's output has been taken in.
    pub read: u64,
    pub draft: Page,
    pub effects: Vec<Effect>,
    /// Whatever stops work must happen even if the disk is full.
    pub urgent: bool,
    /// Something that listings show has changed.
    pub changed: bool,
    pub last_active: Instant,
    /// Who is reading, by reader.
    pub present: BTreeMap<u64, Caller>,
    /// Changes of mode or model that are under way; no turn starts before they are done.
    pub choices_pending: usize,
    pub chooser: Chooser,
    pub known: Option<Known>,
    pub shutting_down: bool,
    /// Changes when the end of a log may have been lost.
    pub generation: u64,
    settings: Arc<Settings>,
    rules: Rules,
    alarms: BTreeMap<Alarm, Instant>,
    wake_requested: bool,
    /// The process is retiring.
    leaving: bool,
    /// The turn's prompt may be sent again if the agent says that it has lost the session.
    may_resend: bool,
    /// Requests are being turned away, and that has been said.
    overflowing: bool,
    terminals: terminals::Terminals,
}

impl Machine {
    pub fn new(state: State, last_id: u64, read: u64, settings: Arc<Settings>, rules: Rules, now: Now) -> Self {
        Machine {
            state,
            now,
            link: Link::Asleep,
            last_id,
            read,
            draft: Page::default(),
            effects: Vec::new(),
            urgent: false,
            changed: false,
            last_active: now.instant,
            present: BTreeMap::new(),
            choices_pending: 0,
            chooser: Chooser::default(),
            known: None,
            shutting_down: false,
            generation: 0,
            settings,
            rules,
            alarms: BTreeMap::new(),
            wake_requested: false,
            leaving: false,
            may_resend: false,
            overflowing: false,
            terminals: terminals::Terminals::default(),
        }
    }

    /// The only way that the state changes.
    pub fn record(&mut self, change: Change) {
        self.changed |= !matches!(
            change,
            Change::Snapshot { .. }
                | Change::ToolOpened(_)
                | Change::ToolClosed(_)
                | Change::Sent { .. }
                | Change::CallOpened(_)
                | Change::CallClosed(_)
        );
        self.draft.push_change(&change);
        self.state.apply(change);
    }

    /// Logs an event. One that names no prompt or client of its own belongs to the turn and its sender.
    fn log(&mut self, event: Event) -> u64 {
        let turn = self.state.turn.as_ref().map(|turn| &turn.prompt).filter(|_| event.prompt.is_none());
        self.last_id += 1;
        self.draft.push(&Event {
            id: self.last_id,
            at_ms: self.now.ms,
            prompt: event.prompt.or(turn.map(|prompt| prompt.id.as_str())),
            by: event.by.or(turn.and_then(|prompt| prompt.sender.client_id.as_deref())),
            ..event
        });
        self.last_id
    }

    /// Logs an event that acpd made.
    pub fn emit(&mut self, kind: &str, by: Option<&str>, data: impl Into<Json>) -> u64 {
        self.log(Event { kind, by, data: &one_line(data.into().text()), ..Event::default() })
    }

    pub fn warn(&mut self, code: &str, message: &str) {
        self.emit(kind::WARNING, None, json!({"code": code, "message": message}));
    }

    /// A warning that shows in every client, as a paragraph of the reply.
    pub fn tell_everyone(&mut self, code: &str, message: &str) {
        self.warn(code, message);
        let content = json!({"type": "text", "text": format!("[acpd] {message}\n\n")});
        self.emit(
            kind::UPDATE,
            None,
            json!({"sessionUpdate": "agent_message_chunk", "content": content, "_meta": {"acpd": {"warning": code}}}),
        );
    }

    pub fn audit(&mut self, kind: AuditKind, who: &Sender, detail: Value) {
        let (session, person, client) =
            (Some(self.state.identity.id.to_string()), who.name.clone(), who.client_id.as_deref().map(Into::into));
        self.effects.push(Effect::Audit(AuditRecord { at_ms: self.now.ms, kind, session, person, client, detail }));
    }

    /// Sends a message that must arrive once, whatever happens to the daemon.
    fn send(&mut self, message: Message) {
        self.send_or_else(message.to_string(), message);
    }

    /// A later daemon sends `fallback` instead, if `message` did not arrive.
    fn send_or_else(&mut self, fallback: String, message: Message) {
        if self.link != Link::Asleep {
            let number = self.state.sent + 1;
            self.record(Change::Sent { number, line: fallback });
            self.send_numbered(number, message);
        }
    }

    fn send_numbered(&mut self, number: u64, message: Message) {
        let lane = self.state.identity.epoch.simple().to_string();
        self.effects.push(Effect::Send(message, Some(Once { lane, number })));
    }

    /// The effects that may happen unlogged, because they only stop work. A cancel goes unnumbered, since a later
    /// daemon would use its number again; its numbered self still follows in its turn.
    pub fn take_stopping_effects(&mut self) -> Vec<Effect> {
        let cancel = self.effects.iter().find_map(|effect| match effect {
            Effect::Send(cancel @ Message::Notification { .. }, _) => Some(Effect::Send(cancel.clone(), None)),
            _ => None,
        });
        let stops = |effect: &mut Effect| {
            matches!(effect, Effect::Unbind { .. } | Effect::Retire { .. } | Effect::AbortShells | Effect::Audit(_))
        };
        cancel.into_iter().chain(self.effects.extract_if(.., stops)).collect()
    }

    /// Everyone who is reading, or holds a client id.
    pub fn callers(&self) -> impl Iterator<Item = Caller> {
        let attached = self.state.clients.iter().map(|client| Caller {
            person: client.person.clone(),
            client: Some(client.id.clone()),
            local: false,
        });
        attached.chain(self.present.values().cloned())
    }

    /// Whether a choice may let the agent act without asking. Of an unknown agent's modes, only the one that the
    /// session began in is trusted; of other options, only those of the model.
    pub fn stops_asking(&self, choice: &super::Choice) -> bool {
        let asks = |mode: &String| {
            self.known.is_some_and(|known| known.is_asking_mode(mode)) || self.state.first_mode.as_ref() == Some(mode)
        };
        let options = &self.state.options;
        options.mode_in(choice).map_or_else(|| !options.is_about_the_model(choice), |mode| !asks(&mode))
    }

    fn set_alarm(&mut self, alarm: Alarm, after: Option<Duration>) {
        if let Some(time) = after.and_then(|after| self.now.instant.checked_add(after)) {
            self.alarms.insert(alarm, time);
        }
    }

    /// When [`ring_alarms`](Self::ring_alarms) is next due.
    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.values().min().copied()
    }

    pub fn ring_alarms(&mut self) {
        while let Some(alarm) =
            self.alarms.iter().find(|(_, time)| **time <= self.now.instant).map(|(alarm, _)| alarm.clone())
        {
            self.alarms.remove(&alarm);
            match alarm {
                Alarm::PromptDeadline => self.deadline_passed(),
                Alarm::CancelIgnored => self.cancel_ignored(),
                Alarm::TerminalOutput(id) => self.show_terminal_output(&id),
                Alarm::Request(id) => self.request_expired(&id),
            }
        }
    }
}
