//! What a browser is sent. Safari shows this form by itself, and other browsers hand it to the console's worker.

use crate::notify::decider::Notice;
use crate::notify::message::{Message, escaped};
use serde_json::json;

/// A push service has to take 4,096 bytes, of which the encryption uses the rest.
const MAX_BYTES: usize = 3993;

pub(super) struct Payload {
    pub text: String,
    /// A notification replaces an earlier one with the same tag.
    pub tag: String,
}

pub(super) fn of(console: &str, notice: &Notice, with_details: bool) -> Payload {
    let Message { text, mut url, session_id, title, detail, .. } = Message::new(console, notice, with_details);
    let host = notice.session.host.as_deref();
    url.extend(host.map(|host| format!("&host={host}")));
    url.extend(notice.open_request().map(|request| format!("&request={}", escaped(&request))));
    let body = detail.map_or(text.clone(), |detail| format!("{text}\n{detail}"));
    // The hub's own word for the host comes first, so that no host can pass for another.
    let title = match (host, title.filter(|title| !title.is_empty())) {
        (Some(host), Some(title)) => format!("{host}: {title}"),
        (host, title) => title.unwrap_or(host.unwrap_or("acpd").into()),
    };
    let tag = host.map_or(session_id.to_string(), |host| format!("{host}/{session_id}"));
    let notification = json!({"title": title, "body": body, "navigate": url, "tag": tag});
    match json!({"web_push": 8030, "notification": notification}).to_string() {
        text if with_details && text.len() > MAX_BYTES => of(console, notice, false),
        text => Payload { text, tag },
    }
}
