//! Shows a session as lines of text: the agent's reply on stdout, and what goes on around it.

use super::editor::{Entry, Pane};
use super::time::{describe_limit, now_ms};
use crate::text::{BOLD, DIM, Paint, RED, YELLOW, clip, items, safe, safe_line, str_of};
use acpd_wire::event::{Authorship, OwnEvent, PermissionResolved, kind};
use acpd_wire::meta::WARNING_MARK;
use acpd_wire::plain::notice_text;
use acpd_wire::{Json, Object, SessionId, UsageLimit, request_title};
use clap::builder::styling::Style;
use serde_json::Value;
use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

const TITLE_COLUMNS: usize = 160;
/// An agent's words about a usage limit are far shorter.
const REPLY_END_BYTES: usize = 2048;

pub struct Screen {
    /// Everything goes to stdout, rather than only the reply.
    is_transcript: bool,
    /// Stdout takes the reply as it is.
    is_verbatim: bool,
    pub paint: Paint,
    output: Output,
    /// What has left a line unfinished.
    open_line: Option<Line>,
    /// The tool calls that are under way, and whether each has been shown. A later update or a permission request
    /// may name one by its id alone.
    tools: HashMap<String, (Value, bool)>,
    /// The id of the agent's last message, if it gives any.
    message: String,
    /// The last warning, which the reply may repeat.
    warning: String,
    /// The text of the last recap that was mentioned.
    pub recap: Option<String>,
    /// The end of the latest reply, which an error may repeat.
    reply_end: String,
    /// The session's id, for the commands that are suggested.
    session: String,
    pub questions_shown: u64,
}

/// Where the text for stdout goes.
enum Output {
    Stdout,
    /// Above the line editor.
    Pane(Pane),
    Kept(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Reply,
    /// A question or an invitation to type.
    Cue,
}

impl Screen {
    pub fn for_reply() -> Self {
        let (is_verbatim, paint) = (!io::stdout().is_terminal(), Paint::of(&io::stderr()));
        Screen {
            is_transcript: false,
            is_verbatim,
            paint,
            output: Output::Stdout,
            open_line: None,
            tools: HashMap::new(),
            message: String::new(),
            warning: String::new(),
            recap: None,
            reply_end: String::new(),
            session: "ID".into(),
            questions_shown: 0,
        }
    }

    pub fn for_transcript() -> Self {
        Screen { is_transcript: true, is_verbatim: false, paint: Paint::of(&io::stdout()), ..Screen::for_reply() }
    }

    pub fn keeping_reply() -> Self {
        Screen { is_verbatim: true, output: Output::Kept(String::new()), ..Screen::for_reply() }
    }

    pub fn kept_reply(self) -> String {
        if let Output::Kept(reply) = self.output { reply } else { String::new() }
    }

    pub fn of(self, session: &SessionId) -> Self {
        Screen { session: safe_line(session), ..self }
    }

    pub fn above(self, editor: Option<Pane>) -> Self {
        Screen { output: editor.map_or(self.output, Output::Pane), ..self }
    }

    pub fn reply(&mut self, content: &Value) -> io::Result<()> {
        if let notice @ Value::Object(_) = &content["_meta"]["acpd"]["notice"] {
            let style = if notice["severity"] == "info" { DIM } else { YELLOW };
            return self.say(style, &notice_text(&Json::of(notice).fields()));
        }
        let Some(text) = content["text"].as_str() else { return self.say(DIM, &describe(content)) };
        if text.is_empty() {
            return Ok(());
        }
        if self.open_line == Some(Line::Cue) {
            self.end_line()?;
        }
        self.reply_end.push_str(text);
        self.reply_end
            .drain(..self.reply_end.floor_char_boundary(self.reply_end.len().saturating_sub(REPLY_END_BYTES)));
        self.open_line = (!text.ends_with('\n')).then_some(Line::Reply);
        if self.is_verbatim { self.write(text) } else { self.write(&safe(text)) }
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        match self.open_line.take() {
            Some(Line::Reply) => self.write("\n"),
            Some(Line::Cue) => self.write_aside("\n"),
            None => Ok(()),
        }
    }

    /// A line of progress. A reply that goes to a file is not broken for it, unless this line goes there too.
    pub fn say(&mut self, style: Style, text: &str) -> io::Result<()> {
        if !self.is_verbatim || self.open_line == Some(Line::Cue) || io::stderr().is_terminal() || self.shares_file() {
            self.end_line()?;
        }
        self.write_aside(&format!("{}\n", self.paint.with(style, safe(text))))
    }

