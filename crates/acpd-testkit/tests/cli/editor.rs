//! Plays an editor that has started `acpd connect`.

use acpd_testkit::{Acp, Daemon, Frame, Proxy, within};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

pub struct Editor {
    /// Everything read so far.
    pub frames: Vec<Frame>,
    pub cwd: PathBuf,
    pub child: Child,
    stdin: Option<ChildStdin>,
    stdout: Lines<BufReader<ChildStdout>>,
    stderr: Lines<BufReader<ChildStderr>>,
    taken: Vec<bool>,
    requests: u64,
}

impl Editor {
    pub fn spawn(mut command: Command, cwd: &Path) -> Editor {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        let stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        let (frames, taken, stdin) = (Vec::new(), Vec::new(), child.stdin.take());
        Editor { frames, cwd: cwd.into(), child, stdin, stdout, stderr, taken, requests: 0 }
    }

    /// Runs `acpd connect ARGS` and initializes it.
    pub async fn start(daemon: &Daemon, args: &[&str]) -> Editor {
        let mut editor = Editor::spawn(daemon.command(&[&["connect"], args].concat()), &daemon.workspace);
        assert_eq!(editor.initialize().await.unwrap()["protocolVersion"], 1);
        editor
    }

    /// The same through a proxy, with a session.
    pub async fn behind_proxy(daemon: &Daemon, args: &[&str]) -> (Editor, Proxy, String) {
        let proxy = Proxy::start(daemon).await;
        let mut editor = Editor::start(daemon, &[&[proxy.url.as_str()], args].concat()).await;
        let session = editor.new_session().await;
        (editor, proxy, session)
    }

    pub async fn initialize(&mut self) -> Result<Value, Value> {
        let files = json!({"readTextFile": true, "writeTextFile": true});
        self.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {"fs": files}})).await
    }

    pub async fn write(&mut self, text: &str) {
        self.stdin.as_mut().unwrap().write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.write(&format!("{message}\n")).await;
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.send(json!({"id": self.requests, "method": method, "params": params})).await;
        json!(self.requests)
    }

    pub async fn response(&mut self, id: &Value) -> Result<Value, Value> {
        let frame = self.wait("a response", |frame| frame.is_response_to(id)).await;
        frame.get("error").cloned().map_or(Ok(frame["result"].clone()), Err)
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.request(method, params).await;
        self.response(&id).await
    }

    pub fn setup(&self, session: Option<&str>) -> Value {
        let mut params = json!({"cwd": self.cwd, "mcpServers": []});
        session.iter().for_each(|session| params["sessionId"] = json!(session));
        params
    }

    pub async fn new_session(&mut self) -> String {
        self.call("session/new", self.setup(None)).await.unwrap()["sessionId"].as_str().unwrap().into()
    }

    pub async fn prompt(&mut self, session: &str, text: &str) -> Value {
        self.request("session/prompt", Acp::prompt_params(session, text)).await
    }

    pub async fn stop_reason(&mut self, id: &Value) -> Value {
        self.response(id).await.unwrap()["stopReason"].take()
    }

    /// Runs a turn, and gives its text.
    pub async fn turn(&mut self, session: &str, text: &str) -> String {
        let (before, id) = (self.text(session).len(), self.prompt(session, text).await);
        assert_eq!(self.stop_reason(&id).await, "end_turn");
        self.text(session).split_off(before)
    }

    pub async fn cancel(&mut self, session: &str) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": session}})).await;
    }

    pub async fn incoming(&mut self, method: &str) -> Frame {
        self.wait(method, |frame| frame["method"] == method).await
    }

    pub async fn choose(&mut self, request: &Frame, option: &str) {
        self.send(json!({"id": request["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}))
            .await;
    }

    pub async fn until_text(&mut self, session: &str, text: &str) {
        self.wait(text, |frame| frame.chunk(session, "agent_message_chunk") == Some(text)).await;
    }

    pub fn text(&self, session: &str) -> String {
        self.frames.iter().filter_map(|frame| frame.chunk(session, "agent_message_chunk")).collect()
    }

    pub fn count(&self, method: &str) -> usize {
        self.frames.iter().filter(|frame| frame["method"] == method).count()
    }

    /// The first matching frame that no earlier wait took. Every line must be JSON-RPC.
    pub async fn wait(&mut self, what: &str, wanted: impl Fn(&Frame) -> bool) -> Frame {
        let mut at = 0;
        loop {
            if at == self.frames.len() {
                let line = tokio::time::timeout(acpd_testkit::PATIENCE, self.stdout.next_line()).await;
                let Ok(Ok(Some(line))) = line else {
                    let last =
                        self.frames[at.saturating_sub(8)..].iter().map(|frame| format!("{:.300}\n", frame.to_string()));
                    panic!("{what} did not come after:\n{}", String::from_iter(last));
                };
                let message: Value = serde_json::from_str(&line).unwrap();
                assert_eq!(message["jsonrpc"], "2.0");
                self.frames.push(Frame { message, ..Frame::default() });
                self.taken.push(false);
            }
            if !self.taken[at] && wanted(&self.frames[at]) {
                self.taken[at] = true;
                return self.frames[at].clone();
            }
            at += 1;
        }
    }

    /// Reads stderr up to a line that holds `text`.
    pub async fn logs(&mut self, text: &str) {
        within(text, async { while !self.stderr.next_line().await.unwrap().expect(text).contains(text) {} }).await;
    }

    /// Cuts the link, keeps it down, and waits until `acpd connect` knows.
    pub async fn go_offline(&mut self, proxy: &Proxy) {
        proxy.set_offline(true);
        proxy.cut();
        self.logs("reconnecting").await;
    }

    /// Closes stdin, and gives the exit code.
    pub async fn close(&mut self) -> Option<i32> {
        self.stdin = None;
        within("acpd connect to end", self.child.wait()).await.unwrap().code()
    }
}
