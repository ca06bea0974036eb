//! Why the bridge refused or failed. Each front translates these in one place.

use crate::exit::Exit;
use crate::{Action, Caller, Role};
use acpd_wire::RpcError;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

/// What the bridge's commands give.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a command was refused or failed. Its text is for people, and [`code`](Self::code) for programs.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the text of each variant names its fields")]
pub enum Error {
    /// The caller's role does not allow it.
    #[error("The role {role} may not {action}; that takes a token with the role {}", action.needs())]
    Forbidden { action: Action, role: Role },
    /// The caller did not send the prompt that it wants to edit.
    #[error("Only the sender of a prompt may change its text")]
    NotSender,
    /// The caller may know of one session only, and asks about more.
    #[error("This token is for one session: it may only follow that session, and vote in it if its role allows")]
    Confined,
    /// Input that is wrong in itself; the text names the field.
    #[error("{0}")]
    Invalid(String),
    /// No session has this id.
    #[error("No session has the id {0:?}")]
    SessionNotFound(String),
    /// The session must be opened again first.
    #[error("Session {0:?} is closed; load or resume it first")]
    SessionClosed(String),
    /// A set-up asked for an id that is taken.
    #[error("A session with the id {0:?} exists already")]
    SessionExists(String),
    /// No agent has this name.
    #[error("No agent is named {name:?}; this daemon has {}", known.join(", "))]
    UnknownAgent { name: String, known: Vec<String> },
    /// The caller claims a client id that is not theirs.
    #[error("The client id {0:?} was not issued to this token for this session")]
    UnknownClient(String),
    /// A directory lies under no workspace.
    #[error("{}", not_in_a_workspace(path, roots))]
    OutsideWorkspace { path: PathBuf, roots: Vec<PathBuf> },
    /// A workspace's file system did not answer in time.
    #[error("The file system of {path:?} did not answer within {after:?}; check that its mount is working")]
    WorkspaceTimeout { path: PathBuf, after: Duration },
    /// It may succeed later.
    #[error("The limit of {max} {} is reached; {}", limit.facts().1, remedy(*set_by))]
    LimitReached { limit: Limit, max: usize, set_by: Option<&'static str> },
    /// No request with this id is open, or was lately.
    #[error("No open request has the id {0:?}")]
    RequestNotFound(String),
    /// A vote came too late.
    #[error("Request {0:?} is already settled")]
    RequestSettled(String),
    /// A vote names an option that the request lacks.
    #[error("The agent did not offer the option {0:?}")]
    OptionNotOffered(String),
    /// The session has no such mode.
    #[error("The agent has no mode {mode:?}; it offers {}", offered.join(", "))]
    ModeNotOffered { mode: String, offered: Vec<String> },
    /// The policy does not count this caller's vote.
    #[error("{0}")]
    VoteRefused(Refusal),
    /// The agent answered with this error.
    #[error("{}", .0.cause())]
    Agent(RpcError),
    /// The agent could not be started.
    #[error("{0}")]
    AgentUnavailable(String),
    /// The agent exited, or was stopped.
    #[error("{message}")]
    AgentEnded { message: String, exit: Exit },
    /// The agent did not answer a call in time.
    #[error("The agent did not answer {method} within {after:?}{hint}")]
    AgentTimeout { method: String, after: Duration, hint: String },
    /// The agent has no way to do it.
    #[error("{0} is not supported by this agent")]
    Unsupported(String),
    /// Work on a session's files could not be done; the text says why.
    #[error("{0}")]
    NoChanges(String),
    /// Checkpoints and worktrees take a repository.
    #[error("{0:?} is not in a git work tree, so it has neither checkpoints nor worktrees")]
    NoRepository(PathBuf),
    /// It takes the `git` program.
    #[error("{}", acpd_git::Error::NoGit)]
    NoGit,
    /// The session was to be confined, and cannot be.
    #[error("The session cannot be confined, since {0}")]
    NoSandbox(String),
    /// Nothing was changed, because of these files.
    #[error("Nothing was changed. {why}:{}", listed(files))]
    FilesConflict { why: String, files: Vec<String> },
    /// Files cannot be changed under the agent's hands.
    #[error("The session is in a turn, or its files are being worked on; wait for that to end")]
    SessionBusy,
    /// The operator has not switched this on; the text names the setting.
    #[error("{0}")]
    Disabled(String),
    /// The data directory could not be read or written.
    #[error("The data directory cannot be used: {0}")]
    Storage(String),
    /// Another bridge has locked this data directory.
    #[error("Another acpd is using the data directory {}", .0.display())]
    InUse(PathBuf),
    /// The turn did not outlive an earlier bridge.
    #[error("The daemon stopped in the middle of this turn, and the agent did not outlive it")]
    Interrupted,
    /// A task of the bridge panicked with this message.
    #[error("acpd met a fault of its own, and must start again: {0}")]
    Panicked(String),
    /// The bridge takes no more work.
    #[error("The daemon is shutting down")]
    ShuttingDown,
}

impl Error {
    /// A stable name for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Error::Forbidden { .. } | Error::Confined | Error::NotSender => "forbidden",
            Error::Invalid(_) => "invalid_request",
            Error::SessionNotFound(_) | Error::SessionClosed(_) => "session_not_found",
            Error::SessionExists(_) => "session_id_conflict",
            Error::UnknownAgent { .. } => "agent_not_found",
            Error::UnknownClient(_) => "invalid_client_id",
            Error::OutsideWorkspace { .. } => "workspace_mismatch",
            Error::WorkspaceTimeout { .. } => "workspace_timeout",
            Error::LimitReached { limit, .. } => limit.facts().0,
            Error::RequestNotFound(_) => "request_not_found",
            Error::RequestSettled(_) => "request_already_settled",
            Error::OptionNotOffered(_) => "invalid_option_id",
            Error::ModeNotOffered { .. } => "invalid_approval_mode",
            Error::VoteRefused(_) => "permission_forbidden",
            Error::Agent(_) => "agent_error",
            Error::AgentUnavailable(_) => "agent_unavailable",
            Error::AgentEnded { .. } => "channel_closed",
            Error::AgentTimeout { .. } => "agent_timeout",
            Error::Unsupported(_) => "not_supported",
            Error::NoChanges(_) | Error::NoRepository(_) | Error::NoGit => "changes_unavailable",
            Error::FilesConflict { .. } => "files_conflict",
            Error::NoSandbox(_) => "sandbox_unavailable",
            Error::SessionBusy => "session_busy",
            Error::Disabled(_) => "disabled",
            Error::Storage(_) | Error::InUse(_) => "storage_error",
            Error::Interrupted => "interrupted",
            Error::Panicked(_) => "internal_error",
            Error::ShuttingDown => "daemon_shutdown",
        }
    }

    /// The error as a JSON-RPC client should see it. The agent's own errors pass unchanged.
    pub fn to_rpc(&self) -> RpcError {
        let code = match self {
            Error::Agent(error) => return error.clone(),
            Error::SessionNotFound(_) | Error::SessionClosed(_) => RpcError::NOT_FOUND,
            Error::LimitReached { .. } => RpcError::OVERLOADED,
            Error::Unsupported(_) | Error::Disabled(_) => RpcError::METHOD_NOT_FOUND,
            Error::Forbidden { .. } | Error::Confined | Error::NotSender | Error::VoteRefused(_) => {
                RpcError::INVALID_REQUEST
            }
            Error::AgentUnavailable(_)
            | Error::AgentEnded { .. }
            | Error::AgentTimeout { .. }
            | Error::Storage(_)
            | Error::InUse(_)
            | Error::WorkspaceTimeout { .. }
            | Error::Interrupted
            | Error::Panicked(_)
            | Error::ShuttingDown => RpcError::INTERNAL,
            _ => RpcError::INVALID_PARAMS,
        };
        let mut data = serde_json::json!({"errorKind": self.code()});
        if let Error::AgentEnded { exit, .. } = self {
            data["exitCode"] = exit.code.into();
            data["signalCode"] = exit.signal.clone().into();
        }
        if let Error::FilesConflict { files, .. } = self {
            data["files"] = files.clone().into();
        }
        RpcError::new(code, self.to_string()).with_data(data)
    }

    pub(crate) fn storage(cause: impl std::fmt::Display) -> Self {
        Error::Storage(cause.to_string())
    }
}

