//! The public face of a session. It checks a caller's rights, and passes each command to the driver.

mod changes;
mod forward;
mod reader;
mod worktree;

pub(crate) use forward::check_forwarded;
pub use forward::forwarding_needs;
pub use reader::Reader;

use super::driver::Driver;
use super::machine::{
    Admission, Amendment, Cancel, Choose, Command, Counted, Input, Machine, NewPrompt, Reply, Steers, View,
};
use super::options::Choice;
use crate::clock::now_ms;
use crate::log::{Cursor, Event, kind};
use crate::transcript::Transcript;
use crate::workspace::ShellResult;
use crate::{Action, Caller, Error, Result};
use acpd_wire::{ClientId, Json, Object, OpenRequest, SessionId, Summary};
use std::path::Path;
use std::sync::Arc;

/// A handle on a session. Clones are cheap, and dropping them all cancels nothing.
///
/// A command that succeeds is in the log when it returns. One that cannot be stored fails with
/// [`Error::Storage`] and leaves no trace, except that a cancel or a close still stops the running turn.
#[derive(Clone)]
pub struct Session(Arc<Driver>);

impl Session {
    /// Only the directory makes handles, once it has checked that the caller may see the session.
    pub(crate) fn new(driver: Arc<Driver>) -> Self {
        Session(driver)
    }

    pub(crate) fn driver(&self) -> &Arc<Driver> {
        &self.0
    }

    /// It never changes. Usually the agent knows the session by it too.
    pub fn id(&self) -> &SessionId {
        &self.0.identity.id
    }

    /// The name of its agent.
    pub fn agent(&self) -> &str {
        &self.0.identity.agent
    }

    /// Its directory, in canonical form.
    pub fn cwd(&self) -> &Path {
        self.0.cwd()
    }

    /// Event ids mean the same for as long as this stays the same. It changes only if events may have been lost.
    pub fn epoch(&self) -> String {
        let generation = u128::from(self.0.resources.store.generation());
        uuid::Uuid::from_u128(self.0.identity.epoch.as_u128() ^ generation).to_string()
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
        self.0.look(Machine::summary)
    }

    /// All that is true of the session now, besides its history.
    pub fn view(&self) -> View {
        self.0.look(Machine::view)
    }

    /// The same, with what the caller may do about each open request.
    pub fn view_for(&self, caller: &Caller) -> View {
        // Nothing else tells a session that a voter's token has expired.
        self.0.report_revoked();
        self.0.look(|machine| machine.view_for(caller))
    }

    /// An open request, by the id in its event.
    pub fn open_request(&self, id: &str) -> Option<OpenRequest> {
        self.0.look(|machine| machine.open_request(id))
    }

    /// The request that `event` announces, if it announces one and that is still open.
    pub fn request_in(&self, event: &Event) -> Option<OpenRequest> {
        let asks = matches!(event.kind, kind::PERMISSION_REQUEST | kind::QUESTION);
        self.open_request(&asks.then(|| event.fields().string("requestId"))??)
    }

    /// The history up to now.
    pub fn transcript(&self) -> Transcript {
        self.0
            .look(|machine| Transcript::new(self.0.log.clone(), &self.epoch(), machine.latest(), self.last_event_id()))
    }

    /// Follows the events after `after`. While the reader lives, the caller counts as present.
    pub fn read(&self, caller: &Caller, after: u64) -> Result<Reader> {
        self.authorize(caller, Action::Watch)?;
        Reader::new(self.clone(), caller, after).map_err(|error| self.refuse(caller, error))
    }

    /// Waits for the event, later than `after`, that ends a prompt, and gives it to `look`.
    pub async fn end_of<T>(&self, prompt_id: &str, after: u64, look: impl FnOnce(&Event) -> T) -> Result<T> {
        self.first_event(after, |event| event.ends_turn() && event.prompt == Some(prompt_id), look).await
    }

    /// Waits for the first event after `after` that is `wanted`, and gives it to `look`.
    pub async fn first_event<T>(
        &self,
        after: u64,
        wanted: impl Fn(&Event) -> bool,
        look: impl FnOnce(&Event) -> T,
    ) -> Result<T> {
        let mut cursor = Cursor::new(self.0.log.clone(), after);
        loop {
            let events = cursor.next().await.map_err(|error| self.unreadable(error))?;
            if let Some(found) = events.iter().find(&wanted) {
                return Ok(events.lend(|| look(&found)));
            }
        }
    }

    /// Queues a prompt. Nothing that happens to the caller withdraws it; [`cancel`](Self::cancel) does.
    pub fn prompt(&self, caller: &Caller, prompt: NewPrompt) -> Result<Admission> {
        self.command(caller, Command::Prompt(prompt))
    }

    /// Steers the running turn. With none, nothing is admitted.
    pub fn steer(&self, caller: &Caller, prompt: NewPrompt) -> Result<Option<Admission>> {
        self.command(caller, Command::Steer(prompt))
    }

    /// What has become of its steers.
    pub fn steers(&self) -> Steers {
        self.0.look(Machine::steers)
    }

    /// The whole text of a prompt that is waiting.
    pub fn queued_text(&self, prompt_id: &str) -> Result<String> {
        self.0.look(|machine| machine.queued_text(prompt_id))
    }

    /// Changes a prompt that is waiting. It fails for one that has started.
    pub fn amend(&self, caller: &Caller, prompt_id: &str, amendment: Amendment) -> Result<()> {
        self.command(caller, Command::Amend(prompt_id, amendment))
    }

    /// Says whether there was such a prompt. Its end follows as an event.
    pub fn cancel(&self, caller: &Caller, what: &Cancel) -> Result<bool> {
        self.command(caller, Command::Cancel(what))
    }

