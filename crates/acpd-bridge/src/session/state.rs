//! What a session must remember across daemons. It changes only through [`State::apply`], and every change is
//! logged, so the state is a fold of the log.

use super::Options;
use crate::permission::{Ballot, Deciders, Voter};
use crate::{Caller, Person};
use acpd_wire::{Json, Object, RequestId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use uuid::Uuid;

/// How many of each are remembered: idempotency keys, settled requests, and messages to the agent that a later
/// daemon may have to send again.
const REMEMBERED: usize = 512;
/// REST clients need not detach, so a token's oldest id is forgotten past this. Its client then attaches again.
const MAX_CLIENTS: usize = 1024;
pub(super) const MAX_TITLE_CHARS: usize = 256;
/// A title made from the first prompt is this many characters at most.
const PROMPT_TITLE_CHARS: usize = 80;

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
    pub id: String,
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

/// A title replaces only one from the same or an earlier source.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TitleSource {
    /// The start of the first prompt.
    Prompt,
    /// The agent.
    Auto,
    /// A client.
    Manual,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Client {
    pub id: String,
    pub person: Person,
    pub references: u32,
}

/// Who sent a prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sender {
    /// The client id that they acted under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// The name of the token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Sender {
    pub(super) fn of(caller: &Caller) -> Self {
        Sender { client_id: caller.client.clone(), name: caller.person.name.clone() }
    }

    pub(super) fn voter(&self) -> Option<Voter> {
        Voter::new(&self.name, &self.client_id)
    }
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

/// How a turn failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// For people; the start of it, if it is very long.
    pub message: String,
    /// An [`Error::code`](crate::Error::code), or the number of the agent's own error.
    pub code: String,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Change {
    Bound {
        channel: String,
        agent_id: String,
        memory: Memory,
    },
    Unbound,
    Unborn(bool),
    Setup(Object),
    Closed(bool),
    Archived(bool),
    Titled(Title),
    Options(Box<Options>),
    Snapshot {
        key: String,
        event: u64,
    },
    ClientAttached {
        id: String,
        person: Person,
    },
    ClientDetached(String),

    Queued(Box<Prompt>),
    Repeated {
        prompt: String,
        sender: Sender,
    },
    TurnStarted {
        at: u64,
    },
    /// With `None`, the agent did not take the prompt, and the turn waits again.
    TurnSent(Option<u64>),
    Cancelling,
    /// Clients have been told how a prompt, running or queued, ended.
    PromptEnded {
        prompt: String,
        event: u64,
        at: u64,
        failure: Option<Failure>,
    },
    /// The agent is free for the next prompt; `answered` if it said so itself.
    TurnOver {
        answered: bool,
    },
    ToolOpened(Tool),
    ToolClosed(Tool),
    Subagent(String),

    Asked(Box<Ballot>),
    Voted {
        request: String,
        voter: Voter,
        option: String,
    },
    Settled {
        request: String,
        outcome: Json,
    },
    CallOpened(RequestId),
    CallClosed(RequestId),
    Sent {
        number: u64,
        line: String,
    },
}

impl State {
    /// Total: a change that does not fit, as after a damaged line, does nothing.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Bound { channel, agent_id, memory } => {
                (self.channel, self.agent_id, self.memory) = (Some(channel), agent_id, memory);
                self.first_mode = self.first_mode.take().or_else(|| self.options.mode.clone());
            }
            Change::Unbound => {
                self.channel = None;
                self.subagents.clear();
                self.calls.clear();
                self.unconfirmed.clear();
            }
            Change::Unborn(unborn) => self.unborn = unborn,
            Change::Setup(setup) => self.setup = setup,
            Change::Closed(closed) => {
                self.closed = closed;
                self.clients.clear();
            }
            Change::Archived(archived) => self.archived = archived,
            Change::Titled(title) => self.title = Some(title),
            Change::Options(options) => self.options = *options,
            Change::Snapshot { key, event } => drop(self.snapshots.insert(key, event)),
            Change::ClientAttached { id, person } => match self.clients.iter_mut().find(|client| client.id == id) {
                Some(client) => client.references = client.references.saturating_add(1),
                None => {
                    // Never another person's, which would take their vote away.
                    let own = |client: &Client| client.person.name == person.name;
                    if self.clients.iter().filter(|client| own(client)).count() >= MAX_CLIENTS {
                        self.clients.iter().position(own).and_then(|oldest| self.clients.remove(oldest));
                    }
                    self.clients.push_back(Client { id, person, references: 1 });
                }
            },
            Change::ClientDetached(id) => self.clients.retain_mut(|client| {
                client.references -= u32::from(client.id == id);
                client.references > 0
            }),

            Change::Queued(prompt) => self.queue_prompt(*prompt),
            Change::Repeated { prompt, sender } => self.change_sender(&prompt, sender),
            Change::TurnStarted { at } => {
                let Some(prompt) = self.queue.pop_front() else { return };
                (self.last_sender, self.last_failure) = (prompt.sender.clone(), None);
                self.turn = Some(Turn { prompt, started_ms: at, number: None, cancelling: false, ended: false });
            }
            Change::TurnSent(number) => {
                self.turn.iter_mut().for_each(|turn| turn.number = number);
                self.sent = number.unwrap_or(self.sent);
                if self.memory == Memory::Blank {
                    self.memory = Memory::Unsure;
                }
            }
            Change::Cancelling => self.turn.iter_mut().for_each(|turn| turn.cancelling = true),
            Change::PromptEnded { prompt, event, at, failure } => {
                self.queue.retain(|queued| queued.id != prompt);
                self.turn.iter_mut().filter(|turn| turn.prompt.id == prompt).for_each(|turn| turn.ended = true);
                self.keys
                    .iter_mut()
                    .rev()
                    .filter(|keyed| keyed.prompt == prompt)
                    .take(1)
                    .for_each(|keyed| keyed.end = Some(event));
                (self.updated_ms, self.last_failure) = (at, failure);
            }
            Change::TurnOver { answered } => {
                if let Some(Turn { number: Some(sent), cancelling, .. }) = self.turn.take().filter(|_| answered) {
                    self.unconfirmed.retain(|(number, _)| *number > sent);
                    if !cancelling && self.last_failure.is_none() {
                        self.memory = Memory::Stored;
                    }
                }
            }
            Change::ToolOpened(tool) => self.open_tools.push(tool),
            Change::ToolClosed(tool) => self.open_tools.retain(|open| *open != tool),
            Change::Subagent(id) => self.subagents.push(id),

            Change::Asked(ballot) => self.ballots.push(*ballot),
            Change::Voted { request, voter, option } => {
                if let Some(ballot) = self.ballots.iter_mut().find(|ballot| ballot.id == request) {
                    ballot.votes.push((voter, option));
                }
            }
            Change::Settled { request, outcome } => {
                self.ballots.retain(|ballot| ballot.id != request);
                remember(&mut self.settled, (request, outcome), REMEMBERED);
            }
            Change::CallOpened(id) => self.calls.push(id),
            Change::CallClosed(id) => self.calls.retain(|open| *open != id),
            Change::Sent { number, line } => {
                self.sent = number;
                remember(&mut self.unconfirmed, (number, line), REMEMBERED);
            }
        }
    }

    fn queue_prompt(&mut self, prompt: Prompt) {
        if let Some(key) = prompt.key.clone() {
            let keyed = Keyed {
                owner: prompt.sender.name.clone(),
                key,
                prompt: prompt.id.clone(),
                after: prompt.after,
                end: None,
            };
            // A prompt that has not ended keeps its key, or a repeat would run it twice.
            if self.keys.len() >= REMEMBERED {
                self.keys.iter().position(|keyed| keyed.end.is_some()).and_then(|oldest| self.keys.remove(oldest));
            }
            self.keys.push_back(keyed);
        }
        if let Some(line) =
            prompt.text.lines().map(str::trim).find(|line| !line.is_empty()).filter(|_| self.title.is_none())
        {
            self.title =
                Some(Title { text: line.chars().take(PROMPT_TITLE_CHARS).collect(), source: TitleSource::Prompt });
        }
        self.updated_ms = prompt.queued_ms;
        self.prompt_count += 1;
        self.queue.push_back(prompt);
    }

    fn change_sender(&mut self, prompt: &str, sender: Sender) {
        for ballot in self.ballots.iter_mut().filter(|ballot| ballot.prompt.as_deref() == Some(prompt)) {
            if let (Deciders::Prompter(prompter), Some(voter)) = (&mut ballot.deciders, sender.voter()) {
                *prompter = voter;
            }
        }
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.prompt.id == prompt) {
            (turn.prompt.sender, self.last_sender) = (sender.clone(), sender);
        } else if let Some(queued) = self.queue.iter_mut().find(|queued| queued.id == prompt) {
            queued.sender = sender;
        }
    }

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

fn remember<T>(list: &mut VecDeque<T>, item: T, limit: usize) {
    if list.len() >= limit {
        list.pop_front();
    }
    list.push_back(item);
}
