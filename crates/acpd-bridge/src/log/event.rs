//! Events, and the pages of log lines that hold them.

use super::sum::{self, Check, OPEN_END, RUN_BYTES, SEAL_BYTES};
pub use acpd_wire::event::kind;
use acpd_wire::event::{EventData, Warning};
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

impl Entry {
    /// The fields of `event` lie in `text`.
    fn of(event: &Event, text: &str) -> Entry {
        let place = |field: Option<&str>| {
            field.map_or(0..0, |field| {
                let start = (field.as_ptr().addr() - text.as_ptr().addr()) as u32;
                start..start + field.len() as u32
            })
        };
        let [kind, prompt, by, extra, data] =
            [Some(event.kind), event.prompt, event.by, event.extra, Some(event.data)].map(place);
        Entry { id: event.id, at_ms: event.at_ms, kind, prompt, by, extra, data, partial: false }
    }
}

pub(super) const EVENT_PREFIX: &str = r#"{"id":"#;

/// Whole log lines, with the events among them located, so that a live reader parses nothing.
#[derive(Default)]
pub(crate) struct Page {
    pub(super) text: String,
    entries: Vec<Entry>,
    /// The start of the last run of updates, while that has no sum yet.
    open_run: Option<usize>,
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
    open_run: Option<usize>,
}

impl Page {
    pub fn mark(&self) -> PageMark {
        PageMark { bytes: self.text.len(), events: self.entries.len(), open_run: self.open_run }
    }

