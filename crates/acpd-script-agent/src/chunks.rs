//! Streams of numbered chunks, written faster than any server can take them.

use crate::steps::Script;
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;
use tokio::time::Instant;

const WRITE_BYTES: usize = 64 * 1024;
const SMALL_CHUNK_BYTES: usize = 64;

/// One update a line, in the shapes and proportions that real agents send.
const MIX: &str = include_str!("mix.jsonl");

/// Qwen Code sends a command list of this size to every session.
const COMMAND_LIST_BYTES: usize = 563_000;

pub(crate) fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl Script {
    pub async fn say(&mut self, text: &str) {
        self.write([&self.chunk_head(), &json!(text).to_string(), "}}}}\n"].concat().as_bytes()).await;
    }

    pub async fn flood(&mut self, count: u64, bytes: usize) {
        let head = self.chunk_head();
        self.stream(count, |out, seq| numbered(out, &head, seq, 0, bytes)).await;
    }

    pub async fn commands(&mut self) {
        let skill = "## Usage\n\nRun `check --all`, then read \"report.md\" — it lists each fault.\n".repeat(200);
        let command = |n| json!({"name": format!("skill-{n}"), "description": "A skill", "_meta": {"body": skill}});
        let commands: Vec<_> = (0..COMMAND_LIST_BYTES / skill.len()).map(command).collect();
        self.update(json!({"sessionUpdate": "available_commands_update", "availableCommands": commands})).await;
    }

    pub async fn mix(&mut self, count: u64, first: u64) {
        self.cycle(MIX.lines().collect(), count, first).await;
    }

    /// Agents send their command lists once for each session, so those are not repeated.
    pub async fn play(&mut self, count: u64, path: &str) {
        let recording = std::fs::read_to_string(path).expect("a recording");
        let (lists, rest): (Vec<_>, _) =
            recording.lines().partition(|update| update.contains("available_commands_update"));
        for list in lists {
            self.write([&self.update_head(), list, "}}\n"].concat().as_bytes()).await;
        }
        self.cycle(rest, count, 0).await;
    }

    async fn cycle(&mut self, updates: Vec<&str>, count: u64, first: u64) {
        let (chunk_head, head) = (self.chunk_head(), self.update_head());
        let updates: Vec<Vec<&str>> = updates.iter().map(|update| update.split("$N").collect()).collect();
        self.stream(count, |out, seq| {
            let seq = first + seq;
            numbered(out, &chunk_head, seq, 0, SMALL_CHUNK_BYTES);
            let (round, update) = (seq as usize / updates.len(), &updates[seq as usize % updates.len()]);
            out.extend_from_slice([&head, &update.join(itoa::Buffer::new().format(round)), "}}\n"].concat().as_bytes());
        })
        .await;
    }

    pub async fn pace(&mut self, count: u64, rate: u64) {
        let (start, head, mut out) = (Instant::now(), self.chunk_head(), Vec::new());
        for seq in 0..count {
            if self.is_cancelled() {
                break;
            }
            self.agent.host.sleep_until(start + Duration::from_secs_f64(seq as f64 / rate.max(1) as f64)).await;
            out.clear();
            numbered(&mut out, &head, seq, monotonic_ns(), SMALL_CHUNK_BYTES);
            self.write(&out).await;
        }
    }

    pub async fn recite(&mut self, rate: u64, path: &str) {
        let text = std::fs::read_to_string(path).expect("a text");
        let (mut rest, mut due) = (text.as_str(), Instant::now());
        while !rest.is_empty() && !self.is_cancelled() {
            let random = BuildHasherDefault::<DefaultHasher>::new().hash_one(rest.len());
            due += Duration::from_micros((random >> 8) % (2_000_000 / rate.max(1)).max(1));
            self.agent.host.sleep_until(due).await;
            let chunk;
            (chunk, rest) = rest.split_at(rest.floor_char_boundary(4 + (random % 13) as usize));
            self.say(chunk).await;
        }
    }

    pub async fn fill(&mut self, bytes: usize) {
        let block = vec![b'x'; WRITE_BYTES];
        for start in (0..bytes).step_by(WRITE_BYTES) {
            self.write(&block[..WRITE_BYTES.min(bytes - start)]).await;
        }
    }

    async fn stream(&mut self, count: u64, mut append: impl FnMut(&mut Vec<u8>, u64)) {
        let mut out = Vec::new();
        for seq in 0..count {
            append(&mut out, seq);
            if out.len() >= WRITE_BYTES || seq + 1 == count {
                self.write(&out).await;
                out.clear();
                if self.is_cancelled() {
                    break;
                }
            }
        }
    }

    /// A `session/update` notification, up to its update.
    fn update_head(&self) -> String {
        format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":{},"update":"#,
            json!(self.session)
        )
    }

    /// The same, up to the text of a message chunk.
    fn chunk_head(&self) -> String {
        self.update_head() + r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"#
    }
}

/// Appends a chunk whose text is `~SEQ:NS:xxx;`, padded to `bytes`.
fn numbered(out: &mut Vec<u8>, head: &str, seq: u64, ns: u64, bytes: usize) {
    out.extend_from_slice(head.as_bytes());
    out.push(b'"');
    let end = out.len() + bytes.saturating_sub(1);
    out.push(b'~');
    for number in [seq, ns] {
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        out.push(b':');
    }
    // `repeat` is a memset even in a debug build, and `resize` only in a release build.
    match end.saturating_sub(out.len()) {
        padding if cfg!(debug_assertions) => out.extend_from_slice(&b"x".repeat(padding)),
        padding => out.resize(out.len() + padding, b'x'),
    }
    out.extend_from_slice(b";\"}}}}\n");
}
