//! What to make of each thing that arrives.

use super::{Client, Dialect, MAX_RECONNECTS, Role, clip};
use crate::sys::now;
use crate::wire::{Item, ws_frame};
use Dialect::Rest;
use memchr::{memchr, memmem};
use serde_json::{Value, json};
use std::io::Read;

impl Client {
    pub fn note(&mut self, kind: &str, example: &str) {
        match self.notes.iter_mut().find(|n| n.0 == kind) {
            Some(note) => note.2 += 1,
            None => self.notes.push((kind.into(), clip(example), 1)),
        }
    }

    fn finish(&mut self, sub: usize, outcome: &str) {
        let sub = &mut self.subs[sub];
        if sub.outcome.is_none() {
            (sub.outcome, sub.outcome_ns) = (Some(clip(outcome)), now());
        }
    }

    pub(super) fn kill_sub(&mut self, sub: usize, why: &str) {
        self.subs[sub].dead = true;
        self.finish(sub, why);
    }

    pub(super) fn read(&mut self, stream: usize) {
        let Some(file) = &mut self.streams[stream].file else { return };
        let n = match file.read(&mut self.buffer) {
            Ok(0) => return self.close(stream, "EOF"),
            Err(error) => return self.close(stream, &error.to_string()),
            Ok(n) => n,
        };
        let at = now();
        let buffer = std::mem::take(&mut self.buffer);
        let mut decoder = std::mem::take(&mut self.streams[stream].decoder);
        decoder.feed(&buffer[..n], &mut |item| self.on_item(stream, item, at));
        (self.buffer, self.streams[stream].decoder) = (buffer, decoder);
    }

    fn close(&mut self, stream: usize, why: &str) {
        if self.streams[stream].file.take().is_none() {
            return;
        }
        match self.streams[stream].role {
            Role::Post { .. } => self.idle_posts.retain(|&s| s != stream),
            Role::Conn(conn) => {
                self.note("connection closed", why);
                for sub in self.conns[conn].subs.clone().into_values() {
                    if self.subs[sub].stream == stream {
                        self.kill_sub(sub, &format!("closed: {why}"));
                    }
                }
            }
            Role::Sub(sub) => {
                self.note("session stream closed", why);
                // Resume as an EventSource would, if the server numbers its events.
                let s = &mut self.subs[sub];
                if self.streams[stream].opened && !s.last_event_id.is_empty() && s.reconnects < MAX_RECONNECTS {
                    s.reconnects += 1;
                    self.broken.push(sub);
                } else {
                    self.kill_sub(sub, &format!("closed: {why}"));
                }
            }
        }
    }

    fn on_item(&mut self, stream: usize, item: Item, at: u64) {
        let role = self.streams[stream].role;
        match (item, role) {
            (Item::Message(message), _) => self.on_message(role, message, at),
            (Item::EventId(id), Role::Sub(sub)) => id.clone_into(&mut self.subs[sub].last_event_id),
            (Item::EventId(_), _) => {}
            (Item::Open(head), _) => self.streams[stream].opened = head.status < 300,
            (Item::Ping(payload), _) => drop(self.write(stream, &ws_frame(10, payload))),
            (Item::End(why), _) => self.close(stream, &why),
            (Item::Response(head, body), _) => {
                self.last_message_ns = at;
                let status = head.describe(body);
                self.streams[stream].response = Some((head.clone(), body.to_vec()));
                let Role::Post { prompt } = role else { return self.close(stream, &status) };
                self.idle_posts.push(stream);
                if head.get("connection") == Some("close") {
                    self.close(stream, "");
                }
                if let Some(sub) = prompt.filter(|_| head.status >= 300) {
                    self.finish(sub, &status);
                }
            }
        }
    }

    fn on_message(&mut self, role: Role, bytes: &[u8], at: u64) {
        self.last_message_ns = at;
        let (conn, sub) = match role {
            Role::Sub(sub) => (self.subs[sub].conn, Some(sub)),
            Role::Conn(conn) => (conn, self.route(conn, bytes)),
            Role::Post { .. } => return,
        };
        if sub.is_some_and(|sub| self.subs[sub].tally.takes(bytes, at)) {
            return; // the hot path: no JSON parsing
        }
        let Ok(message) = serde_json::from_slice::<Value>(bytes) else {
            return self.note("not JSON", &String::from_utf8_lossy(bytes));
        };
        let (kind, data) = match self.dialect {
            Rest => (message["type"].as_str(), &message["data"]),
            _ => (message["method"].as_str(), &message["params"]),
        };
        match (kind, sub) {
            (None, _) => self.on_response(message),
            (Some("session/update" | "session_update"), Some(sub)) => {
                let update = data.get("update").unwrap_or(data);
                if update["sessionUpdate"] == "agent_message_chunk" {
                    self.subs[sub].text += update["content"]["text"].as_str().unwrap_or("");
                }
            }
            (Some("turn_complete"), Some(sub)) => self.finish(sub, data["stopReason"].as_str().unwrap_or("?")),
            (Some("session_closed"), Some(sub)) => self.subs[sub].last_event_id.clear(),
            (Some(kind @ ("turn_error" | "session_died")), Some(sub)) => {
                self.note(kind, &data.to_string());
                self.finish(sub, &format!("{kind} {data}"));
            }
            (Some("permission_request"), Some(sub)) => {
                let id = data["requestId"].as_str().unwrap_or("");
                let _ = self.post(&format!("/session/{}/permission/{id}", self.subs[sub].session), "", &allow());
            }
            (Some("session/request_permission"), _) => {
                let _ = self.send(conn, sub, &json!({"jsonrpc": "2.0", "id": message["id"], "result": allow()}));
            }
            (Some(kind), _) => {
                let detail = data["kind"].as_str().unwrap_or("");
                self.note(format!("{kind} {detail}").trim_end(), &data.to_string());
            }
        }
    }

    /// The subscriber that a message on a shared stream belongs to.
    fn route(&self, conn: usize, message: &[u8]) -> Option<usize> {
        let subs = &self.conns[conn].subs;
        if subs.len() == 1 {
            return subs.values().next().copied();
        }
        const KEY: &[u8] = br#""sessionId":""#;
        let rest = &message[memmem::find(message, KEY)? + KEY.len()..];
        subs.get(&rest[..memchr(b'"', rest)?]).copied()
    }

    fn on_response(&mut self, message: Value) {
        let Some(id) = message["id"].as_u64() else { return self.note("stray message", &message.to_string()) };
        match (self.prompts.remove(&id), message["result"]["stopReason"].as_str()) {
            (Some(sub), Some(reason)) => self.finish(sub, reason),
            (Some(sub), None) => self.finish(sub, &format!("error {}", message["error"])),
            (None, _) => drop(self.replies.insert(id, message)),
        }
    }
}

fn allow() -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": "allow"}})
}
