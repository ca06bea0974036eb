//! `acpd approve` and `acpd deny`.

use super::question::{Question, VOTE};
use super::remote::{self, id_of};
use super::screen::Screen;
use crate::locate::Target;
use crate::text::{items, print, safe_line, str_of};
use acpd_client::Client;
use anyhow::{Context, bail};
use serde_json::{Value, json};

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
#[command(after_help = "Examples:\n  acpd deny\n  acpd deny 3f2a")]
pub struct Deny {
    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
struct Which {
    /// The session; the start of its id is enough [default: the only one that is waiting]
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
        let (mut client, question, is_form) = self.which.find().await?;
        if is_form {
            bail!(
                "the agent is asking a question, not for permission; answer it in the console (`acpd web`) or an editor"
            );
        }
        let option = match &self.option {
            Some(option) => option,
            None => offered(&question, if self.which.always { "allow_always" } else { "allow_once" })?,
        };
        cast(&mut client, &question, question.vote(Some(option)), "approve").await
    }
}

impl Deny {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, question, is_form) = self.which.find().await?;
        let option =
            if self.which.always { Some(offered(&question, "reject_always")?) } else { question.option("reject_once") };
        let mut vote = question.vote(option);
        if is_form {
            vote = json!({"sessionId": vote["sessionId"], "requestId": vote["requestId"], "action": "decline"});
        }
        cast(&mut client, &question, vote, "deny").await
    }
}

fn offered<'a>(question: &'a Question, kind: &str) -> anyhow::Result<&'a str> {
    let ids = || Vec::from_iter(question.options().iter().map(|option| str_of(&option["optionId"]))).join(", ");
    question
        .option(kind)
        .with_context(|| format!("the agent offers no {kind}; `acpd approve --option` takes {}", ids()))
}

/// Shows what it was, since the person may not have seen it.
async fn cast(client: &mut Client, question: &Question, vote: Value, verb: &str) -> anyhow::Result<()> {
    let session = safe_line(str_of(&vote["sessionId"]));
    let is_decided = client.call(VOTE, vote.clone()).await?["decided"] == true;
    let (title, mut screen) = (question.title(), Screen::for_transcript());
    match (is_decided, verb) {
        (false, _) => {
            let details = remote::details(client, str_of(&vote["sessionId"])).await?;
            let open = items(&details["requests"]).iter().find(|open| open["requestId"] == vote["requestId"]);
            let needed = open.and_then(|open| open["standing"]["votesNeeded"].as_u64()).unwrap_or(0);
            print(format_args!("Voted to {verb} in session {session}, where {needed} more must agree: {title}"))?
        }
        (true, "deny") => print(format_args!("Denied in session {session}: {title}"))?,
        (true, _) => print(format_args!("Approved in session {session}: {title}"))?,
    }
    Ok(question.show_details(&mut screen)?)
}

impl Which {
    /// Also says whether the request is a form.
    async fn find(&self) -> anyhow::Result<(Client, Question, bool)> {
        let mut client = remote::connect(&self.target).await?;
        let summary = match &self.id {
            Some(id) => remote::find(&mut client, id).await?,
            None => {
                let mut sessions = remote::list(&mut client, json!({})).await?;
                sessions.retain(|session| session["state"] == "waiting");
                if sessions.len() > 1 {
                    bail!("several sessions are waiting; name one: {}", remote::some_ids(&sessions));
                }
                sessions.pop().context("no session is waiting for an answer")?
            }
        };
        let (session, prefix) = (id_of(&summary), self.request.as_deref().unwrap_or_default());
        let details = remote::details(&mut client, session).await?;
        let request =
            items(&details["requests"]).iter().find(|request| str_of(&request["requestId"]).starts_with(prefix));
        let such = if prefix.is_empty() { "" } else { "such " };
        let request = request.with_context(|| format!("session {session} has no {such}open request"))?;
        let question = Question::new(session, &request["requestId"], request["params"].clone());
        Ok((client, question, request["kind"] != "permission"))
    }
}
