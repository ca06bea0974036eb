//! What a session must remember across daemons. It changes only through [`State::apply`], and every change is
//! logged, so the state is a fold of the log.

mod change;
mod files;
mod queue;

pub use change::Change;
pub use files::{FilesChange, OpenTurn};
pub use queue::QueueChange;

use crate::Person;
use crate::permission::Ballot;
use crate::session::options::Options;
use acpd_process::sandbox::Host;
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

    /// The agent's context began after this event, because someone cleared it there.
    pub(super) cleared_at: u64,
    /// The last event before the latest turn that the agent was sent and that has ended.
    pub(super) last_turn_after: u64,
    /// The history that the agent lacks, and gets as a recap.
    pub(super) forgotten: Option<Forgotten>,
    /// The session is asked to carry on once a usage limit is reset.
    pub(super) resumes_after_limit: bool,

    pub(super) files: files::Files,
    /// People have let its sandbox reach these.
    pub(super) allowed_hosts: Vec<Host>,
    /// Its sandbox has refused these, and nobody has allowed them since.
    pub(super) refused_hosts: Vec<Host>,

    pub(super) turn: Option<Turn>,
    pub(super) queue: VecDeque<Prompt>,
    pub(super) prompt_count: u64,
    pub(super) last_sender: Sender,
    /// The start of the last text that the agent was sent, other than a command.
    pub(super) last_prompt: String,
    pub(super) last_sent_turn_ended_ms: u64,
    pub(super) last_failure: Option<Failure>,
    pub(super) keys: VecDeque<Keyed>,
    /// The message ids of the latest steers, each with whether the agent took it.
    pub(super) past_steers: VecDeque<(String, bool)>,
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
    pub forked_from: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<acpd_wire::changes::Worktree>,
    /// It was made with a sandbox, and keeps that whatever the settings are.
    pub is_confined: bool,
    /// acpd answers its requests.
    pub is_unattended: bool,
}

/// A stretch of the history, by the ids of its events.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forgotten {
    pub after: u64,
    /// The last event before its last turn; 0 if that is not known.
    pub last_turn_after: u64,
    pub until: u64,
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
    /// It was put ahead of the queue, as a steer or an interruption.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) jumped: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) steer: Option<Steer>,
    /// It waits for this time, which its sender chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) not_before: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) hold: Option<Hold>,
    /// If acpd sent it to carry on after a usage limit, how many such prompts that makes in a row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) resumption: Option<u8>,
}

/// How far a prompt has come on its way into the running turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Steer {
    Waiting,
    /// The agent had not begun its turn when it was offered, so it is offered again once the agent speaks.
    TooEarly,
    /// It was sent under this number, and the agent has yet to say whether it takes it.
    Offered(u64),
    Taken,
}

/// A usage limit that keeps a prompt waiting. Times are milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub(super) since: u64,
    pub(super) until: u64,
    /// The model that met the limit.
    pub(super) model: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub(super) prompt: Prompt,
    pub(super) started_ms: u64,
    /// The last event before it.
    #[serde(default)]
    pub(super) after: u64,
    /// The number that the prompt was sent under; `None` while the turn waits for an agent.
    pub(super) number: Option<u64>,
    pub(super) cancelling: bool,
    /// Clients have been told its end, and only the agent has yet to finish.
    pub(super) ended: bool,
    /// The prompts that have joined it, without their params.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) steers: Vec<Prompt>,
    /// While the agent has more than one `session/prompt` to answer for this turn, their numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unanswered: Vec<u64>,
    /// A request was rejected, and the agent is expected to stop for that.
    #[serde(default)]
    pub(super) rejected: bool,
    /// This goes before its prompt. It is empty if it could not be made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) recap: Option<String>,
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

    /// Whether it waits for no time.
    pub(super) fn is_due(&self) -> bool {
        self.not_before.is_none() && self.hold.is_none()
    }

    /// The time that it waits for, if any.
    pub(super) fn due_at(&self) -> Option<u64> {
        self.not_before.max(self.hold.as_ref().map(|hold| hold.until))
    }

    /// Whether the agent may have it, although it is still in the queue.
    pub(super) fn is_offered(&self) -> bool {
        matches!(self.steer, Some(Steer::Offered(_)))
    }

    /// What its sender knows it by as a steer.
    pub(super) fn message_id(&self) -> String {
        self.key.clone().unwrap_or_else(|| self.id.to_string())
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

    /// The prompts of the running turn, its own first.
    pub(super) fn in_turn(&self) -> impl Iterator<Item = &Prompt> {
        self.running().into_iter().flat_map(|turn| [&turn.prompt].into_iter().chain(&turn.steers))
    }

    /// The prompts that have not ended, the running one first.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Prompt> {
        self.in_turn().chain(&self.queue)
    }

    /// Prompts that wait for a time are no work yet.
    pub(super) fn has_work(&self) -> bool {
        self.turn.is_some()
            || self.queue.iter().any(Prompt::is_due)
            || !(self.ballots.is_empty() && self.calls.is_empty())
    }

    /// All that has been said since the context was last cleared, up to this event.
    pub(super) fn history_until(&self, until: u64) -> Forgotten {
        let turn = self.running().filter(|turn| turn.after < until && turn.number.is_some());
        let last_turn_after = turn.map_or(self.last_turn_after, |turn| turn.after);
        Forgotten { after: self.cleared_at, last_turn_after, until }
    }
}
