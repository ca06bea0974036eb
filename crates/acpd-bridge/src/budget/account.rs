//! Who keeps how much for a socket, and who has to let go when it is too much.

use super::Budget;
use acpd_wire::aside::LONG_BYTES;
use acpd_wire::{Chunks, SharedText};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::Instant;

/// What all accounts may hold before those that take nothing let go. The largest text does not count, so that one
/// event of any size can be read in peace.
const ROOM_BYTES: usize = 24 * 1024 * 1024;
/// Past this, the slowest let go even though they still take something.
const MAX_BYTES: usize = 96 * 1024 * 1024;
/// An account that loses nothing by letting go does so after taking nothing for this long.
const SHORT_PATIENCE: Duration = Duration::from_millis(200);
/// One whose client has to come back has this long. Nobody waits longer for room either.
const PATIENCE: Duration = Duration::from_secs(1);
/// After a wait that made no room, nobody waits for this long. A queue would otherwise move once a second.
const RESPITE: Duration = Duration::from_secs(10);
/// Adding up takes a look at every listed account, so a charge does that only after this much.
const CHECK_EVERY_BYTES: usize = 8 * 1024 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// What one socket or connection holds.
#[derive(Clone)]
pub struct Account {
    holder: Arc<Holder>,
    budget: Budget,
}

struct Holder {
    held: Mutex<Held>,
    /// It can make its text again.
    loses_nothing: bool,
    let_go: Box<dyn Fn() + Send + Sync>,
}

struct Held {
    own_bytes: usize,
    /// The size of each shared text, by its address, and how many charges name it.
    texts: HashMap<usize, (usize, usize)>,
    /// When the socket last took something, or had nothing to take.
    advanced: Instant,
    /// An account is listed only once it holds much, so that an ordinary reader costs nothing here.
    is_listed: bool,
    has_let_go: bool,
}

/// Some text on an [`Account`], until this is dropped.
pub struct Charge {
    holder: Arc<Holder>,
    own_bytes: usize,
    texts: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Accounts {
    listed: Mutex<Vec<Weak<Holder>>>,
    /// What has been charged since all were last added up.
    unchecked_bytes: AtomicUsize,
    respite_ends: Mutex<Option<Instant>>,
}

impl Budget {
    /// An account for a client that has to come back for what it has not taken. `let_go` must soon drop its charges.
    pub fn account(&self, let_go: impl Fn() + Send + Sync + 'static) -> Account {
        self.open_account(false, Box::new(let_go))
    }

    pub(super) fn open_account(&self, loses_nothing: bool, let_go: Box<dyn Fn() + Send + Sync>) -> Account {
        let held =
            Held { own_bytes: 0, texts: HashMap::new(), advanced: Instant::now(), is_listed: false, has_let_go: false };
        Account { holder: Arc::new(Holder { held: held.into(), loses_nothing, let_go }), budget: self.clone() }
    }
}

impl Account {
    /// Counts what `chunks` keep alive. It seals long ones.
    pub fn charge(&self, chunks: &mut Chunks) -> Charge {
        if !chunks.is_long() {
            return self.add(chunks.len(), Vec::new());
        }
        chunks.seal();
        let mut texts = Vec::from_iter(chunks.shared().map(SharedText::whole));
        texts.sort_unstable();
        texts.dedup();
        self.add(0, texts)
    }

    /// Counts what `text` keeps alive.
    pub fn charge_text(&self, text: &SharedText) -> Charge {
        self.add(0, vec![text.whole()])
    }

