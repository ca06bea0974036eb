//! `acpd connect`: an ACP agent on stdio, backed by a daemon.

mod environment;
mod links;
mod on_demand;
mod paths;
mod stdio;

use super::exit;
use super::remote::{self, Finder};
use crate::data_dir::DataDir;
use crate::locate::{Found, Target};
use crate::text::note;
use acpd_client::{Client, Endpoint, Error, Event, Locate, Receiver, Sender, Transport};
use acpd_wire::meta::{self, SetupMeta};
use acpd_wire::{Json, Message, RpcError, method};
use links::Links;
use parking_lot::Mutex;
use paths::{Mapping, PathMap};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use stdio::{Input, Output};

/// Be an editor's agent: speak ACP on stdio, and ride out every outage on the way to the daemon
///
/// With no URL and no daemon running, it starts one in the background for the current directory.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd connect\n  acpd connect https://dev.example.com --token-file ~/.acpd-token \
                        --map /Users/me/app=/srv/app")]
pub struct Connect {
    /// The daemon's address, with or without /acp
    #[arg(id = "address", value_name = "URL", conflicts_with = "url")]
    address: Option<String>,
    /// The agent for new sessions [default: the daemon's first]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Translate paths between this machine and the daemon's; may be repeated
    #[arg(long, value_name = "LOCAL=REMOTE")]
    map: Vec<Mapping>,
    /// Use only this transport [default: websocket, and http if the upgrade fails]
    #[arg(long, value_parser = ["websocket", "http"])]
    transport: Option<String>,
    /// How often to ping the daemon; a link that is silent for as long after a ping, and for 2 s, is replaced
    #[arg(long, value_name = "MS", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..=3_600_000))]
    ping_interval_ms: u64,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone)]
struct Daemon {
    finder: Finder,
    /// It was started by an `acpd connect`, so this one may start it again and give it directories.
    is_on_demand: bool,
    /// The directories whose agents were given this editor's environment.
    opened: Arc<Mutex<BTreeSet<PathBuf>>>,
    transport: Option<Transport>,
    ping_interval: Duration,
}

impl Locate for Daemon {
    async fn locate(&self, awaited: bool) -> Result<Endpoint, Error> {
        let endpoint = self.reach(awaited).await?;
        // A daemon that was stopped or killed has forgotten them.
        let opened = self.opened.lock().clone();
        for directory in opened {
            let given = environment::give(&endpoint, &directory, false).await;
            // A directory that is no workspace any more is refused, and must not keep the editor out.
            if let Err(Ok(lost @ Error::Unreachable(_))) = given.map_err(|cause| cause.downcast()) {
                return Err(lost);
            }
        }
        Ok(endpoint)
    }
}

impl Daemon {
    /// Readies an on-demand daemon for a session in `directories`, of which the first is the session's own.
    async fn open(&self, dir: &DataDir, directories: &[PathBuf]) -> anyhow::Result<()> {
        let endpoint = self.reach(true).await?;
        match on_demand::admit(&endpoint, dir, directories).await {
            // A token that may not add workspaces can still open the sessions that are there.
            Err(cause) if matches!(cause.downcast_ref(), Some(Error::Refused { status: 403, .. })) => return Ok(()),
            admitted => admitted?,
        }
        let Some(cwd) = directories.first().filter(|cwd| cwd.is_absolute()) else { return Ok(()) };
        self.opened.lock().insert(cwd.clone());
        environment::give(&endpoint, cwd, true).await
    }

    async fn reach(&self, awaited: bool) -> Result<Endpoint, Error> {
        // Not before it is needed, so that `acpd stop` holds while an editor is merely open.
        if self.is_on_demand
            && awaited
            && let Ok(Found::Stopped(dir)) = self.finder.target.find()
        {
            let started = on_demand::start(&dir, self.finder.agent.as_deref()).await;
            started.map_err(|cause| Error::Unreachable(format!("{cause:#}")))?;
        }
        let mut endpoint = self.finder.endpoint()?;
        (endpoint.transport, endpoint.ping_interval) = (self.transport, self.ping_interval);
        Ok(endpoint)
    }
}

