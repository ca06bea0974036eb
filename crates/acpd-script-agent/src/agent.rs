//! One run of the agent: reads messages and starts a script for each.

use crate::host::Host;
use crate::steps::Script;
use crate::{Config, Store};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{RwLock, oneshot, watch};
use tokio::task::JoinSet;

pub(crate) struct Agent {
    pub host: Host,
    pub config: Config,
    pub store: Option<Store>,
    pub sessions: Mutex<HashMap<String, Session>>,
    pub sessions_made: AtomicU64,
    /// The sessions in which a turn is running.
    pub in_turn: Mutex<HashSet<String>>,
    /// Held for writing by a `busy` script.
    pub attention: Arc<RwLock<()>>,
    pub frozen: AtomicBool,
    /// This lock is fair, so a flood cannot starve other sessions.
    output: tokio::sync::Mutex<Box<dyn AsyncWrite + Send + Unpin>>,
    next_request: AtomicU64,
    unanswered: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
}

/// A session that this process has created or restored.
#[derive(Clone, Default)]
pub(crate) struct Session {
    pub setup: Value,
    /// What was chosen since: `mode`, `model` and other config options.
    pub choices: Map<String, Value>,
}

/// A script in progress, and what would cancel it.
struct Running {
    session: String,
    id: Value,
    cancel: watch::Sender<bool>,
}

impl Agent {
    pub fn new(host: Host, config: Config, store: Option<Store>, output: Box<dyn AsyncWrite + Send + Unpin>) -> Agent {
        Agent {
            host,
            config,
            store,
            sessions: Mutex::default(),
            sessions_made: AtomicU64::new(0),
            in_turn: Mutex::default(),
            attention: Arc::default(),
            frozen: AtomicBool::new(false),
            output: output.into(),
            next_request: AtomicU64::new(0),
            unanswered: Mutex::default(),
        }
    }

    pub async fn serve(self: Arc<Self>, input: impl AsyncRead + Unpin, cwd: &Path) {
        self.record(json!({"method": "$start", "params": {"cwd": cwd, "env": self.host.env()}}).to_string().as_bytes());
        Script::new(self.clone(), Value::Null).0.steps(&self.config.start).await;
        let (mut tasks, mut running) = (JoinSet::new(), Vec::<Running>::new());
        let mut lines = BufReader::new(input).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            if self.frozen.load(SeqCst) {
                return std::future::pending().await;
            }
            self.record(&line);
            let Ok(message) = serde_json::from_slice::<Value>(&line) else { continue };
            let Some(method) = message["method"].as_str() else {
                self.take_answer(message);
                continue;
            };
            running.retain(|script| !script.cancel.is_closed());
            for script in running.iter().filter(|script| script.is_cancelled_by(method, &message["params"])) {
                script.cancel.send_replace(true);
            }
            let hook = self.hook(method);
            let (script, cancel) = Script::new(self.clone(), message);
            if hook.is_empty() && script.is_quick() && self.attention.try_read().is_ok() {
                // No thread, so that a round trip measures the server, and messages take effect in order.
                script.run(hook).await;
            } else {
                running.push(Running { session: script.session.clone(), id: script.request["id"].clone(), cancel });
                self.host.spawn(&mut tasks, script.run(hook));
            }
        }
        self.record(br#"{"method":"$eof"}"#);
    }

    pub async fn write(&self, bytes: &[u8]) {
        if self.output.lock().await.write_all(bytes).await.is_err() {
            self.host.exit(0).await;
        }
    }

    /// An id for a request of ours, and where its answer will come.
    pub fn expect_answer(&self) -> (u64, oneshot::Receiver<Value>) {
        let (id, (sender, receiver)) = (self.next_request.fetch_add(1, SeqCst), oneshot::channel());
        self.unanswered.lock().insert(id, sender);
        (id, receiver)
    }

    fn take_answer(&self, answer: Value) {
        if let Some(waiter) = answer["id"].as_u64().and_then(|id| self.unanswered.lock().remove(&id)) {
            let _ = waiter.send(answer);
        }
    }

    fn record(&self, line: &[u8]) {
        if let Some(store) = &self.store {
            store.record(self.host.pid(), line);
        }
    }

    fn hook(&self, method: &str) -> String {
        let script = match (self.config.on.get(method), &self.store) {
            (Some(Value::Array(scripts)), Some(store)) => scripts.get(store.received(method).len() - 1),
            (script, _) => script,
        };
        script.and_then(Value::as_str).unwrap_or_default().to_owned()
    }
}

impl Running {
    fn is_cancelled_by(&self, method: &str, params: &Value) -> bool {
        match method {
            "session/cancel" | "session/close" | "qwen/control/session/close" => params["sessionId"] == self.session,
            "$/cancel_request" => params["requestId"] == self.id,
            _ => false,
        }
    }
}
