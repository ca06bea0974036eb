//! Clients that check every chunk they hear against the prompts they sent, for the chaos test and the soak.

pub mod acp;
pub mod console;
pub mod editor;
pub mod rest;
pub mod steerer;

use acpd_testkit::{Daemon, PATIENCE};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// The agent exits in every third turn of the client with this name.
pub const CRASHER: &str = "crasher";
/// Each turn of the client with this name is more than its socket holds.
const LAGGARD: &str = "laggard";

const BIG_BYTES: usize = 2_500_000;
/// Prompts that a client has outstanding: one runs and the others wait.
const WINDOW: usize = 3;

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

pub fn allow() -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": "allow"}})
}

pub fn is_turn_end(event: &Value) -> bool {
    event["type"] == "turn_complete" || event["type"] == "turn_error"
}

pub fn agent_text(update: &Value) -> &str {
    update["content"]["text"].as_str().filter(|_| update["sessionUpdate"] == "agent_message_chunk").unwrap_or_default()
}

/// What the clients and the test share.
#[derive(Default)]
pub struct Run {
    seed: u64,
    /// About how long a client rests after a turn.
    pause: Duration,
    /// One prompt in this many is large, and so is one reply.
    big_every: u64,
    /// The statuses after which a REST client repeats its call.
    outages: &'static [u16],
    finishing: Cell<bool>,
    pauses: Cell<u64>,
    /// The prompts of each session, in the order they were sent.
    sent: RefCell<HashMap<String, Vec<Turn>>>,
    /// When each client last saw a turn end.
    progress: RefCell<HashMap<String, Instant>>,
}

impl Run {
    pub fn new(seed: u64, pause: Duration, big_every: u64) -> Run {
        Run { seed, pause, big_every, ..Run::default() }
    }

    /// A hub and its balancer answer in place of a daemon that they cannot reach.
    #[allow(dead_code, reason = "only the hub's chaos test calls it")]
    pub fn behind_a_hub(self) -> Run {
        Run { outages: &[502, 503], ..self }
    }

    pub fn random(&self, about: impl std::hash::Hash, below: u64) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, about)) % below
    }

    /// Each client leaves once its turns have ended.
    pub fn finish(&self) {
        self.finishing.set(true);
    }

    fn goes_on(&self) -> bool {
        !self.finishing.get()
    }

    /// Numbers a client's rounds. There are at least `kinds`, so that a short run has one of each kind.
    fn rounds(&self, kinds: usize) -> impl Iterator<Item = usize> {
        (0..).take_while(move |&round| round < kinds || self.goes_on())
    }

    async fn rest(&self, pauses: u32) {
        for _ in (0..pauses).take_while(|_| self.goes_on() && !self.pause.is_zero()) {
            let share = self.random(self.pauses.replace(self.pauses.get() + 1), 200);
            sleep(self.pause.mul_f64(share as f64 / 100.0)).await;
        }
    }

    fn next_turn(&self, client: &str, session: &str) -> Turn {
        let mut sent = self.sent.borrow_mut();
        let turns = sent.entry(session.into()).or_default();
        let name = format!("{client}-{}", turns.len());
        let roll = |what: &str, below| self.random((&name, what), below);
        turns.push(Turn {
            flood: if client == LAGGARD { (300, 20_000) } else { (roll("flood", 300), 64) },
            pace: roll("pace", 60),
            questions: roll("questions", 3),
            big_in: roll("in", self.big_every) == 0,
            big_out: roll("out", self.big_every) == 0,
            crashes: client == CRASHER && turns.len() % 3 == 1,
            name,
        });
        turns.last().unwrap().clone()
    }

    pub fn note_progress(&self, client: &str) {
        self.progress.borrow_mut().insert(client.into(), Instant::now());
    }

    /// Waits until every client has seen another turn end, so that none is carried through by the others.
    pub async fn await_progress(&self) {
        let began = Instant::now();
        let behind = || self.progress.borrow().iter().find(|(_, at)| **at < began).map(|(client, _)| client.clone());
        while let Some(client) = behind() {
            assert!(began.elapsed() < PATIENCE, "{client} is stuck");
            sleep(Duration::from_millis(2)).await;
        }
    }

    /// The agent got each prompt once, whole and in order, and one answer to each question. A `steered` session has its
    /// own audit.
    pub fn audit_the_agent(&self, daemon: &Daemon, steered: Option<&str>) {
        let (mut prompts, mut answered) = (HashMap::<String, usize>::new(), HashSet::new());
        let (sent, mut starts) = (self.sent.borrow(), HashMap::<String, usize>::new());
        for message in daemon.agent.journal() {
            assert!(message.get("unreadable").is_none(), "the agent got a broken line");
            // In a long run a pid comes round again.
            let life = starts.entry(message["pid"].to_string()).or_default();
            match message["method"].as_str() {
                Some(_) if message["params"]["sessionId"].as_str().is_some_and(|id| Some(id) == steered) => {}
                Some("$start") => *life += 1,
                Some("session/prompt") => {
                    let session = message["params"]["sessionId"].as_str().unwrap();
                    let count = prompts.entry(session.into()).or_default();
                    let turn = sent[session].get(*count).expect("no prompt ran twice");
                    assert!(message["params"]["prompt"] == turn.prompt(), "another prompt ran as {}", turn.name);
                    *count += 1;
                }
                Some(method) => assert_ne!(method, "session/cancel"),
                None => {
                    let request = (message["pid"].to_string(), *life, message["id"].to_string());
                    assert!(answered.insert(request), "a second answer: {message}");
                }
            }
        }
        assert_eq!(prompts, sent.iter().map(|(session, turns)| (session.clone(), turns.len())).collect());
        let total = |count: fn(&Turn) -> u64| sent.values().flatten().map(count).sum::<u64>();
        assert_eq!(answered.len() as u64, total(|turn| turn.questions));
        println!(
            "{} sessions, {} turns, {} chunks, {} questions, {} large messages, {} agent crashes",
            sent.len(),
            total(|_| 1),
            total(|turn| turn.chunks().len() as u64),
            answered.len(),
            total(|turn| u64::from(turn.big_in) + u64::from(turn.big_out)),
            total(|turn| turn.crashes.into()),
        );
    }
}

