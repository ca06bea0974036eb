//! The promises of a session under any order of inputs, on a fake clock and with no I/O.

use super::*;
use crate::agent::instance::{Heard, Line};
use crate::log::Events;
use crate::session::state::Memory;
use crate::{Person, Policy, Role};
use acpd_wire::{Object, method};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::{BTreeSet, HashMap};

const PEOPLE: u64 = 4;

#[derive(Clone, Debug)]
enum Input {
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
}

fn input() -> impl Strategy<Value = Input> {
    let (person, index) = (|| 0..PEOPLE, any::<prop::sample::Index>);
    let option = prop::sample::select(&["allow", "allow", "reject", "__cancelled__", "invented"][..]);
    prop_oneof![
        3 => person().prop_map(Input::Prompt),
        4 => Just(Input::Ask),
        12 => (person(), index(), option).prop_map(|(who, request, option)| Input::Vote(who, request, option)),
        5 => (person(), 0..2u64).prop_map(|(who, device)| Input::Join(who, device)),
        1 => (person(), 0..2u64).prop_map(|(who, device)| Input::Leave(who, device)),
        1 => (person(), any::<bool>()).prop_map(|(who, own)| Input::Cancel(who, own)),
        1 => index().prop_map(Input::Withdraw),
        2 => Just(Input::EndTurn),
        1 => (1..8u64).prop_map(Input::Wait),
        1 => Just(Input::Restart),
    ]
}

/// Even people are on the daemon's machine.
fn caller(who: u64, device: u64) -> Caller {
    let person = Person { name: Some(format!("person{who}")), role: Role::Operator };
    Caller { person, client: Some(format!("client{who}-{device}").into()), local: who.is_multiple_of(2) }
}

/// What the test itself knows of a request, kept apart from the rules under test.
#[derive(Default)]
struct Request {
    id: Option<String>,
    prompter: Option<u64>,
    present: BTreeSet<u64>,
    /// Each person's latest vote for an offered option.
    votes: HashMap<u64, &'static str>,
    allowed_by: BTreeSet<u64>,
    answers: Vec<Json>,
}

struct World {
    machine: Machine,
    requests: Vec<Request>,
    /// Each admitted prompt: its sender, how often the agent got it, and how often it ended.
    prompts: HashMap<String, (u64, usize, usize)>,
    prompter: Option<u64>,
    /// The highest number that the keeper has passed on.
    delivered: u64,
    turn: Option<u64>,
}

impl World {
    fn hear(&mut self, heard: Heard) {
        self.machine.hear(&[Line { end: self.machine.read + 1, session: "s".into(), heard }]);
    }

