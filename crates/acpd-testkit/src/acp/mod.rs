//! A raw ACP client that keeps every frame it has read.

mod link;

use crate::{Endpoint, PATIENCE};
use link::Link;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use std::ops::Deref;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    WebSocket,
    Http1,
    /// Cleartext, by prior knowledge.
    Http2,
}

impl Transport {
    pub const ALL: [Transport; 3] = [Transport::WebSocket, Transport::Http1, Transport::Http2];
}

/// One message from the daemon. It derefs to the message, so `frame["params"]` works.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub message: Value,
    /// The session whose stream it came on; `None` for the connection stream, a POST's body and a WebSocket.
    pub stream: Option<String>,
    pub sse_id: Option<u64>,
    pub bytes: usize,
}

impl Frame {
    /// `_meta.qwen.eventId`, or else the SSE id.
    pub fn event_id(&self) -> Option<u64> {
        self["params"]["_meta"]["qwen"]["eventId"].as_u64().or(self.sse_id)
    }

    pub fn is_response_to(&self, id: &Value) -> bool {
        self.get("method").is_none() && self.get("id") == Some(id)
    }

    /// Its update, if it is a `session/update` of `session`.
    pub fn update(&self, session: &str) -> Option<&Value> {
        (self["method"] == "session/update" && self["params"]["sessionId"] == session)
            .then(|| &self["params"]["update"])
    }

    /// Its text, if it is a chunk of that `kind` in `session`.
    pub fn chunk(&self, session: &str, kind: &str) -> Option<&str> {
        self.update(session).filter(|update| update["sessionUpdate"] == kind)?["content"]["text"].as_str()
    }
}

impl Deref for Frame {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.message
    }
}

/// Each wait takes the first matching frame that no earlier wait took, whether it was read before or after the call.
pub struct Acp {
    /// Everything read so far. Frames of different HTTP streams have no order between them.
    pub frames: Vec<Frame>,
    /// The result of `initialize`.
    pub initialized: Value,
    /// The headers of the 101, or of the reply to the first POST.
    pub handshake: HeaderMap,
    /// Whether it opens HTTP streams as the TypeScript SDK does: the connection's after `initialize`, and a session's
    /// before the first message that names it or on the result that does. True at first.
    pub opens_streams: bool,
    pub endpoint: Endpoint,
    link: Link,
    taken: Vec<bool>,
    next_id: u64,
}

const AGENT_TEXT: &str = "agent_message_chunk";

impl Acp {
    fn new(endpoint: Endpoint, link: Link) -> Acp {
        let (frames, taken, handshake) = Default::default();
        Acp { frames, initialized: Value::Null, handshake, opens_streams: true, endpoint, link, taken, next_id: 0 }
    }

