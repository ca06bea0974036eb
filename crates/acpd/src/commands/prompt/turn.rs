//! Follows one prompt's turn to its end.

use crate::commands::exit::Exit;
use crate::commands::keyboard;
use crate::commands::question::{self, RequestQueue, ShownRequest};
use crate::commands::screen::Screen;
use crate::commands::time::{clock, describe_limit};
use crate::commands::update::UpdateParams;
use crate::text::{DIM, YELLOW, note, print, safe_json};
use acpd_client::{Client, Error, Incoming};
use acpd_wire::event::{Authorship, OwnEvent, PermissionResolved, QuestionResolved, kind};
use acpd_wire::extension::{Notification, Notify};
use acpd_wire::meta::{self, Delivery, PromptMeta};
use acpd_wire::{Json, Message, Object, PromptId, RpcResult, SessionId, UsageLimit, method};
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;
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
    pub session: SessionId,
    pub params: Object,
    /// The idempotency key in the params.
    pub key: String,
}

struct Turn {
    client: Client,
    session: SessionId,
    key: String,
    json: bool,
    on_permission: OnPermission,
    /// The turn that is running is this prompt's. In a shared session others come before and after it.
    is_running: bool,
    delivery: Delivery,
    /// Its id, if it has had to wait.
    queued_as: Option<PromptId>,
    /// The usage limit that its turn has met.
    limit: Option<UsageLimit>,
    screen: Screen,
    questions: RequestQueue,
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
        session: ready.session.clone(),
        key: ready.key,
        json,
        on_permission,
        is_running: false,
        delivery: meta::read(&ready.params).and_then(|wishes: PromptMeta| wishes.delivery).unwrap_or_default(),
        queued_as: None,
        limit: None,
        screen: Screen::for_reply().of(&ready.session),
        questions: RequestQueue::default(),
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
    fn emit(&self, kind: &str, data: &impl Serialize) -> io::Result<()> {
        if self.json { print(safe_json(&Object::default().with("kind", kind).with("data", data))) } else { Ok(()) }
    }

    fn end(&mut self, outcome: RpcResult) -> anyhow::Result<Exit> {
        self.screen.end_line()?;
        let result: Value = outcome.as_ref().map_or_else(|error| Ok(json!({"error": error})), Json::parse)?;
        self.emit("end", &result)?;
        if let (Err(error), Some(limit)) = (&outcome, self.limit) {
            self.screen.limit(&error.cause(), limit)?;
            return Ok(Exit::AgentError);
        }
        Ok(Exit::of_stop_reason(&meta::stop_reason(&outcome.map_err(Error::Rpc)?.fields())))
    }

    async fn take(&mut self, next: Incoming) -> anyhow::Result<()> {
        match next {
            Incoming::Offline(cause) => self.screen.say(YELLOW, &format!("reconnecting: {cause}"))?,
            Incoming::Online => self.screen.say(DIM, "connected again")?,
            Incoming::Message(Message::Response { outcome: Err(error), .. }) => {
                question::report(&error, &mut self.screen)?
            }
            Incoming::Message(Message::Request { method, params, .. }) if method == method::REQUEST_PERMISSION => {
                self.asked(&params).await?;
            }
            Incoming::Message(Message::Notification { method, params }) if method == method::UPDATE => {
                self.updated(&params.parse().unwrap_or_default())?
            }
            Incoming::Message(message) => {
                Notify::from_message(&message).map_or(Ok(()), |event| self.happened(&event))?
            }
        }
        Ok(())
    }

    fn is_own(&self, author: &Authorship) -> bool {
        author.idempotency_key.as_ref() == Some(&self.key)
    }

    fn updated(&mut self, params: &UpdateParams) -> io::Result<()> {
        let author = params.author();
        // Someone else's echo in the middle of this turn is a steer, and the turn goes on.
        self.is_running |= author.as_ref().is_some_and(|author| self.is_own(author));
        match (self.is_running, self.json) {
            (false, _) => Ok(()),
            (true, true) => self.emit(kind::UPDATE, &params.update),
            (true, false) => self.screen.update(&params.update, author.as_ref()),
        }
    }

    fn happened(&mut self, event: &Notify) -> io::Result<()> {
        match OwnEvent::parse(&event.kind, event.data.text()) {
            Some(OwnEvent::PromptQueued(queued)) if self.is_own(&queued.meta.acpd) => {
                let awaited = match (queued.not_before, self.delivery) {
                    (Some(time), _) => format!("until {}", clock(time)),
                    (_, Delivery::Queue) => "for the turns before this one".into(),
                    (_, Delivery::Steer) => "for the agent to take it".into(),
                    (_, Delivery::Interrupt) => "for the running turn to stop".into(),
                };
                self.queued_as = Some(queued.prompt_id);
                self.screen.say(DIM, &format!("waiting {awaited}"))?
            }
            // The limit that an earlier turn meets may hold this prompt.
            Some(OwnEvent::TurnError(end)) if !self.is_running && self.queued_as.is_some() && !end.steered => {
                return end.usage_limit.map_or(Ok(()), |limit| self.screen.say(YELLOW, &describe_limit(limit)));
            }
            Some(OwnEvent::Warning(_)) if self.queued_as.is_some() && self.queued_as == event.prompt_id => {}
            _ if !self.is_running => return Ok(()),
            Some(OwnEvent::TurnError(end)) => self.limit = end.usage_limit.or(self.limit),
            // That someone else's steer has to wait is nothing to this turn.
            Some(OwnEvent::Warning(warning)) if warning.code == "steer_queued" => {
                return self.emit(&event.kind, &event.data);
            }
            Some(
                OwnEvent::PermissionResolved(PermissionResolved(decision))
                | OwnEvent::QuestionResolved(QuestionResolved(decision)),
            ) => self.questions.settled(&decision, &mut self.screen)?,
            _ => {}
        }
        self.emit(&event.kind, &event.data).and_then(|()| self.screen.event(&event.kind, &event.data))
    }

    /// What was asked in someone else's turn is not for this command's flags to decide.
    async fn asked(&mut self, params: &Json) -> anyhow::Result<()> {
        let question = ShownRequest::asked(&self.session, params, &self.screen)?;
        if !self.is_running {
            return Ok(self.leave_to_others(&question)?);
        }
        self.emit(kind::PERMISSION_REQUEST, params)?;
        // Allowing everything does not say which answer is meant.
        let wish = match self.on_permission {
            OnPermission::Allow if question.is_choice() => OnPermission::Ask,
            wish => wish,
        };
        if wish == OnPermission::Ask && self.listen() {
            return Ok(self.questions.add(question, &mut self.screen)?);
        }
        let (verb, option) = match wish {
            OnPermission::Allow if let Some(option) = question.option("allow_once") => ("allowed", Some(option)),
            OnPermission::Deny => ("denied", question.option("reject_once")),
            _ => return Ok(self.leave_to_others(&question)?),
        };
        self.client.request_typed(&question.vote(option)).await?;
        Ok(self.screen.say(DIM, &format!("{verb}: {}", question.title()))?)
    }

    fn leave_to_others(&mut self, question: &ShownRequest) -> io::Result<()> {
        question.show(&mut self.screen)?;
        let id = &self.session;
        let verb = if question.is_choice() || !question.qwens_questions().is_empty() { "attach" } else { "approve" };
        self.screen.say(YELLOW, &format!("Waiting for someone to answer: `acpd {verb} {id}` or `acpd deny {id}`"))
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
        if let Some(vote) = self.questions.answer(&line, &mut self.screen)? {
            self.client.request_typed(&vote).await?;
        }
        Ok(())
    }
}
