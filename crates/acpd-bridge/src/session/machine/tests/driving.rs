//! Steers, interruptions, edits and waiting prompts, while the agent's reading and writing lag behind at random.

use super::*;
use crate::agent::presets::Known;
use crate::agent::presets::driving::{ASK_FOR_STEERS, Steering};
use acpd_wire::RpcError;
use acpd_wire::meta::Delivery;

const HOUR_MS: u64 = 60 * 60 * 1000;

#[derive(Clone, Debug)]
enum Move {
    Send(Delivery),
    Cancel,
    Amend(prop::sample::Index, u8),
    AgentReads,
    AgentAsksForSteers,
    AgentFinishes,
    DaemonReads,
    Restart,
    Crash,
    Wait(u64),
}

fn any_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        2 => Just(Move::Send(Delivery::Queue)),
        6 => Just(Move::Send(Delivery::Steer)),
        1 => Just(Move::Send(Delivery::Interrupt)),
        1 => Just(Move::Cancel),
        2 => (any::<prop::sample::Index>(), 0..3u8).prop_map(|(prompt, how)| Move::Amend(prompt, how)),
        10 => Just(Move::AgentReads),
        3 => Just(Move::AgentAsksForSteers),
        4 => Just(Move::AgentFinishes),
        10 => Just(Move::DaemonReads),
        1 => Just(Move::Restart),
        1 => Just(Move::Crash),
        1 => (1..8u64).prop_map(Move::Wait),
    ]
}

struct Driven {
    machine: Machine,
    now: Now,
    hello: Arc<Hello>,
    logged: Vec<Events>,
    /// Each admitted prompt, with the text that the agent should get.
    texts: Vec<(PromptId, String)>,
    delivered: u64,
    to_agent: VecDeque<(u64, Message)>,
    from_agent: VecDeque<Heard<'static>>,
    /// The prompts that the agent has yet to answer.
    unanswered: Vec<u64>,
    /// The agent waits for the answer to its question for steers.
    is_asking: bool,
    /// Each text that reached the agent's model.
    read: Vec<String>,
}

impl Driven {
    fn new(way: Option<Steering>) -> Self {
        let supported = way == Some(Steering::ByRequest);
        let result =
            json!({"agentCapabilities": {"loadSession": true}, "_meta": {"steering": {"supported": supported}}});
        let known = [(Steering::WhenAsked, Known::Qwen), (Steering::ByPrompt, Known::Opencode)];
        let known = known.into_iter().find(|(other, _)| Some(*other) == way).map(|(_, known)| known);
        let (now, hello) = (Now::read(), Arc::new(Hello { result: Json::from(result).fields(), known }));
        let machine = Machine::new(Recovered::at(State::default(), 0), 0, Arc::default(), 0, now);
        let (logged, texts, delivered, to_agent, from_agent, unanswered, is_asking, read) = Default::default();
        Driven { machine, now, hello, logged, texts, delivered, to_agent, from_agent, unanswered, is_asking, read }
    }

    fn feed(&mut self, input: Input) -> crate::Result<Reply> {
        let mut step = self.machine.step(input, self.now);
        self.logged.extend(step.batch().map(|batch| Events::new(std::mem::take(batch.page).into())));
        let (reply, effects) = step.finish(Ok(()));
        for effect in effects {
            let process = Process { channel: "process".into(), is_editors: false, hello: self.hello.clone() };
            let answer = match effect {
                Effect::FindProcess(ticket) if self.machine.awaits(ticket) => Input::ProcessFound(Ok(process)),
                Effect::Route(_) => Input::Routed(Some(Route { early: &[], heard: 0, is_retiring: false })),
                Effect::Call { ticket, .. } if self.machine.awaits(ticket) => {
                    Input::Answered(Ok(json!({"sessionId": "s"}).into()))
                }
                Effect::Send(message, Some(once)) if once.number > self.delivered => {
                    self.delivered = once.number;
                    self.to_agent.push_back((once.number, message));
                    continue;
                }
                Effect::Unbind { .. } => {
                    (self.to_agent, self.from_agent, self.unanswered, self.is_asking) = Default::default();
                    continue;
                }
                _ => continue,
            };
            self.feed(answer).unwrap();
        }
        reply
    }

    fn send(&mut self, how: NewPrompt) {
        let text = format!("prompt {}", self.texts.len());
        let prompt = NewPrompt { params: NewPrompt::text(&text).params, ..how };
        if let Ok(Reply::Admitted(admission)) = self.feed(Input::Command(&caller(0, 0), Command::Prompt(prompt))) {
            self.texts.push((admission.prompt_id, text));
        }
    }

    fn answer(&mut self, number: u64, result: Value) {
        self.from_agent.push_back(Heard::TurnEnd { number, outcome: Ok(result.into()) });
    }