fn listed(files: &[String]) -> String {
    const NAMED: usize = 50;
    let more = (files.len() > NAMED).then(|| format!("and {} more", files.len() - NAMED));
    files.iter().take(NAMED).chain(&more).map(|file| format!("\n  {file}")).collect()
}

impl From<acpd_git::Error> for Error {
    fn from(error: acpd_git::Error) -> Self {
        match error {
            acpd_git::Error::NoGit => Error::NoGit,
            acpd_git::Error::Conflict { why, files } => Error::FilesConflict { why, files },
            other => Error::NoChanges(other.to_string()),
        }
    }
}

/// This goes by the path's text alone, so it tells nothing about what lies outside the workspaces.
fn not_in_a_workspace(path: &Path, roots: &[PathBuf]) -> String {
    let goes_up = path.components().any(|part| part == Component::ParentDir);
    match roots.iter().find(|root| !goes_up && path.starts_with(root)) {
        Some(root) => format!(
            "{path:?} is not a directory inside the workspace {root:?}. If it was moved, open its sessions with the \
             new directory"
        ),
        None if roots.is_empty() => {
            format!("{path:?} is not a directory under a workspace of this daemon. `acpd workspace add DIR` adds one")
        }
        None => format!(
            "{path:?} is not a directory under a workspace of this daemon; its workspaces are {roots:?}. \
             `acpd workspace add DIR` adds one"
        ),
    }
}

