//! What a notification says. Without details it holds nothing that a user or an agent wrote.

use super::decider::{Notice, Reason};
use acpd_wire::SessionId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

/// A phone shows no more, and ntfy turns a body over 4 KB into an attachment.
const DETAIL_CHARS: usize = 300;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Its fields are the JSON form.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Message {
    /// The same in every attempt to deliver it.
    id: uuid::Uuid,
    pub event: Reason,
    /// One sentence, under the name that chat services look for.
    pub text: String,
    pub url: String,
    pub session_id: SessionId,
    agent: String,
    at: String,
    /// When the usage limit is reset, if the agent has said.
    #[serde(skip_serializing_if = "Option::is_none")]
    resets_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Message {
    /// `console` is the address of the console, with no slash at its end.
    pub fn new(console: &str, notice: &Notice, with_details: bool) -> Self {
        let (event, session) = (notice.reason, &notice.session);
        let doing = match event {
            Reason::Waiting => "is waiting for an answer",
            Reason::Finished => "has finished",
            Reason::Failed => "has failed",
            Reason::Limited => "has reached a usage limit",
            Reason::Blocked => "was refused a host by its sandbox",
            Reason::Resumed => "goes on after a usage limit",
        };
        let own_reset = session.failure.as_ref().and_then(|failure| failure.usage_limit?.resets_at);
        let reset = own_reset.or(session.held_until).filter(|_| event == Reason::Limited);
        // The reader's time zone is not known, so the text gives a span.
        let minutes =
            reset.map(|reset| reset.saturating_sub(jiff::Timestamp::now().as_millisecond() as u64).div_ceil(60_000));
        let when = minutes.map_or(String::new(), |minutes| match minutes / 60 {
            0 => format!(", which is reset in {minutes} min"),
            hours => format!(", which is reset in {hours} h {} min", minutes % 60),
        });
        let private = |text: &Option<String>| {
            text.as_ref().filter(|_| with_details).map(|text| text.chars().take(DETAIL_CHARS).collect())
        };
        Message {
            id: uuid::Uuid::new_v4(),
            event,
            text: format!("{} {doing}{when}", session.agent),
            url: format!("{console}/#session={}", escaped(&session.session_id)),
            session_id: session.session_id.clone(),
            agent: session.agent.clone(),
            at: format!("{:.3}", jiff::Timestamp::now()),
            resets_at: reset.map(acpd_bridge::export::time_text),
            title: private(&session.title),
            detail: private(&notice.detail),
        }
    }
}

pub(super) fn escaped(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}
