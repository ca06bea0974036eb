//! Sharing one session by a link.

use super::Bridge;
use crate::catalog::{AuditKind, Credential, check_confinable, now_ms};
use crate::{Action, Caller, Error, Policy, Result, Role, Session};
use acpd_wire::extension::Share;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const USUAL_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

impl Bridge {
    /// Makes a link to one session, and gives the code that opens it. The link ends after `life`, by default a day, or
    /// sooner with `held`, which is the caller's own credential.
    pub async fn share(
        &self,
        caller: &Caller,
        held: &Arc<Credential>,
        id: &str,
        role: Role,
        life: Option<Duration>,
    ) -> Result<(String, Share)> {
        let session = self.session_to_share(caller, id).await?;
        let refuse = |error| self.resources().authority.refuse(caller, Some(id), error);
        self.check_shared_role(caller, role).map_err(refuse)?;
        let life_ms = u64::try_from(life.unwrap_or(USUAL_LIFE).as_millis()).unwrap_or(u64::MAX);
        if life_ms == 0 {
            return Err(Error::Invalid("A link must last longer than no time at all".into()));
        }
        let (this, caller, held) = (self.clone(), caller.clone(), held.clone());
        let made = self.resources().tasks.run_to_end(async move {
            let (tokens, end) = (this.catalog().tokens(), now_ms().saturating_add(life_ms));
            let (code, link) = tokens.create_link(&held, session.id(), role, end).await?;
            this.audit(&caller, AuditKind::Token, Some(session.id()), json!({"action": "share", "token": link}));
            Ok((code, share_of(&link)))
        });
        made.await
    }

    /// The roles that the caller may give a link under the permission policy.
    pub fn roles_to_share(&self, caller: &Caller) -> Vec<Role> {
        let may_give = |role: &Role| caller.may(Action::Share) && self.check_shared_role(caller, *role).is_ok();
        [Role::Viewer, Role::Approver].into_iter().filter(may_give).collect()
    }

    /// A session's links that have not ended, whoever made them; oldest first.
    pub async fn shares(&self, caller: &Caller, id: &str) -> Result<Vec<Share>> {
        self.session_to_share(caller, id).await?;
        Ok(self.catalog().tokens().links_to(id).iter().map(|link| share_of(link)).collect())
    }

    /// Ends one of a session's links, with all that its holder has open.
    pub async fn revoke_share(&self, caller: &Caller, id: &str, share_id: &str) -> Result<()> {
        let session = self.session_to_share(caller, id).await?;
        let link = self.catalog().tokens().links_to(id).into_iter().find(|link| link.id == share_id);
        let link = link.ok_or_else(|| Error::Invalid(format!("The session has no link with the id {share_id:?}")))?;
        let (this, caller) = (self.clone(), caller.clone());
        let revoked = self.resources().tasks.run_to_end(async move {
            this.catalog().tokens().revoke(&link.id).await?;
            session.driver().report_revoked();
            this.audit(&caller, AuditKind::Token, Some(session.id()), json!({"action": "revoke", "token": link}));
            Ok(())
        });
        revoked.await
    }

    async fn session_to_share(&self, caller: &Caller, id: &str) -> Result<Session> {
        self.resources().authority.authorize(caller, Action::Share, Some(id))?;
        self.stored_session(caller, id).await
    }

    /// A link whose vote would never count is refused. The ballot checks each vote too, since the policy may change.
    fn check_shared_role(&self, caller: &Caller, role: Role) -> Result<()> {
        check_confinable(role)?;
        let cannot_vote = |only: &str| {
            Err(Error::Invalid(format!("Under this daemon's policy only {only} may answer, so share it with a viewer")))
        };
        match self.settings().policy {
            _ if role < Action::Vote.needs() => Ok(()),
            Policy::FirstResponder => Ok(()),
            // Each link is one more voter, as each token is.
            Policy::Consensus => caller.check(Action::AddVoter),
            Policy::Designated => cannot_vote("the sender of a prompt"),
            Policy::LocalOnly => cannot_vote("a client on its own machine"),
        }
    }
}

fn share_of(link: &Credential) -> Share {
    Share {
        share_id: link.id.clone(),
        name: link.person.name.clone().unwrap_or_default(),
        role: link.person.role,
        shared_by: link.shared_by().map(Into::into),
        created_at: link.created_ms,
        expires_at: link.expires_ms.unwrap_or(u64::MAX),
        device: link.device(),
        last_used_at: link.last_used_ms(),
    }
}
