//! Puts one prompt to an agent and prints the reply, with no daemon and no HTTP:
//!
//! ```sh
//! cargo run -p acpd-bridge --example ask -- "What is in this directory?" qwen --acp
//! ```

use acpd_bridge::{AgentSpec, Bridge, Caller, NewPrompt, Setup, Stop, kind};
use acpd_wire::{Object, TextChunk, update_kind};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let prompt = arguments.next().ok_or("usage: ask PROMPT AGENT_COMMAND...")?;
    let data = tempfile::tempdir()?;
    let agent = AgentSpec::from_command(arguments.collect());
    let bridge = Bridge::builder(data.path()).agent(agent).workspace(std::env::current_dir()?).start().await?;
    let outcome = ask(&bridge, &prompt).await;
    bridge.shutdown(Stop::Graceful).await;
    outcome
}

async fn ask(bridge: &Bridge, prompt: &str) -> Result<(), Box<dyn std::error::Error>> {
    let me = Caller::owner();
    let session = bridge.create(&me, Setup::default()).await?.session;
    let admitted = session.prompt(&me, NewPrompt::text(prompt))?;
    let mut reader = session.read(&me, admitted.after)?;
    loop {
        for event in reader.next().await?.iter() {
            match event.kind {
                kind::UPDATE if update_kind(event.data) == "agent_message_chunk" => {
                    print!("{}", TextChunk::parse(event.data).and_then(|chunk| chunk.decode()).unwrap_or_default());
                }
                kind::PERMISSION_REQUEST => {
                    let request = event.fields().string("requestId").unwrap_or_default();
                    session.vote(&me, &request, Object::default().with("outcome", json!({"outcome": "cancelled"})))?;
                }
                kind::TURN_COMPLETE => {
                    println!();
                    return Ok(());
                }
                kind::TURN_ERROR => return Err(event.fields().string("message").unwrap_or_default().into()),
                _ => {}
            }
        }
    }
}
