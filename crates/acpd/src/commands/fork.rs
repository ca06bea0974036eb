//! `acpd fork`.

use super::remote;
use crate::locate::Target;
use crate::text::{print, safe_line, str_of};
use acpd_wire::meta::{self, SetupMeta};
use acpd_wire::method;

/// Copy a session, or hand it to another agent, and print the copy's id
///
/// An agent that cannot take over the history is sent a recap of it before the first prompt.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  id=$(acpd fork 3f2a --agent codex) && acpd prompt --session \"$id\" \"carry on\"")]
pub struct Fork {
    /// The session; the start of its id is enough
    id: String,
    /// The agent of the copy [default: the session's own]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Fork {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target).await?;
        let source = remote::find_or_import(&mut client, &self.id).await?;
        let mut params = remote::resume_params(&source.id, &source.cwd);
        meta::write(&mut params, &SetupMeta { agent: self.agent, ..SetupMeta::default() });
        Ok(print(safe_line(str_of(&client.call(method::FORK, params).await?["sessionId"])))?)
    }
}
