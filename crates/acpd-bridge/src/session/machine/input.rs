//! Everything that can happen to a session.

use super::LimitNews;
use crate::agent::instance::{Heard, Line};
use crate::agent::{Hello, Peer};
use crate::permission::rules::Verdict;
use crate::session::options::{Choice, Options};
use crate::workspace::{ShellResult, TerminalEvent};
use crate::{Action, Caller, Error, Result};
use acpd_process::sandbox::Refusal;
use acpd_wire::meta::Delivery;
use acpd_wire::{ClientId, Json, Object, PromptId, RequestId, RpcError};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

/// A command can be refused. Every other input is a fact: what it adds to the log waits until there is room.
pub enum Input<'a> {
    Command(&'a Caller, Command<'a>),

    /// The session has just been made, and has no batch in its log yet.
    Begin,
    /// An earlier daemon left the session in a process that this one has adopted.
    Adopted(Arc<Hello>),
    /// An earlier daemon left work, and no process to carry on with.
    Orphaned,
    /// The session's tombstone is written.
    Deleted(&'a Caller),
    /// The session failed to come to be.
    Discarded,
    ShutDown,

    /// Someone needs the session in an agent. [`Effect::Woke`](super::Effect::Woke) answers.
    Wake,
    /// The session is to leave its agent if it is idle. The reply says whether it did.
    Sleep,
    /// A new session has been given a process. [`Effect::Woke`](super::Effect::Woke) answers.
    Join(Process, Origin),
    /// This answers [`Effect::FindProcess`](super::Effect::FindProcess).
    ProcessFound(Result<Process>),
    /// This answers [`Effect::Route`](super::Effect::Route). It is `None` if another session has the id.
    Routed(Option<Route<'a>>),
    /// This answers [`Effect::Call`](super::Effect::Call), or another effect that has a ticket and gives JSON.
    Answered(Result<Json>),
    /// The agent wrote these lines. Each verdict is the operator's rules' on the line that ends at its offset.
    Heard {
        lines: &'a [Line<'a>],
        verdicts: &'a [(u64, Verdict)],
    },
    /// The process is retiring. If it `is_doomed` to end by a deadline, the session leaves as soon as no turn runs.
    Retiring {
        is_doomed: bool,
    },
    AgentEnded(&'a Error),
    /// Another session of the same agent has met a usage limit, or found it gone.
    Limit(&'a LimitNews),
    /// Another agent has taken the task over, in a fork.
    HandedOver,
    /// The jobs in the agent's process tree began at these times, in milliseconds since 1970.
    JobsSeen {
        began: &'a [u64],
        looked_at: u64,
    },

    /// This answers [`Effect::Serve`](super::Effect::Serve).
    Served {
        id: RequestId,
        method: &'a str,
        by_host: bool,
        outcome: std::result::Result<Json, RpcError>,
    },
    /// The session has a new worktree, in which this command is about to run.
    WorktreeMade {
        caller: &'a Caller,
        notes: &'a [String],
        command: Option<&'a str>,
    },
    WorktreeSetUp {
        caller: &'a Caller,
        command: &'a str,
        result: Option<&'a ShellResult>,
    },
    /// Its sandbox has refused these, some of them perhaps long ago.
    HostsRefused(&'a [Refusal]),
    Warning {
        code: &'a str,
        message: &'a str,
    },
    InWorkTree(bool),
    Checkpointed(super::Checkpoint, super::Checkpointed),
    /// This follows [`Command::TakeFiles`], with what was undone or redone, if anything.
    FilesReleased(&'a Caller, Option<acpd_wire::changes::FilesRestored>),
    Terminal(TerminalEvent),
    ShellOutput(&'a Caller, &'a str),
    /// There is no result if the command could not be started.
    ShellEnded {
        caller: &'a Caller,
        command: &'a str,
        result: Option<&'a ShellResult>,
    },
    /// Something happened outside the session that its clients should know.
    Published {
        caller: &'a Caller,
        kind: &'a str,
        data: Json,
    },
    SyncFailed(&'a str),

    ReaderCame(u64, &'a Caller),
    ReaderLeft(u64),
    /// The caller's stream has been dropped, because it took nothing.
    Froze(&'a Caller),
    /// The token with this name has been revoked, or has expired.
    Revoked(&'a str),
    Heartbeat,
    /// Time has passed. While the agent's output is not being read, its silence means nothing.
    Tick {
        agent_is_read: bool,
    },
}

impl Input<'_> {
    /// Whether it may raise a request, vote on one, or let a prompt go on that has waited for a time.
    pub fn needs_current_tokens(&self) -> bool {
        match self {
            Input::Command(_, command) => matches!(command, Command::Vote { .. }),
            Input::Heard { lines, .. } => lines.iter().any(|line| matches!(line.heard, Heard::Request { .. })),
            Input::Tick { .. } | Input::Limit(_) => true,
            _ => false,
        }
    }
}

/// What a caller asks of a session. It takes effect only if it can be stored.
pub enum Command<'a> {
    /// Lets everyone see a new session. `how` says how it came to be, and `attach` is given a client id at once.
    Announce {
        how: &'static str,
        attach: Option<&'a Caller>,
    },
    Prompt(NewPrompt),
    /// A prompt that is admitted only if a turn is running.
    Steer(NewPrompt),
    Amend(&'a str, Amendment<'a>),
    Cancel(&'a Cancel),
    /// Cancels the open requests of one subagent.
    CancelSubagent(&'a str),
    Vote {
        request: &'a str,
        answer: Object,
        /// It steers the turn once the vote has counted.
        message: Option<&'a str>,
    },
    /// [`Effect::Chosen`](super::Effect::Chosen) answers, under the same number.
    Choose(u64, Choose),
    Rename(&'a str),
    Archive(bool),
    Close,
    /// Opens a closed session again, and gives any session a new set-up or directory.
    Reopen {
        setup: Option<Object>,
        cwd: Option<std::path::PathBuf>,
        attach: Option<&'a Caller>,
    },
    AttachClient,
    DetachClient,
    StartShell(&'a str),
    /// Lets its sandbox reach the hosts that this text stands for.
    AllowHosts(&'a str),
    /// Keeps turns away from the files, which the caller is about to change.
    TakeFiles,
}

impl Command<'_> {
    /// The right that it takes.
    pub fn needs(&self) -> Action {
        match self {
            Command::Announce { .. } | Command::Reopen { .. } => Action::Create,
            Command::Prompt(_) | Command::Steer(_) | Command::Amend(_, Amendment::Text(_)) => Action::Prompt,
            Command::Cancel(_) | Command::CancelSubagent(_) | Command::Amend(..) => Action::Cancel,
            Command::Vote { .. } => Action::Vote,
            Command::Choose(..) | Command::Rename(_) | Command::Archive(_) | Command::AllowHosts(_) => {
                Action::Configure
            }
            Command::Close => Action::End,
            Command::AttachClient | Command::DetachClient => Action::Watch,
            Command::StartShell(_) => Action::Shell,
            Command::TakeFiles => Action::ChangeFiles,
        }
    }

    pub(super) fn works_while_closed(&self) -> bool {
        matches!(
            self,
            Command::Rename(_)
                | Command::Archive(_)
                | Command::Reopen { .. }
                | Command::DetachClient
                | Command::TakeFiles
        )
    }
}

macro_rules! replies {
    ($($(#[$about:meta])* $variant:ident($value:ty)),*) => {
        /// What an input gives back at once.
        #[derive(Debug)]
        pub enum Reply {
            $($(#[$about])* $variant($value),)*
        }

        $(impl TryFrom<Reply> for $value {
            type Error = Error;

            fn try_from(reply: Reply) -> Result<Self> {
                match reply {
                    Reply::$variant(value) => Ok(value),
                    other => Err(Error::Panicked(format!("a session replied with {other:?}"))),
                }
            }
        })*
    };
}

replies!(
    Done(()),
    Admitted(Admission),
    Steered(Option<Admission>),
    /// Says whether the input changed anything.
    Touched(bool),
    Counted(Counted),
    Client(ClientId),
    Attached(Option<ClientId>)
);

/// An agent process that has room for the session.
#[derive(Clone)]
pub struct Process {
    /// The id of its channel.
    pub channel: String,
    /// It was started with an editor's environment, which may name where the agent keeps its sessions.
    pub is_editors: bool,
    pub hello: Arc<Hello>,
}

/// The agent's lines now reach the session.
pub struct Route<'a> {
    /// These came before the session was announced.
    pub early: &'a [Line<'a>],
    /// How much of the agent's output had been read by then.
    pub heard: u64,
    pub is_retiring: bool,
}

/// How a session comes to be in a process.
#[derive(Clone)]
pub enum Origin {
    /// The agent has just made it.
    New(FirstMode),
    /// The agent has it in its own store, and acpd has never seen it.
    Imported(FirstMode),
    /// The agent has just forked it, and gave it these options.
    Forked(Box<Options>),
    /// It slept, and the agent is to restore it.
    Restored,
    /// It slept, and the agent is to make a new session in its place.
    Afresh,
}

/// What decides the mode that a session begins in.
#[derive(Clone)]
pub struct FirstMode {
    /// The operator chose this one.
    pub chosen: Option<String>,
    /// An admin wrote this one to the agent's settings.
    pub persisted: Option<String>,
    /// Why this agent may not ask, if no mode can make it.
    pub caveat: Option<&'static str>,
}

/// What [`Session::prompt`](crate::Session::prompt) takes.
#[derive(Clone, Default)]
pub struct NewPrompt {
    /// The params of `session/prompt`; `prompt` is a list of content blocks.
    pub params: Object,
    /// A repeat under the same token joins the first run.
    pub key: Option<String>,
    /// Shortens the operator's prompt deadline; with none set it has no effect.
    pub deadline: Option<Duration>,
    /// Gets the agent's file and terminal requests, if the operator has chosen so.
    pub peer: Option<Arc<dyn Peer>>,
    /// What it does if a turn is running.
    pub delivery: Delivery,
    /// It waits for this time, in milliseconds since 1970, and holds up no other prompt.
    pub not_before: Option<u64>,
    /// Says from now on whether the session is asked to carry on once a usage limit is reset.
    pub resume_after_limit: Option<bool>,
}

impl NewPrompt {
    /// A prompt of one text block.
    pub fn text(text: &str) -> Self {
        let params = Object::default().with("prompt", json!([{"type": "text", "text": text}]));
        NewPrompt { params, ..Self::default() }
    }
}

/// A prompt that is in the log. Its turn ends with one event that names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// Each event of its turn has this as its `prompt`.
    pub prompt_id: PromptId,
    /// The last event before the prompt's own.
    pub after: u64,
    /// Its key had been seen before.
    pub repeated: bool,
    /// The event that ended it, if it is a repeat of one that is over.
    pub ended: Option<u64>,
}

/// A change to a prompt that is waiting.
#[derive(Clone, Copy, Debug)]
pub enum Amendment<'a> {
    /// Replaces its first block of text. Only its sender may do that.
    Text(&'a str),
    /// It runs next, even if it was waiting for a time.
    First,
    /// It ends as cancelled.
    Remove,
}

/// Which prompts to cancel.
#[derive(Clone, Debug, PartialEq)]
pub enum Cancel {
    /// The running turn; queued prompts then start.
    Running,
    /// The caller's queued prompts except those for later, and the running turn if it is the caller's or the caller
    /// had none queued.
    Own,
    /// One prompt, running or queued, by its id.
    Prompt(PromptId),
    /// One prompt, by the idempotency key that the caller's token gave it.
    Key(String),
}

/// What became of a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// It settled the request.
    Decided,
    /// It counts towards a quorum that has not been reached.
    Pending,
}

/// A change of mode, model or another option.
#[derive(Clone, Debug)]
pub struct Choose {
    /// What to change.
    pub choice: Choice,
    /// The caller also writes it to the agent's settings; the event says so.
    pub persisted: bool,
}

impl From<Choice> for Choose {
    fn from(choice: Choice) -> Self {
        Choose { choice, persisted: false }
    }
}
