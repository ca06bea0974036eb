//! The promises of a session under any order of inputs, on a fake clock and with no I/O.

mod driving;

use super::*;
use crate::agent::instance::{Heard, Line};
use crate::log::Events;
use crate::{Error, Person, Policy, Role};
use acpd_wire::{BallotId, Object, PromptId, method};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

const PEOPLE: u64 = 4;

#[derive(Clone, Debug)]
enum Move {
    Prompt(u64),
    Ask,
    /// A person, one of the requests so far, and an option.
    Vote(u64, prop::sample::Index, &'static str),
    /// A person opens one of two connections, or closes it.
    Join(u64, u64),
    Leave(u64, u64),
    Cancel(u64, bool),
    Withdraw(prop::sample::Index),
    EndTurn,
    Wait(u64),
    /// The daemon is killed, and the next one adopts the agent.
    Restart,
    /// The disk fills up, or has room again.
    Disk {
        is_full: bool,
    },
}

fn any_move() -> impl Strategy<Value = Move> {
    let (person, index) = (|| 0..PEOPLE, any::<prop::sample::Index>);
    let option = prop::sample::select(&["allow", "allow", "reject", "invented"][..]);
    prop_oneof![
        3 => person().prop_map(Move::Prompt),
        4 => Just(Move::Ask),
        12 => (person(), index(), option).prop_map(|(who, request, option)| Move::Vote(who, request, option)),
        5 => (person(), 0..2u64).prop_map(|(who, device)| Move::Join(who, device)),
        1 => (person(), 0..2u64).prop_map(|(who, device)| Move::Leave(who, device)),
        1 => (person(), any::<bool>()).prop_map(|(who, own)| Move::Cancel(who, own)),
        1 => index().prop_map(Move::Withdraw),
        2 => Just(Move::EndTurn),
        1 => (1..8u64).prop_map(Move::Wait),
        1 => Just(Move::Restart),
        3 => prop::bool::weighted(0.3).prop_map(|is_full| Move::Disk { is_full }),
    ]
}

/// Even people are on the daemon's machine.
fn caller(who: u64, device: u64) -> Caller {
    let person = Person::new(Some(format!("person{who}")), Role::Operator);
    Caller { person, client: Some(format!("client{who}-{device}").into()), local: who.is_multiple_of(2), via: None }
}

/// What the test itself knows of a request, kept apart from the rules under test.
#[derive(Default)]
struct Request {
    id: Option<BallotId>,
    prompter: Option<u64>,
    present: BTreeSet<u64>,
    /// Each person's latest vote for an offered option.
    votes: HashMap<u64, &'static str>,
    allowed_by: BTreeSet<u64>,
    answers: Vec<Json>,
}

/// Stands in for the driver, the disk, the keeper and the agent.
struct World {
    machine: Machine,
    now: Now,
    disk_is_full: bool,
    requests: Vec<Request>,
    /// Each admitted prompt: its sender, and how often the agent got it.
    prompts: HashMap<PromptId, (u64, usize)>,
    logged: Vec<Events>,
    /// The highest number that the keeper has passed on.
    delivered: u64,
    turn: Option<u64>,
    /// The requests that the agent got besides prompts, and what each caller's choice came to.
    calls: Vec<(&'static str, Json)>,
    chosen: Vec<crate::Result<Json>>,
}

impl World {
    fn new(settings: Settings) -> Self {
        let (now, log) = (Now::read(), Recovered::at(State::default(), 0));
        let (requests, prompts, logged, calls, chosen) = Default::default();
        let machine = Machine::new(log, 0, settings.into(), 0, now);
        World { machine, now, disk_is_full: false, requests, prompts, logged, delivered: 0, turn: None, calls, chosen }
    }

    fn awake(settings: Settings) -> Self {
        let mut world = World::new(settings);
        world.feed(Input::Wake).unwrap();
        world
    }

    fn feed(&mut self, input: Input) -> crate::Result<Reply> {
        let mut step = self.machine.step(input, self.now);
        let written = match step.batch() {
            Some(_) if self.disk_is_full => Err(Error::storage("the disk is full")),
            batch => {
                self.logged.extend(batch.map(|batch| Events::new(std::mem::take(batch.page).into())));
                Ok(())
            }
        };
        let (reply, effects) = step.finish(written);
        if let Ok(Reply::Admitted(admission)) = &reply {
            self.prompts.entry(admission.prompt_id.clone()).or_default();
        }
        effects.into_iter().for_each(|effect| self.carry_out(effect));
        reply
    }

    fn command(&mut self, command: Command) -> crate::Result<Reply> {
        self.feed(Input::Command(&caller(0, 0), command))
    }

    fn prompt(&mut self, prompt: NewPrompt) -> crate::Result<Admission> {
        self.command(Command::Prompt(prompt))?.try_into()
    }

