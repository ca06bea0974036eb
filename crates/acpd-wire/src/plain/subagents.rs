//! A subagent as one tool call, whose content is what the subagent was told and what it said.

use super::{Translator, text_of};
use crate::Object;

const TITLE: &str = "Subagent";

fn call_id(subagent: &str) -> String {
    format!("subagent:{subagent}")
}

fn status_of(state: &Object) -> Option<&'static str> {
    Some(match (state.string("state")?.as_str(), state.string("stopReason").as_deref()) {
        ("idle", None | Some("end_turn")) => "completed",
        ("idle", _) => "failed",
        _ => "in_progress",
    })
}

impl Translator {
    /// Takes a `subagent_update` that `parent` sent.
    pub(super) fn subagent(&mut self, update: &Object, parent: Option<&str>) -> Option<Object> {
        let (id, mut changes) = (call_id(&update.string("sessionId")?), Object::default());
        self.calls.entry(&id).beside.parent = parent.map(Into::into);
        update.string("title").into_iter().for_each(|title| changes.set("title", title));
        update.string("description").into_iter().for_each(|text| changes.set_path(&["rawInput", "description"], text));
        status_of(&update.child("state")).into_iter().for_each(|status| changes.set("status", status));
        self.show_call(&id, TITLE, changes, true)
    }

    pub(super) fn subagent_says(&mut self, chunk: &Object, subagent: &str) -> Option<Object> {
        let id = call_id(subagent);
        self.add_message(&id, chunk, false)?;
        self.show_call(&id, TITLE, Object::default(), false)
    }

    /// Takes a message between sessions, or a chunk of one. Both ends report it, and the parent's report is shown.
    pub(super) fn message(&mut self, message: &Object, reporter: Option<&str>) -> Option<Object> {
        let message_id = message.string("messageId")?;
        let is_child = |id: &String| self.calls.get(id).is_some_and(|call| call.beside.parent.as_deref() == reporter);
        let ends = ["recipientSessionId", "senderSessionId"].into_iter().filter_map(|key| message.string(key));
        let begun = self.calls.find(|origin| origin.message.0 == message_id);
        let id = match ends.map(|id| call_id(&id)).chain(begun).find(is_child) {
            Some(id) => id,
            None if reporter.is_none() => format!("message:{message_id}"),
            None => return None,
        };
        let is_whole = message.string("sessionUpdate").as_deref() == Some("session_message");
        self.add_message(&id, message, is_whole);
        match id.starts_with("message:") {
            true => self.show_call(&id, "Message", Object::default().with("status", "completed"), true),
            false => self.show_call(&id, TITLE, Object::default(), is_whole),
        }
    }

    /// Each message is a paragraph. A whole one replaces its earlier versions.
    fn add_message(&mut self, id: &str, message: &Object, is_whole: bool) -> Option<()> {
        let (call, message_id) = (self.calls.entry(id), message.string("messageId").unwrap_or_default());
        let text = message.raw("content").map(text_of).unwrap_or_default();
        // A subagent's reply repeats the last thing that it said.
        if is_whole && !text.is_empty() && call.text.ends_with(&text) {
            return None;
        }
        if call.beside.message.0 != message_id {
            if !call.text.is_empty() && !text.is_empty() {
                call.push("\n\n");
            }
            call.beside.message = (message_id, call.text.len());
        } else if is_whole && !text.is_empty() {
            call.text.truncate(call.text.floor_char_boundary(call.beside.message.1));
        }
        call.push(&text);
        Some(())
    }
}
