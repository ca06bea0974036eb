//! What a typed line does, and what follows when the daemon responds.

use super::chat::Chat;
use super::input::Input;
use super::slash::{self, Slash};
use crate::commands::editor::Purpose;
use crate::commands::settings::{Setting, Switch};
use crate::commands::{question, queue, remote};
use crate::text::{DIM, RED, YELLOW};
use acpd_wire::extension::{CancelPrompt, EditQueued, GetQueued, GetSession, Method, MoveQueuedFirst};
use acpd_wire::extension::{QueuedText, RemoveQueued, SessionDetails, VoteResult};
use acpd_wire::meta::{self, Delivery, PromptMeta};
use acpd_wire::{BallotId, Json, RequestId, RpcResult, method};
use clap::builder::styling::Style;
use serde_json::json;

/// What a call was made for.
pub enum Awaited {
    /// A prompt, by its key.
    Prompt(String),
    Vote {
        request: BallotId,
        has_message: bool,
    },
    /// The session's details, for its open requests.
    Details,
    /// The details again, to carry out this command with these arguments.
    Command(Slash, String),
    /// A change, and what to say once it is made, unless an event says that.
    Done(String),
    Switch(Switch),
    /// The whole text of the waiting prompt with this id, to be edited.
    Text(String),
    Cancel,
}

impl Chat {
    pub async fn typed(&mut self, line: &str, purpose: Purpose) -> anyhow::Result<()> {
        if self.is_interactive {
            self.screen.typed();
        }
        if purpose == Purpose::LateAnswer {
            return self.object("That request is settled, so your answer was not sent.");
        }
        let is_late = std::mem::take(&mut self.missed_question) && question::is_answer(line);
        let command = slash::parse(line).filter(|_| !self.questions.asks_for_secret());
        match command {
            Some((Slash::Deny, _)) | None if purpose == Purpose::Answer && !self.questions.is_empty() => {
                if let Some(vote) = self.questions.answer(line, &mut self.screen)? {
                    self.voted.insert(vote.request_id.clone());
                    self.rejection_message = question::message_of(&vote);
                    let has_message = self.rejection_message.is_some();
                    self.call(&vote, Awaited::Vote { request: vote.request_id.clone(), has_message }).await?;
                }
                Ok(())
            }
            Some((command, rest)) => self.command(command, rest).await,
            None if line.is_empty() => Ok(()),
            None if is_late => self.object("That request is settled. Type it again to send it as a prompt."),
            None if line.starts_with("//") && slash::parse(&line[1..]).is_some() => self.prompt(&line[1..], None).await,
            None => self.prompt(line, None).await,
        }
    }

    fn object(&mut self, why: &str) -> anyhow::Result<()> {
        Ok(self.screen.say(YELLOW, why)?)
    }

    async fn call<M: Method>(&mut self, params: &M, awaited: Awaited) -> anyhow::Result<()> {
        self.call_by_name(M::NAME, Json::of(params), awaited).await
    }

    async fn call_by_name(&mut self, method: &str, params: Json, awaited: Awaited) -> anyhow::Result<()> {
        let request = self.client.request(method, params).await?;
        self.awaited.push((request, awaited));
        Ok(())
    }

    async fn prompt(&mut self, text: &str, delivery: Option<Delivery>) -> anyhow::Result<()> {
        if self.input.may_have_cut(text) {
            let session = &self.session;
            return self
                .object(&format!("The terminal has cut that line short. Pipe it to `acpd prompt -s {session} -`."));
        }
        let (mut params, key) = remote::prompt_params(&self.session, json!([{"type": "text", "text": text}]));
        meta::write(&mut params, &PromptMeta { delivery, ..PromptMeta::default() });
        self.unadmitted.insert(key.clone(), delivery.unwrap_or_default());
        self.call_by_name(method::PROMPT, params.into(), Awaited::Prompt(key)).await
    }

    async fn command(&mut self, command: Slash, rest: &str) -> anyhow::Result<()> {
        let session_id = self.session.clone();
        match command {
            Slash::Help => Ok(self.screen.say(Style::new(), &slash::help())?),
            Slash::Steer | Slash::Interrupt if rest.is_empty() => self.object("Add what to say to the agent."),
            Slash::Steer => self.prompt(rest, Some(Delivery::Steer)).await,
            Slash::Interrupt => self.prompt(rest, Some(Delivery::Interrupt)).await,
            Slash::Cancel => self.call(&CancelPrompt { session_id, ..CancelPrompt::default() }, Awaited::Cancel).await,
            Slash::Recap => match self.screen.recap.clone() {
                Some(recap) => Ok(self.screen.say(Style::new(), &recap)?),
                None => {
                    self.object("No recap was sent in the history above; `acpd attach --history N` goes further back.")
                }
            },
            Slash::Deny => self.object("No request is waiting for your answer."),
            Slash::Mode | Slash::Model | Slash::Queue => {
                self.call(&GetSession { session_id }, Awaited::Command(command, rest.into())).await
            }
            Slash::Detach => {
                self.input = Input::Ended;
                Ok(())
            }
        }
    }

