//! Runs the script for one incoming message. The crate's documentation lists the steps.

use crate::agent::Agent;
use crate::config::merge;
use crate::methods::Outcome;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::sync::{OwnedRwLockWriteGuard, oneshot, watch};

const SEPARATOR: &str = " ;; ";

pub(crate) struct Script {
    pub agent: Arc<Agent>,
    pub request: Value,
    pub session: String,
    replied: bool,
    cancel: watch::Receiver<bool>,
    deaf: bool,
    corked: Option<Vec<u8>>,
    posted: Vec<oneshot::Receiver<Value>>,
    variables: BTreeMap<String, String>,
    busy: Option<OwnedRwLockWriteGuard<()>>,
}

impl Script {
    /// Also gives the switch that cancels it.
    pub fn new(agent: Arc<Agent>, request: Value) -> (Script, watch::Sender<bool>) {
        let (switch, cancel) = watch::channel(false);
        let mut script = Script {
            agent,
            session: request["params"]["sessionId"].as_str().unwrap_or_default().to_owned(),
            replied: request.get("id").is_none(),
            request,
            cancel,
            deaf: false,
            corked: None,
            posted: Vec::new(),
            variables: BTreeMap::new(),
            busy: None,
        };
        if matches!(script.method(), "session/new" | "session/fork") {
            script.session = script.mint_session_id();
        }
        (script, switch)
    }

    pub fn method(&self) -> &str {
        self.request["method"].as_str().unwrap_or_default()
    }

    /// Whether it never waits for anything but its output.
    pub fn is_quick(&self) -> bool {
        self.prompt().is_none_or(|text| text.starts_with("echo") && !text.contains(SEPARATOR))
    }

    pub async fn run(mut self, hook: String) {
        drop(self.agent.attention.read().await);
        self.steps(&hook).await;
        if !self.replied {
            let outcome = match self.prompt().map(str::to_owned) {
                Some(text) => self.turn(&text).await,
                None if self.is_cancelled() => Err((-32800, "Request cancelled".into())),
                None => self.usual().await,
            };
            self.reply(outcome).await;
        }
        if let Some(held) = self.corked.take() {
            self.write(&held).await;
        }
    }

    pub async fn steps(&mut self, script: &str) {
        for step in script.split(SEPARATOR).filter(|step| !step.is_empty()) {
            let (name, rest) = word(step);
            let (times, step) = if name == "repeat" { word(rest) } else { ("1", step) };
            for n in 0..number(times) {
                if name == "repeat" {
                    self.variables.insert("N".into(), n.to_string());
                }
                // A cancel that overtakes the first step must not undo `deaf`.
                if self.is_cancelled() && name != "deaf" {
                    return;
                }
                self.step(&self.fill_in(step)).await;
            }
        }
    }

    pub fn is_cancelled(&self) -> bool {
        !self.deaf && *self.cancel.borrow()
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        match &mut self.corked {
            Some(held) => held.extend_from_slice(bytes),
            None => self.agent.write(bytes).await,
        }
    }

    pub async fn update(&mut self, update: Value) {
        self.send(json!({"method": "session/update", "params": {"sessionId": self.session, "update": update}})).await;
    }

    /// The last text block, since a server may put context of its own first.
    fn prompt(&self) -> Option<&str> {
        let blocks = self.request["params"]["prompt"].as_array().into_iter().flatten();
        (self.method() == "session/prompt").then(|| blocks.rev().find_map(|block| block["text"].as_str()).unwrap_or(""))
    }

    async fn turn(&mut self, text: &str) -> Outcome {
        if self.agent.store.is_some() && !self.agent.sessions.lock().contains_key(&self.session) {
            return Err(self.not_found());
        }
        self.remember(&json!({"user": text}));
        self.agent.in_turn.lock().insert(self.session.clone());
        self.steps(text).await;
        self.agent.in_turn.lock().remove(&self.session);
        Ok(json!({"stopReason": if self.is_cancelled() { "cancelled" } else { "end_turn" }}))
    }

