//! Reaches the daemon that the flags name, and finds sessions on it.

use crate::data_dir::DataDir;
use crate::locate::Target;
use crate::text::{items, note, str_of};
use acpd_client::{Client, Endpoint, Error, Locate};
use acpd_wire::method;
use anyhow::bail;
use serde_json::{Value, json};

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
        Ok(Finder { target: Target { url, data_dir, ..target.clone() }, agent })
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
        let initialize = json!({
            "protocolVersion": 1,
            "clientInfo": {"name": "acpd", "version": env!("CARGO_PKG_VERSION")},
            "_meta": {"acpd": {"waitForAgent": false, "echoPrompts": true, "leanCommands": true}},
        });
        Client::connect(self.clone(), initialize).await.map(|(client, _)| client)
    }
}

impl Locate for Finder {
    async fn locate(&self, _awaited: bool) -> Result<Endpoint, Error> {
        self.endpoint()
    }
}

pub async fn connect(target: &Target) -> anyhow::Result<Client> {
    Ok(Finder::new(target, None)?.connect().await?)
}

/// The first page of summaries that match `query`: those that wait for a person, then the latest.
pub async fn list(client: &mut Client, query: Value) -> Result<Vec<Value>, Error> {
    Ok(items(&client.call("_acpd/session/list", query).await?["sessions"]).to_vec())
}

pub async fn details(client: &mut Client, session: &str) -> Result<Value, Error> {
    client.call("_acpd/session/get", json!({"sessionId": session})).await
}

/// The summary of the session whose id is or begins with `id`.
pub async fn find(client: &mut Client, id: &str) -> anyhow::Result<Value> {
    let known = list(client, json!({"idPrefix": id, "limit": CANDIDATES})).await?;
    // On a full disk the list lacks the latest sessions.
    if known.is_empty()
        && let Ok(mut details) = details(client, id).await
    {
        return Ok(details["session"].take());
    }
    pick(known, id)
}

/// The same, but a session that was begun in an agent's own terminal is found too, and imported.
pub async fn find_or_import(client: &mut Client, id: &str) -> anyhow::Result<Value> {
    let known = list(client, json!({"idPrefix": id, "limit": CANDIDATES})).await?;
    if !known.is_empty() {
        return pick(known, id);
    }
    let session = pick(agents_own(client, None).await?, id)?;
    let mut setup = setup(&session);
    setup["_meta"] = json!({"acpd": {"agent": session["agent"]}});
    client.call(method::RESUME, setup).await?;
    Ok(session)
}

fn pick(mut sessions: Vec<Value>, id: &str) -> anyhow::Result<Value> {
    sessions.retain(|session| !id.is_empty() && id_of(session).starts_with(id));
    match sessions.iter().position(|session| id_of(session) == id || sessions.len() == 1) {
        Some(at) => Ok(sessions.swap_remove(at)),
        None if sessions.is_empty() => bail!("no session's id begins with {id:?}; `acpd ls` lists them"),
        None => bail!("the ids of several sessions begin with {id:?}: {}", some_ids(&sessions)),
    }
}

pub fn some_ids(sessions: &[Value]) -> String {
    let more = (sessions.len() > NAMED_CANDIDATES).then_some("…");
    Vec::from_iter(sessions.iter().take(NAMED_CANDIDATES).map(id_of).chain(more)).join(", ")
}

pub fn id_of(session: &Value) -> &str {
    str_of(&session["sessionId"])
}

/// The entries of a page of history, without those of subagents.
pub fn own_entries(page: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    items(&page["entries"]).iter().filter(|entry| entry["extra"]["sessionId"].is_null())
}

/// The params that resume the session of this summary.
pub fn setup(session: &Value) -> Value {
    json!({"sessionId": session["sessionId"], "cwd": session["cwd"], "mcpServers": []})
}

/// The sessions that only the agents know, in the form of summaries with the state `external`. This starts the agents.
pub async fn agents_own(client: &mut Client, only: Option<&str>) -> Result<Vec<Value>, Error> {
    let (status, mut found) = (client.call("_acpd/status", json!({})).await?, Vec::new());
    let names = items(&status["agents"]).iter().map(|agent| str_of(&agent["name"]));
    for agent in names.filter(|name| only.is_none_or(|only| only == *name)) {
        let mut cursor = Value::Null;
        for _ in 0..MAX_AGENT_PAGES {
            let page = client.call("_acpd/agent/sessions", json!({"agent": agent, "cursor": cursor})).await;
            let Ok(mut page) = page.inspect_err(|cause| note(format_args!("acpd: {agent} lists no sessions: {cause}")))
            else {
                break;
            };
            found.extend(items(&page["sessions"]).iter().map(|session| {
                let updated = str_of(&session["updatedAt"]).parse().ok().map(jiff::Timestamp::as_millisecond);
                json!({"sessionId": session["sessionId"], "agent": agent, "cwd": session["cwd"],
                       "title": session["title"], "state": "external", "updatedAt": updated})
            }));
            cursor = page["nextCursor"].take();
            if cursor.is_null() {
                break;
            }
        }
    }
    Ok(found)
}
