//! One single-threaded client for all four dialects.

mod receive;
mod send;

use crate::sys::{Epoll, now};
use crate::tally::Tally;
use crate::wire::{Decoder, Head};
use Dialect::{AcpHttp, AcpWs, Rest};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};

pub type Result<T> = std::result::Result<T, String>;
pub const MS: u64 = 1_000_000;
const CALL_TIMEOUT: u64 = 120_000 * MS;
const MAX_RECONNECTS: u64 = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Stdio,
    AcpHttp,
    AcpWs,
    Rest,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A keep-alive socket for POSTs; `prompt` is the subscriber whose prompt it now carries.
    Post { prompt: Option<usize> },
    /// The pipe, the WebSocket or the connection-scoped event stream of a connection.
    Conn(usize),
    /// The event stream of a subscriber.
    Sub(usize),
}

struct Stream {
    file: Option<File>,
    decoder: Decoder,
    role: Role,
    opened: bool,
    response: Option<(Head, Vec<u8>)>,
}

#[derive(Default)]
struct Conn {
    /// `Acp-Connection-Id`, as a header line.
    header: String,
    stream: usize,
    child: Option<Child>,
    subs: HashMap<Vec<u8>, usize>,
}

/// One reader of one session.
#[derive(Default)]
pub struct Sub {
    conn: usize,
    pub session: String,
    /// What acpd wants with a cursor.
    epoch: Value,
    stream: usize,
    last_event_id: Vec<u8>,
    pub tally: Tally,
    /// The text of this turn's unnumbered chunks.
    pub text: String,
    /// The stop reason, or why the turn failed.
    pub outcome: Option<String>,
    pub outcome_ns: u64,
    pub dead: bool,
    pub reconnects: u64,
}

pub struct Client {
    pub dialect: Dialect,
    pub port: u16,
    pub cwd: String,
    /// What precedes each path.
    pub base: String,
    /// A header line, or nothing.
    pub authorization: String,
    agent: Vec<String>,
    epoll: Epoll,
    buffer: Vec<u8>,
    streams: Vec<Stream>,
    idle_posts: Vec<usize>,
    conns: Vec<Conn>,
    pub subs: Vec<Sub>,
    next_id: u64,
    prompts: HashMap<u64, usize>,
    replies: HashMap<u64, Value>,
    /// Subscribers whose event stream broke and should be reopened.
    broken: Vec<usize>,
    pub last_message_ns: u64,
    /// Anything unusual that the server said or did: first example and count, by kind.
    pub notes: Vec<(String, String, u64)>,
}

pub fn clip(text: &str) -> String {
    text.chars().take(400).collect()
}

impl Client {
    pub fn new(dialect: Dialect, port: u16, cwd: String, agent: Vec<String>) -> Self {
        Client {
            dialect,
            port,
            cwd,
            base: String::new(),
            authorization: String::new(),
            agent,
            epoll: Epoll::new(),
            buffer: vec![0; 256 * 1024],
            streams: Vec::new(),
            idle_posts: Vec::new(),
            conns: Vec::new(),
            subs: Vec::new(),
            next_id: 0,
            prompts: HashMap::new(),
            replies: HashMap::new(),
            broken: Vec::new(),
            last_message_ns: 0,
            notes: Vec::new(),
        }
    }

