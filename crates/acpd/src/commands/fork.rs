//! `acpd fork`.

use super::{queue, remote, sandbox};
use crate::locate::Target;
use crate::text::{note, print, safe_line, str_of};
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
    /// Confine the copy; that of a confined session always is
    #[arg(long)]
    sandbox: bool,
    #[command(flatten)]
    target: Target,
}

impl Fork {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target, &[&self.id]).await?;
        let source = remote::find_or_import(&mut client, &self.id).await?;
        let mut params = remote::resume_params(&source.id, &source.cwd);
        let is_handed_over = self.agent.is_some();
        let setup = SetupMeta { agent: self.agent, sandbox: self.sandbox.then_some(true), ..SetupMeta::default() };
        meta::write(&mut params, &setup);
        let id = str_of(&client.call(method::FORK, params).await?["sessionId"]).into();
        sandbox::check_new(&mut client, &id, &setup).await?;
        print(safe_line(&id))?;
        if is_handed_over && let Ok(details) = remote::details(&mut client, &source.id).await {
            let (stay, them) = match queue::waiting(&details).len() {
                0 => return Ok(()),
                1 => ("1 waiting prompt stays".into(), "it"),
                count => (format!("{count} waiting prompts stay"), "them"),
            };
            let (id, agent) = (&source.id, &source.agent);
            note(format_args!("acpd: {stay} in {id}, and {agent} will run {them} there"));
            note(format_args!(
                "`acpd queue {id}` shows {them}; `acpd cancel --all {id}` removes {them} and stops any turn there."
            ));
        }
        Ok(())
    }
}
