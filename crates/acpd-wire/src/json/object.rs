//! A JSON object that is parsed one level deep.

use super::LONG_BYTES;
use super::overflow::Overflow;
use crate::structure::{key_text, members};
use crate::text::unescape;
use crate::{Json, SharedText, aside};
use indexmap::IndexMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

/// A field in the table takes some 170 bytes, however short its text. So further ones stay text.
const TABLE_FIELDS: usize = 1024;

/// A JSON object parsed one level deep. A repeated key keeps its last value, as JavaScript does, so what acpd
/// checks is what the receiver reads.
#[derive(Clone, Default)]
pub struct Object {
    table: IndexMap<String, Json>,
    overflow: Option<Box<Overflow>>,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        match self.overflow.is_none() && other.overflow.is_none() {
            true => self.table == other.table,
            false => Json::of(self) == Json::of(other),
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Writes the object as JSON.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Json::of(self).fmt(f)
    }
}

impl Object {
    /// The fields of `json`; none unless it is an object. It is valid JSON.
    pub fn parse(json: &str) -> Object {
        match json.len() < LONG_BYTES {
            true => serde_json::from_str(json).unwrap_or_default(),
            false => Object::within(&SharedText::of(json)),
        }
    }

    pub(crate) fn within(json: &SharedText) -> Object {
        let mut object = Object::default();
        object.read(json);
        object
    }

    /// Sets each field of the object `json`.
    fn read(&mut self, json: &SharedText) {
        let Some(inside) = json.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else { return };
        let mut further = None;
        aside::run(json.len(), || {
            for (quoted, value) in members(inside) {
                let key = key_text(quoted);
                if self.has_place_for(&key) {
                    self.table.insert(key.into_owned(), Json::within(json, value));
                } else {
                    further.get_or_insert(quoted.as_ptr().addr() - inside.as_ptr().addr());
                }
            }
        });
        if let Some(further) = further.and_then(|start| json.part(&inside[start..])) {
            self.overflow.get_or_insert_default().push(further);
        }
    }

    fn has_place_for(&self, key: &str) -> bool {
        self.table.len() < TABLE_FIELDS
            || self.table.contains_key(key)
            || self.overflow.as_ref().is_some_and(|overflow| overflow.is_removed(key))
    }

    fn find(&self, key: &str) -> Option<&Json> {
        self.table.get(key).or_else(|| self.overflow.as_ref()?.find(key))
    }

    /// The field as `T`; `None` if it is absent or [cannot be decoded](Json::decode).
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        self.find(key)?.decode()
    }

    /// The field, if it is a string.
    pub fn string(&self, key: &str) -> Option<String> {
        let value = self.find(key)?;
        match value.size() < LONG_BYTES {
            true => value.parse().ok(),
            false => unescape(value.text().strip_prefix('"')?.strip_suffix('"')?),
        }
    }

    /// The field as it came; `None` if it is absent or `null`.
    pub fn raw(&self, key: &str) -> Option<&Json> {
        self.find(key).filter(|value| !value.is_null())
    }

    /// The fields of a nested object; none if there is no such object.
    pub fn child(&self, key: &str) -> Object {
        self.find(key).map(Json::fields).unwrap_or_default()
    }

    /// Sets a field. One that exists keeps its place.
    pub fn set(&mut self, key: &str, value: impl Serialize) {
        self.insert(key, Json::of(&value));
    }

    /// Like [`set`](Self::set), with no copy of the text.
    pub fn insert(&mut self, key: &str, value: Json) {
        self.table.insert(key.to_owned(), value);
    }

    /// Sets each field of `other`.
    pub fn extend(&mut self, other: &Object) {
        self.merge(other, |_, _, new| Some(new.clone()));
    }

    /// Sets each field of `other` to what `choose` makes of its key, its old value and its new one. Past the first
    /// thousand fields, the new value is taken as it is.
    pub fn merge(&mut self, other: &Object, mut choose: impl FnMut(&str, Option<&Json>, &Json) -> Option<Json>) {
        if let Some(overflow) = &other.overflow {
            self.read(&overflow.without(&other.table).shared_text());
        }
        for (key, new) in &other.table {
            if let Some(value) = choose(key, self.table.get(key).filter(|old| !old.is_null()), new) {
                self.insert(key, value);
            }
        }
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
        let further = self.overflow.as_mut().and_then(|overflow| overflow.remove(key));
        self.table.shift_remove(key).or(further)
    }

    /// Whether it has no field.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty() && self.overflow.is_none()
    }

    /// About the bytes of its keys and values.
    pub fn size(&self) -> usize {
        let listed: usize = self.table.iter().map(|(key, value)| key.len() + value.size()).sum();
        listed + self.overflow.as_ref().map_or(0, |overflow| overflow.size())
    }

    /// The fields, in order. Going past the first thousand parses them all, so do that only with a client's JSON, whose
    /// values are counted.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        let further = self.overflow.iter().flat_map(|overflow| overflow.all());
        let further = further.filter(|(key, _)| !self.table.contains_key(*key));
        self.table.iter().chain(further).map(|(key, value)| (key.as_str(), value))
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.overflow {
            None => self.table.serialize(serializer),
            Some(overflow) => overflow.after(&self.table).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object::default())
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Object, A::Error> {
        let mut further = String::new();
        while let Some((key, value)) = fields.next_entry::<String, Json>()? {
            if self.has_place_for(&key) {
                self.table.insert(key, value);
            } else {
                further.extend([Json::of(&key).text(), ":", value.text(), ","]);
            }
        }
        if further.pop().is_some() {
            self.overflow.get_or_insert_default().push(further.into());
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Map, Value, json};

    #[test]
    fn an_object_with_very_many_fields_behaves_as_any_other() {
        for count in [10, 2 * TABLE_FIELDS, LONG_BYTES / 8] {
            let filler = String::from_iter((0..count).map(|n| format!(r#""k{n}": [{n}], "#)));
            let text = format!(r#"{{ "a":1, {filler} "b":1, "gone":1, "\u0063":{{"d":"}}"}}, "a":2, "b":2, "z":1 }}"#);
            let (mut object, mut plain) = (Object::parse(&text), serde_json::from_str::<Map<_, _>>(&text).unwrap());
            assert!(object.table.len() <= TABLE_FIELDS);
            assert_eq!(["a", "b", "none"].map(|key| object.get(key)), [Some(2), Some(2), None]);
            assert_eq!(object.child("c").string("d").unwrap(), "}");
            assert_eq!(object.iter().count(), plain.len());

            assert!(object.remove("gone").is_some() && object.remove("gone").is_none());
            object.set("b", 3);
            let patch = format!(r#"{{{} "z":2, "a":3}}"#, filler.replace('k', "p"));
            object.extend(&Object::parse(&patch));
            plain.remove("gone");
            plain.insert("b".into(), json!(3));
            plain.extend(serde_json::from_str::<Map<_, _>>(&patch).unwrap());
            assert_eq!(["a", "b", "z", "gone"].map(|key| object.get(key)), [Some(3), Some(3), Some(2), None]);
            assert!(Json::from(object).parse::<Value>().unwrap() == Value::Object(plain));
        }
    }
}
