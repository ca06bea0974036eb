//! Puts one prompt to an agent and prints the reply, with no daemon and no HTTP. The agent's requests for permission
//! are asked on the terminal.
//!
//! ```sh
//! cargo run -p acpd-bridge --example ask -- "What is in this directory?" qwen --acp
//! ```

use acpd_bridge::{AgentSpec, Bridge, Caller, NewPrompt, Setup, Stop, kind};
use tokio::io::{AsyncBufReadExt, BufReader};

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    run().await.map_or_else(
        |error| {
            eprintln!("{error}");
            std::process::ExitCode::FAILURE
        },
        |()| std::process::ExitCode::SUCCESS,
    )
}

async fn run() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [prompt, _, ..] = &arguments[..] else { return Err("usage: ask PROMPT AGENT_COMMAND...".into()) };
    let (data, agent) = (tempfile::tempdir()?, AgentSpec::from_command(arguments[1..].to_vec()));
    let bridge = Bridge::builder(data.path()).agent(agent).workspace(".").start().await?;
    let outcome = ask(&bridge, prompt).await;
    bridge.shutdown(Stop::Graceful).await;
    outcome
}

async fn ask(bridge: &Bridge, prompt: &str) -> Outcome {
    let (me, mut typed) = (Caller::owner(), BufReader::new(tokio::io::stdin()).lines());
    let session = bridge.create(&me, Setup::default()).await?.session;
    let admitted = session.prompt(&me, NewPrompt::text(prompt))?;
    let mut reader = session.read(&me, admitted.after)?;
    loop {
        for event in reader.next().await?.iter() {
            print!("{}", event.reply_text().unwrap_or_default());
            if let Some(request) = session.request_in(&event) {
                eprint!("Allow {:?}? [y/N] ", request.params.child("toolCall").string("title").unwrap_or_default());
                let allowed = typed.next_line().await?.is_some_and(|line| line.trim() == "y");
                session.vote(
                    &me,
                    &request.request_id,
                    request.answer(if allowed { "allow_once" } else { "reject_once" }),
                )?;
            }
            if event.kind == kind::TURN_ERROR {
                return Err(event.fields().string("message").unwrap_or_default().into());
            } else if event.ends_turn() {
                println!();
                return Ok(());
            }
        }
    }
}
