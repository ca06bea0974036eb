//! A bridge inside the fuzzer, in front of an agent that says what it is told. The targets reach the log and the
//! transcript through it, as an embedder would.

use acpd_bridge::agent::channel::{Exit, Launch};
use acpd_bridge::agent::memory::InMemory;
use acpd_bridge::{AgentSpec, Bridge, Caller, NewPrompt, Session, Setup};
use acpd_wire::{Json, Message};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::runtime::Runtime;

/// `fuzz/run` points `TMPDIR` at a directory that it removes, since a fuzzer never returns.
pub static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = std::env::temp_dir().canonicalize().unwrap().join(format!("acpd-fuzz-{}", std::process::id()));
    std::fs::create_dir_all(path.join("workspace")).unwrap();
    path
});

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());

/// Force it outside [`RUNTIME`].
pub static BRIDGE: LazyLock<Bridge> = LazyLock::new(|| {
    let builder = Bridge::builder(SCRATCH.join("data")).workspace(SCRATCH.join("workspace"));
    let builder = builder.agent(AgentSpec::from_command(vec!["parrot".into()]));
    RUNTIME.block_on(builder.channels(Arc::new(InMemory::new(parrot))).start()).unwrap()
});

/// Runs `work` with the bridge.
pub fn with_bridge<T>(work: impl AsyncFnOnce(&'static Bridge) -> T) -> T {
    let bridge = &*BRIDGE;
    RUNTIME.block_on(work(bridge))
}

/// A prompt's `_meta.updates` are sent back as updates.
async fn parrot(_: Launch, stdio: DuplexStream) -> Exit {
    let (input, mut output) = tokio::io::split(stdio);
    let (mut lines, mut sessions) = (BufReader::new(input).lines(), 0);
    while let Ok(Some(line)) = lines.next_line().await {
        let Ok(Message::Request { id, method, params }) = Message::parse(&line) else { continue };
        let (params, mut reply): (Value, _) = (params.parse().unwrap_or_default(), String::new());
        let result = match method.as_str() {
            "initialize" => json!({"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"close": {}}}}),
            "session/new" => {
                sessions += 1;
                json!({"sessionId": format!("session-{sessions}")})
            }
            _ => json!({"stopReason": "end_turn"}),
        };
        for update in params["_meta"]["updates"].as_array().into_iter().flatten() {
            let params = json!({"sessionId": params["sessionId"], "update": update});
            reply += &format!("{}\n", Message::notification("session/update", params));
        }
        reply += &format!("{}\n", Message::Response { id, outcome: Ok(result.into()) });
        if output.write_all(reply.as_bytes()).await.is_err() {
            break;
        }
    }
    Exit::default()
}

pub fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

/// A new session in which the agent has said each of `turns`.
pub async fn converse(bridge: &Bridge, turns: &[Vec<Value>]) -> Session {
    let session = bridge.create(&Caller::owner(), Setup::default()).await.unwrap().session;
    for updates in turns {
        let mut prompt = NewPrompt::text("go");
        prompt.params.insert("_meta", Json::of(&json!({"updates": updates})));
        let admitted = session.prompt(&Caller::owner(), prompt).unwrap();
        session.end_of(&admitted.prompt_id, admitted.after, |_| ()).await.unwrap();
    }
    session
}

/// Turns whose log is long enough to be bisected.
pub fn numbered_turns() -> Vec<Vec<Value>> {
    let update = |n: usize| match n % 10 {
        0 => json!({"sessionUpdate": "tool_call", "toolCallId": n.to_string(), "title": "é".repeat(3 * n)}),
        _ => chunk("agent_message_chunk", &format!("{n} ")),
    };
    (0..6).map(|turn| (30 * turn..30 * (turn + 1)).map(update).collect()).collect()
}

/// The id and data of each event after `after`.
pub async fn events(session: &Session, after: u64) -> Vec<(u64, String)> {
    let (mut reader, mut events) = (session.read(&Caller::owner(), after).unwrap(), Vec::new());
    while reader.lag() > 0 {
        events.extend(reader.next().await.unwrap().iter().map(|event| (event.id, event.data.to_owned())));
    }
    events
}

pub fn log_of(id: &str) -> PathBuf {
    SCRATCH.join(format!("data/sessions/{id}.jsonl"))
}

/// Deletes a session, and the mark that would keep its id taken.
pub async fn forget(bridge: &Bridge, id: &str) {
    let _ = bridge.delete(&Caller::owner(), id).await;
    let _ = std::fs::remove_file(log_of(id).with_extension("deleted"));
}
