//! A session: one state machine over one log, reached through a handle that takes commands and yields events.

mod choose;
mod context;
pub(crate) mod create;
pub(crate) mod delete;
mod forward;
mod machine;
mod offers;
mod options;
mod params;
mod reader;
mod registry;
mod resident;
mod services;
mod shell;
mod state;
pub(crate) mod storage;
mod summary;
mod toggles;
mod wake;

pub use choose::Choose;
pub use context::{ListChange, MAX_NAME_BYTES};
pub use create::Setup;
pub use forward::forwarding_needs;
pub use machine::{Admission, Cancel, Counted, NewPrompt};
pub use offers::Offer;
pub use options::{Choice, Options};
pub use reader::Reader;
pub use state::TitleSource;
pub use summary::{OpenRequest, Summary, View};
pub use toggles::with_boolean_options;

pub(crate) use context::{AuditHook, Context, detached};
pub(crate) use forward::{answer_for_clients, check_forwarded};
pub(crate) use resident::Resident;

use crate::catalog::{AuditKind, now_ms};
use crate::log::{Cursor, Event, Page, kind};
use crate::transcript::{Latest, Transcript};
use crate::{Action, Caller, Error, Result};
use acpd_wire::{Json, Object};
use serde_json::json;
use state::{Change, MAX_TITLE_CHARS};
use std::path::Path;
use std::sync::Arc;

/// A handle on a session. Clones are cheap, and dropping them all cancels nothing.
///
/// A method that is not `async` has done its work, and logged it, when it returns.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Resident>);

impl Session {
    /// It never changes. Usually the agent knows the session by it too.
    pub fn id(&self) -> &crate::SessionId {
        &self.0.identity.id
    }

    /// The name of its agent.
    pub fn agent(&self) -> &str {
        &self.0.identity.agent
    }

    /// Its directory, in canonical form.
    pub fn cwd(&self) -> &Path {
        &self.0.identity.cwd
    }

    /// Event ids mean the same for as long as this stays the same. It changes only if events may have been lost.
    pub fn epoch(&self) -> String {
        uuid::Uuid::from_u128(self.0.identity.epoch.as_u128() ^ u128::from(self.0.context.generation)).to_string()
    }

    /// The newest event so far; 0 if there is none.
    pub fn last_event_id(&self) -> u64 {
        self.0.log.head().last_id
    }

    /// Whether a cursor that a client brings still means what it meant.
    pub fn honours(&self, after: u64, epoch: Option<&str>) -> bool {
        after <= self.last_event_id() && epoch.is_none_or(|epoch| epoch == self.epoch())
    }

    /// Its line in a list.
    pub fn summary(&self) -> Summary {
        self.0.peek(summary::of)
    }

    /// All that is true of the session now, besides its history.
    pub fn view(&self) -> View {
        self.0.peek(View::of)
    }

    /// An open request, by the id in its event.
    pub fn open_request(&self, id: &str) -> Option<OpenRequest> {
        self.0.peek(|machine| machine.state.ballots.iter().find(|ballot| ballot.id == id).map(summary::open_request))
    }

    /// The request that `event` announces, if it announces one and that is still open.
    pub fn request_in(&self, event: &Event) -> Option<OpenRequest> {
        let asks = matches!(event.kind, kind::PERMISSION_REQUEST | kind::QUESTION);
        self.open_request(&asks.then(|| event.fields().string("requestId"))??)
    }

    /// The history up to now.
    pub fn transcript(&self) -> Transcript {
        self.0.peek(|machine| {
            let title = machine.state.title.as_ref().filter(|title| title.source != TitleSource::Prompt);
            let latest =
                Latest { snapshots: machine.state.snapshots.clone(), title: title.map(|title| title.text.clone()) };
            Transcript::new(self.0.log.clone(), latest, self.last_event_id())
        })
    }

    /// Follows the events after `after`. While the reader lives, the caller counts as present.
    pub fn read(&self, caller: &Caller, after: u64) -> Result<Reader> {
        self.authorize(caller, Action::Watch)?;
        Reader::new(self.clone(), caller, after).map_err(|error| self.refuse(caller, error))
    }

    /// Waits for the event, later than `after`, that ends a prompt, and gives it to `look`.
    pub async fn end_of<T>(&self, prompt_id: &str, after: u64, look: impl FnOnce(&Event) -> T) -> Result<T> {
        let mut cursor = Cursor::new(self.0.log.clone(), after);
        loop {
            let events = cursor.next().await.map_err(Error::storage)?;
            if let Some(end) = events.iter().find(|event| event.ends_turn() && event.prompt == Some(prompt_id)) {
                return Ok(look(&end));
            }
        }
    }

    /// Queues a prompt. Nothing that happens to the caller withdraws it; [`cancel`](Self::cancel) does.
    pub fn prompt(&self, caller: &Caller, prompt: NewPrompt) -> Result<Admission> {
        self.permit(caller, Action::Prompt)?;
        context::check_key(prompt.key.as_deref())?;
        let peer = prompt.peer.clone();
        let admitted = self.0.step_with(|inner| {
            self.0.commit(inner)?;
            let (admission, change) = inner.machine.admit(caller, prompt)?;
            // On its own first, so that a full disk refuses the prompt and leaves no trace of it.
            inner.machine.draft.push_change(&change);
            self.0.commit_with(inner, false).inspect_err(|_| inner.machine.draft = Page::default())?;
            if let Some(peer) = peer.filter(|_| admission.ended.is_none()) {
                inner.services.forget_peers(&inner.machine.state);
                inner.services.set_peer(&admission.prompt_id, peer);
            }
            inner.machine.admitted(change);
            Ok(admission)
        });
        admitted.map_err(|error| self.refuse(caller, error))
    }