    /// Sends a message, adding `jsonrpc`. Over HTTP it must be accepted.
    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        let session = message["params"]["sessionId"].as_str();
        self.follow(session).await;
        if let Some(reply) = self.send_text(&message.to_string(), session).await {
            assert!(matches!(reply.status, 200 | 202), "{} was refused: {reply:?}", message["method"]);
        }
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params})).await;
    }

    /// Sends a request and gives its id. Like the official clients, each connection counts from 0.
    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = json!(self.next_id);
        self.next_id += 1;
        self.send(json!({"id": id, "method": method, "params": params})).await;
        id
    }

    /// The result or the error of a request.
    pub async fn response(&mut self, id: &Value) -> Result<Value, Value> {
        let frame = self.wait(&format!("the response to {id}"), |frame| frame.is_response_to(id)).await;
        self.follow(frame["result"]["sessionId"].as_str()).await;
        frame.get("error").cloned().map_or(Ok(frame["result"].clone()), Err)
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.request(method, params).await;
        self.response(&id).await
    }

    /// The result of a call that must succeed.
    pub async fn ok(&mut self, method: &str, params: Value) -> Value {
        self.call(method, params).await.unwrap_or_else(|error| panic!("{method} failed: {error}"))
    }

    /// The error of a call that must fail.
    pub async fn err(&mut self, method: &str, params: Value) -> Value {
        self.call(method, params).await.expect_err(method)
    }

    /// The parameters of `session/new`, or with a session those of load, resume and fork.
    pub fn setup(&self, session: Option<&str>) -> Value {
        let mut params = json!({"cwd": self.endpoint.workspace, "mcpServers": []});
        if let Some(session) = session {
            params["sessionId"] = json!(session);
        }
        params
    }

    pub async fn new_session(&mut self) -> String {
        self.ok("session/new", self.setup(None)).await["sessionId"].as_str().unwrap().to_owned()
    }

    pub async fn load(&mut self, session: &str) -> Value {
        self.ok("session/load", self.setup(Some(session))).await
    }

    pub async fn resume(&mut self, session: &str) -> Value {
        self.ok("session/resume", self.setup(Some(session))).await
    }

    /// The parameters of a prompt of one text block.
    pub fn prompt_params(session: &str, text: &str) -> Value {
        json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
    }

    /// Sends a prompt and gives its id.
    pub async fn prompt(&mut self, session: &str, text: &str) -> Value {
        self.request("session/prompt", Acp::prompt_params(session, text)).await
    }

    /// The stop reason of a prompt that must not fail.
    pub async fn stop_reason(&mut self, id: &Value) -> String {
        self.response(id).await.expect("a finished turn")["stopReason"].as_str().unwrap().to_owned()
    }

    /// Runs a turn that must end with `end_turn`, and gives the agent's text that was read meanwhile.
    pub async fn turn(&mut self, session: &str, text: &str) -> String {
        let (from, id) = (self.frames.len(), self.prompt(session, text).await);
        assert_eq!(self.stop_reason(&id).await, "end_turn");
        self.frames[from..].iter().filter_map(|frame| frame.chunk(session, AGENT_TEXT)).collect()
    }

    /// The same, for a script such as `state` or `recall` whose text is JSON.
    pub async fn turn_json(&mut self, session: &str, text: &str) -> Value {
        let reply = self.turn(session, text).await;
        serde_json::from_str(&reply).unwrap_or_else(|_| panic!("not JSON: {reply}"))
    }

    pub async fn cancel(&mut self, session: &str) {
        self.notify("session/cancel", json!({"sessionId": session})).await;
    }

    /// The next request or notification of `method`.
    pub async fn incoming(&mut self, method: &str) -> Frame {
        self.wait(method, |frame| frame["method"] == method).await
    }

    pub async fn permission(&mut self) -> Frame {
        self.incoming("session/request_permission").await
    }

    /// The `data` of the next `_qwen/notify` of `kind`.
    pub async fn notice(&mut self, kind: &str) -> Value {
        let frame = self.wait(kind, |frame| frame["method"] == "_qwen/notify" && frame["params"]["kind"] == kind).await;
        frame["params"]["data"].clone()
    }

    /// The next update of `kind` in `session`.
    pub async fn update(&mut self, session: &str, kind: &str) -> Value {
        let frame = self.wait(kind, |frame| frame.update(session).is_some_and(|u| u["sessionUpdate"] == kind)).await;
        frame["params"]["update"].clone()
    }

    /// The next chunk of the agent's that contains `text`.
    pub async fn until_text(&mut self, session: &str, text: &str) -> Frame {
        self.wait(text, |frame| frame.chunk(session, AGENT_TEXT).is_some_and(|chunk| chunk.contains(text))).await
    }

    pub async fn answer(&mut self, request: &Frame, result: Value) {
        self.send(json!({"id": request["id"], "result": result})).await;
    }

    /// Answers a permission request with one of its options.
    pub async fn choose(&mut self, request: &Frame, option: &str) {
        self.answer(request, json!({"outcome": {"outcome": "selected", "optionId": option}})).await;
    }

    /// All of the agent's text that has been read for `session`.
    pub fn text(&self, session: &str) -> String {
        self.chunks(session, AGENT_TEXT).concat()
    }

    /// The texts of all chunks of `kind` that have been read for `session`.
    pub fn chunks(&self, session: &str, kind: &str) -> Vec<&str> {
        self.frames.iter().filter_map(|frame| frame.chunk(session, kind)).collect()
    }

    pub fn updates(&self, session: &str) -> Vec<&Value> {
        self.frames.iter().filter_map(|frame| frame.update(session)).collect()
    }

    /// How many frames of `method` have been read.
    pub fn count(&self, method: &str) -> usize {
        self.frames.iter().filter(|frame| frame["method"] == method).count()
    }

    pub async fn wait(&mut self, what: &str, mut wanted: impl FnMut(&Frame) -> bool) -> Frame {
        let (deadline, mut at) = (tokio::time::Instant::now() + PATIENCE, 0);
        loop {
            if at == self.frames.len() {
                match tokio::time::timeout_at(deadline, self.link.read()).await {
                    Ok(Some(frame)) => self.keep(frame),
                    Ok(None) => panic!("the connection ended before {what}; {}", self.last_frames()),
                    Err(_) => panic!("gave up waiting for {what}; {}", self.last_frames()),
                }
            }
            if !self.taken[at] && wanted(&self.frames[at]) {
                self.taken[at] = true;
                return self.frames[at].clone();
            }
            at += 1;
        }
    }

    /// Reads one more frame without keeping it. `None` once the socket or any stream has ended.
    pub async fn read(&mut self) -> Option<Frame> {
        crate::within("a frame", self.link.read()).await
    }

    /// Reads until the daemon ends the socket or a stream.
    pub async fn ended(&mut self) {
        while let Some(frame) = self.read().await {
            self.keep(frame);
        }
    }

    /// Forgets the frames read so far.
    pub fn clear(&mut self) {
        self.frames.clear();
        self.taken.clear();
    }

    fn keep(&mut self, frame: Frame) {
        self.frames.push(frame);
        self.taken.push(false);
    }

    async fn follow(&mut self, session: Option<&str>) {
        if self.opens_streams && self.is_http() && session.is_some() && !self.has_stream(session) {
            self.open_stream(session, None).await;
        }
    }

    fn last_frames(&self) -> String {
        let last = self.frames.iter().rev().take(12).rev();
        last.fold("the last frames were:".into(), |all, frame| format!("{all}\n{:.400}", frame.message.to_string()))
    }
}
