//! The REST and SSE dialect, and the `_qwen/*` methods that share its handlers.

#![allow(clippy::unwrap_used)]

mod agents;
mod contract;
mod dialects;
mod files;
mod history;
mod sessions;
mod stream;
mod turns;

use acpd_testkit::{Daemon, Endpoint, Reply, Sse, SseEvent};
use serde_json::{Value, json};

/// A session, as the client that holds one of its ids calls it.
#[derive(Clone)]
struct Talk {
    endpoint: Endpoint,
    id: String,
    client: String,
}

impl Talk {
    async fn begin(daemon: &Endpoint) -> Talk {
        Talk::from(daemon, &daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200))
    }

    async fn join(daemon: &Endpoint, id: &str) -> Talk {
        Talk::from(daemon, &daemon.post(&format!("/session/{id}/resume"), json!({})).await.expect(200))
    }

    fn from(daemon: &Endpoint, attached: &Value) -> Talk {
        let client = text(&attached["clientId"]);
        Talk { endpoint: daemon.with_header("x-qwen-client-id", &client), id: text(&attached["sessionId"]), client }
    }

    fn with_header(&self, name: &str, value: &str) -> Talk {
        Talk { endpoint: self.endpoint.with_header(name, value), ..self.clone() }
    }

    fn path(&self, rest: &str) -> String {
        format!("/session/{}{rest}", self.id)
    }

    async fn get(&self, rest: &str) -> Reply {
        self.endpoint.get(&self.path(rest)).await
    }

    async fn post(&self, rest: &str, body: Value) -> Reply {
        self.endpoint.post(&self.path(rest), body).await
    }

    async fn close(&self) -> Reply {
        self.endpoint.delete(&self.path("")).await
    }

    async fn events(&self, cursor: Option<u64>) -> Sse {
        self.endpoint.events(&self.path("/events"), cursor).await
    }

    /// Gives the body of the 202.
    async fn prompt(&self, script: &str) -> Value {
        self.post("/prompt", say(script)).await.expect(202)
    }

    /// The events from a prompt's admission to its end.
    async fn outcome(&self, admitted: &Value) -> Vec<SseEvent> {
        self.events(admitted["lastEventId"].as_u64()).await.until(ends(admitted)).await
    }

    async fn turn(&self, script: &str) -> Vec<SseEvent> {
        self.outcome(&self.prompt(script).await).await
    }
}

async fn daemon_with(agent: Value) -> Daemon {
    Daemon::builder().agent(agent).start().await
}

/// The same daemon under a new named token.
async fn person(daemon: &Endpoint, name: &str, role: &str) -> Endpoint {
    daemon
        .with_token(&text(&daemon.post("/acpd/tokens", json!({"name": name, "role": role})).await.expect(201)["token"]))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).into()
}

fn say(script: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": script}]})
}

fn select(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

fn ends(admitted: &Value) -> impl Fn(&SseEvent) -> bool + use<> {
    let prompt = admitted["promptId"].clone();
    move |event| text(&event.json["type"]).starts_with("turn_") && event.json["data"]["promptId"] == prompt
}

/// An event's type, or for an update its kind.
fn name(envelope: &Value) -> &str {
    envelope["data"]["update"]["sessionUpdate"].as_str().or(envelope["type"].as_str()).unwrap()
}

/// The names of the events that are in the log.
fn names(events: &[SseEvent]) -> Vec<&str> {
    events.iter().filter(|event| event.id.is_some()).map(|event| name(&event.json)).collect()
}

/// The agent's text.
fn said(events: &[SseEvent]) -> String {
    let chunks = events.iter().filter(|event| name(&event.json) == "agent_message_chunk");
    chunks.map(|event| text(&event.json["data"]["update"]["content"]["text"])).collect()
}

/// The data of the next event of a type.
async fn next(stream: &mut Sse, kind: &str) -> Value {
    stream.until_type(kind).await.pop().unwrap().json["data"].take()
}

/// The body of a refusal that must have this status and code.
#[track_caller]
fn refused(reply: Reply, status: u16, code: &str) -> Value {
    let body = reply.expect(status);
    assert!(body["code"] == code && body["error"].is_string(), "{body}");
    body
}
