//! Who gives a command, and the one table of what each role may do.

use acpd_wire::{ClientId, Role, Sender, SessionId, Summary};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Everything that a caller can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// List sessions and read their events.
    Watch,
    /// Answer a permission request or a question.
    Vote,
    /// Read what a session changed in its files.
    ReadChanges,
    /// Undo, redo, commit or merge those changes.
    ChangeFiles,
    /// Make, fork, import or reopen a session.
    Create,
    /// Prompt, or pass an unknown method to the agent.
    Prompt,
    /// Cancel a prompt, or abort a request.
    Cancel,
    /// Change a session's mode, model, title or archive flag.
    Configure,
    /// Close or delete a session for everyone.
    End,
    /// Make, list and revoke the links that share a session.
    Share,
    /// Read the files of the workspaces.
    ReadFiles,
    /// Run a shell command in a session.
    Shell,
    /// Do something that takes effect without the vote that the policy asks for.
    BypassVote,
    /// Let a confined session reach a host, where the operator has had every session confined.
    WidenSandbox,
    /// Give a guest a vote of their own in a consensus.
    AddVoter,
    /// Create, list and revoke tokens.
    ManageTokens,
    /// Add and remove workspaces.
    ManageWorkspaces,
    /// MCP servers, tools and persisted settings.
    ManageAgent,
    /// Sign the agent in or out, for everyone.
    SignInAgent,
    /// Stop or restart the daemon, and read its audit trail.
    ManageDaemon,
}

impl Action {
    /// The lowest role that may do this.
    pub fn needs(self) -> Role {
        use Action::*;
        match self {
            Watch => Role::Viewer,
            Vote | ReadChanges => Role::Approver,
            Create | Prompt | Cancel | Configure | End | Share | ReadFiles | ChangeFiles | Shell => Role::Operator,
            BypassVote | WidenSandbox | AddVoter | ManageTokens | ManageWorkspaces | ManageAgent | SignInAgent
            | ManageDaemon => Role::Admin,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Action::Watch => "watch sessions",
            Action::Vote => "answer the agent's requests",
            Action::ReadChanges => "read a session's changes",
            Action::ChangeFiles => "change a session's files",
            Action::Create => "create sessions",
            Action::Prompt => "prompt",
            Action::Cancel => "cancel",
            Action::Configure => "change a session's settings",
            Action::End => "close or delete sessions",
            Action::Share => "share sessions",
            Action::ReadFiles => "read files",
            Action::Shell => "run shell commands",
            Action::BypassVote => "step around the vote that the permission policy asks for",
            Action::WidenSandbox => "allow a host, since the daemon confines every session",
            Action::AddVoter => "add a voter to a consensus",
            Action::ManageTokens => "manage tokens",
            Action::ManageWorkspaces => "manage workspaces",
            Action::ManageAgent => "manage the agent's MCP servers, tools and settings",
            Action::SignInAgent => "sign the agent in or out",
            Action::ManageDaemon => "manage the daemon",
        })
    }
}

/// The holder of a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Person {
    /// The name of a named token; `None` for the owner and under the shared token.
    pub name: Option<String>,
    /// What they may do.
    pub role: Role,
    /// The only session that they may see, if they are confined to one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// For a guest, who came by a link, the role of whoever made that link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharer_role: Option<Role>,
}

impl Person {
    /// Someone who sees every session.
    pub fn new(name: Option<String>, role: Role) -> Self {
        Person { name, role, session: None, sharer_role: None }
    }
}

/// How a caller was let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Via {
    /// As the daemon's owner, at its Unix socket.
    Socket,
    /// As a browser that the owner signed in from there.
    SocketLink,
    /// With a token, as a browser that signed in with one, or as a guest.
    Token,
    /// With nothing, since the daemon asks this machine for no token.
    NoAuth,
}

/// The identity that comes with every command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Whose token it is.
    pub person: Person,
    /// The client id that the caller acts under, if any.
    pub client: Option<ClientId>,
    /// The request came from this machine, and through no proxy.
    pub local: bool,
    /// It is `None` for the program that embeds the bridge.
    pub via: Option<Via>,
}

impl Caller {
    /// The program that embeds the bridge.
    pub fn owner() -> Self {
        Caller { person: Person::new(None, Role::Admin), client: None, local: true, via: None }
    }

    /// The same person, acting under another client id: printable ASCII with no space, quote or backslash.
    #[must_use]
    pub fn with_client(mut self, client: Option<ClientId>) -> Self {
        self.client = client;
        self
    }

    /// What others call them. No token's name has a space, so none can pass for the owner.
    pub fn label(&self) -> String {
        let nameless = match self.via {
            Some(Via::Socket | Via::SocketLink) => "the owner",
            Some(Via::Token) => "the shared token",
            Some(Via::NoAuth) => "a local client",
            None => "a client",
        };
        self.person.name.clone().unwrap_or_else(|| nameless.into())
    }

    /// Whether the caller's role allows it. Someone who is confined can at most vote and read changes.
    pub fn may(&self, action: Action) -> bool {
        self.person.role >= action.needs()
            && (!self.is_confined() || matches!(action, Action::Watch | Action::Vote | Action::ReadChanges))
    }

    /// Whether the caller may know of the session with this id.
    pub fn sees(&self, session: &str) -> bool {
        self.may(Action::Watch) && self.person.session.as_deref().is_none_or(|own| own == session)
    }

    /// Whether the caller may know of one session only, and of nothing else in the daemon.
    pub fn is_confined(&self) -> bool {
        self.person.session.is_some()
    }

    pub(crate) fn hide_other_sessions(&self, summary: &mut Summary) {
        summary.forked_from.take_if(|_| self.is_confined());
    }
}

impl From<&Caller> for Sender {
    fn from(caller: &Caller) -> Self {
        Sender { client_id: caller.client.clone(), name: caller.person.name.clone() }
    }
}

/// A client id that nobody has had.
pub fn new_client_id() -> ClientId {
    format!("client_{}", uuid::Uuid::new_v4()).into()
}
