//! `acpd attach`.

use super::keyboard::{self, TERMINAL_LINE_BYTES};
use super::question::{self, RequestQueue, ShownRequest};
use super::remote::{self, SessionRef};
use super::screen::Screen;
use super::update::UpdateParams;
use crate::locate::Target;
use crate::text::{DIM, YELLOW};
use acpd_client::{Client, Incoming};
use acpd_wire::event::{Authorship, OwnEvent, PermissionResolved, QuestionResolved, TurnComplete, TurnError, kind};
use acpd_wire::extension::{CancelPrompt, GetHistory, HistoryPage, ListSessions, Notification, Notify};
use acpd_wire::meta::{self, ResumeMeta};
use acpd_wire::{Message, PromptId, RequestId, SessionId, method};
use anyhow::Context;
use serde_json::json;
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
    session: SessionId,
    screen: Screen,
    questions: RequestQueue,
    /// The prompts that are running or queued, whoever sent them.
    pending: HashSet<PromptId>,
    /// The prompts from here that have not ended.
    own: Vec<SentPrompt>,
    /// A question has gone from the screen since the last line was typed, so the next may be a late answer.
    missed_question: bool,
    /// Whether a person is typing, and the terminal shows it.
    is_interactive: bool,
}

struct SentPrompt {
    request: RequestId,
    key: String,
    /// It is in the log.
    is_admitted: bool,
}

impl Attach {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target).await?;
        let session = match &self.id {
            Some(id) => remote::find_or_import(&mut client, id).await?,
            None => {
                let first = ListSessions { archived: Some(false), limit: Some(1), ..ListSessions::default() };
                let first = remote::list(&mut client, first).await?.into_iter().next();
                first.context("there is no session yet; start one with `acpd prompt`")?.into()
            }
        };
        let last_page = GetHistory { session_id: session.id.clone(), until: None, limit: Some(self.history.into()) };
        let history = client.call_typed(&last_page).await?;
        let mut params = remote::resume_params(&session.id, &session.cwd);
        let cursor =
            ResumeMeta { after_event_id: Some(history.until), epoch: Some(history.epoch.clone()), reopen: None };
        meta::write(&mut params, &cursor);
        client.call(method::RESUME, params).await?;
        let prompts = remote::details(&mut client, &session.id).await?.prompts;

        let mut attached = Attached {
            client,
            session: session.id.clone(),
            screen: Screen::for_transcript(),
            questions: RequestQueue::default(),
            pending: prompts.into_iter().map(|prompt| prompt.prompt_id).collect(),
            own: Vec::new(),
            missed_question: false,
            is_interactive: io::stdin().is_terminal() && io::stdout().is_terminal(),
        };
        attached.begin(&session, &history)?;
        attached.follow().await
    }
}

impl Attached {
    fn begin(&mut self, session: &SessionRef, history: &HistoryPage) -> io::Result<()> {
        let (agent, cwd) = (&session.agent, session.cwd.display());
        self.screen.say(DIM, &format!("session {}: {agent} in {cwd}", self.session))?;
        self.screen.say(DIM, "Type to prompt. /cancel stops the turn; Ctrl-D leaves it running.")?;
        if history.after != 0 {
            self.screen.say(DIM, "… (`acpd export` has the rest)")?;
        }
        for entry in remote::own_entries(history) {
            match entry.kind.as_str() {
                kind::UPDATE => {
                    let author = entry.extra.as_ref().and_then(meta::read);
                    self.screen.update(&entry.data.parse().unwrap_or_default(), author.as_ref())?
                }
                kind::TURN_COMPLETE | kind::TURN_ERROR => self.screen.event(&entry.kind, &entry.data)?,
                _ => {}
            }
        }
        self.invite()
    }

    async fn follow(mut self) -> anyhow::Result<()> {
        let (mut keyboard, mut interrupt) = (keyboard::listen(io::stdin()), signal(SignalKind::interrupt())?);
        let mut is_leaving = false;
        // A prompt that was typed must not be left behind.
        while !is_leaving || self.own.iter().any(|own| !own.is_admitted) {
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
            "/cancel" => {
                let running = CancelPrompt { session_id: self.session.clone(), ..CancelPrompt::default() };
                self.client.request_typed(&running).await?;
            }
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
                let (params, key) = remote::prompt_params(&self.session, json!([{"type": "text", "text": text}]));
                let request = self.client.request(method::PROMPT, params).await?;
                self.own.push(SentPrompt { request, key, is_admitted: false });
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
                let was_admitted = self.own.extract_if(.., |own| own.request == id).any(|own| own.is_admitted);
                if let Some(error) = outcome.err().filter(|_| !was_admitted) {
                    question::report(&error, &mut self.screen).and_then(|()| self.invite())?;
                }
            }
            Incoming::Message(Message::Request { method, params, .. }) if method == method::REQUEST_PERMISSION => {
                let question = ShownRequest::asked(&self.session, &params, &self.screen)?;
                self.questions.add(question, &mut self.screen)?;
            }
            Incoming::Message(Message::Notification { method, params }) if method == method::UPDATE => {
                let params: UpdateParams = params.parse().unwrap_or_default();
                let author = params.author();
                let is_own = author.as_ref().is_some_and(|author| self.admitted(author));
                if !(is_own && self.is_interactive) {
                    self.screen.update(&params.update, author.as_ref())?;
                }
            }
            Incoming::Message(message) => match Notify::from_message(&message) {
                Some(event) if event.kind == kind::CLOSED => return Ok(false),
                Some(event) => self.happened(&event)?,
                None => {}
            },
        }
        Ok(true)
    }

    /// Notes the prompt that `author` describes, and says whether it was typed here.
    fn admitted(&mut self, author: &Authorship) -> bool {
        self.pending.insert(author.prompt_id.clone());
        let own = self.own.iter_mut().find(|own| Some(&own.key) == author.idempotency_key.as_ref());
        own.map(|own| own.is_admitted = true).is_some()
    }

    fn happened(&mut self, event: &Notify) -> io::Result<()> {
        self.screen.event(&event.kind, &event.data)?;
        match OwnEvent::parse(&event.kind, event.data.text()) {
            Some(OwnEvent::PromptQueued(queued)) => {
                self.admitted(&queued.meta.acpd);
                self.screen.say(DIM, &format!("queued: {}", queued.text))
            }
            Some(
                OwnEvent::PermissionResolved(PermissionResolved(decision))
                | OwnEvent::QuestionResolved(QuestionResolved(decision)),
            ) => {
                let was_asking = !self.questions.is_empty();
                self.questions.settled(&decision, &mut self.screen)?;
                self.missed_question |= was_asking && self.questions.is_empty();
                Ok(())
            }
            Some(
                OwnEvent::TurnComplete(TurnComplete { prompt_id, .. })
                | OwnEvent::TurnError(TurnError { prompt_id, .. }),
            ) => {
                self.pending.remove(&prompt_id);
                self.screen.end_line().and_then(|()| self.invite())
            }
            _ => Ok(()),
        }
    }
}
