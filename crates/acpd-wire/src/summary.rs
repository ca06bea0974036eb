//! What lists show of a session and of an agent.

use crate::{Participant, PromptId, Sender, SessionId};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A session's line in a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its id.
    pub session_id: SessionId,
    /// The name of its agent.
    pub agent: String,
    /// Its directory.
    pub cwd: PathBuf,
    /// The directories that its agent may use besides that one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_directories: Vec<PathBuf>,
    /// The name of the token that created it.
    pub owner: Option<String>,
    /// From a client, else from the agent, else the start of the first prompt.
    pub title: Option<String>,
    /// What it is doing.
    pub state: Activity,
    /// Lists leave it out by default.
    pub archived: bool,
    /// Milliseconds since 1970.
    pub created_at: u64,
    /// When a prompt last came or ended, in milliseconds since 1970.
    pub updated_at: u64,
    /// Counting the running one.
    pub pending_prompts: usize,
    /// How many requests wait for a person.
    pub open_requests: usize,
    /// Each once.
    pub participants: Vec<Participant>,
    /// How many streams are following it.
    pub readers: usize,
    /// How the last turn failed, if it did.
    pub failure: Option<Failure>,
}

/// In the order in which a list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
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

/// A title replaces only one from the same or an earlier source.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum TitleSource {
    /// The start of the first prompt.
    Prompt,
    /// The agent.
    Auto,
    /// A client.
    Manual,
}

/// How a turn failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Failure {
    /// For people; the start of it, if it is very long.
    pub message: String,
    /// One of acpd's error codes, or the number of the agent's own error.
    pub code: String,
}

/// A prompt that has not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PendingPrompt {
    /// Each event of its turn names it.
    pub prompt_id: PromptId,
    /// The start of its text.
    pub text: String,
    /// Milliseconds since 1970.
    pub queued_at: u64,
    /// Its turn has begun.
    pub running: bool,
    /// Who sent it.
    #[serde(flatten)]
    pub sender: Sender,
}

/// How an agent is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    /// The name that clients choose it by.
    pub name: String,
    /// How many are running, starting or stopping.
    pub processes: usize,
    /// Why it last failed, unless it has finished a turn since.
    pub failure: Option<String>,
    /// Every way in which it may write unasked.
    pub notes: Vec<String>,
}
