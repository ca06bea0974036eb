//! A session's past: the replay that a load returns, transcript pages and exports.

use super::envelope::{Aside, Envelopes, type_of, update_of};
use super::fault::{Fault, Reply, Result};
use super::input::{Claimed, Path, Query, bad_field, unsupported};
use acpd_bridge::export::{Format, time_text};
use acpd_bridge::{Event, Events, Session, kind};
use acpd_wire::{Json, Object, update_kind};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// A load stops looking further back once it has this much. Transcript pages have the rest.
const REPLAY_BYTES: usize = 4 * 1024 * 1024;
const MAX_PAGE: usize = 500;

pub(super) fn page_limit(field: &str, limit: usize) -> Result<usize> {
    match (1..=MAX_PAGE).contains(&limit) {
        true => Ok(limit),
        false => Err(bad_field(field, format!("expected 1 to {MAX_PAGE}")).with("maxLimit", MAX_PAGE)),
    }
}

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

impl Replay {
    /// The latest history up to the event `until`, in at most `limit` entries.
    pub async fn of(session: &Session, until: u64, limit: Option<usize>) -> Result<Self> {
        let (transcript, view, envelopes) = (session.transcript(), session.view(), Envelopes::new(session.id()));
        let (mut pages, mut bytes, mut room, mut after) = (Vec::new(), 0, limit.unwrap_or(usize::MAX), until);
        while after > 0 && bytes < REPLAY_BYTES && room > 0 {
            let page = transcript.until(after).last_page(room).await?;
            (bytes, room, after) = (bytes + page.entries.bytes(), room - page.entries.iter().count(), page.after);
            pages.push(page.entries.fitted());
        }
        let events: Vec<Event> = pages.iter().rev().flat_map(Events::iter).collect();
        let running = view.prompts.first().map(|prompt| prompt.prompt_id.as_str());
        let finished = |event: &Event| event.ends_turn() && event.prompt != running;
        let turn_start =
            events.iter().position(|event| running.is_some() && event.prompt == running && event.kind == kind::UPDATE);
        let (past, present) = events.split_at(turn_start.unwrap_or(events.len()));
        let anchor = (after > 0).then(|| cursor_at(true, after));
        let truncated = (after > 0 && room > 0).then(|| {
            Object::default()
                .with("reason", "replay_window_exceeded")
                .with("truncatedEvents", after)
                .with("retainedEvents", events.len())
                .with("maxBytes", REPLAY_BYTES)
                .with("recordId", &anchor)
                .with("fullTranscriptAvailable", true)
        });
        // A client may show the unfinished turn by itself, so that says too if it lacks its start.
        let lacks_start = !past.iter().any(Event::ends_turn)
            && present.first().is_some_and(|first| update_kind(first.data) != "user_message_chunk");
        let cut_turn = truncated.clone().filter(|_| lacks_start).map(|data| data.with("scope", "live_journal"));
        let listed = |cut: Option<Object>, events: &[Event]| -> Vec<Json> {
            let marker = cut.map(|data| envelopes.json(&Aside::new("history_truncated", data).event()));
            marker.into_iter().chain(events.iter().map(|event| envelopes.json(event))).collect()
        };
        let left_out = view.requests.into_iter().filter(|request| request.event_id <= after).map(Aside::reminder);
        let reminders = left_out.map(|reminder| envelopes.json(&reminder.event()));
        Ok(Replay {
            compacted_replay: listed(truncated, past),
            live_journal: listed(cut_turn, present).into_iter().chain(reminders).collect(),
            prompt_terminals: events.iter().filter(|event| finished(event)).map(terminal).collect(),
            history_has_more: after > 0,
            history_anchor_record_id: anchor,
        })
    }
}

