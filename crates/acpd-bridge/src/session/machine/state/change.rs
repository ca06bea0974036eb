//! Each way in which a session's state changes, as it is logged and applied.

use super::{AttachedClient, Attachment, Forgotten, Keyed, Memory, Prompt, QueueChange, State, Title, Tool, Turn};
use crate::permission::{Ballot, Cast, Deciders, Voter};
use crate::session::options::Options;
use crate::{Caller, Person, Via};
use acpd_process::sandbox::Host;
use acpd_wire::event::Outcome;
use acpd_wire::{AgentSessionId, BallotId, ClientId, Failure, Object, PromptId, RequestId, Sender, TitleSource};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// This many of each are remembered: idempotency keys, settled requests, and messages to the agent that a later
/// daemon may have to send again.
pub(super) const REMEMBERED: usize = 512;
/// REST clients need not detach, so a token's oldest id is forgotten past this. Its client then attaches again.
const MAX_CLIENTS: usize = 1024;
/// A title made from the first prompt is this many characters at most.
const PROMPT_TITLE_CHARS: usize = 80;

/// A released acpd skips a variant that it does not know, so a new one must raise the data directory's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Bound {
        channel: String,
        agent_id: AgentSessionId,
        memory: Memory,
        #[serde(default)]
        is_editors: bool,
    },
    Unbound,
    RestoreRefused,
    /// The agent's context for the session is empty again.
    Forgot,
    /// Someone has emptied the agent's context on purpose, at this event.
    Cleared(u64),
    Forgotten(Option<Forgotten>),
    ResumesAfterLimit(bool),
    Moved(std::path::PathBuf),
    Unborn(bool),
    Setup(Object),
    HostRefused(Host),
    HostsAllowed(Vec<Host>),
    Closed(bool),
    Archived(bool),
    Titled(Title),
    /// The agent took back the title that it had given.
    Untitled,
    Options(Box<Options>),
    Snapshot {
        key: String,
        event: u64,
    },
    ClientAttached {
        id: ClientId,
        person: Person,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        via: Option<Via>,
    },
    /// The token with this name has ended, and its client ids and votes go with it.
    Revoked(String),
    ClientDetached(ClientId),
    /// The id is gone, however many references it had.
    ClientDropped(ClientId),
    /// This person below operator has added to the log.
    Unprompted(String),

    Queued(Box<Prompt>),
    Repeated {
        prompt: PromptId,
        sender: Sender,
    },
    Waiting(PromptId, QueueChange),
    /// The first prompt that is due has its turn.
    TurnStarted {
        at: u64,
        #[serde(default)]
        after: u64,
    },
    Files(super::FilesChange),
    Recapped(String),
    Rejected,
    /// The agent has answered one of a turn's several prompts, but not the last.
    PartlyAnswered(u64),
    /// With `None`, the agent did not take the prompt, and the turn waits again.
    TurnSent(Option<u64>),
    Attachments(Vec<Attachment>),
    Instructed(Option<String>),
    Cancelling,
    /// Clients have been told how a prompt, running or queued, ended.
    PromptEnded {
        prompt: PromptId,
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
    Subagent(AgentSessionId),
    SubagentRuns(AgentSessionId, bool),

    Asked(Box<Ballot>),
    Voted {
        request: BallotId,
        voter: Voter,
        option: String,
        /// Who cast it and with which answer, in case a recount makes it the deciding one.
        #[serde(default)]
        cast: Option<Box<(Caller, Object)>>,
    },
    Recounted {
        request: BallotId,
        deciders: Deciders,
    },
    Settled {
        request: BallotId,
        outcome: Outcome,
    },
    CallOpened(RequestId),
    CallClosed(RequestId),
    Sent {
        number: u64,
        line: String,
    },
}

impl Change {
    pub(in crate::session::machine) fn shows_in_lists(&self) -> bool {
        use Change::*;
        !matches!(
            self,
            Snapshot { .. }
                | Files(_)
                | Unprompted(_)
                | ToolOpened(_)
                | ToolClosed(_)
                | Sent { .. }
                | CallOpened(_)
                | CallClosed(_)
        )
    }
}