    fn finish(&mut self, stop_reason: &str) {
        std::mem::take(&mut self.unanswered)
            .into_iter()
            .for_each(|it| self.answer(it, json!({"stopReason": stop_reason})));
    }

    fn agent_reads(&mut self, number: u64, message: Message) {
        let text_of = |blocks: &Value| blocks[0]["text"].as_str().unwrap().to_owned();
        match message {
            Message::Request { method, .. } if method == method::STEER && self.unanswered.is_empty() => {
                self.answer(number, json!({"outcome": "promptRequired"}))
            }
            Message::Request { method, params, .. } => {
                self.read.push(text_of(&params.parse::<Value>().unwrap()["prompt"]));
                if method == method::STEER {
                    return self.answer(number, json!({"outcome": "injected"}));
                }
                assert!(self.unanswered.is_empty() || self.hello.steering() == Some(Steering::ByPrompt));
                self.unanswered.push(number);
            }
            Message::Response { outcome, .. } => {
                self.is_asking = false;
                let answer: Value = outcome.unwrap().parse().unwrap();
                self.read.extend(answer["items"].as_array().unwrap().iter().map(|item| text_of(&item["content"])));
            }
            Message::Notification { .. } => self.finish("cancelled"),
        }
    }

    fn play(&mut self, next: Move) {
        match next {
            Move::Send(delivery) => self.send(NewPrompt { delivery, ..NewPrompt::default() }),
            Move::Cancel => drop(self.feed(Input::Command(&caller(0, 0), Command::Cancel(&Cancel::Running)))),
            Move::Amend(index, how) if !self.texts.is_empty() => {
                let (id, text) = index.get(&self.texts).clone();
                let edited = text + " edited";
                let amendment = [Amendment::Text(&edited), Amendment::First, Amendment::Remove][usize::from(how)];
                if self.feed(Input::Command(&caller(0, 0), Command::Amend(&id, amendment))).is_ok() && how == 0 {
                    index.get_mut(&mut self.texts).1 = edited;
                }
            }
            Move::AgentReads => self.to_agent.pop_front().into_iter().for_each(|(n, it)| self.agent_reads(n, it)),
            Move::AgentAsksForSteers
                if self.hello.known == Some(Known::Qwen) && !self.unanswered.is_empty() && !self.is_asking =>
            {
                self.is_asking = true;
                self.from_agent.push_back(Heard::Request {
                    id: 1.into(),
                    method: ASK_FOR_STEERS.into(),
                    params: Json::empty(),
                })
            }
            Move::AgentFinishes if !self.is_asking => self.finish("end_turn"),
            Move::DaemonReads => {
                let line = |heard| Line { end: self.machine.read + 1, session: "s".into(), heard };
                let lines = Vec::from_iter(self.from_agent.pop_front().map(line));
                self.feed(Input::Heard { lines: &lines, verdicts: &[] }).unwrap();
            }
            Move::Restart => {
                let (old, hello) = (&self.machine, self.hello.clone());
                let (log, is_awake) = (Recovered::at(Json::of(&old.stored).parse().unwrap(), old.read), old.is_awake());
                self.machine = Machine::new(log, old.live.last_event_id, old.settings.clone(), 0, self.now);
                self.feed(if is_awake { Input::Adopted(hello) } else { Input::Orphaned }).unwrap();
                // The agent has given up on a question that no daemon read.
                if self.from_agent.iter().any(|heard| matches!(heard, Heard::Request { .. })) {
                    self.finish("end_turn");
                    (0..self.from_agent.len()).for_each(|_| self.play(Move::DaemonReads));
                }
            }
            Move::Crash => drop(self.feed(Input::AgentEnded(&Error::Interrupted))),
            Move::Wait(seconds) => {
                (self.now.instant, self.now.ms) =
                    (self.now.instant + Duration::from_secs(seconds), self.now.ms + seconds * 1000);
                self.feed(Input::Tick { agent_is_read: true }).unwrap();
            }
            _ => {}
        }
    }

    /// Lets the agent read all that it has been sent, and the daemon all that the agent has written.
    fn exchange(&mut self) {
        while !(self.to_agent.is_empty() && self.from_agent.is_empty()) {
            [Move::AgentReads, Move::DaemonReads].into_iter().for_each(|next| self.play(next));
        }
    }

    fn run_out(&mut self) {
        for _ in 0..=self.texts.len() {
            self.exchange();
            self.finish("end_turn");
        }
        self.exchange();
    }

