//! Follows the list of sessions, as one caller may see it.

use super::Directory;
use crate::Caller;
use crate::session::driver::{ListChange, Resources};
use acpd_wire::{ClientId, SessionId, Summary};
use std::sync::Arc;
use tokio::sync::broadcast::{self, error::RecvError};

/// A new session, with the id of the client that made it.
pub type Creation = (Arc<Summary>, Option<ClientId>);

type SummaryIn<T> = fn(&mut T) -> Option<&mut Arc<Summary>>;

/// Announcements about the sessions that one caller may see.
pub struct Watch<T> {
    receiver: broadcast::Receiver<T>,
    subject: fn(&T) -> &SessionId,
    summary: SummaryIn<T>,
    caller: Caller,
    resources: Arc<Resources>,
}

impl<T: Clone> Watch<T> {
    /// Waits for the next one. After [`RecvError::Lagged`] some were missed, and the list should be read again.
    /// Cancel safe.
    pub async fn recv(&mut self) -> Result<T, RecvError> {
        loop {
            let mut news = self.receiver.recv().await?;
            if self.resources.authority.may_see(&self.caller, (self.subject)(&news)) {
                if let Some(summary) = (self.summary)(&mut news).filter(|_| self.caller.is_confined()) {
                    self.caller.hide_other_sessions(Arc::make_mut(summary));
                }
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
        self.watch(caller, &self.creations, |(session, _)| &session.session_id, |(session, _)| Some(session))
    }

    pub fn watch_list(&self, caller: &Caller) -> Watch<ListChange> {
        let subject: fn(&ListChange) -> &SessionId = |change| match change {
            ListChange::Changed(session) => &session.session_id,
            ListChange::Deleted(id) => id,
        };
        self.watch(caller, &self.resources.list_changes, subject, |change| match change {
            ListChange::Changed(session) => Some(session),
            ListChange::Deleted(_) => None,
        })
    }

    fn watch<T>(
        &self,
        caller: &Caller,
        news: &broadcast::Sender<T>,
        subject: fn(&T) -> &SessionId,
        summary: SummaryIn<T>,
    ) -> Watch<T> {
        Watch {
            receiver: news.subscribe(),
            subject,
            summary,
            caller: caller.clone(),
            resources: self.resources.clone(),
        }
    }
}
