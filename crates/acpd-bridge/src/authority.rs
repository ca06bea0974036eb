//! The one check of a caller's rights, and the audit trail of what callers did.

use crate::catalog::{AuditKind, AuditRecord, Catalog, now_ms};
use crate::stats::Counters;
use crate::tasks::Tasks;
use crate::{Action, Caller, Error, Result};
use acpd_wire::SessionId;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// The limit for each id or name that a caller chooses, since it is kept, stored or audited.
pub const MAX_NAME_BYTES: usize = 1024;
/// The audit trail keeps this much of a refusal's text.
const REASON_CHARS: usize = 300;

pub(crate) type AuditHook = Arc<dyn Fn(&AuditRecord) + Send + Sync>;

pub(crate) struct Authority {
    pub catalog: Catalog,
    pub audit_hook: Option<AuditHook>,
    pub counters: Arc<Mutex<Counters>>,
    pub tasks: Tasks,
    /// Once it is cancelled, callers may only watch.
    pub closing: CancellationToken,
}

impl Authority {
    pub fn authorize(&self, caller: &Caller, action: Action, session: Option<&str>) -> Result<()> {
        session.map_or(Ok(()), |id| check_name("session id", id))?;
        // The client id goes into the log as it is.
        let is_plain = |id: &str| id.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
        if !caller.client.as_deref().is_none_or(is_plain) {
            return Err(Error::Invalid("A client id is printable ASCII, with no space, quote or backslash".into()));
        }
        caller.check(action).map_err(|error| self.refuse(caller, session, error))?;
        match session {
            Some(id) if !self.may_see(caller, id) => return Err(Error::SessionNotFound(id.into())),
            Some(_) => {}
            None => self.check_unconfined(caller)?,
        }
        self.tasks.check()?;
        match action != Action::Watch && self.closing.is_cancelled() {
            true => Err(Error::ShuttingDown),
            false => Ok(()),
        }
    }

    /// Every lookup, list and watch of sessions asks this. It goes by the id alone, so a session that the caller may
    /// not see looks like one that does not exist.
    pub fn may_see(&self, caller: &Caller, session: &str) -> bool {
        caller.sees(session)
    }

    /// Whatever is about more than one session asks this, such as an agent's process or the workspaces.
    pub fn check_unconfined(&self, caller: &Caller) -> Result<()> {
        let own = caller.person.session.as_deref();
        own.map_or(Ok(()), |own| Err(self.refuse(caller, Some(own), Error::Confined)))
    }

    /// Counts a refusal, and audits one that is about who the caller is.
    pub fn refuse(&self, caller: &Caller, session: Option<&str>, error: Error) -> Error {
        use Error::{Confined, Forbidden, OptionNotOffered, UnknownClient, VoteRefused};
        *self.counters.lock().refusals.entry(error.code()).or_default() += 1;
        if let Forbidden { .. } | Confined | VoteRefused(_) | UnknownClient(_) | OptionNotOffered(_) = error {
            let reason: String = error.to_string().chars().take(REASON_CHARS).collect();
            self.audit(caller, AuditKind::Refusal, session, json!({"code": error.code(), "reason": reason}));
        }
        error
    }

    pub fn audit(&self, caller: &Caller, kind: AuditKind, session: Option<&str>, detail: Value) {
        let (session, person, client) =
            (session.map(SessionId::from), caller.person.name.clone(), caller.client.clone());
        self.record(AuditRecord { at_ms: now_ms(), kind, session, person, client, via: caller.via, detail });
    }

    pub fn record(&self, record: AuditRecord) {
        if let Some(hook) = &self.audit_hook {
            // A panic in the hook has been reported, and the record is still kept.
            let _ = self.tasks.guard_now(|| hook(&record));
        }
        self.catalog.audit(record);
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() > MAX_NAME_BYTES {
        true => Err(Error::Invalid(format!("A {what} has at most {MAX_NAME_BYTES} bytes"))),
        false => Ok(()),
    }
}
