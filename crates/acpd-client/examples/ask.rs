//! Prints an agent's reply, whatever happens to the network: `ACPD_TOKEN=… ask URL DIRECTORY PROMPT`.

use acpd_client::{Client, Endpoint, Incoming};
use acpd_wire::Message;
use serde_json::{Value, json};
use std::error::Error;
use std::io::{self, Write};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, url, cwd, text] = &Vec::from_iter(std::env::args())[..] else { Err("usage: ask URL DIRECTORY PROMPT")? };
    let mut daemon = Endpoint::new(url)?;
    daemon.token = std::env::var("ACPD_TOKEN").ok();
    ask(daemon, cwd, text, io::stdout()).await
}

pub async fn ask(daemon: Endpoint, cwd: &str, text: &str, mut reply: impl Write) -> Result<(), Box<dyn Error>> {
    let (mut client, _capabilities) = Client::connect(daemon, json!({"protocolVersion": 1})).await?;
    let session = client.call("session/new", json!({"cwd": cwd, "mcpServers": []})).await?;
    let prompt = json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": text}]});
    let turn = client.request("session/prompt", prompt).await?;
    loop {
        match client.next().await? {
            Incoming::Message(Message::Response { id, outcome }) if id == turn => return Ok(outcome.map(drop)?),
            Incoming::Message(Message::Notification { params, .. }) => {
                let update = &params.parse::<Value>()?["update"];
                if update["sessionUpdate"] == "agent_message_chunk" {
                    write!(reply, "{}", update["content"]["text"].as_str().unwrap_or_default())?;
                }
            }
            Incoming::Message(Message::Request { method, .. }) => eprintln!("{method} waits for `acpd approve`"),
            Incoming::Offline(cause) => eprintln!("reconnecting: {cause}"),
            Incoming::Online | Incoming::Message(_) => {}
        }
    }
}
