//! Decides what people are told, from the sessions' summaries alone. It does no I/O.

use super::schedule::{Schedule, Shift, Workload};
use acpd_wire::{Activity, BallotId, SessionId, Summary};
use serde::Serialize;
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Reason {
    Waiting,
    Finished,
    Failed,
    Limited,
    Resumed,
    Blocked,
}

/// Something to tell of.
pub(crate) struct Notice {
    pub reason: Reason,
    pub session: Summary,
    /// Why the turn failed, which host was refused, or what is asked. A summary does not have the last.
    pub detail: Option<String>,
    pub waiting: Option<Waiting>,
}

/// The requests that one notice covers.
#[derive(Clone)]
pub(crate) struct Waiting {
    requests: Vec<BallotId>,
    latest: watch::Receiver<Summary>,
}

impl Waiting {
    /// The oldest of them that is still open.
    pub fn first_open(&self) -> Option<BallotId> {
        self.latest.has_changed().ok()?;
        self.latest.borrow().request_ids.iter().find(|id| self.requests.contains(id)).cloned()
    }
}

/// Follows the sessions of one daemon.
pub(crate) struct Decider {
    schedule: Schedule,
    asking: HashMap<SessionId, watch::Sender<Summary>>,
}

impl Decider {
    pub fn new(delay: Duration) -> Self {
        Decider { schedule: Schedule::new(delay), asking: HashMap::new() }
    }

    /// Takes a session's latest summary, and gives what is to be told at once.
    pub fn note(&mut self, summary: &Summary) -> Vec<Notice> {
        let (id, requests) = (&summary.session_id, summary.request_ids.clone());
        match self.asking.get(id) {
            _ if requests.is_empty() => drop(self.asking.remove(id)),
            Some(latest) => drop(latest.send_replace(summary.clone())),
            None => drop(self.asking.insert(id.clone(), watch::Sender::new(summary.clone()))),
        }
        let held = summary.held_until.is_some();
        let working = matches!(summary.state, Activity::Running | Activity::Waiting) && summary.pending_prompts > 0;
        let shift = self.schedule.note(id, Workload { working, held, requests }, Instant::now());
        let is_blocked = self.schedule.note_refusals(id, summary.refused_hosts.len());
        if summary.readers > 0 || summary.state == Activity::Closed {
            return Vec::new();
        }
        let reason = shift.map(|shift| match &summary.failure {
            _ if shift == Shift::Resumed => Reason::Resumed,
            failure if held || failure.as_ref().is_some_and(|it| it.usage_limit.is_some()) => Reason::Limited,
            Some(_) => Reason::Failed,
            None => Reason::Finished,
        });
        let blocked = is_blocked.then(|| (Reason::Blocked, summary.refused_hosts.last().cloned()));
        let ended = reason.map(|reason| (reason, summary.failure.as_ref().map(|it| it.message.clone())));
        let notice = |(reason, detail)| Notice { reason, session: summary.clone(), detail, waiting: None };
        blocked.into_iter().chain(ended).map(notice).collect()
    }

    pub fn forget(&mut self, session: &str) {
        self.schedule.forget(session);
        self.asking.remove(session);
    }

    /// Waits until requests have been open for long enough. Cancel safe.
    pub async fn due(&mut self) -> Vec<Notice> {
        match self.schedule.next_due() {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
        let notice = |(id, requests)| {
            let latest = self.asking.get::<SessionId>(&id)?.subscribe();
            let session = latest.borrow().clone();
            Some(Notice { reason: Reason::Waiting, session, detail: None, waiting: Some(Waiting { requests, latest }) })
        };
        self.schedule.take_due(Instant::now()).into_iter().filter_map(notice).collect()
    }
}
