//! Shell commands that a person runs in a session.

use super::{Session, detached};
use crate::catalog::AuditKind;
use crate::log::kind;
use crate::workspace::{ShellResult, run_shell};
use crate::{Action, Caller, Error, Limit, Result};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// At once in one session. Each has a keeper, and holds its output.
const MAX_COMMANDS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Shells {
    pub running: TaskTracker,
    abort: CancellationToken,
}

impl Shells {
    pub fn abort(&mut self) {
        std::mem::take(&mut self.abort).cancel();
    }
}

impl Session {
    /// Runs a shell command in the session's directory, for all to see. Dropping the future aborts the command,
    /// as do a cancel and the session's end.
    pub async fn shell(&self, caller: &Caller, command: &str) -> Result<ShellResult> {
        self.permit(caller, Action::Shell)?;
        let context = self.0.context.clone();
        if !context.settings.session_shell {
            return Err(Error::Disabled("The shell is off; start the daemon with --enable-session-shell".into()));
        }
        if context.guards_the_vote() {
            self.authorize(caller, Action::BypassVote)?;
        }
        if command.trim().is_empty() {
            return Err(Error::Invalid("`command` is empty".into()));
        }
        let Shells { running, abort } = self.0.inner.lock().shells.clone();
        if running.len() >= MAX_COMMANDS {
            return Err(Error::LimitReached { limit: Limit::Shells, max: MAX_COMMANDS });
        }
        context.audit(caller, AuditKind::Shell, Some(self.id()), json!({"command": command}));
        self.publish(caller, kind::SHELL_COMMAND, json!({"command": command, "cwd": self.cwd()}));
        let abort = abort.child_token();
        let _abort_on_drop = abort.clone().drop_guard();
        let (session, caller, command) = (self.clone(), caller.clone(), command.to_owned());
        detached(running.track_future(async move {
            let show = |output: &str| session.publish(&caller, kind::SHELL_OUTPUT, json!({"output": output}));
            let ran = run_shell(&*context.pool.channels, session.cwd(), &command, abort, show).await;
            let (exit, aborted) = ran.as_ref().map(|ran| (ran.exit.clone(), ran.aborted)).unwrap_or_default();
            session.publish(
                &caller,
                kind::SHELL_RESULT,
                json!({"exitCode": exit.code, "signal": exit.signal, "aborted": aborted}),
            );
            if let (Ok(ran), Some(awake)) = (&ran, session.0.awake())
                && let Some((method, params)) =
                    awake.hello.shell_history_call(&awake.agent_id, &command, &ran.output, exit.code)
            {
                awake.instance.tell(method, params);
            }
            ran
        }))
        .await
    }
}
