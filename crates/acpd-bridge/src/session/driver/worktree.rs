//! Runs the operator's command in a session's new worktree.

use super::Driver;
use crate::Caller;
use crate::session::machine::Input;
use crate::workspace::run_shell_for;
use acpd_wire::changes::Worktree;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// It may have to install a project's packages.
const SETUP_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Driver {
    pub fn worktree(&self) -> Option<&Worktree> {
        self.identity.worktree.as_ref().filter(|worktree| self.cwd().starts_with(&worktree.path))
    }

    /// The directory that is the session's own. A worktree is so whole, wherever in it the session works.
    pub fn own_top(&self) -> &Path {
        self.worktree().map_or(self.cwd(), |worktree| &worktree.path)
    }

    /// Shows the `notes` on the worktree. The first prompt waits for the command.
    pub fn set_up_worktree(self: &Arc<Self>, caller: &Caller, notes: &[String]) {
        let command = self.resources.settings.worktree_setup.clone();
        self.report(Input::WorktreeMade { caller, notes, command: command.as_deref() });
        let Some(command) = command else { return };
        let (this, caller, (running, abort)) = (self.clone(), caller.clone(), self.inner.lock().services.shells());
        self.resources.tasks.spawn(running.track_future(async move {
            let show = |output: &str| this.report(Input::ShellOutput(&caller, output));
            let (workspaces, channels) = (&this.resources.workspaces, this.look(|machine| this.channels(machine)));
            let top = this.own_top();
            let ran = run_shell_for(SETUP_TIMEOUT, workspaces, &*channels, top, &command, abort, show).await;
            this.report(Input::WorktreeSetUp { caller: &caller, command: &command, result: ran.as_ref().ok() });
        }));
    }
}
