//! What a session must remember across daemons. It changes only through [`State::apply`], and every change is
//! logged, so the state is a fold of the log.

mod change;

pub(super) use change::Change;

use super::Options;
use crate::Person;
use crate::permission::Ballot;
pub use acpd_wire::{Failure, Sender, TitleSource};
use acpd_wire::{Json, Object, RequestId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use uuid::Uuid;

pub(super) const MAX_TITLE_CHARS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct State {
    pub identity: Identity,
    /// The set-up parameters besides `cwd` and `sessionId`. They may hold secrets, and are never served.
    pub setup: Object,
    /// The agent's current id for the session.
    pub agent_id: String,
    /// The process that has the session open.
    pub channel: Option<String>,
    pub memory: Memory,
    /// No client has been given it yet; if the daemon stops now, it is dropped.
    pub unborn: bool,
    pub closed: bool,
    pub archived: bool,
    pub title: Option<Title>,
    pub updated_ms: u64,
    pub options: Options,
    /// The mode that it began in.
    pub first_mode: Option<String>,
    /// The event that holds the latest of each snapshot.
    pub snapshots: BTreeMap<String, u64>,
    pub clients: VecDeque<Client>,

    pub turn: Option<Turn>,
    pub queue: VecDeque<Prompt>,
    pub prompt_count: u64,
    pub last_sender: Sender,
    pub last_failure: Option<Failure>,
    pub keys: VecDeque<Keyed>,
    pub open_tools: Vec<Tool>,
    pub subagents: Vec<String>,

    pub ballots: Vec<Ballot>,
    pub settled: VecDeque<(String, Json)>,
    /// The agent's requests for files and terminals that are being served.
    pub calls: Vec<RequestId>,
    /// The number of the last message to the agent.
    pub sent: u64,
    /// Messages that the agent may not have got, by number. The turn's prompt is not among them.
    pub unconfirmed: VecDeque<(u64, String)>,
}

/// What never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Identity {
    pub id: crate::SessionId,
    pub agent: String,
    pub cwd: PathBuf,
    pub owner: Option<String>,
    pub created_ms: u64,
    pub epoch: Uuid,
    /// The session that a client joins when it names only the directory.
    pub is_default: bool,
    /// The digest of the idempotency key that it was created under.
    pub creation_key: Option<String>,
}

/// What the agent has to lose.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Memory {
    /// Most agents cannot restore such a session, and a new one serves as well.
    #[default]
    Blank,
    /// It has been prompted, but may have stored nothing.
    Unsure,
    Stored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Title {
    pub text: String,
    pub source: TitleSource,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Client {
    pub id: crate::ClientId,
    pub person: Person,
    pub references: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Prompt {
    pub id: String,
    /// The params of `session/prompt`, without `sessionId`.
    pub params: Object,
    /// The start of its text.
    pub text: String,
    pub sender: Sender,
    pub key: Option<String>,
    pub queued_ms: u64,
    /// The last event before it.
    pub after: u64,
    /// Another prompt was ahead of it.
    pub waited: bool,
    pub deadline_ms: Option<u64>,
    /// The data directory's generation when it was admitted.
    pub generation: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Turn {
    pub prompt: Prompt,
    pub started_ms: u64,
    /// The number that the prompt was sent under; `None` while the turn waits for an agent.
    pub number: Option<u64>,
    pub cancelling: bool,
    /// Clients have been told its end, and only the agent has yet to finish.
    pub ended: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Keyed {
    pub owner: Option<String>,
    pub key: String,
    pub prompt: String,
    pub after: u64,
    /// The event that ended its turn.
    pub end: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tool {
    pub subagent: Option<String>,
    pub id: String,
}

impl State {
    /// The turn, unless clients have been told its end.
    pub fn running(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| !turn.ended)
    }

    /// The prompts that have not ended, the running one first.
    pub fn pending(&self) -> impl Iterator<Item = &Prompt> {
        self.running().map(|turn| &turn.prompt).into_iter().chain(&self.queue)
    }

    pub fn has_work(&self) -> bool {
        self.turn.is_some() || !(self.queue.is_empty() && self.ballots.is_empty() && self.calls.is_empty())
    }
}
