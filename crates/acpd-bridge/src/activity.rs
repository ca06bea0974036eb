//! What a session is doing.

use serde::Serialize;

/// In the order in which a list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    /// A request is waiting for a person.
    Waiting,
    Running,
    Idle,
    /// On disk only; the next prompt wakes it.
    Asleep,
    Closed,
}

impl Activity {
    /// Whether an agent process holds the session, or is about to.
    pub fn is_awake(self) -> bool {
        self < Activity::Asleep
    }
}