    fn meet_limit(&mut self, resets_in_ms: u64) {
        self.exchange();
        let resets_at = crate::export::time_text(self.now.ms + resets_in_ms);
        let outcome = Err(RpcError::new(-32003, "limit").with_data(json!({"resetsAt": resets_at})));
        self.from_agent.push_back(Heard::TurnEnd { number: self.unanswered.pop().unwrap(), outcome });
        self.exchange();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_prompt_is_doubled_or_lost_in_silence(
        way in prop::sample::select(vec![0, 1, 2, 3]),
        moves in prop::collection::vec(any_move(), 1..70),
    ) {
        let ways = [None, Some(Steering::ByRequest), Some(Steering::WhenAsked), Some(Steering::ByPrompt)];
        let mut world = Driven::new(ways[way]);
        moves.into_iter().for_each(|next| world.play(next));
        world.run_out();
        for (id, text) in &world.texts {
            let own = Vec::from_iter(world.logged.iter().flat_map(Events::all).filter(|event| event.prompt == Some(id)));
            let ends = Vec::from_iter(own.iter().filter(|event| event.ends_turn()));
            let echoes = own.iter().filter(|event| event.data.contains("user_message_chunk")).count();
            let times_read = world.read.iter().filter(|read| *read == text).count();
            prop_assert_eq!(ends.len(), 1, "{}", text);
            prop_assert!(times_read <= echoes && echoes <= 1, "{text}: read {times_read}, shown {echoes}");
            let has_finished = ends[0].data.contains("end_turn");
            prop_assert!(times_read == 1 || !has_finished, "{text} finished unread");
            let was_steered = own.iter().any(|event| event.kind == kind::STEERED);
            let is_doubted = own.iter().any(|event| event.data.contains("steer_unread"));
            prop_assert!(!was_steered || has_finished || is_doubted, "{text} was cut short with no warning");
        }
        prop_assert!(world.read.iter().all(|read| world.texts.iter().any(|(_, text)| text == read)));
    }
}

#[test]
fn a_later_prompt_runs_soon_after_a_suspended_machine_wakes_and_keeps_no_agent_awake() {
    let mut world = Driven::new(None);
    world.send(NewPrompt { not_before: Some(world.now.ms + HOUR_MS), ..NewPrompt::default() });
    world.send(NewPrompt::default());
    world.run_out();
    assert_eq!(world.read, ["prompt 1"]);
    assert!(matches!(world.feed(Input::Sleep), Ok(Reply::Touched(true))));
    assert!(!world.machine.is_at_rest());

    world.now.ms += 2 * HOUR_MS;
    world.play(Move::Wait(10));
    world.run_out();
    assert_eq!(world.read, ["prompt 1", "prompt 0"]);
}

#[test]
fn a_session_carries_on_after_a_limit_twice_at_most_and_before_its_queue() {
    let mut world = Driven::new(None);
    world.send(NewPrompt { resume_after_limit: Some(true), ..NewPrompt::default() });
    world.send(NewPrompt::default());
    for reads in 1..=3 {
        world.meet_limit(HOUR_MS);
        world.play(Move::Restart);
        world.play(Move::Wait(HOUR_MS / 1000 - 1));
        world.exchange();
        assert_eq!(world.read.len(), reads);
        world.play(Move::Wait(30));
    }
    world.run_out();
    assert_eq!(
        Vec::from_iter(world.read.iter().map(|text| &text[..8])),
        ["prompt 0", "The usag", "The usag", "prompt 1"]
    );
}

#[test]
fn nothing_carries_on_for_a_token_that_has_ended_or_a_task_that_was_handed_over() {
    for fact in [Input::Revoked("person0"), Input::HandedOver] {
        let mut world = Driven::new(None);
        world.send(NewPrompt { resume_after_limit: Some(true), ..NewPrompt::default() });
        world.meet_limit(HOUR_MS);
        assert!(world.machine.remembered_people().contains("person0"));
        world.feed(fact).unwrap();
        assert!(!world.machine.has_queue());
    }
}

#[test]
fn a_steer_that_a_dying_agent_never_answered_is_neither_called_taken_nor_sent_again() {
    let mut world = Driven::new(Some(Steering::ByRequest));
    [Move::Send(Delivery::Queue), Move::AgentReads, Move::Send(Delivery::Steer), Move::Crash]
        .into_iter()
        .for_each(|next| world.play(next));
    world.run_out();
    assert_eq!(world.read, ["prompt 0"]);
    let events = || world.logged.iter().flat_map(Events::all);
    assert!(
        events().all(|event| event.kind != kind::STEERED) && events().any(|event| event.data.contains("steer_unread"))
    );
}

#[test]
fn only_a_later_success_on_the_same_model_lifts_a_hold() {
    let mut world = Driven::new(None);
    (0..2).for_each(|_| world.send(NewPrompt::default()));
    world.meet_limit(HOUR_MS);
    let now = world.now.ms;
    for (began, model, is_held) in [(now - 1, None, true), (now, Some("other".into()), true), (now, None, false)] {
        world.feed(Input::Limit(&LimitNews::Works { began, model })).unwrap();
        assert_eq!(world.machine.summary().held_until.is_some(), is_held);
    }
}
