//! Changes of a session's mode, model and other options. The agent is asked for one at a time.

use super::joining::Awaited;
use super::{Choose, Effect, Machine};
use crate::session::options::{Choice, answer_for_clients};
use crate::{Caller, Error, Limit, Result};
use acpd_wire::event::ModelSwitchFailed;
use acpd_wire::{ClientId, Json, RpcError};

/// This many changes may wait in one session.
const MAX_PENDING_CHOICES: usize = 64;

#[derive(Clone)]
pub(super) struct PendingChoice {
    number: u64,
    choice: Choice,
    pub client: Option<ClientId>,
    pub persisted: bool,
    /// The option's value at the time that the agent was asked.
    earlier: Option<Choice>,
}

impl Machine {
    pub(super) fn choose(&mut self, caller: &Caller, number: u64, Choose { choice, persisted }: Choose) -> Result<()> {
        choice.check()?;
        if self.stops_asking(&choice) {
            self.settings.check_unvoted(caller)?;
        }
        if self.live.choices.len() >= MAX_PENDING_CHOICES {
            return Err(Limit::Choices.reached(MAX_PENDING_CHOICES));
        }
        let client = caller.client.clone();
        self.live.choices.push_back(PendingChoice { number, choice, client, persisted, earlier: None });
        // A full disk should refuse the change before the agent hears of it.
        self.must_write = true;
        self.advance();
        Ok(())
    }

    /// Whether a choice may let the agent act without asking. Of an unknown agent's modes, only the one that the
    /// session began in is trusted; of other options, only those of the model.
    fn stops_asking(&self, choice: &Choice) -> bool {
        let asks = |mode: &String| {
            self.live.hello.known.is_some_and(|known| known.is_asking_mode(mode))
                || self.state.first_mode.as_ref() == Some(mode)
        };
        let options = &self.state.options;
        options.mode_in(choice).map_or_else(|| !options.is_about_the_model(choice), |mode| !asks(&mode))
    }

    /// The caller's choice that the agent has been asked for, and has not answered.
    pub(super) fn choice_in_flight(&self) -> Option<&PendingChoice> {
        let is_asked = matches!(self.live.awaited, Some((_, Awaited::Choice { .. })));
        self.live.choices.front().filter(|_| self.live.joining.is_none() && is_asked)
    }

    pub(super) fn ask_for_next_choice(&mut self) {
        let Some(next) = self.live.choices.front_mut().filter(|_| self.live.awaited.is_none()) else { return };
        next.earlier = self.state.options.in_place_of(&next.choice);
        let choice = next.choice.clone();
        self.ask_for(choice, true);
    }

    pub(super) fn ask_for(&mut self, asked: Choice, has_other_way: bool) {
        let (method, params) = asked.request(&self.state.options);
        let params = params.with("sessionId", self.id_in_agent());
        self.call(Awaited::Choice { asked, has_other_way }, method, params, self.settings.initialize_timeout);
    }

    /// An agent that lacks the method for a choice is asked again through its other one.
    pub(super) fn choice_answered(&mut self, asked: Choice, has_other_way: bool, answer: Result<Json>) {
        if let Err(Error::Agent(RpcError { code: RpcError::METHOD_NOT_FOUND, .. })) = answer
            && let Some(other) = self.state.options.other_way(&asked).filter(|_| has_other_way)
        {
            return self.ask_for(other, false);
        }
        // An agent that has not answered in time may still obey, after the caller was told that it did not.
        if let (Err(Error::AgentTimeout { .. } | Error::Storage(_)), None) = (&answer, &self.live.joining) {
            let earlier = self.live.choices.front().and_then(|pending| pending.earlier.clone());
            let take_back = self.take_back(&asked, earlier);
            self.effects.extend(take_back);
        }
        let made = answer.map(|result| (asked, answer_for_clients(result)));
        if self.live.joining.is_some() {
            return self.configured(made);
        }
        self.finish_choice(made);
        self.advance();
    }

    /// Ends the first of the callers' choices. `made` has the choice as the agent was asked for it, and its result.
    pub(super) fn finish_choice(&mut self, made: Result<(Choice, Json)>) {
        let Some(pending) = self.live.choices.pop_front() else { return };
        let outcome = match made {
            Ok((asked, result)) => {
                self.change_options_for(Some(&pending), None, |options| options.accept(asked, &result));
                Ok(self.with_whole_list(&pending.choice, result))
            }
            Err(error) => {
                let error = self.explain_refusal(&pending.choice, error);
                if let Some(requested_model_id) = self.state.options.model_in(&pending.choice) {
                    let failed = ModelSwitchFailed { requested_model_id, error: error.to_string() };
                    self.emit(pending.client.as_deref(), failed);
                }
                Err(error)
            }
        };
        self.effects.push(Effect::Chosen(pending.number, outcome));
    }

    /// An agent may take modes that it does not list, so the list only explains its refusal.
    fn explain_refusal(&self, choice: &Choice, error: Error) -> Error {
        let (Choice::Mode(mode), Error::Agent(refusal)) = (choice, &error) else { return error };
        match self.state.options.check_mode(mode) {
            Err(unlisted @ Error::ModeNotOffered { .. }) => unlisted,
            Err(no_modes) if refusal.code == RpcError::METHOD_NOT_FOUND => no_modes,
            _ => error,
        }
    }

    /// ACP answers a change of a config option with the whole list, but the agent may have been asked another way.
    fn with_whole_list(&self, choice: &Choice, result: Json) -> Json {
        match (choice, result.fields()) {
            (Choice::Config { .. }, fields) if fields.raw("configOptions").is_none() => {
                fields.with("configOptions", self.state.options.config_options.as_deref().unwrap_or_default()).into()
            }
            _ => result,
        }
    }

    /// Refuses every waiting choice. If the agent has been asked for one, gives the effect that takes it back.
    pub(super) fn refuse_choices(&mut self, why: &Error) -> Option<Effect> {
        let earlier = self.choice_in_flight().map(|pending| pending.earlier.clone());
        let refusals = self.live.choices.drain(..).map(|pending| Effect::Chosen(pending.number, Err(why.clone())));
        self.effects.extend(refusals);
        let (earlier, (ticket, Awaited::Choice { asked, .. })) = (earlier?, self.live.awaited.take()?) else {
            return None;
        };
        let is_the_call =
            |effect: &mut Effect| matches!(effect, Effect::Call { ticket: other, .. } if *other == ticket);
        let was_sent = self.effects.extract_if(.., is_the_call).count() == 0;
        was_sent.then(|| self.take_back(&asked, earlier))?
    }

    /// Gives the effect that asks the agent for the value that an option had before `asked`.
    fn take_back(&mut self, asked: &Choice, earlier: Option<Choice>) -> Option<Effect> {
        // The agent may not take it back, so the session is also opened again, with the options that the log has.
        self.live.setup_is_stale |= self.can_return();
        let (options, earlier) = (&self.state.options, earlier?);
        let is_same_way = std::mem::discriminant(&earlier) == std::mem::discriminant(asked);
        let (method, params) = if is_same_way { earlier } else { options.other_way(&earlier)? }.request(options);
        Some(Effect::Tell { method, params: params.with("sessionId", &self.state.agent_id).into() })
    }
}