    /// Answers an open request. `answer` is the ACP result: `{outcome, …}`, or for an elicitation `{action, …}`.
    /// A `cancelled` or `cancel` answer aborts the request whatever the policy, and takes the right to cancel.
    pub fn vote(&self, caller: &Caller, request_id: &str, answer: Object) -> Result<Counted> {
        self.command(caller, Command::Vote { request: request_id, answer, message: None })
    }

    /// Votes, and in the same step steers the turn with `message`. If the answer ends the turn, the message runs next.
    pub fn vote_with_message(
        &self,
        caller: &Caller,
        request_id: &str,
        answer: Object,
        message: &str,
    ) -> Result<Counted> {
        self.command(caller, Command::Vote { request: request_id, answer, message: Some(message) })
    }

    /// Changes the mode, the model or another option, and tells every client; gives the agent's result. Changes
    /// happen in the order of the calls, and before any later prompt, whether or not the future is polled.
    pub fn choose<C: Into<Choose>>(
        &self,
        caller: &Caller,
        choose: C,
    ) -> impl Future<Output = Result<Json>> + Send + use<C> {
        let queue = |()| self.0.choose(caller, choose.into()).map_err(|error| self.refuse(caller, error));
        let queued = self.authorize(caller, Action::Configure).and_then(queue);
        async { queued?.await }
    }

    /// Switches to a mode that a set-up asks for, unless the session is in it.
    pub(crate) async fn enter_mode(&self, caller: &Caller, mode: Option<String>) -> Result<()> {
        match mode.filter(|mode| self.0.look(|machine| machine.mode() != Some(mode))) {
            Some(mode) => self.choose(caller, Choice::Mode(mode)).await.map(drop),
            None => Ok(()),
        }
    }

    /// Names the session. The agent's own titles no longer replace it.
    pub fn set_title(&self, caller: &Caller, title: &str) -> Result<()> {
        self.command(caller, Command::Rename(title))
    }

    /// Lets a confined session reach `HOST`, `*.DOMAIN`, `HOST:PORT` or `@registries` from now on.
    pub fn allow_network(&self, caller: &Caller, host: &str) -> Result<()> {
        self.command(caller, Command::AllowHosts(host))
    }

    /// Archiving also closes the session.
    pub fn set_archived(&self, caller: &Caller, archived: bool) -> Result<()> {
        self.command(caller, Command::Archive(archived))
    }

    /// Ends the session for everyone, cancelling its work. Its history stays, and opening it again reopens it.
    pub fn close(&self, caller: &Caller) -> Result<()> {
        self.command(caller, Command::Close)
    }

    /// Runs a shell command in the session's directory, for all to see. Dropping the future aborts the command,
    /// as do a cancel and the session's end.
    pub async fn shell(&self, caller: &Caller, command: &str) -> Result<ShellResult> {
        self.command::<()>(caller, Command::StartShell(command))?;
        self.0.run_shell(caller.clone(), command.into()).await
    }

    /// Gives a client that holds no connection an id to act under, which lasts until it detaches or the session
    /// is closed. A caller that brings one of its own ids gains a reference to it.
    pub fn attach_client(&self, caller: &Caller) -> Result<ClientId> {
        self.command(caller, Command::AttachClient)
    }

    /// Whether the caller's client id came from [`attach_client`](Self::attach_client), for the caller's token.
    pub fn knows_client(&self, caller: &Caller) -> bool {
        self.0.look(|machine| machine.knows_client(caller))
    }

    /// Other methods trust `caller.client`. Call this first for an id that a client merely claims.
    pub fn check_client(&self, caller: &Caller) -> Result<()> {
        self.0.look(|machine| machine.check_client(caller)).map_err(|error| self.refuse(caller, error))
    }

    /// Releases one reference to the caller's client id, if it has one.
    pub fn detach_client(&self, caller: &Caller) -> Result<()> {
        self.command(caller, Command::DetachClient)
    }

    /// Whether a consensus has begun that waits for this caller's vote.
    pub fn awaits_vote_of(&self, caller: &Caller) -> bool {
        self.0.look(|machine| machine.awaits_vote_of(caller))
    }

    /// Says that the caller's stream was dropped because it took nothing. Votes go on as if it had not been there.
    pub fn report_frozen(&self, caller: &Caller) {
        self.0.report(Input::Froze(caller));
    }

    /// Puts off sleep. Gives the time in milliseconds since 1970.
    pub fn heartbeat(&self) -> u64 {
        self.0.report(Input::Heartbeat);
        now_ms()
    }

    /// Logs an event that happened outside the session, such as the restart of an MCP server.
    pub fn publish(&self, caller: &Caller, kind: &'static str, data: impl Into<Json>) {
        if self.authorize(caller, Action::Watch).is_ok() {
            self.0.report(Input::Published { caller, kind, data: data.into() });
        }
    }

    pub(crate) fn command<T: TryFrom<Reply, Error = Error>>(&self, caller: &Caller, command: Command) -> Result<T> {
        self.authorize(caller, command.needs())?;
        self.0.feed(Input::Command(caller, command)).map_err(|error| self.refuse(caller, error))
    }

    fn authorize(&self, caller: &Caller, action: Action) -> Result<()> {
        self.0.resources.authority.authorize(caller, action, Some(self.id()))
    }

    fn refuse(&self, caller: &Caller, error: Error) -> Error {
        self.0.resources.authority.refuse(caller, Some(self.id()), error)
    }

    /// After a panic the log is abandoned, and the panic is the better cause.
    fn unreadable(&self, error: std::io::Error) -> Error {
        self.0.resources.tasks.check().err().unwrap_or_else(|| Error::storage(error))
    }
}
