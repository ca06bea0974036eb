//! JSON and JSON lines, in the shapes of Qwen Code's own exports.

use super::items::{Body, Item, Speaker};
use super::{Writer, time_text};
use crate::catalog::now_ms;
use crate::{Summary, View};
use acpd_wire::{Chunks, Json, Object};
use sha2::{Digest, Sha256};

pub(super) struct Records {
    pub view: View,
    pub lines: bool,
}

impl Records {
    fn metadata(&self) -> Object {
        let Summary { session_id, created_at, cwd, agent, title, .. } = &self.view.session;
        let metadata = Object::default().with("sessionId", session_id).with("startTime", time_text(*created_at));
        let metadata = metadata.with("exportTime", time_text(now_ms())).with("cwd", cwd).with("title", title);
        metadata
            .with("agent", agent)
            .with("model", &self.view.options.model)
            .with("promptCount", self.view.prompt_count)
    }

    fn record(&self, item: Item) -> Object {
        let text_part = |text: String| Json::from(Object::default().with("text", text));
        let message = |speaker, part: Json| {
            let (kind, role) = match speaker {
                Speaker::User => ("user", "user"),
                Speaker::Agent => ("assistant", "assistant"),
                Speaker::Thought => ("assistant", "thinking"),
                Speaker::Shell => ("system", "shell"),
                Speaker::Plan => ("assistant", "plan"),
                Speaker::Message => ("system", "message"),
                Speaker::Summary => ("system", "summary"),
            };
            (kind, "message", Object::default().with("role", role).with("parts", [part]).into())
        };
        let asked = if let Body::Decision(_, call) = &item.body { Some(call.clone()) } else { None };
        let (kind, key, value): (_, _, Json) = match item.body {
            Body::Text(speaker, text) => message(speaker, text_part(text)),
            Body::Attachment(speaker, block) => message(speaker, block),
            Body::Tool(call) => ("tool_call", "toolCall", call.into()),
            Body::Plan(entries) => ("system", "plan", entries),
            Body::Note(text) | Body::Decision(text, _) => {
                ("system", "message", Object::default().with("role", "system").with("parts", [text_part(text)]).into())
            }
        };
        // The same in every export of the session.
        let digest = Sha256::digest(format!("{} {}", self.view.session.session_id, item.event_id));
        let uuid = uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid();
        let mut record = Object::default().with("uuid", uuid).with("sessionId", &self.view.session.session_id);
        asked.iter().for_each(|call| record.set("toolCall", call));
        item.author.iter().for_each(|author| record.set("author", author));
        record.with("timestamp", time_text(item.at_ms)).with("type", kind).with(key, value)
    }
}

impl Writer for Records {
    fn begin(&self, out: &mut Chunks) {
        let (id, start) = (Json::of(&self.view.session.session_id), time_text(self.view.session.created_at));
        if self.lines {
            out.push_json_line(&self.metadata().with("type", "session_metadata").into());
            out.push(["\n"]);
        } else {
            out.push([&format!(r#"{{"sessionId":{id},"startTime":"{start}","messages":["#)]);
        }
    }

    fn write(&self, out: &mut Chunks, item: Item, is_first: bool) {
        let (before, after) = match (self.lines, is_first) {
            (true, _) => ("", "\n"),
            (false, true) => ("\n", ""),
            (false, false) => (",\n", ""),
        };
        out.push([before]);
        out.push_json_line(&self.record(item).into());
        out.push([after]);
    }

    fn end(&self, out: &mut Chunks) {
        if !self.lines {
            out.push(["\n],\"metadata\":", Json::from(self.metadata()).text(), "}\n"]);
        }
    }
}
