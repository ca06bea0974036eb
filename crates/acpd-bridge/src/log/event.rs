//! Events, and the pages of log lines that hold them.

use acpd_wire::event::EventData;
pub use acpd_wire::event::kind;
use acpd_wire::{Json, LineBuffer, MAX_PAYLOAD_BYTES, Object, SHARED_FROM_BYTES, SharedText, aside};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::ops::Range;
use std::sync::Arc;

/// One thing that happened in a session. Its JSON does not name the session, since a fork inherits it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Event<'a> {
    /// Counts from 1, with no gaps.
    pub id: u64,
    /// Milliseconds since 1970.
    pub at_ms: u64,
    /// One of [`kind`], or a name that an agent's module gives.
    pub kind: &'a str,
    /// The prompt whose turn it belongs to.
    pub prompt: Option<&'a str>,
    /// The client that caused it.
    pub by: Option<&'a str>,
    /// A JSON object. For an update, its further params, with `sessionId` if it is a subagent's. For a turn's end,
    /// the `result` or `error` that answers the prompt.
    pub extra: Option<&'a str>,
    /// A JSON object: the ACP update, or the event's own fields.
    pub data: &'a str,
    /// This is a piece of a text that was too long for one frame, and another piece with the same id follows.
    pub partial: bool,
}

impl Event<'_> {
    /// Whether it is the one event that ends its prompt.
    pub fn ends_turn(&self) -> bool {
        matches!(self.kind, kind::TURN_COMPLETE | kind::TURN_ERROR)
    }

    /// Whether the session was closed or died here.
    pub fn ends_stream(&self) -> bool {
        matches!(self.kind, kind::CLOSED | kind::DIED)
    }

    /// [`data`](Self::data) as its own type; `None` for an event of another kind.
    pub fn parse<T: EventData>(&self) -> Option<T> {
        (self.kind == T::KIND).then(|| aside::run(self.data.len(), || serde_json::from_str(self.data).ok()))?
    }

    /// [`data`](Self::data), parsed one level deep.
    pub fn fields(&self) -> Object {
        Object::parse(self.data)
    }

    /// [`extra`](Self::extra), parsed one level deep; empty if there is none.
    pub fn extra_fields(&self) -> Object {
        self.extra.map(Object::parse).unwrap_or_default()
    }

    fn size(&self) -> usize {
        self.data.len() + self.extra.map_or(0, str::len)
    }
}

/// Where an event's fields lie in its page. An absent one is empty.
struct Entry {
    id: u64,
    at_ms: u64,
    kind: Range<u32>,
    prompt: Range<u32>,
    by: Range<u32>,
    extra: Range<u32>,
    data: Range<u32>,
    partial: bool,
}

pub(super) const EVENT_PREFIX: &str = r#"{"id":"#;

/// Whole log lines, with the events among them located, so that a live reader parses nothing.
#[derive(Default)]
pub(crate) struct Page {
    pub(super) text: String,
    entries: Vec<Entry>,
    /// Private records that are too long to be copied, each with its place in `text`.
    pub(super) long_records: Vec<(usize, Json)>,
    /// For a fold, the event before its first, and its last.
    pub span: (u64, u64),
}

impl AsRef<str> for Page {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// How far a page had been filled at some time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct PageMark {
    bytes: usize,
    events: usize,
}

impl Page {
    pub fn mark(&self) -> PageMark {
        PageMark { bytes: self.text.len(), events: self.entries.len() }
    }

    /// Takes back everything that was added after `mark`.
    pub fn truncate(&mut self, mark: PageMark) {
        self.text.truncate(mark.bytes);
        self.entries.truncate(mark.events);
        self.long_records.retain(|(at, _)| *at < mark.bytes);
    }

    pub(super) fn long_bytes(&self) -> usize {
        self.long_records.iter().map(|(_, record)| record.size()).sum()
    }

    /// The bytes that it takes in the file.
    pub(super) fn size(&self) -> usize {
        self.text.len() + self.long_bytes()
    }

    /// Makes room for events whose data come to `bytes`.
    pub fn reserve(&mut self, events: usize, bytes: usize) {
        // With room for a private record beside each, since a page that outgrows this is copied.
        const LINE_OVERHEAD: usize = 256;
        self.entries.reserve(events);
        self.text.reserve(bytes + (events + 1) * LINE_OVERHEAD);
    }

