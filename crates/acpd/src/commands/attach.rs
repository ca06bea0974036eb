//! `acpd attach`.

use super::keyboard::{self, TERMINAL_LINE_BYTES};
use super::question::{self, Question, Questions};
use super::remote::{self, id_of};
use super::screen::Screen;
use crate::locate::Target;
use crate::text::{DIM, YELLOW, items, str_of};
use acpd_client::{Client, Incoming};
use acpd_wire::{Message, RequestId, method};
use anyhow::Context;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::io::{self, IsTerminal};
use tokio::signal::unix::{SignalKind, signal};

/// Join a session: see its recent history, follow it live, and take part
///
/// Type a line to send it as a prompt, or to answer the request on the screen. /cancel stops the running turn.
/// Ctrl-D, Ctrl-C or /detach leaves, and the turn goes on.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd attach\n  acpd attach 3f2a --history 200")]
pub struct Attach {
    /// The session; the start of its id is enough [default: the first that `acpd ls` shows]
    id: Option<String>,
    /// How many entries of its history to show
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=5000))]
    history: u16,
    #[command(flatten)]
    target: Target,
}

struct Attached {
    client: Client,
    session: String,
    screen: Screen,
    questions: Questions,
    /// The prompts that are running or queued, whoever sent them.
    pending: HashSet<String>,
    /// The prompts from here that have not ended: each one's request and key, and whether it is in the log.
    own: Vec<(RequestId, Value, bool)>,
    /// A question has gone from the screen since the last line was typed, so the next may be a late answer.
    missed_question: bool,
    /// Whether a person is typing, and the terminal shows it.
    is_interactive: bool,
}

impl Attach {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target).await?;
        let summary = match &self.id {
            Some(id) => remote::find_or_import(&mut client, id).await?,
            None => (remote::list(&mut client, json!({"archived": false, "limit": 1})).await?.into_iter().next())
                .context("there is no session yet; start one with `acpd prompt`")?,
        };
        let session = id_of(&summary).to_owned();
        let history =
            client.call("_acpd/session/history", json!({"sessionId": session, "limit": self.history})).await?;
        let mut setup = remote::setup(&summary);
        setup["_meta"] = json!({"acpd": {"afterEventId": history["until"], "epoch": history["epoch"]}});
        client.call(method::RESUME, setup).await?;
        let prompts = remote::details(&mut client, &session).await?["prompts"].take();

        let mut attached = Attached {
            client,
            session,
            screen: Screen::for_transcript(),
            questions: Questions::default(),
            pending: items(&prompts).iter().map(|prompt| str_of(&prompt["promptId"]).into()).collect(),
            own: Vec::new(),
            missed_question: false,
            is_interactive: io::stdin().is_terminal() && io::stdout().is_terminal(),
        };
        attached.begin(&summary, &history)?;
        attached.follow().await
    }
}

impl Attached {
    fn begin(&mut self, summary: &Value, history: &Value) -> io::Result<()> {
        let (agent, cwd) = (str_of(&summary["agent"]), str_of(&summary["cwd"]));
        self.screen.say(DIM, &format!("session {}: {agent} in {cwd}", self.session))?;
        self.screen.say(DIM, "Type to prompt. /cancel stops the turn; Ctrl-D leaves it running.")?;
        if history["after"] != 0 {
            self.screen.say(DIM, "… (`acpd export` has the rest)")?;
        }
        for entry in remote::own_entries(history) {
            match str_of(&entry["kind"]) {
                "session_update" => self.screen.update(&entry["data"], &entry["extra"]["_meta"]["acpd"])?,
                kind @ ("turn_complete" | "turn_error") => self.screen.event(kind, &entry["data"])?,
                _ => {}
            }
        }
        self.invite()
    }

    async fn follow(mut self) -> anyhow::Result<()> {
        let (mut keyboard, mut interrupt) = (keyboard::listen(io::stdin()), signal(SignalKind::interrupt())?);
        let mut is_leaving = false;
        // A prompt that was typed must not be left behind.
        while !is_leaving || self.own.iter().any(|(_, _, admitted)| !admitted) {
            tokio::select! {
                next = self.client.next() => if !self.take(next?)? {
                    return Ok(self.screen.say(YELLOW, "The session has been closed.")?);
                },
                line = keyboard.recv(), if !is_leaving => match line.filter(|line| line != "/detach") {
                    Some(line) => self.typed(&line).await?,
                    None => is_leaving = true,
                },
                _ = interrupt.recv() => break,
            }
        }
        self.screen.say(DIM, if self.pending.is_empty() { "Detached." } else { "Detached; the turn goes on." })?;
        if !self.client.close().await {
            self.screen.say(YELLOW, "The daemon does not answer, and may not have had what you typed last.")?;
        }
        Ok(())
    }

