//! A client that steers, interrupts and edits through the reconnecting client, and accounts for each message.

use super::Run;
use acpd_client::{Client, Incoming};
use acpd_testkit::{Endpoint, Store, within};
use acpd_wire::{Message, RequestId};
use serde_json::{Value, json};
use std::collections::HashMap;

/// What the client knows of one message.
#[derive(Debug, Default)]
pub struct Sent {
    stop_reason: Option<String>,
    echoes: Vec<String>,
    /// `None` if the answer to its edit was lost.
    is_edited: Option<bool>,
}

pub struct Steerer<'a> {
    run: &'a Run,
    client: Client,
    pub session: String,
    /// By idempotency key, which is also in the text.
    sent: HashMap<String, Sent>,
    unanswered: HashMap<RequestId, String>,
    edits: HashMap<RequestId, String>,
}

impl<'a> Steerer<'a> {
    pub async fn begin(run: &'a Run, daemon: &Endpoint) -> Steerer<'a> {
        let mut endpoint = acpd_client::Endpoint::new(&daemon.url).unwrap();
        endpoint.token = Some(acpd_testkit::TOKEN.into());
        let (mut client, _) = Client::connect(endpoint, json!({"protocolVersion": 1})).await.unwrap();
        let made = client.call("session/new", json!({"cwd": daemon.workspace, "mcpServers": []})).await.unwrap();
        let (session, (sent, unanswered, edits)) = (made["sessionId"].as_str().unwrap().into(), Default::default());
        Steerer { run, client, session, sent, unanswered, edits }
    }

    pub async fn drive(&mut self, name: &str) {
        while self.run.goes_on() || !self.unanswered.is_empty() {
            if self.run.goes_on() && self.unanswered.len() < 4 {
                self.send().await;
            } else if let Incoming::Message(message) = within("the steerer's news", self.client.next()).await.unwrap() {
                self.hear(message, name).await;
            }
        }
    }

    async fn send(&mut self) {
        let key = format!("m{}", self.sent.len());
        let delivery = ["queue", "queue", "steer", "steer", "steer", "interrupt"][self.run.random(&key, 6) as usize];
        let text = format!("sleep {} ;; echo <{key}>", self.run.random((&key, "sleep"), 40));
        let meta = json!({"acpd": {"idempotencyKey": key, "delivery": delivery}});
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}], "_meta": meta});
        self.unanswered.insert(self.client.request("session/prompt", params).await.unwrap(), key.clone());
        self.sent.insert(key, Sent { is_edited: Some(false), ..Sent::default() });
    }

    async fn hear(&mut self, message: Message, name: &str) {
        match message {
            Message::Response { id, outcome } if let Some(key) = self.edits.remove(&id) => {
                let was_refused =
                    outcome.as_ref().is_err_and(|error| error.code == acpd_wire::RpcError::INVALID_PARAMS);
                self.sent.get_mut(&key).unwrap().is_edited =
                    (outcome.is_ok() || was_refused).then_some(outcome.is_ok());
            }
            Message::Response { id, outcome } => {
                let key = self.unanswered.remove(&id).expect("one answer to each prompt");
                self.sent.get_mut(&key).unwrap().stop_reason = outcome.unwrap().fields().string("stopReason");
                self.run.note_progress(name);
            }
            Message::Notification { params, .. } => {
                let Value::Object(params) = params.parse().unwrap() else { return };
                let Some(data) = params.get("data").filter(|_| params["kind"] == "pending_prompt_added") else {
                    return;
                };
                let key = data["_meta"]["acpd"]["idempotencyKey"].as_str().unwrap().to_owned();
                if self.run.random((&key, "edit"), 2) == 0 {
                    let text = format!("echo <{key}> edited");
                    let edit = json!({"sessionId": self.session, "promptId": data["promptId"], "text": text});
                    self.edits.insert(self.client.request("_acpd/queue/edit", edit).await.unwrap(), key.clone());
                    self.sent.get_mut(&key).unwrap().is_edited = None;
                }
            }
            Message::Request { method, .. } => panic!("the steerer was asked {method}"),
        }
    }

    /// The agent read each message once at most, and once unless it was cancelled. The history has what the agent read.
    pub async fn audit(mut self, daemon: &Endpoint, agent: &Store) {
        let key_in = |text: &str| text.split_once('<').unwrap().1.split_once('>').unwrap().0.to_owned();
        let mut viewer = daemon.acp(acpd_testkit::Transport::WebSocket).await;
        viewer.load(&self.session).await;
        for echo in viewer.chunks(&self.session, "user_message_chunk") {
            self.sent.get_mut(&key_in(echo)).unwrap().echoes.push(echo.into());
        }
        let (mut read, mut steered) = (HashMap::<String, Vec<String>>::new(), 0);
        for entry in agent.session(&self.session) {
            steered += usize::from(entry["steered"].is_string());
            if let Some(text) = entry["user"].as_str().or(entry["steered"].as_str()) {
                read.entry(key_in(text)).or_default().push(text.into());
            }
        }
        for (key, sent) in &self.sent {
            let read = read.remove(key).unwrap_or_default();
            assert_eq!(sent.echoes.len(), 1, "{key}: {sent:?}");
            let is_cancelled = sent.stop_reason.as_deref() == Some("cancelled");
            assert!(read == sent.echoes || read.is_empty() && is_cancelled, "{key}: {sent:?}, read as {read:?}");
            assert!(sent.is_edited.is_none_or(|is| is == sent.echoes[0].ends_with("edited")), "{key}: {sent:?}");
        }
        let count = |holds: fn(&&Sent) -> bool| self.sent.values().filter(holds).count();
        let edited = count(|sent| sent.echoes[0].ends_with("edited"));
        let cancelled = count(|sent| sent.stop_reason.as_deref() == Some("cancelled"));
        println!("{} messages: {steered} steered, {cancelled} cancelled, {edited} edited", self.sent.len());
        assert!(steered > 0 && cancelled > 0 && edited > 0);
    }
}
