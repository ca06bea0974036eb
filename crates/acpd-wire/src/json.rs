//! JSON that is kept as text, so that numbers, key order and unknown fields pass through untouched.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::fmt;
use std::sync::Arc;

/// One valid JSON value, as text. Cloning shares it. The default is `null`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Arc<Box<RawValue>>);

impl Json {
    /// Serializes `value`. What JSON cannot express, such as a map with keys that are not text, gives `null`.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Json(Arc::new(serde_json::value::to_raw_value(value).unwrap_or_default()))
    }

    /// `{}`.
    pub fn empty() -> Self {
        Object::default().into()
    }

    /// The value as JSON.
    #[inline]
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Whether it is `null`.
    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    /// Deserializes the value, borrowing from it where `T` can.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// The top-level fields; none unless this is an object.
    pub fn fields(&self) -> Object {
        self.parse().unwrap_or_default()
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        Json(Arc::new(raw.to_owned()))
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Json::of(&value)
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Json::of(&object)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// A JSON object parsed one level deep. A repeated key keeps its last value, as JavaScript does, so what acpd
/// checks is what the receiver reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(IndexMap<String, Json>);

/// Writes the object as JSON.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Json::of(self).fmt(f)
    }
}

impl Object {
    /// The field as `T`; `None` if it is absent or has another type.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        self.0.get(key)?.parse().ok()
    }

    /// The field, if it is a string.
    pub fn string(&self, key: &str) -> Option<String> {
        self.get(key)
    }

    /// The field as it came; `None` if it is absent or `null`.
    pub fn raw(&self, key: &str) -> Option<&Json> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// The fields of a nested object; none if there is no such object.
    pub fn child(&self, key: &str) -> Object {
        self.get(key).unwrap_or_default()
    }

    /// Sets a field. One that exists keeps its place.
    pub fn set(&mut self, key: &str, value: impl Serialize) {
        self.insert(key, Json::of(&value));
    }

    /// Like [`set`](Self::set), with no copy of the text.
    pub fn insert(&mut self, key: &str, value: Json) {
        self.0.insert(key.to_owned(), value);
    }

    /// Like [`set`](Self::set), for chaining.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a nested field, making the objects on the way and keeping their other fields.
    pub fn set_path(&mut self, path: &[&str], value: impl Serialize) {
        match path {
            [] => {}
            [key] => self.set(key, value),
            [key, rest @ ..] => {
                let mut child = self.child(key);
                child.set_path(rest, value);
                self.set(key, child);
            }
        }
    }

    /// Takes a field out, keeping the order of the others.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.0.shift_remove(key)
    }

    /// Whether it has no field.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fields, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn editing_one_field_leaves_the_text_of_the_others() {
        let mut object: Object =
            serde_json::from_str(r#"{"z":1.50,"_meta":{"big":123456789012345678901234}}"#).unwrap();
        object.set_path(&["_meta", "acpd", "n"], 7);
        assert_eq!(Json::from(object).text(), r#"{"z":1.50,"_meta":{"big":123456789012345678901234,"acpd":{"n":7}}}"#);
    }

    #[test]
    fn a_repeated_key_is_written_once_with_the_value_that_was_read() {
        let object: Object = serde_json::from_str(r#"{"cwd":"/a","c\u0077d":"/b"}"#).unwrap();
        assert_eq!(object.string("cwd").as_deref(), Some("/b"));
        assert_eq!(Json::from(object).text(), r#"{"cwd":"/b"}"#);
    }
}