    async fn step(&mut self, step: &str) {
        let agent = self.agent.clone();
        let (name, rest) = word(step);
        let (first, second) = word(rest);
        match name {
            "echo" => {
                self.remember(&json!({"agent": rest}));
                self.say(rest).await;
            }
            "flood" => self.flood(number(first), number(second) as usize).await,
            "big" => self.flood(1, number(first) as usize).await,
            "pace" => self.pace(number(first), number(second)).await,
            "recite" => self.recite(number(first), second).await,
            "mix" => self.mix(number(first), number(second)).await,
            "play" => self.play(number(first), second).await,
            "commands" => self.commands().await,
            "update" => self.update(parse(rest)).await,
            "notify" => self.send(json!({"method": first, "params": parse(second)})).await,
            "raw" => self.write(format!("{rest}\n").as_bytes()).await,
            "hex" => self.write(&from_hex(rest)).await,
            "fill" => self.fill(number(first) as usize).await,
            "cat" => {
                let bytes = std::fs::read(rest).expect("a file");
                let (head, tail) = bytes.split_at(bytes.len().min(200));
                self.write(self.fill_in(&String::from_utf8_lossy(head)).as_bytes()).await;
                self.write(tail).await;
            }
            "stderr" => agent.host.complain(&format!("{rest}\n")),
            "noise" => self.noise(first, second.parse().unwrap_or(1_000_000)).await,
            "cork" => self.corked = Some(Vec::new()),

            "ask" | "read" | "write" | "request" => {
                let answer = self.post(step).await;
                self.echo_answer(answer).await;
            }
            "post" => {
                let answer = self.post(rest).await;
                self.posted.push(answer);
            }
            "collect" => {
                for answer in std::mem::take(&mut self.posted) {
                    self.echo_answer(answer).await;
                }
            }

            "gate" => {
                self.unless_cancelled(agent.store.as_ref().expect("gates need a directory").pass_gate(rest)).await
            }
            "sleep" => self.unless_cancelled(tokio::time::sleep(Duration::from_millis(number(rest)))).await,
            "hang" => self.unless_cancelled(std::future::pending()).await,
            "deaf" => self.deaf = true,
            "busy" => self.busy = Some(agent.attention.clone().write_owned().await),
            "freeze" => agent.frozen.store(true, SeqCst),
            "end" => self.reply(Ok(json!({"stopReason": if rest.is_empty() { "end_turn" } else { rest }}))).await,
            "result" => self.reply(Ok(parse(rest))).await,
            "fail" => self.reply(Err((first.parse().unwrap_or(-32603), second.into()))).await,
            "limit" => {
                let data =
                    json!({"resetsAt": (jiff::Timestamp::now() + Duration::from_millis(number(rest))).to_string()});
                self.replied = true;
                let error = json!({"code": -32003, "message": "You have reached your usage limit", "data": data});
                self.send(json!({"id": self.request["id"], "error": error})).await;
            }
            "usual" => {
                let outcome = self.usual().await;
                self.reply(outcome.map(|result| if rest.is_empty() { result } else { parse(rest) })).await;
            }
            "exit" => agent.host.exit(number(rest) as i32).await,
            "crash" => {
                self.say("crashing").await;
                agent.host.exit(1).await;
            }

            "recall" => {
                let stored = self.stored(&self.session);
                let mut prompts: Vec<_> = stored.iter().filter_map(|entry| entry.get("user")).collect();
                prompts.pop();
                self.say(&json!(prompts).to_string()).await;
            }
            "state" => self.say(&self.state().to_string()).await,
            "pid" => self.say(&agent.host.pid().to_string()).await,
            "env" => self.say(agent.host.env()[rest].as_str().unwrap_or("unset")).await,
            "mode" => {
                let _ = self.set("mode", &json!(rest));
                self.update(json!({"sessionUpdate": "current_mode_update", "currentModeId": rest})).await;
            }
            "forget" => drop(agent.sessions.lock().remove(&self.session)),
            "run" => {
                let output = shell(&format!("exec 2>&1; {rest}")).output().expect("run sh");
                let code = output.status.code().unwrap_or(-1);
                self.say(&format!("exit {code} {}", String::from_utf8_lossy(&output.stdout))).await;
            }
            "spawn" => self.spawn(rest).await,
            "stubborn" => self.spawn(&format!("trap '' TERM HUP INT; exec {rest} sleep 600")).await,
            _ => self.say(&format!("unknown command: {name}")).await,
        }
    }

