//! A history as a document. It is written a page at a time, and holds content whole that is too large for a frame.

#![warn(missing_docs)]

mod html;
mod items;
mod markdown;
mod records;

use crate::{Error, Result, Session, View};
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
            Format::Json => Box::new(records::Records::new(view, false)),
            Format::JsonLines => Box::new(records::Records::new(view, true)),
        }
    }
}

trait Writer: Send {
    fn begin(&mut self, out: &mut String);
    fn write(&mut self, out: &mut String, item: &Item);
    fn end(&mut self, _out: &mut String) {}
}

impl Session {
    /// The history up to now, in pieces. Nothing is read until the next piece is asked for.
    pub fn export(&self, format: Format) -> impl Stream<Item = Result<String>> + Send + use<> {
        let start = (self.transcript(), format.writer(self.view()), Items::default(), 0);
        futures_util::stream::try_unfold(Some(start), async |state| {
            let Some((transcript, mut writer, mut items, after)) = state else { return Ok(None) };
            let page = transcript.page_after(after, usize::MAX).await?;
            let write = move || {
                let (mut out, is_last) = (String::new(), page.until >= transcript.last_event_id());
                if after == 0 {
                    writer.begin(&mut out);
                }
                page.entries.iter().for_each(|entry| items.take(&entry));
                items.drain(is_last).for_each(|item| writer.write(&mut out, &item));
                if is_last {
                    writer.end(&mut out);
                }
                Some((out, (!is_last).then_some((transcript, writer, items, page.until))))
            };
            tokio::task::spawn_blocking(write).await.map_err(Error::storage)
        })
    }
}

/// Milliseconds since 1970 as RFC 3339, in UTC.
pub fn time_text(ms: u64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(ms as i64).unwrap_or_default())
}
