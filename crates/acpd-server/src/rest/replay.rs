//! The history that a load returns.

use super::envelope::{EnvelopeWriter, UnloggedEvent};
use super::history::cursor_at;
use crate::translation::Sent;
use acpd_bridge::transcript::Reading;
use acpd_bridge::{Event, Events, View, kind};
use acpd_wire::event::TurnComplete;
use acpd_wire::plain::{Translator, Understood};
use acpd_wire::{Json, Object, update_kind};
use serde::Serialize;
use std::io;
use utoipa::ToSchema;

/// A load stops looking further back once it has this much. Transcript pages have the rest.
const REPLAY_BYTES: usize = 4 * 1024 * 1024;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replay {
    /// The finished turns, as folded events.
    #[schema(value_type = Vec<Object>)]
    compacted_replay: Vec<Json>,
    /// The unfinished turn.
    #[schema(value_type = Vec<Object>)]
    live_journal: Vec<Json>,
    /// How the prompts in `compactedReplay` ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    prompt_terminals: Vec<Object>,
    /// Earlier history was left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    history_has_more: bool,
    /// Then, as `beforeRecordId`, this gives the transcript page that ends where the replay begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    history_anchor_record_id: Option<String>,
}

/// The end of a session's history, folded and not yet put in this dialect.
pub(super) struct RecentHistory {
    /// The newest page comes first.
    pages: Vec<Events>,
    /// The last event that was left out.
    after: u64,
    /// History was left out for its size, and not because the client asked for less.
    is_over_size: bool,
    view: View,
}

impl RecentHistory {
    /// The latest history up to the event `until`, in at most `limit` entries.
    pub fn of(reading: &Reading, view: View, until: u64, limit: Option<usize>) -> io::Result<Self> {
        let (mut pages, mut bytes, mut room, mut after) = (Vec::new(), 0, limit.unwrap_or(usize::MAX), until);
        while after > 0 && bytes < REPLAY_BYTES && room > 0 {
            let page = reading.until(after).last_page(room)?;
            // A damaged log may repeat ids, and then gives more than was asked for.
            room = room.saturating_sub(page.entries.iter().count());
            (bytes, after) = (bytes + page.entries.bytes(), page.after.min(after - 1));
            pages.push(page.entries);
        }
        Ok(RecentHistory { pages, after, is_over_size: after > 0 && room > 0, view })
    }

    pub fn replay(self) -> Replay {
        let RecentHistory { pages, after, is_over_size, view } = self;
        let envelopes = EnvelopeWriter::new(&view.session.session_id);
        let mut translator = Translator::history(Understood::default());
        let logged = pages.iter().rev().flat_map(Events::iter);
        let sent = Vec::from_iter(logged.map(|event| (Sent::of(&event, &mut translator), event)));
        let events = Vec::from_iter(sent.iter().filter_map(|(sent, event)| sent.for_event(*event)));
        let running = view.prompts.first().map(|prompt| prompt.prompt_id.as_str());
        let finished = |event: &Event| event.ends_turn() && event.prompt != running;
        let turn_start =
            events.iter().position(|event| running.is_some() && event.prompt == running && event.kind == kind::UPDATE);
        let (past, present) = events.split_at(turn_start.unwrap_or(events.len()));
        let anchor = (after > 0).then(|| cursor_at(true, after));
        let truncated = is_over_size.then(|| {
            Object::default()
                .with("reason", "replay_window_exceeded")
                .with("truncatedEvents", after)
                .with("retainedEvents", events.len())
                .with("maxBytes", REPLAY_BYTES)
                .with("recordId", &anchor)
                .with("fullTranscriptAvailable", true)
        });
        // A client may show the unfinished turn alone, so that list gets its own marker if its start is cut off.
        let lacks_start = !past.iter().any(Event::ends_turn)
            && present.first().is_some_and(|first| update_kind(first.data) != "user_message_chunk");
        let cut_turn = truncated.clone().filter(|_| lacks_start).map(|data| data.with("scope", "live_journal"));
        let listed = |cut: Option<Object>, events: &[Event]| -> Vec<Json> {
            let marker = cut.map(|data| envelopes.unlogged_json(&UnloggedEvent::new("history_truncated", data)));
            marker.into_iter().chain(events.iter().map(|event| envelopes.json(event))).collect()
        };
        let left_out =
            view.requests.into_iter().filter(|request| request.event_id <= after).map(UnloggedEvent::reminder);
        let reminders = left_out.map(|reminder| envelopes.unlogged_json(&reminder));
        Replay {
            compacted_replay: listed(truncated, past),
            live_journal: listed(cut_turn, present).into_iter().chain(reminders).collect(),
            prompt_terminals: events.iter().filter(|event| finished(event)).map(terminal).collect(),
            history_has_more: after > 0,
            history_anchor_record_id: anchor,
        }
    }
}

fn terminal(end: &Event) -> Object {
    let mut fields = end.fields();
    fields.remove("message");
    let terminal = match end.parse::<TurnComplete>() {
        Some(turn) if turn.stop_reason == "cancelled" => "cancelled",
        Some(_) => "completed",
        None => "error",
    };
    fields.with("v", 1).with("terminal", terminal).with("at", end.at_ms)
}
