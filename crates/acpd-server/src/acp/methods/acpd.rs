//! acpd's own methods: what the console and the command line need beyond ACP. Their types are in
//! [`acpd_wire::extension`], and `docs/extensions.md` is the contract.

use super::{Request, RequestError, Result};
use crate::acp::peer::vote_in;
use crate::translation::Sent;
use acpd_bridge::catalog::SessionQuery;
use acpd_bridge::transcript::Fit;
use acpd_bridge::{Agent, Amendment, Cancel, Counted, Event, kind};
use acpd_wire::changes::{
    CommitChanges, GetDiff, ListChanges, ListWorktrees, MergeChanges, PruneWorktrees, RedoChanges, UndoChanges,
};
use acpd_wire::extension::{
    AgentSessions, AllowNetwork, CancelPrompt, CancelResult, CreateShare, EditQueued, Empty, EndSession, GetHistory,
    GetQueued, GetSandboxStatus, GetSession, GetStatus, HistoryEntry, HistoryPage, ListAgentSessions, ListSessions,
    ListShares, Method, MoveQueuedFirst, QueuedText, RemoveQueued, RevokeShare, SandboxStatus, SessionDetails,
    SessionList, StartAgent, Status, Vote, VoteResult, WatchSessions,
};
use acpd_wire::meta::{self, VoteMeta};
use acpd_wire::plain::Translator;
use acpd_wire::search::{Found, Search};
use acpd_wire::{Json, Object, RpcError, update_kind};
use std::path::PathBuf;

const HISTORY_ENTRIES: usize = 200;
const MAX_HISTORY_ENTRIES: usize = 5000;

impl Request {
    pub(super) async fn own_method(&mut self) -> Result<Json> {
        match self.method.as_str() {
            GetStatus::NAME => self.answer(Self::daemon_status).await,
            StartAgent::NAME => self.answer(Self::start_agent).await,
            ListAgentSessions::NAME => self.answer(Self::agent_sessions).await,
            ListSessions::NAME => self.answer(Self::sessions).await,
            WatchSessions::NAME => self.answer(Self::watch).await,
            Search::NAME => self.answer(Self::search).await,
            GetSession::NAME => self.answer(Self::details).await,
            GetHistory::NAME => self.answer(Self::history).await,
            CancelPrompt::NAME => self.answer(Self::cancel).await,
            EndSession::NAME => self.answer(Self::end).await,
            AllowNetwork::NAME => self.answer(Self::allow_network).await,
            GetSandboxStatus::NAME => self.answer(Self::sandbox_status).await,
            GetQueued::NAME => self.answer(Self::queued_text).await,
            EditQueued::NAME => self.answer(Self::edit_queued).await,
            MoveQueuedFirst::NAME => self.answer(Self::move_queued_first).await,
            RemoveQueued::NAME => self.answer(Self::remove_queued).await,
            ListChanges::NAME => self.answer(Self::list_changes).await,
            GetDiff::NAME => self.answer(Self::diff).await,
            UndoChanges::NAME => self.answer(Self::undo).await,
            RedoChanges::NAME => self.answer(Self::redo).await,
            CommitChanges::NAME => self.answer(Self::commit).await,
            MergeChanges::NAME => self.answer(Self::merge).await,
            ListWorktrees::NAME => self.answer(|this, _: ListWorktrees| this.worktrees(false)).await,
            PruneWorktrees::NAME => self.answer(|this, _: PruneWorktrees| this.worktrees(true)).await,
            CreateShare::NAME => self.answer(Self::create_share).await,
            ListShares::NAME => self.answer(Self::list_shares).await,
            RevokeShare::NAME => self.answer(Self::revoke_share).await,
            Vote::NAME => self.answer(Self::vote).await,
            other => Err(RequestError(RpcError::method_not_found(other))),
        }
    }

    /// The bound makes a handler give the result that belongs to its params.
    async fn answer<'a, M: Method, F: Future<Output = Result<M::Result>>>(
        &'a mut self,
        handler: impl FnOnce(&'a mut Self, M) -> F,
    ) -> Result<Json> {
        let params = self.typed_params()?;
        Ok(Json::of(&handler(self, params).await?))
    }

    async fn allow_network(&mut self, AllowNetwork { session_id, host }: AllowNetwork) -> Result<Empty> {
        self.find_session(&session_id).await?.allow_network(&self.connection.caller, &host)?;
        Ok(Empty {})
    }

    async fn sandbox_status(&mut self, _: GetSandboxStatus) -> Result<SandboxStatus> {
        Ok(self.connection.app.bridge.sandbox_status(&self.connection.caller).await?)
    }

    async fn daemon_status(&mut self, _: GetStatus) -> Result<Status> {
        let bridge = &self.connection.app.bridge;
        let (workspaces, agents) = match self.connection.caller.is_confined() {
            true => Default::default(),
            false => (bridge.workspaces(), bridge.agent_statuses()),
        };
        Ok(Status { version: env!("CARGO_PKG_VERSION").into(), workspaces, policy: bridge.settings().policy, agents })
    }

    async fn start_agent(&mut self, StartAgent { agent, cwd }: StartAgent) -> Result<Object> {
        Ok(self.named_agent(agent, cwd).await?.preheat().await?.result.clone())
    }

    async fn agent_sessions(&mut self, params: ListAgentSessions) -> Result<AgentSessions> {
        let everywhere = params.cwd.is_none();
        let agent = self.named_agent(params.agent, params.cwd).await?;
        let (sessions, next_cursor) = agent.own_sessions(everywhere, params.cursor).await?;
        Ok(AgentSessions { sessions, next_cursor })
    }