    fn apply(&mut self, input: Input) {
        match input {
            Input::Prompt(who) => {
                if let Ok((admission, change)) = self.machine.admit(&caller(who, 0), NewPrompt::text("hi")) {
                    self.prompts.insert(admission.prompt_id.to_string(), (who, 0, 0));
                    self.machine.admitted(change);
                }
            }
            Input::Ask if self.machine.link == Link::Awake => {
                let present = self.machine.present.keys().map(|seat| seat / 2).collect();
                let options =
                    json!([{"optionId": "allow", "kind": "allow_once"}, {"optionId": "reject", "kind": "reject_once"}]);
                let (number, params) = (self.requests.len() as u64, json!({"options": options}).into());
                self.hear(Heard::Request { id: number.into(), method: method::REQUEST_PERMISSION.into(), params });
                let id = self
                    .machine
                    .state
                    .ballots
                    .iter()
                    .find(|ballot| ballot.agent_request == number.into())
                    .map(|ballot| ballot.id.clone());
                self.requests.push(Request { id, prompter: self.prompter, present, ..Request::default() });
            }
            Input::Vote(who, index, option) if !self.requests.is_empty() => {
                let request = index.get_mut(&mut self.requests);
                if request.answers.is_empty() && matches!(option, "allow" | "reject") {
                    request.votes.insert(who, option);
                    request.allowed_by.extend((option == "allow").then_some(who));
                }
                let answer = Object::default().with("outcome", json!({"outcome": "selected", "optionId": option}));
                let _ = self.machine.vote(&caller(who, 1), request.id.as_deref().unwrap_or("none"), answer);
            }
            Input::Join(who, device) => drop(self.machine.present.insert(who * 2 + device, caller(who, device))),
            Input::Leave(who, device) => drop(self.machine.present.remove(&(who * 2 + device))),
            Input::Cancel(who, own) => {
                self.machine.cancel(&caller(who, 0), if own { &Cancel::Own } else { &Cancel::Running });
            }
            Input::Withdraw(index) if !self.requests.is_empty() => {
                self.hear(Heard::Withdrawn((index.index(self.requests.len()) as u64).into()))
            }
            Input::EndTurn => {
                if let Some(number) = self.turn.take() {
                    self.hear(Heard::TurnEnd { number, outcome: Ok(json!({"stopReason": "end_turn"}).into()) });
                }
            }
            Input::Wait(seconds) => {
                self.machine.now.instant += Duration::from_secs(seconds);
                self.machine.now.ms += seconds * 1000;
                self.machine.ring_alarms();
            }
            Input::Restart if self.machine.link == Link::Awake => {
                let old = &self.machine;
                let state = Json::of(&old.state).parse().unwrap();
                self.machine =
                    Machine::new(state, old.last_id, old.read, old.settings.clone(), Rules::default(), old.now);
                self.machine.adopted();
            }
            _ => {}
        }
        self.carry_out();
    }

    fn carry_out(&mut self) {
        while !self.machine.effects.is_empty() {
            for effect in std::mem::take(&mut self.machine.effects) {
                match effect {
                    Effect::Wake => {
                        self.machine.woke("process".into(), "s".into(), Memory::Stored);
                        self.machine.wake_finished(None);
                    }
                    Effect::Send(message, Some(once)) if once.number > self.delivered => {
                        self.delivered = once.number;
                        self.agent_gets(message, once.number);
                    }
                    _ => {}
                }
            }
        }
        for event in Events::new(std::mem::take(&mut self.machine.draft).into()).iter() {
            let Some(prompt) = event.prompt.and_then(|id| self.prompts.get_mut(id)) else { continue };
            prompt.2 += usize::from(event.ends_turn());
            if event.data.contains("user_message_chunk") {
                self.prompter = Some(prompt.0);
            }
        }
    }

