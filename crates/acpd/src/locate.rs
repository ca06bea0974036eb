//! Finds the daemon that a command is meant for, and calls its JSON routes.

use crate::config::{ConfigFile, DEFAULT_PORT, resolve};
use crate::data_dir::{Address, DataDir, read_token};
use crate::input::variable;
use crate::socket::{self, SocketPath};
use crate::token_files;
use acpd_client::{Endpoint, Trust};
use anyhow::{Context, bail};
use reqwest::{Method, Url};
use serde_json::Value;
use std::path::PathBuf;

/// Flatten this into a command's arguments.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Finding the daemon", about = None, long_about = None)]
pub struct Target {
    /// The daemon's address [default: ACPD_URL, else that of the one running on this machine]
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// At a hub, the host that is meant [default: the session's, else your only one]
    #[arg(long, value_name = "NAME", global = true, value_parser = crate::config::values::host_name)]
    pub host: Vec<String>,
    /// The token to send [default: ACPD_TOKEN; your own daemon on this machine needs none]
    #[arg(long, global = true)]
    pub token: Option<String>,
    /// A file that holds the token
    #[arg(long, value_name = "FILE", conflicts_with = "token", global = true)]
    pub token_file: Option<PathBuf>,
    /// Trust the certificates of this PEM file for HTTPS [default: ACPD_CA_CERT, else the system's]
    #[arg(long, value_name = "FILE", global = true)]
    pub ca_cert: Option<PathBuf>,
    /// The data directory of a daemon on this machine
    #[arg(long, value_name = "DIR", global = true)]
    pub data_dir: Option<PathBuf>,
}

/// Where to send requests.
#[derive(Clone)]
pub struct Daemon {
    /// `http(s)://HOST:PORT[/BASE]`, with no slash at its end; it ends in `/acp` if the user's did.
    pub url: String,
    pub token: Option<String>,
    pub ca_cert: Option<PathBuf>,
    /// Known when the URL is that of a daemon running on this machine. It then holds the port, so its certificate,
    /// which is for a public name, need not be checked.
    pub data_dir: Option<PathBuf>,
    /// Requests go here if it is known.
    pub socket: Option<SocketPath>,
}

/// A running daemon, or the data directory that one would use.
pub enum Found {
    Running(Daemon),
    Stopped(DataDir),
}

impl Target {
    /// Reads only files; it does not call the daemon.
    pub fn locate(&self) -> anyhow::Result<Daemon> {
        match self.find()? {
            Found::Running(daemon) => Ok(daemon),
            Found::Stopped(dir) => Err(acpd_client::Error::Unreachable(format!(
                "no daemon is running on {}; start one with `acpd serve`, or name one with --url or --data-dir",
                dir.0.display()
            )))?,
        }
    }

    pub fn find(&self) -> anyhow::Result<Found> {
        let given = self.data_dir.clone().or_else(|| variable("ACPD_DATA_DIR").map(PathBuf::from)).map(DataDir);
        let url = self.url.clone().or_else(|| variable("ACPD_URL").filter(|_| self.data_dir.is_none()));
        let Some(url) = url else {
            let dir = given.map_or_else(nearest, Ok)?;
            return Ok(match dir.address() {
                Some(address) => Found::Running(self.daemon(address.url.clone(), Some((dir, address)))?),
                None => Found::Stopped(dir),
            });
        };
        let url = parse_url(&url)?;
        let candidates = given.into_iter().chain(configured().ok().flatten()).chain(DataDir::defaults());
        let local = running(candidates).find_map(|(dir, address)| Some((same_daemon(&url, &address)?, dir, address)));
        Ok(Found::Running(match local {
            Some((url, dir, address)) => self.daemon(url.into(), Some((dir, address)))?,
            None => self.daemon(url.into(), None)?,
        }))
    }

    fn daemon(&self, url: String, local: Option<(DataDir, Address)>) -> anyhow::Result<Daemon> {
        let from_file = |path: Option<PathBuf>| path.map(|path| read_token(&path));
        let socket = local.as_ref().filter(|(_, address)| address.has_socket).map(|(dir, _)| socket::path(dir));
        let socket = socket.transpose().context("cannot reach the daemon's socket")?;
        let kept = local.as_ref().filter(|(_, address)| !address.has_socket);
        let kept = kept.and_then(|(dir, address)| token_files::for_command(dir, address.has_given_token));
        let token = (self.token.clone().map(Ok))
            .or_else(|| from_file(self.token_file.clone()))
            .or_else(|| variable("ACPD_TOKEN").map(Ok))
            .or_else(|| from_file(variable("ACPD_TOKEN_FILE").map(PathBuf::from)))
            .or_else(|| from_file(kept))
            .or_else(|| variable("QWEN_SERVER_TOKEN").filter(|_| socket.is_none()).map(Ok));
        let token = token.transpose()?.map(|token| token.trim().to_owned());
        let ca_cert = self.ca_cert.clone().or_else(|| variable("ACPD_CA_CERT").map(PathBuf::from));
        let url = match (url.trim_end_matches('/'), &self.host[..]) {
            (url, []) => url.to_owned(),
            (url, [host]) => format!("{}/hosts/{host}", url.strip_suffix("/acp").unwrap_or(url)),
            _ => bail!("this command takes one --host"),
        };
        // A host is elsewhere, even if its hub is on this machine.
        let local = local.filter(|(dir, _)| !(dir.is_a_hubs() && url.contains("/hosts/")));
        Ok(Daemon { url, token, ca_cert, socket, data_dir: local.map(|(dir, _)| dir.0) })
    }
}

