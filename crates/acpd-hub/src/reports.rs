//! Reads what a host reports, and keeps the store in step with it. Whatever the host sends, the cost is bounded.

use crate::herald::{Herald, Unheard};
use crate::hub::Hub;
use crate::store::{Entry, Stored};
use crate::tunnel::{Call, Tunnel};
use acpd_wire::hub::{ENDED_PATH, MAX_SUMMARIES, MAX_SUMMARY_BYTES, REPORTS_PATH, Report, Through};
use axum::http::Method;
use futures_util::StreamExt;
use serde_json::json;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

/// The digests of as many browsers as a host can have fit in one line.
const MAX_LINE_BYTES: usize = 256 * 1024;
const MAX_ID_BYTES: usize = 256;
const MAX_VISITORS: usize = 1024;
/// As many ids as fit the small body that a host takes.
const IDS_AT_ONCE: usize = 100;
const BATCH_LINES: usize = 256;
/// After each batch that needed the store, so that one host cannot keep that busy.
const REST: Duration = Duration::from_millis(20);
const ASK_AGAIN: Duration = Duration::from_secs(1);
/// For an answer. A host that is slow with its first list also keeps others waiting no longer than this.
const PATIENCE: Duration = Duration::from_secs(10);

/// One stream of reports, which begins with the host's whole list.
struct Reader<'a> {
    hub: &'a Hub,
    tunnel: &'a Tunnel,
    stored: HashMap<String, Stored>,
    /// Until the first list is complete, the stored sessions that it has not named.
    unnamed: Option<HashSet<String>>,
    unwritten: HashMap<String, Option<Entry>>,
    guests: Option<Vec<String>>,
    has_new_visitors: bool,
    unheard: Unheard<'a>,
}

/// Never ends. After any failure it starts again from the whole list.
pub async fn follow(hub: &Arc<Hub>, tunnel: &Arc<Tunnel>) {
    let herald = Herald::start(hub, tunnel);
    loop {
        read(hub, tunnel, herald.listen()).await;
        sleep(ASK_AGAIN).await;
    }
}

async fn read(hub: &Hub, tunnel: &Tunnel, unheard: Unheard<'_>) -> Option<()> {
    let (mut turn, turn_ends) = (hub.roster.turn_to_list().await, Instant::now() + PATIENCE);
    let stored = hub.store.stored_of(&tunnel.host).await.ok()?;
    let (unnamed, unwritten) = (Some(stored.keys().cloned().collect()), HashMap::new());
    let mut reader = Reader { hub, tunnel, stored, unnamed, unwritten, guests: None, has_new_visitors: false, unheard };
    let asking = tunnel.send(Call::own(Through::Hub, Method::GET, REPORTS_PATH, None));
    let response = timeout_at(turn_ends, asking).await.ok()?.ok().filter(|response| response.status().is_success())?;
    // A host is mostly silent, so no buffer is kept between two pieces.
    let (mut pieces, mut unfinished) = (response.into_body().into_data_stream(), Vec::new());
    loop {
        turn.take_if(|_| reader.unnamed.is_none() || Instant::now() >= turn_ends);
        let piece = tokio::select! {
            piece = pieces.next() => piece?.ok()?,
            () = sleep_until(turn_ends), if turn.is_some() => continue,
        };
        let is_news = reader.unnamed.is_none();
        for (count, part) in (1..).zip(piece.split_inclusive(|byte| *byte == b'\n')) {
            (unfinished.len() + part.len() <= MAX_LINE_BYTES).then(|| unfinished.extend_from_slice(part))?;
            if part.ends_with(b"\n") {
                reader.take(std::mem::take(&mut unfinished).trim_ascii_end());
            }
            if count % BATCH_LINES == 0 {
                reader.settle(is_news).await?;
            }
        }
        drop(piece);
        reader.settle(is_news).await?;
    }
}

