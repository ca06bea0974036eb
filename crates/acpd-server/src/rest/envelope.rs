//! An event as this dialect writes it. An ordinary update is only copied: nothing is parsed or allocated for it.

use acpd_bridge::catalog::now_ms;
use acpd_bridge::{Event, OpenRequest, kind, permission::Question};
use acpd_wire::event::{PromptAnswer, ShellOutput};
use acpd_wire::{Chunks, Json, Object, PromptId, update_kind};
use serde_json::json;

pub(super) struct EnvelopeWriter {
    /// The data of an event begins with this text: `{"sessionId":"…"`.
    opening: String,
    session_id: Json,
}

impl EnvelopeWriter {
    pub fn new(session_id: &str) -> Self {
        let session_id = Json::of(session_id);
        EnvelopeWriter { opening: format!(r#"{{"sessionId":{session_id}"#), session_id }
    }

    /// Estimates what a frame adds to its event's line in the log.
    pub fn overhead(&self) -> usize {
        self.opening.len() + 128
    }

    /// Appends the event as an SSE frame.
    #[inline]
    pub fn write_frame(&self, out: &mut Chunks, event: &Event) {
        self.frame(out, event, None);
    }

    pub fn write_unlogged(&self, out: &mut Chunks, unlogged: &UnloggedEvent) {
        self.frame(out, &unlogged.event(), Some(&unlogged.data));
    }

    pub fn json(&self, event: &Event) -> Json {
        self.json_with(event, None)
    }

    pub fn unlogged_json(&self, unlogged: &UnloggedEvent) -> Json {
        self.json_with(&unlogged.event(), Some(&unlogged.data))
    }

    fn frame(&self, out: &mut Chunks, event: &Event, data: Option<&Object>) {
        let mut digits = itoa::Buffer::new();
        let id = is_numbered(event).then(|| digits.format(event.id));
        if let Some(id) = id {
            out.push(["id: ", id, "\n"]);
        }
        out.push(["event: ", type_of(event), "\ndata: "]);
        self.write(out, event, id, data);
        out.push(["\n\n"]);
    }

    fn json_with(&self, event: &Event, data: Option<&Object>) -> Json {
        let (mut out, mut digits) = (Chunks::default(), itoa::Buffer::new());
        self.write(&mut out, event, is_numbered(event).then(|| digits.format(event.id)), data);
        out.into_json()
    }

    /// `data` stands for the event's own.
    fn write(&self, out: &mut Chunks, event: &Event, id: Option<&str>, data: Option<&Object>) {
        match id {
            Some(id) => out.push([r#"{"id":"#, id, r#","v":1,"type":""#]),
            None => out.push([r#"{"v":1,"type":""#]),
        }
        out.push([type_of(event), r#"","data":"#]);
        if event.kind == kind::UPDATE && event.extra.is_none() && !lists_commands(event) {
            out.push([&self.opening, r#","update":"#]);
            out.push_payload(event.data);
            out.push(["}"]);
        } else {
            self.write_data(out, data.cloned().unwrap_or_else(|| data_of(event)));
        }
        if let Some(prompt) = event.prompt {
            out.push([r#","promptId":""#, prompt, "\""]);
        }
        if let Some(client) = event.by {
            out.push([r#","originatorClientId":""#, client, "\""]);
        }
        out.push([r#","_meta":{"serverTimestamp":"#, itoa::Buffer::new().format(event.at_ms), "}}"]);
    }

    fn write_data(&self, out: &mut Chunks, fields: Object) {
        let mut data = Object::default().with("sessionId", &self.session_id);
        data.merge(&fields, |key, _, value| (key != "sessionId" || !value.is_null()).then(|| value.clone()));
        out.push_json(&data.into());
    }
}

fn data_of(event: &Event) -> Object {
    match event.kind {
        kind::UPDATE | kind::SHELL_OUTPUT => event.extra_fields().with("update", update_of(event)),
        kind::TURN_COMPLETE => {
            let (mut fields, meta) = (event.fields(), agent_result(event).child("_meta"));
            for key in ["branchPoint", "promptCancelled"] {
                meta.raw(&format!("qwen.{key}")).into_iter().for_each(|value| fields.set(key, value));
            }
            fields
        }
        _ => event.fields(),
    }
}

/// Gives what the agent answered to the prompt that `end` ends.
fn agent_result(end: &Event) -> Object {
    let answer = end.extra.and_then(|extra| serde_json::from_str::<PromptAnswer>(extra).ok());
    answer.and_then(|answer| answer.result).map(|result| result.fields()).unwrap_or_default()
}

fn is_numbered(event: &Event) -> bool {
    event.id > 0 && !event.partial
}

fn lists_commands(event: &Event) -> bool {
    update_kind(event.data) == "available_commands_update"
}

pub(super) fn type_of<'a>(event: &Event<'a>) -> &'a str {
    if event.kind == kind::SHELL_OUTPUT { kind::UPDATE } else { event.kind }
}

/// The update that an event of the type `session_update` carries.
pub(super) fn update_of(event: &Event) -> Json {
    if let Some(ShellOutput { output }) = event.parse() {
        let meta = json!({"serverTimestamp": event.at_ms, "source": "user-shell"});
        return json!({"sessionUpdate": "shell_output", "output": output, "_meta": meta}).into();
    }
    if lists_commands(event) {
        // Qwen Code puts half a megabyte there, which no client of this dialect reads.
        let update = event.fields();
        let mut meta = update.child("_meta");
        if meta.remove("availableSkillDetails").is_some() {
            return update.with("_meta", meta).into();
        }
    }
    serde_json::from_str(event.data).unwrap_or_default()
}

/// An event for one client alone: it has no id, and is in no log.
pub(super) struct UnloggedEvent {
    kind: &'static str,
    data: Object,
    prompt: Option<PromptId>,
}

impl UnloggedEvent {
    pub fn new(kind: &'static str, data: impl Into<Json>) -> Self {
        UnloggedEvent { kind, data: data.into().fields(), prompt: None }
    }

    /// Repeats an open request for a client whose view begins after it was announced.
    pub fn reminder(request: OpenRequest) -> Self {
        let mut data: Object = request.params.with("requestId", request.request_id);
        data.remove("sessionId").into_iter().for_each(|subagent| data.insert("subagentSessionId", subagent));
        UnloggedEvent {
            kind: if request.kind == Question::Permission { kind::PERMISSION_REQUEST } else { kind::QUESTION },
            data,
            prompt: request.prompt_id,
        }
    }

    /// All but its data.
    fn event(&self) -> Event<'_> {
        Event { at_ms: now_ms(), kind: self.kind, prompt: self.prompt.as_deref(), ..Event::default() }
    }
}
