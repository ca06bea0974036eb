//! What a prompt says: its text and its files, as ACP content blocks.

use crate::input;
use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

pub struct Content {
    text: String,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Content {
    /// A `-` as the last word stands for stdin.
    pub fn read(words: &[String], files: &[PathBuf]) -> anyhow::Result<Self> {
        let read = |path: &PathBuf| {
            let bytes = File::open(path).map_err(Into::into).and_then(input::read);
            let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
            Ok((std::path::absolute(path)?, bytes))
        };
        let files = files.iter().map(read).collect::<anyhow::Result<_>>()?;
        let stdin = || {
            let text = |bytes: Vec<u8>| anyhow::Ok(input::text(&bytes)?.trim_matches(['\r', '\n']).to_owned());
            input::read(io::stdin()).and_then(text).context("cannot read the prompt from stdin")
        };
        let text = match words {
            [] if io::stdin().is_terminal() => {
                bail!("give the prompt as an argument, or - to type it and end with Ctrl-D")
            }
            [] => stdin()?,
            [only] if only == "-" => stdin()?,
            [words @ .., last] if last == "-" => format!("{}\n\n{}", words.join(" "), stdin()?),
            words => words.join(" "),
        };
        ensure!(!text.trim().is_empty(), "the prompt is empty");
        Ok(Content { text, files })
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// `abilities` are the agent's `promptCapabilities`.
    pub fn blocks(self, abilities: &Value) -> anyhow::Result<Vec<Value>> {
        let files = self.files.iter().map(|(path, bytes)| attachment(path, bytes, abilities));
        // The first text is the one that the queue shows and edits, and a file may be a text too.
        [Ok(json!({"type": "text", "text": self.text}))].into_iter().chain(files).collect()
    }
}

fn attachment(path: &Path, bytes: &[u8], abilities: &Value) -> anyhow::Result<Value> {
    let (uri, mime) =
        (Url::from_file_path(path).ok().map(String::from), mime_guess::from_path(path).first_or_octet_stream());
    let (kind, mime, embeds) = (mime.type_().as_str(), mime.essence_str(), abilities["embeddedContext"] == true);
    let is_text = kind == "text" || ["json", "xml", "yaml", "toml", "sql", "-sh"].iter().any(|end| mime.ends_with(end));
    Ok(match input::text(bytes) {
        Ok(text) if embeds => json!({"type": "resource", "resource": {"uri": uri, "text": text}}),
        Ok(text) => json!({"type": "text", "text": format!("The file {}:\n\n{text}", path.display())}),
        Err(cause) if is_text => bail!("cannot attach {}: {cause}", path.display()),
        Err(_) if abilities[kind] == true => {
            json!({"type": kind, "mimeType": mime, "data": BASE64_STANDARD.encode(bytes)})
        }
        Err(_) if embeds && !matches!(kind, "image" | "audio") => {
            json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime, "blob": BASE64_STANDARD.encode(bytes)}})
        }
        Err(_) => bail!("{} is not UTF-8 text, and this agent takes no {mime}", path.display()),
    })
}
