//! Keeps what is about the rest of the daemon out of a session's log, which a guest may read.

use super::Driver;
use crate::Error;
use crate::exit::Exit;

impl Driver {
    /// An error that comes from outside the session, as the session may tell it.
    pub fn fit_for_log(&self, mut error: Error) -> Error {
        match &mut error {
            Error::OutsideWorkspace { path, roots } => roots.retain(|root| path.starts_with(root)),
            // A process serves several sessions, and its stderr may be about any of them.
            Error::AgentEnded { message, .. } | Error::AgentUnavailable(message) => {
                let has_guests = || self.resources.store.catalog.tokens().has_confined_to(&self.identity.id);
                if let Some(start) = message.find(Exit::QUOTE).filter(|_| has_guests()) {
                    message.replace_range(start.., "This session is shared, so only `acpd status` shows its stderr");
                }
            }
            _ => {}
        }
        error
    }
}
