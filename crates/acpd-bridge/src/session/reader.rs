//! A client's place in a session's events.

use super::Session;
use crate::log::{Cursor, Event, Events, kind};
use crate::{Caller, Error, Limit, Result};
use acpd_wire::update_kind;

/// A cursor. However far behind it falls, it holds no queue and delays nobody.
pub struct Reader {
    session: Session,
    cursor: Cursor,
    seat: u64,
}

impl Reader {
    pub(super) fn new(session: Session, caller: &Caller, after: u64) -> Result<Self> {
        let max = session.0.context.settings.max_readers;
        let cursor = Cursor::new(session.0.log.clone(), after.min(session.last_event_id()));
        let seat =
            session.0.seat(max, caller, cursor.progress()).ok_or(Error::LimitReached { limit: Limit::Readers, max })?;
        Ok(Reader { session, cursor, seat })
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

    /// Waits for the next events, each of which fits one frame. They may be none, if all that came has been
    /// outlived. Cancel safe.
    pub async fn next(&mut self) -> Result<Events> {
        self.cursor.next().await.map(Events::fitted).map_err(Error::storage)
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
        self.session.0.step_with(|inner| {
            inner.progress.remove(&self.seat);
            inner.machine.present.remove(&self.seat);
            (inner.machine.changed, inner.machine.last_active) = (true, inner.machine.now.instant);
        });
    }
}

impl super::Resident {
    fn seat(self: &std::sync::Arc<Self>, max: usize, caller: &Caller, progress: crate::log::Progress) -> Option<u64> {
        self.step_with(|inner| {
            let present = &mut inner.machine.present;
            let seat = (present.len() < max).then(|| present.last_key_value().map_or(0, |(seat, _)| seat + 1))?;
            present.insert(seat, caller.clone());
            inner.progress.insert(seat, progress);
            inner.machine.changed = true;
            Some(seat)
        })
    }
}
