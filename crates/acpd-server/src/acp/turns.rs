//! Says whose turn is whose, to a client that takes all that comes during its prompt for the reply.

use super::Connection;
use acpd_bridge::Session;
use acpd_wire::plain::notice;
use acpd_wire::{Message, PromptId};

/// How much of another's prompt is quoted.
const QUOTED_CHARS: usize = 200;

/// What goes before the turn of a prompt with this text.
pub(super) fn mark(session: &Session, text: &str, is_own: bool) -> Message {
    let quoted = String::from_iter(text.chars().take(QUOTED_CHARS));
    let notice = match is_own {
        true => notice("info", "Your turn starts here"),
        false => notice("info", "Another turn runs before yours").with("description", quoted),
    };
    Connection::words(session, &notice)
}

/// What such a client has missed, if its prompt has to wait.
pub(super) fn catch_up(connection: &Connection, session: &Session, own: &PromptId) -> Vec<Message> {
    let view = session.view();
    let ahead = view.prompts.first().filter(|first| first.running && first.prompt_id != *own);
    let requests = view.requests.into_iter().filter_map(|open| connection.dialog_again(session, open));
    ahead.map(|ahead| mark(session, &ahead.text, false)).into_iter().chain(requests).collect()
}
