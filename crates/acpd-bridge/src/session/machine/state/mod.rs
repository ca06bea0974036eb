//! What a session must remember across daemons. It changes only through [`State::apply`], and every change is
//! logged, so the state is a fold of the log.

mod change;

pub use change::Change;

use crate::Person;
use crate::permission::Ballot;
use crate::session::options::Options;
use acpd_wire::event::Outcome;
use acpd_wire::{
    AgentSessionId, BallotId, ClientId, Failure, Object, PromptId, RequestId, Sender, SessionId, TitleSource,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use uuid::Uuid;

pub(super) const MAX_TITLE_CHARS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    pub(super) identity: Identity,
    /// The set-up parameters besides `cwd` and `sessionId`. They may hold secrets, and are never served.
    pub(super) setup: Object,
    /// The agent's current id for the session.
    pub(super) agent_id: AgentSessionId,
    /// The process that has the session open.
    pub(super) channel: Option<String>,
    /// Its latest process had an editor's environment.
    pub(super) had_editors_process: bool,
    pub(super) memory: Memory,
    /// How many times in a row the agent has refused to restore it.
    pub(super) restore_refusals: u32,
    /// The agent has had nothing but slash commands since it last opened the session.
    pub(super) is_freshly_opened: bool,
    /// The latest blocks of its prompts that are not text, oldest first.
    pub(super) attachments: Vec<Attachment>,
    /// The latest slash command whose instructions the agent has only in memory.
    pub(super) instructed_by: Option<String>,
    /// No client has been given it yet; if the daemon stops now, it is dropped.
    pub(super) unborn: bool,
    pub(super) closed: bool,
    pub(super) archived: bool,
    pub(super) title: Option<Title>,
    pub(super) updated_ms: u64,
    pub(super) options: Options,
    /// The mode that it began in.
    pub(super) first_mode: Option<String>,
    /// The event that holds the latest of each snapshot.
    pub(super) snapshots: BTreeMap<String, u64>,
    pub(super) clients: VecDeque<AttachedClient>,
    /// How often each person below operator has added to the log since the last prompt or request.
    pub(super) unprompted: BTreeMap<String, u32>,

    pub(super) turn: Option<Turn>,
    pub(super) queue: VecDeque<Prompt>,
    pub(super) prompt_count: u64,
    pub(super) last_sender: Sender,
    /// The start of the last text that the agent was sent, other than a command.
    pub(super) last_prompt: String,
    pub(super) last_sent_turn_ended_ms: u64,
    pub(super) last_failure: Option<Failure>,
    pub(super) keys: VecDeque<Keyed>,
    pub(super) open_tools: Vec<Tool>,
    pub(super) subagents: Vec<AgentSessionId>,
    /// One that waits for its model has no process and says nothing, so only the agent's report shows it.
    pub(super) running_subagents: Vec<AgentSessionId>,

    pub(super) ballots: Vec<Ballot>,
    pub(super) settled: VecDeque<(BallotId, Outcome)>,
    /// The agent's requests for files and terminals that are being served.
    pub(super) calls: Vec<RequestId>,
    /// The number of the last message to the agent.
    pub(super) sent: u64,
    /// Messages that the agent may not have got, by number. The turn's prompt is not among them.
    pub(super) unconfirmed: VecDeque<(u64, String)>,
}

/// What makes a session the one that it is. Only `cwd` can change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Identity {
    pub id: SessionId,
    pub agent: String,
    pub cwd: PathBuf,
    pub owner: Option<String>,
    pub created_ms: u64,
    pub epoch: Uuid,
    /// The session that a client joins when it names only the directory.
    pub is_default: bool,
    /// Lists leave it out until it has a prompt or a title.
    pub is_draft: bool,
    /// The digest of the idempotency key that it was created under.
    pub creation_key: Option<String>,
}

/// Says whether the agent holds a conversation that it must restore when the session wakes.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Memory {
    /// It has never been prompted. Most agents cannot restore such a session, and a new one serves as well.
    #[default]
    Blank,
    /// It has had only slash commands that used no tool, which agents often do not store.
    CommandsOnly,
    /// It has been prompted, but the agent may have stored nothing.
    Unsure,
    /// The agent has finished a turn in it.
    Stored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Title {
    pub(super) text: String,
    pub(super) source: TitleSource,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttachedClient {
    pub(super) id: ClientId,
    pub(super) person: Person,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) via: Option<crate::Via>,
    pub(super) references: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    pub(super) id: PromptId,
    /// The params of `session/prompt`, without `sessionId`.
    pub(super) params: Object,
    /// The start of its text.
    pub(super) text: String,
    pub(super) sender: Sender,
    pub(super) key: Option<String>,
    pub(super) queued_ms: u64,
    /// The last event before it.
    pub(super) after: u64,
    /// Another prompt was ahead of it.
    pub(super) waited: bool,
    pub(super) deadline_ms: Option<u64>,
    /// The data directory's generation when it was admitted.
    pub(super) generation: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub(super) prompt: Prompt,
    pub(super) started_ms: u64,
    /// The number that the prompt was sent under; `None` while the turn waits for an agent.
    pub(super) number: Option<u64>,
    pub(super) cancelling: bool,
    /// Clients have been told its end, and only the agent has yet to finish.
    pub(super) ended: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keyed {
    pub(super) owner: Option<String>,
    pub(super) key: String,
    pub(super) prompt: PromptId,
    pub(super) after: u64,
    /// The event that ended its turn.
    pub(super) end: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub(super) subagent: Option<AgentSessionId>,
    pub(super) id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub(super) prompt: PromptId,
    /// The event that shows it.
    pub(super) event: u64,
    pub(super) bytes: usize,
}

impl Prompt {
    /// The command that it begins with, such as `/status`. A path is none.
    pub(super) fn slash_command(&self) -> Option<&str> {
        self.text.split_whitespace().next().filter(|word| word.rfind('/') == Some(0))
    }
}

impl State {
    /// The state of a session that the agent has just made, with these options.
    pub fn new(options: Options) -> Self {
        State { options, ..State::default() }
    }

    /// Makes it the first state of one session.
    pub fn named(self, identity: Identity, agent_id: AgentSessionId, setup: Object) -> Self {
        State { identity, agent_id, setup, ..self }
    }

    /// The agent's id for the session, if that is not the session's own.
    pub(super) fn alias(&self) -> Option<&AgentSessionId> {
        Some(&self.agent_id).filter(|id| id.as_str() != self.identity.id.as_str())
    }

    pub(super) fn ballot(&self, id: &str) -> Option<&Ballot> {
        self.ballots.iter().find(|ballot| ballot.id == id)
    }

    /// The turn, unless clients have been told its end.
    pub(super) fn running(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| !turn.ended)
    }

    /// The prompts that have not ended, the running one first.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Prompt> {
        self.running().map(|turn| &turn.prompt).into_iter().chain(&self.queue)
    }

    pub(super) fn has_work(&self) -> bool {
        self.turn.is_some() || !(self.queue.is_empty() && self.ballots.is_empty() && self.calls.is_empty())
    }
}