    fn invite(&mut self) -> io::Result<()> {
        let is_idle = self.pending.is_empty() && self.questions.is_empty();
        if is_idle && self.is_interactive { self.screen.cue("> ") } else { Ok(()) }
    }

    async fn typed(&mut self, line: &str) -> anyhow::Result<()> {
        if self.is_interactive {
            self.screen.typed();
        }
        let is_late = std::mem::take(&mut self.missed_question) && question::is_answer(line);
        match line {
            "/cancel" => _ = self.client.request("_acpd/session/cancel", json!({"sessionId": self.session})).await?,
            _ if !self.questions.is_empty() => {
                return self.questions.answer(line, &mut self.client, &mut self.screen).await;
            }
            "" => {}
            _ if is_late => {
                self.screen.say(YELLOW, "That request is settled. Type it again to send it as a prompt.")?
            }
            _ if self.is_interactive && line.lines().any(|line| line.len() >= TERMINAL_LINE_BYTES) => {
                let advice =
                    format!("The terminal has cut that line short. Pipe it to `acpd prompt -s {} -`.", self.session);
                self.screen.say(YELLOW, &advice)?
            }
            text => {
                let key = json!(uuid::Uuid::new_v4());
                let prompt = json!([{"type": "text", "text": text}]);
                let params =
                    json!({"sessionId": self.session, "prompt": prompt, "_meta": {"acpd": {"idempotencyKey": key}}});
                self.own.push((self.client.request(method::PROMPT, params).await?, key, false));
                return Ok(());
            }
        }
        Ok(self.invite()?)
    }

    /// Says whether the session is still open.
    fn take(&mut self, next: Incoming) -> io::Result<bool> {
        match next {
            Incoming::Offline(cause) => self.screen.say(YELLOW, &format!("reconnecting: {cause}"))?,
            Incoming::Online => self.screen.say(DIM, "connected again").and_then(|()| self.invite())?,
            Incoming::Message(Message::Response { id, outcome }) => {
                // The end of an admitted prompt has been shown as an event.
                let was_admitted = self.own.extract_if(.., |(own, _, _)| *own == id).any(|(_, _, admitted)| admitted);
                if let Some(error) = outcome.err().filter(|_| !was_admitted) {
                    question::report(&error, &mut self.screen).and_then(|()| self.invite())?;
                }
            }
            Incoming::Message(Message::Request { method, params, .. }) if method == method::REQUEST_PERMISSION => {
                let question = Question::asked(&self.session, params.parse()?, &self.screen);
                self.questions.add(question, &mut self.screen)?;
            }
            Incoming::Message(Message::Request { .. }) => {}
            Incoming::Message(Message::Notification { method, params }) => {
                let params: Value = params.parse().unwrap_or_default();
                match (method.as_str(), str_of(&params["kind"])) {
                    (method::UPDATE, _) => {
                        let author = &params["_meta"]["acpd"];
                        if !(self.admitted(author) && self.is_interactive) {
                            self.screen.update(&params["update"], author)?;
                        }
                    }
                    (method::NOTIFY, "session_closed") => return Ok(false),
                    (method::NOTIFY, kind) => self.happened(kind, &params["data"])?,
                    _ => {}
                }
            }
        }
        Ok(true)
    }

    /// Notes the prompt that `author` describes, if any, and says whether it was typed here.
    fn admitted(&mut self, author: &Value) -> bool {
        self.pending.extend(author["promptId"].as_str().map(str::to_owned));
        let own = self.own.iter_mut().find(|(_, key, _)| *key == author["idempotencyKey"]);
        own.map(|(_, _, admitted)| *admitted = true).is_some()
    }

    fn happened(&mut self, kind: &str, data: &Value) -> io::Result<()> {
        self.screen.event(kind, data)?;
        match kind {
            "pending_prompt_added" => {
                self.admitted(&data["_meta"]["acpd"]);
                self.screen.say(DIM, &format!("queued: {}", str_of(&data["text"])))
            }
            "permission_resolved" => {
                let was_asking = !self.questions.is_empty();
                self.questions.settled(data, &mut self.screen)?;
                self.missed_question |= was_asking && self.questions.is_empty();
                Ok(())
            }
            "turn_complete" | "turn_error" => {
                self.pending.remove(str_of(&data["promptId"]));
                self.screen.end_line().and_then(|()| self.invite())
            }
            _ => Ok(()),
        }
    }
}
