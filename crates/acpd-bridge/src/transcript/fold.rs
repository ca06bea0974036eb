//! The one fold from events to history: text merged, tool calls folded, and only the latest of each snapshot.

use crate::log::{Event, Events, Page, kind};
use acpd_wire::{Json, Object, TextChunk, update_kind};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// Merging stops here, so that an entry stays a modest frame.
const MERGED_TEXT_BYTES: usize = 1024 * 1024;

/// The key under which only the latest such update counts, if it is a snapshot.
pub(crate) fn snapshot_key(update_kind: &str, update: &str) -> Option<String> {
    match update_kind {
        "available_commands_update" | "usage_update" | "prompt_suggestions_update" | "plan" | "session_info_update" => {
            Some(update_kind.to_owned())
        }
        "plan_update" | "plan_removed" => {
            let fields: Object = serde_json::from_str(update).ok()?;
            let id = fields.string("planId").or_else(|| fields.child("plan").string("planId"))?;
            Some(format!("plan:{id}"))
        }
        _ => None,
    }
}

/// What the session knows of events outside the stretch that is being folded.
#[derive(Clone, Default)]
pub(crate) struct Latest {
    /// The id of the latest snapshot of each key.
    pub snapshots: BTreeMap<String, u64>,
    pub title: Option<String>,
}

enum Body {
    Whole(String),
    Text { before: String, text: String, after: String },
    ToolCall(Object),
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
    /// The entry of each tool call, by subagent and id.
    tool_calls: HashMap<(Option<String>, String), usize>,
    /// About what the entries hold.
    pub bytes: usize,
}

impl<'a> Fold<'a> {
    pub fn new(latest: &'a Latest) -> Self {
        Fold { latest, entries: Vec::new(), tool_calls: HashMap::new(), bytes: 0 }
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
        if let Body::ToolCall(call) = &body {
            self.tool_calls.insert(tool_key(event, call), self.entries.len());
        }
        self.bytes += event.data.len() + size_of::<Entry>();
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
        let update_kind = update_kind(event.data);
        match &*update_kind {
            "tool_call" | "tool_call_update" => self.absorb_tool_call(event, update_kind == "tool_call"),
            chunk if chunk.ends_with("_chunk") => {
                TextChunk::parse(event.data).map_or_else(whole, |chunk| self.absorb_text(event, chunk))
            }
            "notice" => None,
            _ if event.extra_fields().raw("sessionId").is_some() => whole(),
            // The result of a load carries these.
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

    fn absorb_text(&mut self, event: &Event, chunk: TextChunk) -> Option<Body> {
        if let Some(Entry { last_id, prompt, extra, body: Body::Text { before, text, after }, .. }) =
            self.entries.last_mut()
            && (before.as_str(), after.as_str()) == (chunk.before, chunk.after)
            && (prompt.as_deref(), extra.as_deref()) == (event.prompt, event.extra)
            && text.len() + chunk.text.len() <= MERGED_TEXT_BYTES
        {
            text.push_str(chunk.text);
            *last_id = event.id;
            self.bytes += chunk.text.len();
            return None;
        }
        Some(Body::Text { before: chunk.before.into(), text: chunk.text.into(), after: chunk.after.into() })
    }

    fn absorb_tool_call(&mut self, event: &Event, creates: bool) -> Option<Body> {
        let patch = event.fields();
        let entry = self.tool_calls.get(&tool_key(event, &patch)).and_then(|&index| self.entries.get_mut(index));
        match entry {
            // Some agents use an id again for a new call.
            Some(Entry { last_id, body: Body::ToolCall(call), .. }) if !creates => {
                for (key, value) in patch.iter().filter(|(key, value)| *key != "sessionUpdate" && !value.is_null()) {
                    let value = match key {
                        "_meta" => value
                            .fields()
                            .iter()
                            .fold(call.child(key), |meta, (key, value)| meta.with(key, value))
                            .into(),
                        _ => value.clone(),
                    };
                    self.bytes += value.text().len().saturating_sub(call.raw(key).map_or(0, |old| old.text().len()));
                    call.insert(key, value);
                }
                *last_id = event.id;
                None
            }
            _ => Some(Body::ToolCall(patch)),
        }
    }

    /// Each entry stands where its first event stood, and has the id of its last.
    pub fn finish(self) -> Events {
        let mut page = Page::default();
        page.reserve(self.entries.len(), self.bytes);
        for entry in self.entries {
            let data = match entry.body {
                Body::Whole(data) => data,
                Body::Text { before, text, after } => [before, text, after].concat(),
                Body::ToolCall(call) => Json::from(call).to_string(),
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

fn tool_key(event: &Event, call: &Object) -> (Option<String>, String) {
    (event.extra_fields().string("sessionId"), call.string("toolCallId").unwrap_or_default())
}