impl Reader<'_> {
    /// A line that cannot be read may come from a later version.
    fn take(&mut self, line: &[u8]) {
        match serde_json::from_slice(line) {
            Ok(Report::Session(summary)) if line.len() <= MAX_SUMMARY_BYTES && is_fit(&summary.session_id) => {
                let (id, mut hasher) = (summary.session_id.to_string(), DefaultHasher::new());
                hasher.write(line);
                let entry = Entry::new(summary, hasher.finish());
                let is_first = self.unnamed.as_mut().is_some_and(|unnamed| unnamed.remove(&id));
                let is_changed = self.stored.get(&id).is_none_or(|stored| stored.mark != entry.stored.mark);
                self.unheard.session(&entry.summary, is_first && is_changed);
                if is_changed {
                    self.stored.insert(id.clone(), entry.stored);
                    self.unwritten.insert(id, Some(entry));
                }
            }
            Ok(Report::Deleted(id)) => self.remove(id.to_string()),
            Ok(Report::Listed) => self.unnamed.take().into_iter().flatten().for_each(|id| self.remove(id)),
            Ok(Report::Linked(digests)) => self.guests = Some(digests),
            Ok(Report::Visitors(ids)) => {
                *self.tunnel.visitors.lock() = ids.into_iter().filter(|id| id.len() <= 64).take(MAX_VISITORS).collect();
                self.has_new_visitors = true;
            }
            Ok(Report::Session(_)) | Err(_) => {}
        }
    }

    fn remove(&mut self, id: String) {
        if self.stored.remove(&id).is_some() {
            self.unheard.gone(&id);
            self.unwritten.insert(id, None);
        }
    }

    async fn settle(&mut self, is_news: bool) -> Option<()> {
        self.unheard.recall(self.hub, &self.tunnel.host.name).await?;
        self.write(is_news).await?;
        self.unheard.pass_on().await;
        Some(())
    }

    async fn write(&mut self, is_news: bool) -> Option<()> {
        self.drop_oldest();
        let Reader { hub, tunnel, .. } = *self;
        if self.unwritten.is_empty() && self.guests.is_none() && !self.has_new_visitors {
            tokio::task::yield_now().await;
            return Some(());
        }
        if !self.unwritten.is_empty() {
            hub.store.put_summaries(&tunnel.host, std::mem::take(&mut self.unwritten), is_news).await.ok()?;
        }
        if let Some(digests) = self.guests.take() {
            hub.store.keep_guests(&tunnel.host, &HashSet::from_iter(digests)).await.ok()?;
        }
        let visitors =
            if std::mem::take(&mut self.has_new_visitors) { tunnel.visitors.lock().clone() } else { Vec::new() };
        if !visitors.is_empty() {
            let known = hub.store.makers().await.ok()?;
            let ended = visitors.into_iter().filter(|id| !known.contains_key(id) && !hub.is_root(id));
            tell_ended(tunnel, ended.collect()).await?;
        }
        sleep(REST).await;
        Some(())
    }

    fn drop_oldest(&mut self) {
        let Some(excess) = self.stored.len().checked_sub(MAX_SUMMARIES).filter(|excess| *excess > 0) else { return };
        let mut all = Vec::from_iter(self.stored.iter().map(|(id, stored)| (stored.place, id)));
        let oldest = Vec::from_iter(all.select_nth_unstable(excess).0.iter().map(|(_, id)| (*id).clone()));
        oldest.into_iter().for_each(|id| self.remove(id));
    }
}

pub fn is_fit(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control)
}

/// The host then ends these people's votes, links and prompts for later. A new tunnel's links wait for this, so an
/// empty list is sent too.
pub async fn tell_ended(tunnel: &Tunnel, ids: Vec<String>) -> Option<()> {
    for some in ids.chunks(IDS_AT_ONCE).chain(ids.is_empty().then_some(&[][..])) {
        let call = Call::own(Through::Hub, Method::POST, ENDED_PATH, Some(&json!(some)));
        timeout(PATIENCE, tunnel.send(call)).await.ok()?.ok()?.status().is_success().then_some(())?;
    }
    Some(())
}