    /// The JSON in `event` holds no line break, and its other text needs no escapes.
    pub fn push(&mut self, event: &Event) {
        if event.size() < aside::LONG_BYTES {
            return self.push_line(event);
        }
        aside::run(event.size(), || {
            // Without room for the short lines that follow, the page would double.
            if self.text.capacity() - self.text.len() < event.size() + 1024 {
                self.text.reserve_exact(event.size() + aside::LONG_BYTES);
            }
            self.push_line(event);
        });
    }

    fn push_line(&mut self, event: &Event) {
        let mut number = itoa::Buffer::new();
        self.text.push_str(EVENT_PREFIX);
        self.text.push_str(number.format(event.id));
        self.text.push_str(r#","at":"#);
        self.text.push_str(number.format(event.at_ms));
        let kind = self.field(r#","kind":""#, Some(event.kind), "\"");
        let prompt = self.field(r#","prompt":""#, event.prompt, "\"");
        let by = self.field(r#","by":""#, event.by, "\"");
        let extra = self.field(r#","extra":"#, event.extra, "");
        let data = self.field(r#","data":"#, Some(event.data), "}\n");
        self.entries.push(Entry {
            id: event.id,
            at_ms: event.at_ms,
            kind,
            prompt,
            by,
            extra,
            data,
            partial: event.partial,
        });
    }

    #[inline(always)]
    fn field(&mut self, before: &str, value: Option<&str>, after: &str) -> Range<u32> {
        let Some(value) = value else { return 0..0 };
        self.text.push_str(before);
        let start = self.text.len() as u32;
        self.text.push_str(value);
        self.text.push_str(after);
        start..start + value.len() as u32
    }

    /// Adds a line that readers never see.
    pub(super) fn push_private(&mut self, prefix: &str, record: &impl Serialize) {
        let record = Json::of(record);
        self.text.push_str(prefix);
        match record.size() < aside::LONG_BYTES {
            true => record.parts().for_each(|part| self.text.push_str(&acpd_wire::one_line(part))),
            false => self.long_records.push((self.text.len(), record)),
        }
        self.text.push_str("}\n");
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn last_id(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.id)
    }

    pub(super) fn first_id(&self) -> Option<u64> {
        self.entries.first().map(|entry| entry.id)
    }

    /// Locates the events in lines from the file. Also counts the lines that are damaged.
    pub(super) fn parse(lines: Vec<u8>) -> (Page, usize) {
        #[derive(Deserialize)]
        struct Line<'a> {
            id: u64,
            at: u64,
            kind: &'a str,
            prompt: Option<&'a str>,
            by: Option<&'a str>,
            extra: Option<&'a RawValue>,
            data: &'a RawValue,
        }
        let text = String::from_utf8(lines).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let (mut entries, mut damaged, mut start) = (Vec::new(), 0, 0);
        let place = |field: Option<&str>| {
            field.map_or(0..0, |field| {
                let start = (field.as_ptr().addr() - text.as_ptr().addr()) as u32;
                start..start + field.len() as u32
            })
        };
        for length in LineBuffer::split(text.as_bytes()).map(<[u8]>::len) {
            let line = &text[start..start + length];
            start += length;
            if line.starts_with(r#"{"c"#) || line.starts_with(super::writer::HEADER_PREFIX) {
                continue;
            }
            match serde_json::from_str::<Line>(line) {
                Ok(line) => entries.push(Entry {
                    id: line.id,
                    at_ms: line.at,
                    kind: place(Some(line.kind)),
                    prompt: place(line.prompt),
                    by: place(line.by),
                    extra: place(line.extra.map(RawValue::get)),
                    data: place(Some(line.data.get())),
                    partial: false,
                }),
                Err(_) => damaged += 1,
            }
        }
        (Page { text, entries, ..Page::default() }, damaged)
    }

    #[inline]
    fn event(&self, entry: &Entry) -> Event<'_> {
        let text = |range: &Range<u32>| &self.text[range.start as usize..range.end as usize];
        let optional = |range: &Range<u32>| (!range.is_empty()).then(|| text(range));
        Event {
            id: entry.id,
            at_ms: entry.at_ms,
            kind: text(&entry.kind),
            prompt: optional(&entry.prompt),
            by: optional(&entry.by),
            extra: optional(&entry.extra),
            data: text(&entry.data),
            partial: entry.partial,
        }
    }
}

/// A run of events. Cloning shares them.
#[derive(Clone, Default)]
pub struct Events {
    page: Arc<Page>,
    range: Range<usize>,
    /// Only this event may end a stream. An earlier close or death is left out, since the session went on after it.
    ending: Option<u64>,
}

impl Events {
    pub(crate) fn new(page: Arc<Page>) -> Self {
        Events { range: 0..page.entries.len(), page, ending: None }
    }

    /// Keeps the events in `(after, until]`.
    pub(crate) fn within(mut self, after: u64, until: u64) -> Self {
        let past = |id| self.page.entries.partition_point(|entry| entry.id <= id);
        self.range = past(after)..past(until.max(after));
        self
    }

    /// The page of a run that covers all of it.
    pub(crate) fn into_page(self) -> Arc<Page> {
        self.page
    }

    /// Whether no event is left.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Takes off the first events, which come to about `bytes`, and at least one.
    #[must_use]
    pub fn take_run(&mut self, bytes: usize) -> Events {
        let start = self.entries().first().map_or(0, |first| first.kind.start);
        let fitting = self.entries().partition_point(|entry| (entry.data.end - start) as usize <= bytes);
        let cut = self.range.end.min(self.range.start + fitting.max(1));
        Events { range: std::mem::replace(&mut self.range.start, cut)..cut, ..self.clone() }
    }

    pub(super) fn ending_at(mut self, id: Option<u64>) -> Self {
        self.ending = id;
        self
    }

    pub(crate) fn last_id(&self) -> Option<u64> {
        self.entries().last().map(|entry| entry.id)
    }

    fn entries(&self) -> &[Entry] {
        self.page.entries.get(self.range.clone()).unwrap_or_default()
    }

    /// The events, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Event<'_>> {
        self.all().filter(|event| !event.ends_stream() || self.ending == Some(event.id))
    }

    /// The newest event.
    pub fn last(&self) -> Option<Event<'_>> {
        self.iter().next_back()
    }

    /// It includes each close or death that the session went on after.
    pub(crate) fn all(&self) -> impl DoubleEndedIterator<Item = Event<'_>> {
        self.entries().iter().map(|entry| self.page.event(entry))
    }

    /// The text that they lie in.
    pub fn page_text(&self) -> SharedText {
        SharedText::new(self.page.clone())
    }

    /// Does `work` so that whatever long part it takes from these events is [shared](SharedText::lend) with them.
    #[inline]
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        let run = self.entries().first().zip(self.entries().last()).filter(|_| self.bytes() >= SHARED_FROM_BYTES);
        let text = run.map(|(first, last)| &self.page.text[first.kind.start as usize..last.data.end as usize]);
        match text.and_then(|text| self.page_text().part(text)) {
            Some(text) => text.lend(work),
            None => work(),
        }
    }

