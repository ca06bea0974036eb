//! What a caller asks of a new session, and its check against the caller's rights and the workspaces.

use super::Directory;
use crate::agent::instance::Key;
use crate::session::driver::confinement;
use crate::session::params::{check_key, for_the_agent};
use crate::store::digest;
use crate::{Action, Caller, Error, Result};
use acpd_wire::changes::{Worktree, WorktreeRequest};
use acpd_wire::{Json, Object, SessionId};
use std::path::PathBuf;
use uuid::Uuid;

/// A set-up is in memory, and in each checkpoint.
const MAX_SETUP_BYTES: usize = 1024 * 1024;
/// Each directory is looked up on the disk.
const MAX_DIRECTORIES: usize = 256;

/// How a session is to be set up.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// By default the first agent.
    pub agent: Option<String>,
    /// By default the first workspace.
    pub cwd: Option<PathBuf>,
    /// The other params of `session/new`, such as `mcpServers`. They are stored, and never served.
    pub params: Object,
    /// A repeat under the same token gives the first session.
    pub key: Option<String>,
    /// Asks for this id instead of the agent's.
    pub id: Option<String>,
    /// One of the agent's modes. A new session enters it before anyone else can see the session.
    pub mode: Option<String>,
    /// Keeps it out of lists until it has a prompt or a title. If it gets neither, it is deleted in the end.
    pub is_draft: bool,
    /// Attaches this caller as [`Session::attach_client`](crate::Session::attach_client) does. The session is then
    /// made or opened only if that is stored too.
    pub attach: Option<Caller>,
    /// Gives a new session a worktree of the repository that `cwd` is in.
    pub worktree: Option<WorktreeRequest>,
    /// Confines the session, or fails.
    pub sandbox: bool,
    /// Gives it a worktree and a sandbox, and has acpd answer its requests.
    pub unattended: bool,
}

pub(super) struct CheckedSetup {
    /// It is for the project. [`key`](Self::key) has the session's own sandbox too.
    pub process: Key,
    pub epoch: Uuid,
    pub is_confined: bool,
    pub is_unattended: bool,
    pub params: Object,
    pub id: Option<SessionId>,
    pub mode: Option<String>,
    pub attach: Option<Caller>,
    /// The digest of the caller's name and idempotency key.
    pub creation_key: Option<String>,
    pub is_default: bool,
    pub is_draft: bool,
    pub forked_from: Option<SessionId>,
    pub wants_worktree: Option<WorktreeRequest>,
    pub worktree: Option<Worktree>,
    /// What the session is to say of its worktree.
    pub notes: Vec<String>,
}

impl CheckedSetup {
    /// The session's directory. That of its process is the project's, so that all worktrees share one.
    pub fn cwd(&self) -> PathBuf {
        let project = &self.process.cwd;
        self.worktree.as_ref().map_or_else(|| project.clone(), |worktree| worktree.counterpart_of(project))
    }

    /// Names the processes that may serve the session.
    pub fn key(&self) -> Key {
        let additional = self.params.get("additionalDirectories").unwrap_or_default();
        let sandbox =
            self.is_confined.then(|| confinement(self.epoch, &self.cwd(), additional, self.worktree.as_ref()));
        Key { sandbox, ..self.process.clone() }
    }
}

impl Directory {
    pub(super) async fn check_setup(&self, caller: &Caller, setup: Setup) -> Result<CheckedSetup> {
        self.resources.authority.authorize(caller, Action::Create, None)?;
        check_key(setup.key.as_deref())?;
        if setup.id.as_deref().is_some_and(|id| !is_safe(id)) {
            return Err(Error::Invalid("A session id has 1 to 128 letters, digits and characters of ._:-".into()));
        }
        let process = self.process_key(caller, setup.agent.as_deref(), setup.cwd).await?;
        let creation_key = setup.key.map(|text| digest(Json::of(&(&process.owner, text)).text()));
        let (params, id) = (self.check_params(caller, setup.params).await?, setup.id.map(Into::into));
        let (resources, is_unattended) = (&self.resources, setup.unattended);
        let is_confined = setup.sandbox || is_unattended || resources.settings.sandbox.enabled;
        if is_unattended {
            resources
                .settings
                .check_unvoted(caller)
                .map_err(|error| resources.authority.refuse(caller, None, error))?;
        }
        if is_confined {
            resources.pool.sandboxes.check().await?;
        }
        Ok(CheckedSetup {
            process,
            epoch: Uuid::new_v4(),
            is_confined,
            is_unattended,
            params,
            id,
            mode: setup.mode,
            attach: setup.attach,
            creation_key,
            is_default: false,
            is_draft: setup.is_draft,
            forked_from: None,
            wants_worktree: setup.worktree.or_else(|| is_unattended.then(Default::default)),
            worktree: None,
            notes: Vec::new(),
        })
    }

    /// Names the processes that would serve the caller in `cwd`.
    pub(super) async fn process_key(&self, caller: &Caller, agent: Option<&str>, cwd: Option<PathBuf>) -> Result<Key> {
        let (agent, workspaces) = (self.resources.pool.spec(agent)?.name.clone(), &self.resources.workspaces);
        let cwd = cwd.or_else(|| workspaces.roots().into_iter().next()).unwrap_or_default();
        Ok(self.resources.pool.key(agent, workspaces.locate(&cwd).await?, caller.person.name.clone()))
    }

    /// Gives the params of a set-up as they are stored.
    pub(super) async fn check_params(&self, caller: &Caller, params: Object) -> Result<Object> {
        let invalid = |what: &str| Error::Invalid(format!("`{what}` has the wrong type"));
        if params.size() > MAX_SETUP_BYTES {
            return Err(Error::Invalid(format!(
                "The params of a session's set-up have at most {MAX_SETUP_BYTES} bytes"
            )));
        }
        let mut params = for_the_agent(params);
        params.remove("cwd");
        if let Some(directories) = params.raw("additionalDirectories") {
            let mut directories: Vec<PathBuf> = directories.parse().map_err(|_| invalid("additionalDirectories"))?;
            if directories.len() > MAX_DIRECTORIES {
                return Err(Error::Invalid(format!("A session has at most {MAX_DIRECTORIES} `additionalDirectories`")));
            }
            for directory in &mut directories {
                *directory = self.resources.workspaces.locate(directory).await?;
            }
            params.set("additionalDirectories", directories);
        }
        let servers: Vec<Object> =
            params.raw("mcpServers").map_or(Ok(Vec::new()), Json::parse).map_err(|_| invalid("mcpServers"))?;
        if servers.iter().any(|server| server.string("type").as_deref() == Some("acp")) {
            let why = "An MCP server of type acp is not supported: it would die with its client's connection";
            return Err(Error::Invalid(why.into()));
        }
        // A stdio server is a command, and first options or an agent's own `_meta` can switch the asking off.
        let runs_unasked = servers.iter().any(|server| server.raw("command").is_some())
            || params.get::<Vec<Json>>("configOptions").is_some_and(|options| !options.is_empty())
            || params.child("_meta").iter().any(|(_, value)| value.text().starts_with(['{', '[']));
        if runs_unasked {
            let refuse = |error| self.resources.authority.refuse(caller, None, error);
            self.resources.settings.check_unvoted(caller).map_err(refuse)?;
        }
        Ok(params)
    }
}

/// Whether an id can stand in a URL and a header as it is.
pub(super) fn is_safe(id: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
    (1..=128).contains(&id.len()) && id.bytes().all(allowed) && id.bytes().any(|byte| byte != b'.')
}