    /// Says whether there was such a prompt. Its end follows as an event.
    pub fn cancel(&self, caller: &Caller, what: &Cancel) -> Result<bool> {
        self.permit(caller, Action::Cancel)?;
        Ok(self.0.step(|machine| machine.cancel(caller, what)))
    }

    /// Answers an open request. `answer` is the ACP result: `{outcome, …}`, or for an elicitation `{action, …}`.
    /// A `cancelled` or `cancel` answer aborts the request whatever the policy, and takes the right to cancel.
    pub fn vote(&self, caller: &Caller, request_id: &str, answer: Object) -> Result<Counted> {
        self.permit(caller, Action::Vote)?;
        self.0.try_step(|machine| machine.vote(caller, request_id, answer)).map_err(|error| self.refuse(caller, error))
    }

    /// Names the session. The agent's own titles no longer replace it.
    pub fn set_title(&self, caller: &Caller, title: &str) -> Result<()> {
        self.authorize(caller, Action::Configure)?;
        if title.chars().count() > MAX_TITLE_CHARS || title.contains(char::is_control) {
            return Err(Error::Invalid(format!(
                "A title has at most {MAX_TITLE_CHARS} characters, and no control character"
            )));
        }
        self.0.try_step(|machine| {
            machine.announce_title(title, TitleSource::Manual, caller.client.as_deref());
            Ok(())
        })?;
        if let Some(awake) = self.0.awake()
            && let Some((method, params)) = awake.hello.title_call(&awake.agent_id, title)
        {
            awake.instance.tell(method, params);
        }
        Ok(())
    }

    /// Archiving also closes the session.
    pub fn set_archived(&self, caller: &Caller, archived: bool) -> Result<()> {
        self.authorize(caller, Action::Configure)?;
        self.0.step(|machine| {
            if archived {
                machine.close(caller, "archived");
            }
            machine.record(Change::Archived(archived));
        });
        Ok(())
    }

    /// Ends the session for everyone, cancelling its work. Its history stays, and opening it again reopens it.
    pub fn close(&self, caller: &Caller) -> Result<()> {
        self.permit(caller, Action::End)?;
        self.0.step(|machine| machine.close(caller, "client_close"));
        Ok(())
    }

    /// Gives a client that holds no connection an id to act under, which lasts until it detaches or the session
    /// is closed. A caller that brings one of its own ids gains a reference to it.
    pub fn attach_client(&self, caller: &Caller) -> Result<crate::ClientId> {
        self.permit(caller, Action::Watch)?;
        let id = caller.client.clone().filter(|_| self.knows_client(caller)).unwrap_or_else(crate::new_client_id);
        self.0.step(|machine| {
            machine.record(Change::ClientAttached { id: id.clone(), person: caller.person.clone() });
            machine.last_active = machine.now.instant;
        });
        Ok(id)
    }

    /// Whether the caller's client id came from [`attach_client`](Self::attach_client), for the caller's token.
    pub fn knows_client(&self, caller: &Caller) -> bool {
        let is_callers = |client: &state::Client| {
            Some(&client.id) == caller.client.as_ref() && client.person.name == caller.person.name
        };
        self.0.peek(|machine| machine.state.clients.iter().any(is_callers))
    }

    /// Other methods trust `caller.client`. Call this first for an id that a client merely claims.
    pub fn check_client(&self, caller: &Caller) -> Result<()> {
        match caller.client.clone().filter(|_| !self.knows_client(caller)) {
            Some(id) => Err(self.refuse(caller, Error::UnknownClient(id.to_string()))),
            None => Ok(()),
        }
    }

    /// Releases one reference to the caller's client id, if it has one.
    pub fn detach_client(&self, caller: &Caller) -> Result<()> {
        self.check_client(caller)?;
        if let Some(id) = caller.client.clone() {
            self.0.step(|machine| machine.record(Change::ClientDetached(id)));
        }
        Ok(())
    }

    /// Puts off sleep. Gives the time in milliseconds since 1970.
    pub fn heartbeat(&self) -> u64 {
        self.0.step(|machine| machine.last_active = machine.now.instant);
        now_ms()
    }

    /// Logs an event that happened outside the session, such as the restart of an MCP server.
    pub fn publish(&self, caller: &Caller, kind: &'static str, data: impl Into<Json>) {
        self.0.step(|machine| {
            if !machine.state.closed && !machine.shutting_down {
                machine.emit(kind, caller.client.as_deref(), data);
            }
        });
    }

    fn authorize(&self, caller: &Caller, action: Action) -> Result<()> {
        self.0.context.authorize(caller, action, Some(self.id()))
    }

    /// For what only an open session allows.
    fn permit(&self, caller: &Caller, action: Action) -> Result<()> {
        self.authorize(caller, action)?;
        self.0.check_open()
    }

    fn refuse(&self, caller: &Caller, error: Error) -> Error {
        self.0.context.refuse(caller, Some(self.id()), error)
    }

    fn audit(&self, caller: &Caller, action: &str) {
        self.0.context.audit(caller, AuditKind::Session, Some(self.id()), json!({"action": action}));
    }
}