    fn carry_out(&mut self, effect: Effect) {
        let result = Object::default().with("agentCapabilities", json!({"loadSession": true}));
        let process =
            Process { channel: "process".into(), is_editors: false, hello: Arc::new(Hello { result, known: None }) };
        let made = json!({"sessionId": "s", "modes": {"currentModeId": "ask", "availableModes": []}});
        let answer = match effect {
            Effect::FindProcess(ticket) if self.machine.awaits(ticket) => Input::ProcessFound(Ok(process)),
            Effect::Route(_) => Input::Routed(Some(Route { early: &[], heard: 0, is_retiring: false })),
            Effect::Call { method: method @ method::SET_MODE, params, .. } | Effect::Tell { method, params } => {
                return self.calls.push((method, params));
            }
            Effect::Call { ticket, .. } if self.machine.awaits(ticket) => Input::Answered(Ok(made.into())),
            Effect::Chosen(_, outcome) => return self.chosen.push(outcome),
            Effect::Send(message, Some(once)) if once.number > self.delivered => {
                self.delivered = once.number;
                return self.agent_gets(message, once.number);
            }
            Effect::Send(message, None) => return self.agent_gets(message, 0),
            _ => return,
        };
        self.feed(answer).unwrap();
    }

    fn agent_gets(&mut self, message: Message, number: u64) {
        match message {
            Message::Response { id, outcome } => {
                if let Some(request) = self.requests.get_mut(id.to_string().parse::<usize>().unwrap()) {
                    request.answers.push(outcome.unwrap());
                }
            }
            Message::Request { .. } => {
                self.turn = Some(number);
                // On a full disk the turn may have ended before its prompt could leave.
                if let Some(turn) = self.machine.state.turn.as_ref().filter(|turn| turn.number == Some(number)) {
                    self.prompts.get_mut(&turn.prompt.id).unwrap().1 += 1;
                }
            }
            Message::Notification { .. } => {}
        }
    }

    fn hear(&mut self, heard: Heard) {
        let lines = [Line { end: self.machine.read + 1, session: "s".into(), heard }];
        self.feed(Input::Heard { lines: &lines, verdicts: &[] }).unwrap();
    }

    fn ask(&mut self, number: u64, method: &str, params: impl Into<Json>) {
        self.hear(Heard::Request { id: number.into(), method: method.into(), params: params.into() });
    }

    fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.logged.iter().flat_map(Events::all)
    }

    /// Runs a command, and checks that one which the disk refused changed nothing unless it had a turn to stop.
    fn try_command(&mut self, who: &Caller, command: Command) -> Option<Reply> {
        let (stops, before) = (matches!(command, Command::Cancel(_)), Json::of(&self.machine.state));
        let reply = self.feed(Input::Command(who, command));
        if matches!(reply, Err(Error::Storage(_))) && !stops {
            assert_eq!(Json::of(&self.machine.state), before);
        }
        reply.ok()
    }

