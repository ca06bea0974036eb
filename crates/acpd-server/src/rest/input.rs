//! What a request says: who sends it, about which session, and with which fields.

use super::fault::{Fault, Result};
use crate::App;
use crate::access::{Grant, read_body};
use crate::qwen::{self, InSession, params};
use acpd_bridge::inspect::Inspector;
use acpd_bridge::{Bridge, Caller, Session};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use tokio::sync::OwnedSemaphorePermit;

pub(super) const CLIENT_ID: &str = "x-qwen-client-id";

/// A JSON object. No body at all counts as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        read_json(request, app, None).await.map(|LongBody(fields, _)| Body(fields))
    }
}

/// A body whose `prompt` may be long, with its [turn](App::input_turn).
pub(super) struct LongBody<T>(pub T, pub Option<OwnedSemaphorePermit>);

impl<T: DeserializeOwned> FromRequest<App> for LongBody<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        read_json(request, app, Some("prompt")).await
    }
}

/// Only `long_field` may be long. The parser would quote any other in its complaint.
async fn read_json<T: DeserializeOwned>(request: Request, app: &App, long_field: Option<&str>) -> Result<LongBody<T>> {
    let json = read_body(app, request).await?;
    let turn = app.input_turn(json.len()).await;
    let json = json.changed(acpd_wire::mend);
    json.lend(|| {
        acpd_wire::check_limits(&json).map_err(|over| Fault::invalid("invalid_json", over.to_string()))?;
        if turn.is_some() {
            params::from_json::<serde::de::IgnoredAny>(&json)?;
            let fields = acpd_wire::Object::parse(json.trim_start_matches('\u{feff}'));
            params::check_sizes(fields.iter().filter(|(key, _)| Some(*key) != long_field))?;
        }
        Ok(LongBody(params::from_json(&json)?, turn))
    })
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        Ok(Query(read_query(parts)?))
    }
}

/// The query of a file route. Its handler reports a bad one only after it has checked the right to read files.
pub(super) struct FileQuery<T>(pub qwen::Result<T>);

impl<T: DeserializeOwned> FromRequestParts<App> for FileQuery<T> {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> std::result::Result<Self, Infallible> {
        Ok(FileQuery(read_query(parts).map_err(qwen::files::bad_query)))
    }
}

fn read_query<T: DeserializeOwned>(parts: &Parts) -> qwen::Result<T> {
    let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    params::decode(serde_urlencoded::Deserializer::new(pairs))
}

/// The parameters in the path.
pub(super) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, app).await;
        path.map(|path| Path(path.0)).map_err(|error| Fault::invalid("invalid_request", error.body_text()))
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().filter(|value| !value.is_empty())
}

/// The caller, under the client id that it claims. Nothing has checked that the id is its own.
pub(super) struct ClaimedCaller {
    pub bridge: Bridge,
    pub claim: Caller,
}

impl FromRequestParts<App> for ClaimedCaller {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Grant::from_request_parts(parts, app).await?.caller;
        let id = parts.headers.get(CLIENT_ID).map(|id| id.as_bytes()).unwrap_or_default();
        if id.len() > 128 || !id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(byte)) {
            let rule = "X-Qwen-Client-Id has 1 to 128 letters, digits and characters of ._:-";
            return Err(Fault::invalid("invalid_client_id", rule));
        }
        let claim = caller.with_client(header(&parts.headers, CLIENT_ID).map(Into::into));
        Ok(ClaimedCaller { bridge: app.bridge.clone(), claim })
    }
}

impl ClaimedCaller {
    pub fn anonymous(&self) -> Caller {
        self.claim.clone().with_client(None)
    }

    /// Refuses an id that the session did not issue to this token.
    pub fn checked(self, session: Session) -> Result<InSession> {
        let checked = InSession { bridge: self.bridge, caller: self.claim, session };
        checked.session.check_client(&checked.caller).map_err(|error| Fault::in_session(error, &checked.session))?;
        Ok(checked)
    }

    /// Drops an id that the session did not issue to this token.
    pub fn lenient(self, session: Session) -> InSession {
        let caller = if session.knows_client(&self.claim) { self.claim } else { self.claim.with_client(None) };
        InSession { bridge: self.bridge, caller, session }
    }

    /// The session, open or closed, for a call that changes nothing.
    pub async fn stored(self, id: &str) -> Result<InSession> {
        let session = self.bridge.stored_session(&self.anonymous(), id).await?;
        Ok(self.lenient(session))
    }
}

#[derive(Deserialize)]
struct SessionPath {
    id: String,
}

/// The session must be open.
impl FromRequestParts<App> for InSession {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let claimed = ClaimedCaller::from_request_parts(parts, app).await?;
        let Path(SessionPath { id }) = Path::from_request_parts(parts, app).await?;
        let session = app.bridge.session(&claimed.anonymous(), &id).await?;
        if parts.method.is_safe() { Ok(claimed.lenient(session)) } else { claimed.checked(session) }
    }
}

/// The agent in the first workspace, for a caller whose client id can be trusted.
pub(super) struct InWorkspace(pub Inspector);

impl FromRequestParts<App> for InWorkspace {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let claimed = ClaimedCaller::from_request_parts(parts, app).await?;
        let caller = if parts.method.is_safe() { claimed.anonymous() } else { claimed.claim };
        let inspector = app.bridge.inspect(&caller, None)?;
        inspector.check_client()?;
        Ok(InWorkspace(inspector))
    }
}
