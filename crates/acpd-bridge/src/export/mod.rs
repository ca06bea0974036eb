//! A history as a document. It is written a page at a time, and holds content whole that is too large for a frame.

#![warn(missing_docs)]

mod html;
mod items;
mod markdown;
mod recap;
mod records;

use crate::transcript::Reading;
use crate::{Result, Session, View};
use acpd_wire::Chunks;
use futures_util::Stream;
use items::{Item, Items};

/// The kinds of document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One file that runs no script and fetches nothing.
    Html,
    /// With the agent's messages as it wrote them.
    Markdown,
    /// One object, in the shape of Qwen Code's export.
    Json,
    /// The same records, one a line.
    JsonLines,
}

impl Format {
    /// Every format.
    pub const ALL: [Format; 4] = [Format::Html, Format::Markdown, Format::Json, Format::JsonLines];

    /// The extension of its files.
    pub fn name(self) -> &'static str {
        match self {
            Format::Html => "html",
            Format::Markdown => "md",
            Format::Json => "json",
            Format::JsonLines => "jsonl",
        }
    }

    /// For `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Format::Html => "text/html; charset=utf-8",
            Format::Markdown => "text/markdown; charset=utf-8",
            Format::Json => "application/json; charset=utf-8",
            Format::JsonLines => "application/jsonl; charset=utf-8",
        }
    }

    fn writer(self, view: View) -> Box<dyn Writer> {
        match self {
            Format::Html => Box::new(html::Html(view.session)),
            Format::Markdown => Box::new(markdown::Markdown(view.session)),
            Format::Json => Box::new(records::Records { view, lines: false }),
            Format::JsonLines => Box::new(records::Records { view, lines: true }),
        }
    }
}

trait Writer: Send + Sync {
    fn begin(&self, out: &mut Chunks);
    fn write(&self, out: &mut Chunks, item: Item, is_first: bool);
    fn end(&self, _out: &mut Chunks) {}
}

/// What one piece of a document leaves to the next.
#[derive(Clone, Default)]
struct Progress {
    after: u64,
    items: Items,
    has_written: bool,
}

impl Session {
    /// The history up to now, in slices. Nothing is read until the next slice is asked for.
    pub fn export(&self, format: Format) -> impl Stream<Item = Result<String>> + Send + use<> {
        let (transcript, view) = (self.transcript(), self.view());
        let writer = format.writer(View { requests: Vec::new(), ..view });
        let make = move |reading: &Reading, progress: &Progress| piece(&*writer, reading, progress.clone());
        transcript.stream(format!("export {}", format.name()), Progress::default(), make)
    }
}

fn piece(
    writer: &dyn Writer,
    reading: &Reading,
    mut progress: Progress,
) -> std::io::Result<(Chunks, Option<Progress>)> {
    let (mut out, page) = (Chunks::default(), reading.page_after(progress.after, usize::MAX)?);
    let (entries, is_last) = (page.entries, page.until >= reading.last_event_id());
    if progress.after == 0 {
        writer.begin(&mut out);
    }
    entries.lend(|| entries.iter().try_for_each(|entry| progress.items.take(&entry, reading)))?;
    drop(entries);
    for item in progress.items.drain(is_last) {
        writer.write(&mut out, item, !std::mem::replace(&mut progress.has_written, true));
    }
    if is_last {
        writer.end(&mut out);
    }
    Ok((out, (!is_last).then_some(Progress { after: page.until, ..progress })))
}

/// Milliseconds since 1970 as RFC 3339, in UTC.
pub fn time_text(ms: u64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(ms as i64).unwrap_or_default())
}
