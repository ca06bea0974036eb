//! `acpd prompt`.

mod content;
mod turn;

use super::exit::{self, Exit, Reworded};
use super::project::Project;
use super::remote::{self, Finder, SessionRef};
use super::settings::Switch;
use super::time;
use super::update::UpdateParams;
use crate::locate::Target;
use crate::text::{note, print, safe_json, safe_line};
use acpd_client::{Client, Error, Incoming};
use acpd_wire::changes::WorktreeRequest;
use acpd_wire::event::{Authorship, EventData, PromptQueued};
use acpd_wire::extension::{ListSessions, Notification, Notify, StartAgent};
use acpd_wire::meta::{self, Delivery, PromptMeta, SetupMeta};
use acpd_wire::{Message, RpcError, SessionId, method};
use anyhow::{anyhow, bail};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use turn::{OnPermission, Ready};

const TIME_TO_ARRIVE_MS: u64 = 1000;

/// Send a prompt and print the reply
///
/// Only the reply goes to stdout, and progress to stderr. Ctrl-C cancels the turn.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("apart").multiple(true)))]
#[command(after_help = format!("Examples:\n  acpd prompt \"why does the build fail?\"\n  \
                                git diff | acpd prompt --continue --on-permission deny -\n\n{}", exit::HELP))]
pub struct Prompt {
    /// What to say; - or nothing reads it from stdin
    text: Vec<String>,
    /// Go on with this session; the start of its id is enough
    #[arg(long, short, value_name = "ID", group = "known", conflicts_with = "agent")]
    session: Option<String>,
    /// Go on with the latest session in this directory, or else in the nearest above it
    #[arg(long = "continue", short = 'c', group = "known")]
    latest: bool,
    /// The agent of the session [default: the daemon's first]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The directory of the session, on the daemon's machine [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Work on a new branch from HEAD, in a git worktree of the session's own
    #[arg(long, group = "apart", conflicts_with_all = ["session", "latest"])]
    worktree: bool,
    /// Confine the agent to its directory and its model
    #[arg(long)]
    sandbox: bool,
    /// Work in a worktree and a sandbox, with package registries, no questions and --resume-after-limit
    #[arg(long, group = "apart", conflicts_with_all = ["session", "latest", "on_permission"])]
    unattended: bool,
    /// The name of that branch [default: acpd/ and eight digits]
    #[arg(long, value_name = "NAME", requires = "apart")]
    branch: Option<String>,
    /// Switch the session to this model first
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Switch the session to this mode first
    #[arg(long, value_name = "ID")]
    mode: Option<String>,
    /// Attach a file of this machine; may be repeated
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Say it in the running turn; it runs next if the agent cannot take that
    #[arg(long, group = "when", requires = "known")]
    steer: bool,
    /// Cancel the running turn, and run this next
    #[arg(long, group = "when", requires = "known")]
    interrupt: bool,
    /// Run it no sooner than this: 18:30, a span such as 90s, or a time in RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::later, group = "when")]
    at: Option<u64>,
    /// If the session meets a usage limit, have it carry on once that resets
    #[arg(long)]
    resume_after_limit: bool,
    /// Print the session's id once the prompt is admitted, and leave the turn running
    #[arg(long, short, conflicts_with = "on_permission")]
    detach: bool,
    /// Print each event as a line of JSON, in place of the reply
    #[arg(long)]
    json: bool,
    /// Cancel the turn if it has not ended by then
    #[arg(long, value_name = "SECONDS", value_parser = exit::seconds)]
    timeout: Option<Duration>,
    /// What to do when the agent asks permission
    #[arg(long, value_name = "HOW", default_value = "ask")]
    on_permission: OnPermission,
    #[command(flatten)]
    target: Target,
}