#[derive(Clone)]
struct Turn {
    name: String,
    /// How many chunks, of how many bytes.
    flood: (u64, usize),
    pace: u64,
    questions: u64,
    big_in: bool,
    big_out: bool,
    crashes: bool,
}

impl Turn {
    fn prompt(&self) -> Value {
        let Turn { name, flood: (chunks, bytes), pace, questions, .. } = self;
        let steps = [
            format!("echo <{name}"),
            format!("flood {chunks} {bytes}"),
            format!("repeat {questions} ask {}", json!({"toolCall": {"toolCallId": format!("{name}-$N")}})),
            format!("repeat {} big {BIG_BYTES}", u8::from(self.big_out)),
            format!("pace {pace} 1000"),
            if self.crashes { "crash" } else { "echo >" }.into(),
        ];
        let context = "c".repeat(if self.big_in { BIG_BYTES } else { 1 });
        json!([{"type": "text", "text": context}, {"type": "text", "text": steps.join(" ;; ")}])
    }

    /// The agent's chunks, as [`Heard`] notes them.
    fn chunks(&self) -> Vec<String> {
        let numbered = |(count, bytes)| (0..count).map(move |number: u64| format!("{number} of {bytes}"));
        let answers = (0..self.questions).map(|_| format!("result {}", allow()));
        let middle = numbered(self.flood).chain(answers).chain(numbered((self.big_out.into(), BIG_BYTES)));
        let last = if self.crashes { "crashing" } else { ">" };
        let first = [format!("<{}", self.name)].into_iter();
        first.chain(middle).chain(numbered((self.pace, 64))).chain([last.into()]).collect()
    }

    /// The numbers of its numbered chunks.
    fn sequence(&self) -> Vec<u64> {
        [self.flood.0, self.big_out.into(), self.pace].into_iter().flat_map(|count| 0..count).collect()
    }
}

/// What a client has heard of the turn that is running.
#[derive(Default)]
struct Heard {
    chunks: Vec<String>,
    finished: usize,
}

impl Heard {
    fn update(&mut self, update: &Value) {
        let text = agent_text(update);
        match text.strip_prefix('~').and_then(|rest| rest.split_once(':')) {
            Some((number, _)) => self.chunks.push(format!("{number} of {}", text.len())),
            None if text.is_empty() => {}
            None => self.chunks.push(text.into()),
        }
    }

    fn turn_ends(&mut self, run: &Run, session: &str, end: &Value) {
        let turn = &run.sent.borrow()[session][self.finished];
        let (field, expected) = if turn.crashes { ("code", "channel_closed") } else { ("stopReason", "end_turn") };
        assert_eq!(end[field], expected, "{} ended with {end}", turn.name);
        assert_eq!(std::mem::take(&mut self.chunks), turn.chunks(), "in {}", turn.name);
        self.finished += 1;
    }
}
