//! A session's past: transcript pages and exports.

use super::envelope::{type_of, update_of};
use super::fault::{Fault, Result};
use super::input::{ClaimedCaller, Path, Query};
use crate::qwen::params::refuse_field;
use crate::translation::Sent;
use acpd_bridge::export::{Format, time_text};
use acpd_bridge::transcript::{Fit, Reading, Transcript};
use acpd_bridge::{Event, Events, kind};
use acpd_wire::plain::{Translator, Understood};
use acpd_wire::{Chunks, Json, Object};
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use std::io;
use utoipa::{IntoParams, ToSchema};

const MAX_PAGE: usize = 500;

pub(super) fn page_limit(field: &str, limit: usize) -> Result<usize> {
    match (1..=MAX_PAGE).contains(&limit) {
        true => Ok(limit),
        false => Err(Fault::bad_field(field, format!("expected 1 to {MAX_PAGE}")).with("maxLimit", MAX_PAGE)),
    }
}

/// An object with the fields of `own`, and then those that `make` gives. Requests with the same `name` share those.
pub(super) async fn history_reply<T: Serialize>(
    transcript: &Transcript,
    name: String,
    own: &impl Serialize,
    make: impl Fn(&Reading) -> io::Result<T> + Send + Sync + 'static,
) -> Result<Response> {
    let without_first_brace = move |reading: &Reading, (): &()| {
        let mut text = Chunks::default();
        text.push_json(&Json::of(&make(reading)?));
        text.skip(1);
        Ok((text, None))
    };
    let mut slices = Box::pin(transcript.fitted(Fit::Split).stream(name, (), without_first_brace));
    // The first slice is awaited here, so that a log that cannot be read is an error with a status.
    let mut first = Json::of(own).to_string();
    first.pop();
    first.extend([if first.len() > 1 { "," } else { "" }, &slices.next().await.transpose()?.unwrap_or_default()]);
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(slices));
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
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
    claimed: ClaimedCaller,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    refuse_field("atRecordId", query.at_record_id)?;
    let limit = page_limit("limit", query.limit.unwrap_or(100))?;
    let session = claimed.stored(&id).await?.session;
    let transcript = session.transcript();
    let (backward, start) = match query.cursor.or(query.before_record_id) {
        None if query.direction.is_some() => (true, transcript.last_event_id()),
        None => (false, 0),
        Some(cursor) => {
            read_cursor(&cursor).filter(|(_, position)| *position <= transcript.last_event_id()).ok_or_else(|| {
                Fault::invalid("invalid_transcript_cursor", "The cursor is not one that this session gave")
            })?
        }
    };
    let (summary, name) = (session.summary(), format!("transcript {} {limit}", cursor_at(backward, start)));
    let make = move |reading: &Reading| {
        let end = if backward { 0 } else { reading.last_event_id() };
        let (mut entries, mut position) = (Events::default(), start);
        // A stretch may hold only events that a transcript leaves out.
        while !entries.iter().any(|event| is_update(&event)) && position != end {
            drop(entries);
            let page = match backward {
                true => reading.until(position).last_page(limit)?,
                false => reading.page_after(position, limit)?,
            };
            position = if backward { page.after } else { page.until };
            entries = page.entries;
        }
        Ok(TranscriptPage {
            v: 1,
            session_id: summary.session_id.to_string(),
            events: entries.lend(|| updates_in(&entries)),
            has_more: position != end,
            next_cursor: (position != end).then(|| cursor_at(backward, position)),
            start_time: time_text(summary.created_at),
            last_updated: time_text(summary.updated_at),
        })
    };
    history_reply(&transcript, name, &Object::default(), make).await
}

fn updates_in(entries: &Events) -> Vec<Object> {
    let mut translator = Translator::history(Understood::default());
    let updates = entries.iter().filter(is_update);
    updates.filter_map(|event| Sent::of(&event, &mut translator).for_event(event).map(entry)).collect()
}

fn is_update(event: &Event) -> bool {
    type_of(event) == kind::UPDATE
}

fn entry(event: Event) -> Object {
    let mut update = update_of(&event).fields();
    if update.raw("timestamp").is_none() {
        update.set("timestamp", event.at_ms);
    }
    Object::default().with("v", 1).with("type", kind::UPDATE).with("data", update)
}

pub(super) fn cursor_at(backward: bool, position: u64) -> String {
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
    claimed: ClaimedCaller,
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
    Ok((headers, Body::from_stream(session.export(format))).into_response())
}
