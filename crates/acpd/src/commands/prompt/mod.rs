//! `acpd prompt`.

mod content;
mod turn;

use super::exit::{self, Exit};
use super::remote::{self, Finder, id_of};
use crate::locate::Target;
use crate::text::{items, note, print, safe_json, safe_line, str_of};
use acpd_client::{Client, Error, Incoming};
use acpd_wire::{Message, RpcError, method};
use anyhow::{Context, bail};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;
use turn::{OnPermission, Ready};

/// Send a prompt and print the reply
///
/// Only the reply goes to stdout, and progress to stderr. Ctrl-C cancels the turn.
#[derive(clap::Args)]
#[command(after_help = format!("Examples:\n  acpd prompt \"why does the build fail?\"\n  \
                                git diff | acpd prompt --continue --on-permission deny -\n\n{}", exit::HELP))]
pub struct Prompt {
    /// What to say; - or nothing reads it from stdin
    text: Vec<String>,
    /// Go on with this session; the start of its id is enough
    #[arg(long, short, value_name = "ID", conflicts_with_all = ["latest", "agent", "cwd"])]
    session: Option<String>,
    /// Go on with the latest session in this directory
    #[arg(long = "continue", short = 'c')]
    latest: bool,
    /// The agent of the session [default: the daemon's first]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The directory of the session, on the daemon's machine [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Switch the session to this model first
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// Switch the session to this mode first
    #[arg(long, value_name = "ID")]
    mode: Option<String>,
    /// Attach a file of this machine; may be repeated
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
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
        let content = content::Content::read(&self.text, &self.file)?;
        let mut deadline = pin!(tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX)));
        let prepared = async {
            let ready = self.prepare(content).await?;
            if self.detach { self.leave_running(ready).await.map(|()| None) } else { Ok(Some(ready)) }
        };
        tokio::select! {
            ready = prepared => match ready? {
                Some(ready) => turn::follow(ready, self.json, self.on_permission, deadline).await,
                None => Ok(Exit::Finished),
            },
            () = &mut deadline => {
                note("acpd: the time ran out before the turn began");
                Ok(Exit::Timeout)
            }
        }
    }

    async fn prepare(&self, content: content::Content) -> anyhow::Result<Ready> {
        let finder = Finder::new(&self.target, self.agent.clone())?;
        let mut client = finder.connect().await?;
        let known = match &self.session {
            Some(id) => remote::find_or_import(&mut client, id).await?,
            None => json!({"agent": finder.agent, "cwd": self.directory(&finder, &mut client).await?}),
        };
        let known = if self.latest { latest(&mut client, known).await? } else { known };
        let mut abilities = Value::Null;
        if content.has_files() {
            let hello = client.call("_acpd/agent/start", json!({"agent": known["agent"], "cwd": known["cwd"]})).await?;
            abilities = hello["agentCapabilities"]["promptCapabilities"].clone();
        }
        let blocks = content.blocks(&abilities)?;
        let session = match id_of(&known) {
            "" => id_of(&client.call(method::NEW, json!({"cwd": known["cwd"], "mcpServers": []})).await?).to_owned(),
            id => client.call(method::RESUME, remote::setup(&known)).await.map(|_| id.to_owned())?,
        };
        if let Err(error) = self.choose(&mut client, &session).await {
            if id_of(&known).is_empty() {
                let _ = client.call(method::DELETE, json!({"sessionId": session})).await;
            }
            return Err(error);
        }
        let key = uuid::Uuid::new_v4();
        let params = json!({"sessionId": session, "prompt": blocks, "_meta": {"acpd": {"idempotencyKey": key}}});
        Ok(Ready { client, session, params })
    }

    async fn choose(&self, client: &mut Client, session: &str) -> anyhow::Result<()> {
        for (method, what, choice) in
            [(method::SET_MODEL, "model", &self.model), (method::SET_MODE, "mode", &self.mode)]
        {
            let Some(choice) = choice else { continue };
            match client.call(method, json!({"sessionId": session, format!("{what}Id"): choice})).await {
                Err(Error::Rpc(error)) if error.code == RpcError::METHOD_NOT_FOUND => {
                    bail!("this agent has no {what}s")
                }
                set => set.with_context(|| format!("cannot switch to the {what} {choice:?}"))?,
            };
        }
        Ok(())
    }

    /// The current directory means nothing to a daemon on another machine, unless it has the same paths.
    async fn directory(&self, finder: &Finder, client: &mut Client) -> anyhow::Result<String> {
        let here = std::path::absolute(self.cwd.as_deref().unwrap_or(Path::new(".")))?;
        if finder.data_dir().is_some() {
            return Ok(here.canonicalize().unwrap_or(here).to_string_lossy().into());
        }
        let status = client.call("_acpd/status", json!({})).await?;
        Ok(match items(&status["workspaces"]) {
            [only] if self.cwd.is_none() && !here.starts_with(str_of(only)) => str_of(only).into(),
            _ => here.to_string_lossy().into(),
        })
    }

    async fn leave_running(&self, Ready { mut client, session, params }: Ready) -> anyhow::Result<()> {
        let key = params["_meta"]["acpd"]["idempotencyKey"].clone();
        let prompt = client.request(method::PROMPT, params).await?;
        // Its echo, or the event that queues it, shows that it is in the log.
        loop {
            match client.next().await? {
                Incoming::Message(Message::Response { id, outcome }) if id == prompt => {
                    break outcome.map(drop).map_err(Error::Rpc)?;
                }
                Incoming::Message(Message::Notification { params, .. }) => {
                    let params: Value = params.parse()?;
                    if [&params, &params["data"]].iter().any(|part| part["_meta"]["acpd"]["idempotencyKey"] == key) {
                        break;
                    }
                }
                _ => {}
            }
        }
        Ok(print(if self.json {
            safe_json(&json!({"kind": "session", "data": {"sessionId": session}}))
        } else {
            safe_line(&session)
        })?)
    }
}

/// `place` has the `cwd`, and may have an `agent`.
async fn latest(client: &mut Client, mut place: Value) -> anyhow::Result<Value> {
    place["archived"] = json!(false);
    let sessions = remote::list(client, place.clone()).await?;
    let latest = sessions.into_iter().rev().max_by_key(|session| session["updatedAt"].as_u64());
    latest.with_context(|| format!("there is no session to continue in {}", str_of(&place["cwd"])))
}
