//! Shell commands that a person runs in a session, for all to see.

use super::Machine;
use crate::catalog::AuditKind;
use crate::workspace::ShellResult;
use crate::{Caller, Error, Limit, Result};
use acpd_wire::Json;
use acpd_wire::event::{EventData, ShellCommand, ShellEnded, ShellOutput};
use serde_json::json;

/// Each running command has a keeper, and holds its output.
const MAX_COMMANDS: usize = 8;

impl Machine {
    pub(super) fn start_shell(&mut self, caller: &Caller, command: &str) -> Result<()> {
        if !self.settings.session_shell {
            return Err(Error::Disabled(format!(
                "The shell is off; start the daemon with {}",
                self.settings.names.session_shell
            )));
        }
        self.settings.check_unvoted(caller)?;
        if command.trim().is_empty() {
            return Err(Error::Invalid("`command` is empty".into()));
        }
        if self.live.shells >= MAX_COMMANDS {
            return Err(Limit::Shells.reached(MAX_COMMANDS));
        }
        self.live.shells += 1;
        self.audit(AuditKind::Shell, Some(caller), json!({"command": command}));
        self.show(caller, ShellCommand { command: command.into(), cwd: self.state.identity.cwd.clone() });
        Ok(())
    }

    pub(super) fn worktree_made(&mut self, caller: &Caller, notes: &[String], command: Option<&str>) {
        notes.iter().for_each(|note| self.warn("worktree_incomplete", note));
        if let Some(command) = command {
            self.live.shells += 1;
            self.hold_files();
            self.show(caller, ShellCommand { command: command.into(), cwd: self.state.identity.cwd.clone() });
        }
    }

    pub(super) fn worktree_set_up(&mut self, caller: &Caller, command: &str, result: Option<&ShellResult>) {
        self.shell_ended(caller, command, result);
        if result.is_none_or(|result| result.exit.code != Some(0)) && !self.has_ended() {
            self.warn("worktree_setup_failed", "The worktree's set-up command failed. The session goes on without it.");
        }
        self.release_files(caller, None);
    }

    pub(super) fn shell_output(&mut self, caller: &Caller, output: &str) {
        self.show(caller, ShellOutput { output: output.into() });
    }

    pub(super) fn shell_ended(&mut self, caller: &Caller, command: &str, result: Option<&ShellResult>) {
        self.live.shells = self.live.shells.saturating_sub(1);
        let (exit, aborted) = result.map(|result| (result.exit.clone(), result.aborted)).unwrap_or_default();
        self.show(caller, ShellEnded { exit_code: exit.code, signal: exit.signal, aborted });
        let (known, agent_id) = (self.live.hello.known, &self.state.agent_id);
        let call = result.and_then(|result| known?.shell_history_call(agent_id, command, &result.output, exit.code));
        self.tell(call);
    }

    fn show<T: EventData>(&mut self, caller: &Caller, data: T) {
        self.publish(caller, T::KIND, &Json::of(&data));
    }
}
