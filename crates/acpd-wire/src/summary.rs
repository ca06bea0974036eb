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
    /// Counting the running one and those held for a usage limit, but not those sent for later.
    pub pending_prompts: usize,
    /// How many prompts wait for a time that their senders chose.
    #[serde(default)]
    pub later_prompts: usize,
    /// When the prompts that are held for a usage limit go on, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_until: Option<u64>,
    /// The session that it is a fork of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<SessionId>,
    /// The worktree that was made for it, and that its directory is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<crate::changes::Worktree>,
    /// Its agent, and all that acts for it, runs in a sandbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sandbox: bool,
    /// acpd answers its requests, except those that a rule leaves to people.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    /// The hosts that its sandbox has refused and nobody has allowed. A list leaves them out for a session that sleeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<String>,
    /// How many requests wait for a person.
    pub open_requests: usize,
    /// Their ids, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub request_ids: Vec<crate::BallotId>,
    /// Each once.
    pub participants: Vec<Participant>,
    /// How many streams are following it.
    pub readers: usize,
    /// How the last turn failed, if it did.
    pub failure: Option<Failure>,
    /// In a hub's list, the host that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// In a hub's list, its host is not connected, so this is what was last heard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
}

impl Summary {
    /// The directory that it is listed under: its own, or the one that its worktree was made from.
    pub fn project(&self) -> PathBuf {
        self.worktree.as_ref().map_or_else(|| self.cwd.clone(), |worktree| worktree.original_of(&self.cwd))
    }
}

/// In the order in which a list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    /// A request is waiting for a person.
    Waiting,
    /// A prompt is running, or is about to.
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
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// For people; the start of it, if it is very long.
    pub message: String,
    /// One of acpd's error codes, or the number of the agent's own error.
    pub code: String,
    /// It is there if a usage limit was the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_limit: Option<UsageLimit>,
}

/// The agent's account may use its model no more for now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct UsageLimit {
    /// Milliseconds since 1970, if the agent has said when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<u64>,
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
    /// Its turn has begun, or it has joined the running one.
    pub running: bool,
    /// It has joined the running turn, or waits for the agent to take it in.
    #[serde(default)]
    pub steers: bool,
    /// The caller may change its text.
    #[serde(default)]
    pub may_edit: bool,
    /// The time that its sender chose, until that comes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<u64>,
    /// When it goes on, if it is held for a usage limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_until: Option<u64>,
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
    /// Nobody chose it: it is served beside the default agent because it is installed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_spare: bool,
}
