//! What the index has still to take in or to forget. A session is in each list at most once.

use crate::catalog::SessionRow;
use acpd_wire::SessionId;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

/// The time and the size in a session's row of the catalog. At a start, they tell whether the index is behind.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub struct Stamp(pub u64, pub u64);

/// A session that the index is behind with.
#[derive(Clone)]
pub struct Due {
    pub id: SessionId,
    pub stamp: Option<Stamp>,
    /// The last event that it is due for, once that is known. A session that floods would otherwise never be done.
    pub until: Option<u64>,
    /// A search waits for the sessions whose tickets are no later than its own.
    ticket: u64,
}

#[derive(Default)]
struct Lists {
    /// The index has been compared with the catalog, or is being so.
    follows_changes: bool,
    is_compared: bool,
    is_damaged: bool,
    changed: HashMap<SessionId, Due>,
    /// Those that were begun, and are not done.
    in_hand: HashMap<SessionId, Due>,
    /// Those that the comparison found. The oldest is at the end, and is next.
    backlog: Vec<Due>,
    deleted: HashSet<SessionId>,
    first_deletion: Option<Instant>,
    last_ticket: u64,
}

#[derive(Default)]
pub struct Queue {
    lists: Mutex<Lists>,
    /// There may be work.
    pub wanted: Notify,
    /// A search waits for that work.
    pub hurried: Notify,
    pub advanced: watch::Sender<()>,
}

impl Queue {
    /// Notes a row that is on its way into the catalog.
    pub fn row_changed(&self, row: &SessionRow) {
        // A rebuild of the catalog puts every row, and the comparison is the better judge of those.
        if self.lists.lock().follows_changes {
            self.add(&row.id, Some(Stamp(row.updated_ms, row.bytes)));
        }
        self.wanted.notify_one();
    }

    pub fn add(&self, id: &SessionId, stamp: Option<Stamp>) {
        let lists = &mut *self.lists.lock();
        lists.last_ticket += 1;
        let new = || Due { id: id.clone(), stamp, until: None, ticket: lists.last_ticket };
        let due = lists.changed.entry(id.clone()).or_insert_with(new);
        due.stamp = stamp.or(due.stamp);
    }

    pub fn session_deleted(&self, id: &SessionId) {
        let mut lists = self.lists.lock();
        lists.deleted.insert(id.clone());
        lists.first_deletion.get_or_insert_with(Instant::now);
        self.wanted.notify_one();
    }

    pub fn deleted(&self) -> Vec<SessionId> {
        self.lists.lock().deleted.iter().cloned().collect()
    }

    pub fn first_deletion(&self) -> Option<Instant> {
        self.lists.lock().first_deletion
    }

    pub fn removed(&self, ids: &[SessionId]) {
        let mut lists = self.lists.lock();
        ids.iter().for_each(|id| _ = lists.deleted.remove(id));
        lists.first_deletion = (!lists.deleted.is_empty()).then(Instant::now);
    }

    pub fn report_damage(&self) {
        let mut lists = self.lists.lock();
        (lists.is_damaged, lists.is_compared) = (true, false);
    }

    /// Says whether the index is to be compared with the catalog, and if so, whether to throw it away first.
    pub fn begin_comparison(&self) -> Option<bool> {
        let mut lists = self.lists.lock();
        lists.follows_changes = true;
        (!lists.is_compared).then(|| std::mem::take(&mut lists.is_damaged))
    }

    pub fn compared(&self, listed: Vec<(SessionId, Stamp)>, mut indexed: HashMap<SessionId, Stamp>) {
        let behind = listed.into_iter().filter(|(id, stamp)| indexed.remove(id) != Some(*stamp));
        let mut backlog =
            Vec::from_iter(behind.map(|(id, stamp)| Due { id, stamp: Some(stamp), until: None, ticket: 0 }));
        backlog.sort_by_key(|due| std::cmp::Reverse(due.stamp));
        indexed.keys().for_each(|id| self.session_deleted(id));
        let mut lists = self.lists.lock();
        (lists.backlog, lists.is_compared) = (backlog, !lists.is_damaged);
    }

    /// Takes in hand all that has changed, and as much of the backlog as makes `count`. It gives all that is in hand,
    /// with what has changed last at the front.
    pub fn take(&self, count: usize) -> Vec<Due> {
        let Lists { changed, in_hand, backlog, .. } = &mut *self.lists.lock();
        let taken = Vec::from_iter(changed.extract_if(|id, _| !in_hand.contains_key(id)));
        in_hand.extend(taken);
        while in_hand.len() < count
            && let Some(due) = backlog.pop()
        {
            in_hand.entry(due.id.clone()).and_modify(|held| held.stamp = held.stamp.or(due.stamp)).or_insert(due);
        }
        backlog.shrink_to(2 * backlog.len());
        // What changes in a session that is in hand must not wait behind the backlog.
        let ticket = |due: &Due| changed.get(&due.id).map_or(due.ticket, |later| later.ticket);
        let mut all = Vec::from_iter(in_hand.values().cloned());
        all.sort_by_key(|due| (std::cmp::Reverse(ticket(due)), due.stamp));
        all
    }

    /// Takes back sessions that were in hand, each with whether it is done.
    pub fn settle(&self, sessions: Vec<(Due, bool)>) {
        let mut lists = self.lists.lock();
        for (due, is_done) in sessions {
            match is_done {
                true => lists.in_hand.remove(&due.id),
                false => lists.in_hand.insert(due.id.clone(), due),
            };
        }
        self.advanced.send_replace(());
    }

    pub fn ticket(&self) -> u64 {
        self.lists.lock().last_ticket
    }

    /// How many sessions were due when this ticket was taken, and still are. It is `None` before the comparison.
    pub fn behind(&self, ticket: u64, only: Option<&SessionId>) -> Option<usize> {
        let lists = self.lists.lock();
        let counts = |due: &&Due| due.ticket <= ticket && only.is_none_or(|only| *only == due.id);
        let changed = lists.changed.values().filter(|due| !lists.in_hand.contains_key(&due.id));
        let due = changed.chain(lists.in_hand.values().chain(&lists.backlog)).filter(counts).count();
        lists.is_compared.then_some(due)
    }
}
