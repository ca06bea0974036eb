//! A reader of server-sent events that reads only when it is asked to.

use crate::{Reply, within};
use acpd_wire::LineBuffer;
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use std::collections::VecDeque;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SseEvent {
    /// From this event's own `id:` line.
    pub id: Option<u64>,
    pub event: Option<String>,
    pub data: String,
    /// `null` unless the data is JSON.
    pub json: Value,
}

#[derive(Debug)]
pub struct Sse {
    pub headers: HeaderMap,
    /// The last `id:` of the events given so far.
    pub last_id: Option<u64>,
    /// How many comment lines have been read.
    pub comments: usize,
    response: Response,
    lines: LineBuffer,
    partial: SseEvent,
    whole: VecDeque<SseEvent>,
}

impl Sse {
    /// Sends `request`, asking for an event stream. Any status but 200 is the error.
    pub async fn of(request: RequestBuilder) -> Result<Sse, Reply> {
        let response =
            within("a stream's headers", request.header("accept", "text/event-stream").send()).await.unwrap();
        if response.status() != 200 {
            return Err(Reply::read(response).await);
        }
        let (headers, lines) = (response.headers().clone(), LineBuffer::new(1 << 30));
        Ok(Sse { headers, last_id: None, comments: 0, response, lines, partial: SseEvent::default(), whole: [].into() })
    }

    /// `None` once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<SseEvent> {
        within("an event", self.read()).await
    }

    /// The events up to and with the first that is `wanted`.
    pub async fn until(&mut self, mut wanted: impl FnMut(&SseEvent) -> bool) -> Vec<SseEvent> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&mut wanted) {
            match tokio::time::timeout(crate::PATIENCE, self.read()).await {
                Ok(Some(event)) => events.push(event),
                end => panic!(
                    "{end:?} after {:#?}",
                    events.iter().rev().take(10).rev().map(|e| &e.data).collect::<Vec<_>>()
                ),
            }
        }
        events
    }

    /// The same, for the `type` of an event of the REST dialect.
    pub async fn until_type(&mut self, kind: &str) -> Vec<SseEvent> {
        self.until(|event| event.json["type"] == kind).await
    }

    /// All events up to the end of the stream.
    pub async fn rest(&mut self) -> Vec<SseEvent> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    /// Reads until one more comment has come. Events that precede it are kept.
    pub async fn comment(&mut self) {
        let before = self.comments;
        while self.comments == before {
            within("a comment", self.fill()).await.expect("an open stream");
        }
    }

    /// Cancel safe.
    pub(crate) async fn read(&mut self) -> Option<SseEvent> {
        while self.whole.is_empty() {
            self.fill().await?;
        }
        self.whole.pop_front().inspect(|event| self.last_id = event.id.or(self.last_id))
    }

    async fn fill(&mut self) -> Option<()> {
        let chunk = self.response.chunk().await.ok()??;
        self.lines.space(chunk.len()).extend_from_slice(&chunk);
        for line in LineBuffer::split(&self.lines.take_lines().unwrap()) {
            let line = str::from_utf8(line).expect("UTF-8").trim_end_matches(['\r', '\n']);
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "id" => self.partial.id = Some(value.parse().expect("a numeric event id")),
                "event" => self.partial.event = Some(value.into()),
                "data" if self.partial.data.is_empty() => self.partial.data = value.into(),
                "data" => self.partial.data.extend(["\n", value]),
                "" if !line.is_empty() => self.comments += 1,
                "" => {
                    let event = std::mem::take(&mut self.partial);
                    if !event.data.is_empty() {
                        let json = serde_json::from_str(&event.data).unwrap_or_default();
                        self.whole.push_back(SseEvent { json, ..event });
                    }
                }
                _ => {}
            }
        }
        Some(())
    }
}