impl Prompt {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let content = content::Content::read(&self.text, &self.file).inspect_err(|error| self.end_with(error))?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut deadline = pin!(tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)));
        let prepared = async {
            let ready = self.prepare(content).await?;
            if self.detach { self.leave_running(ready).await.map(|()| None) } else { Ok(Some(ready)) }
        };
        let ready = tokio::select! {
            ready = prepared => ready.inspect_err(|error| self.end_with(error))?,
            () = &mut deadline => return Ok(self.give_up(Exit::Timeout, "the time ran out")),
            _ = interrupt.recv() => return Ok(self.give_up(Exit::Cancelled, "interrupted")),
        };
        let Some(ready) = ready else { return Ok(Exit::Finished) };
        turn::follow(ready, self.json, self.on_permission, deadline).await.inspect_err(|error| {
            // The turn has printed the prompt's own answer.
            if !matches!(error.downcast_ref(), Some(Error::Rpc(_))) {
                self.end_with(error);
            }
        })
    }

    fn give_up(&self, exit: Exit, why: &str) -> Exit {
        let error = anyhow!("{why} before the turn began");
        self.end_with(&error);
        note(format_args!("acpd: {error}"));
        exit
    }

    /// A program that reads `--json` waits for an `end`.
    fn end_with(&self, error: &anyhow::Error) {
        if self.json {
            // The first failure is the one to report, if stdout fails as well.
            let _ = print(safe_json(&json!({"kind": "end", "data": {"error": exit::to_rpc(error)}})));
        }
    }

    async fn prepare(&self, content: content::Content) -> anyhow::Result<Ready> {
        let mut finder = Finder::new(&self.target, self.agent.clone())?;
        let mut client = finder.connect_to(self.session.as_slice(), json!({})).await?;
        let known = match &self.session {
            Some(id) => Some(remote::find_or_import(&mut client, id).await?),
            None if self.latest => {
                let project = Project::find(&finder, &mut client, self.cwd.as_deref()).await?;
                Some(latest(&mut client, finder.agent.as_deref(), &project).await?)
            }
            None => None,
        };
        let (agent, cwd) = match &known {
            Some(known) if self.cwd.is_none() || self.latest => (Some(known.agent.clone()), known.cwd.clone()),
            Some(known) => (Some(known.agent.clone()), self.directory(&finder, &mut client).await?),
            None => (finder.agent.clone(), self.directory(&finder, &mut client).await?),
        };
        let mut abilities = Value::Null;
        if content.has_files() {
            let hello = client.call_typed(&StartAgent { agent, cwd: Some(cwd.clone()) }).await?;
            abilities = hello.child("agentCapabilities").get("promptCapabilities").unwrap_or_default();
        }
        let blocks = content.blocks(&abilities)?;
        let session = match &known {
            Some(known) => {
                client.call(method::RESUME, remote::resume_params(&known.id, &cwd)).await.map(|_| known.id.clone())?
            }
            None => self.new_session(&mut client, &cwd).await?,
        };
        if self.sandbox && known.is_some() && !remote::details(&mut client, &session).await?.session.sandbox {
            bail!("the session was made without a sandbox; `acpd fork --sandbox {session}` makes a copy that has one")
        }
        if let Some(known) = known.as_ref().filter(|known| known.cwd != cwd)
            && remote::details(&mut client, &session).await?.session.cwd == known.cwd
        {
            bail!("the session stays in {:?}; --cwd moves it only once that directory is gone", known.cwd)
        }
        if let Err(error) = self.choose(&mut client, &session).await {
            if known.is_none() {
                let _ = client.call(method::DELETE, json!({"sessionId": session})).await;
            }
            return Err(error);
        }
        let (mut params, key) = remote::prompt_params(&session, blocks);
        meta::write(&mut params, &self.wishes());
        Ok(Ready { client, session, params, key })
    }

    async fn new_session(&self, client: &mut Client, cwd: &Path) -> anyhow::Result<SessionId> {
        let setup = SetupMeta {
            worktree: (self.worktree || self.unattended).then(|| WorktreeRequest { branch: self.branch.clone() }),
            sandbox: self.sandbox.then_some(true),
            unattended: self.unattended.then_some(true),
            ..SetupMeta::default()
        };
        let id = remote::new_session_with(client, cwd, setup.clone()).await?;
        super::sandbox::check_new(client, &id, &setup).await?;
        if setup.worktree.is_some() {
            super::worktree::introduce(client, &id).await?;
        }
        Ok(id)
    }

    fn wishes(&self) -> PromptMeta {
        PromptMeta {
            delivery: self.steer.then_some(Delivery::Steer).or(self.interrupt.then_some(Delivery::Interrupt)),
            // The time may have come while the agent was starting, and the daemon refuses one that is past.
            not_before: self.at.map(|at| at.max(time::now_ms() + TIME_TO_ARRIVE_MS)),
            resume_after_limit: self.resume_after_limit.then_some(true),
            ..PromptMeta::default()
        }
    }

    async fn choose(&self, client: &mut Client, session: &SessionId) -> anyhow::Result<()> {
        for (what, wish) in [("model", &self.model), ("mode", &self.mode)] {
            let Some(wish) = wish else { continue };
            let switch = Switch::to(what, wish, &remote::details(client, session).await?);
            let (method, params) = switch.request(session);
            match client.call(method, params).await {
                Err(Error::Rpc(error)) if error.code == RpcError::METHOD_NOT_FOUND => bail!(switch.refusal(&error)),
                Err(Error::Rpc(error)) => bail!(Reworded { words: switch.refusal(&error), error }),
                set => set?,
            };
            switch.caveat().iter().for_each(note);
        }
        Ok(())
    }

    async fn directory(&self, finder: &Finder, client: &mut Client) -> anyhow::Result<PathBuf> {
        Ok(Project::find(finder, client, self.cwd.as_deref()).await?.directory)
    }

    async fn leave_running(&self, Ready { mut client, session, params, key }: Ready) -> anyhow::Result<()> {
        let prompt = client.request(method::PROMPT, params).await?;
        let admitted = loop {
            match client.next().await? {
                Incoming::Message(Message::Response { id, outcome }) if id == prompt => {
                    break outcome.map(|_| None).map_err(Error::Rpc)?;
                }
                Incoming::Message(message) => match admitted(&message) {
                    Some(author) if author.idempotency_key.as_ref() == Some(&key) => break Some(author.prompt_id),
                    _ => {}
                },
                _ => {}
            }
        };
        // The warning about a steer comes after its admission, when this command no longer listens.
        if let Some(id) = admitted.filter(|_| self.steer)
            && let Ok(details) = remote::details(&mut client, &session).await
            && details.prompts.iter().any(|prompt| prompt.prompt_id == id && !prompt.running && !prompt.steers)
        {
            note("The agent has not taken this into its turn, so it runs next.");
        }
        Ok(print(if self.json {
            safe_json(&json!({"kind": "session", "data": {"sessionId": session}}))
        } else {
            safe_line(&session)
        })?)
    }
}

/// The prompt that a message shows to be in the log: its echo does, and so does the event that queues it.
fn admitted(message: &Message) -> Option<Authorship> {
    let Message::Notification { params, .. } = message else { return None };
    match Notify::from_message(message) {
        Some(event) if event.kind == PromptQueued::KIND => Some(event.data.parse::<PromptQueued>().ok()?.meta.acpd),
        _ => params.parse::<UpdateParams>().ok()?.author(),
    }
}

async fn latest(client: &mut Client, agent: Option<&str>, project: &Project) -> anyhow::Result<SessionRef> {
    for cwd in project.and_above() {
        let (agent, cwd) = (agent.map(Into::into), Some(cwd.into()));
        let query = ListSessions { agent, cwd, archived: Some(false), ..ListSessions::default() };
        let latest = remote::list(client, query).await?.into_iter().rev().max_by_key(|session| session.updated_at);
        if let Some(latest) = latest {
            return Ok(latest.into());
        }
    }
    bail!("there is no session to continue in {}", project.directory.display())
}
