//! What all sessions of a bridge share.

use super::Summary;
use super::registry::Registry;
use crate::agent::pool::Pool;
use crate::catalog::{AuditKind, AuditRecord, Catalog, now_ms};
use crate::hooks::Hooks;
use crate::log::{Log, TailBudget};
use crate::permission::rules::Rules;
use crate::stats::Counters;
use crate::workspace::{FileSystem, Workspaces};
use crate::{Action, Caller, DataDir, Error, Result, Settings};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

/// For each id or name that a caller chooses, since it is kept, stored or audited.
pub const MAX_NAME_BYTES: usize = 1024;

pub(crate) type AuditHook = Arc<dyn Fn(&AuditRecord) + Send + Sync>;

/// A change to the list of sessions.
#[derive(Clone, Debug)]
pub enum ListChange {
    /// A session is new, or its line has changed.
    Changed(Arc<Summary>),
    /// The session with this id is gone.
    Deleted(crate::SessionId),
}

pub(crate) struct Context {
    pub settings: Arc<Settings>,
    pub rules: Rules,
    pub data: DataDir,
    /// Part of every epoch; see [`DataDir::begin`].
    pub generation: u64,
    pub catalog: Catalog,
    pub pool: Arc<Pool>,
    pub workspaces: Arc<Workspaces>,
    pub files: Arc<dyn FileSystem>,
    pub hooks: Hooks,
    pub registry: Registry,
    pub tails: TailBudget,
    pub counters: Mutex<Counters>,
    pub audit_hook: Option<AuditHook>,
    /// New sessions, each with the client that made it.
    pub created: broadcast::Sender<(Arc<Summary>, Option<crate::ClientId>)>,
    pub changes: broadcast::Sender<ListChange>,
    /// The logs that have been written since they were last synced, each once.
    pub unsynced: Mutex<Vec<Arc<Log>>>,
    pub sync_wanted: Notify,
    pub syncing: Mutex<()>,
    /// The markers of sessions that have come to rest, to be removed once the catalog has their rows.
    pub resting: Mutex<Vec<std::path::PathBuf>>,
    /// No new work is taken.
    pub closing: CancellationToken,
}

impl Context {
    /// The one check of a caller's rights.
    pub fn authorize(&self, caller: &Caller, action: Action, session: Option<&str>) -> Result<()> {
        session.map_or(Ok(()), |id| check_name("session id", id))?;
        // It goes into the log as it is.
        let is_plain = |id: &str| id.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
        if !caller.client.as_deref().is_none_or(is_plain) {
            return Err(Error::Invalid("A client id is printable ASCII, with no space, quote or backslash".into()));
        }
        if !caller.may(action) {
            return Err(self.refuse(caller, session, Error::Forbidden { action, role: caller.person.role }));
        }
        match action != Action::Watch && self.closing.is_cancelled() {
            true => Err(Error::ShuttingDown),
            false => Ok(()),
        }
    }

    /// Counts a refusal, and audits one that is about who the caller is.
    pub fn refuse(&self, caller: &Caller, session: Option<&str>, error: Error) -> Error {
        *self.counters.lock().refusals.entry(error.code()).or_default() += 1;
        if let Error::Forbidden { .. } | Error::VoteRefused(_) | Error::UnknownClient(_) | Error::OptionNotOffered(_) =
            error
        {
            let reason: String = error.to_string().chars().take(300).collect();
            self.audit(caller, AuditKind::Refusal, session, json!({"code": error.code(), "reason": reason}));
        }
        error
    }

    pub fn audit(&self, caller: &Caller, kind: AuditKind, session: Option<&str>, detail: Value) {
        let (person, client) = (caller.person.name.clone(), caller.client.clone());
        self.record(AuditRecord {
            at_ms: now_ms(),
            kind,
            session: session.map(Into::into),
            person,
            client: client.as_deref().map(Into::into),
            detail,
        });
    }

    pub fn record(&self, record: AuditRecord) {
        if let Some(hook) = &self.audit_hook {
            hook(&record);
        }
        self.catalog.audit(record);
    }

    /// Whether something that takes effect without a vote needs [`Action::BypassVote`].
    pub fn guards_the_vote(&self) -> bool {
        matches!(self.settings.policy, crate::Policy::Consensus | crate::Policy::LocalOnly)
    }
}

/// Runs `work` to its end even if the caller stops waiting.
pub(crate) fn detached<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
    work: Work,
) -> impl Future<Output = Result<T>> + use<T, Work> {
    let task = tokio::spawn(work);
    async { task.await.unwrap_or(Err(Error::ShuttingDown)) }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() > MAX_NAME_BYTES {
        true => Err(Error::Invalid(format!("A {what} has at most {MAX_NAME_BYTES} bytes"))),
        false => Ok(()),
    }
}

/// An idempotency key is any short text.
pub(crate) fn check_key(key: Option<&str>) -> Result<()> {
    match key.is_some_and(|key| !(1..=256).contains(&key.len())) {
        true => Err(Error::Invalid("An idempotency key has 1 to 256 bytes".into())),
        false => Ok(()),
    }
}
