//! What must be known of each agent for a session to wake as it fell asleep.

use super::{Known, qwen};
use acpd_wire::{Json, RpcError};

const PLAN: &str = "plan";

impl Known {
    /// Whether this slash command empties the context, and has the agent store what follows under an id that it tells
    /// nobody. The old id would then restore the old context.
    pub(crate) fn leaves_its_session_on(self, command: &str) -> bool {
        self == Known::Qwen && matches!(command, "/clear" | "/reset" | "/new")
    }

    /// Whether its own record of a session keeps only the text that was typed: no attachment, and of a slash command only
    /// its name, and not the instructions that it gave the model.
    pub(crate) fn stores_only_typed_text(self) -> bool {
        self == Known::Qwen
    }

    /// Whether this slash command replaces the context with a summary, in an agent that stores only typed text.
    pub(crate) fn compacts_on(self, command: &str) -> bool {
        self == Known::Qwen && matches!(command, "/compress" | "/summarize")
    }

    /// Whether it keeps nothing of a prompt that its model refused at once.
    pub(crate) fn drops_failed_prompts(self) -> bool {
        self == Known::Gemini
    }

    /// Whether it rebuilds its to-do list only while it replays a session, and so not when it resumes one.
    pub(crate) fn finds_its_plan_by_replay(self) -> bool {
        self == Known::Claude
    }

    /// If it takes prompts while its MCP servers are starting, the method that says how they stand, given `{sessionId}`.
    pub(crate) fn tools_status_method(self) -> Option<&'static str> {
        (self == Known::Qwen).then_some(qwen::SESSION_RESOURCES)
    }

    /// Reads the result of that method.
    pub(crate) fn tools_are_starting(self, status: &Json) -> bool {
        self == Known::Qwen && qwen::is_discovering(status)
    }

    /// Whether leaving this mode takes the agent back to whichever mode it was in before.
    pub(crate) fn returns_from(self, mode: &str) -> bool {
        self == Known::Qwen && mode == PLAN
    }

    /// Whether a tool call that is open when a turn ends normally is a command that still runs.
    pub(crate) fn runs_tools_past_its_turn(self) -> bool {
        self == Known::Codex
    }

    /// A mode that the agent always has, and in which it writes nothing unasked whatever its variables are.
    pub(crate) fn safe_mode(self) -> &'static str {
        self.asking_mode().unwrap_or(PLAN)
    }
}

/// Whether an error says that the agent's sign-in was refused. Claude has its own word for that, and Gemini uses the
/// HTTP status as the code.
pub fn is_sign_in_failure(error: &RpcError) -> bool {
    let kind = error.data.as_ref().and_then(|data| data.fields().string("errorKind"));
    matches!(error.code, RpcError::AUTH_REQUIRED | 401 | 403) || kind.as_deref() == Some("authentication_failed")
}

/// Whether a refusal to restore a session says that there is no such session. Gemini says so only in words.
pub fn is_not_stored(error: &RpcError) -> bool {
    error.code == RpcError::NOT_FOUND || error.cause().contains("Invalid session identifier")
}

/// Whether a refusal to restore a session says that another process has it open, as Codex's does.
pub fn is_held_elsewhere(error: &RpcError) -> bool {
    error.data.as_ref().and_then(|data| data.fields().string("reason")).as_deref() == Some("thread_active_writer")
}
