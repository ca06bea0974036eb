//! Follows one prompt's turn to its end.

use crate::commands::exit::Exit;
use crate::commands::keyboard;
use crate::commands::question::{self, Question, Questions, VOTE};
use crate::commands::screen::Screen;
use crate::text::{DIM, YELLOW, note, print, safe_json, str_of};
use acpd_client::{Client, Error, Incoming};
use acpd_wire::{Json, Message, method};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, IsTerminal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OnPermission {
    /// Ask on the terminal; with no terminal, wait
    Ask,
    /// Allow each request, once
    Allow,
    /// Reject each request
    Deny,
    /// Wait for someone else to answer
    Wait,
}

/// A session that this client has open, and the params of the prompt for it.
pub struct Ready {
    pub client: Client,
    pub session: String,
    pub params: Value,
}

struct Turn {
    client: Client,
    session: String,
    key: Value,
    json: bool,
    on_permission: OnPermission,
    /// The turn that is running is this prompt's. In a shared session others come before and after it.
    is_running: bool,
    screen: Screen,
    questions: Questions,
    keyboard: Option<mpsc::Receiver<String>>,
}

pub async fn follow(
    ready: Ready,
    json: bool,
    on_permission: OnPermission,
    mut deadline: impl Future<Output = ()> + Unpin,
) -> anyhow::Result<Exit> {
    let mut turn = Turn {
        client: ready.client,
        session: ready.session,
        key: ready.params["_meta"]["acpd"]["idempotencyKey"].clone(),
        json,
        on_permission,
        is_running: false,
        screen: Screen::for_reply(),
        questions: Questions::default(),
        keyboard: None,
    };
    turn.screen.say(DIM, &format!("session {}", turn.session))?;
    turn.emit("session", &json!({"sessionId": turn.session}))?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let prompt = turn.client.request(method::PROMPT, ready.params).await?;
    let (exit, why) = loop {
        tokio::select! {
            next = turn.client.next() => match next? {
                Incoming::Message(Message::Response { id, outcome }) if id == prompt => return turn.end(outcome),
                next => turn.take(next).await?,
            },
            line = async { turn.keyboard.as_mut()?.recv().await }, if turn.keyboard.is_some() => turn.typed(line).await?,
            _ = interrupt.recv() => break (Exit::Cancelled, "interrupted"),
            () = &mut deadline => break (Exit::Timeout, "the time ran out"),
        }
    };
    turn.client.send(Message::notification(method::CANCEL_REQUEST, json!({"requestId": prompt}))).await?;
    turn.screen.end_line()?;
    note(format_args!("acpd: {why}; cancelling the turn"));
    turn.emit("end", &json!({"stopReason": "cancelled"}))?;
    tokio::select! {
        is_delivered = turn.client.close() => if !is_delivered {
            note(format_args!("acpd: the daemon does not answer, so the turn may go on: `acpd cancel {}`", turn.session));
        },
        _ = interrupt.recv() => {}
    }
    Ok(exit)
}

impl Turn {
    fn emit(&self, kind: &str, data: &Value) -> io::Result<()> {
        if self.json { print(safe_json(&json!({"kind": kind, "data": data}))) } else { Ok(()) }
    }

    fn end(&mut self, outcome: Result<Json, acpd_wire::RpcError>) -> anyhow::Result<Exit> {
        self.screen.end_line()?;
        let result = outcome.as_ref().map_or_else(|error| Ok(json!({"error": error})), Json::parse)?;
        self.emit("end", &result)?;
        outcome.map_err(Error::Rpc)?;
        Ok(Exit::of_stop_reason(str_of(&result["stopReason"])))
    }

    async fn take(&mut self, next: Incoming) -> anyhow::Result<()> {
        match next {
            Incoming::Offline(cause) => self.screen.say(YELLOW, &format!("reconnecting: {cause}"))?,
            Incoming::Online => self.screen.say(DIM, "connected again")?,
            Incoming::Message(Message::Response { outcome: Err(error), .. }) => {
                question::report(&error, &mut self.screen)?
            }
            Incoming::Message(Message::Request { method, params, .. }) if method == method::REQUEST_PERMISSION => {
                self.asked(params.parse()?).await?;
            }
            Incoming::Message(Message::Notification { method, params }) => {
                let params: Value = params.parse().unwrap_or_default();
                match method.as_str() {
                    method::UPDATE => self.updated(&params)?,
                    method::NOTIFY => self.happened(str_of(&params["kind"]), &params["data"])?,
                    _ => {}
                }
            }
            Incoming::Message(_) => {}
        }
        Ok(())
    }

    fn updated(&mut self, params: &Value) -> io::Result<()> {
        let author = &params["_meta"]["acpd"];
        if author["promptId"].is_string() {
            self.is_running = author["idempotencyKey"] == self.key;
        }
        match (self.is_running, self.json) {
            (false, _) => Ok(()),
            (true, true) => self.emit("session_update", &params["update"]),
            (true, false) => self.screen.update(&params["update"], author),
        }
    }

    fn happened(&mut self, kind: &str, data: &Value) -> io::Result<()> {
        if kind == "pending_prompt_added" && data["_meta"]["acpd"]["idempotencyKey"] == self.key {
            self.screen.say(DIM, "waiting for the turns before this one")?;
        } else if !self.is_running {
            return Ok(());
        }
        if kind == "permission_resolved" {
            self.questions.settled(data, &mut self.screen)?;
        }
        self.emit(kind, data).and_then(|()| self.screen.event(kind, data))
    }

    /// What was asked in someone else's turn is not for this command's flags to decide.
    async fn asked(&mut self, params: Value) -> anyhow::Result<()> {
        let question = Question::asked(&self.session, params.clone(), &self.screen);
        if !self.is_running {
            return Ok(self.leave_to_others(&question)?);
        }
        self.emit("permission_request", &params)?;
        if self.on_permission == OnPermission::Ask && self.listen() {
            return Ok(self.questions.add(question, &mut self.screen)?);
        }
        let (verb, option) = match self.on_permission {
            OnPermission::Allow if let Some(option) = question.option("allow_once") => ("allowed", Some(option)),
            OnPermission::Deny => ("denied", question.option("reject_once")),
            _ => return Ok(self.leave_to_others(&question)?),
        };
        self.client.request(VOTE, question.vote(option)).await?;
        Ok(self.screen.say(DIM, &format!("{verb}: {}", question.title()))?)
    }

    fn leave_to_others(&mut self, question: &Question) -> io::Result<()> {
        question.show(&mut self.screen)?;
        let id = &self.session;
        self.screen.say(YELLOW, &format!("Waiting for someone to answer: `acpd approve {id}` or `acpd deny {id}`"))
    }

    /// Says whether there is a terminal to ask on; stdin may have held the prompt. What was typed before the first
    /// question does not answer it.
    fn listen(&mut self) -> bool {
        if self.keyboard.is_none()
            && io::stderr().is_terminal()
            && let Ok(terminal) = File::open("/dev/tty")
        {
            let _ = tcflush(&terminal, QueueSelector::IFlush);
            self.keyboard = Some(keyboard::listen(terminal));
        }
        self.keyboard.is_some()
    }

    async fn typed(&mut self, line: Option<String>) -> anyhow::Result<()> {
        let Some(line) = line else {
            self.keyboard = None;
            self.on_permission = OnPermission::Wait;
            return Ok(self.screen.say(YELLOW, "Leaving permission requests to someone else.")?);
        };
        self.screen.typed();
        self.questions.answer(&line, &mut self.client, &mut self.screen).await
    }
}
