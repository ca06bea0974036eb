//! JSON and JSON lines, in the shapes of Qwen Code's own exports.

use super::items::{Body, Item, Speaker};
use super::{Writer, time_text};
use crate::catalog::now_ms;
use crate::{Summary, View};
use acpd_wire::{Json, Object, one_line};
use serde_json::json;
use sha2::{Digest, Sha256};

pub(super) struct Records {
    view: View,
    lines: bool,
    is_first: bool,
}

impl Records {
    pub fn new(view: View, lines: bool) -> Self {
        Records { view, lines, is_first: true }
    }

    fn metadata(&self) -> Object {
        let Summary { session_id, created_at, cwd, agent, title, .. } = &self.view.session;
        let metadata = Object::default().with("sessionId", session_id).with("startTime", time_text(*created_at));
        let metadata = metadata.with("exportTime", time_text(now_ms())).with("cwd", cwd).with("title", title);
        metadata
            .with("agent", agent)
            .with("model", &self.view.options.model)
            .with("promptCount", self.view.prompt_count)
    }

    fn record(&self, item: &Item) -> Object {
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
        let (kind, key, value): (_, _, Json) = match &item.body {
            Body::Text(speaker, text) => message(*speaker, json!({"text": text}).into()),
            Body::Attachment(speaker, block) => message(*speaker, block.clone()),
            Body::Tool(call) => ("tool_call", "toolCall", call.clone().into()),
            Body::Plan(entries) => ("system", "plan", Json::of(entries)),
            Body::Note(text) | Body::Decision(text, _) => {
                ("system", "message", json!({"role": "system", "parts": [{"text": text}]}).into())
            }
        };
        // The same in every export of the session.
        let digest = Sha256::digest(format!("{} {}", self.view.session.session_id, item.event_id));
        let uuid = uuid::Builder::from_custom_bytes(std::array::from_fn(|at| digest[at])).into_uuid();
        let mut record = Object::default().with("uuid", uuid).with("sessionId", &self.view.session.session_id);
        if let Body::Decision(_, call) = &item.body {
            record.set("toolCall", call);
        }
        item.author.iter().for_each(|author| record.set("author", author));
        record.with("timestamp", time_text(item.at_ms)).with("type", kind).with(key, value)
    }
}

impl Writer for Records {
    fn begin(&mut self, out: &mut String) {
        let (id, start) = (Json::of(&self.view.session.session_id), time_text(self.view.session.created_at));
        match self.lines {
            true => out.extend([&one_line(Json::from(self.metadata().with("type", "session_metadata")).text()), "\n"]),
            false => out.push_str(&format!(r#"{{"sessionId":{id},"startTime":"{start}","messages":["#)),
        }
    }

    fn write(&mut self, out: &mut String, item: &Item) {
        let (before, after) = match (self.lines, std::mem::take(&mut self.is_first)) {
            (true, _) => ("", "\n"),
            (false, true) => ("\n", ""),
            (false, false) => (",\n", ""),
        };
        out.extend([before, &one_line(Json::from(self.record(item)).text()), after]);
    }

    fn end(&mut self, out: &mut String) {
        if !self.lines {
            out.extend(["\n],\"metadata\":", Json::from(self.metadata()).text(), "}\n"]);
        }
    }
}
