//! What a reader of an export sees of the events: whole messages, tool calls, plans and notes.

use crate::transcript::Reading;
use crate::{Event, kind};
use acpd_wire::event::{Authorship, Decision, OwnEvent, PermissionResolved, RequestRef, TurnComplete, TurnError};
use acpd_wire::plain::{notice_text, text_of};
use acpd_wire::{BallotId, Json, Object, TextChunk, meta, request_title, update_kind};
use std::collections::HashMap;
use std::io;

/// A longer message goes on in the next item, which keeps memory flat.
const MESSAGE_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Speaker {
    User,
    Agent,
    Thought,
    Shell,
    /// A plan that is written out.
    Plan,
    /// What one session tells another.
    Message,
    /// What the agent keeps of its context when it compacts that.
    Summary,
}

#[derive(Clone)]
pub(super) enum Body {
    Text(Speaker, String),
    /// An ACP content block that is not text.
    Attachment(Speaker, Json),
    /// A folded `tool_call`, or a later update of one.
    Tool(Object),
    /// A list of steps.
    Plan(Json),
    /// How a permission request was settled, and the tool call as the request showed it.
    Decision(String, Object),
    /// A failure or another thing that nobody said.
    Note(String),
}

#[derive(Clone)]
pub(super) struct Item {
    pub event_id: u64,
    pub at_ms: u64,
    /// The name of the token that prompted, or the id of the subagent that speaks.
    pub author: Option<String>,
    pub body: Body,
}

#[derive(Clone, Default)]
pub(super) struct Items {
    list: Vec<Item>,
    /// The last item is a message that may go on.
    open: bool,
    /// The event of each open permission request. It may be long, so it is read again when it is settled.
    asked: HashMap<BallotId, u64>,
}

impl Items {
    pub fn take(&mut self, event: &Event, reading: &Reading) -> io::Result<()> {
        self.open &= !event.ends_turn();
        let body = match event.parse() {
            Some(PermissionResolved(decision)) => self.decision_body(&decision, reading)?,
            None => self.body_of(event),
        };
        body.into_iter().for_each(|body| self.add(event, body));
        Ok(())
    }

    fn add(&mut self, event: &Event, body: Body) {
        let extra = event.extra_fields();
        let author = extra.string("sessionId").or_else(|| meta::read::<Authorship>(&extra)?.sender.name);
        if let (Body::Text(speaker, more), Some(last)) = (&body, self.list.last_mut().filter(|_| self.open))
            && let Body::Text(speaking, text) = &mut last.body
            && (*speaking, &last.author) == (*speaker, &author)
            && text.len().max(more.len()) < MESSAGE_BYTES
        {
            return text.push_str(more);
        }
        self.open = !matches!(body, Body::Text(Speaker::Plan | Speaker::Message, _))
            || update_kind(event.data).ends_with("_chunk");
        self.list.push(Item { event_id: event.id, at_ms: event.at_ms, author, body });
    }

    /// Keeps back a last message that may still grow, unless the history is `done`.
    pub fn drain(&mut self, done: bool) -> impl Iterator<Item = Item> {
        let may_grow = |item: &Item| matches!(&item.body, Body::Text(_, text) if text.len() < MESSAGE_BYTES);
        let keeps_last = !done && self.open && self.list.last().is_some_and(may_grow);
        self.list.drain(..self.list.len() - usize::from(keeps_last))
    }

    fn decision_body(&mut self, decision: &Decision, reading: &Reading) -> io::Result<Option<Body>> {
        let Some(asked) = self.asked.remove(&decision.request_id) else { return Ok(None) };
        let events = reading.event(asked)?;
        let request = events.lend(|| events.last().map(|event| event.fields())).unwrap_or_default();
        let title = request_title(&request).unwrap_or_else(|| "a tool call".into());
        let text = format!("Permission for {title}: {}", decision.describe(&request));
        Ok(Some(Body::Decision(text, request.child("toolCall"))))
    }