    /// About how many bytes the events take as JSON.
    pub fn bytes(&self) -> usize {
        match (self.entries().first(), self.entries().last()) {
            (Some(first), Some(last)) => (last.data.end - first.kind.start) as usize,
            _ => 0,
        }
    }

    /// The same events, each small enough for one frame: long text is split, and other content becomes a stub.
    #[must_use]
    pub fn fitted(self) -> Events {
        self.fit(true)
    }

    /// Like [`fitted`](Self::fitted), for events that share one frame: long text becomes a stub too.
    #[must_use]
    pub(crate) fn shrunk(self) -> Events {
        self.fit(false)
    }

    fn fit(self, splits: bool) -> Events {
        if self.bytes() <= MAX_PAYLOAD_BYTES || self.iter().all(|event| event.size() <= MAX_PAYLOAD_BYTES) {
            return self;
        }
        let mut page = Page { span: self.page.span, ..Page::default() };
        for event in self.iter() {
            if event.size() <= MAX_PAYLOAD_BYTES {
                page.push(&event);
                continue;
            }
            let extra = event.extra.map(|extra| acpd_wire::shrink(extra, MAX_PAYLOAD_BYTES / 4));
            let (event, limit) = (Event { extra: extra.as_deref(), ..event }, MAX_PAYLOAD_BYTES / 2);
            if !splits {
                page.push(&Event { data: &acpd_wire::shrink(event.data, limit), ..event });
                continue;
            }
            let mut pieces = acpd_wire::split_or_shrink(event.data, limit).peekable();
            while let Some(data) = pieces.next() {
                page.push(&Event { data: &data, partial: pieces.peek().is_some(), ..event });
            }
        }
        Events::new(Arc::new(page)).ending_at(self.ending)
    }
}
