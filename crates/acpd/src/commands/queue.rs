//! `acpd queue`, and what the chat's `/queue` shares with it.

use super::remote;
use super::time::clock;
use crate::locate::Target;
use crate::text::{clip, lined_up, note, print, safe_json, safe_line};
use acpd_wire::extension::{EditQueued, MoveQueuedFirst, RemoveQueued, SessionDetails};
use acpd_wire::{Json, PendingPrompt, PromptId};
use anyhow::bail;

pub const EMPTY: &str = "No prompt is waiting.";
const SHORT_ID_CHARS: usize = 8;
const TEXT_COLUMNS: usize = 60;

/// List the prompts that wait in a session, or change one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd queue 3f2a\n  acpd queue 3f2a --edit 7be1 \"and update the docs\"")]
pub struct Queue {
    /// The session; the start of its id is enough, and so is that of a prompt's
    id: String,
    /// Print a JSON array
    #[arg(long, group = "action")]
    json: bool,
    /// Take this prompt out
    #[arg(long, value_name = "PROMPT_ID", group = "action")]
    remove: Option<String>,
    /// Have this prompt run next
    #[arg(long, value_name = "PROMPT_ID", group = "action")]
    first: Option<String>,
    /// Give a prompt of yours another text; its files stay
    #[arg(long, num_args = 2, value_names = ["PROMPT_ID", "TEXT"], allow_hyphen_values = true, group = "action")]
    #[arg(action = clap::ArgAction::Set)]
    edit: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl Queue {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target, &[&self.id]).await?;
        let session_id = remote::find(&mut client, &self.id).await?.session_id;
        let details = remote::details(&mut client, &session_id).await?;
        let done = match (&self.remove, &self.first, &self.edit[..]) {
            (Some(id), ..) => {
                client.call_typed(&RemoveQueued { session_id, prompt_id: find(&details, id)? }).await?;
                "Removed the prompt"
            }
            (_, Some(id), _) => {
                client.call_typed(&MoveQueuedFirst { session_id, prompt_id: find(&details, id)? }).await?;
                "Moved the prompt to the front"
            }
            (.., [id, text]) => {
                client
                    .call_typed(&EditQueued { session_id, prompt_id: find(&details, id)?, text: text.clone() })
                    .await?;
                "Changed the prompt"
            }
            _ if self.json => return Ok(print(safe_json(&Json::of(&waiting(&details))))?),
            _ if let Some(table) = table(&details) => return Ok(print(table)?),
            _ => {
                note(EMPTY);
                return Ok(());
            }
        };
        Ok(print(done)?)
    }
}

pub fn waiting(details: &SessionDetails) -> Vec<&PendingPrompt> {
    details.prompts.iter().filter(|prompt| !prompt.running).collect()
}

/// The prompt whose id is or begins with `id`. The running one is found too, and the daemon says why it cannot be
/// changed.
pub fn find(details: &SessionDetails, id: &str) -> anyhow::Result<PromptId> {
    let ids = details.prompts.iter().map(|prompt| &prompt.prompt_id);
    let alike = Vec::from_iter(ids.filter(|whole| !id.is_empty() && whole.starts_with(id)));
    match alike.iter().find(|whole| **whole == id || alike.len() == 1) {
        Some(found) => Ok((*found).clone()),
        None if alike.is_empty() => bail!("no waiting prompt's id begins with {id:?}; it may have run already"),
        None => bail!("the ids of several prompts begin with {id:?}: {}", remote::some_of(alike.into_iter())),
    }
}

/// The waiting prompts, if there are any.
pub fn table(details: &SessionDetails) -> Option<String> {
    let short = |prompt: &PendingPrompt| String::from_iter(prompt.prompt_id.chars().take(SHORT_ID_CHARS));
    let are_told_apart = details.prompts.iter().all(|prompt| find(details, &short(prompt)).is_ok());
    let rows = waiting(details).into_iter().map(|prompt| {
        let id = if are_told_apart { short(prompt) } else { prompt.prompt_id.to_string() };
        let sender = prompt.sender.name.as_deref().unwrap_or("-");
        [safe_line(&id), runs(prompt), safe_line(sender), clip(&safe_line(&prompt.text), TEXT_COLUMNS)]
    });
    let rows = Vec::from_iter([["ID", "RUNS", "FROM", "TEXT"].map(String::from)].into_iter().chain(rows));
    (rows.len() > 1).then(|| lined_up(&rows, &mut [0; 4]).join("\n"))
}

fn runs(prompt: &PendingPrompt) -> String {
    match (prompt.held_until, prompt.not_before) {
        (Some(time), _) => format!("after the limit, at {}", clock(time)),
        (_, Some(time)) => format!("at {}", clock(time)),
        _ if prompt.steers => "in this turn".into(),
        _ => "in its turn".into(),
    }
}
