//! The one way into a session's rules, and what becomes of a step that cannot be stored.

use super::{Command, Effect, Input, Live, Machine, Reply, State};
use crate::clock::Now;
use crate::log::{Page, PageMark};
use crate::{Caller, Error, Result};
use acpd_wire::Message;
use acpd_wire::event::CloseReason;

/// What a step asks to have written, in one piece.
pub struct Batch<'a> {
    pub page: &'a mut Page,
    /// How far the agent's output has been taken in.
    pub read: u64,
    /// The state after the page, for a checkpoint.
    pub state: &'a State,
    /// Its last event ends the readers' streams.
    pub ends_streams: bool,
}

/// An input that the rules have taken. Its reply and its effects are given only for the outcome of its write.
#[must_use]
pub struct Step<'a> {
    machine: &'a mut Machine,
    reply: Result<Reply>,
    /// Only a step that can be refused has one.
    savepoint: Option<Savepoint>,
    caller: Option<&'a Caller>,
}

/// The machine as it was before a step. Earlier facts may still have been waiting to be written.
struct Savepoint {
    live: Live,
    draft: PageMark,
    changes: usize,
    effects: usize,
}

impl Machine {
    pub fn step<'a>(&'a mut self, input: Input<'a>, now: Now) -> Step<'a> {
        self.now = now;
        let caller = if let Input::Command(caller, _) = input { Some(caller) } else { None };
        // The agent's answer to a caller's choice completes that caller's command.
        let can_be_refused =
            caller.is_some() || matches!(input, Input::Answered(_)) && self.choice_in_flight().is_some();
        let savepoint = can_be_refused.then(|| Savepoint {
            live: self.live.clone(),
            draft: self.draft.mark(),
            changes: self.unstored.len(),
            effects: self.effects.len(),
        });
        let reply = self.take(input);
        self.tell_of_damage();
        Step { machine: self, reply, savepoint, caller }
    }

    fn take(&mut self, input: Input) -> Result<Reply> {
        match input {
            Input::Command(caller, command) => return self.obey(caller, command),
            Input::Begin => self.begin(),
            Input::Adopted(hello) => self.adopted(hello),
            Input::Orphaned => self.orphaned(),
            Input::Deleted(caller) => self.deleted(caller),
            Input::Discarded => self.discarded(),
            Input::ShutDown => self.shut_down(),
            Input::Wake => self.wake()?,
            Input::Sleep => return Ok(Reply::Touched(self.sleep())),
            Input::Join(process, origin) => self.join(process, origin),
            Input::ProcessFound(found) => self.process_found(found),
            Input::Routed(route) => self.routed(route),
            Input::Answered(answer) => self.call_answered(answer),
            Input::Heard { lines, verdicts } => {
                self.note_activity();
                self.look_for_later_messages(lines);
                self.hear(lines, verdicts);
                self.offer_steers();
            }
            Input::Retiring { is_doomed } => self.process_retires(is_doomed),
            Input::AgentEnded(why) => self.agent_ended(why),
            Input::Limit(news) => self.hear_of_limit(news),
            Input::HandedOver => self.drop_plan_to_carry_on(),
            Input::JobsSeen { began, looked_at } => self.jobs_seen(began, looked_at),
            Input::Served { id, method, by_host, outcome } => self.request_served(id, method, by_host, outcome),
            Input::WorktreeMade { caller, notes, command } => self.worktree_made(caller, notes, command),
            Input::WorktreeSetUp { caller, command, result } => self.worktree_set_up(caller, command, result),
            Input::HostsRefused(refusals) => self.hosts_refused(refusals),
            Input::Warning { code, message } if !self.has_ended() => self.warn(code, message),
            Input::Warning { .. } => {}
            Input::InWorkTree(is_in) => self.found_work_tree(is_in),
            Input::Checkpointed(asked, outcome) => self.checkpoint_made(asked, outcome),
            Input::FilesReleased(caller, restored) => self.release_files(caller, restored),
            Input::Terminal(event) => self.terminal_event(event),
            Input::ShellOutput(caller, output) => self.shell_output(caller, output),
            Input::ShellEnded { caller, command, result } => self.shell_ended(caller, command, result),
            Input::Published { caller, kind, data } => self.publish(caller, kind, &data),
            Input::SyncFailed(cause) => self.sync_failed(cause),
            Input::ReaderCame(reader, caller) => self.reader_came(reader, caller)?,
            Input::ReaderLeft(reader) => self.reader_left(reader),
            Input::Froze(caller) => self.client_froze(caller),
            Input::Revoked(name) => self.revoked(name),
            Input::Heartbeat => self.touch(),
            Input::Tick { agent_is_read } => self.ring_alarms(agent_is_read),
        }
        Ok(Reply::Done(()))
    }

