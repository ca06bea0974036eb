//! The event stream: a cursor on the log, written as SSE. It holds no queue, so falling behind loses nothing.

use super::envelope::{EnvelopeWriter, UnloggedEvent};
use super::fault::{Fault, Result};
use super::input::{ClaimedCaller, Path, Query, header};
use crate::App;
use crate::access::Grant;
use crate::probe::{Voter, probed};
use crate::qwen::InSession;
use crate::qwen::params::Flag;
use crate::sse::{DEFAULT_MAX_QUEUED, EPOCH_HEADER, HEARTBEAT, MAX_QUEUED, heartbeat, sse};
use crate::translation::Sent;
use acpd_bridge::{Activity, Backlog, Budget, Caller, Error, Events, Reader, Session};
use acpd_wire::Chunks;
use acpd_wire::plain::Translator;
use axum::extract::State;
use axum::http::{HeaderMap, Version};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Deserialize;
use serde_json::json;
use std::pin::Pin;
use tokio::time::Interval;
use tokio_util::sync::WaitForCancellationFutureOwned;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct Subscription {
    /// A blocked reader gets `slow_client_warning` when it is three quarters of this many events behind.
    #[param(minimum = 16, maximum = 2048, default = 256)]
    max_queued: Option<u64>,
    /// Also send a `session_snapshot`.
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    snapshot: Flag,
}

/// Follow a session's events
#[utoipa::path(get, path = "/session/{id}/events", params(
    Subscription,
    ("Last-Event-ID" = Option<String>, Header, description = "Replay the events after this one first"),
    ("X-Qwen-Event-Epoch" = Option<String>, Header, description = "The epoch that the cursor belongs to"),
), responses((status = 200, content_type = "text/event-stream", body = String)))]
pub(super) async fn subscribe(
    State(app): State<App>,
    grant: Grant,
    claimed: ClaimedCaller,
    Path(id): Path<String>,
    Query(subscription): Query<Subscription>,
    version: Version,
    headers: HeaderMap,
) -> Result<Response> {
    let max_queued = subscription.max_queued.unwrap_or(DEFAULT_MAX_QUEUED);
    if !MAX_QUEUED.contains(&max_queued) {
        return Err(Fault::bad_field("maxQueued", "expected 16 to 2048"));
    }
    let cursor: Option<u64> = header(&headers, "last-event-id").and_then(|id| id.parse().ok());
    let InSession { caller, session, .. } = claimed.stored(&id).await?;
    let (head, view, epoch) = (session.last_event_id(), session.view(), header(&headers, EPOCH_HEADER));
    // A client that missed the end of a closed session may still read up to it.
    let closed = view.session.state == Activity::Closed;
    if closed && cursor.is_none_or(|cursor| cursor >= head) {
        return Err(Error::SessionClosed(id).into());
    }
    let lost = cursor.filter(|&cursor| !session.honours(cursor, epoch));
    let after = if lost.is_some() { 0 } else { cursor.unwrap_or(head) };
    let mut body = EventStream {
        reader: session.read(&caller, after)?,
        envelopes: EnvelopeWriter::new(session.id()),
        translator: Translator::default(),
        out: Chunks::default(),
        backlog: None,
        budget: app.bridge.budget().clone(),
        replay: cursor.map(|_| ReplayProgress { until: head, count: 0, last: 0 }),
        snapshot: subscription.snapshot.0,
        max_queued,
        warned: false,
        head_when_sent: head,
        last: if closed { head } else { u64::MAX },
        ended: false,
        heartbeat: heartbeat(HEARTBEAT),
        revoked: Box::pin(grant.ended.cancelled_owned()),
        shutdown: Box::pin(app.shutdown.clone().cancelled_owned()),
    };
    body.out.push(["retry: 3000\n\n"]);
    if let Some(cursor) = lost {
        let mut data = json!({"reason": "epoch_reset", "lastDeliveredId": cursor, "earliestAvailableId": 1});
        if !session.honours(0, epoch) {
            data["detail"] = json!("epoch_mismatch");
        }
        body.write_unlogged(&UnloggedEvent::new("state_resync_required", data));
    }
    if cursor.is_none() {
        view.requests.into_iter().for_each(|request| body.write_unlogged(&UnloggedEvent::reminder(request)));
    }
    body.note_progress(after);
    let ids = [(EPOCH_HEADER, session.epoch()), ("x-qwen-sse-stream-id", uuid::Uuid::new_v4().to_string())];
    let slices = stream::unfold(Box::new(body), async |mut body| Some((body.next().await?.into(), body)));
    Ok((ids, sse(probed(&app, &caller, version, slices, Subscriber(session, caller.clone())))).into_response())
}

struct Subscriber(Session, Caller);

