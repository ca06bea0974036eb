//! Tool calls that stand for something else, such as a compaction.

use super::texts::Beside;
use super::{Translator, text_of, text_part};
use crate::Object;

#[derive(Default)]
pub(super) struct Origin {
    /// The subagent that started it; none for the root.
    pub parent: Option<String>,
    /// The id of the message that its text ends with, and where that begins.
    pub message: (String, usize),
    is_announced: bool,
}

impl Beside for Origin {
    fn bytes(&self) -> usize {
        self.parent.as_ref().map_or(0, String::len) + self.message.0.len()
    }
}

impl Translator {
    /// Announces the call `id` under `title`, or updates it, with `changes` and whatever text is due.
    pub(super) fn show_call(&mut self, id: &str, title: &str, changes: Object, at_once: bool) -> Option<Object> {
        let at_once = at_once || self.is_history;
        let call = self.calls.entry(id);
        let (is_new, is_due) = (!std::mem::replace(&mut call.beside.is_announced, true), call.take_due(at_once));
        let kind = if is_new { "tool_call" } else { "tool_call_update" };
        let mut update = Object::default().with("sessionUpdate", kind).with("toolCallId", id);
        if is_new {
            update = update.with("title", title).with("kind", "think").with("status", "in_progress");
        }
        if is_due {
            update.set("content", [text_part(&call.text)]);
        }
        changes.iter().for_each(|(key, value)| update.insert(key, value.clone()));
        (is_new || is_due || !changes.is_empty()).then_some(update)
    }

    /// Takes a `compaction_update` or a chunk of its summary.
    pub(super) fn compaction(&mut self, update: &Object) -> Option<Object> {
        let id = update.string("compactionId")?;
        let call = self.calls.entry(&id);
        if update.raw("summary").is_some() {
            call.text.clear();
        }
        update.raw("summary").or(update.raw("content")).into_iter().for_each(|text| call.push(&text_of(text)));
        update.string("error").into_iter().for_each(|error| call.push(&format!("\n\n{error}")));
        let status = update.string("status").map(|status| match status.as_str() {
            "completed" => "completed",
            "failed" | "cancelled" => "failed",
            _ => "in_progress",
        });
        let changes = status.iter().fold(Object::default(), |changes, status| changes.with("status", status));
        self.show_call(&id, "Compact conversation", changes, update.raw("content").is_none())
    }
}
