//! Reaches the daemon that the flags name, and finds sessions on it.

use crate::data_dir::DataDir;
use crate::locate::Target;
use crate::text::{note, str_of};
use acpd_client::{Client, Endpoint, Error, Locate};
use acpd_wire::extension::{
    GetSession, GetStatus, HistoryEntry, HistoryPage, ListAgentSessions, ListSessions, SessionDetails,
};
use acpd_wire::hub::HostList;
use acpd_wire::meta::{self, InitializeMeta, PromptMeta, SetupMeta};
use acpd_wire::{Object, SessionId, Summary, method};
use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// How many of the sessions that an id may mean are looked at, and how many of them are named.
const CANDIDATES: usize = 200;
const NAMED_CANDIDATES: usize = 5;
/// Bounds the listing of an agent whose cursors never end.
const MAX_AGENT_PAGES: usize = 100;

/// Looks the daemon up anew for each link: one on this machine may come back on another port, and its old port may
/// by then be a stranger's.
#[derive(Clone)]
pub struct Finder {
    pub target: Target,
    pub agent: Option<String>,
}

impl Finder {
    pub fn new(target: &Target, agent: Option<String>) -> anyhow::Result<Self> {
        let daemon = target.locate()?;
        let agent = agent.or(daemon.endpoint()?.agent);
        let url = daemon.data_dir.is_none().then_some(daemon.url);
        let data_dir = daemon.data_dir.or(target.data_dir.clone());
        Ok(Finder { target: Target { url, data_dir, host: Vec::new(), ..target.clone() }, agent })
    }

    /// Known for a daemon on this machine.
    pub fn data_dir(&self) -> Option<DataDir> {
        self.target.data_dir.clone().filter(|_| self.target.url.is_none()).map(DataDir)
    }

    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        let endpoint = self.target.locate().and_then(|daemon| daemon.endpoint());
        let mut endpoint = endpoint.map_err(|cause| Error::Unreachable(format!("{cause:#}")))?;
        endpoint.agent.clone_from(&self.agent);
        Ok(endpoint)
    }

    /// Starts no agent.
    pub async fn connect(&self) -> Result<Client, Error> {
        Ok(self.greet(json!({})).await?.0)
    }

    /// The same, but at a hub it goes on to the host of the sessions `ids`, and leads there from then on.
    pub async fn connect_to(&mut self, ids: &[impl AsRef<str>], abilities: Value) -> anyhow::Result<Client> {
        let (mut client, is_hub) = self.greet(abilities.clone()).await?;
        if !is_hub {
            return Ok(client);
        }
        let host = if ids.is_empty() { self.only_host().await? } else { host_of(&mut client, ids).await? };
        *self = self.at(&host)?;
        Ok(self.greet(abilities).await?.0)
    }

    /// For one host of this hub.
    pub fn at(&self, host: &str) -> anyhow::Result<Finder> {
        Finder::new(&Target { host: vec![host.into()], ..self.target.clone() }, self.agent.clone())
    }

    pub async fn only_host(&self) -> anyhow::Result<String> {
        let list = self.endpoint()?.call(reqwest::Method::GET, "/acpd/hosts", None).await?;
        match &serde_json::from_value::<HostList>(list)?.hosts[..] {
            [] => bail!("you have no host at this hub; `acpd hub invite` adds one"),
            [only] => Ok(only.name.clone()),
            hosts => bail!("choose a host with --host: {}", some_of(hosts.iter().map(|host| &host.name))),
        }
    }

    /// `abilities` are ACP's `clientCapabilities`. It also says whether a hub has answered.
    pub async fn greet(&self, abilities: Value) -> Result<(Client, bool), Error> {
        let wishes =
            InitializeMeta { wait_for_agent: Some(false), echo_prompts: Some(true), lean_commands: Some(true) };
        let initialize = json!({
            "protocolVersion": 1,
            "clientCapabilities": abilities,
            "clientInfo": {"name": "acpd", "version": env!("CARGO_PKG_VERSION")},
            "_meta": {"acpd": wishes},
        });
        let (client, hello) = Client::connect(self.clone(), initialize).await?;
        Ok((client, is_hub(&hello)))
    }
}

