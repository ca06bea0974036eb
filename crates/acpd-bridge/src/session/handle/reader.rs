//! A client's place in a session's events.

use super::Session;
use crate::log::{Cursor, Event, Events, kind};
use crate::{Caller, Result};
use acpd_wire::update_kind;

/// A cursor. However far behind it falls, it holds no queue and delays nobody.
pub struct Reader {
    session: Session,
    cursor: Cursor,
    number: u64,
}

impl Reader {
    pub(super) fn new(session: Session, caller: &Caller, after: u64) -> Result<Self> {
        let cursor = Cursor::new(session.0.log.clone(), after.min(session.last_event_id()));
        let number = session.0.add_reader(caller, cursor.progress())?;
        Ok(Reader { session, cursor, number })
    }

    /// The session that it reads.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The id of the last event that was given.
    pub fn position(&self) -> u64 {
        self.cursor.position()
    }

    /// How many events are waiting.
    pub fn lag(&self) -> u64 {
        self.session.last_event_id().saturating_sub(self.position())
    }

    /// Goes on with the events after `after`.
    pub fn seek(&mut self, after: u64) {
        self.cursor.seek(after.min(self.session.last_event_id()));
    }

    /// Waits for the next events, each of which fits one frame. The run may be empty, since the close of a session
    /// that has been opened again is left out. Cancel safe.
    pub async fn next(&mut self) -> Result<Events> {
        self.cursor.next().await.map_err(|error| self.session.unreadable(error))
    }
}

impl Event<'_> {
    /// The text, if this is a piece of the agent's reply. Thoughts and subagents are not.
    pub fn reply_text(&self) -> Option<String> {
        let is_reply = self.kind == kind::UPDATE
            && update_kind(self.data) == "agent_message_chunk"
            && self.extra_fields().raw("sessionId").is_none();
        is_reply.then(|| self.fields().child("content").string("text"))?
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.session.0.remove_reader(self.number);
    }
}