    /// Takes back everything that was added after `mark`.
    pub fn truncate(&mut self, mark: PageMark) {
        self.open_run = mark.open_run;
        let end = if mark.open_run.is_some() { OPEN_END } else { "" };
        self.text.truncate(mark.bytes - end.len());
        self.text.push_str(end);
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
        let is_update = event.kind == kind::UPDATE;
        if !is_update || self.open_run.is_some_and(|start| self.text.len() - start + event.size() > RUN_BYTES) {
            self.seal();
        }
        self.open_run.get_or_insert(self.text.len());
        let mut number = itoa::Buffer::new();
        self.text.push_str(EVENT_PREFIX);
        self.text.push_str(number.format(event.id));
        self.text.push_str(r#","at":"#);
        self.text.push_str(number.format(event.at_ms));
        let kind = self.field(r#","kind":""#, Some(event.kind), "\"");
        let prompt = self.field(r#","prompt":""#, event.prompt, "\"");
        let by = self.field(r#","by":""#, event.by, "\"");
        let extra = self.field(r#","extra":"#, event.extra, "");
        let data = self.field(r#","data":"#, Some(event.data), OPEN_END);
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
        // The sum of a long line is worked out now, while that is off the daemon's thread.
        if !is_update || event.size() > RUN_BYTES {
            self.seal();
        }
    }

    /// Gives the open run its sum.
    fn seal(&mut self) {
        if let Some(start) = self.open_run.take() {
            self.text.truncate(self.text.len() - OPEN_END.len());
            let sum = crc32fast::hash(&self.text.as_bytes()[start..]);
            sum::push_seal(&mut self.text, sum);
        }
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
        if record.size() < aside::LONG_BYTES {
            return self.push_sealed([prefix.into()].into_iter().chain(record.parts().map(acpd_wire::one_line)));
        }
        let pieces = [prefix].into_iter().chain(on_one_line(&record));
        let mut sum = crc32fast::Hasher::new();
        aside::run(record.size(), || pieces.for_each(|piece| sum.update(piece.as_bytes())));
        self.seal();
        self.text.push_str(prefix);
        self.long_records.push((self.text.len(), record));
        sum::push_seal(&mut self.text, sum.finalize());
    }

    /// Adds a line, up to its last brace.
    pub(super) fn push_sealed(&mut self, pieces: impl IntoIterator<Item = impl AsRef<str>>) {
        self.seal();
        self.open_run = Some(self.text.len());
        pieces.into_iter().for_each(|piece| self.text.push_str(piece.as_ref()));
        self.text.push_str(OPEN_END);
        self.seal();
    }

    /// Adds the warning that stands for the events in `(after, last]`.
    fn push_gap(&mut self, after: u64, last: u64, at_ms: u64) {
        let message = match last - after {
            1 => "An event is missing here, because the session's log is damaged.".into(),
            count => format!("{count} events are missing here, because the session's log is damaged."),
        };
        let data = Json::of(&Warning { code: Warning::LOG_DAMAGED.into(), message });
        self.push(&Event { id: last, at_ms, kind: kind::WARNING, data: data.text(), ..Event::default() });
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

    /// Locates the events in lines from the file. Also counts the runs that are damaged.
    pub(super) fn parse(lines: Vec<u8>) -> (Page, usize) {
        // The faster check needs a copy, which a long line is spared.
        let text = match (lines.len() < aside::LONG_BYTES).then(|| simdutf8::basic::from_utf8(&lines)) {
            Some(Ok(text)) => text.to_owned(),
            _ => String::from_utf8(lines).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()),
        };
        let (mut entries, mut damaged, mut start) = (Vec::with_capacity(text.len().min(aside::LONG_BYTES) / 256), 0, 0);
        for length in sum::runs(text.as_bytes()).map(<[u8]>::len) {
            damaged += usize::from(locate_run(&text, &text[start..start + length], &mut entries).is_none());
            start += length;
        }
        (Page { text, entries, ..Page::default() }, damaged)
    }

    /// The ids of the events in one run, if it is sound.
    pub(super) fn ids_in(run: &[u8]) -> Vec<u64> {
        let mut entries = Vec::new();
        str::from_utf8(run).ok().and_then(|run| locate_run(run, run, &mut entries));
        entries.into_iter().map(|entry| entry.id).collect()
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

/// A line break in JSON lies between its values, so a space does as well.
pub(super) fn on_one_line(record: &Json) -> impl Iterator<Item = &str> {
    let pieces = record.parts().flat_map(|part| part.split_inclusive('\n'));
    pieces.flat_map(|piece| piece.strip_suffix('\n').map_or([piece, ""], |piece| [piece, " "]))
}

/// Adds the events of `run`, which lies in `text`. It gives `None` if that is damaged.
fn locate_run(text: &str, run: &str, entries: &mut Vec<Entry>) -> Option<()> {
    let check = Some(sum::check(run.as_bytes())).filter(|check| *check != Check::Damaged)?;
    if run.starts_with(r#"{"c"#) || run.starts_with(super::writer::HEADER_PREFIX) {
        return Some(());
    }
    let mut start = 0;
    for length in LineBuffer::split(run.as_bytes()).map(<[u8]>::len) {
        let line = &run[start..start + length];
        start += length;
        let event = match check {
            Check::Bare => parse_line(line),
            _ => {
                cut_line(line.get(..length.checked_sub(if start < run.len() { OPEN_END.len() } else { SEAL_BYTES })?)?)
            }
        };
        add_in_order(entries, Entry::of(&event?, text));
    }
    Some(())
}

/// A line with no sum may have a changed id. Of two that are out of order, the one that follows its predecessor stays.
fn add_in_order(entries: &mut Vec<Entry>, entry: Entry) {
    match entries.as_mut_slice() {
        [.., earlier, last] if last.id - earlier.id > 1 && (earlier.id + 1..=last.id).contains(&entry.id) => {
            *last = entry
        }
        [.., last] if last.id >= entry.id => {}
        _ => entries.push(entry),
    }
}

/// Finds the fields of a line that is as it was written, and so need not be checked.
fn cut_line(mut rest: &str) -> Option<Event<'_>> {
    fn number(rest: &mut &str, key: &str) -> Option<u64> {
        let digits;
        *rest = rest.strip_prefix(key)?;
        (digits, *rest) = rest.split_at(rest.bytes().position(|byte| byte == b',')?);
        digits.parse().ok()
    }
    fn name<'a>(rest: &mut &'a str, key: &str) -> Option<&'a str> {
        let value = rest.strip_prefix(key)?;
        let length = memchr::memchr(b'"', value.as_bytes())?;
        *rest = &value[length + 1..];
        Some(&value[..length])
    }
    let (id, at_ms) = (number(&mut rest, EVENT_PREFIX)?, number(&mut rest, r#","at":"#)?);
    let kind = name(&mut rest, r#","kind":""#)?;
    let (prompt, by) = (name(&mut rest, r#","prompt":""#), name(&mut rest, r#","by":""#));
    let mut extra = None;
    if let Some(value) = rest.strip_prefix(r#","extra":"#) {
        let mut values = serde_json::Deserializer::from_str(value).into_iter::<&RawValue>();
        extra = Some(values.next()?.ok()?.get());
        rest = value.get(values.byte_offset()..)?.trim_start();
    }
    Some(Event {
        id,
        at_ms,
        kind,
        prompt,
        by,
        extra,
        data: rest.strip_prefix(r#","data":"#)?.trim_ascii(),
        partial: false,
    })
}

fn parse_line(line: &str) -> Option<Event<'_>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Line<'a> {
        id: u64,
        at: u64,
        kind: &'a str,
        prompt: Option<&'a str>,
        by: Option<&'a str>,
        extra: Option<&'a RawValue>,
        data: &'a RawValue,
    }
    let Line { id, at, kind, prompt, by, extra, data } = serde_json::from_str(line).ok()?;
    Some(Event { id, at_ms: at, kind, prompt, by, extra: extra.map(RawValue::get), data: data.get(), partial: false })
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

    /// These events, which lie in `(after, last]`, with a warning in the place of each stretch that is missing.
    pub(super) fn with_gaps_marked(self, mut after: u64, last: u64) -> Self {
        if self.range.len() as u64 == last - after {
            return self;
        }
        let mut page = Page::default();
        for event in self.all() {
            if event.id > after + 1 {
                page.push_gap(after, event.id - 1, event.at_ms);
            }
            page.push(&event);
            after = event.id;
        }
        if after < last {
            let neighbour = self.page.entries.get(self.range.end).or(self.page.entries.last());
            page.push_gap(after, last, neighbour.map_or_else(crate::clock::now_ms, |entry| entry.at_ms));
        }
        Events::new(Arc::new(page))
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