/// Whether this answer to `initialize` is a hub's.
pub fn is_hub(hello: &acpd_wire::Json) -> bool {
    hello.fields().child("_meta").child("acpd").get("isHub") == Some(true)
}

impl Locate for Finder {
    async fn locate(&self, _awaited: bool) -> Result<Endpoint, Error> {
        self.endpoint()
    }
}

/// Connects to the daemon that has the sessions `ids`.
pub async fn connect(target: &Target, ids: &[impl AsRef<str>]) -> anyhow::Result<Client> {
    Finder::new(target, None)?.connect_to(ids, json!({})).await
}

/// A host names its own sessions, so one that claims another's id must not be chosen, however well its id fits.
async fn host_of(hub: &mut Client, ids: &[impl AsRef<str>]) -> anyhow::Result<String> {
    let mut hosts = BTreeSet::new();
    for id in ids.iter().map(AsRef::as_ref) {
        let known = candidates(hub, id).await?;
        let claimants = BTreeSet::from_iter(known.iter().filter_map(|session| session.host.clone()));
        ensure!(
            claimants.len() < 2,
            "several hosts have a session {id:?}; choose with --host: {}",
            some_of(claimants.iter())
        );
        ensure!(known.len() < CANDIDATES, "the ids of many sessions begin with {id:?}; give more of it, or --host");
        hosts.extend(pick(known, id, |session| &session.session_id)?.host);
    }
    ensure!(
        hosts.len() < 2,
        "these sessions are on several hosts; give those of one at a time: {}",
        some_of(hosts.iter())
    );
    hosts.pop_first().context("the hub does not say which host has that session")
}

/// Enough of a session to resume it.
pub struct SessionRef {
    pub id: SessionId,
    pub agent: String,
    pub cwd: PathBuf,
}

impl From<Summary> for SessionRef {
    fn from(session: Summary) -> Self {
        SessionRef { id: session.session_id, agent: session.agent, cwd: session.cwd }
    }
}

/// A session that only its agent knows, as `acpd ls --json` prints it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalSession {
    pub session_id: SessionId,
    pub agent: String,
    pub cwd: PathBuf,
    pub title: Option<String>,
    pub state: &'static str,
    pub updated_at: Option<i64>,
}

impl ExternalSession {
    /// `info` is the session as ACP lists it.
    fn new(agent: &str, info: &Object) -> Option<Self> {
        let updated = info.string("updatedAt").and_then(|time| time.parse().ok());
        Some(ExternalSession {
            session_id: info.get("sessionId")?,
            agent: agent.into(),
            cwd: info.get("cwd")?,
            title: info.string("title"),
            state: "external",
            updated_at: updated.map(jiff::Timestamp::as_millisecond),
        })
    }
}

/// The first page of summaries that match `query`: those that wait for a person, then the latest.
pub async fn list(client: &mut Client, query: ListSessions) -> Result<Vec<Summary>, Error> {
    Ok(client.call_typed(&query).await?.sessions)
}

pub async fn details(client: &mut Client, session: &SessionId) -> Result<SessionDetails, Error> {
    client.call_typed(&GetSession { session_id: session.clone() }).await
}

async fn candidates(client: &mut Client, id: &str) -> Result<Vec<Summary>, Error> {
    list(client, ListSessions { id_prefix: Some(id.into()), limit: Some(CANDIDATES), ..ListSessions::default() }).await
}

/// The summary of the session whose id is or begins with `id`.
pub async fn find(client: &mut Client, id: &str) -> anyhow::Result<Summary> {
    let known = candidates(client, id).await?;
    // On a full disk the list lacks the latest sessions.
    if known.is_empty()
        && let Ok(details) = details(client, &id.into()).await
    {
        return Ok(details.session);
    }
    pick(known, id, |session| &session.session_id)
}

/// Each session once, in the order of `ids`.
pub async fn find_each(client: &mut Client, ids: &[String]) -> anyhow::Result<Vec<Summary>> {
    let mut sessions: Vec<Summary> = Vec::new();
    for id in ids {
        let found = find(client, id).await?;
        if sessions.iter().all(|session| session.session_id != found.session_id) {
            sessions.push(found);
        }
    }
    Ok(sessions)
}