impl Connect {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (mut input, (output, written)) = (Input::start(), Output::start()?);
        let outcome = self.serve(&mut input, output).await;
        written.await;
        outcome.map(|()| ExitCode::SUCCESS)
    }

    async fn serve(self, input: &mut Input, output: Output) -> anyhow::Result<()> {
        let (id, params) = loop {
            match input.next(&output).await {
                Some(Message::Request { id, method, params }) if method == method::INITIALIZE => break (id, params),
                Some(Message::Request { id, .. }) => {
                    let error = RpcError::new(RpcError::INVALID_REQUEST, "The first request must be initialize");
                    output.send(&Message::Response { id, outcome: Err(error) }).await;
                }
                Some(_) => {}
                None => return Ok(()),
            }
        };
        let opened = self.open(params).await;
        let outcome = opened.as_ref().map(|(_, _, hello)| hello.clone()).map_err(exit::to_rpc);
        output.send(&Message::Response { id, outcome }).await;
        let (daemon, client, _) = opened?;

        let ((sender, receiver), paths) = (client.split(), PathMap(self.map));
        let (mut links, mut questions) = Links::new(daemon.finder.data_dir().is_some());
        links.requested(paths.remote_sides());
        let links = RefCell::new(links);
        let upstream = async {
            let ask = async {
                while let Some(question) = questions.recv().await
                    && sender.send(question).await.is_ok()
                {}
            };
            tokio::select! {
                () = to_daemon(input, &output, &sender, &paths, &links, &daemon) => {}
                () = ask => {}
            }
            drop((sender, questions));
            std::future::pending().await
        };
        tokio::select! {
            outcome = to_editor(receiver, &output, &paths, &links) => Ok(outcome?),
            outcome = upstream => outcome,
        }
    }

    async fn open(&self, initialize: Json) -> anyhow::Result<(Daemon, Client, Json)> {
        let mut target = Target { url: self.address.clone().or(self.target.url.clone()), ..self.target.clone() };
        if let Found::Stopped(dir) = target.find()? {
            on_demand::start(&dir, self.agent.as_deref()).await?;
            target.data_dir = Some(dir.0);
        }
        let finder = Finder::new(&target, self.agent.clone())?;
        let mut daemon = Daemon {
            is_on_demand: match finder.data_dir() {
                Some(dir) => on_demand::holds(dir).await,
                None => false,
            },
            opened: Arc::default(),
            finder,
            transport: self.transport.as_ref().map(|name| match name.as_str() {
                "http" => Transport::Http,
                _ => Transport::WebSocket,
            }),
            ping_interval: Duration::from_millis(self.ping_interval_ms),
        };
        let (mut client, mut hello) = Client::connect(daemon.clone(), initialize.clone()).await?;
        if remote::is_hub(&hello) {
            daemon.finder = daemon.finder.at(&daemon.finder.only_host().await?)?;
            (client, hello) = Client::connect(daemon.clone(), initialize).await?;
        }
        Ok((daemon, client, hello))
    }
}

async fn to_daemon(
    input: &mut Input,
    output: &Output,
    sender: &Sender,
    paths: &PathMap,
    links: &RefCell<Links>,
    daemon: &Daemon,
) {
    while let Some(message) = input.next(output).await {
        let message = as_draft(paths.to_remote(message));
        if let Message::Request { method, params, .. } = &message {
            let is_setup = matches!(method.as_str(), method::NEW | method::LOAD | method::RESUME | method::FORK);
            let directories = if is_setup || method == method::LIST { directories_in(params) } else { Vec::new() };
            if is_setup
                && let Some(dir) = daemon.finder.data_dir().filter(|_| daemon.is_on_demand)
                && let Err(cause) = daemon.open(&dir, &directories).await
            {
                // The request goes on, and its own error names the directory and the workspaces.
                note(format_args!("acpd: {cause:#}"));
            }
            links.borrow_mut().requested(directories);
        }
        if sender.send(message).await.is_err() {
            return;
        }
    }
}

/// Editors open a session for every chat, and many are never used.
fn as_draft(mut message: Message) -> Message {
    if let Message::Request { method, params, .. } = &mut message
        && method == method::NEW
    {
        let mut fields = params.fields();
        if meta::fields(&fields).raw("draft").is_none() {
            meta::write(&mut fields, &SetupMeta { draft: Some(true), ..SetupMeta::default() });
            *params = fields.into();
        }
    }
    message
}

fn directories_in(params: &Json) -> Vec<PathBuf> {
    let params = params.fields();
    let further: Vec<PathBuf> = params.get("additionalDirectories").unwrap_or_default();
    params.get("cwd").into_iter().chain(further).collect()
}

async fn to_editor(
    mut receiver: Receiver,
    output: &Output,
    paths: &PathMap,
    links: &RefCell<Links>,
) -> Result<(), Error> {
    let show = async |lines: String| {
        let lines = paths.to_local(lines, links.borrow().prefixes());
        lines.is_empty() || output.write(lines).await
    };
    loop {
        match receiver.receive().await {
            Ok(Event::Lines(lines)) => {
                let lines = links.borrow_mut().pass(lines);
                if !show(lines).await {
                    return Ok(());
                }
            }
            Ok(Event::Offline(cause)) => note(format_args!("acpd: reconnecting: {cause}")),
            Ok(Event::Online) => note("acpd: connected again"),
            Err(ending) => {
                let held = links.borrow_mut().release();
                show(held).await;
                return if matches!(ending, Error::Closed) { Ok(()) } else { Err(ending) };
            }
        }
    }
}