    fn add(&self, own_bytes: usize, texts: Vec<(usize, usize)>) -> Charge {
        let (mut held, accounts) = (self.holder.held.lock(), &self.budget.0.accounts);
        let has_grown = !texts.is_empty() || (held.own_bytes + own_bytes) / LONG_BYTES > held.own_bytes / LONG_BYTES;
        let is_new = has_grown && !std::mem::replace(&mut held.is_listed, true);
        if is_new || held.is_listed && held.is_empty() {
            held.advanced = Instant::now();
        }
        held.own_bytes += own_bytes;
        texts.iter().for_each(|&(address, bytes)| held.texts.entry(address).or_insert((bytes, 0)).1 += 1);
        drop(held);
        if is_new {
            accounts.listed.lock().push(Arc::downgrade(&self.holder));
        }
        let bytes = texts.iter().map(|(_, bytes)| *bytes).fold(LONG_BYTES, usize::max);
        if has_grown && accounts.unchecked_bytes.fetch_add(bytes, Relaxed) + bytes >= CHECK_EVERY_BYTES {
            accounts.unchecked_bytes.store(0, Relaxed);
            accounts.shed(MAX_BYTES, |holder, _| !Arc::ptr_eq(holder, &self.holder));
        }
        Charge {
            holder: self.holder.clone(),
            own_bytes,
            texts: texts.into_iter().map(|(address, _)| address).collect(),
        }
    }
}

impl Held {
    fn is_empty(&self) -> bool {
        self.own_bytes == 0 && self.texts.is_empty()
    }
}

impl Charge {
    /// Says that the account's socket has taken something.
    pub fn advance(&self) {
        let mut held = self.holder.held.lock();
        if held.is_listed {
            held.advanced = Instant::now();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut held = self.holder.held.lock();
        held.own_bytes -= self.own_bytes;
        for address in &self.texts {
            held.texts.entry(*address).and_modify(|(_, charges)| *charges -= 1);
        }
        held.texts.retain(|_, (_, charges)| *charges > 0);
    }
}

/// What one listed account held at some moment.
struct Statement {
    holder: Arc<Holder>,
    advanced: Instant,
    texts: Vec<(usize, usize)>,
}

impl Accounts {
    /// Those who take nothing let go. If that is not enough, it waits a while, and then goes on all the same.
    pub async fn make_room(&self) {
        let has_stalled =
            |holder: &Arc<Holder>, idle| idle >= if holder.loses_nothing { SHORT_PATIENCE } else { PATIENCE };
        let deadline = Instant::now() + PATIENCE;
        while !self.shed(ROOM_BYTES, has_stalled) {
            let has_respite = *self.respite_ends.lock() > Some(Instant::now());
            if has_respite || Instant::now() >= deadline {
                if !has_respite {
                    *self.respite_ends.lock() = Some(Instant::now() + RESPITE);
                }
                self.shed(ROOM_BYTES, |holder, _| holder.loses_nothing);
                return;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Has accounts that `may` let go, the cheapest and stalest first, until `limit` holds. Says whether it does.
    fn shed(&self, limit: usize, may: impl Fn(&Arc<Holder>, Duration) -> bool) -> bool {
        let (mut statements, mut texts) = (self.statements(), HashMap::<usize, (usize, usize)>::new());
        for &(address, bytes) in statements.iter().flat_map(|statement| &statement.texts) {
            texts.entry(address).or_insert((bytes, 0)).1 += 1;
        }
        let largest = texts.iter().max_by_key(|(_, held)| **held).map(|(address, _)| *address);
        texts.retain(|address, _| Some(*address) != largest);
        let mut total: usize = texts.values().map(|(bytes, _)| bytes).sum();
        if total <= limit {
            return true;
        }
        statements.sort_by_key(|statement| (!statement.holder.loses_nothing, statement.advanced));
        for Statement { holder, advanced, texts: own } in statements {
            let would_help = own.iter().any(|(address, _)| texts.contains_key(address));
            if total > limit && would_help && may(&holder, advanced.elapsed()) {
                holder.held.lock().has_let_go = true;
                (holder.let_go)();
                for (address, _) in own {
                    if let Some((bytes, holders)) = texts.get_mut(&address) {
                        *holders -= 1;
                        total -= if *holders == 0 { *bytes } else { 0 };
                    }
                }
            }
        }
        total <= limit
    }

    /// Takes off the list those who no longer hold much. An account's own bytes count as one more text.
    fn statements(&self) -> Vec<Statement> {
        let (mut listed, mut statements) = (self.listed.lock(), Vec::new());
        listed.retain(|holder| {
            let Some(holder) = holder.upgrade() else { return false };
            let mut held = holder.held.lock();
            held.is_listed = !held.has_let_go && (!held.texts.is_empty() || held.own_bytes >= LONG_BYTES);
            if held.is_listed {
                let own = (Arc::as_ptr(&holder).addr(), held.own_bytes);
                let texts = held.texts.iter().map(|(address, (bytes, _))| (*address, *bytes));
                let texts = texts.chain((own.1 >= LONG_BYTES).then_some(own)).collect();
                statements.push(Statement { holder: holder.clone(), advanced: held.advanced, texts });
            }
            held.is_listed
        });
        statements
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicBool;

    const MIB: usize = 1024 * 1024;

    fn holding(budget: &Budget, text: &SharedText, loses_nothing: bool) -> (Account, Charge, Arc<AtomicBool>) {
        let has_let_go = Arc::new(AtomicBool::new(false));
        let flag = has_let_go.clone();
        let account = budget.open_account(loses_nothing, Box::new(move || flag.store(true, Relaxed)));
        let charge = account.charge_text(text);
        (account, charge, has_let_go)
    }

    fn text(bytes: usize) -> SharedText {
        "\0".repeat(bytes).into()
    }

    #[tokio::test(start_paused = true)]
    async fn past_the_room_those_who_take_nothing_let_go_and_a_shared_text_counts_once() {
        let (budget, texts) = (Budget::default(), [text(40 * MIB), text(24 * MIB), text(1)]);
        let sharing = [0, 0, 1, 1].map(|at| holding(&budget, &texts[at], false));
        tokio::time::sleep(2 * PATIENCE).await;
        budget.0.accounts.make_room().await;
        assert!(sharing.iter().all(|(.., has_let_go)| !has_let_go.load(Relaxed)));

        let last = holding(&budget, &texts[2], false);
        budget.0.accounts.make_room().await;
        assert_eq!(sharing.each_ref().map(|(.., has_let_go)| has_let_go.load(Relaxed)), [false, false, true, true]);
        assert!(!last.2.load(Relaxed));
    }

    #[tokio::test(start_paused = true)]
    async fn one_who_reads_keeps_its_text_up_to_the_limit_and_holds_nobody_up_for_long() {
        let (budget, texts) = (Budget::default(), [text(100 * MIB), text(96 * MIB), text(CHECK_EVERY_BYTES)]);
        let held = [0, 1].map(|at| holding(&budget, &texts[at], false));
        let read = async {
            loop {
                held.iter().for_each(|(_, charge, _)| charge.advance());
                tokio::time::sleep(PATIENCE / 2).await;
            }
        };
        let (began, queue) = (Instant::now(), async {
            for _ in 0..200 {
                budget.0.accounts.make_room().await;
            }
        });
        tokio::select! { () = queue => {}, () = read => {} }
        assert!(began.elapsed() < 2 * PATIENCE);
        assert!(!held[1].2.load(Relaxed));
        let _last = holding(&budget, &texts[2], false);
        assert!(held[1].2.load(Relaxed));
    }
}
