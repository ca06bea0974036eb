//! Reads a request's params, with errors that name the field.

use super::{Request, Result};
use crate::qwen::params::check_sizes;
use acpd_bridge::Error;
use acpd_wire::{Json, Object, meta};
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::value::RawValue;
use std::fmt::Display;

impl Request {
    /// All the params of one of acpd's own methods.
    pub(super) fn typed_params<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(read(&self.method, &self.params)?)
    }

    /// The params' `_meta.acpd`.
    pub(super) fn meta<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(read(&self.method, &meta::fields(&self.params))?)
    }

    pub(super) fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| missing(&self.method, key).into())
    }

    pub(super) fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        check_sizes(self.params.raw(key).map(|value| (key, value)))?;
        self.params.raw(key).map(Json::parse).transpose().map_err(|cause| wrong(key, cause).into())
    }
}

fn read<T: DeserializeOwned>(method: &str, fields: &Object) -> acpd_bridge::Result<T> {
    check_sizes(fields.iter())?;
    let given = fields.iter().filter_map(|(key, value)| Some((key, value.parse::<&RawValue>().ok()?)));
    serde_path_to_error::deserialize(MapDeserializer::<_, serde_json::Error>::new(given)).map_err(|error| {
        let cause = error.inner().to_string();
        match cause.strip_prefix("missing field ") {
            _ if error.path().iter().len() > 0 => wrong(error.path(), cause),
            Some(key) => missing(method, key.trim_matches('`')),
            None => Error::Invalid(cause),
        }
    })
}

fn missing(method: &str, key: &str) -> Error {
    Error::Invalid(format!("{method} needs `{key}`"))
}

fn wrong(key: impl Display, cause: impl Display) -> Error {
    Error::Invalid(format!("`{key}` is wrong: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use acpd_wire::extension::{GetHistory, Method, Vote};

    fn parse<M: Method>(params: &str) -> std::result::Result<M, String> {
        read(M::NAME, &serde_json::from_str(params).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn an_error_names_the_field() {
        let history = |params| parse::<GetHistory>(params).unwrap_err();
        assert_eq!(history("{}"), "_acpd/session/history needs `sessionId`");
        assert!(history(r#"{"sessionId":"s","limit":-1}"#).starts_with("`limit` is wrong: invalid value"));
        let vote = |params| parse::<Vote>(params).unwrap_err();
        assert_eq!(vote(r#"{"sessionId":"s"}"#), "session/permission needs `requestId`");
        assert!(vote(r#"{"sessionId":"s","requestId":1}"#).starts_with("`requestId` is wrong: invalid type"));
    }

    #[test]
    fn an_unknown_field_is_ignored_and_a_repeated_one_has_its_last_value() {
        let params = parse::<GetHistory>(r#"{"sessionId":"a","new":{},"until":null,"sessionId":"b"}"#).unwrap();
        assert_eq!((params.session_id.as_str(), params.until), ("b", None));
    }

    #[test]
    fn a_vote_passes_on_the_rest_of_its_params() {
        let vote = parse::<Vote>(r#"{"sessionId":"s","requestId":"r","content":{"n":1.50},"answers":null}"#).unwrap();
        assert_eq!(vote.answer.to_string(), r#"{"content":{"n":1.50},"answers":null}"#);
    }
}