impl Voter for Subscriber {
    fn is_awaited(&self) -> bool {
        self.0.awaits_vote_of(&self.1)
    }

    fn froze(&self) {
        if self.is_awaited() {
            self.0.report_frozen(&self.1);
        }
    }
}

struct ReplayProgress {
    until: u64,
    count: u64,
    last: u64,
}

struct EventStream {
    reader: Reader,
    envelopes: EnvelopeWriter,
    translator: Translator,
    /// The next part of the body.
    out: Chunks,
    /// The rest of a long part. If the budget takes it back, the stream ends, and its client resumes.
    backlog: Option<Backlog>,
    budget: Budget,
    replay: Option<ReplayProgress>,
    snapshot: bool,
    max_queued: u64,
    warned: bool,
    /// The log can grow past this before the next chunk is asked for only if the socket is full.
    head_when_sent: u64,
    /// The stream of a closed session ends after the event with this id.
    last: u64,
    ended: bool,
    heartbeat: Interval,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
    shutdown: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl EventStream {
    fn session(&self) -> &Session {
        self.reader.session()
    }

    async fn next(&mut self) -> Option<String> {
        if let Some(backlog) = self.backlog.as_mut().filter(|backlog| backlog.left() > 0) {
            return backlog.take();
        }
        self.backlog = None;
        if self.ended {
            return None;
        }
        self.watch_lag();
        let mut _turn = None;
        while self.out.is_empty() {
            let caught_up = self.reader.lag() == 0;
            tokio::select! {
                biased;
                () = &mut self.revoked => return None,
                events = self.reader.next() => match events {
                    Ok(events) => {
                        _turn = self.budget.turn(events.bytes()).await;
                        events.lend(|| self.write(&events));
                    }
                    Err(error) => {
                        let data = json!({"error": error.to_string(), "errorKind": error.code()});
                        self.write_unlogged(&UnloggedEvent::new("stream_error", data));
                        self.ended = true;
                    }
                },
                () = &mut self.shutdown, if caught_up => return None,
                _ = self.heartbeat.tick() => self.out.push([": heartbeat\n\n"]),
            }
        }
        self.head_when_sent = self.session().last_event_id();
        match self.out.is_long() {
            true => self.backlog.insert(self.budget.backlog(std::mem::take(&mut self.out))).take(),
            false => self.out.take(),
        }
    }

    fn write(&mut self, events: &Events) {
        self.out.reserve(events.bytes() + (events.iter().size_hint().1.unwrap_or(0) + 1) * self.envelopes.overhead());
        for event in events.iter() {
            match &mut self.replay {
                Some(replay) if event.id <= replay.until => {
                    (replay.count, replay.last) = (replay.count + u64::from(!event.partial), event.id);
                }
                Some(_) => self.note_progress(event.id),
                None => {}
            }
            // The ids of this stream have no gaps, so an update with no plain form goes as it is.
            let sent = Sent::of(&event, &mut self.translator);
            self.envelopes.write_frame(&mut self.out, &sent.for_event(event).unwrap_or(event));
            self.ended |= event.ends_stream();
        }
        self.ended |= self.reader.position() >= self.last;
        if !self.ended {
            self.note_progress(self.reader.position());
        }
    }

    /// Writes `replay_complete` and the snapshot, once the stream has caught up.
    fn note_progress(&mut self, position: u64) {
        if let Some(ReplayProgress { count, last, .. }) = self.replay.take_if(|replay| position >= replay.until) {
            let data = match count {
                0 => json!({"replayedCount": 0}),
                _ => json!({"replayedCount": count, "lastReplayedEventId": last, "lastEventId": last}),
            };
            self.write_unlogged(&UnloggedEvent::new("replay_complete", data));
        }
        if self.replay.is_none() && std::mem::take(&mut self.snapshot) {
            let options = self.session().view().options;
            let data = json!({"currentModelId": options.model, "currentApprovalMode": options.mode});
            self.write_unlogged(&UnloggedEvent::new("session_snapshot", data));
        }
    }

    fn watch_lag(&mut self) {
        let (head, position) = (self.session().last_event_id(), self.reader.position());
        let lag = head.saturating_sub(position);
        if lag * 8 <= self.max_queued * 3 {
            self.warned = false;
        } else if !self.warned && (head - self.head_when_sent) * 4 >= self.max_queued * 3 {
            self.warned = true;
            let data =
                json!({"queueSize": lag, "maxQueued": self.max_queued, "lastEventId": position, "threshold": "frames"});
            self.write_unlogged(&UnloggedEvent::new("slow_client_warning", data));
        }
    }

    fn write_unlogged(&mut self, event: &UnloggedEvent) {
        self.envelopes.write_unlogged(&mut self.out, event);
    }
}
