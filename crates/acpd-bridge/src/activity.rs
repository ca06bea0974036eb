//! What a session is doing.

use serde::Serialize;

/// In the order in which a list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    /// A request is waiting for a person.
    Waiting,
    /// A prompt has not ended.
    Running,
    /// In an agent process, with nothing to do.
    Idle,
    /// On disk only; the next prompt wakes it.
    Asleep,
    /// Ended for everyone. Its history stays, and it can be opened again.
    Closed,
}

impl Activity {
    /// Whether an agent process holds the session, or is about to.
    pub fn is_awake(self) -> bool {
        self < Activity::Asleep
    }
}
