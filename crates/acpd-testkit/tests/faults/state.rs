//! All that a command can change, as clients and the agent see it.

use crate::world::World;
use crate::{items, listed, text};
use acpd_testkit::PATIENCE;
use serde_json::{Value, json};
use std::time::Instant;

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    /// The case's own session, unless it is deleted.
    pub session: Option<Session>,
    /// Those that the command made.
    pub made: Vec<Session>,
    pub agent: Agent,
    pub tokens: usize,
    /// Whether the case's handle is a token that opens the daemon.
    pub token_works: bool,
    pub workspaces: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    /// Only a person's counts.
    pub title: Option<String>,
    pub closed: bool,
    pub archived: bool,
    pub mode: String,
    pub model: String,
    pub rest_clients: usize,
    /// The prompts that its history shows.
    pub history: Vec<String>,
    /// The prompts that have not ended.
    pub pending: Vec<String>,
    pub open_requests: usize,
    pub decisions: Vec<String>,
}

/// What the agent has been told about the case's session.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub prompts: Vec<String>,
    pub answers: Vec<String>,
    pub mode: String,
    pub model: String,
    pub was_cancelled: bool,
}

impl State {
    pub async fn of(world: &mut World) -> State {
        let (mut session, mut made) = (None, Vec::new());
        for summary in listed(&mut world.client).await {
            match text(&summary["sessionId"]) {
                id if id == world.bystander => {}
                id if id == world.case.session => session = Some(Session::of(world, &summary).await),
                _ => made.push(Session::of(world, &summary).await),
            }
        }
        let daemon = &world.daemon;
        let handle = &world.case.handle;
        State {
            session,
            made,
            agent: Agent::of(world),
            tokens: items(&daemon.get("/acpd/tokens").await.expect(200)["tokens"]).count(),
            token_works: handle.starts_with("acpd_") && daemon.with_token(handle).get("/acpd/me").await.status == 200,
            workspaces: items(&daemon.get("/acpd/workspaces").await.expect(200)["workspaces"]).count(),
        }
    }

    /// Waits until the world is in this state, since the agent takes its time.
    pub async fn is_reached(&self, world: &mut World, when: &str) {
        let deadline = Instant::now() + PATIENCE / 6;
        loop {
            let found = State::of(world).await;
            if found == *self {
                return;
            }
            assert!(Instant::now() < deadline, "{when}\nexpected {self:?}\n   found {found:?}");
        }
    }

    pub fn session(&mut self) -> &mut Session {
        self.session.as_mut().unwrap()
    }
}

impl Session {
    pub fn new() -> Session {
        Session { mode: "first".into(), model: "first".into(), ..Session::default() }
    }

    async fn of(world: &mut World, summary: &Value) -> Session {
        let (client, params) = (&mut world.client, json!({"sessionId": summary["sessionId"]}));
        let view = client.ok("_acpd/session/get", params.clone()).await;
        let history = client.ok("_acpd/session/history", params).await;
        let data =
            |kind| items(&history["entries"]).filter(move |entry| entry["kind"] == kind).map(|entry| &entry["data"]);
        let prompts = data("session_update").filter(|update| update["sessionUpdate"] == "user_message_chunk");
        let own_id = &client.initialized["_meta"]["acpd"]["clientId"];
        Session {
            // The list's values count, since the catalog keeps a copy of them.
            title: (view["titleSource"] == "manual").then(|| text(&summary["title"])),
            closed: summary["state"] == "closed",
            archived: summary["archived"] == true,
            mode: text(&view["modes"]["currentModeId"]),
            model: text(&view["models"]["currentModelId"]),
            rest_clients: items(&view["session"]["participants"]).filter(|one| one["clientId"] != *own_id).count(),
            history: prompts.map(|update| text(&update["content"]["text"])).collect(),
            pending: items(&view["prompts"]).map(|prompt| text(&prompt["text"])).collect(),
            open_requests: items(&view["requests"]).count(),
            decisions: data("permission_resolved").map(decision).collect(),
        }
    }
}

impl Agent {
    pub fn of(world: &World) -> Agent {
        let journal = world.daemon.agent.raw_journal();
        let message = |line: &str| serde_json::from_str::<Value>(line.split_once(' ')?.1).ok();
        let messages = Vec::from_iter(journal[world.case.journal_from..].lines().filter_map(message));
        let received = |method: &'static str| {
            let params =
                messages.iter().filter(move |message| message["method"] == method).map(|message| &message["params"]);
            params.filter(|params| params["sessionId"] == *world.case.session)
        };
        let last = |method, key: &str| received(method).next_back().map_or("first".into(), |params| text(&params[key]));
        Agent {
            prompts: received("session/prompt").map(|params| text(&params["prompt"][0]["text"])).collect(),
            answers: messages.iter().filter_map(|message| message.get("result")).map(decision).collect(),
            mode: last("session/set_mode", "modeId"),
            model: last("session/set_model", "modelId"),
            was_cancelled: received("session/cancel").next().is_some(),
        }
    }
}

fn decision(answer: &Value) -> String {
    text(answer["outcome"].get("optionId").unwrap_or(&answer["outcome"]["outcome"]))
}
