//! What a session shows of itself.

use super::machine::{Link, Machine};
use super::state::State;
use super::{Failure, Options, Sender, TitleSource};
use crate::catalog::SessionRow;
use crate::permission::{Ballot, Question, answer_of_kind};
use crate::{Activity, Caller, Role};
use acpd_wire::Object;
use serde::Serialize;
use std::path::PathBuf;

/// A session's line in a list.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its id.
    pub session_id: String,
    /// The name of its agent.
    pub agent: String,
    /// Its directory.
    pub cwd: PathBuf,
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
    /// How the last turn failed, if it did. Known only while the session is in memory.
    pub failure: Option<Failure>,
}

/// A client that is reading the session, or holds an id in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Participant {
    /// The client id that they act under.
    pub client_id: Option<String>,
    /// The name of their token.
    pub name: Option<String>,
    /// The role of their token.
    pub role: Role,
}

/// A prompt that has not ended.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingPrompt {
    /// As in its [`Admission`](crate::Admission).
    pub prompt_id: String,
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

/// A request from the agent that waits for a person.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenRequest {
    /// What [`Session::vote`](crate::Session::vote) names it by.
    pub request_id: String,
    /// The event that announced it.
    pub event_id: u64,
    /// What is asked.
    pub kind: Question,
    /// The agent's params, with `sessionId` only if a subagent asks.
    pub params: Object,
    /// The prompt whose turn raised it.
    pub prompt_id: Option<String>,
    /// Milliseconds since 1970.
    pub created_at: u64,
    /// Under consensus, the data of a `permission_partial_vote` event.
    pub standing: Option<serde_json::Value>,
}

/// All that is true of a session now, besides its history.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    /// Its line in a list.
    pub session: Summary,
    /// Who gave it its title.
    pub title_source: Option<TitleSource>,
    /// How many prompts it has ever admitted.
    pub prompt_count: u64,
    /// Its mode, model and other options.
    #[serde(skip)]
    pub options: Options,
    /// The running one first.
    pub prompts: Vec<PendingPrompt>,
    /// The oldest first.
    pub requests: Vec<OpenRequest>,
}

pub(super) fn row(state: &State, bytes: u64) -> SessionRow {
    let identity = state.identity.clone();
    SessionRow {
        id: identity.id,
        agent: identity.agent,
        cwd: identity.cwd,
        owner: identity.owner,
        title: state.title.as_ref().map(|title| title.text.clone()),
        created_ms: identity.created_ms,
        updated_ms: state.updated_ms.max(identity.created_ms),
        closed: state.closed,
        archived: state.archived,
        is_default: identity.is_default,
        bytes,
    }
}

impl From<SessionRow> for Summary {
    fn from(row: SessionRow) -> Self {
        Summary {
            session_id: row.id,
            agent: row.agent,
            cwd: row.cwd,
            owner: row.owner,
            title: row.title,
            state: if row.closed { Activity::Closed } else { Activity::Asleep },
            archived: row.archived,
            created_at: row.created_ms,
            updated_at: row.updated_ms,
            pending_prompts: 0,
            open_requests: 0,
            participants: Vec::new(),
            readers: 0,
            failure: None,
        }
    }
}

impl Summary {
    pub(super) fn of(machine: &Machine) -> Self {
        let state = &machine.state;
        let participant = |caller: Caller| Participant {
            client_id: caller.client,
            name: caller.person.name,
            role: caller.person.role,
        };
        let mut participants: Vec<_> = machine.callers().map(participant).collect();
        participants.sort();
        participants.dedup();
        let pending_prompts = state.pending().count();
        let activity = match () {
            _ if state.closed => Activity::Closed,
            _ if !state.ballots.is_empty() => Activity::Waiting,
            _ if pending_prompts > 0 => Activity::Running,
            _ if machine.link == Link::Asleep => Activity::Asleep,
            _ => Activity::Idle,
        };
        Summary {
            state: activity,
            pending_prompts,
            open_requests: state.ballots.len(),
            participants,
            readers: machine.present.len(),
            failure: state.last_failure.clone(),
            ..row(state, 0).into()
        }
    }
}

impl OpenRequest {
    /// The answer that selects an option by its kind, such as `allow_once` or `reject_once`. If the agent offers none
    /// of that kind, as for any elicitation, it is the answer that aborts the request.
    pub fn answer(&self, option_kind: &str) -> Object {
        answer_of_kind(&self.params, option_kind).unwrap_or_else(|| self.kind.cancelled().fields())
    }

    pub(super) fn of(ballot: &Ballot) -> Self {
        OpenRequest {
            request_id: ballot.id.clone(),
            event_id: ballot.event,
            kind: ballot.question,
            params: ballot.params.clone(),
            prompt_id: ballot.prompt.clone(),
            created_at: ballot.created_ms,
            standing: ballot.standing(),
        }
    }
}

impl View {
    pub(super) fn of(machine: &Machine) -> Self {
        let state = &machine.state;
        let prompts = state.pending().enumerate().map(|(place, prompt)| PendingPrompt {
            prompt_id: prompt.id.clone(),
            text: prompt.text.clone(),
            queued_at: prompt.queued_ms,
            running: place == 0 && state.running().is_some(),
            sender: prompt.sender.clone(),
        });
        View {
            session: Summary::of(machine),
            title_source: state.title.as_ref().map(|title| title.source),
            prompt_count: state.prompt_count,
            options: state.options.clone(),
            prompts: prompts.collect(),
            requests: state.ballots.iter().map(OpenRequest::of).collect(),
        }
    }
}
