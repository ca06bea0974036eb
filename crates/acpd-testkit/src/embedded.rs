//! The bridge inside the test, with the scripted agent in memory and a clock that the test moves.

use crate::{PATIENCE, Store, within};
use acpd_bridge::agent::channel::{Exit, Launch};
use acpd_bridge::agent::memory::InMemory;
use acpd_bridge::{AgentSpec, Bridge, Builder, Caller, NewPrompt, Session, Settings, Setup};
use serde_json::Value;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use tempfile::TempDir;

/// For `#[tokio::test(start_paused = true)]`. It derefs to its [`Bridge`]. Time stands still but in [`pass`](Self::pass).
pub struct Embedded {
    pub bridge: Bridge,
    pub agent: Store,
    pub workspace: PathBuf,
    brake: Mutex<Option<mpsc::Sender<()>>>,
    _scratch: TempDir,
}

/// An event of a session.
#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    pub kind: String,
    pub prompt: Option<String>,
    pub data: Value,
}

/// A session, with every command coming from [`Caller::owner`]. It derefs to its [`Session`].
#[derive(Clone)]
pub struct Conversation(pub Session);

impl Embedded {
    /// `agent` is the scripted agent's [`Config`](acpd_script_agent::Config).
    pub async fn start(settings: Settings, agent: Value) -> Embedded {
        Embedded::start_with(agent, |builder| builder.settings(settings)).await
    }

    pub async fn start_with(agent: Value, change: impl FnOnce(Builder) -> Builder) -> Embedded {
        let (brake, scratch) = (brake(), tempfile::tempdir().unwrap());
        let workspace = scratch.path().canonicalize().unwrap().join("workspace");
        std::fs::create_dir(&workspace).unwrap();
        let store = Store::in_memory(scratch.path().join("agent"));
        store.configure(&agent);
        let shared = store.clone();
        let channels = InMemory::new(move |launch: Launch, io| {
            let store = shared.clone();
            async move {
                let env = launch.env.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
                let ended = acpd_script_agent::in_memory(io, store, &launch.cwd, env).await;
                Exit { code: Some(ended.code), signal: None, stderr: ended.stderr }
            }
        });
        let builder = Bridge::builder(scratch.path().join("data")).workspace(&workspace).channels(Arc::new(channels));
        let bridge = change(builder.agent(AgentSpec::from_command(vec!["script-agent".into()]))).start().await.unwrap();
        Embedded { bridge, agent: store, workspace, brake: Some(brake).into(), _scratch: scratch }
    }

    /// Lets `time` go by, with every timer in it firing in order.
    pub async fn pass(&self, time: Duration) {
        self.brake.lock().unwrap().take();
        tokio::time::sleep(time).await;
        *self.brake.lock().unwrap() = Some(brake());
    }

    pub async fn begin(&self) -> Conversation {
        Conversation(within("a session", self.create(&Caller::owner(), Setup::default())).await.unwrap().session)
    }

    /// Waits until the agent has received `count` messages of `method`, and gives the last of them.
    pub async fn agent_receives(&self, method: &str, count: usize) -> Value {
        within(method, self.agent.until(|agent| agent.received(method).into_iter().nth(count - 1))).await
    }
}

/// A paused clock jumps whenever the runtime is idle, as it is while the catalog's thread works, unless a blocking
/// task is running. This one ends with its sender, or after [`PATIENCE`] so that a stuck test's timeout can fire.
fn brake() -> mpsc::Sender<()> {
    let (held, released) = mpsc::channel();
    tokio::task::spawn_blocking(move || released.recv_timeout(PATIENCE));
    held
}

impl Conversation {
    /// Queues a prompt and gives its id.
    pub fn send(&self, script: &str) -> String {
        self.prompt(&Caller::owner(), NewPrompt::text(script)).unwrap().prompt_id.to_string()
    }

    /// Runs a turn that must complete, and gives the agent's text in it.
    pub async fn turn(&self, script: &str) -> String {
        let prompt = self.send(script);
        assert_eq!(self.end_of(&prompt).await.data["stopReason"], "end_turn", "{:#?}", self.log().await.last());
        let log = self.log().await;
        log.iter().filter(|event| event.prompt.as_ref() == Some(&prompt)).filter_map(Logged::text).collect()
    }

    /// The `turn_complete` or `turn_error` of a prompt.
    pub async fn end_of(&self, prompt: &str) -> Logged {
        self.until(|event| event.ends(prompt)).await
    }

    /// The first event that is `wanted`, past or future. Like any reader, this counts as activity.
    pub async fn until(&self, wanted: impl Fn(&Logged) -> bool) -> Logged {
        let mut reader = self.read(&Caller::owner(), 0).unwrap();
        loop {
            let events = within("an event", reader.next()).await.unwrap();
            if let Some(event) = events.iter().map(Logged::of).find(&wanted) {
                return event;
            }
        }
    }

    /// Every event so far.
    pub async fn log(&self) -> Vec<Logged> {
        let (mut reader, mut log) = (self.read(&Caller::owner(), 0).unwrap(), Vec::new());
        while reader.lag() > 0 {
            log.extend(reader.next().await.unwrap().iter().map(Logged::of));
        }
        log
    }
}

impl Logged {
    fn of(event: acpd_bridge::Event) -> Logged {
        let data = serde_json::from_str(event.data).unwrap();
        Logged { kind: event.kind.into(), prompt: event.prompt.map(Into::into), data }
    }

    pub fn ends(&self, prompt: &str) -> bool {
        matches!(self.kind.as_str(), "turn_complete" | "turn_error") && self.data["promptId"] == prompt
    }

    /// Its text, if it is a chunk of the agent's.
    pub fn text(&self) -> Option<&str> {
        self.data["content"]["text"].as_str().filter(|_| self.data["sessionUpdate"] == "agent_message_chunk")
    }
}

impl Deref for Embedded {
    type Target = Bridge;

    fn deref(&self) -> &Bridge {
        &self.bridge
    }
}

impl Deref for Conversation {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}
