//! `session/list`: acpd's own sessions, then those that only the agent knows.

use super::{Request, Result};
use acpd_bridge::Summary;
use acpd_bridge::catalog::SessionQuery;
use acpd_wire::{Json, Object};
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;

/// Marks a cursor as the agent's.
const AGENTS_CURSOR: &str = "agent:";
/// An agent that takes longer to start and answer is left out of the list.
const AGENT_PATIENCE: Duration = Duration::from_secs(15);

impl Request {
    pub(super) async fn list(&self) -> Result<Json> {
        let (bridge, caller) = (&self.connection.app.bridge, &self.connection.caller);
        let (cwd, cursor) = (self.optional::<PathBuf>("cwd")?, self.optional::<String>("cursor")?);
        let archived = match self.optional::<String>("archived")?.as_deref() {
            Some("only") => Some(true),
            Some("include") => None,
            None | Some("exclude") => Some(false),
            Some(_) => {
                return Err(acpd_bridge::Error::Invalid("`archived` must be exclude, include or only".into()).into());
            }
        };
        let agents_cursor = cursor.as_ref().and_then(|cursor| cursor.strip_prefix(AGENTS_CURSOR)).map(str::to_owned);
        let (mut sessions, mut next) = (Vec::new(), None);
        if agents_cursor.is_none() {
            let agent = Some(self.agent()?.name().into());
            let listing = bridge
                .list(caller, SessionQuery { agent, cwd: cwd.clone(), archived, cursor, ..SessionQuery::default() })
                .await?;
            (sessions, next) = (listing.sessions.iter().map(session_info).collect(), listing.next_cursor);
        }
        let everywhere = cwd.is_none();
        if let Some(agent) = bridge
            .agent(caller, self.connection.agent.as_deref(), cwd)
            .ok()
            .filter(|_| next.is_none() && archived != Some(true))
        {
            match tokio::time::timeout(AGENT_PATIENCE, agent.own_sessions(everywhere, agents_cursor)).await {
                Ok(Ok((own, cursor))) => {
                    sessions.extend(own);
                    next = cursor.map(|cursor| format!("{AGENTS_CURSOR}{cursor}"));
                }
                _ => tracing::debug!("the agent's own sessions are left out of a list: it did not give them"),
            }
        }
        let result = Object::default().with("sessions", sessions);
        Ok(next.into_iter().fold(result, |result, next| result.with("nextCursor", next)).into())
    }
}

fn session_info(session: &Summary) -> Object {
    let updated = jiff::Timestamp::from_millisecond(session.updated_at as i64).unwrap_or_default();
    let own = json!({"acpd": {"state": session.state, "agent": session.agent}});
    let info = json!({"sessionId": session.session_id, "cwd": session.cwd, "title": session.title, "updatedAt": format!("{updated:.3}"), "archived": session.archived, "_meta": own});
    Json::from(info).fields()
}
