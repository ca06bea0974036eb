//! An account's usage limit: holding prompts until it is reset, and carrying on afterwards.

use super::state::{Hold, Prompt, QueueChange, Turn};
use super::turns::cancelled;
use super::{Effect, Machine, NewPrompt};

/// The provider's clock may be a little behind ours.
const RESET_MARGIN_MS: u64 = 5000;
/// After this many prompts in a row that carry on and meet a limit again, a person must look.
const MAX_RESUMPTIONS: u8 = 2;
const CARRY_ON: &str = "The usage limit has been reset. Carry on with what you were asked to do.";

/// What one session has learnt of its agent's account, and the others must know.
#[derive(Clone, Debug)]
pub enum LimitNews {
    Met(Hold),
    /// A turn that began at this time has had an answer from this model.
    Works {
        began: u64,
        model: Option<String>,
    },
}

impl Machine {
    /// Draws the consequences of a turn that the agent has just answered.
    pub(super) fn learn_of_limit(&mut self, turn: &Turn) {
        let (model, now) = (self.state.options.model.clone(), self.now.ms);
        let news = match self.state.last_failure.as_ref().map(|failure| failure.usage_limit) {
            Some(limit) => {
                let Some(reset) = limit.and_then(|limit| limit.resets_at) else { return };
                let hold = Hold { since: now, until: reset.max(now).saturating_add(RESET_MARGIN_MS), model };
                self.plan_to_carry_on(&turn.prompt, &hold);
                LimitNews::Met(hold)
            }
            // These may never have reached the model.
            None if turn.cancelling || self.live.was_blocked || turn.prompt.slash_command().is_some() => return,
            None => {
                self.drop_plan_to_carry_on();
                LimitNews::Works { began: turn.started_ms, model }
            }
        };
        self.apply_news(&news);
        self.effects.push(Effect::Spread(news));
    }

    fn plan_to_carry_on(&mut self, stopped: &Prompt, hold: &Hold) {
        let is_wanted =
            self.settings.resume_after_limit || self.state.resumes_after_limit || self.state.identity.is_unattended;
        let is_planned = self.state.queue.iter().any(|prompt| prompt.resumption.is_some());
        let count = stopped.resumption.unwrap_or(0) + 1;
        if is_wanted && !is_planned && count <= MAX_RESUMPTIONS && !self.has_ended() {
            let prompt = self.new_prompt(NewPrompt::text(CARRY_ON).params, CARRY_ON, stopped.sender.clone());
            self.enqueue(Prompt { waited: true, hold: Some(hold.clone()), resumption: Some(count), ..prompt }, Some(0));
        }
    }

    /// The person has carried on by themselves, here or with another agent.
    pub(super) fn drop_plan_to_carry_on(&mut self) {
        let is_open = !self.has_ended();
        self.remove_queued(|prompt| is_open && prompt.resumption.is_some(), &cancelled());
    }

    pub(super) fn hear_of_limit(&mut self, news: &LimitNews) {
        if !self.has_ended() {
            self.apply_news(news);
            self.advance();
        }
    }

    fn apply_news(&mut self, news: &LimitNews) {
        let (touched, hold) = match news {
            LimitNews::Met(hold) => {
                let is_stopped = |prompt: &Prompt| {
                    let comes_later = prompt.not_before >= Some(hold.until) || prompt.queued_ms > hold.since;
                    // Another model's limit says nothing of when this one's is reset.
                    let stands = |own: &Hold| own == hold || own.model != hold.model && own.until > hold.until;
                    !comes_later && !prompt.is_offered() && !prompt.hold.as_ref().is_some_and(stands)
                };
                (self.queued_where(is_stopped), Some(hold))
            }
            LimitNews::Works { began, model } => {
                let is_lifted = |hold: &Hold| hold.model == *model && hold.since <= *began;
                (self.queued_where(|prompt| prompt.hold.as_ref().is_some_and(is_lifted)), None)
            }
        };
        touched.iter().for_each(|prompt| self.change_waiting(prompt, None, QueueChange::Held(hold.cloned())));
    }

    pub fn has_queue(&self) -> bool {
        !self.state.queue.is_empty()
    }

    pub fn has_held_prompts(&self) -> bool {
        self.state.queue.iter().any(|prompt| prompt.hold.is_some())
    }
}
