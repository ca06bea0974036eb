//! What a session shows of itself. Nothing here changes it.

use super::queue::may_edit;
use super::state::{Memory, Prompt};
use super::{Identity, Link, Machine, State};
use crate::catalog::SessionRow;
use crate::permission::Ballot;
use crate::session::options::Options;
use crate::transcript::Latest;
use crate::{Caller, Error, Result};
use acpd_wire::{Activity, AgentSessionId, OpenRequest, Participant, PendingPrompt, PromptId, Summary, TitleSource};
use serde::Serialize;
use std::path::PathBuf;
use std::time::Instant;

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

impl Machine {
    pub fn identity(&self) -> &Identity {
        &self.state.identity
    }

    /// `bytes` is the size of its log.
    pub fn row(&self, bytes: u64) -> SessionRow {
        let (state, identity) = (&self.state, self.state.identity.clone());
        SessionRow {
            id: identity.id,
            agent_id: state.alias().cloned(),
            agent: identity.agent,
            sandbox: self.is_confined().then(|| identity.epoch.simple().to_string()),
            is_unattended: identity.is_unattended,
            worktree: identity.worktree.filter(|worktree| identity.cwd.starts_with(&worktree.path)),
            cwd: identity.cwd,
            additional_directories: self.additional_directories(),
            owner: identity.owner,
            forked_from: identity.forked_from,
            title: state.title.as_ref().map(|title| title.text.clone()),
            created_ms: identity.created_ms,
            updated_ms: state.updated_ms.max(identity.created_ms),
            closed: state.closed,
            archived: state.archived,
            is_default: identity.is_default,
            is_unlisted: self.is_unlisted(),
            bytes,
            wants_packing: false,
            failure: state.last_failure.clone(),
        }
    }

    pub fn title_source(&self) -> Option<TitleSource> {
        self.state.title.as_ref().map(|title| title.source)
    }

    pub fn summary(&self) -> Summary {
        let participant = |caller: Caller| Participant {
            label: caller.label(),
            client_id: caller.client,
            name: caller.person.name,
            role: caller.person.role,
        };
        let mut participants: Vec<_> = self.callers().map(participant).collect();
        participants.sort();
        participants.dedup();
        let (for_now, open_requests) =
            (|| self.state.pending().filter(|prompt| prompt.not_before.is_none()), self.state.ballots.len());
        let (pending_prompts, held_until) = (for_now().count(), for_now().filter_map(Prompt::due_at).min());
        let later_prompts = self.state.pending().count() - pending_prompts;
        let state = match () {
            _ if self.state.closed => Activity::Closed,
            _ if open_requests > 0 => Activity::Waiting,
            _ if for_now().any(Prompt::is_due) => Activity::Running,
            _ if self.live.link == Link::Asleep => Activity::Asleep,
            _ => Activity::Idle,
        };
        let readers = self.readers.len();
        Summary {
            state,
            pending_prompts,
            later_prompts,
            held_until,
            open_requests,
            request_ids: self.state.ballots.iter().map(|ballot| ballot.id.clone()).collect(),
            participants,
            readers,
            refused_hosts: self.state.refused_hosts.iter().map(ToString::to_string).collect(),
            ..self.row(0).into()
        }
    }

    pub fn view(&self) -> View {
        let state = &self.state;
        let in_turn = state.in_turn().count();
        let prompts = state.pending().enumerate().map(|(place, prompt)| PendingPrompt {
            prompt_id: prompt.id.clone(),
            text: prompt.text.clone(),
            queued_at: prompt.queued_ms,
            running: place < in_turn,
            may_edit: false,
            steers: prompt.steer.is_some(),
            not_before: prompt.not_before,
            held_until: prompt.hold.as_ref().map(|hold| hold.until),
            sender: prompt.sender.clone(),
        });
        View {
            session: self.summary(),
            title_source: self.title_source(),
            prompt_count: state.prompt_count,
            options: state.options.clone(),
            prompts: prompts.collect(),
            requests: state.ballots.iter().map(Ballot::open_request).collect(),
        }
    }

    pub fn view_for(&self, caller: &Caller) -> View {
        let mut view = self.view();
        caller.hide_other_sessions(&mut view.session);
        for (shown, prompt) in view.prompts.iter_mut().zip(self.state.pending()) {
            shown.may_edit = !shown.running && may_edit(caller, prompt);
        }
        for (request, ballot) in view.requests.iter_mut().zip(&self.state.ballots) {
            request.voting = Some(ballot.voting_for(caller));
        }
        view
    }

    pub fn open_request(&self, id: &str) -> Option<OpenRequest> {
        self.state.ballot(id).map(Ballot::open_request)
    }

    /// Whether this request is open here, or was lately settled.
    pub fn knows_request(&self, id: &str) -> bool {
        self.state.ballot(id).is_some() || self.state.settled.iter().any(|(settled, _)| settled == id)
    }

    /// When the oldest open request was raised, in milliseconds since 1970.
    pub fn waiting_since(&self) -> Option<u64> {
        self.state.ballots.first().map(|ballot| ballot.created_ms)
    }

    pub fn is_pending(&self, prompt: &PromptId) -> bool {
        self.state.pending().any(|pending| pending.id == *prompt)
    }

    pub fn has_subagent(&self, id: &str) -> bool {
        self.state.subagents.iter().any(|subagent| subagent == id)
    }

