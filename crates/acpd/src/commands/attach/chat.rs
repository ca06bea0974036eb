//! Follows a session, and shows what happens in it.

use super::input::Input;
use super::slash;
use super::typed::Awaited;
use crate::commands::editor::Entry;
use crate::commands::question::{self, RequestQueue, ShownRequest};
use crate::commands::screen::Screen;
use crate::commands::settings::Setting;
use crate::commands::time::clock;
use crate::commands::update::UpdateParams;
use crate::commands::{queue, remote};
use crate::text::{DIM, YELLOW};
use acpd_client::{Client, Incoming};
use acpd_wire::event::{
    Authorship, Decision, OwnEvent, PermissionResolved, QuestionResolved, TurnComplete, TurnError, kind,
};
use acpd_wire::extension::{GetSession, HistoryPage, Notification, Notify, SessionDetails};
use acpd_wire::meta::Delivery;
use acpd_wire::{BallotId, Message, Object, PromptId, RequestId, SessionId, meta, method};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal};
use tokio::signal::unix::{SignalKind, signal};

const WHILE_WORKING: &str = "working · Enter queues a prompt · /steer TEXT · /cancel";

pub struct Chat {
    pub client: Client,
    pub session: SessionId,
    pub screen: Screen,
    pub input: Input,
    pub questions: RequestQueue,
    /// The open requests that have been shown, or wait their turn for that.
    pub known_requests: HashSet<BallotId>,
    /// Those that a vote from here is about to settle.
    pub voted: HashSet<BallotId>,
    /// The calls from here that have no response yet. Nothing waits for one, so typing works during an outage.
    pub awaited: Vec<(RequestId, Awaited)>,
    /// The prompts from here that are not in the log yet, by their keys.
    pub unadmitted: HashMap<String, Delivery>,
    /// What the latest rejection from here has the daemon tell the agent, until that is queued.
    pub rejection_message: Option<String>,
    /// A question has gone from the screen since the last line was typed, so the next may be a late answer.
    pub missed_question: bool,
    /// Whether a person is typing, and the terminal shows it.
    pub is_interactive: bool,
    running: HashSet<PromptId>,
    queued: HashSet<PromptId>,
    agents_commands: Vec<(String, String)>,
    settings: Vec<Setting>,
}

impl Chat {
    pub fn begin(client: Client, history: &HistoryPage, details: &SessionDetails) -> io::Result<Self> {
        let prompts = |running| {
            let prompts = details.prompts.iter().filter(|prompt| prompt.running == running);
            prompts.map(|prompt| prompt.prompt_id.clone()).collect()
        };
        let input = Input::open();
        let mut chat = Chat {
            client,
            session: details.session.session_id.clone(),
            screen: Screen::for_transcript().of(&details.session.session_id).above(input.pane().cloned()),
            input,
            questions: RequestQueue::taking_messages(),
            known_requests: HashSet::new(),
            voted: HashSet::new(),
            awaited: Vec::new(),
            unadmitted: HashMap::new(),
            rejection_message: None,
            missed_question: false,
            is_interactive: io::stdin().is_terminal() && io::stdout().is_terminal(),
            running: prompts(true),
            queued: prompts(false),
            agents_commands: Vec::new(),
            settings: Vec::new(),
        };
        let (agent, cwd) = (&details.session.agent, details.session.cwd.display());
        let origin = details.session.forked_from.as_ref().map(|id| format!(", a fork of {id}")).unwrap_or_default();
        chat.screen.say(DIM, &format!("session {}: {agent} in {cwd}{origin}", chat.session))?;
        chat.screen.say(DIM, "Type to prompt. /help lists the commands; Ctrl-D leaves the turn running.")?;
        chat.show_history(history)?;
        if let Some(waiting) = queue::table(details) {
            chat.screen.say(DIM, &waiting)?;
        }
        chat.learn(details)?;
        chat.invite().map(|()| chat)
    }

    fn show_history(&mut self, history: &HistoryPage) -> io::Result<()> {
        if history.after != 0 {
            self.screen.say(DIM, "… (`acpd export` has the rest)")?;
        }
        remote::own_entries(history).try_for_each(|entry| match entry.kind.as_str() {
            kind::UPDATE => {
                let author = entry.extra.as_ref().and_then(meta::read);
                self.show_update(&entry.data.parse().unwrap_or_default(), author.as_ref())
            }
            kind::TURN_COMPLETE | kind::TURN_ERROR | kind::RECAP_SENT => self.screen.event(&entry.kind, &entry.data),
            _ => Ok(()),
        })
    }

