//! Which sessions are at work, and when each open request has waited long enough. It does no I/O.

use acpd_wire::{BallotId, SessionId};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

/// What a session is doing.
pub(super) struct Workload {
    pub working: bool,
    /// Some of its prompts wait for a usage limit to be reset.
    pub held: bool,
    /// The ids of its open requests.
    pub requests: Vec<BallotId>,
}

/// A change in what a session does.
#[derive(Debug, PartialEq)]
pub(super) enum Shift {
    /// It has no more that it can do now.
    Stopped,
    /// The prompts that were held for a usage limit go on.
    Resumed,
}

#[derive(Clone, Copy, Default)]
enum Refusals {
    #[default]
    Unseen,
    /// The session has this many hosts that its sandbox has refused.
    Seen(usize),
    Told,
}

struct Entry {
    working: bool,
    held: bool,
    /// When each open request is due; `None` once a notification has covered it.
    requests: HashMap<BallotId, Option<Instant>>,
    refusals: Refusals,
}

/// Holds only the sessions that are working, asking or held.
pub(super) struct Schedule {
    delay: Duration,
    sessions: HashMap<SessionId, Entry>,
}

impl Schedule {
    pub fn new(delay: Duration) -> Self {
        Schedule { delay, sessions: HashMap::new() }
    }

    pub fn note(&mut self, session: &str, workload: Workload, now: Instant) -> Option<Shift> {
        let before = self.sessions.remove(session);
        let due = |id: &BallotId| match before.as_ref().and_then(|entry| entry.requests.get(id)) {
            Some(due) => *due,
            None => now.checked_add(self.delay),
        };
        let requests: HashMap<_, _> = workload.requests.iter().map(|id| (id.clone(), due(id))).collect();
        let Workload { working, held, .. } = workload;
        if working || held || !requests.is_empty() {
            let refusals = before.as_ref().map(|entry| entry.refusals).unwrap_or_default();
            self.sessions.insert(session.into(), Entry { working, held, requests, refusals });
        }
        match before? {
            Entry { working: true, .. } if !working => Some(Shift::Stopped),
            Entry { held: true, .. } if working && !held => Some(Shift::Resumed),
            _ => None,
        }
    }

    /// Says whether a host has just been refused for the first time since the session began to work.
    pub fn note_refusals(&mut self, session: &str, count: usize) -> bool {
        let Some(entry) = self.sessions.get_mut(session) else { return false };
        let is_new = matches!(entry.refusals, Refusals::Seen(before) if count > before);
        entry.refusals =
            if is_new || matches!(entry.refusals, Refusals::Told) { Refusals::Told } else { Refusals::Seen(count) };
        is_new
    }

    pub fn forget(&mut self, session: &str) {
        self.sessions.remove(session);
    }

    pub fn has_room(&self, session: &str, most: usize) -> bool {
        self.sessions.len() < most || self.sessions.contains_key(session)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.sessions.values().flat_map(|entry| entry.requests.values()).flatten().min().copied()
    }

    /// The sessions with a request that is due, each with all its requests that no notification has covered, so that
    /// a burst makes one message.
    pub fn take_due(&mut self, now: Instant) -> Vec<(SessionId, Vec<BallotId>)> {
        let is_due = |entry: &Entry| entry.requests.values().flatten().any(|due| *due <= now);
        let take = |entry: &mut Entry| {
            entry.requests.iter_mut().filter_map(|(id, due)| due.take().map(|_| id.clone())).collect()
        };
        let due = self.sessions.iter_mut().filter(|(_, entry)| is_due(entry));
        due.map(|(session, entry)| (session.clone(), take(entry))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAY: Duration = Duration::from_secs(5);
    const SECOND: Duration = Duration::from_secs(1);

    fn asking(requests: &[&str]) -> Workload {
        Workload { working: true, held: false, requests: requests.iter().map(|&id| id.into()).collect() }
    }

    #[test]
    fn a_request_is_due_once_however_often_its_session_changes() {
        let (mut schedule, start) = (Schedule::new(DELAY), Instant::now());
        schedule.note("s", asking(&["a"]), start);
        schedule.note("s", asking(&["a"]), start + SECOND);
        assert_eq!(schedule.next_due(), Some(start + DELAY));
        assert!(schedule.take_due(start + DELAY - SECOND).is_empty());
        assert_eq!(schedule.take_due(start + DELAY), [("s".into(), vec!["a".into()])]);
        schedule.note("s", asking(&["a"]), start + DELAY);
        assert_eq!(schedule.next_due(), None);
    }

    #[test]
    fn a_request_that_is_answered_in_time_leaves_the_next_its_own_wait() {
        let (mut schedule, start) = (Schedule::new(DELAY), Instant::now());
        schedule.note("s", asking(&["a"]), start);
        schedule.note("s", asking(&["b"]), start + SECOND);
        assert_eq!(schedule.next_due(), Some(start + SECOND + DELAY));
    }

    #[test]
    fn a_burst_of_requests_is_told_of_together() {
        let (mut schedule, start) = (Schedule::new(DELAY), Instant::now());
        schedule.note("s", asking(&["a"]), start);
        schedule.note("s", asking(&["a", "b"]), start + SECOND);
        assert_eq!(schedule.take_due(start + DELAY)[0].1.len(), 2);
        assert_eq!(schedule.next_due(), None);
    }

    #[test]
    fn only_a_session_that_was_working_finishes() {
        let (mut schedule, now) = (Schedule::new(DELAY), Instant::now());
        let idle = || Workload { working: false, held: false, requests: Vec::new() };
        let finishes =
            [idle(), asking(&[]), asking(&[]), idle(), idle()].map(|workload| schedule.note("s", workload, now));
        assert_eq!(finishes, [None, None, None, Some(Shift::Stopped), None]);
        assert!(schedule.sessions.is_empty());
    }

    #[test]
    fn a_limit_makes_one_stop_and_one_resumption() {
        let (mut schedule, now) = (Schedule::new(DELAY), Instant::now());
        let shifts = [(true, false), (true, true), (false, true), (false, true), (true, false), (true, false)]
            .map(|(working, held)| schedule.note("s", Workload { working, held, requests: Vec::new() }, now));
        assert_eq!(shifts, [None, None, Some(Shift::Stopped), None, Some(Shift::Resumed), None]);
    }
}