    pub fn mode(&self) -> Option<&str> {
        self.state.options.mode.as_deref()
    }

    /// The directories that the agent may use besides the session's own.
    pub fn additional_directories(&self) -> Vec<PathBuf> {
        self.state.setup.get("additionalDirectories").unwrap_or_default()
    }

    /// What a fold of a part of the log must know of the rest.
    pub fn latest(&self) -> Latest {
        let title = self.state.title.as_ref().filter(|title| title.source != TitleSource::Prompt);
        Latest { snapshots: self.state.snapshots.clone(), title: title.map(|title| title.text.clone()) }
    }

    /// The state that a fork begins with. [`State::named`] then makes it another session's.
    pub fn inheritance(&self) -> State {
        let state = &self.state;
        State {
            memory: state.memory,
            title: state.title.clone(),
            snapshots: state.snapshots.clone(),
            first_mode: state.first_mode.clone(),
            options: state.options.clone(),
            open_tools: state.open_tools.clone(),
            cleared_at: state.cleared_at,
            last_turn_after: state.last_turn_after,
            forgotten: state.forgotten,
            ..State::default()
        }
    }

    /// The same for a fork that its agent has made as a new session, with these options. It has the history up to
    /// `until`.
    pub fn handover(&self, until: u64) -> impl FnOnce(Options) -> State + use<> {
        let State { title, mut snapshots, open_tools, cleared_at, .. } = self.inheritance();
        // Commands and usage were those of another context, and no event has the id 0.
        let is_still_true = |key: &str| key.starts_with("plan") || key == "session_info_update";
        snapshots.iter_mut().filter(|(key, _)| !is_still_true(key)).for_each(|(_, event)| *event = 0);
        let history = self.state.history_until(until);
        let (last_turn_after, forgotten) = (history.last_turn_after, Some(history));
        let allowed_hosts = self.state.allowed_hosts.clone();
        move |options| State {
            allowed_hosts,
            title,
            snapshots,
            open_tools,
            cleared_at,
            last_turn_after,
            forgotten,
            ..State::new(options)
        }
    }

    /// The agent's current id for the session.
    pub fn agent_id(&self) -> &AgentSessionId {
        &self.state.agent_id
    }

    /// Whether the agent may have stored the session.
    pub fn was_prompted(&self) -> bool {
        self.state.memory != Memory::Blank
    }

    /// Whether the log shows the session in a process, or with work.
    pub fn was_left_unfinished(&self) -> bool {
        self.state.channel.is_some() || self.state.has_work() || self.has_queue()
    }

    /// The channel of the process that has the session, and the ids that its lines may name.
    pub fn routes(&self) -> Option<(String, Vec<AgentSessionId>)> {
        let ids = [&self.state.agent_id].into_iter().chain(&self.state.subagents).cloned();
        Some((self.state.channel.clone()?, ids.collect()))
    }

    pub fn check_open(&self) -> Result<()> {
        let id = || self.state.identity.id.to_string();
        match () {
            _ if self.live.deleted => Err(Error::SessionNotFound(id())),
            _ if self.state.closed => Err(Error::SessionClosed(id())),
            _ => Ok(()),
        }
    }

    /// No client has been given it yet.
    pub fn is_unborn(&self) -> bool {
        self.state.unborn
    }

    /// It is a draft that nobody has used.
    pub fn is_unlisted(&self) -> bool {
        let state = &self.state;
        state.identity.is_draft && state.prompt_count == 0 && state.title.is_none() && !state.closed
    }

    pub fn is_deleted(&self) -> bool {
        self.live.deleted
    }

    pub fn is_awake(&self) -> bool {
        self.live.link == Link::Awake
    }

    /// The state and the read mark, if they are just what the log holds. Writing them must not bury damage untold.
    pub fn logged_state(&self) -> Option<(&State, u64)> {
        (self.draft.is_empty() && !self.live.has_untold_damage).then_some((&self.stored, self.read))
    }

    /// Whether what the agent has said is in the log, or no longer matters.
    pub fn is_caught_up(&self) -> bool {
        self.draft.is_empty() || self.live.deleted || self.live.shutting_down
    }

    /// Whether a write that failed is worth trying again. Only its readers still care for a deleted session's log.
    pub fn has_unwritten_lines(&self) -> bool {
        !self.draft.is_empty() && (!self.live.deleted || !self.readers.is_empty())
    }

    /// It is asleep, with nothing to do and nothing unwritten.
    pub fn is_at_rest(&self) -> bool {
        let has_nothing_to_do = self.live.joining.is_none() && !self.state.has_work() && !self.has_queue();
        self.live.link == Link::Asleep && has_nothing_to_do && self.draft.is_empty()
    }

    /// Whether it could leave its process and come back with its context.
    pub(super) fn can_return(&self) -> bool {
        self.live.hello.can_restore() || self.state.memory == Memory::Blank
    }

    /// Since when it has been awake with nothing to do, if it could sleep and wake unnoticed.
    pub fn idle_since(&self) -> Option<Instant> {
        let is_busy = self.state.has_work()
            || self.state.unborn
            || !self.live.choices.is_empty()
            || self.live.shells > 0
            || self.has_background_work();
        (self.is_awake() && !is_busy && self.can_return()).then_some(self.live.last_active)
    }
}
