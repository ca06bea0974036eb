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
pub struct Notice {
    pub(super) reason: Reason,
    /// As it was then. At a hub it names its host.
    pub session: Summary,
    /// Why the turn failed, which host was refused, or what is asked. A summary does not have the last.
    pub detail: Option<String>,
    pub(super) waiting: Option<Waiting>,
}

impl Notice {
    /// Whether it tells of requests, and not of a turn.
    pub fn is_request(&self) -> bool {
        self.waiting.is_some()
    }

    /// The oldest of those that is still open.
    pub fn open_request(&self) -> Option<BallotId> {
        self.waiting.as_ref()?.first_open()
    }
}

/// The requests that one notice covers.
#[derive(Clone)]
pub(crate) struct Waiting {
    requests: Vec<BallotId>,
    latest: watch::Receiver<Summary>,
}

impl Waiting {
    /// The oldest of them that was open when its session was last heard of.
    pub fn first_open(&self) -> Option<BallotId> {
        self.latest.borrow().request_ids.iter().find(|id| self.requests.contains(id)).cloned()
    }
}

/// Follows the sessions of one daemon.
pub struct Decider {
    schedule: Schedule,
    asking: HashMap<SessionId, watch::Sender<Summary>>,
}

impl Decider {
    /// A request is told of once it has waited for `delay`.
    pub fn new(delay: Duration) -> Self {
        Decider { schedule: Schedule::new(delay), asking: HashMap::new() }
    }

    /// Takes a session's latest summary, and gives what is to be told at once.
    pub fn note(&mut self, summary: &Summary) -> Vec<Notice> {
        let (id, requests) = (&summary.session_id, summary.request_ids.clone());
        match self.asking.get(id) {
            _ if requests.is_empty() => self.settle(id),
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

    /// For a session that is gone.
    pub fn forget(&mut self, session: &str) {
        self.schedule.forget(session);
        self.settle(session);
    }

    /// Whether it follows this session already, or fewer than `most`. It follows only those that are busy.
    pub fn has_room(&self, session: &str, most: usize) -> bool {
        self.schedule.has_room(session, most)
    }

    fn settle(&mut self, session: &str) {
        self.asking.remove(session).inspect(|latest| latest.send_modify(|summary| summary.request_ids.clear()));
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
