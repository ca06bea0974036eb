//! What outlives the daemon, and what must not.

#![allow(clippy::unwrap_used)]

mod chaos;
mod crash;
mod damage;
mod descriptors;
mod generated_token;
mod keeping;
mod leaks;
mod load;
mod packing;
mod panics;
mod soak;
mod storage;
mod upgrade;

use acpd_testkit::process::Process;
use acpd_testkit::{Daemon, DaemonBuilder, Endpoint, Sse, SseEvent, eventually};
use load::{agent_text, allow, is_turn_end};
use serde_json::{Value, json};

/// A daemon whose agents wait for its successor.
fn durable() -> DaemonBuilder {
    Daemon::builder().without("--adopt-window-ms")
}

fn keepers(daemon: &Daemon) -> Vec<Process> {
    daemon.processes().into_iter().filter(|process| process.command().starts_with("acpd keeper")).collect()
}

async fn stops_and_leaves_nothing(mut daemon: Daemon) {
    assert!(daemon.stop().await.success());
    assert_eq!(daemon.processes().iter().map(Process::command).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(std::fs::read_dir(daemon.data.join("keepers")).unwrap().count(), 0);
}

async fn agents_end(daemon: &Daemon) {
    eventually("every process to end", async || daemon.processes().is_empty()).await;
}

/// A REST client of one session, which keeps its cursor and every numbered event.
struct Session {
    id: String,
    client: String,
    epoch: Option<String>,
    events: Vec<SseEvent>,
}

impl Session {
    async fn create(daemon: &Endpoint) -> Session {
        let made = daemon.at(&daemon.url).post("/session", json!({"sessionScope": "thread"})).await.expect(200);
        let field = |name: &str| made[name].as_str().unwrap().to_owned();
        Session { id: field("sessionId"), client: field("clientId"), epoch: None, events: Vec::new() }
    }

    fn path(&self, route: &str) -> String {
        format!("/session/{}{route}", self.id)
    }

    /// The daemon, as this client and over a new connection.
    fn at(&self, daemon: &Endpoint) -> Endpoint {
        daemon.at(&daemon.url).with_header("x-qwen-client-id", &self.client)
    }

    async fn prompt(&self, daemon: &Endpoint, script: &str) -> Value {
        let body = json!({"prompt": [{"type": "text", "text": script}]});
        self.at(daemon).post(&self.path("/prompt"), body).await.expect(202)["promptId"].clone()
    }

    fn cursor(&self) -> u64 {
        self.events.last().and_then(|event| event.id).unwrap_or(0)
    }

    async fn subscribe(&self, daemon: &Endpoint) -> Sse {
        let daemon = self.epoch.iter().fold(self.at(daemon), |at, epoch| at.with_header("x-qwen-event-epoch", epoch));
        daemon.events(&self.path("/events"), Some(self.cursor())).await
    }

    /// Reads on from the cursor up to the first event that is `wanted`. Ids must have no gap, in a single epoch.
    async fn until(&mut self, daemon: &Endpoint, wanted: impl FnMut(&SseEvent) -> bool) -> Value {
        let mut stream = self.subscribe(daemon).await;
        let epoch = stream.headers["x-qwen-event-epoch"].to_str().unwrap();
        assert_eq!(self.epoch.get_or_insert(epoch.into()), epoch);
        for event in stream.until(wanted).await.into_iter().filter(|event| event.id.is_some()) {
            // The `session_died` of a clean stop is passed over once the session goes on.
            let may_skip = || self.events.iter().any(|earlier| earlier.json["data"]["code"] == "daemon_shutdown");
            assert!(
                event.id == Some(self.cursor() + 1) || may_skip() && event.id == Some(self.cursor() + 2),
                "{event:?}"
            );
            self.events.push(event);
        }
        self.events.last().unwrap().json.clone()
    }

    async fn until_type(&mut self, daemon: &Endpoint, kind: &str) -> Value {
        self.until(daemon, |event| event.json["type"] == kind).await["data"].clone()
    }

    async fn until_text(&mut self, daemon: &Endpoint, text: &str) {
        self.until(daemon, |event| agent_text(&event.json["data"]["update"]).contains(text)).await;
    }

    /// Waits for the next end of a turn, which must be a normal end of `prompt`.
    async fn completes(&mut self, daemon: &Endpoint, prompt: &Value) {
        let end = self.until(daemon, |event| is_turn_end(&event.json)).await;
        assert_eq!((&end["data"]["promptId"], &end["data"]["stopReason"]), (prompt, &json!("end_turn")), "{end}");
    }

    async fn turn(&mut self, daemon: &Endpoint, script: &str) {
        let prompt = self.prompt(daemon, script).await;
        self.completes(daemon, &prompt).await;
    }

    fn text(&self) -> String {
        self.events.iter().map(|event| agent_text(&event.json["data"]["update"])).collect()
    }

    /// How each turn of `prompt` has ended: by its stop reason or its error's code.
    fn ends(&self, prompt: &Value) -> Vec<&str> {
        let ends = self.events.iter().filter(|event| is_turn_end(&event.json)).map(|event| &event.json["data"]);
        let ends = ends.filter(|end| end["promptId"] == *prompt);
        ends.map(|end| end["stopReason"].as_str().or(end["code"].as_str()).unwrap_or("error")).collect()
    }
}
