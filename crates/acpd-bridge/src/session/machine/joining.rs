//! Brings a session into an agent process, with its context, its mode and its model.
//!
//! The steps are: find a process, route the agent's lines to the session, have the agent open the session, and set
//! its options one by one.

use super::elsewhere::Replay;
use super::state::{Change, Memory};
use super::{Effect, FirstMode, Link, Machine, Origin, Process, Route, Ticket};
use crate::agent::presets::waking::{is_held_elsewhere, is_not_stored, is_sign_in_failure};
use crate::session::options::{Choice, Options};
use crate::session::params::setup_params;
use crate::{Error, Result};
use acpd_wire::{AgentSessionId, Json, Object, RpcError, method};
use std::collections::VecDeque;
use std::time::Duration;

/// A process may be retired, for what it did in another session, while it opens this one. Then another is tried.
const MAX_ATTEMPTS: u8 = 3;
/// A refusal to restore a session may pass, so it is believed only when it has come this many times in a row. The
/// first number is for a session that the agent may never have stored.
const REFUSALS_BELIEVED: (u32, u32) = (2, 3);

#[derive(Clone)]
pub(super) struct Joining {
    origin: Origin,
    attempt: u8,
    channel: String,
    is_editors: bool,
    /// The process knows the session by this id.
    agent_id: AgentSessionId,
    /// These are the options as the agent has them now.
    actual: Options,
    /// The agent is still to be asked for these, or is being asked for the first.
    choices: VecDeque<Choice>,
    has_lost_its_mode: bool,
    /// It is set while a replay is searched.
    pub replay: Option<Replay>,
}

#[derive(Clone)]
pub(super) enum Awaited {
    Process,
    /// The agent's list of sessions.
    Listing,
    /// The answer to new, load or resume.
    Opening,
    Choice {
        asked: Choice,
        has_other_way: bool,
    },
    /// Whether the agent's tools are still starting.
    Tools,
    Attachments,
    Recap,
}

/// Tells a mode that no longer exists from a refusal that may pass.
fn is_gone(mode: &str, refusal: &RpcError, actual: &Options) -> bool {
    refusal.code == RpcError::INVALID_PARAMS || matches!(actual.check_mode(mode), Err(Error::ModeNotOffered { .. }))
}

/// Reads the result of new or fork.
pub fn session_id_in(result: &Json) -> Result<AgentSessionId> {
    let missing = || Error::AgentUnavailable("The agent made a session but gave no sessionId".into());
    result.fields().get("sessionId").ok_or_else(missing)
}

