//! Reads an operation's arguments, and names the field that is wrong.

use super::{Error, Result};
use acpd_wire::Json;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

/// What acpd itself reads is copied into paths, queries and errors. Only a prompt, and what is passed on unread, needs more.
const MAX_FIELD_BYTES: usize = 1024 * 1024;

/// Refuses a field that is too long to be read.
pub fn check_sizes<'a>(fields: impl IntoIterator<Item = (&'a str, &'a Json)>) -> acpd_bridge::Result<()> {
    match fields.into_iter().find(|(key, value)| key.len().max(value.size()) > MAX_FIELD_BYTES) {
        Some((key, _)) => Err(acpd_bridge::Error::Invalid(format!("`{key:.100}` has at most {MAX_FIELD_BYTES} bytes"))),
        None => Ok(()),
    }
}

pub fn decode<'de, T: Deserialize<'de>>(input: impl serde::Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let why = error.inner().to_string();
        // serde names a missing field only in its message.
        let missing = || Some(why.strip_prefix("missing field `")?.split('`').next()?.to_owned());
        match error.path().iter().next().map(ToString::to_string).or_else(missing) {
            Some(field) => Error::bad_field(&field, why),
            None => Error::BadParams(why),
        }
    })
}

/// Reads a JSON object. An empty text counts as `{}`.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    let json = Some(json.trim_start_matches('\u{feff}').trim()).filter(|json| !json.is_empty()).unwrap_or("{}");
    if !json.starts_with('{') {
        return Err(Error::NotAnObject("it does not begin with {".into()));
    }
    let malformed = |error: serde_json::Error| Error::NotAnObject(error.to_string());
    let mut input = serde_json::Deserializer::from_str(json);
    match decode(&mut input) {
        Ok(fields) => input.end().map(|()| fields).map_err(malformed),
        // A syntax error is reported as one, and not as the fault of the field that it is in.
        Err(error) => Err(serde_json::from_str::<IgnoredAny>(json).map_or_else(malformed, |_| error)),
    }
}

/// Refuses a field of Qwen's SDK that acpd cannot honour. Ignoring it would do something other than was asked.
pub fn refuse_field(field: &'static str, value: Option<impl Sized>) -> Result<()> {
    value.map_or(Ok(()), |_| Err(Error::UnsupportedField(field)))
}

/// Gives the text without the space around it, if that has 1 to `max` characters.
pub(super) fn bounded<'a>(field: &str, text: &'a str, max: usize) -> Result<&'a str> {
    match (1..=max).contains(&text.trim().chars().count()) {
        true => Ok(text.trim()),
        false => Err(Error::bad_field(field, format!("expected 1 to {max} characters"))),
    }
}

/// A switch, which may come as a boolean or as the text of a query.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "serde_json::Value")]
pub struct Flag(pub bool);

impl From<serde_json::Value> for Flag {
    fn from(value: serde_json::Value) -> Self {
        Flag(value == true || matches!(value.as_str(), Some("" | "1" | "true")))
    }
}
