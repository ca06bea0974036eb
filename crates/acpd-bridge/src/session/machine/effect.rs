//! Everything that the rules ask of the world.

use super::{Forgotten, LimitNews};
use crate::Result;
use crate::agent::Peer;
use crate::agent::channel::Once;
use crate::catalog::AuditRecord;
use acpd_wire::{AgentSessionId, Json, Message, PromptId, RequestId};
use std::sync::Arc;
use std::time::Duration;

/// Names the one thing that a session is waiting for, so that the answer to an earlier one can be told apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket(pub(super) u64);

pub enum Effect {
    /// Find a process that has room for the session.
    FindProcess(Ticket),
    /// Send the lines that name this id to the session.
    Route(AgentSessionId),
    RouteSubagent(AgentSessionId),
    /// Keep this id of the agent's from being imported as a second session.
    Hide(AgentSessionId),
    /// The session has a new directory.
    Moved(std::path::PathBuf),
    /// The session is in an agent, or could not be brought there.
    Woke(Result<()>),
    /// Leave the process. With `close`, the agent is asked to free the session.
    Unbind {
        close: bool,
    },
    /// The process is to take no more work. One that is `stuck` has ignored a cancel, and must end by a deadline.
    Retire {
        stuck: bool,
    },

    Send(Message, Option<Once>),
    /// Send a request, and feed back its answer.
    Call {
        ticket: Ticket,
        method: &'static str,
        params: Json,
        timeout: Duration,
    },
    /// Read these events from the log, and feed back a list of their data as the answer.
    ReadEvents {
        ticket: Ticket,
        events: Vec<u64>,
    },
    /// Write a recap of this history, and feed back its text as the answer.
    MakeRecap {
        ticket: Ticket,
        history: Forgotten,
    },
    /// [`Input::Checkpointed`](super::Input::Checkpointed) answers.
    Checkpoint(super::Checkpoint),
    /// Tell the agent's other sessions.
    Spread(LimitNews),
    /// Send a request whose answer does not matter.
    Tell {
        method: &'static str,
        params: Json,
    },

    /// This client sent the prompt, and may serve the requests of its turn.
    KeepPeer(PromptId, Arc<dyn Peer>),
    /// Serve a request for a file or a terminal. `sender_of` names the prompt whose client should, if it can.
    Serve {
        id: RequestId,
        method: String,
        params: Json,
        sender_of: Option<PromptId>,
    },
    StopServing(RequestId),
    AbortShells,
    AllowHosts(Vec<acpd_process::sandbox::Host>),

    /// The change of an option with this number is made, or is refused.
    Chosen(u64, Result<Json>),
    Audit(AuditRecord),
    /// `failure` is the code of its error.
    TurnEnded {
        outcome: &'static str,
        prompt: PromptId,
        failure: Option<String>,
        took: Duration,
    },
    /// Something that lists show has changed.
    SummaryChanged,
}

impl Effect {
    /// Whether it promises nothing, and so need not wait for a log that cannot be written.
    pub(super) fn needs_no_log(&self) -> bool {
        matches!(self, Effect::Route(_) | Effect::Woke(Err(_)) | Effect::Chosen(_, Err(_)))
    }

    /// Whether it only ends work, or records who did so.
    pub(super) fn only_stops(&self) -> bool {
        matches!(self, Effect::Unbind { .. } | Effect::Retire { .. } | Effect::AbortShells | Effect::Audit(_))
    }
}
