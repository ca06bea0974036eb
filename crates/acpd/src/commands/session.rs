//! `acpd cancel`, `acpd export` and `acpd rm`.

use super::remote::{self, Finder};
use crate::locate::Target;
use crate::text::{encoded, note, print, safe, safe_line};
use acpd_wire::extension::CancelPrompt;
use acpd_wire::{LineBuffer, method};
use anyhow::Context;
use reqwest::{Method, Response};
use serde_json::json;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

const FORMATS: [&str; 4] = ["md", "html", "json", "jsonl"];
/// The whole of a JSON export is one line.
const MAX_TERMINAL_LINE_BYTES: usize = 256 * 1024 * 1024;

/// Stop a session's running turn
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd cancel 3f2a")]
pub struct Cancel {
    /// The session; the start of its id is enough
    id: String,
    /// Remove its queued prompts too
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target).await?;
        let session = remote::find(&mut client, &self.id).await?.session_id;
        let details = remote::details(&mut client, &session).await?;
        let (mut cancelled, mut refusal) = (0, None);
        // Queued prompts are cancelled first, or each would start as the one before it ends.
        for prompt in details.prompts.into_iter().rev().filter(|prompt| self.all || prompt.running) {
            let cancel =
                CancelPrompt { session_id: session.clone(), prompt_id: Some(prompt.prompt_id), idempotency_key: None };
            // A full disk refuses each of them, and the running turn must be stopped even then.
            match client.call_typed(&cancel).await {
                Ok(outcome) => cancelled += usize::from(outcome.cancelled),
                Err(error) => refusal = Some(error),
            }
        }
        refusal.map_or(Ok(()), Err)?;
        match cancelled {
            0 => note("No turn is running."),
            1 => print("Cancelled 1 prompt")?,
            count => print(format_args!("Cancelled {count} prompts"))?,
        }
        Ok(())
    }
}

/// Write out a session's whole transcript
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd export 3f2a\n  acpd export 3f2a --output review.html")]
pub struct Export {
    /// The session; the start of its id is enough
    id: String,
    /// [default: by the name of the output file, else md]
    #[arg(long, value_parser = FORMATS)]
    format: Option<String>,
    /// Write to this file [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl Export {
    pub async fn run(self) -> anyhow::Result<()> {
        let finder = Finder::new(&self.target, None)?;
        let session = remote::find(&mut finder.connect().await?, &self.id).await?;
        let by_name =
            self.output.as_ref().and_then(|path| path.extension()?.to_str()).filter(|end| FORMATS.contains(end));
        let format = self.format.as_deref().or(by_name).unwrap_or(FORMATS[0]);
        let route = format!("/session/{}/export?format={format}", encoded(&session.session_id));
        let body = finder.endpoint()?.fetch(Method::GET, &route, None).await?;
        match &self.output {
            Some(path) => {
                copy(body, File::create(path).with_context(|| format!("cannot write {}", path.display()))?).await
            }
            None if io::stdout().is_terminal() => show(body).await,
            None => copy(body, io::stdout()).await,
        }
    }
}

async fn copy(mut body: Response, mut output: impl Write) -> anyhow::Result<()> {
    while let Some(bytes) = body.chunk().await.context("the export was cut short")? {
        output.write_all(&bytes)?;
    }
    Ok(output.flush()?)
}

/// By whole lines, since a read may end inside a character.
async fn show(mut body: Response) -> anyhow::Result<()> {
    let write = |bytes: &[u8]| io::stdout().write_all(safe(&String::from_utf8_lossy(bytes)).as_bytes());
    let mut lines = LineBuffer::new(MAX_TERMINAL_LINE_BYTES);
    while let Some(bytes) = body.chunk().await.context("the export was cut short")? {
        lines.space(bytes.len()).extend_from_slice(&bytes);
        write(&lines.take_lines()?)?;
    }
    Ok(write(&lines.take_rest()).and_then(|()| io::stdout().flush())?)
}

/// Delete sessions and their history, for everyone
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd rm 3f2a 91c0")]
pub struct Rm {
    /// The sessions; the start of each id is enough
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl Rm {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, mut sessions) = (remote::connect(&self.target).await?, Vec::new());
        // One wrong id deletes nothing.
        for id in &self.ids {
            let session = remote::find(&mut client, id).await?.session_id;
            if !sessions.contains(&session) {
                sessions.push(session);
            }
        }
        for session in &sessions {
            client.call(method::DELETE, json!({"sessionId": session})).await?;
        }
        Ok(sessions.iter().try_for_each(|session| print(format_args!("Deleted {}", safe_line(session))))?)
    }
}
