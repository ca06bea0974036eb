//! The agent for a first run with nothing installed. It has no model, and touches no file.

use acpd_bridge::agent::presets::AgentSpec;
use acpd_wire::{Json, Message, RequestId, RpcError};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::{Instant, sleep_until};

pub const NAME: &str = "demo";
pub const SUBCOMMAND: &str = "demo-agent";

const WORD_INTERVAL: Duration = Duration::from_millis(15);
/// Of a prompt, this much is said back.
const QUOTED_CHARS: usize = 200;

pub fn spec() -> anyhow::Result<AgentSpec> {
    // The agent is started by a keeper, which is this program too, also once its file is replaced.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    Ok(AgentSpec::new(NAME, vec![program.to_string_lossy().into_owned(), SUBCOMMAND.into()]))
}

pub fn is(agent: &AgentSpec) -> bool {
    agent.command.get(1).is_some_and(|word| word == SUBCOMMAND)
}

struct Turn {
    prompt: RequestId,
    /// What is left to say, last word first.
    words: Vec<String>,
    then: Step,
}

enum Step {
    Ask,
    /// The id of both the tool call and the request.
    Wait(String),
    End,
}

#[derive(Default)]
struct Demo {
    /// By session.
    turns: HashMap<String, Turn>,
}

pub async fn run() -> anyhow::Result<()> {
    let (mut demo, mut lines) = (Demo::default(), BufReader::new(tokio::io::stdin()).lines());
    let mut next_word = Instant::now();
    loop {
        let is_speaking = demo.turns.values().any(|turn| !turn.words.is_empty());
        tokio::select! {
            line = lines.next_line() => match line?.as_deref().map(Message::parse) {
                Some(Ok(message)) => demo.hear(message)?,
                Some(Err(malformed)) => send(malformed.into())?,
                None => return Ok(()),
            },
            () = sleep_until(next_word), if is_speaking => {
                demo.speak()?;
                next_word = Instant::now() + WORD_INTERVAL;
            }
        }
    }
}

impl Demo {
    fn hear(&mut self, message: Message) -> io::Result<()> {
        let value = |json: &Json| json.parse::<Value>().unwrap_or_default();
        let session = |params: &Json| params.fields().string("sessionId").unwrap_or_default();
        match message {
            Message::Request { id, method, params } => match method.as_str() {
                "initialize" => reply(
                    id,
                    json!({
                        "protocolVersion": 1,
                        "agentInfo": {"name": "acpd-demo", "title": "acpd demo agent", "version": env!("CARGO_PKG_VERSION")},
                        "agentCapabilities": {"sessionCapabilities": {"resume": {}}},
                        "authMethods": [],
                    }),
                ),
                "session/new" => reply(id, json!({"sessionId": uuid::Uuid::new_v4()})),
                "session/resume" => reply(id, json!({})),
                "session/prompt" => {
                    self.turns.insert(session(&params), answer(id, &value(&params)["prompt"]));
                    Ok(())
                }
                _ => send(Message::Response { id, outcome: Err(RpcError::method_not_found(&method)) }),
            },
            Message::Notification { method, params } if method == "session/cancel" => {
                let turn = self.turns.remove(&session(&params));
                turn.map_or(Ok(()), |turn| reply(turn.prompt, json!({"stopReason": "cancelled"})))
            }
            Message::Notification { .. } => Ok(()),
            Message::Response { id, outcome } => {
                let allowed = outcome.is_ok_and(|result| value(&result)["outcome"]["optionId"] == "allow");
                self.decided(&id.as_string().unwrap_or_default(), allowed)
            }
        }
    }

    fn decided(&mut self, call: &str, allowed: bool) -> io::Result<()> {
        let waiting = self.turns.iter_mut().find(|(_, turn)| matches!(&turn.then, Step::Wait(id) if id == call));
        let Some((session, turn)) = waiting else { return Ok(()) };
        let (status, text) = match allowed {
            true => ("completed", "You allowed it. A real agent would have written the file; I wrote nothing."),
            false => ("failed", "You did not allow it, so a real agent would leave the file alone."),
        };
        (turn.words, turn.then) = (words(text), Step::End);
        update(session, json!({"sessionUpdate": "tool_call_update", "toolCallId": call, "status": status}))
    }

    /// Each turn says one word, and after its last takes its next step.
    fn speak(&mut self) -> io::Result<()> {
        for (session, turn) in &mut self.turns {
            let Some(text) = turn.words.pop() else { continue };
            update(
                session,
                json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
            )?;
            if turn.words.is_empty() && matches!(turn.then, Step::Ask) {
                turn.then = Step::Wait(ask(session)?);
            }
        }
        let mut ended = self.turns.extract_if(|_, turn| turn.words.is_empty() && matches!(turn.then, Step::End));
        ended.try_for_each(|(_, turn)| reply(turn.prompt, json!({"stopReason": "end_turn"})))
    }
}

fn answer(prompt: RequestId, blocks: &Value) -> Turn {
    let said = String::from_iter(blocks.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str()));
    let is_cue = |word: &str| ["ask", "permission", "write"].iter().any(|cue| word.eq_ignore_ascii_case(cue));
    if said.split(|c: char| !c.is_alphabetic()).any(is_cue) {
        let text = "I am acpd's demo agent. This is how an agent asks before it writes. Any client can answer.\n\n";
        return Turn { prompt, words: words(text), then: Step::Ask };
    }
    let text = format!(
        "I am acpd's built-in demo agent, with no model behind me. You said: {}\n\n\
         Say \"ask\" and I will ask for a permission. For real work, start acpd with a real agent, as in \
         `acpd serve -- qwen --acp`.",
        String::from_iter(said.chars().take(QUOTED_CHARS))
    );
    Turn { prompt, words: words(&text), then: Step::End }
}

fn words(text: &str) -> Vec<String> {
    text.split_inclusive(' ').rev().map(str::to_owned).collect()
}

fn ask(session: &str) -> io::Result<String> {
    let id = uuid::Uuid::new_v4().to_string();
    let call = json!({"toolCallId": id, "title": "Write hello.txt (pretend)", "kind": "edit", "status": "pending"});
    let mut announced = call.clone();
    announced["sessionUpdate"] = json!("tool_call");
    update(session, announced)?;
    let options = json!([
        {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
        {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
    ]);
    let params = json!({"sessionId": session, "toolCall": call, "options": options});
    send(Message::request(id.as_str(), "session/request_permission", params))?;
    Ok(id)
}

fn update(session: &str, update: Value) -> io::Result<()> {
    send(Message::notification("session/update", json!({"sessionId": session, "update": update})))
}

fn reply(id: RequestId, result: Value) -> io::Result<()> {
    send(Message::Response { id, outcome: Ok(result.into()) })
}

fn send(message: Message) -> io::Result<()> {
    writeln!(io::stdout(), "{message}")
}
