//! Finds the few fields of a notification that resumption needs, without building a JSON tree.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Stands for frames that may come again.
pub fn digest(frames: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(frames)
}

/// The session and the event id of an update that needs no further look, read from the two ends of its line.
/// Quotes inside a string are escaped, so what the agent wrote cannot pass for either end.
pub fn plain_update(line: &str) -> Option<(&str, u64)> {
    let rest = line.strip_prefix(r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":""#)?;
    let (session, rest) = rest.split_at(memchr::memchr2(b'"', b'\\', rest.as_bytes())?);
    let rest = rest.strip_prefix(r#"","update":{"sessionUpdate":""#).filter(|kind| !kind.starts_with("subagent"))?;
    let rest = rest.strip_suffix("}}}}\n")?;
    let (rest, event) = rest.split_at(rest.len() - rest.bytes().rev().take_while(u8::is_ascii_digit).count());
    rest.ends_with(r#","_meta":{"qwen":{"eventId":"#).then_some((session, event.parse().ok()?))
}

#[derive(Deserialize)]
pub struct Notification<'a> {
    id: Option<IgnoredAny>,
    #[serde(borrow)]
    pub method: Cow<'a, str>,
    #[serde(borrow)]
    pub params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a> {
    #[serde(borrow, default)]
    pub session_id: Cow<'a, str>,
    pub update: Option<&'a RawValue>,
    /// Of `$/cancel_request`.
    pub request_id: Option<&'a RawValue>,
    /// These two are of `_qwen/notify`.
    pub kind: Option<&'a RawValue>,
    pub data: Option<&'a RawValue>,
    #[serde(borrow, default, rename = "_meta")]
    pub meta: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Meta<'a> {
    pub qwen: Position,
    /// An `Authorship` on the echo of a prompt, and a `PromptAnswer` on its end.
    #[serde(borrow)]
    pub acpd: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub event_id: Option<u64>,
}

/// Reads a part of a notification, if it is there and fits.
pub fn read<T: DeserializeOwned>(part: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(part?.get()).ok()
}

impl<'a> Notification<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        serde_json::from_str::<Self>(line).ok().filter(|message| message.id.is_none())
    }
}