    pub async fn follow(mut self) -> anyhow::Result<()> {
        let (mut interrupt, mut termination) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // What was typed must not be left behind.
        while !matches!(self.input, Input::Ended) || self.has_unfinished_lines() {
            tokio::select! {
                next = self.client.next() => if !self.take(next?).await? {
                    self.input = Input::Ended;
                    return Ok(self.screen.say(YELLOW, "The session has been closed.")?);
                },
                line = self.input.next(self.screen.questions_shown) => match line {
                    Some((line, purpose)) => self.typed(&line, purpose).await?,
                    None => self.input = Input::Ended,
                },
                _ = interrupt.recv() => break,
                _ = termination.recv() => break,
            }
            self.invite()?;
        }
        self.input = Input::Ended;
        let is_idle = self.running.is_empty() && self.queued.is_empty();
        self.screen.say(DIM, if is_idle { "Detached." } else { "Detached; the turn goes on." })?;
        if !self.client.close().await {
            self.screen.say(YELLOW, "The daemon does not answer, and may not have had what you typed last.")?;
        }
        Ok(())
    }

    fn has_unfinished_lines(&self) -> bool {
        let is_command =
            |awaited: &Awaited| matches!(awaited, Awaited::Command(..) | Awaited::Done(_) | Awaited::Switch(_));
        !self.unadmitted.is_empty() || self.awaited.iter().any(|(_, awaited)| is_command(awaited))
    }

    /// With the editor there is always a line to type on. Without it, the reply would run into a cue.
    fn invite(&mut self) -> io::Result<()> {
        let is_working = !self.running.is_empty() || !self.unadmitted.is_empty();
        if let Some(pane) = self.input.pane() {
            let is_shown = is_working && self.questions.is_empty();
            pane.status(&if is_shown { self.screen.paint.with(DIM, WHILE_WORKING) } else { String::new() });
        }
        let has_room = match self.input {
            Input::Editor(_) => true,
            Input::Lines(_) => self.is_interactive && !is_working && !self.screen.shows_cue(),
            Input::Ended => false,
        };
        if has_room && self.questions.is_empty() { self.screen.cue("> ", Entry::Prompt) } else { Ok(()) }
    }

    /// Says whether the session is still open.
    async fn take(&mut self, next: Incoming) -> anyhow::Result<bool> {
        match next {
            Incoming::Offline(cause) => self.screen.say(YELLOW, &format!("reconnecting: {cause}"))?,
            Incoming::Online => self.screen.say(DIM, "connected again")?,
            Incoming::Message(Message::Response { id, outcome }) => self.responded(&id, outcome).await?,
            Incoming::Message(Message::Request { method, .. }) => {
                if matches!(method.as_str(), method::REQUEST_PERMISSION | method::ELICIT) {
                    self.look_for_requests().await?;
                }
            }
            Incoming::Message(Message::Notification { method, params }) if method == method::UPDATE => {
                let params: UpdateParams = params.parse().unwrap_or_default();
                let author = params.author();
                let was_just_typed = author.as_ref().is_some_and(|author| {
                    self.queued.remove(&author.prompt_id);
                    self.running.insert(author.prompt_id.clone());
                    self.admit(author).is_some()
                });
                if !(was_just_typed && self.is_interactive) {
                    self.show_update(&params.update, author.as_ref())?;
                }
            }
            Incoming::Message(message) => match Notify::from_message(&message) {
                Some(event) if event.kind == kind::CLOSED => return Ok(false),
                Some(event) if matches!(event.kind.as_str(), kind::PERMISSION_REQUEST | kind::QUESTION) => {
                    self.look_for_requests().await?
                }
                Some(event) => self.happened(&event)?,
                None => {}
            },
        }
        Ok(true)
    }

    fn show_update(&mut self, update: &Value, author: Option<&Authorship>) -> io::Result<()> {
        if update["sessionUpdate"] == "available_commands_update" {
            self.agents_commands = slash::agents_commands(update);
            self.offer_completions();
        }
        self.screen.update(update, author)
    }