    fn body_of(&mut self, event: &Event) -> Option<Body> {
        if event.kind == kind::UPDATE
            && let Some(speaker) = speaker_of(&update_kind(event.data))
            && let Some(text) = TextChunk::parse(event.data).and_then(|chunk| chunk.decode())
        {
            let repeats_warning =
                text.starts_with(meta::WARNING_MARK) && meta::fields(&event.fields()).raw("warning").is_some();
            return (!text.is_empty() && !repeats_warning).then_some(Body::Text(speaker, text));
        }
        match event.kind {
            kind::UPDATE => update_body(event.fields()),
            kind::QUESTION => Some(Body::Note(format!("The agent asks: {}", request_title(&event.fields())?))),
            kind::PERMISSION_REQUEST => {
                let about: RequestRef = serde_json::from_str(event.data).ok()?;
                self.asked.insert(about.request_id, event.id);
                None
            }
            other => own_body(OwnEvent::parse(other, event.data)?),
        }
    }
}

fn own_body(event: OwnEvent) -> Option<Body> {
    Some(match event {
        OwnEvent::ShellCommand(shell) => Body::Text(Speaker::Shell, format!("$ {}\n", shell.command)),
        OwnEvent::ShellOutput(shell) => Body::Text(Speaker::Shell, shell.output),
        OwnEvent::ShellEnded(end) => Body::Note(match end.exit_code {
            Some(code) => format!("The command exited with {code}"),
            None => "The command was stopped".into(),
        }),
        OwnEvent::TurnError(TurnError { steered: true, .. })
        | OwnEvent::TurnComplete(TurnComplete { steered: true, .. }) => {
            return None;
        }
        OwnEvent::TurnChanges(changes) => Body::Note(changes.to_string()),
        OwnEvent::FilesRestored(restored) => Body::Note(restored.to_string()),
        OwnEvent::RecapSent(_) => Body::Note("The agent was sent a recap of the history above".into()),
        OwnEvent::TurnError(end) => Body::Note(format!("The turn failed: {}", end.message)),
        OwnEvent::TurnComplete(end) if end.stop_reason != "end_turn" => {
            Body::Note(format!("The turn ended: {}", end.stop_reason))
        }
        OwnEvent::Warning(warning) => Body::Note(warning.message),
        OwnEvent::ModeChanged(mode) => Body::Note(format!("Mode: {}", mode.next)),
        OwnEvent::ModelSwitched(model) => Body::Note(format!("Model: {}", model.model_id)),
        _ => return None,
    })
}

fn speaker_of(update_kind: &str) -> Option<Speaker> {
    match update_kind {
        "user_message_chunk" => Some(Speaker::User),
        "agent_message_chunk" => Some(Speaker::Agent),
        "agent_thought_chunk" => Some(Speaker::Thought),
        "session_message_chunk" => Some(Speaker::Message),
        "compaction_summary_chunk" => Some(Speaker::Summary),
        _ => None,
    }
}

fn steps_of(plan: &Object) -> Option<Body> {
    plan.raw("entries").filter(|entries| entries.text().starts_with('[')).cloned().map(Body::Plan)
}

fn update_body(mut update: Object) -> Option<Body> {
    let speaker = match update.remove("sessionUpdate")?.parse().ok()? {
        "tool_call" | "tool_call_update" => return Some(Body::Tool(update)),
        "plan" => return steps_of(&update),
        "plan_update" => {
            let plan = update.child("plan");
            let written = || Some(Body::Text(Speaker::Plan, plan.string("content").or_else(|| plan.string("uri"))?));
            return steps_of(&plan).or_else(written);
        }
        "notice" => return Some(Body::Note(notice_text(&update))),
        "subagent_update" => {
            let name =
                Vec::from_iter(["sessionId", "title", "description"].iter().filter_map(|key| update.string(key)));
            return Some(Body::Note(format!("Subagent {}", name.join(": "))));
        }
        "session_message" => return Some(Body::Text(Speaker::Message, text_of(update.raw("content")?))),
        "compaction_update" => {
            let outcome = Vec::from_iter(["status", "error"].iter().filter_map(|key| update.string(key)));
            let note = Body::Note(format!("Compact conversation: {}", outcome.join(": ")));
            return Some(update.raw("summary").map_or(note, |summary| Body::Text(Speaker::Summary, text_of(summary))));
        }
        other => speaker_of(other)?,
    };
    Some(Body::Attachment(speaker, update.remove("content")?))
}
