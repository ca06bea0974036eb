//! Exit codes. `docs/commands.md` lists them.

use crate::text::note;
use acpd_client::{Error, error_kind};
use acpd_wire::RpcError;
use std::process::ExitCode;
use std::time::Duration;

pub const HELP: &str = "Exit codes:\n  0 finished, 1 other error, 2 usage, 3 no daemon, 4 agent error, 5 refused,\n  \
                        6 stopped at a limit, 124 timeout, 130 cancelled";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Finished = 0,
    Failed = 1,
    NoDaemon = 3,
    AgentError = 4,
    Refused = 5,
    CutShort = 6,
    /// As from timeout(1).
    Timeout = 124,
    /// As after a Ctrl-C in a shell.
    Cancelled = 130,
}

impl Exit {
    /// Also says why, unless the turn simply finished.
    pub fn of_stop_reason(reason: &str) -> Exit {
        let (exit, why) = match reason {
            "cancelled" => (Exit::Cancelled, "the turn was cancelled"),
            "refusal" => (Exit::Refused, "the agent refused to go on"),
            "max_tokens" => (Exit::CutShort, "the agent stopped at its limit of tokens"),
            "max_turn_requests" => (Exit::CutShort, "the agent stopped at its limit of requests"),
            _ => return Exit::Finished,
        };
        note(format_args!("acpd: {why}"));
        exit
    }

    pub fn of_error(error: &anyhow::Error) -> Exit {
        match (error.downcast_ref(), rpc_in(error)) {
            (Some(Error::Unreachable(_)), _) => Exit::NoDaemon,
            (_, Some(error)) => Exit::of_failure(error_kind(error).as_deref().unwrap_or_default()),
            _ => Exit::Failed,
        }
    }

    /// `kind` is acpd's name for an error. The agent's own errors have none, or a number.
    pub fn of_failure(kind: &str) -> Exit {
        match kind {
            "prompt_deadline_exceeded" => Exit::Timeout,
            "daemon_shutdown" | "interrupted" => Exit::NoDaemon,
            "agent_error" | "agent_unavailable" | "agent_timeout" | "channel_closed" => Exit::AgentError,
            kind if kind.starts_with(char::is_alphabetic) => Exit::Failed,
            _ => Exit::AgentError,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        ExitCode::from(exit as u8)
    }
}

/// A call's error in a command's own words. The exit code and `--json` still follow the error.
#[derive(Debug)]
pub struct Reworded {
    pub words: String,
    pub error: RpcError,
}

impl std::fmt::Display for Reworded {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.words)
    }
}

fn rpc_in(error: &anyhow::Error) -> Option<&RpcError> {
    match error.downcast_ref() {
        Some(Error::Rpc(error)) => Some(error),
        _ => error.downcast_ref().map(|reworded: &Reworded| &reworded.error),
    }
}

/// A command's failure, for a program that reads JSON-RPC errors.
pub fn to_rpc(error: &anyhow::Error) -> RpcError {
    rpc_in(error).cloned().unwrap_or_else(|| RpcError::new(RpcError::INTERNAL, format!("acpd: {error:#}")))
}

/// Parses `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}
