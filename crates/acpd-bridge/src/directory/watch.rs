//! Follows the list of sessions, as one caller may see it.

use super::Directory;
use crate::Caller;
use crate::session::driver::{ListChange, Resources};
use acpd_wire::{ClientId, SessionId, Summary};
use std::sync::Arc;
use tokio::sync::broadcast::{self, error::RecvError};

/// A new session, with the id of the client that made it.
pub type Creation = (Arc<Summary>, Option<ClientId>);

/// Announcements about the sessions that one caller may see.
pub struct Watch<T> {
    receiver: broadcast::Receiver<T>,
    subject: fn(&T) -> &SessionId,
    caller: Caller,
    resources: Arc<Resources>,
}

impl<T: Clone> Watch<T> {
    /// Waits for the next one. After [`RecvError::Lagged`] some were missed, and the list should be read again.
    /// Cancel safe.
    pub async fn recv(&mut self) -> Result<T, RecvError> {
        loop {
            let news = self.receiver.recv().await?;
            if self.resources.authority.may_see(&self.caller, (self.subject)(&news)) {
                return Ok(news);
            }
        }
    }

    /// Drops the announcements that have not been received yet.
    pub fn skip_backlog(&mut self) {
        self.receiver = self.receiver.resubscribe();
    }
}

impl Directory {
    pub fn watch_creations(&self, caller: &Caller) -> Watch<Creation> {
        self.watch(caller, &self.creations, |(session, _)| &session.session_id)
    }

    pub fn watch_list(&self, caller: &Caller) -> Watch<ListChange> {
        self.watch(caller, &self.resources.list_changes, |change| match change {
            ListChange::Changed(session) => &session.session_id,
            ListChange::Deleted(id) => id,
        })
    }

    fn watch<T>(&self, caller: &Caller, news: &broadcast::Sender<T>, subject: fn(&T) -> &SessionId) -> Watch<T> {
        Watch { receiver: news.subscribe(), subject, caller: caller.clone(), resources: self.resources.clone() }
    }
}