    /// Opens and initializes a connection (in the REST dialect there is nothing to open).
    pub fn connect(&mut self) -> Result<usize> {
        let conn = self.conns.len();
        self.conns.push(Conn::default());
        let init = json!({"protocolVersion": 1, "clientCapabilities": {}});
        match self.dialect {
            Rest => return Ok(conn),
            AcpHttp => {
                let request = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": init});
                let (head, _) = self.post_and_wait("/acp", "", &request)?;
                let id = head.get("acp-connection-id").ok_or("no Acp-Connection-Id")?;
                let header = format!("Acp-Connection-Id: {id}\r\n");
                let stream = self.get(Role::Conn(conn), "/acp", &format!("{header}Accept: text/event-stream\r\n"))?;
                self.conns[conn] = Conn { header, stream, ..Conn::default() };
                return self.await_open(stream).map(|()| conn);
            }
            AcpWs => {
                let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                               Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
                self.conns[conn].stream = self.get(Role::Conn(conn), "/acp", upgrade)?;
                self.await_open(self.conns[conn].stream)?;
            }
            Dialect::Stdio => {
                let (program, args) = self.agent.split_first().ok_or("stdio needs `-- AGENT`")?;
                let mut command = Command::new(program);
                command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
                let mut child = command.spawn().map_err(|e| format!("{program}: {e}"))?;
                let stdout = child.stdout.take().unwrap().into();
                self.conns[conn].stream = self.add_stream(stdout, Decoder::lines(), Role::Conn(conn));
                self.conns[conn].child = Some(child);
            }
        }
        self.call(conn, None, "initialize", init).map(|_| conn)
    }

    /// Creates a session and subscribes to it.
    pub fn new_session(&mut self, conn: usize) -> Result<usize> {
        let result = if self.dialect == Rest {
            let (_, body) = self.post_and_wait("/session", "", &json!({"cwd": self.cwd, "sessionScope": "thread"}))?;
            serde_json::from_slice(&body).unwrap_or_default()
        } else {
            self.call(conn, None, "session/new", json!({"cwd": self.cwd, "mcpServers": []}))?
        };
        let sub = self.add_sub(conn, result["sessionId"].as_str().ok_or("no sessionId")?);
        self.subs[sub].epoch = result["_meta"]["acpd"]["epoch"].clone();
        self.subscribe(sub).map(|()| sub)
    }

    /// Subscribes to an existing session from a further connection.
    pub fn attach(&mut self, session: &str) -> Result<usize> {
        let conn = self.connect()?;
        let sub = self.add_sub(conn, session);
        // The RFD opens the session stream before session/load; some servers allow it only after.
        let early = self.subscribe(sub);
        if self.dialect == Rest {
            return early.map(|()| sub);
        }
        self.load(sub)?;
        early.or_else(|_| self.subscribe(sub)).map(|()| sub)
    }

    pub fn load(&mut self, sub: usize) -> Result<()> {
        let params = json!({"sessionId": self.subs[sub].session, "cwd": self.cwd, "mcpServers": []});
        self.call(self.subs[sub].conn, Some(sub), "session/load", params).map(drop)
    }

    /// Reads `source`'s session from its first event on a new connection, expecting `count` marks of `bytes`.
    pub fn replay(&mut self, source: usize, count: u64, bytes: u64) -> Result<usize> {
        let sub = self.rejoin(source, count, bytes)?;
        if self.dialect == Rest {
            self.subs[sub].last_event_id = "0".into();
        }
        self.subscribe(sub)?;
        if self.dialect != Rest {
            let cursor = json!({"acpd": {"afterEventId": 0, "epoch": self.subs[source].epoch}});
            let params = json!({"sessionId": self.subs[sub].session, "cwd": self.cwd, "_meta": cursor});
            self.call(self.subs[sub].conn, Some(sub), "session/resume", params)?;
        }
        Ok(sub)
    }

    /// Loads `source`'s session on a new connection, expecting `count` marks of `bytes` in its history.
    pub fn reload(&mut self, source: usize, count: u64, bytes: u64) -> Result<usize> {
        let sub = self.rejoin(source, count, bytes)?;
        if self.dialect == Rest {
            let body = self.fetch("POST", &format!("/session/{}/load", self.subs[sub].session))?;
            self.subs[sub].tally.scan(&body, self.last_message_ns);
        }
        self.subscribe(sub)?;
        if self.dialect != Rest {
            self.load(sub)?;
        }
        Ok(sub)
    }

    fn rejoin(&mut self, source: usize, count: u64, bytes: u64) -> Result<usize> {
        let (conn, session) = (self.connect()?, self.subs[source].session.clone());
        let sub = self.add_sub(conn, &session);
        self.expect(sub, count, bytes);
        Ok(sub)
    }

