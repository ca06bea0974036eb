//! A command's output, which some agents send as pieces in the `_meta` of its tool call.

use super::texts::Beside;
use super::{Translation, Translator, fenced, text_part};
use crate::{Json, Object};

/// The fields of `_meta` whose `data` adds to a command's output. A client that declares both takes the first.
pub const OUTPUT_KEYS: [&str; 2] = ["terminal_output_delta", "terminal_output"];

impl Beside for Vec<Json> {
    fn bytes(&self) -> usize {
        self.iter().map(|part| part.size()).sum()
    }
}

/// The output that a tool call, or an update of one, carries.
pub fn terminal_output(call: &Object) -> Option<String> {
    let meta = call.child("_meta");
    OUTPUT_KEYS.iter().find_map(|key| meta.child(key).string("data"))
}

/// The tool call without the terminal that its agent only describes, and without that terminal's output.
pub fn without_terminal(mut call: Object) -> Object {
    let mut meta = call.child("_meta");
    let ids = [call.string("toolCallId"), meta.child("terminal_info").string("terminal_id")];
    if let Some(mut parts) = call.get::<Vec<Json>>("content") {
        parts.retain(|part| part.fields().string("terminalId").is_none_or(|id| !ids.contains(&Some(id))));
        call.set("content", parts);
    }
    if OUTPUT_KEYS.iter().chain(&["terminal_info"]).filter_map(|key| meta.remove(key)).count() > 0 {
        call.set("_meta", meta);
    }
    call
}

impl Translator {
    pub(super) fn tool_call(&mut self, update: &str, subagent: Option<&str>) -> Translation {
        let mentions = |text: &str| memchr::memmem::find(update.as_bytes(), text.as_bytes()).is_some();
        let fields = || Object::parse(update);
        let is_about_terminal = mentions("\"terminal");
        let plain = match self.understood.output_key {
            Some(key) if is_about_terminal => renamed(fields(), key),
            None if is_about_terminal || !self.outputs.is_empty() => self.output_as_content(fields(), subagent),
            _ => None,
        };
        plain.map_or(Translation::Same, |plain| Translation::Plain(plain.into()))
    }

    /// Gives `None` for a call that has no such terminal.
    fn output_as_content(&mut self, call: Object, subagent: Option<&str>) -> Option<Object> {
        let key = Json::of(&(subagent, call.string("toolCallId")?)).to_string();
        let is_over = matches!(call.string("status").as_deref(), Some("completed" | "failed"))
            || call.child("_meta").raw("terminal_exit").is_some();
        let (piece, mut plain) = (terminal_output(&call), without_terminal(call.clone()));
        let (is_known, content) = (self.outputs.get(&key).is_some(), plain.get::<Vec<Json>>("content"));
        let has_terminal = call.child("_meta") != plain.child("_meta") || call.get::<Vec<Json>>("content") != content;
        if !has_terminal && !is_known {
            return None;
        }
        let at_once = is_over || self.is_history;
        let output = self.outputs.entry(&key);
        output.push(piece.as_deref().unwrap_or_default());
        let is_due = output.take_due(at_once || content.is_some()) || content.is_some();
        content.into_iter().for_each(|content| output.beside = content);
        if is_due && !output.text.is_empty() {
            let text = text_part(&fenced("console", &output.text));
            plain.set("content", Vec::from_iter(output.beside.iter().chain([&text])));
        }
        if is_over {
            self.outputs.remove(&key);
        }
        Some(plain)
    }
}

/// Gives `None` if the call has no output under another key.
fn renamed(call: Object, key: &str) -> Option<Object> {
    let mut meta = call.child("_meta");
    let output = OUTPUT_KEYS.iter().filter(|other| **other != key).find_map(|other| meta.remove(other))?;
    Some(call.with("_meta", meta.with(key, output)))
}
