//! An agent's requests, as a person at a terminal sees and answers them.

mod details;
mod form;
mod queue;

pub use queue::RequestQueue;

use super::screen::Screen;
use crate::text::{DIM, RED, YELLOW, items, safe_line};
use acpd_client::error_kind;
use acpd_wire::event::{Decision, PermissionOutcome, kind};
use acpd_wire::extension::{HistoryPage, Vote};
use acpd_wire::{BallotId, Json, Object, OpenRequest, Question, RpcError, SessionId, meta, request_title};
use details::lines_of;
use form::Form;
use serde_json::{Map, Value};
use std::io;

/// The start of longer details may have left a small terminal.
const LINES_IN_VIEW: usize = 18;

pub struct ShownRequest {
    pub session: SessionId,
    pub request_id: BallotId,
    /// It is an elicitation, and no request for permission.
    pub is_form: bool,
    /// The agent's params.
    params: Value,
}

impl ShownRequest {
    pub fn open(session: &SessionId, request: &OpenRequest) -> Self {
        let params = Json::of(&request.params).parse().unwrap_or_default();
        let is_form = request.kind == Question::Elicitation;
        ShownRequest { session: session.clone(), request_id: request.request_id.clone(), is_form, params }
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
        let request = ShownRequest { session: session.clone(), request_id, is_form: false, params: params.parse()? };
        Ok(request.completed_by(screen))
    }

    /// With what the screen has been told of its tool call.
    pub fn completed_by(mut self, screen: &Screen) -> Self {
        if !self.is_choice() && !self.is_form {
            self.params["toolCall"] = screen.whole_tool_call(&self.params["toolCall"]);
        }
        self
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

    /// A rejection that the agent has no option for aborts the request. The agent is then told the `message`.
    pub fn rejection(&self, message: Option<&str>) -> Vote {
        let vote = match self.is_form {
            true => self.answer(Object::default().with("action", "decline")),
            false => self.vote(self.option("reject_once")),
        };
        with_message(vote, message)
    }

    /// Qwen Code asks its questions as a permission request, and takes the answers beside the outcome.
    pub fn qwens_questions(&self) -> &[Value] {
        items(&self.params["toolCall"]["_meta"]["qwenQuestions"])
    }

    /// What there is to fill in, if anything.
    fn form(&self) -> Option<Form> {
        let form = match self.is_form {
            true => Form::of_schema(&self.params["requestedSchema"]),
            false => Form::of_questions(self.qwens_questions()),
        };
        Some(form).filter(|form| !form.is_complete())
    }

    fn submission(&self, content: &Map<String, Value>) -> Vote {
        let accepted = Object::default().with("action", "accept");
        match self.is_form {
            true if self.params["url"].is_string() => self.answer(accepted),
            true => self.answer(accepted.with("content", content)),
            false => self.answer(self.vote(self.option("allow_once")).answer.with("answers", content)),
        }
    }

    fn answer(&self, answer: Object) -> Vote {
        Vote { session_id: self.session.clone(), request_id: self.request_id.clone(), answer }
    }

    pub fn show(&self, screen: &mut Screen) -> io::Result<()> {
        self.show_title(screen).and_then(|()| self.show_details(screen))
    }

    fn show_title(&self, screen: &mut Screen) -> io::Result<()> {
        screen.end_line()?;
        let is_question = self.is_choice() || self.is_form || !self.qwens_questions().is_empty();
        let lead = if is_question { "The agent asks" } else { "The agent asks permission" };
        screen.say(YELLOW.bold(), &format!("{lead}: {}", self.title()))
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
}

pub fn with_message(mut vote: Vote, message: Option<&str>) -> Vote {
    if let Some(message) = message {
        meta::write(&mut vote.answer, &meta::VoteMeta { message: Some(message.into()) });
    }
    vote
}

pub fn message_of(vote: &Vote) -> Option<String> {
    meta::read(&vote.answer).and_then(|meta: meta::VoteMeta| meta.message)
}

pub fn yes_or_no(line: &str) -> Option<bool> {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "n" | "no" => Some(false),
        _ => None,
    }
}

/// Whether a line has the form of an answer to a question.
pub fn is_answer(line: &str) -> bool {
    yes_or_no(line).is_some() || line.trim().parse::<u8>().is_ok()
}

pub fn say_settled(decision: &Decision, params: &Object, screen: &mut Screen) -> io::Result<()> {
    let line = match (&decision.rule, decision.decider()) {
        (Some(_), Some(rule)) => format!("Answered {rule}: {}", decision.choice(params)),
        _ if decision.option_id().is_some() => format!("Answered elsewhere: {}", decision.describe(params)),
        _ => format!("The request was {}", decision.describe(params)),
    };
    screen.say(DIM, &line)
}

/// Reports the failure of a request that nothing waits for. A vote that was sent twice finds itself decided.
pub fn report(error: &RpcError, screen: &mut Screen) -> io::Result<()> {
    if error_kind(error).as_deref() == Some("request_already_settled") {
        Ok(())
    } else {
        screen.say(RED, &error.cause())
    }
}