impl Machine {
    /// Whether the session still waits for what it asked under this ticket. Any other answer must be dropped.
    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.live.awaited.as_ref().is_some_and(|(awaited, _)| *awaited == ticket)
    }

    pub(super) fn wait_for(&mut self, awaited: Awaited) -> Ticket {
        self.live.tickets += 1;
        self.live.awaited.insert((Ticket(self.live.tickets), awaited)).0
    }

    pub(super) fn call(&mut self, awaited: Awaited, method: &'static str, params: Object, timeout: Duration) {
        let ticket = self.wait_for(awaited);
        self.effects.push(Effect::Call { ticket, method, params: params.into(), timeout });
    }

    pub(super) fn call_answered(&mut self, answer: Result<Json>) {
        match self.live.awaited.take() {
            Some((_, Awaited::Listing)) => self.open(answer.is_ok_and(|list| self.may_have_gone_on(&list))),
            Some((_, Awaited::Opening)) => self.opened(answer),
            Some((_, Awaited::Choice { asked, has_other_way })) => self.choice_answered(asked, has_other_way, answer),
            Some((_, Awaited::Tools)) => self.tools_status_came(answer),
            Some((_, Awaited::Attachments)) => self.attachments_read(answer),
            Some((_, Awaited::Recap)) => self.recap_made(answer),
            other => self.live.awaited = other,
        }
    }

    pub(super) fn id_in_agent(&self) -> &AgentSessionId {
        self.live.joining.as_ref().map_or(&self.state.agent_id, |joining| &joining.agent_id)
    }

    pub(super) fn wake(&mut self) -> Result<()> {
        self.check_open()?;
        match (self.live.shutting_down, self.live.link) {
            (true, _) => return Err(Error::ShuttingDown),
            (_, Link::Awake) => self.effects.push(Effect::Woke(Ok(()))),
            _ => self.live.wake_wanted = true,
        }
        self.advance();
        Ok(())
    }

    pub(super) fn refuse_wake(&mut self, why: &Error) {
        self.live.wake_wanted = false;
        self.effects.push(Effect::Woke(Err(why.clone())));
    }

    fn begin_joining(&mut self, origin: Origin, attempt: u8) {
        let (agent_id, actual) = (self.state.agent_id.clone(), Options::default());
        let (channel, choices) = (String::new(), VecDeque::new());
        self.live.joining = Some(Joining {
            origin,
            attempt,
            channel,
            is_editors: false,
            agent_id,
            actual,
            choices,
            has_lost_its_mode: false,
            replay: None,
        });
    }

    pub(super) fn find_process(&mut self, origin: Origin, attempt: u8) {
        self.begin_joining(origin, attempt);
        let ticket = self.wait_for(Awaited::Process);
        self.effects.push(Effect::FindProcess(ticket));
    }

    pub(super) fn join(&mut self, process: Process, origin: Origin) {
        self.begin_joining(origin, 1);
        self.process_found(if self.live.shutting_down { Err(Error::ShuttingDown) } else { Ok(process) });
    }

    pub(super) fn process_found(&mut self, found: Result<Process>) {
        self.live.awaited = None;
        let Some(joining) = &mut self.live.joining else { return };
        match found {
            Ok(Process { channel, is_editors, hello }) => {
                (joining.channel, joining.is_editors, self.live.hello) = (channel, is_editors, hello)
            }
            Err(error) => return self.joining_failed(error),
        }
        let can_be_restored = self.state.memory != Memory::Blank && self.live.hello.can_restore();
        if matches!(joining.origin, Origin::Restored) && !can_be_restored {
            joining.origin = Origin::Afresh;
        }
        if let Origin::Afresh = joining.origin {
            let params = setup_params(&self.state.setup, &self.state.identity.cwd);
            return self.call(Awaited::Opening, method::NEW, params, self.settings.initialize_timeout);
        }
        self.effects.push(Effect::Route(joining.agent_id.clone()));
    }

    pub(super) fn routed(&mut self, route: Option<Route>) {
        let Some(Joining { origin, agent_id, .. }) = self.live.joining.clone() else { return };
        let Some(Route { early, heard, is_retiring }) = route else {
            let taken = format!("The agent has another session with the id {agent_id:?}");
            return self.joining_failed(Error::AgentUnavailable(taken));
        };
        let is_new_to_acpd = matches!(origin, Origin::New(_) | Origin::Imported(_));
        self.live.link = if is_new_to_acpd { Link::Joining } else { Link::Restoring };
        (self.live.is_outdated, self.read) = (is_retiring, 0);
        self.hear(early, &[]);
        self.read = heard.max(self.read);
        match origin {
            Origin::New(first) => self.enter_first_mode(first),
            Origin::Forked(actual) => self.reapply(Some(*actual)),
            Origin::Afresh => self.reapply(None),
            Origin::Imported(_) => self.open(true),
            Origin::Restored if self.ask_when_last_used() => {}
            Origin::Restored => self.open(false),
        }
    }

    /// Only a load replays the history. A session whose log has all of that is resumed, which is quicker.
    fn open(&mut self, wants_replay: bool) {
        let (Some(joining), hello) = (&mut self.live.joining, &self.live.hello) else { return };
        let has_plan = self.state.snapshots.keys().any(|key| key.starts_with("plan"));
        let needs_replay = has_plan && hello.known.is_some_and(|known| known.finds_its_plan_by_replay());
        let loads = hello.can("load") && (wants_replay || needs_replay || !hello.can("resume"));
        let method = if loads { method::LOAD } else { method::RESUME };
        joining.replay = (loads && matches!(joining.origin, Origin::Restored)).then_some(Replay::BeforeLastPrompt);
        let params = setup_params(&self.state.setup, &self.state.identity.cwd).with("sessionId", &joining.agent_id);
        self.call(Awaited::Opening, method, params, self.settings.restore_timeout);
    }

    fn opened(&mut self, answer: Result<Json>) {
        let Some(joining) = &mut self.live.joining else { return };
        let result = match answer {
            Ok(result) => result,
            Err(Error::Agent(refusal)) => return self.opening_refused(refusal),
            Err(error) => return self.joining_failed(error),
        };
        let options = Options::from_result(&result.fields());
        match joining.origin.clone() {
            Origin::Afresh => match session_id_in(&result) {
                Ok(agent_id) => {
                    (joining.agent_id, joining.actual) = (agent_id.clone(), options);
                    self.effects.push(Effect::Route(agent_id));
                }
                Err(error) => self.joining_failed(error),
            },
            Origin::Imported(first) => {
                self.close_tools(|_| true);
                self.record(Change::Options(options.into()));
                self.enter_first_mode(first);
            }
            _ => {
                self.tell_of_later_messages();
                self.reapply(Some(options));
            }
        }
    }

    fn opening_refused(&mut self, refusal: RpcError) {
        let Some(Joining { origin, attempt, is_editors, .. }) = self.live.joining.clone() else { return };
        // The agent may be looking in another place than the one that the editor's variables named.
        let lacks_environment =
            self.state.had_editors_process && !is_editors && self.state.memory > Memory::CommandsOnly;
        let error = match (origin, refusal.code) {
            // Agents say "no such session" with three different codes.
            (Origin::Imported(_), RpcError::NOT_FOUND | RpcError::INVALID_PARAMS | RpcError::INTERNAL) => {
                Error::SessionNotFound(self.state.identity.id.to_string())
            }
            (Origin::Restored, _) if is_held_elsewhere(&refusal) => Error::AgentUnavailable(format!(
                "The agent could not restore this session: {}. Close it where else it is open, and try again",
                refusal.cause()
            )),
            (Origin::Restored, _) if !is_sign_in_failure(&refusal) => {
                let believed_at = match self.state.memory {
                    _ if lacks_environment => REFUSALS_BELIEVED.1,
                    _ if is_not_stored(&refusal) => 1,
                    Memory::Blank | Memory::CommandsOnly => 1,
                    Memory::Unsure => REFUSALS_BELIEVED.0,
                    Memory::Stored => REFUSALS_BELIEVED.1,
                };
                self.record(Change::RestoreRefused);
                let when = match believed_at.saturating_sub(self.state.restore_refusals) {
                    0 => {
                        self.unbind(false);
                        return self.find_process(Origin::Afresh, attempt);
                    }
                    1 => "once more",
                    _ => "twice more",
                };
                let advice = if lacks_environment { "open its directory in your editor, and " } else { "" };
                Error::AgentUnavailable(format!(
                    "The agent could not restore this session: {}. Its history is kept; {advice}try again. If the agent refuses \
                     {when}, the session goes on without the agent's memory of it",
                    refusal.cause()
                ))
            }
            _ => Error::Agent(refusal),
        };
        self.joining_failed(error);
    }

    /// Puts a session that is new to acpd in the operator's mode, or else in the agent's asking mode.
    fn enter_first_mode(&mut self, FirstMode { chosen, persisted, caveat }: FirstMode) {
        let mode = self.state.options.mode.clone();
        let does_not_ask =
            self.live.hello.known.filter(|known| mode.as_ref().is_none_or(|mode| !known.is_asking_mode(mode)));
        let to_mend = does_not_ask.filter(|_| mode.is_none() || mode != persisted);
        let wanted = chosen.or_else(|| Some(to_mend?.asking_mode()?.into())).filter(|_| !self.was_set_up_in_its_mode());
        if let Some(caveat) = caveat.filter(|_| wanted.is_none() && to_mend.is_some()) {
            self.warn("may_write_unasked", caveat);
        }
        self.configure(Some(self.state.options.clone()), wanted.map(Choice::Mode).into_iter().collect());
    }

    /// Whether the caller's own set-up named the mode that the agent has begun in.
    fn was_set_up_in_its_mode(&self) -> bool {
        let (options, asked) = (&self.state.options, self.state.setup.get::<Vec<Object>>("configOptions"));
        let mode_in = |option: &Object| {
            options.mode_in(&Choice::Config { id: option.string("configId")?, value: option.get("value")? })
        };
        asked.iter().flatten().filter_map(mode_in).any(|mode| options.mode == Some(mode))
    }

    /// The mode to take when `instead_of` cannot be had: the session's first, or else one that writes nothing unasked.
    fn fallback_mode(&self, instead_of: &str) -> Option<String> {
        let safe = self.live.hello.known.map(|known| known.safe_mode().into());
        self.state.first_mode.clone().into_iter().chain(safe).find(|mode| mode != instead_of)
    }

    /// Makes again each choice that the agent has forgotten.
    fn reapply(&mut self, actual: Option<Options>) {
        let wanted = &self.state.options;
        let mut choices: Vec<_> =
            wanted.chosen.iter().filter(|choice| wanted.mode_in(choice).is_none()).cloned().collect();
        // The model comes first, since it decides which other options there are, and may reset them.
        choices.sort_by_key(|choice| wanted.model_in(choice).is_none());
        // A restored agent may be in a mode that does not ask, and must not return to that one later.
        let returns =
            wanted.mode.as_ref().filter(|mode| self.live.hello.known.is_some_and(|known| known.returns_from(mode)));
        let before = returns.and_then(|mode| self.fallback_mode(mode));
        choices.extend(before.into_iter().chain(wanted.mode.clone()).map(Choice::Mode));
        self.configure(actual, choices.into());
    }

    fn configure(&mut self, actual: Option<Options>, choices: VecDeque<Choice>) {
        let Some(joining) = &mut self.live.joining else { return };
        joining.choices = choices;
        if let Some(actual) = actual {
            joining.actual = actual;
        }
        self.configure_next();
    }

    fn configure_next(&mut self) {
        let Some(Joining { origin, actual, choices, .. }) = &mut self.live.joining else { return };
        let wanted = &self.state.options;
        // Some agents name no mode when they restore a session. If nobody ever chose one, it is still the first.
        let keeps_its_mode = !matches!(origin, Origin::New(_) | Origin::Imported(_))
            && actual.mode.is_none()
            && wanted.chosen.iter().all(|choice| wanted.mode_in(choice).is_none());
        let holds = |choice: &mut Choice| actual.holds(choice) || keeps_its_mode && wanted.mode_in(choice).is_some();
        while choices.pop_front_if(holds).is_some() {}
        match choices.front().cloned() {
            Some(choice) => self.ask_for(choice, true),
            None => self.joined(),
        }
    }

    /// A setting that the agent no longer takes is reported. Without its mode a session might stop asking, so that
    /// failure fails the joining, unless the mode no longer exists and another can take its place.
    pub(super) fn configured(&mut self, made: Result<(Choice, Json)>) {
        let Some(joining) = &mut self.live.joining else { return };
        let Some(choice) = joining.choices.pop_front() else { return };
        let is_first_mode = matches!(joining.origin, Origin::New(_) | Origin::Imported(_));
        match (made, self.state.options.mode_in(&choice)) {
            (Ok((asked, result)), _) => {
                joining.actual.accept(asked, &result);
                if is_first_mode {
                    let options = joining.actual.clone();
                    self.record(Change::Options(options.into()));
                }
            }
            (Err(Error::Agent(error)), None) => {
                let instead = joining.actual.in_place_of(&choice);
                let message = format!("The agent did not take an earlier setting back ({choice:?}): {}", error.cause());
                self.warn("setting_lost", &message);
                instead.into_iter().for_each(|instead| self.change_options(None, |options| options.apply(instead)));
            }
            (Err(Error::Agent(error)), Some(mode)) if is_first_mode => {
                return self.joining_failed(Error::AgentUnavailable(format!(
                    "The agent refused the mode {mode:?} that sessions start in (see {}): {}",
                    self.settings.names.agent_mode,
                    error.cause()
                )));
            }
            (Err(Error::Agent(error)), Some(mode))
                if !joining.has_lost_its_mode && is_gone(&mode, &error, &joining.actual) =>
            {
                joining.has_lost_its_mode = true;
                let agents_own = joining.actual.mode.clone();
                let Some(instead) = self.fallback_mode(&mode).or(agents_own) else {
                    return self.joining_failed(Error::Agent(error));
                };
                let cause = error.cause();
                let message = format!(
                    "The agent no longer takes the mode {mode:?} ({cause}), so the session goes on in {instead:?}."
                );
                self.tell_everyone("setting_lost", &message);
                self.change_options(None, |options| options.apply(Choice::Mode(instead.clone())));
                return self.configure(None, [Choice::Mode(instead)].into());
            }
            (Err(error), _) => return self.joining_failed(error),
        }
        self.configure_next();
    }

    fn joined(&mut self) {
        let Some(Joining { origin, attempt, channel, is_editors, agent_id, .. }) = self.live.joining.clone() else {
            return;
        };
        let memory = match origin {
            Origin::New(_) | Origin::Afresh => Memory::Blank,
            Origin::Imported(_) => Memory::Stored,
            Origin::Forked(_) | Origin::Restored => self.state.memory,
        };
        if matches!(origin, Origin::Afresh) && self.state.memory > Memory::CommandsOnly {
            let lost = "The agent could not restore this session, so it does not remember what came before this point. \
                        It gets a recap instead.";
            self.tell_everyone("context_lost", lost);
            self.note_lost_context();
        }
        self.forget_instructions(matches!(origin, Origin::Restored));
        self.live.link = Link::Awake;
        self.record(Change::Bound { channel, agent_id, memory, is_editors });
        self.hide_agent_id();
        if (self.live.leaving || self.live.is_outdated) && matches!(origin, Origin::Restored | Origin::Afresh) {
            if attempt == MAX_ATTEMPTS {
                let lost = "The agent stopped while it was opening the session";
                return self.joining_failed(Error::AgentUnavailable(lost.into()));
            }
            self.unbind(true);
            return self.find_process(Origin::Restored, attempt + 1);
        }
        (self.live.joining, self.live.wake_wanted) = (None, false);
        self.effects.push(Effect::Woke(Ok(())));
        self.advance();
    }

    /// Whatever waited first for the agent fails too. What waits behind it tries again.
    pub(super) fn joining_failed(&mut self, error: Error) {
        self.stop_joining(&error);
        if self.state.running().is_some_and(|turn| turn.number.is_none()) {
            self.end_turn(super::turns::failed(&error));
            self.turn_over(false);
        }
        self.finish_choice(Err(error));
        self.advance();
    }

    pub(super) fn stop_joining(&mut self, why: &Error) {
        if self.live.joining.take().is_some() {
            self.unbind(true);
            self.refuse_wake(why);
        }
    }

    pub(super) fn hide_agent_id(&mut self) {
        self.effects.extend(self.state.alias().cloned().map(Effect::Hide));
    }
}
