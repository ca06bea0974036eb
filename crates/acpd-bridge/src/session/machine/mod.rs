//! The rules of a session. They do no I/O and are told the time.
//!
//! [`Machine::step`] is the only way to change a session. An input changes the state, adds lines to the next batch
//! of the log, and asks for effects, which happen only once that batch is written. Every other public method of
//! [`Machine`] only reads.

mod admission;
mod alarms;
mod background;
mod cancel;
mod checkpoints;
mod choices;
mod clients;
mod commands;
mod effect;
mod elsewhere;
mod frozen;
mod input;
mod joining;
mod life;
mod preparing;
mod queue;
mod recap;
mod requests;
mod revoked;
mod sandbox;
mod setup;
mod shell;
mod state;
mod steering;
mod step;
mod terminals;
#[cfg(test)]
mod tests;
mod turns;
mod updates;
mod usage_limit;
mod views;

pub use checkpoints::{Checkpoint, Checkpointed};
pub use clients::Audience;
pub use commands::prompt_needs;
pub use effect::{Effect, Ticket};
pub use input::{
    Admission, Amendment, Cancel, Choose, Command, Counted, FirstMode, Input, NewPrompt, Origin, Process, Reply, Route,
};
pub use joining::session_id_in;
pub use recap::RECAP_OPENING;
pub use state::{Change, Forgotten, Identity, State};
pub use steering::Steers;
pub use step::Batch;
pub use usage_limit::LimitNews;
pub use views::View;

use crate::agent::Hello;
use crate::agent::channel::Once;
use crate::catalog::{AuditKind, AuditRecord};
use crate::clock::Now;
use crate::log::{Event, Page, Recovered, kind};
use crate::{Caller, Settings};
use acpd_wire::event::{EventData, Warning};
use acpd_wire::{Json, Message, Sender, one_line};
use alarms::Alarm;
use serde_json::Value;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

pub struct Machine {
    /// What the session remembers across daemons.
    state: State,
    /// The state that the log holds. With `unstored` it rebuilds `state`, when a command must be taken back.
    stored: State,
    unstored: Vec<Change>,
    live: Live,
    /// The lines and the effects that wait for the next write.
    draft: Page,
    effects: Vec<Effect>,
    /// How far the agent's output has been taken in.
    read: u64,
    /// Who is reading, by reader.
    readers: BTreeMap<u64, Caller>,
    terminals: terminals::Terminals,
    settings: Arc<Settings>,
    /// It changes when the end of a log may have been lost.
    generation: u64,

    now: Now,
    /// This step stops work, which must happen even if the disk is full.
    is_stopping: bool,
    /// This step must prove that the log can be written, even if it adds no line.
    must_write: bool,
    summary_changed: bool,
}

/// What is true only while this daemon runs. It is copied for each command, so it stays small.
#[derive(Clone)]
struct Live {
    link: Link,
    /// What the session's latest process said of itself.
    hello: Arc<Hello>,
    last_event_id: u64,
    last_active: Instant,
    outage: Option<steering::Outage>,
    alarms: BTreeMap<Alarm, Instant>,
    joining: Option<joining::Joining>,
    /// The one process or answer that the session is waiting for.
    awaited: Option<(Ticket, joining::Awaited)>,
    tickets: u64,
    /// No turn starts before these are done.
    choices: VecDeque<choices::PendingChoice>,
    /// A caller waits for the session to wake.
    wake_wanted: bool,
    background: background::Background,
    preparation: preparing::Preparation,
    files: checkpoints::FileJobs,
    /// The agent's set-up, directory or options for the session may differ from those in the log.
    setup_is_stale: bool,
    /// The process can no longer serve the session.
    leaving: bool,
    /// The process is retiring but still works, so the session moves when that costs it nothing.
    is_outdated: bool,
    /// The agent remembered nothing of the session when it was sent the turn's prompt.
    began_blank: bool,
    /// The turn's prompt may be sent again if the agent says that it has lost the session.
    may_resend: bool,
    /// The agent has reported that the turn failed. This is what it has said since.
    reported_failure: Option<String>,
    /// The agent has reported that a hook kept the turn's prompt from the model.
    was_blocked: bool,
    /// The agent's requests are being turned away, and clients have been told so.
    overflowing: bool,
    /// Clients have been told that the log could not be synced.
    sync_failed: bool,
    /// A change in the log could not be read, and the session has yet to say so.
    has_untold_damage: bool,
    shells: usize,
    shutting_down: bool,
    deleted: bool,
}

/// How the session stands with an agent process.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Asleep,
    /// The agent is getting its context back. What it says meanwhile is history that the log has already.
    Restoring,
    /// The agent has the session, and no turn may start until its mode is set.
    Joining,
    Awake,
}

