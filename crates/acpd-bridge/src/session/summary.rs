//! What a session shows of itself.

use super::machine::{Link, Machine};
use super::state::State;
use super::{Options, TitleSource};
use crate::catalog::SessionRow;
use crate::permission::Ballot;
use crate::{Activity, Caller};
pub use acpd_wire::{OpenRequest, Participant, PendingPrompt, Summary};
use serde::Serialize;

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
        id: identity.id.to_string(),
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
            session_id: row.id.into(),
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

pub(super) fn of(machine: &Machine) -> Summary {
    let state = &machine.state;
    let participant =
        |caller: Caller| Participant { client_id: caller.client, name: caller.person.name, role: caller.person.role };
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

pub(super) fn open_request(ballot: &Ballot) -> OpenRequest {
    OpenRequest {
        request_id: ballot.id.as_str().into(),
        event_id: ballot.event,
        kind: ballot.question,
        params: ballot.params.clone(),
        prompt_id: ballot.prompt.as_deref().map(Into::into),
        created_at: ballot.created_ms,
        standing: ballot.standing(),
    }
}

impl View {
    pub(super) fn of(machine: &Machine) -> Self {
        let state = &machine.state;
        let prompts = state.pending().enumerate().map(|(place, prompt)| PendingPrompt {
            prompt_id: prompt.id.as_str().into(),
            text: prompt.text.clone(),
            queued_at: prompt.queued_ms,
            running: place == 0 && state.running().is_some(),
            sender: prompt.sender.clone(),
        });
        View {
            session: of(machine),
            title_source: state.title.as_ref().map(|title| title.source),
            prompt_count: state.prompt_count,
            options: state.options.clone(),
            prompts: prompts.collect(),
            requests: state.ballots.iter().map(open_request).collect(),
        }
    }
}