    fn agent_gets(&mut self, message: Message, number: u64) {
        match message {
            Message::Response { id, outcome } => {
                self.requests[id.to_string().parse::<usize>().unwrap()].answers.push(outcome.unwrap())
            }
            Message::Request { .. } => {
                self.turn = Some(number);
                self.prompts.get_mut(&self.machine.state.turn.as_ref().unwrap().prompt.id).unwrap().1 += 1;
            }
            Message::Notification { .. } => {}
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

fn machine(settings: Settings) -> Machine {
    Machine::new(State::default(), 0, 0, settings.into(), Rules::default(), Now::read())
}

fn queue(machine: &mut Machine, prompt: NewPrompt) -> crate::Result<Admission> {
    let (admission, change) = machine.admit(&caller(0, 0), prompt)?;
    machine.admitted(change);
    Ok(admission)
}

/// Makes `params` exactly this large.
fn pad(params: &mut Object, bytes: usize) {
    params.set("padding", "");
    let missing = bytes - crate::session::params::size_of_params(params);
    params.set("padding", "x".repeat(missing));
}

#[test]
fn pending_prompts_are_bounded_in_bytes_too() {
    let mut machine = machine(Settings { max_pending_prompts: 0, ..Settings::default() });
    let mut prompt = NewPrompt::text("hi");
    let mut larger = prompt.clone();
    pad(&mut prompt.params, 1 << 20);
    pad(&mut larger.params, (1 << 20) + 1);
    assert!((0..127).all(|_| queue(&mut machine, prompt.clone()).is_ok()));
    assert_eq!(queue(&mut machine, larger).unwrap_err().code(), "prompt_queue_full");
    assert!(queue(&mut machine, prompt.clone()).is_ok());
    assert_eq!(queue(&mut machine, prompt.clone()).unwrap_err().code(), "prompt_queue_full");
    machine.cancel(&caller(0, 0), &Cancel::Running);
    assert!(queue(&mut machine, prompt).is_ok());
}

#[test]
fn a_prompt_keeps_its_key_until_it_has_ended_however_many_come_and_go() {
    let mut machine = machine(Settings::default());
    let keyed = |key: &str| NewPrompt { key: Some(key.into()), ..NewPrompt::text("hi") };
    queue(&mut machine, keyed("running")).unwrap();
    for key in 0..600 {
        let queued = queue(&mut machine, keyed(&key.to_string())).unwrap();
        machine.cancel(&caller(0, 0), &Cancel::Prompt(queued.prompt_id));
    }
    assert_eq!(machine.state.keys.len(), 512);
    assert!(queue(&mut machine, keyed("running")).unwrap().repeated);
}

#[test]
fn open_requests_are_bounded_in_bytes_too() {
    let mut machine = machine(Settings::default());
    let params = Object::default().with("options", json!([{"optionId": "allow"}]));
    machine.requested(0.into(), method::REQUEST_PERMISSION.into(), params.clone());
    let megabyte = Json::of(&"x".repeat(1 << 20));
    let first = &mut machine.state.ballots[0].params;
    (0..63).for_each(|key| first.insert(&key.to_string(), megabyte.clone()));
    for (id, bytes, open) in [(1, (64 << 20) + 1, 1), (2, 64 << 20, 2)] {
        pad(&mut machine.state.ballots[0].params, bytes);
        machine.requested(id.into(), method::REQUEST_PERMISSION.into(), params.clone());
        assert_eq!(machine.state.ballots.len(), open);
    }
}

#[test]
fn a_session_leaves_a_retiring_process_once_its_last_request_is_aborted() {
    let mut machine = machine(Settings::default());
    machine.woke("process".into(), "s".into(), Memory::Stored);
    machine.requested(0.into(), method::ELICIT.into(), Object::default());
    machine.leave_when_idle();
    let request = machine.state.ballots[0].id.clone();
    machine.vote(&caller(0, 0), &request, Object::default().with("action", "cancel")).unwrap();
    assert_eq!(machine.link, Link::Asleep);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn every_request_gets_one_answer_that_the_policy_granted_and_every_prompt_ends_once(
        policy in prop::sample::select(&[Policy::FirstResponder, Policy::Designated, Policy::Consensus, Policy::Consensus, Policy::LocalOnly][..]),
        quorum in prop::option::of(1..5usize),
        timeout in prop::option::of(1..10u64),
        deadline in prop::option::of(3..20u64),
        inputs in prop::collection::vec(input(), 10..80),
    ) {
        let (permission_timeout, prompt_deadline) = (timeout.map(Duration::from_secs), deadline.map(Duration::from_secs));
        let settings = Settings { policy, quorum, permission_timeout, prompt_deadline, max_open_requests: 4, ..Settings::default() };
        let machine = machine(settings.clone());
        let mut world = World { machine, requests: Vec::new(), prompts: HashMap::new(), prompter: None, delivered: 0, turn: None };
        inputs.into_iter().for_each(|input| world.apply(input));
        // A cancel always gets a session out of whatever it is in.
        for _ in 0..=settings.max_pending_prompts {
            [Input::Cancel(0, false), Input::Wait(10)].into_iter().for_each(|input| world.apply(input));
        }

        prop_assert!(!world.machine.state.has_work());
        for (_, sent, ended) in world.prompts.values() {
            prop_assert!(*sent <= 1 && *ended == 1, "sent {sent} times, ended {ended} times");
        }
        for request in &world.requests {
            prop_assert_eq!(request.answers.len(), 1);
            let option = request.answers[0].fields().child("outcome").string("optionId");
            prop_assert!(matches!(option.as_deref(), None | Some("allow" | "reject")));
            prop_assert_eq!(option.as_deref() == Some("allow"), policy_grants(&settings, request));
        }
    }
}