impl Machine {
    /// Takes up a session from what its log holds.
    pub fn new(
        log: Recovered<State, Change>,
        last_event_id: u64,
        settings: Arc<Settings>,
        generation: u64,
        now: Now,
    ) -> Self {
        let Recovered { checkpoint: mut state, changes, read, has_damage } = log;
        changes.into_iter().for_each(|change| state.apply(change));
        // A session that was never announced is removed, and the damaged line may have been its announcement.
        state.unborn &= !has_damage && state.prompt_count == 0;
        let live = Live {
            link: Link::Asleep,
            hello: Arc::default(),
            last_event_id,
            last_active: now.instant,
            outage: None,
            alarms: BTreeMap::new(),
            joining: None,
            awaited: None,
            tickets: 0,
            choices: VecDeque::new(),
            wake_wanted: false,
            background: Default::default(),
            preparation: Default::default(),
            files: Default::default(),
            setup_is_stale: false,
            leaving: false,
            is_outdated: false,
            began_blank: false,
            may_resend: false,
            reported_failure: None,
            was_blocked: false,
            overflowing: false,
            sync_failed: false,
            has_untold_damage: has_damage,
            shells: 0,
            shutting_down: false,
            deleted: false,
        };
        Machine {
            stored: state.clone(),
            state,
            unstored: Vec::new(),
            live,
            draft: Page::default(),
            effects: Vec::new(),
            read,
            readers: BTreeMap::new(),
            terminals: terminals::Terminals::default(),
            settings,
            generation,
            now,
            is_stopping: false,
            must_write: false,
            summary_changed: false,
        }
    }

    /// The state changes in no other way.
    fn record(&mut self, change: Change) {
        self.summary_changed |= change.shows_in_lists();
        self.draft.push_change(&change);
        self.state.apply(change.clone());
        self.unstored.push(change);
    }

    /// Logs an event. One that names no prompt or client of its own belongs to the turn and its sender.
    fn log(&mut self, event: Event) -> u64 {
        let turn = self.state.turn.as_ref().map(|turn| &turn.prompt).filter(|_| event.prompt.is_none());
        self.live.last_event_id += 1;
        self.draft.push(&Event {
            id: self.live.last_event_id,
            at_ms: self.now.ms,
            prompt: event.prompt.or(turn.map(|prompt| prompt.id.as_str())),
            by: event.by.or(turn.and_then(|prompt| prompt.sender.client_id.as_deref())),
            ..event
        });
        self.live.last_event_id
    }

    /// Logs one of acpd's own events.
    fn emit<T: EventData>(&mut self, by: Option<&str>, data: T) -> u64 {
        self.emit_raw(T::KIND, by, Json::of(&data))
    }

    /// Logs an event whose data is in ACP's terms, or in an agent's.
    fn emit_raw(&mut self, kind: &str, by: Option<&str>, data: impl Into<Json>) -> u64 {
        self.log(Event { kind, by, data: &one_line(data.into().text()), ..Event::default() })
    }

    fn warn(&mut self, code: &str, message: &str) {
        self.emit(None, Warning { code: code.into(), message: message.into() });
    }

    /// Warns in a way that shows in every client, as a paragraph of the reply.
    fn tell_everyone(&mut self, code: &str, message: &str) {
        self.warn(code, message);
        self.emit_raw(kind::UPDATE, None, acpd_wire::meta::warning_as_reply(code, message));
    }

    /// Whether the event that ends the readers' streams has been logged. Nothing may follow it.
    fn has_ended(&self) -> bool {
        self.state.closed || self.live.shutting_down
    }

    /// Puts off sleep.
    fn touch(&mut self) {
        self.live.last_active = self.now.instant;
    }

    fn audit(&mut self, kind: AuditKind, caller: Option<&Caller>, detail: Value) {
        let Sender { name: person, client_id: client } = caller.map(Sender::from).unwrap_or_default();
        let (at_ms, session) = (self.now.ms, Some(self.state.identity.id.clone()));
        let via = caller.and_then(|caller| caller.via);
        self.effects.push(Effect::Audit(AuditRecord { at_ms, kind, session, person, client, via, detail }));
    }

    /// Sends a message that must arrive once, whatever happens to the daemon.
    fn send(&mut self, message: Message) {
        self.send_or_else(message.to_string(), message);
    }

    /// A later daemon sends `fallback` instead, if `message` did not arrive.
    fn send_or_else(&mut self, fallback: String, message: Message) {
        if self.live.link != Link::Asleep {
            let number = self.state.sent + 1;
            self.record(Change::Sent { number, line: fallback });
            self.send_numbered(number, message);
        }
    }

    fn send_numbered(&mut self, number: u64, message: Message) {
        let lane = self.state.identity.epoch.simple().to_string();
        self.effects.push(Effect::Send(message, Some(Once { lane, number })));
    }

    /// Tells an awake agent something that it need not confirm.
    fn tell(&mut self, call: Option<(&'static str, Json)>) {
        if let Some((method, params)) = call.filter(|_| self.live.link == Link::Awake) {
            self.effects.push(Effect::Tell { method, params });
        }
    }
}
