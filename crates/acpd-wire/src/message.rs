//! The JSON-RPC 2.0 envelope.

use crate::text::cut_message;
use crate::{Chunks, Json, aside};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use std::fmt;

/// The id of a request. `1` and `"1"` are different ids, and a number keeps its spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(String);

impl RequestId {
    /// The id of an error that answers no known request.
    pub fn null() -> Self {
        RequestId("null".into())
    }

    /// The id's text, if it is a string.
    pub fn as_string(&self) -> Option<String> {
        serde_json::from_str(&self.0).ok()
    }

    fn from_raw(raw: &RawValue) -> Option<Self> {
        match raw.get().as_bytes().first()? {
            b'"' => serde_json::from_str::<String>(raw.get()).ok().map(|text| text.as_str().into()),
            b'-' | b'0'..=b'9' | b'n' => Some(RequestId(raw.get().to_owned())),
            _ => None,
        }
    }
}

impl From<&str> for RequestId {
    fn from(text: &str) -> Self {
        RequestId(Json::of(text).text().to_owned())
    }
}

impl From<u64> for RequestId {
    fn from(number: u64) -> Self {
        RequestId(number.to_string())
    }
}

/// Writes the id as JSON.
impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for RequestId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::from_raw(&raw).ok_or_else(|| serde::de::Error::custom("an id is a string or a number"))
    }
}

/// What a response holds: its `result` or its `error`.
pub type RpcResult = Result<Json, RpcError>;

/// The `error` of a response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    /// One of the constants here, or a code of the sender's own.
    pub code: i64,
    /// For people.
    pub message: String,
    /// For programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    /// Not JSON.
    pub const PARSE: i64 = -32700;
    /// JSON, but not a request that can be taken.
    pub const INVALID_REQUEST: i64 = -32600;
    /// No such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The params are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL: i64 = -32603;
    /// The agent needs a sign-in.
    pub const AUTH_REQUIRED: i64 = -32000;
    /// No such session or file.
    pub const NOT_FOUND: i64 = -32002;
    /// A limit is reached; a later attempt may work.
    pub const OVERLOADED: i64 = -32004;
    /// The request was withdrawn.
    pub const CANCELLED: i64 = -32800;

    /// An error with no `data`.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        RpcError { code, message: message.into(), data: None }
    }

    /// The answer to a method that is not offered.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("Method not found: {method}"))
    }

    /// Sets `data`.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.data = Some(data.into());
        self
    }

    /// The most telling text: many agents say "Internal error" and put the cause in `data.details` or `data.message`.
    pub fn cause(&self) -> String {
        let data = self.data.as_ref().map(Json::fields).unwrap_or_default();
        let text = |key| data.string(key).map(cut_message);
        text("details").unwrap_or_else(|| match text("message") {
            Some(cause) if self.message.contains(cause.trim_end_matches('.')) => self.message.clone(),
            Some(cause) if self.message == "Internal error" => cause,
            Some(cause) => format!("{}: {cause}", self.message),
            None => self.message.clone(),
        })
    }

    /// An error of the wrong shape still ends its request. If its message has to be cut, `data` has all that came.
    fn read(error: &RawValue) -> Self {
        let Ok(RpcError { code, message, data }) = serde_json::from_str(error.get()) else {
            return RpcError::new(RpcError::INTERNAL, "Malformed error").with_data(error);
        };
        let (bytes, message) = (message.len(), cut_message(message));
        RpcError { code, data: if message.len() == bytes { data } else { Some(error.into()) }, message }
    }
}

/// Why some text is not a JSON-RPC message.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Malformed {
    /// The id to answer under: the message's own if it is a request that has one, else `null`.
    pub id: RequestId,
    /// What to answer.
    pub error: RpcError,
}

impl From<Malformed> for Message {
    fn from(malformed: Malformed) -> Self {
        Message::Response { id: malformed.id, outcome: Err(malformed.error) }
    }
}

/// One message. Absent `params` read as `null`, and `null` ones are not written.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are those of JSON-RPC")]
pub enum Message {
    Request { id: RequestId, method: String, params: Json },
    Notification { method: String, params: Json },
    Response { id: RequestId, outcome: Result<Json, RpcError> },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// Tells `null` from an absent field.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    <&RawValue>::deserialize(deserializer).map(Some)
}