    fn fill_in(&self, step: &str) -> String {
        if !step.contains('$') {
            return step.to_owned();
        }
        let step = step.replace("$SESSION", &self.session).replace("$ID", &self.request["id"].to_string());
        let step = step.replace("$CWD", self.live().setup["cwd"].as_str().unwrap_or_default());
        // In reverse order, so that a name goes before those that it begins with.
        self.variables.iter().rev().fold(step, |step, (name, value)| step.replace(&format!("${name}"), value))
    }

    async fn send(&mut self, body: Value) {
        self.write(format!("{{\"jsonrpc\":\"2.0\",{}\n", &body.to_string()[1..]).as_bytes()).await;
    }

    pub async fn reply(&mut self, outcome: Outcome) {
        if !std::mem::replace(&mut self.replied, true) {
            let id = &self.request["id"];
            self.send(match outcome {
                Ok(result) => json!({"id": id, "result": result}),
                Err((code, message)) => json!({"id": id, "error": {"code": code, "message": message}}),
            })
            .await;
        }
    }

    async fn post(&mut self, step: &str) -> oneshot::Receiver<Value> {
        let (name, rest) = word(step);
        let (first, second) = word(rest);
        let (id, answer) = self.agent.expect_answer();
        let mut params = json!({"sessionId": self.session});
        let (method, patch) = match name {
            "ask" => {
                params["toolCall"] = json!({"toolCallId": format!("ask-{}", id + 1), "title": "ask", "kind": "other"});
                params["options"] = json!([
                    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
                    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
                ]);
                ("session/request_permission", parse(rest))
            }
            "read" => ("fs/read_text_file", json!({"path": rest})),
            "write" => ("fs/write_text_file", json!({"path": first, "content": second})),
            _ => (first, parse(second)),
        };
        merge(&mut params, &patch);
        self.variables.insert("REQUEST".into(), id.to_string());
        self.send(json!({"id": id, "method": method, "params": params})).await;
        answer
    }

    /// Waits through a cancel, as ACP has the client answer every request.
    async fn echo_answer(&mut self, answer: oneshot::Receiver<Value>) {
        let answer = answer.await.unwrap_or_default();
        let fields = answer["result"].as_object().into_iter().flatten();
        self.variables.extend(fields.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))));
        let kind = if answer.get("error").is_some() { "error" } else { "result" };
        self.say(&format!("{kind} {}", answer[kind])).await;
    }

    async fn unless_cancelled(&mut self, wait: impl Future<Output = ()>) {
        tokio::select! {
            () = wait => {}
            Ok(_) = self.cancel.wait_for(|cancelled| *cancelled), if !self.deaf => {}
        }
    }

    async fn noise(&mut self, only: &str, stderr_bytes: usize) {
        if only != "stderr" {
            self.write(b"this line is not JSON\n").await;
        }
        if only != "stdout" {
            self.agent.host.complain(&("e".repeat(99) + "\n").repeat(stderr_bytes / 100));
        }
        self.say("after noise").await;
    }

    async fn spawn(&mut self, command: &str) {
        let mut child = shell(command).spawn().expect("run sh");
        let pid = child.id();
        std::thread::spawn(move || child.wait());
        self.say(&pid.to_string()).await;
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(Stdio::null());
    command
}

fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn number(text: &str) -> u64 {
    text.trim().parse().unwrap_or(0)
}

/// Nothing is `{}`. Text that is not JSON becomes a string, which shows up in the failing test.
fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| if text.is_empty() { json!({}) } else { json!(text) })
}

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).filter_map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}
