//! REST clients that repeat whatever got no answer, and read on from their cursors.

use super::{Heard, Run, WINDOW};
use crate::{allow, is_turn_end};
use acpd_testkit::{Endpoint, within};
use acpd_wire::LineBuffer;
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(10);

async fn answered(run: &Run, request: RequestBuilder) -> Response {
    within("an answer", async {
        loop {
            match request.try_clone().unwrap().send().await {
                Ok(response) if !run.outages.contains(&response.status().as_u16()) => return response,
                _ => tokio::time::sleep(RETRY).await,
            }
        }
    })
    .await
}

async fn call(run: &Run, request: RequestBuilder, statuses: &[u16]) -> Value {
    loop {
        let response = answered(run, request.try_clone().unwrap()).await;
        let status = response.status().as_u16();
        let Ok(body) = response.text().await else { continue };
        assert!(statuses.contains(&status), "{status} {body} for {request:?}");
        return serde_json::from_str(&body).unwrap_or_default();
    }
}

struct Client<'a> {
    run: &'a Run,
    name: &'a str,
    daemon: Endpoint,
    session: String,
    cursor: u64,
    epoch: Option<String>,
    stream: Option<(Response, LineBuffer)>,
    outstanding: VecDeque<Value>,
    heard: Heard,
}

impl<'a> Client<'a> {
    async fn create(run: &'a Run, name: &'a str, daemon: &Endpoint) -> Client<'a> {
        let daemon = daemon.at(&daemon.url);
        let request = daemon.request("POST", "/session").header("idempotency-key", name);
        let made = call(run, request.json(&json!({"sessionScope": "thread", "cwd": daemon.workspace})), &[200]).await;
        let daemon = daemon.with_header("x-qwen-client-id", made["clientId"].as_str().unwrap());
        let (session, outstanding) = (made["sessionId"].as_str().unwrap().into(), VecDeque::new());
        Client {
            run,
            name,
            daemon,
            session,
            cursor: 0,
            epoch: None,
            stream: None,
            outstanding,
            heard: Heard::default(),
        }
    }

    fn request(&self, method: &str, route: &str) -> RequestBuilder {
        self.daemon.request(method, &format!("/session/{}{route}", self.session))
    }

    async fn submit(&mut self) {
        let turn = self.run.next_turn(self.name, &self.session);
        let request = self.request("POST", "/prompt").header("idempotency-key", &turn.name);
        let admitted = call(self.run, request.json(&json!({"prompt": turn.prompt()})), &[202]).await;
        self.outstanding.push_back(admitted["promptId"].clone());
    }

    /// Reads and acts on what has arrived, or finds that the stream has broken.
    async fn read(&mut self) {
        if self.stream.is_none() {
            let response =
                answered(self.run, self.request("GET", "/events").header("last-event-id", self.cursor)).await;
            assert_eq!(response.status(), 200);
            let epoch = response.headers()["x-qwen-event-epoch"].to_str().unwrap();
            assert_eq!(self.epoch.get_or_insert(epoch.into()), epoch);
            self.stream = Some((response, LineBuffer::new(1 << 30)));
        }
        let (response, buffer) = self.stream.as_mut().unwrap();
        let Ok(Some(chunk)) = within("an event", response.chunk()).await else { return self.stream = None };
        buffer.space(chunk.len()).extend_from_slice(&chunk);
        let lines = buffer.take_lines().unwrap();
        for data in LineBuffer::split(&lines).filter_map(|line| line.strip_prefix(b"data: ")) {
            self.hear(serde_json::from_slice(data).unwrap()).await;
        }
    }

    async fn hear(&mut self, event: Value) {
        assert_ne!(event["type"], "state_resync_required");
        let Some(id) = event["id"].as_u64() else { return };
        self.cursor += 1;
        assert_eq!(id, self.cursor, "for {}", self.name);
        let data = &event["data"];
        self.heard.update(&data["update"]);
        if event["type"] == "permission_request" {
            // A vote whose answer was lost is late the second time.
            let vote = self.request("POST", &format!("/permission/{}", data["requestId"].as_str().unwrap()));
            call(self.run, vote.json(&allow()), &[200, 404]).await;
        } else if is_turn_end(&event) {
            self.heard.turn_ends(self.run, &self.session, data);
            assert_eq!(self.outstanding.pop_front().as_ref(), Some(&data["promptId"]));
        }
    }

    async fn finish_a_turn(&mut self) {
        let finished = self.heard.finished;
        while self.heard.finished == finished {
            self.read().await;
        }
    }
}

/// Keeps one session's queue filled.
pub async fn stay(run: &Run, name: &str, daemon: &Endpoint) {
    let mut client = Client::create(run, name, daemon).await;
    while run.goes_on() || !client.outstanding.is_empty() {
        while run.goes_on() && client.outstanding.len() < WINDOW {
            client.submit().await;
        }
        client.finish_a_turn().await;
        run.note_progress(name);
        run.rest(1).await;
    }
}

/// Creates, prompts and closes one session after another.
pub async fn visit(run: &Run, name: &str, daemon: &Endpoint) {
    for visit in run.rounds(1) {
        let visit = format!("{name}-{visit}");
        let mut client = Client::create(run, &visit, daemon).await;
        client.submit().await;
        client.finish_a_turn().await;
        call(run, client.request("DELETE", ""), &[204, 404]).await;
        run.note_progress(name);
        run.rest(1).await;
    }
}
