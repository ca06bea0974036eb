//! What a reader of an export sees of the events: whole messages, tool calls, plans and notes.

use crate::{Event, kind};
use acpd_wire::{Json, Object, TextChunk, update_kind};
use serde_json::Value;
use std::collections::HashMap;

/// A longer message goes on in the next item, which keeps memory flat.
const MESSAGE_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Voice {
    User,
    Agent,
    Thought,
    Shell,
}

pub(super) enum Body {
    Text(Voice, String),
    /// An ACP content block that is not text.
    Attachment(Voice, Json),
    /// A folded `tool_call`, or a later update of one.
    Tool(Object),
    Plan(Vec<Value>),
    /// How a permission request was settled, and the tool call as the request showed it.
    Decision(String, Object),
    /// A failure or another thing that nobody said.
    Note(String),
}

pub(super) struct Item {
    pub event_id: u64,
    pub at_ms: u64,
    /// The name of the token that prompted, or the id of the subagent that speaks.
    pub author: Option<String>,
    pub body: Body,
}

#[derive(Default)]
pub(super) struct Items {
    list: Vec<Item>,
    /// The last item is a message that may go on.
    open: bool,
    /// The params of each open permission request.
    asked: HashMap<String, Object>,
}

impl Items {
    pub fn take(&mut self, event: &Event) {
        self.open &= !event.ends_turn();
        let Some(body) = self.body_of(event) else { return };
        let extra = event.extra_fields();
        let author = extra.string("sessionId").or_else(|| extra.child("_meta").child("acpd").string("name"));
        if let (Body::Text(voice, more), Some(last)) = (&body, self.list.last_mut().filter(|_| self.open))
            && let Body::Text(speaking, text) = &mut last.body
            && (*speaking, &last.author) == (*voice, &author)
            && text.len() < MESSAGE_BYTES
        {
            return text.push_str(more);
        }
        self.open = true;
        self.list.push(Item { event_id: event.id, at_ms: event.at_ms, author, body });
    }

    /// Keeps back the last item, which may still grow, unless the history is `done`.
    pub fn drain(&mut self, done: bool) -> impl Iterator<Item = Item> {
        self.list.drain(..self.list.len().saturating_sub(usize::from(!done)))
    }

    fn body_of(&mut self, event: &Event) -> Option<Body> {
        if event.kind == kind::UPDATE
            && let Some(voice) = voice_of(&update_kind(event.data))
            && let Some(text) = TextChunk::parse(event.data).and_then(|chunk| chunk.decode())
        {
            return (!text.is_empty()).then_some(Body::Text(voice, text));
        }
        let fields = event.fields();
        let note = match event.kind {
            kind::UPDATE => return update_body(fields),
            kind::SHELL_COMMAND => return Some(Body::Text(Voice::Shell, format!("$ {}\n", fields.string("command")?))),
            kind::SHELL_OUTPUT => return Some(Body::Text(Voice::Shell, fields.string("output")?)),
            kind::SHELL_RESULT => match fields.get::<i32>("exitCode") {
                Some(code) => format!("The command exited with {code}"),
                None => "The command was stopped".into(),
            },
            kind::PERMISSION_REQUEST => return self.asked.insert(fields.string("requestId")?, fields).and(None),
            kind::PERMISSION_RESOLVED => {
                let request = self.asked.remove(&fields.string("requestId")?)?;
                return Some(Body::Decision(decision(&request, &fields), request.child("toolCall")));
            }
            kind::TURN_ERROR => format!("The turn failed: {}", fields.string("message")?),
            kind::TURN_COMPLETE => {
                format!("The turn ended: {}", fields.string("stopReason").filter(|reason| reason != "end_turn")?)
            }
            kind::MODE_CHANGED => format!("Mode: {}", fields.string("next")?),
            kind::MODEL_SWITCHED => format!("Model: {}", fields.string("modelId")?),
            _ => return None,
        };
        Some(Body::Note(note))
    }
}

fn voice_of(update_kind: &str) -> Option<Voice> {
    match update_kind {
        "user_message_chunk" => Some(Voice::User),
        "agent_message_chunk" => Some(Voice::Agent),
        "agent_thought_chunk" => Some(Voice::Thought),
        _ => None,
    }
}

fn update_body(mut update: Object) -> Option<Body> {
    let voice = match update.remove("sessionUpdate")?.parse().ok()? {
        "tool_call" | "tool_call_update" => return Some(Body::Tool(update)),
        "plan" => return update.get("entries").map(Body::Plan),
        "plan_update" => return update.child("plan").get("entries").map(Body::Plan),
        other => voice_of(other)?,
    };
    Some(Body::Attachment(voice, update.remove("content")?))
}

fn decision(request: &Object, decision: &Object) -> String {
    let title = request.child("toolCall").string("title").unwrap_or_else(|| "a tool call".into());
    let options: Vec<Object> = request.get("options").unwrap_or_default();
    let chosen = decision.child("outcome").string("optionId");
    let option = options.iter().find(|option| chosen.is_some() && option.string("optionId") == chosen);
    let answer = option.and_then(|option| option.string("name")).or(chosen).unwrap_or_else(|| "cancelled".into());
    let by = decision.string("voterName").or_else(|| Some(format!("the rule {}", decision.string("rule")?)));
    format!("Permission for {title}: {answer}{}", by.map(|by| format!(", by {by}")).unwrap_or_default())
}
