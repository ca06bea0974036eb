//! Requests, and the sockets that carry them.

use super::{CALL_TIMEOUT, Client, Dialect, Result, Role, Stream, Sub, clip};
use crate::wire::{Decoder, Head, ws_frame};
use Dialect::{AcpHttp, AcpWs, Rest};
use serde_json::{Value, json};
use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

impl Client {
    pub(super) fn add_sub(&mut self, conn: usize, session: &str) -> usize {
        let stream = self.conns[conn].stream;
        self.conns[conn].subs.insert(session.into(), self.subs.len());
        self.subs.push(Sub { conn, session: session.into(), stream, ..Sub::default() });
        self.subs.len() - 1
    }

    pub(super) fn subscribe(&mut self, sub: usize) -> Result<()> {
        if matches!(self.dialect, AcpHttp | Rest) {
            self.subs[sub].dead = false;
            self.open_session_stream(sub)?;
            self.await_open(self.subs[sub].stream)?;
        }
        Ok(())
    }

    fn acp_headers(&self, conn: usize, sub: Option<usize>) -> String {
        let session = sub.map(|s| format!("Acp-Session-Id: {}\r\n", self.subs[s].session));
        self.conns[conn].header.clone() + &session.unwrap_or_default()
    }

    pub(super) fn open_session_stream(&mut self, sub: usize) -> Result<()> {
        let s = &self.subs[sub];
        let (path, mut headers) = match self.dialect {
            // 2048 is the deepest subscriber queue that qwen serve grants.
            Rest => (format!("/session/{}/events?maxQueued=2048", s.session), String::new()),
            _ => ("/acp".into(), self.acp_headers(s.conn, Some(sub))),
        };
        headers += "Accept: text/event-stream\r\n";
        if !s.last_event_id.is_empty() {
            headers += &format!("Last-Event-ID: {}\r\n", String::from_utf8_lossy(&s.last_event_id));
        }
        self.subs[sub].stream = self.get(Role::Sub(sub), &path, &headers)?;
        Ok(())
    }

    pub(super) fn request(&mut self, method: &str, params: Value) -> (u64, Value) {
        self.next_id += 1;
        (self.next_id, json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}))
    }

    pub fn call(&mut self, conn: usize, sub: Option<usize>, method: &str, params: Value) -> Result<Value> {
        let (id, request) = self.request(method, params);
        if let Some(post) = self.send(conn, sub, &request)? {
            self.await_response(post)?;
        }
        let stream = self.conns[conn].stream;
        self.run_until(CALL_TIMEOUT, |c| c.replies.contains_key(&id) || c.streams[stream].file.is_none());
        let mut reply = self.replies.remove(&id).ok_or(format!("{method}: no answer"))?;
        match reply.get("error") {
            Some(error) => Err(clip(&format!("{method}: {error}"))),
            None => Ok(reply["result"].take()),
        }
    }

    /// Sends a JSON-RPC message; over HTTP, returns the stream that carries the POST.
    pub(super) fn send(&mut self, conn: usize, sub: Option<usize>, message: &Value) -> Result<Option<usize>> {
        match self.dialect {
            AcpWs => self.write(self.conns[conn].stream, &ws_frame(1, message.to_string().as_bytes()))?,
            Dialect::Stdio => {
                let stdin = self.conns[conn].child.as_mut().and_then(|c| c.stdin.as_mut()).unwrap();
                stdin.write_all(format!("{message}\n").as_bytes()).map_err(|e| e.to_string())?;
            }
            _ => return self.post("/acp", &self.acp_headers(conn, sub), message).map(Some),
        }
        Ok(None)
    }

    pub(super) fn add_stream(&mut self, fd: OwnedFd, decoder: Decoder, role: Role) -> usize {
        self.epoll.watch(fd.as_raw_fd(), self.streams.len(), true);
        self.streams.push(Stream { file: Some(fd.into()), decoder, role, opened: false, response: None });
        self.streams.len() - 1
    }

    fn dial(&mut self, role: Role) -> Result<usize> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).map_err(|e| format!("connect: {e}"))?;
        let _ = socket.set_nodelay(true);
        let _ = socket.set_write_timeout(Some(Duration::from_secs(5)));
        Ok(self.add_stream(socket.into(), Decoder::default(), role))
    }

    pub(super) fn write(&mut self, stream: usize, bytes: &[u8]) -> Result<()> {
        let file = self.streams[stream].file.as_mut().ok_or("connection is closed")?;
        file.write_all(bytes).map_err(|e| format!("write: {e}"))
    }

    fn head(&self, method: &str, path: &str) -> String {
        format!("{method} {}{path} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\n{}", self.base, self.port, self.authorization)
    }

    pub(super) fn get(&mut self, role: Role, path: &str, headers: &str) -> Result<usize> {
        let stream = self.dial(role)?;
        let request = format!("{}{headers}\r\n", self.head("GET", path));
        self.write(stream, request.as_bytes()).map(|()| stream)
    }

    pub(super) fn post(&mut self, path: &str, headers: &str, body: &Value) -> Result<usize> {
        self.http("POST", path, headers, &body.to_string())
    }

    /// Sends a request on a keep-alive socket.
    pub(super) fn http(&mut self, method: &str, path: &str, headers: &str, body: &str) -> Result<usize> {
        let role = Role::Post { prompt: None };
        let stream = self.idle_posts.pop().map_or_else(|| self.dial(role), Ok)?;
        (self.streams[stream].role, self.streams[stream].response) = (role, None);
        let request = format!(
            "{}Content-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n{body}",
            self.head(method, path),
            body.len()
        );
        self.write(stream, request.as_bytes()).map(|()| stream)
    }

    pub(super) fn post_and_wait(&mut self, path: &str, headers: &str, body: &Value) -> Result<(Head, Vec<u8>)> {
        let stream = self.post(path, headers, body)?;
        self.await_response(stream)
    }

    pub(super) fn await_response(&mut self, stream: usize) -> Result<(Head, Vec<u8>)> {
        self.run_until(CALL_TIMEOUT, |c| c.streams[stream].response.is_some() || c.streams[stream].file.is_none());
        match self.streams[stream].response.take().ok_or("no HTTP response")? {
            (head, body) if head.status >= 300 => Err(head.describe(&body)),
            response => Ok(response),
        }
    }

    pub(super) fn await_open(&mut self, stream: usize) -> Result<()> {
        self.run_until(CALL_TIMEOUT, |c| c.streams[stream].opened || c.streams[stream].file.is_none());
        match &self.streams[stream] {
            Stream { opened: true, .. } => Ok(()),
            Stream { response: Some((head, body)), .. } => Err(head.describe(body)),
            _ => Err("GET: no response".into()),
        }
    }
}