fn terminal(end: &Event) -> Object {
    let mut fields = end.fields();
    fields.remove("message");
    let terminal = match fields.string("stopReason").as_deref() {
        Some("cancelled") => "cancelled",
        Some(_) => "completed",
        None => "error",
    };
    fields.with("v", 1).with("terminal", terminal).with("at", end.at_ms)
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Backward,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct PageQuery {
    #[param(minimum = 1, maximum = 500, default = 100)]
    limit: Option<usize>,
    /// The `nextCursor` of the page before, which also holds its direction.
    cursor: Option<String>,
    /// Begin with the last page.
    #[param(inline)]
    direction: Option<Direction>,
    /// The `historyAnchorRecordId` of a load.
    before_record_id: Option<String>,
    #[param(ignore)]
    at_record_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct TranscriptPage {
    v: u8,
    session_id: String,
    /// `{v, type: "session_update", data}`, where `data` is the ACP update.
    #[schema(value_type = Vec<Object>)]
    events: Vec<Object>,
    has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    start_time: String,
    last_updated: String,
}

/// Read a page of a session's history
#[utoipa::path(get, path = "/session/{id}/transcript", params(PageQuery),
    responses((status = 200, body = TranscriptPage), (status = 501)))]
pub(super) async fn transcript(
    claimed: Claimed,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Reply<TranscriptPage> {
    unsupported("atRecordId", query.at_record_id)?;
    let limit = page_limit("limit", query.limit.unwrap_or(100))?;
    let session = claimed.stored(&id).await?.session;
    let transcript = session.transcript();
    let (backward, mut position) = match query.cursor.or(query.before_record_id) {
        None if query.direction.is_some() => (true, transcript.last_event_id()),
        None => (false, 0),
        Some(cursor) => {
            read_cursor(&cursor).filter(|(_, position)| *position <= transcript.last_event_id()).ok_or_else(|| {
                Fault::invalid("invalid_transcript_cursor", "The cursor is not one that this session gave")
            })?
        }
    };
    let end = if backward { 0 } else { transcript.last_event_id() };
    let mut events = Vec::new();
    // A stretch may hold only events that a transcript leaves out.
    while events.is_empty() && position != end {
        let page = match backward {
            true => transcript.until(position).last_page(limit).await?,
            false => transcript.page_after(position, limit).await?,
        };
        position = if backward { page.after } else { page.until };
        let entries = page.entries.fitted();
        events.extend(entries.iter().filter(|event| type_of(event) == kind::UPDATE).map(|event| {
            let mut update = update_of(&event).fields();
            if update.raw("timestamp").is_none() {
                update.set("timestamp", event.at_ms);
            }
            Object::default().with("v", 1).with("type", kind::UPDATE).with("data", update)
        }));
    }
    let summary = session.summary();
    let page = TranscriptPage {
        v: 1,
        session_id: summary.session_id,
        events,
        has_more: position != end,
        next_cursor: (position != end).then(|| cursor_at(backward, position)),
        start_time: time_text(summary.created_at),
        last_updated: time_text(summary.updated_at),
    };
    Ok(page.into())
}

fn cursor_at(backward: bool, position: u64) -> String {
    format!("{}-{position}", if backward { "until" } else { "after" })
}

fn read_cursor(cursor: &str) -> Option<(bool, u64)> {
    let (direction, position) = cursor.split_once('-').filter(|(word, _)| matches!(*word, "until" | "after"))?;
    Some((direction == "until", position.parse().ok()?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ExportQuery {
    #[param(pattern = "^(html|md|json|jsonl)$", default = "html")]
    format: Option<String>,
}

/// Download a session's history
#[utoipa::path(get, path = "/session/{id}/export", params(ExportQuery), responses((status = 200, content(
    (String = "text/html"), (String = "text/markdown"), (Object = "application/json"), (String = "application/jsonl"),
))))]
pub(super) async fn export(
    claimed: Claimed,
    Path(id): Path<String>,
    Query(query): Query<ExportQuery>,
) -> Result<Response> {
    let name = query.format.unwrap_or_else(|| Format::Html.name().into());
    let format = Format::ALL.into_iter().find(|format| format.name() == name).ok_or_else(|| {
        let allowed = Format::ALL.map(Format::name);
        let fault =
            Fault::invalid("invalid_export_format", format!("`format`: expected one of {}", allowed.join(", ")));
        fault.with("format", &name).with("allowedFormats", allowed)
    })?;
    let session = claimed.stored(&id).await?.session;
    let stem = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let headers = [
        ("content-type", format.media_type().to_owned()),
        ("content-disposition", format!(r#"attachment; filename="session-{stem}.{name}""#)),
        ("content-security-policy", "sandbox".into()),
    ];
    Ok((headers, axum::body::Body::from_stream(session.export(format))).into_response())
}
