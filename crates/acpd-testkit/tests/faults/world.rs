//! A daemon with one session that a command is tried on, and the ways to bring that session into a state.

use crate::{fallible, listed, prompt_body, text};
use acpd_testkit::{Acp, Daemon, Reply, Transport, eventually};
use serde_json::{Value, json};

pub const PAST: &str = "echo past";
pub const RUNNING: &str = "hang";
pub const ASKING: &str = "ask ;; hang";
pub const QUEUED: &str = "echo queued ;; hang";
pub const TOKEN_NAME: &str = "guest";

/// What a command finds. The session has always had one turn, and has one REST client.
#[derive(Clone, Copy, Debug)]
pub enum Given {
    Idle,
    /// A turn runs, and a prompt waits behind it.
    Busy,
    /// A turn waits for a vote.
    Asking,
    Asleep,
    Closed,
    Archived,
    /// The agent has a session that acpd has never seen.
    Unimported,
    Workspace,
    Token,
}

/// The error's text, if the command was refused.
pub type Outcome = Result<(), String>;

pub struct World {
    pub daemon: Daemon,
    pub client: Acp,
    /// A session in the same agent process, which no command touches.
    pub bystander: String,
    pub case: Case,
}

/// The names of one trial.
#[derive(Default)]
pub struct Case {
    pub session: String,
    pub rest_client: String,
    /// No other case has it, and it has the form of a UUID.
    pub unique: String,
    /// The queued prompt's id, the open request's id or the token's secret.
    pub handle: String,
    /// Where this case begins in the agent's journal.
    pub journal_from: usize,
    number: usize,
}

impl World {
    pub async fn start() -> World {
        let agent = json!({"can": ["load", "resume", "close", "fork", "delete"], "modes": ["first", "second"],
                           "models": ["first", "second"]});
        let daemon = fallible().agent(agent).file("other/file", "").start().await;
        let mut client = connect(&daemon).await;
        let bystander = client.new_session().await;
        World { daemon, client, bystander, case: Case::default() }
    }

    /// Removes what the last case left, and prepares the next.
    pub async fn begin(&mut self, given: Given) {
        for summary in listed(&mut self.client).await.iter().filter(|summary| summary["sessionId"] != *self.bystander) {
            self.client.ok("session/delete", json!({"sessionId": summary["sessionId"]})).await;
        }
        self.daemon.delete(&format!("/acpd/tokens/{TOKEN_NAME}")).await;
        self.workspace_call("DELETE").await;

        let made = self.daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200);
        let number = self.case.number + 1;
        self.case = Case {
            session: text(&made["sessionId"]),
            rest_client: text(&made["clientId"]),
            unique: format!("00000000-0000-4000-8000-{number:012}"),
            handle: String::new(),
            journal_from: self.daemon.agent.raw_journal().len(),
            number,
        };
        self.prompt_until(PAST, "turn_complete").await;
        match given {
            Given::Idle => {}
            Given::Busy => {
                self.rest("POST", "/prompt", prompt_body(RUNNING)).await.expect(202);
                let queued = self.rest("POST", "/prompt", prompt_body(QUEUED)).await.expect(202);
                self.case.handle = text(&queued["promptId"]);
            }
            Given::Asking => {
                self.case.handle = text(&self.prompt_until(ASKING, "permission_request").await["requestId"])
            }
            Given::Asleep => {
                self.rest("DELETE", "", json!({})).await.expect(204);
                self.rest("POST", "/resume", json!({})).await.expect(200);
            }
            Given::Closed => drop(self.rest("DELETE", "", json!({})).await.expect(204)),
            Given::Archived => self.on_session("session/archive", json!({})).await.unwrap(),
            Given::Unimported => self.daemon.agent.seed(&self.case.unique, &self.daemon.workspace, &[(PAST, "past")]),
            Given::Workspace => drop(self.workspace_call("POST").await.expect(200)),
            Given::Token => self.case.handle = text(&self.create_token().await.expect(201)["token"]),
        }
        self.catch_up().await;
    }

    /// Returns once the agent has read all that was sent to it, and the daemon all that the agent has said.
    pub async fn catch_up(&mut self) {
        self.client.resume(&self.bystander).await;
        self.client.turn(&self.bystander, "end").await;
    }

    pub async fn start_again(&mut self) {
        self.daemon.start_again().await;
        self.client = connect(&self.daemon).await;
    }

    /// A call on a route of the case's session.
    pub async fn rest(&self, method: &str, route: &str, body: Value) -> Reply {
        Reply::of(self.daemon.request(method, &format!("/session/{}{route}", self.case.session)).json(&body)).await
    }

    pub async fn acp(&mut self, method: &str, params: Value) -> Outcome {
        self.client.call(method, params).await.map(drop).map_err(|error| {
            assert_eq!(error["data"]["errorKind"], "storage_error", "{error}");
            text(&error["message"])
        })
    }

    pub async fn on_session(&mut self, method: &str, mut params: Value) -> Outcome {
        params["sessionId"] = json!(self.case.session);
        self.acp(method, params).await
    }

    pub async fn workspace_call(&self, method: &str) -> Reply {
        let body = json!({"path": self.daemon.root.join("other")});
        Reply::of(self.daemon.request(method, "/acpd/workspaces").json(&body)).await
    }

    pub async fn create_token(&self) -> Reply {
        self.daemon.post("/acpd/tokens", json!({"name": TOKEN_NAME, "role": "viewer"})).await
    }

    async fn prompt_until(&mut self, script: &str, kind: &str) -> Value {
        let admitted = self.rest("POST", "/prompt", prompt_body(script)).await.expect(202);
        let path = format!("/session/{}/events", self.case.session);
        let mut events = self.daemon.at(&self.daemon.url).events(&path, admitted["lastEventId"].as_u64()).await;
        let data = events.until_type(kind).await.pop().unwrap().json["data"].clone();
        drop(events);
        // A reader counts among the session's clients.
        let (client, params) = (&mut self.client, json!({"sessionId": self.case.session}));
        let has_left = async || client.ok("_acpd/session/get", params.clone()).await["session"]["readers"] == 0;
        eventually("the reader to leave", has_left).await;
        data
    }
}

/// A REST call may succeed, or be refused for the disk's sake and no other.
pub fn outcome(reply: Reply) -> Outcome {
    if reply.status < 300 {
        return Ok(());
    }
    assert_eq!((reply.status, &reply.json["code"]), (503, &json!("storage_error")), "{}", reply.text);
    Err(reply.text)
}

async fn connect(daemon: &Daemon) -> Acp {
    daemon.acp(Transport::WebSocket).await
}