    async fn named_agent(&self, name: Option<String>, cwd: Option<PathBuf>) -> Result<Agent> {
        let name = name.as_deref().or(self.connection.agent.as_deref());
        Ok(self.connection.app.bridge.agent(&self.connection.caller, name)?.in_dir(cwd).await?)
    }

    async fn sessions(&mut self, params: ListSessions) -> Result<SessionList> {
        let ListSessions { agent, cwd, title: title_contains, id_prefix, archived, cursor, limit } = params;
        let query = SessionQuery { agent, cwd, title_contains, id_prefix, archived, cursor, limit: limit.unwrap_or(0) };
        let listing = self.connection.app.bridge.list_waiting_first(&self.connection.caller, query).await?;
        Ok(SessionList { sessions: listing.sessions, next_cursor: listing.next_cursor })
    }

    async fn search(&mut self, search: Search) -> Result<Found> {
        self.lane = None;
        Ok(self.connection.app.bridge.search(&self.connection.caller, search).await?)
    }

    async fn watch(&mut self, _: WatchSessions) -> Result<Empty> {
        self.connection.watch_list();
        Ok(Empty {})
    }

    async fn details(&mut self, params: GetSession) -> Result<SessionDetails> {
        let session = self.find_session(&params.session_id).await?;
        let (last_event_id, view) = (session.last_event_id(), session.view_for(&self.connection.caller));
        Ok(SessionDetails {
            session: view.session,
            title_source: view.title_source,
            prompt_count: view.prompt_count,
            prompts: view.prompts,
            requests: view.requests,
            epoch: session.epoch(),
            last_event_id,
            modes: view.options.modes.as_ref().map(Json::of),
            models: view.options.models.as_ref().map(Json::of),
            config_options: view.options.config_options.as_ref().map(Json::of),
        })
    }

    async fn history(&mut self, params: GetHistory) -> Result<HistoryPage> {
        let session = self.find_session(&params.session_id).await?;
        self.lane = None;
        let limit = params.limit.unwrap_or(HISTORY_ENTRIES).min(MAX_HISTORY_ENTRIES);
        let page = session.transcript().fitted(Fit::Stub).until(params.until.unwrap_or(u64::MAX));
        let page = page.last_page(limit).await?;
        let _turn = self.connection.app.bridge.budget().turn(page.entries.bytes()).await;
        let mut translator = Translator::history(self.connection.capabilities().understood);
        let shown = page.entries.iter().filter(|event| !is_command_list(event));
        let entries = shown.filter_map(|event| Sent::of(&event, &mut translator).for_event(event).map(entry));
        let entries = page.entries.lend(|| entries.collect());
        Ok(HistoryPage { entries, after: page.after, until: page.until, epoch: session.epoch() })
    }

    async fn cancel(&mut self, params: CancelPrompt) -> Result<CancelResult> {
        let which = params.prompt_id.map(Cancel::Prompt).or(params.idempotency_key.map(Cancel::Key));
        let session = self.find_session(&params.session_id).await?;
        Ok(CancelResult { cancelled: session.cancel(&self.connection.caller, &which.unwrap_or(Cancel::Running))? })
    }

    async fn queued_text(&mut self, params: GetQueued) -> Result<QueuedText> {
        Ok(QueuedText { text: self.find_session(&params.session_id).await?.queued_text(&params.prompt_id)? })
    }

    async fn edit_queued(&mut self, params: EditQueued) -> Result<Empty> {
        self.amend(&params.session_id, &params.prompt_id, Amendment::Text(&params.text)).await
    }

    async fn move_queued_first(&mut self, params: MoveQueuedFirst) -> Result<Empty> {
        self.amend(&params.session_id, &params.prompt_id, Amendment::First).await
    }

    async fn remove_queued(&mut self, params: RemoveQueued) -> Result<Empty> {
        self.amend(&params.session_id, &params.prompt_id, Amendment::Remove).await
    }

    async fn amend(&self, session: &str, prompt: &str, amendment: Amendment<'_>) -> Result<Empty> {
        self.find_session(session).await?.amend(&self.connection.caller, prompt, amendment)?;
        Ok(Empty {})
    }

    async fn end(&mut self, params: EndSession) -> Result<Empty> {
        self.find_session(&params.session_id).await?.close(&self.connection.caller)?;
        Ok(Empty {})
    }

    /// A vote is offered as a request too, so that its refusal can be the response.
    async fn vote(&mut self, vote: Vote) -> Result<VoteResult> {
        let session = self.find_session(&vote.session_id).await?;
        let (caller, VoteMeta { message }) = (&self.connection.caller, self.meta()?);
        let answer = vote_in(&session, &vote.request_id, meta::without_own(vote.answer));
        let counted = match message {
            Some(message) => session.vote_with_message(caller, &vote.request_id, answer, &message)?,
            None => session.vote(caller, &vote.request_id, answer)?,
        };
        Ok(VoteResult { decided: counted == Counted::Decided })
    }
}

/// A page leaves the list of commands out, because it is large and a resume sends it.
fn is_command_list(event: &Event) -> bool {
    event.kind == kind::UPDATE && update_kind(event.data) == "available_commands_update"
}

fn entry(event: Event) -> HistoryEntry {
    HistoryEntry {
        id: event.id,
        at: event.at_ms,
        kind: event.kind.into(),
        data: event.fields().into(),
        prompt_id: event.prompt.map(Into::into),
        originator_client_id: event.by.map(Into::into),
        extra: event.extra.map(|_| event.extra_fields()),
    }
}
