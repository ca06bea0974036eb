//! The open requests that are for this person to answer, and what a typed line does to them.

use super::form::Form;
use super::{ShownRequest, is_answer, yes_or_no};
use crate::commands::editor::Entry;
use crate::commands::screen::Screen;
use crate::text::{DIM, YELLOW, safe_line, str_of};
use acpd_wire::BallotId;
use acpd_wire::event::Decision;
use acpd_wire::extension::Vote;
use clap::builder::styling::Style;
use std::collections::VecDeque;
use std::io;

/// The first is on the screen.
#[derive(Default)]
pub struct RequestQueue {
    open: VecDeque<(ShownRequest, Option<Form>)>,
    /// A line that is no answer rejects the request, and goes to the agent.
    takes_messages: bool,
}

impl RequestQueue {
    pub fn taking_messages() -> Self {
        RequestQueue { takes_messages: true, ..RequestQueue::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn holds(&self, id: &BallotId) -> bool {
        self.open.iter().any(|(request, _)| request.request_id == *id)
    }

    pub fn asks_for_secret(&self) -> bool {
        matches!(self.open.front(), Some((_, Some(form))) if form.asks_for_secret())
    }

    pub fn add(&mut self, request: ShownRequest, screen: &mut Screen) -> io::Result<()> {
        let form = request.form();
        self.open.push_back((request, form));
        if self.open.len() == 1 { self.show_first(screen) } else { Ok(()) }
    }

    fn show_first(&self, screen: &mut Screen) -> io::Result<()> {
        let Some((request, form)) = self.open.front() else { return Ok(()) };
        screen.begin_question();
        match form {
            Some(_) if !request.is_form => request.show_title(screen)?,
            _ => request.show(screen)?,
        }
        if form.is_some() {
            screen.say(DIM, "/deny declines to answer.")?;
        }
        self.cue(screen)
    }

    fn cue(&self, screen: &mut Screen) -> io::Result<()> {
        let cue = match self.open.front() {
            None => return Ok(()),
            Some((_, Some(form))) => return form.ask(screen),
            Some((request, None)) if request.is_form => "Answer with y or n: ",
            Some((request, None)) => {
                for (place, option) in request.options().iter().enumerate() {
                    screen.say(Style::new(), &format!("  {}) {}", place + 1, safe_line(str_of(&option["name"]))))?;
                }
                if request.is_choice() { "Answer with a number: " } else { "Answer with a number, y or n: " }
            }
        };
        if self.takes_messages {
            screen.say(DIM, "  Or say what to do instead.")?;
        }
        screen.cue(cue, Entry::Answer)
    }

    /// Takes a line as the answer to what is on the screen. Gives the vote to send, once there is one.
    pub fn answer(&mut self, line: &str, screen: &mut Screen) -> io::Result<Option<Vote>> {
        let Some((request, form)) = self.open.front_mut() else { return Ok(None) };
        let denial = line.strip_prefix("/deny").filter(|rest| rest.is_empty() || rest.starts_with(' ')).map(str::trim);
        let vote = match (denial, form) {
            (Some(message), _) => Ok(Some(request.rejection(Some(message).filter(|message| !message.is_empty())))),
            (None, Some(form)) => {
                form.fill(line).map(|()| form.is_complete().then(|| request.submission(&form.content)))
            }
            (None, None) => match meant_by(request, line) {
                Some(vote) => Ok(Some(vote)),
                // A wrong number is a slip, and no message.
                None if self.takes_messages && !line.trim().is_empty() && !is_answer(line) => {
                    Ok(Some(request.rejection(Some(line))))
                }
                None => Err("That is not an answer, and was not sent.".into()),
            },
        };
        match vote {
            Ok(Some(vote)) => {
                if super::message_of(&vote).is_some() {
                    screen.say(DIM, "You rejected the request. Your message goes to the agent.")?;
                }
                self.open.pop_front();
                self.show_first(screen).map(|()| Some(vote))
            }
            Ok(None) => self.cue(screen).map(|()| None),
            Err(fault) => screen.say(YELLOW, &fault).and_then(|()| self.cue(screen)).map(|()| None),
        }
    }

    /// Drops a request that has been settled, and says so if it is on the screen.
    pub fn settled(&mut self, decision: &Decision, screen: &mut Screen) -> io::Result<()> {
        let Some(at) = self.open.iter().position(|(request, _)| request.request_id == decision.request_id) else {
            return Ok(());
        };
        let Some((request, _)) = self.open.remove(at).filter(|_| at == 0) else { return Ok(()) };
        super::say_settled(decision, &request.fields(), screen)?;
        self.show_first(screen)
    }
}

fn meant_by(request: &ShownRequest, line: &str) -> Option<Vote> {
    match yes_or_no(line) {
        Some(_) if request.is_choice() => None,
        Some(true) if request.is_form => Some(request.submission(&Default::default())),
        Some(true) => request.option("allow_once").map(|option| request.vote(Some(option))),
        Some(false) => Some(request.rejection(None)),
        None => {
            let option = request.options().get(line.trim().parse::<usize>().ok()?.checked_sub(1)?)?;
            Some(request.vote(Some(option["optionId"].as_str()?)))
        }
    }
}