impl State {
    /// A change that does not fit, as after a damaged line, does nothing.
    pub(in crate::session::machine) fn apply(&mut self, change: Change) {
        match change {
            Change::Bound { channel, agent_id, memory, is_editors } => {
                self.had_editors_process = is_editors;
                (self.channel, self.agent_id, self.memory) = (Some(channel), agent_id, memory);
                (self.restore_refusals, self.is_freshly_opened) = (0, true);
                self.first_mode = self.first_mode.take().or_else(|| self.options.mode.clone());
            }
            Change::Unbound => {
                self.channel = None;
                self.subagents.clear();
                self.running_subagents.clear();
                self.calls.clear();
                self.unconfirmed.clear();
            }
            Change::RestoreRefused => self.restore_refusals += 1,
            Change::Forgot => self.memory = Memory::Blank,
            Change::Cleared(event) => (self.cleared_at, self.forgotten) = (event, None),
            Change::Forgotten(forgotten) => self.forgotten = forgotten,
            Change::ResumesAfterLimit(resumes) => self.resumes_after_limit = resumes,
            Change::Moved(cwd) => self.identity.cwd = cwd,
            Change::Unborn(unborn) => self.unborn = unborn,
            Change::Setup(setup) => self.setup = setup,
            Change::HostRefused(host) => self.refused_hosts.push(host),
            Change::HostsAllowed(hosts) => {
                self.refused_hosts.retain(|refused| !hosts.iter().any(|host| host.covers(refused)));
                self.allowed_hosts.extend(hosts);
            }
            Change::Closed(closed) => {
                self.closed = closed;
                self.clients.clear();
            }
            Change::Archived(archived) => self.archived = archived,
            Change::Titled(title) => self.title = Some(title),
            Change::Untitled => self.title = None,
            Change::Options(options) => self.options = *options,
            Change::Snapshot { key, event } => drop(self.snapshots.insert(key, event)),
            Change::ClientAttached { id, person, via } => {
                match self.clients.iter_mut().find(|client| client.id == id) {
                    Some(client) => client.references = client.references.saturating_add(1),
                    None => {
                        // Never another person's, which would take their vote away.
                        let own = |client: &AttachedClient| client.person.name == person.name;
                        if self.clients.iter().filter(|client| own(client)).count() >= MAX_CLIENTS {
                            self.clients.iter().position(own).and_then(|oldest| self.clients.remove(oldest));
                        }
                        self.clients.push_back(AttachedClient { id, person, via, references: 1 });
                    }
                }
            }
            Change::ClientDetached(id) => self.clients.retain_mut(|client| {
                client.references -= u32::from(client.id == id);
                client.references > 0
            }),
            Change::ClientDropped(id) => self.clients.retain(|client| client.id != id),
            Change::Revoked(name) => {
                self.clients.retain(|client| client.person.name.as_ref() != Some(&name));
                let voter = Voter::Person(name);
                self.ballots.iter_mut().for_each(|ballot| ballot.withdraw_vote(&voter));
            }
            Change::Unprompted(name) => *self.unprompted.entry(name).or_default() += 1,

            Change::Queued(prompt) => self.queue_prompt(*prompt),
            Change::Repeated { prompt, sender } => self.change_sender(&prompt, sender),
            Change::Waiting(prompt, change) => self.change_queued(&prompt, change),
            Change::TurnStarted { at, after } => {
                let next = self.queue.iter().position(Prompt::is_due);
                let Some(prompt) = next.and_then(|next| self.queue.remove(next)) else { return };
                self.files.turns += 1;
                (self.last_sender, self.last_failure) = (prompt.sender.clone(), None);
                let (number, cancelling, ended, steers, unanswered, rejected, recap) = Default::default();
                let started_ms = at;
                self.turn = Some(Turn {
                    prompt,
                    started_ms,
                    after,
                    number,
                    cancelling,
                    ended,
                    steers,
                    unanswered,
                    rejected,
                    recap,
                });
            }
            Change::Files(change) => self.files.apply(change),
            Change::Recapped(recap) => self.turn.iter_mut().for_each(|turn| turn.recap = Some(recap.clone())),
            Change::Rejected => self.turn.iter_mut().for_each(|turn| turn.rejected = true),
            Change::PartlyAnswered(number) => {
                self.turn.iter_mut().for_each(|turn| turn.unanswered.retain(|other| *other != number))
            }
            Change::TurnSent(number) => {
                self.turn.iter_mut().for_each(|turn| turn.number = number);
                self.sent = number.unwrap_or(self.sent);
                if let Some(turn) = self.turn.as_ref().filter(|turn| turn.prompt.slash_command().is_none()) {
                    (self.last_prompt, self.is_freshly_opened) = (turn.prompt.text.clone(), false);
                }
                if self.memory < Memory::Unsure {
                    let is_command = self.turn.as_ref().is_some_and(|turn| turn.prompt.slash_command().is_some());
                    self.memory = if is_command { Memory::CommandsOnly } else { Memory::Unsure };
                }
            }
            Change::Attachments(attachments) => self.attachments = attachments,
            Change::Instructed(command) => self.instructed_by = command,
            Change::Cancelling => self.turn.iter_mut().for_each(|turn| turn.cancelling = true),
            Change::PromptEnded { prompt, event, at, failure } => {
                self.queue.retain(|queued| queued.id != prompt);
                self.turn.iter_mut().for_each(|turn| turn.steers.retain(|steer| steer.id != prompt));
                let turn = self.turn.as_mut().filter(|turn| turn.prompt.id == prompt);
                // Removing a waiting prompt must not hide why the last turn failed.
                if turn.is_some() || failure.is_some() {
                    self.last_failure = failure;
                }
                if let Some(turn) = turn {
                    turn.ended = true;
                    if turn.number.is_some() {
                        (self.last_sent_turn_ended_ms, self.last_turn_after) = (at, turn.after);
                    }
                }
                self.keys
                    .iter_mut()
                    .rev()
                    .filter(|keyed| keyed.prompt == prompt)
                    .take(1)
                    .for_each(|keyed| keyed.end = Some(event));
                self.updated_ms = at;
            }
            Change::TurnOver { answered } => {
                let was_told = |turn: &Turn| turn.prompt.slash_command().is_none() && !turn.cancelling;
                if answered && self.last_failure.is_none() && self.turn.as_ref().is_some_and(was_told) {
                    self.files.notices.clear();
                }
                if let Some(Turn { number: Some(sent), cancelling, recap, .. }) = self.turn.take().filter(|_| answered)
                {
                    self.unconfirmed.retain(|(number, _)| *number > sent);
                    let has_finished = !cancelling && self.last_failure.is_none();
                    if has_finished && self.memory == Memory::Unsure {
                        self.memory = Memory::Stored;
                    }
                    // An agent may keep nothing of a turn that did not finish, so the next one brings the recap again.
                    self.forgotten.take_if(|_| has_finished && recap.is_some_and(|recap| !recap.is_empty()));
                }
            }
            Change::ToolOpened(tool) => {
                self.open_tools.push(tool);
                self.turn.iter_mut().for_each(|turn| turn.rejected = false);
                if self.memory == Memory::CommandsOnly {
                    self.memory = Memory::Unsure;
                }
            }
            Change::ToolClosed(tool) => self.open_tools.retain(|open| *open != tool),
            Change::SubagentRuns(id, runs) => {
                self.running_subagents.retain(|running| *running != id);
                self.running_subagents.extend(runs.then_some(id));
            }
            Change::Subagent(id) => self.subagents.push(id),

            Change::Asked(ballot) => {
                self.ballots.push(*ballot);
                self.unprompted.clear();
            }
            Change::Recounted { request, deciders } => {
                if let Some(ballot) = self.ballots.iter_mut().find(|ballot| ballot.id == request) {
                    ballot.deciders = deciders;
                }
            }
            Change::Voted { request, voter, option, cast } => {
                if let Some(ballot) = self.ballots.iter_mut().find(|ballot| ballot.id == request) {
                    ballot.withdraw_vote(&voter);
                    let cast = cast.map(|cast| Cast::new(ballot.question, cast.0, cast.1));
                    ballot.casts.extend(cast.map(|cast| (voter.clone(), cast)));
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
        self.unprompted.clear();
        self.queue.push_back(prompt);
    }

    fn change_sender(&mut self, prompt: &str, sender: Sender) {
        for ballot in self.ballots.iter_mut().filter(|ballot| ballot.prompt.as_deref() == Some(prompt)) {
            if let (Deciders::Prompter(prompter), Some(voter)) = (&mut ballot.deciders, Voter::of_sender(&sender)) {
                *prompter = voter;
            }
        }
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.prompt.id == *prompt) {
            (turn.prompt.sender, self.last_sender) = (sender.clone(), sender);
        } else {
            let others = self.turn.iter_mut().flat_map(|turn| &mut turn.steers).chain(&mut self.queue);
            others.filter(|other| other.id == *prompt).for_each(|other| other.sender = sender.clone());
        }
    }
}

pub(super) fn remember<T>(list: &mut VecDeque<T>, item: T, limit: usize) {
    if list.len() >= limit {
        list.pop_front();
    }
    list.push_back(item);
}
