//! Who is in a session, and what they may change about it besides its turns.

use super::Machine;
use super::state::{Change, MAX_TITLE_CHARS};
use crate::{Action, Caller, Error, Limit, Result};
use acpd_wire::{ClientId, Json, TitleSource};

/// How often one person below operator may add to a session's log, until its next prompt or request.
const UNPROMPTED_WRITES: u32 = 100;

/// Who would have to wait for a session to wake again, from the least likely to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    Nobody,
    /// Clients hold ids, and may have gone long ago.
    Attached,
    Readers,
}

impl Machine {
    /// Whether the caller may add a line that nothing else in the session has called for. If so, it is counted.
    pub(super) fn may_add_to_log(&mut self, caller: &Caller) -> bool {
        if caller.may(Action::Prompt) {
            return true;
        }
        let name = caller.person.name.clone().unwrap_or_default();
        let may = self.state.unprompted.get(&name).is_none_or(|writes| *writes < UNPROMPTED_WRITES);
        if may {
            self.record(Change::Unprompted(name));
        }
        may
    }

    /// Whether the caller's client id was attached to this session under the caller's token.
    pub fn knows_client(&self, caller: &Caller) -> bool {
        let mut clients = self.state.clients.iter();
        clients.any(|client| Some(&client.id) == caller.client.as_ref() && client.person.name == caller.person.name)
    }

    pub fn check_client(&self, caller: &Caller) -> Result<()> {
        match caller.client.as_ref().filter(|_| !self.knows_client(caller)) {
            Some(id) => Err(Error::UnknownClient(id.to_string())),
            None => Ok(()),
        }
    }

    pub fn audience(&self) -> Audience {
        match () {
            _ if !self.readers.is_empty() => Audience::Readers,
            _ if !self.state.clients.is_empty() => Audience::Attached,
            _ => Audience::Nobody,
        }
    }

    /// Everyone who is reading, or holds a client id.
    pub(super) fn callers(&self) -> impl Iterator<Item = Caller> {
        let attached = self.state.clients.iter().map(|client| Caller {
            person: client.person.clone(),
            client: Some(client.id.clone()),
            local: false,
            via: client.via,
        });
        attached.chain(self.readers.values().cloned())
    }

    pub(super) fn attach_client(&mut self, caller: &Caller) -> ClientId {
        let own = caller.client.clone().filter(|_| self.knows_client(caller));
        self.touch();
        // Past its allowance, a person is given one of its ids again, and can detach none.
        let newest = self.state.clients.iter().rfind(|client| client.person.name == caller.person.name);
        let again = own.clone().or_else(|| newest.map(|client| client.id.clone()));
        if let (false, Some(id)) = (self.may_add_to_log(caller), again) {
            return id;
        }
        let id = own.unwrap_or_else(crate::new_client_id);
        self.record(Change::ClientAttached { id: id.clone(), person: caller.person.clone(), via: caller.via });
        id
    }

    pub(super) fn detach_client(&mut self, caller: &Caller) -> Result<()> {
        self.check_client(caller)?;
        if let Some(id) = caller.client.clone().filter(|_| self.may_add_to_log(caller)) {
            self.record(Change::ClientDetached(id));
        }
        Ok(())
    }

    pub(super) fn reader_came(&mut self, reader: u64, caller: &Caller) -> Result<()> {
        let max = self.settings.max_readers;
        if self.readers.len() >= max {
            return Err(Limit::Readers.set_by(self.settings.names.max_readers, max));
        }
        self.readers.insert(reader, caller.clone());
        self.summary_changed = true;
        Ok(())
    }

    pub(super) fn reader_left(&mut self, reader: u64) {
        self.readers.remove(&reader);
        self.summary_changed = true;
        self.touch();
    }

    pub(super) fn rename(&mut self, caller: &Caller, title: &str) -> Result<()> {
        if title.trim().is_empty() {
            return Err(Error::Invalid("`title` is empty".into()));
        }
        if title.chars().count() > MAX_TITLE_CHARS || title.contains(char::is_control) {
            let rule = format!("A title has at most {MAX_TITLE_CHARS} characters, and no control character");
            return Err(Error::Invalid(rule));
        }
        self.announce_title(title, TitleSource::Manual, caller.client.as_deref());
        self.tell(self.live.hello.title_call(&self.state.agent_id, title));
        Ok(())
    }

    pub(super) fn publish(&mut self, caller: &Caller, kind: &str, data: &Json) {
        if !self.has_ended() {
            self.emit_raw(kind, caller.client.as_deref(), data.clone());
        }
    }

    /// A closed session tells of it once it is opened again.
    pub(super) fn tell_of_damage(&mut self) {
        if self.live.has_untold_damage && !self.has_ended() {
            self.live.has_untold_damage = false;
            let message = "The session's log is damaged, so a recent change to its queue, its requests or its settings may be lost.";
            self.warn(acpd_wire::event::Warning::LOG_DAMAGED, message);
        }
    }

    /// It warns once, since the warning is itself a write that may fail to sync.
    pub(super) fn sync_failed(&mut self, cause: &str) {
        if !self.has_ended() && !std::mem::replace(&mut self.live.sync_failed, true) {
            let message =
                format!("This session could not be synced to the disk, so its latest events may be lost: {cause}");
            self.warn("sync_failed", &message);
        }
    }
}
