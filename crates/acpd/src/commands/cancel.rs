//! `acpd cancel`.

use super::remote;
use crate::locate::Target;
use crate::text::{note, print};
use acpd_wire::extension::CancelPrompt;

/// Stop a session's running turn
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd cancel 3f2a")]
pub struct Cancel {
    /// The session; the start of its id is enough
    id: String,
    /// Remove its waiting prompts too: those that are queued, sent for later or held for a usage limit
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    target: Target,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target, &[&self.id]).await?;
        let session = remote::find(&mut client, &self.id).await?.session_id;
        let details = remote::details(&mut client, &session).await?;
        let (mut cancelled, mut refusal) = (0, None);
        // Queued prompts are cancelled first, or each would start as the one before it ends. A steer that has
        // joined the turn ends with it.
        for prompt in
            details.prompts.into_iter().rev().filter(|prompt| if prompt.running { !prompt.steers } else { self.all })
        {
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
