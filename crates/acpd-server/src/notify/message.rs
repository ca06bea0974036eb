//! What a notification says. Without `--notify-details` it holds nothing that a user or an agent wrote.

use crate::App;
use acpd_wire::{SessionId, Summary};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

/// A phone shows no more, and ntfy turns a body over 4 KB into an attachment.
const DETAIL_CHARS: usize = 300;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Reason {
    Waiting,
    Finished,
    Failed,
}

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
    session_id: SessionId,
    agent: String,
    at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Message {
    /// `detail` is what is asked, or why the turn failed.
    pub fn new(app: &App, event: Reason, session: &Summary, detail: Option<String>) -> Self {
        let doing = match event {
            Reason::Waiting => "is waiting for an answer",
            Reason::Finished => "has finished",
            Reason::Failed => "has failed",
        };
        let private = |text: Option<String>| {
            text.filter(|_| app.options.notify_details).map(|text| text.chars().take(DETAIL_CHARS).collect())
        };
        Message {
            id: uuid::Uuid::new_v4(),
            event,
            text: format!("{} {doing}", session.agent),
            url: format!("{}/#session={}", app.url, utf8_percent_encode(&session.session_id, ESCAPED)),
            session_id: session.session_id.clone(),
            agent: session.agent.clone(),
            at: format!("{:.3}", jiff::Timestamp::now()),
            title: private(session.title.clone()),
            detail: private(detail),
        }
    }
}
