//! Kills the daemon again and again while sessions stream, ask and queue, and then counts everything.
//!
//! `CHAOS_KILLS` sets the number of kills, and `CHAOS_SEED` the scripts and the pauses between kills.

mod editor;
mod rest;

use crate::{agent_text, allow, durable, stops_and_leaves_nothing};
use acpd_testkit::{Daemon, PATIENCE, script_agent_binary};
use futures_util::future::join_all;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::process::Stdio;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const BIG_BYTES: usize = 2_500_000;
/// Prompts that a REST client has outstanding: one runs and the others wait.
const WINDOW: usize = 3;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// What the clients and the killer share.
struct Run {
    seed: u64,
    killing: Cell<bool>,
    /// The prompts of each session, in the order they were sent.
    sent: RefCell<HashMap<String, Vec<Turn>>>,
    /// When each client last saw a turn end.
    progress: RefCell<HashMap<String, Instant>>,
}

impl Run {
    fn random(&self, about: impl std::hash::Hash, below: u64) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, about)) % below
    }

    fn next_turn(&self, client: &str, session: &str) -> Turn {
        let mut sent = self.sent.borrow_mut();
        let turns = sent.entry(session.into()).or_default();
        let name = format!("{client}-{}", turns.len());
        let roll = |what: &str, below| self.random((&name, what), below);
        turns.push(Turn {
            flood: roll("flood", 300),
            pace: roll("pace", 60),
            questions: roll("questions", 3),
            big_in: roll("in", 20) == 0,
            big_out: roll("out", 20) == 0,
            name,
        });
        turns.last().unwrap().clone()
    }

    fn turns_of(&self, session: &str) -> Vec<Turn> {
        self.sent.borrow().get(session).cloned().unwrap_or_default()
    }

    fn note_progress(&self, client: &str) {
        self.progress.borrow_mut().insert(client.into(), Instant::now());
    }

    /// Waits until every client has seen another turn end, so that none is carried through by the others.
    async fn await_progress(&self) {
        let began = Instant::now();
        let behind = || self.progress.borrow().iter().find(|(_, at)| **at < began).map(|(client, _)| client.clone());
        while let Some(client) = behind() {
            assert!(began.elapsed() < PATIENCE, "{client} is stuck");
            sleep(Duration::from_millis(2)).await;
        }
    }
}

#[derive(Clone)]
struct Turn {
    name: String,
    flood: u64,
    pace: u64,
    questions: u64,
    big_in: bool,
    big_out: bool,
}

impl Turn {
    fn prompt(&self) -> Value {
        let Turn { name, flood, pace, questions, .. } = self;
        let big = format!("repeat {} big {BIG_BYTES}", u8::from(self.big_out));
        let script = format!(
            "echo <{name} ;; flood {flood} 64 ;; repeat {questions} ask ;; {big} ;; pace {pace} 1000 ;; echo >"
        );
        let context = "c".repeat(if self.big_in { BIG_BYTES } else { 1 });
        json!([{"type": "text", "text": context}, {"type": "text", "text": script}])
    }

    /// The agent's chunks, as [`Heard`] notes them.
    fn chunks(&self) -> Vec<String> {
        let numbered = |count, bytes| (0..count).map(move |number: u64| format!("{number} of {bytes}"));
        let answers = (0..self.questions).map(|_| format!("result {}", allow()));
        let middle = numbered(self.flood, 64).chain(answers).chain(numbered(self.big_out.into(), BIG_BYTES));
        [format!("<{}", self.name)]
            .into_iter()
            .chain(middle)
            .chain(numbered(self.pace, 64))
            .chain([">".into()])
            .collect()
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
        let turn = &run.turns_of(session)[self.finished];
        assert_eq!(end["stopReason"], "end_turn", "{} ended with {end}", turn.name);
        assert_eq!(std::mem::take(&mut self.chunks), turn.chunks(), "in {}", turn.name);
        self.finished += 1;
    }
}

