//! Takes in what a session's agent process says.

use super::{Driver, STORAGE_RETRY, Sleeper};
use crate::Error;
use crate::agent::instance::{Heard, Line, Listener};
use crate::permission::rules::{Effect, Verdict};
use crate::session::machine::Input;
use acpd_wire::{Json, method};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::sync::Arc;
use std::time::Instant;

impl Driver {
    /// Reports a fact if the session is still in the process `from`. Says whether the log has all that it needs.
    fn report_from(self: &Arc<Self>, from: &str, fact: Input) -> bool {
        let inner = &mut *self.inner.lock();
        if inner.binding.as_ref().is_some_and(|binding| binding.lease.id == from) {
            self.report_locked(inner, fact);
        }
        inner.machine.is_caught_up() && self.resources.tasks.check().is_ok()
    }

    /// The agent is not read meanwhile, so its output stays where a later daemon would find it.
    async fn until_logged(self: Arc<Self>) {
        while !self.look(|machine| machine.is_caught_up()) || self.resources.tasks.check().is_err() {
            tokio::time::sleep(STORAGE_RETRY).await;
        }
    }

    /// The operator's rules follow links in the workspace, so they run off the daemon's thread. If the workspace does
    /// not answer, a person decides.
    async fn judge(&self, tool_calls: Vec<(u64, Json)>) -> Vec<(u64, Verdict)> {
        let (rules, cwd) = (self.resources.rules.clone(), self.cwd().to_owned());
        let ends = Vec::from_iter(tool_calls.iter().map(|(end, _)| *end));
        let judge = move |(end, tool_call)| Some((end, rules.judge(&tool_call, &cwd)?));
        let judged = self
            .resources
            .workspaces
            .off_thread_roaming(self.cwd(), || tool_calls.into_iter().filter_map(judge).collect());
        judged.await.unwrap_or_else(|error| {
            tracing::warn!(session = self.identity.id.as_str(), "the rules could not judge a request: {error}");
            ends.into_iter().map(|end| (end, Verdict { effect: Effect::Ask, rule: String::new() })).collect()
        })
    }
}

/// The tool call that a line asks permission for.
fn tool_call_in(line: &Line) -> Option<(u64, Json)> {
    match &line.heard {
        Heard::Request { method, params, .. } if method == method::REQUEST_PERMISSION => {
            Some((line.end, params.fields().raw("toolCall")?.clone()))
        }
        _ => None,
    }
}

impl Listener for Driver {
    fn hear<'a>(self: Arc<Self>, from: &'a str, lines: &'a [Line<'a>]) -> Option<BoxFuture<'a, ()>> {
        let has_rules = !self.resources.rules.is_empty();
        let to_judge: Vec<_> = if has_rules { lines.iter().filter_map(tool_call_in).collect() } else { Vec::new() };
        if to_judge.is_empty() {
            let is_logged = self.report_from(from, Input::Heard { lines, verdicts: &[] });
            return (!is_logged).then(|| self.until_logged().boxed());
        }
        Some(Box::pin(async move {
            let verdicts = self.judge(to_judge).await;
            self.report_from(from, Input::Heard { lines, verdicts: &verdicts });
            self.until_logged().await;
        }))
    }

    fn leave(self: Arc<Self>, from: &str, is_doomed: bool) {
        self.report_from(from, Input::Retiring { is_doomed });
    }

    fn agent_ended(self: Arc<Self>, from: &str, why: &Error) {
        self.report_from(from, Input::AgentEnded(&self.fit_for_log(why.clone())));
    }

    fn idle_since(&self) -> Option<Instant> {
        self.sleepy_since()
    }

    fn would_forget(&self) -> bool {
        Sleeper::would_forget(self)
    }

    fn storage_failure(&self) -> Option<Error> {
        Driver::storage_failure(self)
    }

    fn may_have_jobs(&self) -> bool {
        self.look(|machine| machine.may_have_jobs())
    }

    fn jobs_seen(self: Arc<Self>, from: &str, began: &[u64], looked_at: u64) {
        self.report_from(from, Input::JobsSeen { began, looked_at });
    }

    fn waits_for_a_person(&self) -> bool {
        self.look(|machine| machine.waiting_since().is_some())
    }
}