    pub async fn responded(&mut self, id: &RequestId, outcome: RpcResult) -> anyhow::Result<()> {
        let Some(at) = self.awaited.iter().position(|(request, _)| request == id) else { return Ok(()) };
        match (self.awaited.remove(at).1, outcome) {
            // The end of an admitted prompt has been shown as an event.
            (Awaited::Prompt(key), _) if self.unadmitted.remove(&key).is_none() => {}
            (Awaited::Switch(switch), Err(error)) => self.screen.say(RED, &switch.refusal(&error))?,
            (Awaited::Switch(switch), Ok(_)) => {
                self.screen.say(DIM, &format!("The {} is now {}.", switch.what, switch.value))?;
                switch.caveat().map_or(Ok(()), |caveat| self.object(&caveat))?
            }
            (awaited, Err(error)) => {
                question::report(&error, &mut self.screen)?;
                // The request may still be open, and is then asked anew.
                if let Awaited::Vote { request, has_message } = awaited {
                    if has_message {
                        self.object(
                            "The request did not take your answer. Unless your message shows above, send it again.",
                        )?;
                    }
                    self.voted.remove(&request);
                    self.known_requests.remove(&request);
                    self.look_for_requests().await?;
                }
            }
            // Others will decide it, and that is worth showing.
            (Awaited::Vote { request, .. }, Ok(result))
                if result.parse().is_ok_and(|vote: VoteResult| !vote.decided) =>
            {
                self.voted.remove(&request);
            }
            (Awaited::Details, Ok(details)) => self.learn(&details.parse()?)?,
            (Awaited::Command(command, rest), Ok(details)) => {
                let details = details.parse()?;
                self.learn(&details)?;
                match command {
                    Slash::Mode => self.choose("mode", &rest, &details).await?,
                    Slash::Model => self.choose("model", &rest, &details).await?,
                    _ => self.queue(&rest, &details).await?,
                }
            }
            (Awaited::Text(id), Ok(queued)) => {
                let line = format!("/queue edit {id} {}", queued.parse::<QueuedText>()?.text);
                self.input.pane().iter().for_each(|pane| pane.refill(&line));
            }
            (Awaited::Done(report), Ok(_)) if !report.is_empty() => self.screen.say(DIM, &report)?,
            (Awaited::Cancel, Ok(result)) if result.fields().get("cancelled") == Some(false) => {
                self.screen.say(DIM, "No turn is running.")?
            }
            (Awaited::Prompt(_) | Awaited::Vote { .. } | Awaited::Done(_) | Awaited::Cancel, Ok(_)) => {}
        }
        Ok(())
    }

    async fn choose(&mut self, what: &'static str, wish: &str, details: &SessionDetails) -> anyhow::Result<()> {
        if !wish.is_empty() {
            let switch = Switch::to(what, wish, details);
            let (method, params) = switch.request(&self.session);
            return self.call_by_name(method, params.into(), Awaited::Switch(switch)).await;
        }
        match Setting::all_of(details).into_iter().find(|setting| setting.what == what) {
            None => self.object(&format!("This agent has no {what}s.")),
            Some(setting) => Ok(self.screen.say(Style::new(), &setting.listing())?),
        }
    }

    async fn queue(&mut self, rest: &str, details: &SessionDetails) -> anyhow::Result<()> {
        let (action, rest) = slash::first_word(rest);
        let ((id, text), session_id) = (slash::first_word(rest), self.session.clone());
        let done = |report: &str| Awaited::Done(report.into());
        match (action, queue::find(details, id)) {
            ("", _) => Ok(self.screen.say(Style::new(), queue::table(details).as_deref().unwrap_or(queue::EMPTY))?),
            ("remove" | "first" | "edit", Err(cause)) if !id.is_empty() => self.object(&cause.to_string()),
            ("remove", Ok(prompt_id)) => self.call(&RemoveQueued { session_id, prompt_id }, done("")).await,
            ("first", Ok(prompt_id)) => {
                self.call(&MoveQueuedFirst { session_id, prompt_id }, done("It runs next.")).await
            }
            ("edit", Ok(prompt_id)) if !text.is_empty() => {
                self.call(&EditQueued { session_id, prompt_id, text: text.into() }, done("It is changed.")).await
            }
            ("edit", Ok(prompt_id)) if self.input.pane().is_some() => {
                self.call(&GetQueued { session_id, prompt_id }, Awaited::Text(id.into())).await
            }
            _ => self.object("Write /queue, /queue remove ID, /queue first ID or /queue edit ID TEXT."),
        }
    }
}
