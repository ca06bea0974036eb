//! What a request says: who sends it, about which session, and with which fields.

use super::fault::{Fault, Result};
use crate::App;
use crate::access::{Grant, read_body};
use acpd_bridge::inspect::Inspector;
use acpd_bridge::{Bridge, Caller, Error, Session};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub(super) const CLIENT_ID: &str = "x-qwen-client-id";

/// The code of the 400 for a bad value of each field. Any other field gives `invalid_request`.
const FIELD_CODES: &[(&str, &str)] = &[
    ("approvalMode", "invalid_approval_mode"),
    ("archiveState", "invalid_archive_state"),
    ("config", "missing_required_field"),
    ("deadlineMs", "invalid_deadline_ms"),
    ("description", "invalid_description"),
    ("direction", "invalid_transcript_cursor"),
    ("displayName", "invalid_metadata"),
    ("enabled", "invalid_enabled_flag"),
    ("entryIndex", "invalid_entry_index"),
    ("historyPageSize", "invalid_transcript_limit"),
    ("limit", "invalid_transcript_limit"),
    ("maxQueued", "invalid_max_queued"),
    ("mode", "invalid_approval_mode"),
    ("name", "invalid_server_name"),
    ("persist", "invalid_persist_flag"),
    ("serverName", "invalid_server_name"),
    ("sessionId", "invalid_session_id"),
    ("sessionScope", "invalid_session_scope"),
    ("timeoutMs", "invalid_timeout"),
    ("toolName", "invalid_tool_name"),
];

pub(super) fn bad_field(field: &str, why: impl std::fmt::Display) -> Fault {
    let code = FIELD_CODES.iter().find(|(name, _)| *name == field).map_or("invalid_request", |(_, code)| code);
    Fault::invalid(code, format!("`{field}`: {why}")).with("field", field)
}

/// Refuses a field of Qwen's SDK that acpd cannot honour. Ignoring it would do something else than was asked.
pub(super) fn unsupported(field: &str, value: Option<impl Sized>) -> Result<()> {
    value.map_or(Ok(()), |_| {
        let message = format!("`{field}` is not supported by acpd; leave it out");
        Err(Fault::new(StatusCode::NOT_IMPLEMENTED, "not_supported", message).with("field", field))
    })
}

/// The text without the space around it, if that has 1 to `max` characters.
pub(super) fn bounded<'a>(field: &str, text: &'a str, max: usize) -> Result<&'a str> {
    match (1..=max).contains(&text.trim().chars().count()) {
        true => Ok(text.trim()),
        false => Err(bad_field(field, format!("expected 1 to {max} characters"))),
    }
}

fn decode<'de, T: Deserialize<'de>>(input: impl serde::Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let why = error.inner().to_string();
        // serde names a missing field only in its message.
        let missing = || Some(why.strip_prefix("missing field `")?.split('`').next()?.to_owned());
        match error.path().iter().next().map(ToString::to_string).or_else(missing) {
            Some(field) => bad_field(&field, why),
            None => Fault::invalid("invalid_request", why),
        }
    })
}

/// A JSON object. No body at all counts as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned> Body<T> {
    pub fn parse(json: &str) -> Result<Self> {
        let json = Some(json.trim_start_matches('\u{feff}').trim()).filter(|json| !json.is_empty()).unwrap_or("{}");
        let malformed = |why: String| Fault::invalid("invalid_json", format!("The body is not a JSON object: {why}"));
        if !json.starts_with('{') {
            return Err(malformed("it does not begin with {".into()));
        }
        let mut input = serde_json::Deserializer::from_str(json);
        match decode(&mut input) {
            Ok(fields) => input.end().map(|()| Body(fields)).map_err(|error| malformed(error.to_string())),
            Err(fault) => {
                Err(serde_json::from_str::<IgnoredAny>(json)
                    .map_or_else(|error| malformed(error.to_string()), |_| fault))
            }
        }
    }
}

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = read_body(app, request).await?;
        let json = acpd_wire::clean(&bytes);
        acpd_wire::check_limits(&json).map_err(|over| Fault::invalid("invalid_json", over.to_string()))?;
        Body::parse(&json)
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        decode(serde_urlencoded::Deserializer::new(pairs)).map(Query)
    }
}

/// A switch in a query or in params.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "serde_json::Value")]
pub(super) struct Flag(pub bool);

impl From<serde_json::Value> for Flag {
    fn from(value: serde_json::Value) -> Self {
        Flag(value == true || matches!(value.as_str(), Some("" | "1" | "true")))
    }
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
pub(super) struct Claimed {
    pub bridge: Bridge,
    pub claim: Caller,
}

impl FromRequestParts<App> for Claimed {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Grant::from_request_parts(parts, app).await?.caller;
        let id = parts.headers.get(CLIENT_ID).map(|id| id.as_bytes()).unwrap_or_default();
        if id.len() > 128 || !id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(byte)) {
            let rule = "X-Qwen-Client-Id has 1 to 128 letters, digits and characters of ._:-";
            return Err(Fault::invalid("invalid_client_id", rule));
        }
        let claim = caller.with_client(header(&parts.headers, CLIENT_ID).map(Into::into));
        Ok(Claimed { bridge: app.bridge.clone(), claim })
    }
}

impl Claimed {
    pub fn anonymous(&self) -> Caller {
        self.claim.clone().with_client(None)
    }

    /// Refuses an id that the session did not issue to this token.
    pub fn checked(self, session: Session) -> Result<InSession> {
        let checked = InSession { bridge: self.bridge, caller: self.claim, session };
        checked.session.check_client(&checked.caller).map_err(|error| checked.fault(error))?;
        Ok(checked)
    }

    /// Drops such an id instead.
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

/// A caller whose client id can be trusted, and the open session that it names.
pub(super) struct InSession {
    pub bridge: Bridge,
    pub caller: Caller,
    pub session: Session,
}

impl InSession {
    pub fn fault(&self, error: Error) -> Fault {
        Fault::from(error).with("sessionId", self.session.id())
    }

    pub async fn inspector(&self) -> Result<Inspector> {
        Ok(self.bridge.inspect(&self.caller, Some(self.session.agent()), Some(self.session.cwd().into())).await?)
    }
}

impl FromRequestParts<App> for InSession {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let claimed = Claimed::from_request_parts(parts, app).await?;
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
        let claimed = Claimed::from_request_parts(parts, app).await?;
        let is_known =
            || app.bridge.live_sessions(&claimed.claim).iter().any(|session| session.knows_client(&claimed.claim));
        let caller = match claimed.claim.client.clone() {
            _ if parts.method.is_safe() => claimed.anonymous(),
            Some(id) if !is_known() => return Err(Error::UnknownClient(id.to_string()).into()),
            _ => claimed.claim,
        };
        Ok(InWorkspace(app.bridge.inspect(&caller, None, None).await?))
    }
}