    /// The body of a request that has none of its own. `last_message_ns` is when it was whole.
    pub fn fetch(&mut self, method: &str, path: &str) -> Result<Vec<u8>> {
        let stream = self.http(method, path, "", if method == "POST" { "{}" } else { "" })?;
        self.await_response(stream).map(|(_, body)| body)
    }

    pub fn close_session(&mut self, sub: usize) -> Result<()> {
        let session = self.subs[sub].session.clone();
        match self.dialect {
            Rest => drop(self.fetch("DELETE", &format!("/session/{session}"))?),
            _ => drop(self.call(self.subs[sub].conn, Some(sub), "session/close", json!({"sessionId": session}))?),
        }
        self.forget(sub);
        if matches!(self.dialect, AcpHttp | Rest) {
            self.streams[self.subs[sub].stream].file = None;
        }
        Ok(())
    }

    /// Closes the sockets of `sub` and of its connection, with no goodbye.
    pub fn vanish(&mut self, sub: usize) {
        self.streams[self.subs[sub].stream].file = None;
        let conn = std::mem::take(&mut self.conns[self.subs[sub].conn]);
        if self.dialect != Rest {
            self.streams[conn.stream].file = None;
        }
    }

    /// Forgets the last turn and expects `count` numbered chunks of `bytes` each.
    pub fn expect(&mut self, sub: usize, count: u64, bytes: u64) {
        let sub = &mut self.subs[sub];
        (sub.tally, sub.text, sub.outcome) = (Tally::expecting(count, bytes), String::new(), None);
    }

    /// Sends a prompt without waiting; its end sets the subscriber's `outcome`.
    pub fn prompt(&mut self, sub: usize, text: &str) -> Result<()> {
        let (conn, session) = (self.subs[sub].conn, self.subs[sub].session.clone());
        let prompt = json!([{"type": "text", "text": text}]);
        let post = if self.dialect == Rest {
            Some(self.post(&format!("/session/{session}/prompt"), "", &json!({"prompt": prompt}))?)
        } else {
            let (id, request) = self.request("session/prompt", json!({"sessionId": session, "prompt": prompt}));
            self.prompts.insert(id, sub);
            self.send(conn, Some(sub), &request)?
        };
        if let Some(post) = post {
            self.streams[post].role = Role::Post { prompt: Some(sub) };
        }
        Ok(())
    }

    /// Ends the Streamable HTTP connections; the other kinds end with their sockets.
    pub fn disconnect(&mut self) {
        self.subs.iter_mut().for_each(|sub| sub.last_event_id.clear());
        let headers: Vec<_> = self.conns.iter().map(|c| c.header.clone()).filter(|h| !h.is_empty()).collect();
        for header in headers {
            let Ok(stream) = self.http("DELETE", "/acp", &header, "") else { return };
            if !self.run_until(500 * MS, |c| c.streams[stream].response.is_some()) {
                return;
            }
        }
    }

    /// Stops routing a shared stream's messages to `sub`.
    pub fn forget(&mut self, sub: usize) {
        self.conns[self.subs[sub].conn].subs.retain(|_, s| *s != sub);
    }

    /// Stops or resumes reading the socket that carries `sub`'s updates.
    pub fn set_reading(&mut self, sub: usize, on: bool) {
        let stream = self.subs[sub].stream;
        if let Some(file) = &self.streams[stream].file {
            self.epoll.watch(file.as_raw_fd(), stream, on);
        }
    }

    /// Handles input until `done` holds (true) or `timeout` ns have passed (false).
    pub fn run_until(&mut self, timeout: u64, done: impl Fn(&Self) -> bool) -> bool {
        let deadline = now() + timeout;
        while !done(self) {
            let Some(left) = deadline.checked_sub(now()) else { return false };
            for stream in self.epoll.wait((left / MS).min(50) as i32) {
                self.read(stream);
            }
            while let Some(sub) = self.broken.pop() {
                if let Err(why) = self.open_session_stream(sub) {
                    self.kill_sub(sub, &why);
                }
            }
        }
        true
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for child in self.conns.iter_mut().filter_map(|c| c.child.as_mut()) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
