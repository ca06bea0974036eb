//! Permission requests, as a person at a terminal sees and answers them.

use super::request_details::lines_of;
use super::screen::Screen;
use crate::text::{DIM, RED, YELLOW, items, safe_line, str_of};
use acpd_client::{Client, error_kind};
use acpd_wire::event::{Decision, PermissionOutcome, kind};
use acpd_wire::extension::{HistoryPage, Vote};
use acpd_wire::{BallotId, Json, Object, OpenRequest, RpcError, SessionId, meta, request_title};
use clap::builder::styling::Style;
use serde_json::Value;
use std::collections::VecDeque;
use std::io;

/// The start of longer details may have left a small terminal.
const LINES_IN_VIEW: usize = 18;

pub struct ShownRequest {
    pub session: SessionId,
    pub request_id: BallotId,
    /// The agent's params.
    params: Value,
}

impl ShownRequest {
    pub fn open(session: &SessionId, request: &OpenRequest) -> Self {
        let params = Json::of(&request.params).parse().unwrap_or_default();
        ShownRequest { session: session.clone(), request_id: request.request_id.clone(), params }
    }

    /// A request may name only part of its call, and leave the diff or the arguments to the updates before it.
    pub fn complete_from(&mut self, history: &HistoryPage) {
        let Some(asked) = self.params.get_mut("toolCall").and_then(Value::as_object_mut) else { return };
        let id = asked.get("toolCallId").and_then(Value::as_str).map(str::to_owned);
        let updates = history.entries.iter().rev().filter(|entry| entry.kind == kind::UPDATE);
        for update in updates.filter(|entry| id.is_some() && entry.data.fields().string("toolCallId") == id) {
            for (key, value) in update.data.parse::<serde_json::Map<String, Value>>().unwrap_or_default() {
                if asked.get(&key).is_none_or(Value::is_null) {
                    asked.insert(key, value);
                }
            }
        }
    }

    /// From the params of `session/request_permission`.
    pub fn asked(session: &SessionId, params: &Json, screen: &Screen) -> serde_json::Result<Self> {
        let request_id = meta::ballot(&params.fields()).unwrap_or_default();
        let mut request = ShownRequest { session: session.clone(), request_id, params: params.parse()? };
        if !request.is_choice() {
            request.params["toolCall"] = screen.whole_tool_call(&request.params["toolCall"]);
        }
        Ok(request)
    }

    fn fields(&self) -> Object {
        Json::of(&self.params).fields()
    }

    pub fn title(&self) -> String {
        safe_line(request_title(&self.fields()).as_deref().unwrap_or("a tool call"))
    }

    /// Whether its options are the answers to a question, so that none of them simply allows.
    pub fn is_choice(&self) -> bool {
        self.params["_meta"]["acpd"]["question"] == true
    }

    pub fn options(&self) -> &[Value] {
        items(&self.params["options"])
    }

    /// The id of the first option of a kind such as `allow_once`.
    pub fn option(&self, kind: &str) -> Option<&str> {
        self.options().iter().find(|option| option["kind"] == kind)?["optionId"].as_str()
    }

    /// With no option, the vote aborts the request.
    pub fn vote(&self, option: Option<&str>) -> Vote {
        let outcome =
            option.map_or(PermissionOutcome::Cancelled, |id| PermissionOutcome::Selected { option_id: id.into() });
        self.answer(Object::default().with("outcome", outcome))
    }

    pub fn answer(&self, answer: Object) -> Vote {
        Vote { session_id: self.session.clone(), request_id: self.request_id.clone(), answer }
    }

    pub fn show(&self, screen: &mut Screen) -> io::Result<()> {
        screen.end_line()?;
        let lead = if self.is_choice() { "The agent asks" } else { "The agent asks permission" };
        screen.say(YELLOW.bold(), &format!("{lead}: {}", self.title()))?;
        self.show_details(screen)
    }

    /// Shows all that would be allowed.
    pub fn show_details(&self, screen: &mut Screen) -> io::Result<()> {
        let lines = lines_of(&self.params, &self.title());
        lines.iter().try_for_each(|(style, line)| screen.say(*style, &format!("  {line}")))?;
        match lines.len() {
            count if count > LINES_IN_VIEW => screen.say(YELLOW, &format!("The request has {count} lines, all above.")),
            _ => Ok(()),
        }
    }

    fn cue(&self, screen: &mut Screen) -> io::Result<()> {
        for (place, option) in self.options().iter().enumerate() {
            screen.say(Style::new(), &format!("  {}) {}", place + 1, safe_line(str_of(&option["name"]))))?;
        }
        screen.cue(if self.is_choice() { "Answer with a number: " } else { "Answer with a number, y or n: " })
    }

    /// The option that a typed line means. A "no" that the agent has no option for aborts the request.
    fn meant_by(&self, line: &str) -> Option<Option<&str>> {
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" | "n" | "no" if self.is_choice() => None,
            "y" | "yes" => self.option("allow_once").map(Some),
            "n" | "no" => Some(self.option("reject_once")),
            number => self.options().get(number.parse::<usize>().ok()?.checked_sub(1)?)?["optionId"].as_str().map(Some),
        }
    }
}

/// Whether a line has the form of an answer to a question.
pub fn is_answer(line: &str) -> bool {
    matches!(line.trim().to_lowercase().as_str(), "y" | "yes" | "n" | "no") || line.trim().parse::<u8>().is_ok()
}

/// The open requests that are for this person to answer. The first is on the screen.
#[derive(Default)]
pub struct RequestQueue(VecDeque<ShownRequest>);

impl RequestQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, question: ShownRequest, screen: &mut Screen) -> io::Result<()> {
        self.0.push_back(question);
        if self.0.len() == 1 { self.show_first(screen) } else { Ok(()) }
    }

    fn show_first(&self, screen: &mut Screen) -> io::Result<()> {
        self.0.front().map_or(Ok(()), |question| question.show(screen).and_then(|()| question.cue(screen)))
    }

    /// Takes a line as the answer to the question on the screen.
    pub async fn answer(&mut self, line: &str, client: &mut Client, screen: &mut Screen) -> anyhow::Result<()> {
        let Some(question) = self.0.front() else { return Ok(()) };
        let Some(option) = question.meant_by(line) else {
            screen.say(YELLOW, "That is not an answer, and was not sent.")?;
            return Ok(question.cue(screen)?);
        };
        client.request_typed(&question.vote(option)).await?;
        self.0.pop_front();
        Ok(self.show_first(screen)?)
    }

    /// Drops a request that has been settled, and says so if it is on the screen.
    pub fn settled(&mut self, decision: &Decision, screen: &mut Screen) -> io::Result<()> {
        let Some(at) = self.0.iter().position(|question| question.request_id == decision.request_id) else {
            return Ok(());
        };
        let Some(question) = self.0.remove(at).filter(|_| at == 0) else { return Ok(()) };
        let lead = if decision.option_id().is_some() { "Answered elsewhere:" } else { "The request was" };
        screen.say(DIM, &format!("{lead} {}", decision.describe(&question.fields())))?;
        self.show_first(screen)
    }
}

/// Reports the failure of a request that nothing waits for. A vote that was sent twice finds itself decided.
pub fn report(error: &RpcError, screen: &mut Screen) -> io::Result<()> {
    if error_kind(error).as_deref() == Some("request_already_settled") {
        Ok(())
    } else {
        screen.say(RED, &error.cause())
    }
}
