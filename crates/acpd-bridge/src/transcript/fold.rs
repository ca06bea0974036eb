//! The one fold from events to history: text merged, tool calls folded, and only the latest of each snapshot.

use super::patch::Patched;
use crate::log::{Event, Events, Page, kind};
use acpd_wire::aside::LONG_BYTES;
use acpd_wire::{Json, TextChunk, snapshot_key, update_kind};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// Merging stops here, so that an entry stays a modest frame.
const MERGED_TEXT_BYTES: usize = 1024 * 1024;

/// What the session knows of events outside the stretch that is being folded.
#[derive(Clone, Default)]
pub(crate) struct Latest {
    /// The id of the latest snapshot of each key.
    pub snapshots: BTreeMap<String, u64>,
    pub title: Option<String>,
}

/// What a patch applies to: the field that names it, its subagent, and its id.
type PatchTarget = (&'static str, Option<String>, String);

enum Body {
    Whole(String),
    Text { before: String, text: String, after: String },
    Patched(PatchTarget, Patched),
}

struct Entry {
    first_id: u64,
    last_id: u64,
    at_ms: u64,
    kind: String,
    prompt: Option<String>,
    by: Option<String>,
    extra: Option<String>,
    body: Body,
}

/// Folds a stretch of events. A tool call that began before the stretch stays an update.
pub(super) struct Fold<'a> {
    latest: &'a Latest,
    entries: Vec<Entry>,
    patched: HashMap<PatchTarget, usize>,
    /// The compactions and messages between sessions that have had chunks.
    chunked: HashSet<String>,
    /// About what the entries hold.
    pub bytes: usize,
}

impl<'a> Fold<'a> {
    pub fn new(latest: &'a Latest) -> Self {
        Fold { latest, entries: Vec::new(), patched: HashMap::new(), chunked: HashSet::new(), bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The first event of the entry at `index`.
    pub fn first_id(&self, index: usize) -> Option<u64> {
        self.entries.get(index).map(|entry| entry.first_id)
    }

    /// Takes `event` in, unless that would need an entry beyond `max_entries`.
    pub fn take(&mut self, event: &Event, max_entries: usize) -> bool {
        let Some(body) = self.absorb(event) else { return true };
        if self.entries.len() >= max_entries {
            return false;
        }
        if let Body::Patched(name, _) = &body {
            self.patched.insert(name.clone(), self.entries.len());
        }
        self.bytes += event.data.len() + event.extra.map_or(0, str::len) + size_of::<Entry>();
        self.entries.push(Entry {
            first_id: event.id,
            last_id: event.id,
            at_ms: event.at_ms,
            kind: event.kind.into(),
            prompt: event.prompt.map(Into::into),
            by: event.by.map(Into::into),
            extra: event.extra.map(Into::into),
            body,
        });
        true
    }

    /// Drops `event` or merges it into an entry; else gives the body of the entry that it needs.
    fn absorb(&mut self, event: &Event) -> Option<Body> {
        let whole = || Some(Body::Whole(event.data.into()));
        if event.kind != kind::UPDATE {
            return whole();
        }
        if self.continues_text(event) {
            return None;
        }
        let update_kind = update_kind(event.data);
        if matches!(&*update_kind, "compaction_summary_chunk" | "session_message_chunk") {
            let fields = event.fields();
            self.chunked.extend(fields.string("compactionId").or_else(|| fields.string("messageId")));
        }
        match &*update_kind {
            "tool_call" | "tool_call_update" => self.absorb_patch(event, "toolCallId", &update_kind),
            "subagent_update" => self.absorb_patch(event, "sessionId", &update_kind),
            "compaction_update" => self.absorb_patch(event, "compactionId", &update_kind),
            "session_message" => self.absorb_patch(event, "messageId", &update_kind),
            chunk if chunk.ends_with("_chunk") => TextChunk::parse(event.data).map_or_else(whole, |chunk| {
                Some(Body::Text { before: chunk.before.into(), text: chunk.text.into(), after: chunk.after.into() })
            }),
            _ if event.extra_fields().raw("sessionId").is_some() => whole(),
            // History leaves the mode and the options out, because the result of a load has them.
            "current_mode_update" | "config_option_update" => None,
            other => match snapshot_key(other, event.data).and_then(|key| self.latest.snapshots.get(&key)) {
                Some(&latest) if latest != event.id => None,
                _ if other == "session_info_update" && self.latest.title.is_some() => {
                    Some(Body::Whole(Json::from(event.fields().with("title", &self.latest.title)).to_string()))
                }
                _ => whole(),
            },
        }
    }

    /// Merges a chunk that differs from the last entry in its text alone. Nearly every event is one, so it is
    /// compared rather than parsed.
    fn continues_text(&mut self, event: &Event) -> bool {
        if let Some(Entry { last_id, prompt, extra, body: Body::Text { before, text, after }, .. }) =
            self.entries.last_mut()
            && let Some(more) = event.data.strip_prefix(&**before).and_then(|rest| rest.strip_suffix(&**after))
            && (prompt.as_deref(), extra.as_deref()) == (event.prompt, event.extra)
            && text.len() + more.len() <= MERGED_TEXT_BYTES
            && stays_in_its_string(more)
        {
            text.push_str(more);
            *last_id = event.id;
            self.bytes += more.len();
            return true;
        }
        false
    }

    /// Folds a patch into the entry of the thing that its field `key` names.
    fn absorb_patch(&mut self, event: &Event, key: &'static str, update_kind: &str) -> Option<Body> {
        let patch = event.fields();
        let name = (key, event.extra_fields().string("sessionId"), patch.string(key).unwrap_or_default());
        // A whole summary or message replaces the chunks before it, so it cannot be folded into an entry before those.
        let replaces_chunks =
            matches!(key, "compactionId" | "messageId") && patch.raw("summary").or(patch.raw("content")).is_some();
        match self.patched.get(&name).and_then(|&index| self.entries.get_mut(index)) {
            // Some agents use an id again for a new tool call.
            Some(Entry { last_id, body: Body::Patched(_, whole), .. })
                if update_kind != "tool_call" && !(replaces_chunks && self.chunked.contains(&name.2)) =>
            {
                let grown = whole.apply(patch, key == "toolCallId");
                // Any part that stays of a long patch keeps all of it alive.
                self.bytes += if event.data.len() < LONG_BYTES { grown } else { event.data.len() };
                *last_id = event.id;
                None
            }
            _ => Some(Body::Patched(name, Patched::new(patch))),
        }
    }

    /// Each entry stands where its first event stood, and has the id of its last.
    pub fn finish(self, span: (u64, u64)) -> Events {
        let mut page = Page::default();
        page.span = span;
        page.reserve(self.entries.len(), self.bytes.min(LONG_BYTES));
        for entry in self.entries {
            let data = match entry.body {
                Body::Whole(data) => data,
                Body::Text { before, text, after } => [before, text, after].concat(),
                Body::Patched(_, whole) => whole.finish(),
            };
            page.push(&Event {
                id: entry.last_id,
                at_ms: entry.at_ms,
                kind: &entry.kind,
                prompt: entry.prompt.as_deref(),
                by: entry.by.as_deref(),
                extra: entry.extra.as_deref(),
                data: &data,
                partial: false,
            });
        }
        Events::new(Arc::new(page))
    }
}

/// Whether this stretch of valid JSON, which begins inside a string, ends inside the same one and after a whole escape.
fn stays_in_its_string(json: &str) -> bool {
    let mut rest = json.as_bytes();
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        match rest[at..] {
            [b'\\', _, ..] => rest = &rest[at + 2..],
            _ => return false,
        }
    }
    true
}