fn running(dirs: impl IntoIterator<Item = DataDir>) -> impl Iterator<Item = (DataDir, Address)> {
    dirs.into_iter().filter_map(|dir| dir.address().map(|address| (dir, address)))
}

/// The data directory that a plain `acpd serve` would use, if a variable or the file moves it.
fn configured() -> anyhow::Result<Option<DataDir>> {
    let file = ConfigFile::find(variable("ACPD_CONFIG").map(PathBuf::from).as_deref())?.unwrap_or_default();
    if let Some((path, base)) = file.value("data-dir").zip(file.path.parent()) {
        return Ok(Some(DataDir(resolve(base, path))));
    }
    let port = variable("ACPD_PORT").as_deref().or(file.value("port")).and_then(|port| port.parse().ok());
    port.map(|port| DataDir::default_for(port, &std::env::current_dir()?)).transpose()
}

/// The daemon whose workspace is closest around the current directory, a running one first. A stopped one counts, so
/// that its commands never reach another project's. With no such daemon it is the usual one, else the only one.
fn nearest() -> anyhow::Result<DataDir> {
    let here = std::env::current_dir().unwrap_or_default();
    // A fault in the file must not hide a daemon that is running.
    let configured = configured();
    let usual =
        configured.as_ref().ok().cloned().flatten().map_or_else(|| DataDir::default_for(DEFAULT_PORT, &here), Ok)?;
    let dirs = DataDir::defaults().into_iter().filter(|dir| *dir != usual).chain([usual.clone()]);
    let rank = |dir: DataDir| {
        let (address, is_running) = dir.last_address()?;
        let added = dir.added_workspaces();
        let around = address.workspaces.iter().chain(&added).filter(|workspace| here.starts_with(workspace));
        let depth = around.map(|workspace| workspace.components().count()).max();
        (is_running || depth.is_some()).then(|| ((depth.is_some(), is_running, depth, dir == usual), dir, address))
    };
    let mut daemons = Vec::from_iter(dirs.filter_map(rank));
    let best = daemons.iter().map(|(rank, ..)| *rank).max();
    daemons.retain(|(rank, ..)| Some(*rank) == best);
    match daemons.as_slice() {
        [] => configured.and(Ok(usual)),
        [(_, dir, _)] | [((_, false, ..), dir, _), ..] => Ok(dir.clone()),
        several => {
            let lines = several.iter().map(|(_, _, address)| format!("\n  {address}"));
            bail!("several daemons are running; choose one with --url:{}", String::from_iter(lines))
        }
    }
}

pub fn parse_url(text: &str) -> anyhow::Result<Url> {
    let whole = match text.split_once("://") {
        Some(("ws", rest)) => format!("http://{rest}"),
        Some(("wss", rest)) => format!("https://{rest}"),
        Some(_) => text.to_owned(),
        None => format!("http://{text}"),
    };
    let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("{text:?} is not a daemon's address, such as http://127.0.0.1:{DEFAULT_PORT}"))
}

/// `url`, if it leads to that daemon, with `localhost` spelt out: the other loopback address may be a stranger's.
fn same_daemon(url: &Url, address: &Address) -> Option<Url> {
    let (own, mut url) = (Url::parse(&address.url).ok()?, url.clone());
    if url.host_str() == Some("localhost") && matches!(own.host_str(), Some("127.0.0.1" | "[::1]")) {
        url.set_host(own.host_str()).ok()?;
    }
    (url.origin() == own.origin()).then_some(url)
}

impl Daemon {
    pub fn endpoint(&self) -> anyhow::Result<Endpoint> {
        let mut endpoint = Endpoint::new(&self.url)?;
        endpoint.token.clone_from(&self.token);
        endpoint.socket.clone_from(&self.socket);
        endpoint.trust = match &self.ca_cert {
            _ if self.data_dir.is_some() => Trust::Anyone,
            Some(path) => {
                Trust::Authorities(std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?)
            }
            None => Trust::System,
        };
        Ok(endpoint)
    }

    /// Calls a route; an empty answer is `null`, and a refusal is an error with the daemon's words.
    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        Ok(self.endpoint()?.call(method, path, body.as_ref()).await?)
    }
}