impl From<acpd_process::descriptors::Exhausted> for Error {
    fn from(exhausted: acpd_process::descriptors::Exhausted) -> Self {
        Limit::Descriptors.set_by("`ulimit -Hn`", exhausted.limit)
    }
}

impl Caller {
    pub(crate) fn check(&self, action: Action) -> Result<()> {
        self.may(action).then_some(()).ok_or(Error::Forbidden { action, role: self.person.role })
    }
}

/// What there can be too much of at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Awake sessions.
    Sessions,
    /// Agent processes.
    Agents,
    /// Pending prompts in a session.
    Prompts,
    /// The bytes of a session's pending prompts.
    PromptBytes,
    /// Readers of a session.
    Readers,
    /// Waiting changes of a session's mode, model or options.
    Choices,
    /// Shell commands in a session.
    Shells,
    /// Bytes that an agent has yet to read.
    AgentBacklog,
    /// Descriptors that the process has open.
    Descriptors,
}

impl Limit {
    /// The error for a limit that nobody can change.
    pub(crate) fn reached(self, max: usize) -> Error {
        Error::LimitReached { limit: self, max, set_by: None }
    }

    /// The error for a limit that the operator can change with `setting`.
    pub(crate) fn set_by(self, setting: &'static str, max: usize) -> Error {
        Error::LimitReached { limit: self, max, set_by: Some(setting) }
    }

    /// Its error's code, and what it counts.
    fn facts(self) -> (&'static str, &'static str) {
        match self {
            Limit::Sessions => ("session_limit_exceeded", "awake sessions"),
            Limit::Agents => ("agent_limit_exceeded", "agent processes"),
            Limit::Prompts => ("prompt_queue_full", "pending prompts in a session"),
            Limit::PromptBytes => ("prompt_queue_full", "bytes of pending prompts in a session"),
            Limit::Readers => ("subscriber_limit_exceeded", "readers of a session"),
            Limit::Choices => ("busy", "waiting changes of mode or model in a session"),
            Limit::Shells => ("busy", "shell commands in a session"),
            Limit::AgentBacklog => ("busy", "bytes that the agent has yet to read"),
            Limit::Descriptors => ("descriptor_limit_exceeded", "open files"),
        }
    }
}

fn remedy(set_by: Option<&str>) -> String {
    set_by.map_or("try again when some are done".into(), |setting| format!("it is set by {setting}"))
}

/// Why the policy did not count a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Under [`Policy::Designated`](crate::Policy::Designated), the voter did not send the prompt.
    #[error("Only the sender of the prompt may answer this request")]
    NotDesignated,
    /// Under [`Policy::Consensus`](crate::Policy::Consensus), the voter came late or has no identity.
    #[error("Only those who were in the session when the request was raised may vote on it")]
    NotAVoter,
    /// Under [`Policy::LocalOnly`](crate::Policy::LocalOnly), the voter is elsewhere.
    #[error("Only a client on the daemon's own machine may answer this request")]
    NotLocal,
}

impl Refusal {
    /// The `reason` of a `permission_forbidden` event.
    pub fn reason(self) -> &'static str {
        match self {
            Refusal::NotDesignated | Refusal::NotAVoter => "designated_mismatch",
            Refusal::NotLocal => "remote_not_allowed",
        }
    }
}