    fn play(&mut self, next: Move) {
        // The agent is not read while its last lines are unwritten.
        let is_heard = self.machine.is_awake() && self.machine.is_caught_up();
        match next {
            Move::Prompt(who) => {
                if let Some(Reply::Admitted(admission)) =
                    self.try_command(&caller(who, 0), Command::Prompt(NewPrompt::text("hi")))
                {
                    self.prompts.get_mut(&admission.prompt_id).unwrap().0 = who;
                }
            }
            Move::Ask if is_heard => {
                let present = self.machine.readers.keys().map(|reader| reader / 2).collect();
                let last_echo = self.events().filter(|event| event.data.contains("user_message_chunk")).last();
                let prompter = last_echo.map(|echo| self.prompts[echo.prompt.unwrap()].0);
                let options =
                    json!([{"optionId": "allow", "kind": "allow_once"}, {"optionId": "reject", "kind": "reject_once"}]);
                let number = self.requests.len();
                self.requests.push(Request { prompter, present, ..Request::default() });
                self.ask(number as u64, method::REQUEST_PERMISSION, json!({"options": options}));
                let ballot =
                    self.machine.state.ballots.iter().find(|ballot| ballot.agent_request == (number as u64).into());
                self.requests[number].id = ballot.map(|ballot| ballot.id.clone());
            }
            Move::Vote(who, index, option) if !self.requests.is_empty() => {
                let request = index.get_mut(&mut self.requests);
                if request.answers.is_empty() && matches!(option, "allow" | "reject") && !self.disk_is_full {
                    request.votes.insert(who, option);
                    request.allowed_by.extend((option == "allow").then_some(who));
                }
                let answer = Object::default().with("outcome", json!({"outcome": "selected", "optionId": option}));
                let request = request.id.clone().unwrap_or_default();
                self.try_command(&caller(who, 1), Command::Vote { request: &request, answer, message: None });
            }
            Move::Join(who, device) => drop(self.feed(Input::ReaderCame(who * 2 + device, &caller(who, device)))),
            Move::Leave(who, device) => drop(self.feed(Input::ReaderLeft(who * 2 + device))),
            Move::Cancel(who, own) => {
                self.try_command(&caller(who, 0), Command::Cancel(if own { &Cancel::Own } else { &Cancel::Running }));
            }
            Move::Withdraw(index) if is_heard && !self.requests.is_empty() => {
                self.hear(Heard::Withdrawn((index.index(self.requests.len()) as u64).into()))
            }
            Move::EndTurn if is_heard => {
                if let Some(number) = self.turn.take() {
                    self.hear(Heard::TurnEnd { number, outcome: Ok(json!({"stopReason": "end_turn"}).into()) });
                }
            }
            Move::Wait(seconds) => {
                self.now.instant += Duration::from_secs(seconds);
                self.now.ms += seconds * 1000;
                self.feed(Input::Tick { agent_is_read: true }).unwrap();
            }
            Move::Restart if is_heard => {
                let old = &self.machine;
                let log = Recovered::at(Json::of(&old.stored).parse().unwrap(), old.read);
                let hello = old.live.hello.clone();
                self.machine = Machine::new(log, old.live.last_event_id, old.settings.clone(), 0, self.now);
                self.feed(Input::Adopted(hello)).unwrap();
            }
            Move::Disk { is_full } => {
                self.disk_is_full = is_full;
                self.play(Move::Wait(0));
            }
            _ => {}
        }
    }
}

fn policy_grants(settings: &Settings, request: &Request) -> bool {
    match settings.policy {
        Policy::FirstResponder => !request.allowed_by.is_empty(),
        Policy::Designated => {
            request.allowed_by.iter().any(|who| request.prompter.is_none_or(|prompter| prompter == *who))
        }
        Policy::LocalOnly => request.allowed_by.iter().any(|who| who.is_multiple_of(2)),
        Policy::Consensus => {
            let quorum = settings.quorum.unwrap_or((request.present.len() / 2 + 1).max(2));
            let voters = if request.present.len() < quorum { 0 } else { request.present.len() };
            let counts =
                |(who, option): &(&u64, &&str)| **option == "allow" && (voters == 0 || request.present.contains(who));
            request.votes.iter().filter(counts).count() >= quorum
        }
    }
}

/// Makes `params` exactly this large.
fn pad(params: &mut Object, bytes: usize) {
    params.set("padding", "");
    let missing = bytes - params.size();
    params.set("padding", "x".repeat(missing));
}

#[test]
fn pending_prompts_are_bounded_in_bytes_too() {
    let mut world = World::awake(Settings { max_pending_prompts: 0, ..Settings::default() });
    let mut prompt = NewPrompt::text("hi");
    let mut larger = prompt.clone();
    pad(&mut prompt.params, 1 << 20);
    pad(&mut larger.params, (1 << 20) + 1);
    assert!((0..63).all(|_| world.prompt(prompt.clone()).is_ok()));
    assert_eq!(world.prompt(larger).unwrap_err().code(), "prompt_queue_full");
    assert!(world.prompt(prompt.clone()).is_ok());
    assert_eq!(world.prompt(prompt.clone()).unwrap_err().code(), "prompt_queue_full");
    world.play(Move::EndTurn);
    assert!(world.prompt(prompt).is_ok());
}

#[test]
fn a_prompt_keeps_its_key_until_it_has_ended_however_many_come_and_go() {
    let mut world = World::awake(Settings::default());
    let keyed = |key: &str| NewPrompt { key: Some(key.into()), ..NewPrompt::text("hi") };
    world.prompt(keyed("running")).unwrap();
    for key in 0..600 {
        let queued = world.prompt(keyed(&key.to_string())).unwrap();
        world.command(Command::Cancel(&Cancel::Prompt(queued.prompt_id))).unwrap();
    }
    assert_eq!(world.machine.state.keys.len(), 512);
    assert!(world.prompt(keyed("running")).unwrap().repeated);
}

#[test]
fn open_requests_are_bounded_in_bytes_too() {
    let mut world = World::awake(Settings::default());
    let params = Object::default().with("options", json!([{"optionId": "allow"}]));
    world.ask(0, method::REQUEST_PERMISSION, params.clone());
    let megabyte = Json::of(&"x".repeat(1 << 20));
    let first = &mut world.machine.state.ballots[0].params;
    (0..63).for_each(|key| first.insert(&key.to_string(), megabyte.clone()));
    for (id, bytes, open) in [(1, (64 << 20) + 1, 1), (2, 64 << 20, 2)] {
        pad(&mut world.machine.state.ballots[0].params, bytes);
        world.ask(id, method::REQUEST_PERMISSION, params.clone());
        assert_eq!(world.machine.state.ballots.len(), open);
    }
}

#[test]
fn a_session_leaves_a_retiring_process_once_its_last_request_is_aborted() {
    let mut world = World::awake(Settings::default());
    world.ask(0, method::ELICIT, Object::default());
    world.feed(Input::Retiring { is_doomed: true }).unwrap();
    let request = world.machine.state.ballots[0].id.clone();
    assert!(world.machine.is_awake());
    world
        .command(Command::Vote { request: &request, answer: Object::default().with("action", "cancel"), message: None })
        .unwrap();
    assert!(!world.machine.is_awake());
}

#[test]
fn a_close_that_cannot_be_stored_stops_the_turn_and_changes_nothing_else() {
    let mut world = World::awake(Settings::default());
    let [_, queued] = ["running", "queued"].map(|text| world.prompt(NewPrompt::text(text)).unwrap());
    world.disk_is_full = true;
    assert_eq!(world.command(Command::Archive(true)).unwrap_err().code(), "storage_error");
    let state = &world.machine.state;
    assert!(state.running().unwrap().cancelling && !state.closed && !state.archived);
    assert!(world.machine.is_pending(&queued.prompt_id));
}

#[test]
fn a_prompt_behind_a_choice_that_could_not_be_stored_runs_once_there_is_room() {
    let mut world = World::awake(Settings::default());
    world.command(Command::Choose(1, crate::Choice::Mode("bold".into()).into())).unwrap();
    let waiting = world.prompt(NewPrompt::text("hi")).unwrap();
    world.disk_is_full = true;
    world.feed(Input::Answered(Ok(Json::empty()))).unwrap_err();
    world.play(Move::Disk { is_full: false });
    assert_eq!(world.prompts[&waiting.prompt_id].1, 1);
}

#[test]
fn a_mode_that_the_agent_took_and_the_log_did_not_is_taken_back() {
    let mut world = World::awake(Settings::default());
    world.hear(Heard::Update(r#"{"sessionUpdate":"current_mode_update","currentModeId":"ask"}"#));
    world.command(Command::Choose(1, crate::Choice::Mode("bold".into()).into())).unwrap();
    world.disk_is_full = true;
    world.feed(Input::Answered(Ok(Json::empty()))).unwrap_err();
    let modes: Vec<_> = world.calls.iter().map(|(_, params)| params.fields().string("modeId").unwrap()).collect();
    assert_eq!((modes, world.machine.mode()), (vec!["bold".into(), "ask".into()], Some("ask")));
    assert!(matches!(world.chosen[..], [Err(Error::Storage(_))]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn every_request_gets_one_answer_that_the_policy_granted_and_every_prompt_ends_once(
        policy in prop::sample::select(&[Policy::FirstResponder, Policy::Designated, Policy::Consensus, Policy::Consensus, Policy::LocalOnly][..]),
        quorum in prop::option::of(1..5usize),
        timeout in prop::option::of(1..10u64),
        deadline in prop::option::of(3..20u64),
        inputs in prop::collection::vec(any_move(), 10..80),
    ) {
        let (permission_timeout, prompt_deadline) = (timeout.map(Duration::from_secs), deadline.map(Duration::from_secs));
        let settings = Settings { policy, quorum, permission_timeout, prompt_deadline, max_open_requests: 4, ..Settings::default() };
        let mut world = World::new(settings.clone());
        inputs.into_iter().chain([Move::Disk { is_full: false }]).for_each(|next| world.play(next));
        // A cancel always gets a session out of whatever it is in.
        for _ in 0..=settings.max_pending_prompts {
            [Move::Cancel(0, false), Move::Wait(10)].into_iter().for_each(|next| world.play(next));
        }

        prop_assert!(!world.machine.state.has_work());
        prop_assert_eq!(Json::of(&world.machine.stored), Json::of(&world.machine.state));
        prop_assert!(world.events().zip(1..).all(|(event, id)| event.id == id));
        prop_assert!(world.events().filter_map(|event| event.prompt).all(|prompt| world.prompts.contains_key(prompt)));
        for (id, (_, sent)) in &world.prompts {
            let ended = world.events().filter(|event| event.ends_turn() && event.prompt == Some(id)).count();
            prop_assert!(*sent <= 1 && ended == 1, "sent {sent} times, ended {ended} times");
        }
        for request in &world.requests {
            prop_assert_eq!(request.answers.len(), 1);
            let option = request.answers[0].fields().child("outcome").string("optionId");
            prop_assert!(matches!(option.as_deref(), None | Some("allow" | "reject")));
            prop_assert_eq!(option.as_deref() == Some("allow"), policy_grants(&settings, request));
        }
    }
}