/// Starts a daemon and kills it without waiting for it to listen.
async fn kill_in_recovery(daemon: &Daemon, after: Duration) {
    let (port, agent) = (daemon.port().to_string(), script_agent_binary());
    let mut command = daemon.command(&["serve", "--port", &port, "--data-dir", "$ROOT/data", "--"]);
    command.args([&agent, daemon.agent.directory()]).stdout(Stdio::null());
    let stderr = std::fs::File::options().append(true).open(daemon.root.join("stderr")).unwrap();
    let mut child = command.stderr(stderr).spawn().unwrap();
    sleep(after).await;
    assert_eq!(child.try_wait().unwrap(), None, "the daemon could not start");
    child.kill().await.unwrap();
}

async fn kill(run: &Run, daemon: &mut Daemon, kills: u64) {
    let mut start_up = Duration::from_millis(50);
    for kill in 0..kills {
        if kill % 4 == 1 {
            kill_in_recovery(daemon, start_up.mul_f64(run.random(kill, 120) as f64 / 100.0)).await;
        } else {
            if kill % 20 == 0 {
                run.await_progress().await;
            }
            sleep(Duration::from_millis(run.random(kill, 80))).await;
            daemon.kill().await;
        }
        if (kill + 1) % 4 != 1 || kill + 1 == kills {
            let began = Instant::now();
            daemon.start_again().await;
            start_up = began.elapsed();
        }
    }
    run.killing.set(false);
}

/// The agent got each prompt once, whole and in order, and one answer to each question.
fn audit_the_agent(run: &Run, daemon: &Daemon) {
    let (mut prompts, mut answered) = (HashMap::<String, usize>::new(), HashSet::new());
    let sent = run.sent.borrow();
    for message in daemon.agent.journal() {
        assert!(message.get("unreadable").is_none(), "the agent got a broken line");
        match message["method"].as_str() {
            Some("session/prompt") => {
                let session = message["params"]["sessionId"].as_str().unwrap();
                let count = prompts.entry(session.into()).or_default();
                let turn = sent[session].get(*count).expect("no prompt ran twice");
                assert!(message["params"]["prompt"] == turn.prompt(), "another prompt came in place of {}", turn.name);
                *count += 1;
            }
            Some(method) => assert_ne!(method, "session/cancel"),
            None => assert!(answered.insert(message["id"].to_string()), "a second answer: {message}"),
        }
    }
    assert_eq!(prompts, sent.iter().map(|(session, turns)| (session.clone(), turns.len())).collect());
    let turns = || sent.values().flatten();
    assert_eq!(answered.len() as u64, turns().map(|turn| turn.questions).sum::<u64>());
    assert_eq!(daemon.agent.received("$start").len(), 1);
    let (chunks, big) = turns().fold((0, 0), |(chunks, big), turn| {
        (chunks + turn.chunks().len(), big + usize::from(turn.big_in) + usize::from(turn.big_out))
    });
    let (sessions, turns, questions) = (sent.len(), turns().count(), answered.len());
    println!("{sessions} sessions, {turns} turns, {chunks} chunks, {questions} questions, {big} large messages");
}

#[tokio::test]
async fn nothing_is_lost_doubled_or_reordered_however_often_the_daemon_is_killed() {
    let (kills, seed) = (setting("CHAOS_KILLS", 40), setting("CHAOS_SEED", 1));
    let run = Run { seed, killing: true.into(), sent: RefCell::default(), progress: RefCell::default() };
    let mut daemon = durable().start().await;
    let endpoint = daemon.endpoint.clone();
    let editors = ["editor", "other-editor"].map(|name| editor::drive(&run, name, daemon.command(&["connect"])));
    let residents = ["script", "other-script"].map(|name| rest::stay(&run, name, &endpoint));
    let names = ["editor", "other-editor", "script", "other-script", "visitor"];
    names.into_iter().for_each(|name| run.note_progress(name));
    tokio::join!(
        join_all(editors),
        join_all(residents),
        rest::visit(&run, "visitor", &endpoint),
        kill(&run, &mut daemon, kills)
    );
    audit_the_agent(&run, &daemon);
    stops_and_leaves_nothing(daemon).await;
}