    /// As after `2>&1`.
    fn shares_file(&self) -> bool {
        let [stdout, stderr] = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())]
            .map(|found| found.ok().map(|file| (file.st_dev, file.st_ino)));
        matches!(self.output, Output::Stdout) && stdout.is_some() && stdout == stderr
    }

    /// Tells of a turn that a usage limit has ended with the error `message`, and of the ways to go on.
    pub fn limit(&mut self, message: &str, limit: UsageLimit) -> io::Result<()> {
        self.end_line()?;
        let words = message.trim_start_matches("Internal error").trim_start_matches(':').trim().trim_end_matches('.');
        let is_said = std::mem::take(&mut self.reply_end).contains(words);
        let words = if is_said { String::new() } else { format!("{words}. ") };
        self.say(YELLOW, &(words + &describe_limit(limit)))?;
        let fork = format!("`acpd fork {} --agent NAME` hands the task to another agent.", self.session);
        match limit.resets_at {
            None => self.say(DIM, &fork),
            Some(time) if time <= now_ms() => Ok(()),
            Some(_) => {
                self.say(DIM, &format!("{fork} With `--resume-after-limit`, a session carries on at the reset."))
            }
        }
    }

    /// Comes before a question's text.
    pub fn begin_question(&mut self) {
        self.questions_shown += 1;
        if let Output::Pane(pane) = &self.output {
            pane.begin_question();
        }
    }

    /// Leaves the cursor behind `text`, for the person to type.
    pub fn cue(&mut self, text: &str, entry: Entry) -> io::Result<()> {
        if let Output::Pane(pane) = &self.output {
            pane.cue(&self.paint.with(BOLD, text), entry);
            return Ok(());
        }
        self.end_line()?;
        self.open_line = Some(Line::Cue);
        self.write_aside(&self.paint.with(BOLD, text))
    }

    pub fn shows_cue(&self) -> bool {
        self.open_line == Some(Line::Cue)
    }

    /// The terminal has echoed a newline. The editor keeps track of that by itself.
    pub fn typed(&mut self) {
        if !matches!(self.output, Output::Pane(_)) {
            self.open_line = None;
        }
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        match &mut self.output {
            Output::Stdout => {
                let mut stdout = io::stdout().lock();
                stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
            }
            Output::Pane(pane) => pane.write(text),
            Output::Kept(reply) => {
                reply.push_str(text);
                Ok(())
            }
        }
    }

    fn write_aside(&mut self, text: &str) -> io::Result<()> {
        if self.is_transcript {
            return self.write(text);
        }
        let _ = io::stderr().write_all(text.as_bytes());
        Ok(())
    }

    /// The echo of a prompt has an `author`.
    pub fn update(&mut self, update: &Value, author: Option<&Authorship>) -> io::Result<()> {
        match str_of(&update["sessionUpdate"]) {
            "agent_message_chunk" if update["_meta"]["acpd"]["warning"].is_string() => {
                let text = str_of(&update["content"]["text"]).trim().trim_start_matches(WARNING_MARK);
                if std::mem::take(&mut self.warning) == text { Ok(()) } else { self.say(YELLOW, text) }
            }
            "agent_message_chunk" => {
                // A steered turn may have two messages with nothing between them.
                if let Some(id) = update["messageId"].as_str().filter(|id| self.is_transcript && *id != self.message) {
                    self.message = id.into();
                    self.end_line()?;
                }
                self.reply(&update["content"])
            }
            "user_message_chunk" if self.is_transcript => {
                let content = &update["content"];
                let text = content["text"].as_str().map_or_else(|| describe(content), str::to_owned);
                let name = author.and_then(|author| author.sender.name.as_deref()).unwrap_or_default();
                self.say(BOLD, &format!("{name}> {text}"))
            }
            "tool_call" | "tool_call_update" => self.tool(update),
            "plan" => items(&update["entries"]).iter().try_for_each(|entry| {
                let mark = match str_of(&entry["status"]) {
                    "completed" => 'x',
                    "in_progress" => '>',
                    _ => ' ',
                };
                self.say(DIM, &format!("[{mark}] {}", safe_line(str_of(&entry["content"]))))
            }),
            _ => Ok(()),
        }
    }

    fn tool(&mut self, update: &Value) -> io::Result<()> {
        let (id, call) = (str_of(&update["toolCallId"]), self.whole_tool_call(update));
        let title = clip(&safe_line(call["title"].as_str().unwrap_or("tool call")), TITLE_COLUMNS);
        let earlier = self.tools.remove(id);
        let was_shown = earlier.as_ref().is_some_and(|(_, shown)| *shown);
        // A pending call's first title is often a placeholder.
        let is_renamed = earlier.is_some_and(|(earlier, _)| earlier["title"] != call["title"]);
        let (status, is_named) = (str_of(&call["status"]).to_owned(), call["title"].is_string());
        let shows = is_named && !was_shown && (status != "pending" || is_renamed);
        if !matches!(status.as_str(), "completed" | "failed") {
            self.tools.insert(id.to_owned(), (call, was_shown || shows));
        }
        // The text before a tool call and the text after it are two messages.
        if update["sessionUpdate"] == "tool_call" {
            self.end_line()?;
        }
        match status.as_str() {
            "failed" => self.say(RED, &format!("• {title} (failed)")),
            _ if shows => self.say(DIM, &format!("• {title}")),
            _ => Ok(()),
        }
    }

    /// `part` over what is known of its tool call.
    pub fn whole_tool_call(&self, part: &Value) -> Value {
        let known = self.tools.get(str_of(&part["toolCallId"])).and_then(|(call, _)| call.as_object());
        let fields = known.into_iter().chain(part.as_object()).flatten().filter(|(_, value)| !value.is_null());
        fields.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// An event that ACP has no message for.
    pub fn event(&mut self, kind: &str, data: &Json) -> io::Result<()> {
        let title = || request_title(&data.fields()).unwrap_or_default();
        match kind {
            kind::PERMISSION_REQUEST => self.say(DIM, &format!("The agent asks permission: {}", title())),
            _ => OwnEvent::parse(kind, data.text()).map_or(Ok(()), |event| self.own_event(event)),
        }
    }

    fn own_event(&mut self, event: OwnEvent) -> io::Result<()> {
        match event {
            OwnEvent::Warning(warning) => {
                self.warning.clone_from(&warning.message);
                self.say(YELLOW, &warning.message)
            }
            OwnEvent::VoteRefused(refusal) => self.say(YELLOW, &refusal.message),
            OwnEvent::ResyncRequired(_) => self.say(YELLOW, "The daemon has lost some events; going on from its last."),
            OwnEvent::PermissionResolved(PermissionResolved(decision)) if decision.rule.is_some() => {
                let (decider, choice) = (decision.decider().unwrap_or_default(), decision.choice(&Object::default()));
                self.say(DIM, &format!("Answered {decider}: {choice}"))
            }
            OwnEvent::Standing(count) => {
                let tallies = Json::of(&count.option_tallies);
                self.say(DIM, &format!("Votes so far: {tallies}; {} more must agree.", count.votes_needed))
            }
            // A steer ends with the turn that it joined, which is told once.
            OwnEvent::TurnError(end) if self.is_transcript && !end.steered => match end.usage_limit {
                Some(limit) => self.limit(&end.message, limit),
                None => self.say(RED, &format!("The turn failed: {}", end.message)),
            },
            OwnEvent::ShellCommand(shell) => self.say(DIM, &format!("$ {}", shell.command)),
            OwnEvent::ShellOutput(shell) => shell.output.lines().try_for_each(|line| self.say(DIM, line)),
            OwnEvent::TurnChanges(changes) => self.say(DIM, &changes.to_string()),
            OwnEvent::FilesRestored(restored) => self.say(DIM, &restored.to_string()),
            OwnEvent::RecapSent(recap) => {
                self.recap = Some(recap.text);
                self.say(DIM, "The agent was sent a recap of the history; /recap in `acpd attach` shows it.")
            }
            OwnEvent::TurnComplete(end) if self.is_transcript && !end.steered && end.stop_reason != "end_turn" => {
                self.say(YELLOW, &format!("The turn ended: {}", end.stop_reason))
            }
            _ => Ok(()),
        }
    }
}

/// Stands for content that is not text.
fn describe(content: &Value) -> String {
    let name = [&content["uri"], &content["resource"]["uri"], &content["mimeType"]].into_iter().find_map(Value::as_str);
    format!("[{} {}]", str_of(&content["type"]), name.unwrap_or_default())
}