    fn obey(&mut self, caller: &Caller, command: Command) -> Result<Reply> {
        if self.live.deleted || !command.works_while_closed() {
            self.check_open()?;
        }
        // A caller may have been let through just before the session ended, or before it turned out never to begin.
        match command {
            _ if self.live.shutting_down => return Err(Error::ShuttingDown),
            Command::Announce { how, attach } => {
                self.announce(caller, how);
                return Ok(Reply::Attached(attach.map(|client| self.attach_client(client))));
            }
            Command::Choose(number, choose) => self.choose(caller, number, choose)?,
            _ if self.state.unborn => return Err(Error::SessionNotFound(self.state.identity.id.to_string())),
            Command::Prompt(prompt) => return self.admit(caller, prompt).map(Reply::Admitted),
            Command::Steer(prompt) => return self.admit_into_turn(caller, prompt).map(Reply::Steered),
            Command::Amend(prompt, amendment) => self.amend(caller, prompt, amendment)?,
            Command::Cancel(what) => return Ok(Reply::Touched(self.cancel(caller, what))),
            Command::CancelSubagent(id) => self.cancel_subagent(id),
            Command::Vote { request, answer, message } => {
                return self.vote_and_steer(caller, request, answer, message).map(Reply::Counted);
            }
            Command::Rename(title) => self.rename(caller, title)?,
            Command::Archive(archived) => self.archive(caller, archived),
            Command::Close => self.close(caller, CloseReason::ClientClose),
            Command::Reopen { setup, cwd, attach } => {
                self.reopen(setup, cwd);
                return Ok(Reply::Attached(attach.map(|client| self.attach_client(client))));
            }
            Command::AttachClient => return Ok(Reply::Client(self.attach_client(caller))),
            Command::DetachClient => self.detach_client(caller)?,
            Command::AllowHosts(text) => self.allow_hosts(caller, text)?,
            Command::TakeFiles => self.take_files()?,
            Command::StartShell(command) => self.start_shell(caller, command)?,
        }
        Ok(Reply::Done(()))
    }

    fn roll_back(&mut self, to: Savepoint) {
        self.live = to.live;
        self.draft.truncate(to.draft);
        self.unstored.truncate(to.changes);
        self.effects.truncate(to.effects);
        self.state = self.stored.clone();
        self.unstored.iter().for_each(|change| self.state.apply(change.clone()));
    }

    /// Stops the turn for a command that was refused, and gives the answers that cancel the agent's open requests.
    /// An agent cannot stop while it waits for those, so they go at once, and like the cancel without their numbers.
    fn stop_unlogged(&mut self, caller: &Caller) -> Vec<Effect> {
        let earlier = self.effects.len();
        self.stop_work(caller);
        let (cancel, mut answers) = (self.cancel_message(), Vec::new());
        for effect in self.effects.iter_mut().skip(earlier) {
            if let Effect::Send(answer @ Message::Response { .. }, _) = effect {
                // A second cancel does no harm, and uses up the number, so that no later daemon repeats the answer.
                answers.push(Effect::Send(std::mem::replace(answer, cancel.clone()), None));
            }
        }
        answers
    }

    /// Takes the effects that may happen although the log cannot be written. The others wait for it.
    fn take_unlogged_effects(&mut self, cause: &Error) -> Vec<Effect> {
        let take_back = self.refuse_choices(cause);
        self.refuse_wake(cause);
        // A prompt may have been waiting behind those choices.
        self.advance();
        // Nothing tries again to write a deleted session's log, so it must let go of its agent now.
        let is_stopping = self.is_stopping || self.live.deleted;
        // A cancel goes without its number, which a later daemon would use again. The numbered one still follows.
        let cancel = self.effects.iter().filter(|_| is_stopping).find_map(|effect| match effect {
            Effect::Send(cancel @ Message::Notification { .. }, _) => Some(Effect::Send(cancel.clone(), None)),
            _ => None,
        });
        let now = self.effects.extract_if(.., |effect| effect.needs_no_log() || is_stopping && effect.only_stops());
        take_back.into_iter().chain(cancel).chain(now).collect()
    }
}

impl Step<'_> {
    /// It is `None` if there is nothing to write.
    pub fn batch(&mut self) -> Option<Batch<'_>> {
        let Machine { draft, read, state, live, must_write, .. } = &mut *self.machine;
        let ends_streams = state.closed || live.shutting_down;
        (!draft.is_empty() || *must_write).then_some(Batch { page: draft, read: *read, state, ends_streams })
    }

    /// Ends the step with the outcome of its write. A command that could not be stored leaves no trace and gets the
    /// cause, except that a turn which it was to stop is still stopped.
    pub fn finish(self, written: Result<()>) -> (Result<Reply>, Vec<Effect>) {
        let Step { machine, mut reply, savepoint, caller } = self;
        let must_write = std::mem::take(&mut machine.must_write);
        let mut effects = match written {
            Ok(()) => {
                machine.unstored.drain(..).for_each(|change| machine.stored.apply(change));
                std::mem::take(&mut machine.effects)
            }
            Err(cause) => {
                let mut answers = Vec::new();
                if let Some(savepoint) = savepoint.filter(|before| must_write || before.draft != machine.draft.mark()) {
                    machine.roll_back(savepoint);
                    let mut refusal = cause.clone();
                    if let Some(caller) = caller.filter(|_| machine.is_stopping) {
                        if let (Error::Storage(text), Some(_)) = (&mut refusal, machine.state.running()) {
                            text.push_str(". The running turn is stopped all the same");
                        }
                        answers = machine.stop_unlogged(caller);
                    }
                    reply = reply.and(Err(refusal));
                }
                machine.note_outage();
                machine.take_unlogged_effects(&cause).into_iter().chain(answers).collect()
            }
        };
        machine.is_stopping = false;
        if std::mem::take(&mut machine.summary_changed) {
            effects.push(Effect::SummaryChanged);
        }
        (reply, effects)
    }
}
