//! `acpd approve` and `acpd deny`.

use super::project::Project;
use super::question::{ShownRequest, with_message};
use super::remote::{self, Finder};
use super::screen::Screen;
use crate::locate::Target;
use crate::text::{note, print, safe_line, str_of};
use acpd_client::Client;
use acpd_wire::extension::{GetHistory, ListSessions, Vote};
use acpd_wire::{Activity, Summary};
use anyhow::{Context, bail};

/// Allow what a session is waiting to do
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd approve\n  acpd approve 3f2a --always")]
pub struct Approve {
    /// Choose the option with this id, whatever its kind
    #[arg(long, value_name = "ID", conflicts_with = "always")]
    option: Option<String>,
    #[command(flatten)]
    which: Which,
}

/// Reject what a session is waiting to do
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd deny\n  acpd deny 3f2a --message \"use the staging database\"")]
pub struct Deny {
    /// Then tell the agent this, in the same turn if it can take that
    #[arg(long, short, value_name = "TEXT", value_parser = not_blank)]
    message: Option<String>,
    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
struct Which {
    /// The session; the start of its id is enough [default: the only one that is waiting in this project]
    id: Option<String>,
    /// The request, by the start of its id [default: the session's oldest]
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Have the agent remember the answer, if it offers that
    #[arg(long)]
    always: bool,
    #[command(flatten)]
    target: Target,
}

impl Approve {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, question) = self.which.find().await?;
        if question.is_form {
            bail!(
                "the agent is asking a question, not for permission; answer it with `acpd attach {}`",
                question.session
            );
        }
        let option = match &self.option {
            Some(option) => option,
            None => offered(&question, if self.which.always { "allow_always" } else { "allow_once" })?,
        };
        cast(&mut client, &question, question.vote(Some(option)), "approve").await?;
        if !question.qwens_questions().is_empty() {
            note("That sent no answers to the agent's questions; `acpd attach` can answer them.");
        }
        Ok(())
    }
}

impl Deny {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, question) = self.which.find().await?;
        let vote = match self.which.always {
            true => question.vote(Some(offered(&question, "reject_always")?)),
            false => question.rejection(None),
        };
        cast(&mut client, &question, with_message(vote, self.message.as_deref()), "deny").await
    }
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the message is empty") } else { Ok(text.into()) }
}

fn offered<'a>(question: &'a ShownRequest, kind: &str) -> anyhow::Result<&'a str> {
    let ids = || Vec::from_iter(question.options().iter().map(|option| str_of(&option["optionId"]))).join(", ");
    question
        .option(kind)
        .with_context(|| format!("the agent offers no {kind}; `acpd approve --option` takes {}", ids()))
}

/// Votes, and shows the request, since the person may not have seen it.
async fn cast(client: &mut Client, question: &ShownRequest, vote: Vote, verb: &str) -> anyhow::Result<()> {
    let session = safe_line(&question.session);
    let is_decided = client.call_typed(&vote).await?.decided;
    let (title, mut screen) = (question.title(), Screen::for_transcript());
    match (is_decided, verb) {
        (false, _) => {
            let details = remote::details(client, &question.session).await?;
            let open = details.requests.into_iter().find(|open| open.request_id == question.request_id);
            let needed = open.and_then(|open| open.standing).map_or(0, |standing| standing.votes_needed);
            print(format_args!("Voted to {verb} in session {session}, where {needed} more must agree: {title}"))?
        }
        (true, "deny") => print(format_args!("Denied in session {session}: {title}"))?,
        (true, _) => print(format_args!("Approved in session {session}: {title}"))?,
    }
    Ok(question.show_details(&mut screen)?)
}

impl Which {
    async fn find(&self) -> anyhow::Result<(Client, ShownRequest)> {
        let mut finder = Finder::new(&self.target, None)?;
        let mut client = finder.connect_to(self.id.as_slice(), serde_json::json!({})).await?;
        let summary = match &self.id {
            Some(id) => remote::find(&mut client, id).await?,
            None => only_waiting(&finder, &mut client).await?,
        };
        let (session, prefix) = (&summary.session_id, self.request.as_deref().unwrap_or_default());
        let details = remote::details(&mut client, session).await?;
        let request = details.requests.iter().find(|request| request.request_id.starts_with(prefix));
        let such = if prefix.is_empty() { "" } else { "such " };
        let request = request.with_context(|| format!("session {session} has no {such}open request"))?;
        let mut shown = ShownRequest::open(session, request);
        let before = GetHistory { session_id: session.clone(), until: Some(request.event_id), limit: None };
        shown.complete_from(&client.call_typed(&before).await?);
        Ok((client, shown))
    }
}

/// A person who names no session means the project that they are in, and has not seen what another asks.
async fn only_waiting(finder: &Finder, client: &mut Client) -> anyhow::Result<Summary> {
    let project = Project::find(finder, client, None).await?;
    let sessions = remote::list(client, ListSessions::default()).await?;
    let waiting = sessions.into_iter().filter(|session| session.state == Activity::Waiting);
    let (mut here, elsewhere): (Vec<_>, Vec<_>) = waiting.partition(|session| project.holds(&session.cwd));
    let named = |sessions: &[Summary]| {
        remote::some_of(sessions.iter().map(|session| format!("{} in {:?}", session.session_id, session.cwd)))
    };
    if here.len() > 1 {
        bail!("several sessions are waiting; name one: {}", named(&here));
    }
    if here.is_empty() && !elsewhere.is_empty() {
        bail!(
            "no session is waiting in {:?}; to answer one elsewhere, name it: {}",
            project.directory,
            named(&elsewhere)
        );
    }
    here.pop().context("no session is waiting for an answer")
}
