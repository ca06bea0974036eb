//! `acpd export`.

use super::remote::{self, Finder};
use crate::locate::Target;
use crate::text::{encoded, safe};
use acpd_wire::LineBuffer;
use anyhow::Context;
use reqwest::{Method, Response};
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

const FORMATS: [&str; 4] = ["md", "html", "json", "jsonl"];
/// The whole of a JSON export is one line.
const MAX_TERMINAL_LINE_BYTES: usize = 256 * 1024 * 1024;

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
        let mut finder = Finder::new(&self.target, None)?;
        let session = remote::find(&mut finder.connect_to(&[&self.id], serde_json::json!({})).await?, &self.id).await?;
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
