//! Each command that stores something: what it finds, how it is sent, and what it changes.

use crate::prompt_body;
use crate::state::{Session, State};
use crate::world::{Given, Outcome, PAST, QUEUED, TOKEN_NAME, World, outcome};
use serde_json::json;

const NEW_PROMPT: &str = "echo new ;; hang";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Create,
    CreateOverRest,
    CreateWithId,
    CreateWithKey,
    Fork,
    Import,
    ImportOverRest,
    Prompt,
    PromptAsleep,
    PromptQueued,
    PromptWithKey,
    Vote,
    Deny,
    Abort,
    CancelRunning,
    CancelQueued,
    Close,
    Reopen,
    ReopenOverRest,
    Archive,
    Unarchive,
    Rename,
    SetMode,
    SetModel,
    Attach,
    Detach,
    Delete,
    AddWorkspace,
    RemoveWorkspace,
    CreateToken,
    RevokeToken,
}
use Command::*;

impl Command {
    pub fn given(self) -> Given {
        match self {
            Import | ImportOverRest => Given::Unimported,
            PromptAsleep => Given::Asleep,
            PromptQueued | CancelRunning | CancelQueued | Close | Archive => Given::Busy,
            Vote | Deny | Abort => Given::Asking,
            Reopen | ReopenOverRest => Given::Closed,
            Unarchive => Given::Archived,
            RemoveWorkspace => Given::Workspace,
            RevokeToken => Given::Token,
            _ => Given::Idle,
        }
    }

    /// Whether it stops the running turn even when it is refused.
    pub fn always_stops_the_turn(self) -> bool {
        matches!(self, CancelRunning | Close | Archive)
    }

    /// Whether a repeat joins the first run.
    pub fn has_key(self) -> bool {
        matches!(self, CreateWithKey | PromptWithKey)
    }

    pub async fn send(self, world: &mut World) -> Outcome {
        let (session, unique, handle) =
            (world.case.session.clone(), world.case.unique.clone(), world.case.handle.clone());
        let with_key = |mut params: serde_json::Value| {
            params["_meta"] = json!({"acpd": {"idempotencyKey": unique}});
            params
        };
        let (vote, nothing) = (format!("/permission/{handle}"), json!({}));
        let choose = |option| json!({"outcome": {"outcome": "selected", "optionId": option}});
        let daemon = &world.daemon;
        outcome(match self {
            Create => return world.acp("session/new", world.client.setup(None)).await,
            CreateWithKey => return world.acp("session/new", with_key(world.client.setup(None))).await,
            Fork => return world.acp("session/fork", world.client.setup(Some(&session))).await,
            Import => return world.acp("session/load", world.client.setup(Some(&unique))).await,
            Reopen => return world.acp("session/resume", world.client.setup(Some(&session))).await,
            Archive => return world.on_session("session/archive", nothing).await,
            Unarchive => return world.on_session("session/unarchive", nothing).await,
            Delete => return world.on_session("session/delete", nothing).await,
            CreateOverRest => daemon.post("/session", json!({"sessionScope": "thread"})).await,
            CreateWithId => daemon.post("/session", json!({"sessionId": unique})).await,
            ImportOverRest => daemon.post(&format!("/session/{unique}/load"), nothing).await,
            Prompt | PromptAsleep | PromptQueued => world.rest("POST", "/prompt", prompt_body(NEW_PROMPT)).await,
            PromptWithKey => world.rest("POST", "/prompt", with_key(prompt_body(NEW_PROMPT))).await,
            Vote => world.rest("POST", &vote, choose("allow")).await,
            Deny => world.rest("POST", &vote, choose("reject")).await,
            Abort => world.rest("POST", &vote, json!({"outcome": {"outcome": "cancelled"}})).await,
            CancelRunning => world.rest("POST", "/cancel", nothing).await,
            CancelQueued => world.rest("DELETE", &format!("/pending-prompts/{handle}"), nothing).await,
            Close => world.rest("DELETE", "", nothing).await,
            ReopenOverRest | Attach => world.rest("POST", "/resume", nothing).await,
            Rename => world.rest("PATCH", "/metadata", json!({"displayName": "Renamed"})).await,
            SetMode => world.rest("POST", "/approval-mode", json!({"mode": "second"})).await,
            SetModel => world.rest("POST", "/model", json!({"modelId": "second"})).await,
            Detach => {
                let client = daemon.with_header("x-qwen-client-id", &world.case.rest_client);
                client.post(&format!("/session/{session}/detach"), nothing).await
            }
            AddWorkspace => world.workspace_call("POST").await,
            RemoveWorkspace => world.workspace_call("DELETE").await,
            RevokeToken => daemon.delete(&format!("/acpd/tokens/{TOKEN_NAME}")).await,
            CreateToken => {
                let reply = world.create_token().await;
                world.case.handle = reply.json["token"].as_str().unwrap_or_default().into();
                reply
            }
        })
    }

    /// The state once it has succeeded.
    pub fn applied_to(self, before: &State) -> State {
        let mut state = before.clone();
        let with_past = Session { history: vec![PAST.into()], ..Session::new() };
        match self {
            Create | CreateWithKey => state.made.push(Session::new()),
            CreateOverRest | CreateWithId => state.made.push(Session { rest_clients: 1, ..Session::new() }),
            Fork | Import => state.made.push(with_past),
            ImportOverRest => state.made.push(Session { rest_clients: 1, ..with_past }),
            Prompt | PromptAsleep | PromptWithKey => {
                state.session().pending.push(NEW_PROMPT.into());
                start(&mut state, NEW_PROMPT);
            }
            PromptQueued => state.session().pending.push(NEW_PROMPT.into()),
            Vote => decide(&mut state, "allow"),
            Deny => decide(&mut state, "reject"),
            Abort => decide(&mut state, "cancelled"),
            CancelRunning => {
                state.agent.was_cancelled = true;
                state.session().pending.remove(0);
                start(&mut state, QUEUED);
            }
            CancelQueued => drop(state.session().pending.pop()),
            Close | Archive => {
                state.agent.was_cancelled = true;
                let session = state.session();
                (session.closed, session.archived) = (true, self == Archive);
                (session.pending, session.rest_clients) = (Vec::new(), 0);
            }
            Reopen => state.session().closed = false,
            ReopenOverRest => (state.session().closed, state.session().rest_clients) = (false, 1),
            Unarchive => state.session().archived = false,
            Rename => state.session().title = Some("Renamed".into()),
            SetMode => (state.session().mode, state.agent.mode) = ("second".into(), "second".into()),
            SetModel => (state.session().model, state.agent.model) = ("second".into(), "second".into()),
            Attach => state.session().rest_clients += 1,
            Detach => state.session().rest_clients -= 1,
            Delete => state.session = None,
            AddWorkspace => state.workspaces += 1,
            RemoveWorkspace => state.workspaces -= 1,
            CreateToken => (state.tokens, state.token_works) = (before.tokens + 1, true),
            RevokeToken => (state.tokens, state.token_works) = (before.tokens - 1, false),
        }
        state
    }
}

fn start(state: &mut State, prompt: &str) {
    state.session().history.push(prompt.into());
    state.agent.prompts.push(prompt.into());
}

fn decide(state: &mut State, decision: &str) {
    state.session().open_requests = 0;
    state.session().decisions.push(decision.into());
    state.agent.answers.push(decision.into());
}