/// Like [`find`], but a session that was begun in an agent's own terminal is found too, and imported.
pub async fn find_or_import(client: &mut Client, id: &str) -> anyhow::Result<SessionRef> {
    let known = candidates(client, id).await?;
    if !known.is_empty() {
        return pick(known, id, |session| &session.session_id).map(SessionRef::from);
    }
    let found = pick(external_sessions(client, None).await?, id, |session| &session.session_id)?;
    let mut params = resume_params(&found.session_id, &found.cwd);
    meta::write(&mut params, &SetupMeta { agent: Some(found.agent.clone()), ..SetupMeta::default() });
    client.call(method::RESUME, params).await?;
    Ok(SessionRef { id: found.session_id, agent: found.agent, cwd: found.cwd })
}

fn pick<T>(mut sessions: Vec<T>, id: &str, id_of: fn(&T) -> &SessionId) -> anyhow::Result<T> {
    sessions.retain(|session| !id.is_empty() && id_of(session).starts_with(id));
    match sessions.iter().position(|session| id_of(session) == id || sessions.len() == 1) {
        Some(at) => Ok(sessions.swap_remove(at)),
        None if sessions.is_empty() => bail!("no session's id begins with {id:?}; `acpd ls` lists them"),
        None => bail!("the ids of several sessions begin with {id:?}: {}", some_of(sessions.iter().map(id_of))),
    }
}

/// The first few sessions, for a message.
pub fn some_of(sessions: impl ExactSizeIterator<Item: ToString>) -> String {
    let more = (sessions.len() > NAMED_CANDIDATES).then(|| "…".into());
    Vec::from_iter(sessions.take(NAMED_CANDIDATES).map(|session| session.to_string()).chain(more)).join(", ")
}

/// The entries of a page of history, without those of subagents.
pub fn own_entries(page: &HistoryPage) -> impl DoubleEndedIterator<Item = &HistoryEntry> {
    page.entries.iter().filter(|entry| entry.extra.as_ref().is_none_or(|extra| extra.raw("sessionId").is_none()))
}

pub fn resume_params(session: &SessionId, cwd: &Path) -> Object {
    Object::default().with("sessionId", session).with("cwd", cwd).with("mcpServers", json!([]))
}

/// Makes a session, by default with the connection's agent.
pub async fn new_session(client: &mut Client, cwd: &Path, agent: Option<String>) -> Result<SessionId, Error> {
    new_session_with(client, cwd, SetupMeta { agent, ..SetupMeta::default() }).await
}

pub async fn new_session_with(client: &mut Client, cwd: &Path, setup: SetupMeta) -> Result<SessionId, Error> {
    let mut params = Object::default().with("cwd", cwd).with("mcpServers", json!([]));
    meta::write(&mut params, &setup);
    Ok(str_of(&client.call(method::NEW, params).await?["sessionId"]).into())
}

/// The params of a prompt, and the new idempotency key by which its events can be recognised.
pub fn prompt_params(session: &SessionId, blocks: impl Serialize) -> (Object, String) {
    let key = uuid::Uuid::new_v4().to_string();
    let mut params = Object::default().with("sessionId", session).with("prompt", blocks);
    meta::write(&mut params, &PromptMeta { idempotency_key: Some(key.clone()), ..PromptMeta::default() });
    (params, key)
}

/// The sessions that only the agents know. This starts the agents.
pub async fn external_sessions(client: &mut Client, only: Option<&str>) -> Result<Vec<ExternalSession>, Error> {
    let (status, mut found) = (client.call_typed(&GetStatus {}).await?, Vec::new());
    let names = status.agents.iter().map(|agent| agent.name.as_str());
    for agent in names.filter(|name| only.is_none_or(|only| only == *name)) {
        let mut query = ListAgentSessions { agent: Some(agent.into()), ..ListAgentSessions::default() };
        for _ in 0..MAX_AGENT_PAGES {
            let page = client.call_typed(&query).await;
            let Ok(page) = page.inspect_err(|cause| note(format_args!("acpd: {agent} lists no sessions: {cause}")))
            else {
                break;
            };
            found.extend(page.sessions.iter().filter_map(|info| ExternalSession::new(agent, info)));
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                break;
            }
        }
    }
    Ok(found)
}
