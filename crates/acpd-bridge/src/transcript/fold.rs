//! The one fold from events to history: text merged, tool calls folded, and only the latest of each snapshot.

use super::patch::{Patch, Patched};
use crate::log::{Event, Events, Page, kind};
use acpd_wire::aside::LONG_BYTES;
use acpd_wire::{Json, TextChunk, snapshot_key, update_kind};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

/// Merging stops here, so that an entry stays a modest frame.
const MERGED_TEXT_BYTES: usize = 1024 * 1024;
/// Replies and thoughts take turns, so the shapes of this many chunks are remembered.
const SHAPES: usize = 4;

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
    Text(Rc<Shape>, String),
    Patched(Patched),
}

/// What lies around a chunk's text.
struct Shape {
    before: String,
    after: String,
}

impl Shape {
    /// The text of a chunk that has this shape. Nearly every event is a chunk, so it is compared rather than parsed.
    fn text_in<'a>(&self, update: &'a str) -> Option<&'a str> {
        update.strip_prefix(&*self.before)?.strip_suffix(&*self.after).filter(|text| stays_in_its_string(text))
    }
}

/// What most entries have in common with the one before.
struct Origin {
    kind: String,
    prompt: Option<String>,
    by: Option<String>,
    extra: Option<String>,
}

impl Origin {
    fn of(event: &Event) -> Rc<Origin> {
        let [prompt, by, extra] = [event.prompt, event.by, event.extra].map(|field| field.map(Into::into));
        Rc::new(Origin { kind: event.kind.into(), prompt, by, extra })
    }

    fn event(&self) -> Event<'_> {
        let (prompt, by, extra) = (self.prompt.as_deref(), self.by.as_deref(), self.extra.as_deref());
        Event { kind: &self.kind, prompt, by, extra, ..Event::default() }
    }
}

struct Entry {
    first_id: u64,
    last_id: u64,
    at_ms: u64,
    origin: Rc<Origin>,
    body: Body,
}

/// Folds a stretch of events. A tool call that began before the stretch stays an update.
pub(super) struct Fold<'a> {
    latest: &'a Latest,
    entries: Vec<Entry>,
    patched: HashMap<PatchTarget, usize>,
    shapes: Vec<Rc<Shape>>,
    /// The compactions and messages between sessions that have had chunks.
    chunked: HashSet<String>,
    /// About what the entries hold.
    pub bytes: usize,
}

impl<'a> Fold<'a> {
    pub fn new(latest: &'a Latest) -> Self {
        Fold {
            latest,
            entries: Vec::new(),
            patched: HashMap::new(),
            shapes: Vec::new(),
            chunked: HashSet::new(),
            bytes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The first event of the entry at `index`.
    pub fn first_id(&self, index: usize) -> Option<u64> {
        self.entries.get(index).map(|entry| entry.first_id)
    }

    /// Takes `event` in, unless that would need an entry beyond `max_entries`. Then it can only be finished.
    pub fn take(&mut self, event: &Event, max_entries: usize) -> bool {
        let Some(body) = self.absorb(event) else { return true };
        if self.entries.len() >= max_entries {
            return false;
        }
        self.bytes += event.data.len() + event.extra.map_or(0, str::len) + size_of::<Entry>() + size_of::<Origin>();
        let alike = Event { id: 0, at_ms: 0, data: "", ..*event };
        let origin = self.entries.last().map(|last| &last.origin).filter(|origin| origin.event() == alike);
        let origin = origin.map_or_else(|| Origin::of(event), Rc::clone);
        self.entries.push(Entry { first_id: event.id, last_id: event.id, at_ms: event.at_ms, origin, body });
        true
    }

    /// Drops `event` or merges it into an entry; else gives the body of the entry that it needs.
    fn absorb(&mut self, event: &Event) -> Option<Body> {
        let whole = || Some(Body::Whole(event.data.into()));
        if event.kind != kind::UPDATE {
            return whole();
        }
        if let Some((shape, text)) = self.shapes.iter().find_map(|shape| Some((shape, shape.text_in(event.data)?))) {
            return self.absorb_text(event, shape.clone(), text);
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
                let shape = Rc::new(Shape { before: chunk.before.into(), after: chunk.after.into() });
                self.shapes.truncate(SHAPES - 1);
                self.shapes.insert(0, shape.clone());
                Some(Body::Text(shape, chunk.text.into()))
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

    /// Merges a chunk that differs from the last entry in its text alone.
    fn absorb_text(&mut self, event: &Event, shape: Rc<Shape>, more: &str) -> Option<Body> {
        if let Some(Entry { last_id, origin, body: Body::Text(last_shape, text), .. }) = self.entries.last_mut()
            && Rc::ptr_eq(last_shape, &shape)
            && (origin.prompt.as_deref(), origin.extra.as_deref()) == (event.prompt, event.extra)
            && text.len() + more.len() <= MERGED_TEXT_BYTES
        {
            text.push_str(more);
            *last_id = event.id;
            self.bytes += more.len();
            return None;
        }
        Some(Body::Text(shape, more.into()))
    }

    /// Folds a patch into the entry of the thing that its field `key` names.
    fn absorb_patch(&mut self, event: &Event, key: &'static str, update_kind: &str) -> Option<Body> {
        let patch = Patch::parse(event.data);
        let name = (
            key,
            event.extra.and_then(|_| event.extra_fields().string("sessionId")),
            patch.string(key).unwrap_or_default(),
        );
        // A whole summary or message replaces the chunks before it, so it cannot be folded into an entry before those.
        let replaces_chunks =
            matches!(key, "compactionId" | "messageId") && (patch.has("summary") || patch.has("content"));
        match self.patched.get(&name).and_then(|&index| self.entries.get_mut(index)) {
            // Some agents use an id again for a new tool call.
            Some(Entry { last_id, body: Body::Patched(whole), .. })
                if update_kind != "tool_call" && !(replaces_chunks && self.chunked.contains(&name.2)) =>
            {
                let grown = whole.apply(patch, key == "toolCallId");
                // Any part that stays of a long patch keeps all of it alive.
                self.bytes += if event.data.len() < LONG_BYTES { grown } else { event.data.len() };
                *last_id = event.id;
                None
            }
            _ => {
                self.patched.insert(name, self.entries.len());
                Some(Body::Patched(Patched::new(patch)))
            }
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
                Body::Text(shape, text) => [&*shape.before, &text, &shape.after].concat(),
                Body::Patched(whole) => whole.finish(),
            };
            page.push(&Event { id: entry.last_id, at_ms: entry.at_ms, data: &data, ..entry.origin.event() });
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