impl Message {
    /// Parses one message. Text from outside goes through [`clean`](crate::clean) first.
    pub fn parse(text: &str) -> Result<Message, Malformed> {
        let refuse = |code, why: String| Malformed { id: RequestId::null(), error: RpcError::new(code, why) };
        if text.trim_start().starts_with('[') {
            return Err(refuse(
                RpcError::INVALID_REQUEST,
                "Batches are not supported: send one message at a time".into(),
            ));
        }
        let envelope: Envelope = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => refuse(RpcError::INVALID_REQUEST, format!("Not a JSON-RPC message: {error}")),
            false => refuse(RpcError::PARSE, format!("Not valid JSON: {error}")),
        })?;
        let id = envelope.id.and_then(RequestId::from_raw);
        let invalid = |why: &str| Malformed {
            id: id.clone().filter(|_| envelope.method.is_some()).unwrap_or_else(RequestId::null),
            error: RpcError::new(RpcError::INVALID_REQUEST, format!("Not a JSON-RPC message: {why}")),
        };
        if envelope.jsonrpc.map(RawValue::get) != Some(r#""2.0""#) {
            return Err(invalid(r#""jsonrpc" must be "2.0""#));
        }
        if envelope.id.is_some() && id.is_none() {
            return Err(invalid(r#""id" must be a string or a number"#));
        }
        if let Some(method) = envelope.method {
            let method = serde_json::from_str(method.get()).map_err(|_| invalid(r#""method" must be a string"#))?;
            let params = envelope.params.map(Json::from).unwrap_or_default();
            return Ok(match id {
                Some(id) => Message::Request { id, method, params },
                None => Message::Notification { method, params },
            });
        }
        let outcome = match (envelope.error, envelope.result) {
            (Some(error), _) => Err(RpcError::read(error)),
            (None, Some(result)) => Ok(result.into()),
            (None, None) => return Err(invalid(r#"it has no "method", "result" or "error""#)),
        };
        Ok(Message::Response { id: id.clone().ok_or_else(|| invalid(r#"a response needs an "id""#))?, outcome })
    }

    /// A [`Message::Request`].
    pub fn request(id: impl Into<RequestId>, method: &str, params: impl Into<Json>) -> Self {
        Message::Request { id: id.into(), method: method.into(), params: params.into() }
    }

    /// A [`Message::Notification`].
    pub fn notification(method: &str, params: impl Into<Json>) -> Self {
        Message::Notification { method: method.into(), params: params.into() }
    }
}

impl Message {
    /// The text before the payload, and the payload. A closing brace follows them.
    fn head_and_payload(&self) -> (String, Option<Json>) {
        let (id, method, key, payload) = match self {
            Message::Request { id, method, params } => (Some(id), Some(method), "params", params.clone()),
            Message::Notification { method, params } => (None, Some(method), "params", params.clone()),
            Message::Response { id, outcome: Ok(result) } => (Some(id), None, "result", result.clone()),
            Message::Response { id, outcome: Err(error) } => (Some(id), None, "error", Json::of(error)),
        };
        let (mut head, payload) = (String::with_capacity(128), Some(payload));
        let payload = payload.filter(|payload| method.is_none() || !payload.is_null());
        head.push_str(r#"{"jsonrpc":"2.0""#);
        id.iter().for_each(|id| head.extend([r#","id":"#, &id.0]));
        method.iter().for_each(|method| head.extend([r#","method":"#, Json::of(method).text()]));
        payload.iter().for_each(|_| head.extend([",\"", key, "\":"]));
        (head, payload)
    }

    /// Adds it to `out`, [shrunk](crate::shrink) if its payload has more than `limit` bytes.
    pub fn write_within(&self, out: &mut Chunks, limit: usize) {
        let (head, payload) = self.head_and_payload();
        out.push([&head]);
        payload.into_iter().for_each(|payload| out.push_json(&crate::shrink_json(payload, limit)));
        out.push(["}"]);
    }

    /// It as [one line](crate::one_line), with its newline.
    pub fn to_line(&self) -> String {
        let (head, payload) = self.head_and_payload();
        let size = head.len() + payload.as_ref().map_or(0, Json::size) + 2;
        let mut line = String::with_capacity(size);
        let parts = [&*head].into_iter().chain(payload.iter().flat_map(Json::parts));
        aside::run(size, || parts.for_each(|part| line.push_str(&crate::one_line(part))));
        line + "}\n"
    }
}

/// Writes the message as JSON.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.head_and_payload() {
            (head, Some(payload)) => write!(f, "{head}{payload}}}"),
            (head, None) => write!(f, "{head}}}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_back_as_they_went() {
        for line in [
            r#"{"jsonrpc":"2.0","id":"1","method":"a/b","params":{"x":1e400}}"#,
            r#"{"jsonrpc":"2.0","id":123456789012345678901234567890,"result":null}"#,
            r#"{"jsonrpc":"2.0","id":1,"error":{"code":400,"message":"no","data":[1]}}"#,
            r#"{"jsonrpc":"2.0","method":"a"}"#,
        ] {
            assert_eq!(Message::parse(line).unwrap().to_string(), line);
        }
    }

    #[test]
    fn an_id_is_its_value_and_its_type() {
        let id = |text| serde_json::from_str::<RequestId>(text).unwrap();
        assert_ne!(id("1"), id(r#""1""#));
        assert_eq!(id(r#""\u0061""#), id(r#""a""#));
    }

    #[test]
    fn what_is_not_a_message_is_refused_with_its_cause() {
        for (line, code, cause, id) in [
            ("{", RpcError::PARSE, "EOF", "null"),
            ("[]", RpcError::INVALID_REQUEST, "Batches", "null"),
            ("42", RpcError::INVALID_REQUEST, "integer", "null"),
            (r#"{"id":1,"result":"ok"}"#, RpcError::INVALID_REQUEST, "jsonrpc", "null"),
            (r#"{"jsonrpc":"2.0","id":1,"level":"info"}"#, RpcError::INVALID_REQUEST, "result", "null"),
            (r#"{"jsonrpc":"2.0","id":1,"method":7}"#, RpcError::INVALID_REQUEST, "method", "1"),
            (r#"{"jsonrpc":"2.0","id":{},"method":"a"}"#, RpcError::INVALID_REQUEST, "id", "null"),
        ] {
            let refusal = Message::parse(line).unwrap_err();
            assert_eq!((refusal.error.code, refusal.id.to_string().as_str()), (code, id), "{line}");
            assert!(refusal.error.message.contains(cause), "{line}: {refusal}");
        }
    }
}
