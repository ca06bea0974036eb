//! `session/list`: acpd's own sessions, then those that only the agent knows.

use super::{Request, Result};
use acpd_bridge::catalog::SessionQuery;
use acpd_bridge::export::time_text;
use acpd_bridge::{Error, Summary};
use acpd_wire::meta::{self, StateMeta};
use acpd_wire::{Json, Object};
use serde_json::json;

impl Request {
    pub(super) async fn list(&self) -> Result<Json> {
        let archived = match self.optional::<String>("archived")?.as_deref() {
            Some("only") => Some(true),
            Some("include") => None,
            None | Some("exclude") => Some(false),
            Some(_) => return Err(Error::Invalid("`archived` must be exclude, include or only".into()).into()),
        };
        let (cwd, cursor) = (self.optional("cwd")?, self.optional("cursor")?);
        let (query, caller) =
            (SessionQuery { cwd, archived, cursor, ..SessionQuery::default() }, &self.connection.caller);
        let listing = match caller.is_confined() {
            true => self.connection.app.bridge.list(caller, query).await?,
            false => self.agent()?.list(query).await?,
        };
        let sessions = listing.sessions.iter().map(session_info).chain(listing.importable);
        let sessions: Vec<_> = sessions.map(|session| without_nulls(&session)).collect();
        let result = Object::default().with("sessions", sessions);
        Ok(listing.next_cursor.into_iter().fold(result, |result, next| result.with("nextCursor", next)).into())
    }
}

/// Some editors take `null` for a value.
fn without_nulls(fields: &Object) -> Object {
    fields
        .iter()
        .filter(|(_, value)| !value.is_null())
        .fold(Object::default(), |kept, (key, value)| kept.with(key, value))
}

fn session_info(session: &Summary) -> Object {
    let info = json!({"sessionId": session.session_id, "cwd": session.cwd, "title": session.title, "updatedAt": time_text(session.updated_at), "archived": session.archived});
    let mut info = Json::from(info).fields();
    if !session.additional_directories.is_empty() {
        info.set("additionalDirectories", &session.additional_directories);
    }
    meta::write(&mut info, &StateMeta { state: session.state, agent: Some(session.agent.clone()) });
    info
}
