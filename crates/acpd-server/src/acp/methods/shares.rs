//! The methods that share a session by a link, and those that such a link's holder may call.

use super::{Request, Result};
use acpd_bridge::Role;
use acpd_wire::changes::{GetDiff, ListChanges};
use acpd_wire::extension::{
    CreateShare, Empty, GetHistory, GetSession, GetStatus, ListSessions, ListShares, Method, NewShare, RevokeShare,
    ShareList, Vote, WatchSessions,
};
use acpd_wire::method;
use acpd_wire::search::Search;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::time::Duration;

/// Any other method is refused to a token for one session, so a new one is closed to it.
const FOR_CONFINED: &[&str] = &[
    method::LIST,
    method::LOAD,
    method::RESUME,
    method::CLOSE,
    method::STATUS,
    Vote::NAME,
    GetStatus::NAME,
    ListSessions::NAME,
    WatchSessions::NAME,
    GetSession::NAME,
    GetHistory::NAME,
    Search::NAME,
    ListChanges::NAME,
    GetDiff::NAME,
    "_qwen/health",
    "_qwen/session/detach",
    "_qwen/session/heartbeat",
];

impl Request {
    pub(super) fn check_confinement(&self) -> Result<()> {
        let caller = &self.connection.caller;
        match caller.is_confined() && !FOR_CONFINED.contains(&self.method.as_str()) {
            true => Ok(self.connection.app.bridge.check_unconfined(caller)?),
            false => Ok(()),
        }
    }

    pub(super) async fn create_share(&mut self, params: CreateShare) -> Result<NewShare> {
        let (connection, id) = (&self.connection, &params.session_id);
        let (role, life) = (params.role.unwrap_or(Role::Viewer), params.expires_in_ms.map(Duration::from_millis));
        let (code, share) =
            connection.app.bridge.share(&connection.caller, &connection.grant.held, id, role, life).await?;
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let link = connection.app.hub_link(&code).unwrap_or_else(|| format!("{}/#code={code}", connection.app.url));
        let url = format!("{link}&session={}", utf8_percent_encode(id, ESCAPED));
        Ok(NewShare { share, url })
    }

    pub(super) async fn list_shares(&mut self, params: ListShares) -> Result<ShareList> {
        let (bridge, caller) = (&self.connection.app.bridge, &self.connection.caller);
        Ok(ShareList { shares: bridge.shares(caller, &params.session_id).await?, roles: bridge.roles_to_share(caller) })
    }

    pub(super) async fn revoke_share(&mut self, params: RevokeShare) -> Result<Empty> {
        let (bridge, caller) = (&self.connection.app.bridge, &self.connection.caller);
        bridge.revoke_share(caller, &params.session_id, &params.share_id).await?;
        Ok(Empty {})
    }
}