    fn offer_completions(&self) {
        if let Some(pane) = self.input.pane() {
            pane.complete_with(slash::completions(&self.agents_commands, &self.settings));
        }
    }

    /// Only the daemon knows whether this person's vote would count, and it says so in the session's details.
    pub async fn look_for_requests(&mut self) -> anyhow::Result<()> {
        let request = self.client.request_typed(&GetSession { session_id: self.session.clone() }).await?;
        self.awaited.push((request, Awaited::Details));
        Ok(())
    }

    /// Shows the requests that are new.
    pub fn learn(&mut self, details: &SessionDetails) -> io::Result<()> {
        self.settings = Setting::all_of(details);
        self.offer_completions();
        for open in &details.requests {
            if !self.known_requests.insert(open.request_id.clone()) {
                continue;
            }
            let request = ShownRequest::open(&self.session, open).completed_by(&self.screen);
            match open.voting.as_ref().filter(|voting| !voting.may_vote) {
                Some(voting) => {
                    request.show(&mut self.screen).and_then(|()| self.screen.say(YELLOW, &voting.who_decides))?
                }
                None => self.questions.add(request, &mut self.screen)?,
            }
        }
        Ok(())
    }

    /// Says how the prompt that `author` describes was sent, if it has just been typed here.
    fn admit(&mut self, author: &Authorship) -> Option<Delivery> {
        self.unadmitted.remove(author.idempotency_key.as_ref()?)
    }

    fn happened(&mut self, event: &Notify) -> io::Result<()> {
        match OwnEvent::parse(&event.kind, event.data.text()) {
            Some(OwnEvent::PromptQueued(queued)) => {
                let start = queued.text.trim_end_matches('…');
                let rejection = self.rejection_message.take_if(|message| message.starts_with(start));
                let delivery = self.admit(&queued.meta.acpd).or(rejection.map(|_| Delivery::Steer)).unwrap_or_default();
                // The details at the start may have been newer than this event.
                match self.running.contains(&queued.prompt_id) || !self.queued.insert(queued.prompt_id) {
                    true => Ok(()),
                    // Its echo shows when the agent has it, and a warning if it has to wait.
                    false if delivery != Delivery::Queue => Ok(()),
                    false => {
                        let when = queued.not_before.map(|time| format!(" for {}", clock(time))).unwrap_or_default();
                        self.screen.say(DIM, &format!("queued{when}: {}", queued.text))
                    }
                }
            }
            Some(
                OwnEvent::PermissionResolved(PermissionResolved(decision))
                | OwnEvent::QuestionResolved(QuestionResolved(decision)),
            ) => self.settled(&decision),
            Some(OwnEvent::TurnComplete(TurnComplete { prompt_id, .. })) if self.queued.remove(&prompt_id) => {
                self.screen.say(DIM, "A queued prompt was removed.")
            }
            Some(
                OwnEvent::TurnComplete(TurnComplete { prompt_id, .. })
                | OwnEvent::TurnError(TurnError { prompt_id, .. }),
            ) => {
                self.running.remove(&prompt_id);
                self.queued.remove(&prompt_id);
                self.screen.end_line().and_then(|()| self.screen.event(&event.kind, &event.data))
            }
            _ => self.screen.event(&event.kind, &event.data),
        }
    }

    fn settled(&mut self, decision: &Decision) -> io::Result<()> {
        let was_shown = self.known_requests.remove(&decision.request_id);
        // Details that are on their way may still have it as open.
        if self.awaited.iter().any(|(_, awaited)| matches!(awaited, Awaited::Details | Awaited::Command(..))) {
            self.known_requests.insert(decision.request_id.clone());
        }
        if self.questions.holds(&decision.request_id) {
            self.questions.settled(decision, &mut self.screen)?;
            self.missed_question |= self.questions.is_empty();
            return Ok(());
        }
        if self.voted.remove(&decision.request_id) {
            return Ok(());
        }
        if let Some(subject) = decision.subject.as_ref().filter(|_| !was_shown) {
            self.screen.say(DIM, &format!("The agent asked: {subject}"))?;
        }
        question::say_settled(decision, &Object::default(), &mut self.screen)
    }
}
