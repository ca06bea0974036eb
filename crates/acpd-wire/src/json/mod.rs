//! JSON that is kept as text, so that numbers, key order and unknown fields pass through untouched.
//!
//! A long value is never copied on its way. One that is parsed from another is a part of that text, and one that is
//! put into another is a part of the result.

mod chunks;
mod object;
mod overflow;

pub use chunks::{Chunks, Escape};
pub use object::Object;

use crate::structure::{MAX_VALUES, count_values};
use crate::{SharedText, aside};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, OnceLock};

/// A text of this size is kept so that its parts can be shared.
const LONG_BYTES: usize = 128 * 1024;
/// A shorter part of such a text takes less memory as a copy.
const PART_BYTES: usize = 256;
/// About what a value takes, in memory and in time, once it is parsed.
const PARSED_VALUE_BYTES: usize = 100;

thread_local! {
    /// The shared values that [`Json::of`] has met so far. Serde can only write a value out.
    static LEFT_OUT: RefCell<Option<Vec<Arc<Parts>>>> = const { RefCell::new(None) };
}

/// It stands for a value that was left out, and never leaves the process, so no input can hold it.
static PLACEHOLDER: LazyLock<String> = LazyLock::new(|| {
    let random = RandomState::new();
    format!("\"{:016x}{:016x}\"", random.hash_one(0), random.hash_one(1))
});

/// One valid JSON value, as text. Cloning shares it. The default is `null`.
#[derive(Clone)]
pub struct Json(Form);

#[derive(Clone)]
enum Form {
    Own(Arc<Box<RawValue>>),
    Shared(Arc<Parts>),
}

struct Parts {
    parts: Vec<SharedText>,
    size: usize,
    joined: OnceLock<SharedText>,
}

impl Parts {
    fn joined(&self) -> &SharedText {
        if let [only] = &self.parts[..] {
            return only;
        }
        let join = || {
            let mut joined = String::with_capacity(self.size);
            self.parts.iter().for_each(|part| joined.push_str(part));
            joined.into()
        };
        self.joined.get().unwrap_or_else(|| aside::run(self.size, || self.joined.get_or_init(join)))
    }
}

impl Json {
    /// Serializes `value`. What JSON cannot express, such as a map with keys that are not text, gives `null`.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        let outer = LEFT_OUT.replace(Some(Vec::new()));
        let written = serde_json::value::to_raw_value(value);
        let (left_out, Ok(written)) = (LEFT_OUT.replace(outer).unwrap_or_default(), written) else {
            return Json::default();
        };
        if left_out.is_empty() {
            return Json::own(written);
        }
        let (frame, mut parts) = (SharedText::new(Arc::new(Box::<str>::from(written))), Vec::new());
        for (n, between) in frame.split(&**PLACEHOLDER).enumerate() {
            parts.extend(frame.part(between).filter(|part| !part.is_empty()));
            parts.extend(left_out.get(n).into_iter().flat_map(|value| value.parts.iter().cloned()));
        }
        Json::from_parts(parts)
    }

    fn own(text: Box<RawValue>) -> Self {
        match text.get().len() < LONG_BYTES {
            true => Json(Form::Own(Arc::new(text))),
            false => Json::from_parts(vec![SharedText::new(Arc::new(Box::<str>::from(text)))]),
        }
    }

    /// Together they are valid JSON.
    pub(crate) fn from_parts(parts: Vec<SharedText>) -> Self {
        let size = parts.iter().map(|part| part.len()).sum();
        Json(Form::Shared(Arc::new(Parts { parts, size, joined: OnceLock::new() })))
    }

    /// `text` is valid JSON, and is shared if it lies in `source`.
    pub(crate) fn within(source: &SharedText, text: &str) -> Self {
        match source.part(text).filter(|_| text.len() >= PART_BYTES) {
            Some(part) => Json::from_parts(vec![part]),
            None => serde_json::from_str(text).unwrap_or_default(),
        }
    }

    /// `{}`.
    pub fn empty() -> Self {
        Object::default().into()
    }

    /// The value as JSON. A long one may have to be put together for this, which [`size`](Self::size),
    /// [`parts`](Self::parts) and formatting avoid.
    #[inline]
    pub fn text(&self) -> &str {
        match &self.0 {
            Form::Own(text) => text.get(),
            Form::Shared(parts) => parts.joined(),
        }
    }

    /// The same as [`text`](Self::text), to be kept.
    pub fn shared_text(&self) -> SharedText {
        match &self.0 {
            Form::Own(text) => text.get().to_owned().into(),
            Form::Shared(parts) => parts.joined().clone(),
        }
    }

    /// The bytes of its text.
    pub fn size(&self) -> usize {
        match &self.0 {
            Form::Own(text) => text.get().len(),
            Form::Shared(parts) => parts.size,
        }
    }

    /// Its text, in the pieces in which it is kept.
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        let shared = self.shared_parts();
        shared.into_iter().flatten().map(|part| &**part).chain(shared.is_none().then(|| self.text()))
    }

    pub(crate) fn shared_parts(&self) -> Option<&[SharedText]> {
        if let Form::Shared(shared) = &self.0 { Some(&shared.parts) } else { None }
    }

    /// Whether it is `null`.
    pub fn is_null(&self) -> bool {
        self.size() == 4 && self.text() == "null"
    }

    /// Deserializes the value, borrowing from it where `T` can. For a list or a tree from outside, use
    /// [`decode`](Self::decode).
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        match &self.0 {
            Form::Own(text) => serde_json::from_str(text.get()),
            Form::Shared(parts) => parts.joined().lend(|| serde_json::from_str(parts.joined())),
        }
    }

    /// The value as `T`. It is `None` if it has another type, or more than [`MAX_VALUES`], which would take many
    /// times its size.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        if self.size() * PARSED_VALUE_BYTES < aside::LONG_BYTES {
            return self.parse().ok();
        }
        let values = aside::run(self.size(), || count_values(self.text()));
        (values <= MAX_VALUES).then(|| aside::run(values * PARSED_VALUE_BYTES, || self.parse().ok()))?
    }

    /// The top-level fields; none unless this is an object.
    pub fn fields(&self) -> Object {
        match &self.0 {
            Form::Own(_) => self.parse().unwrap_or_default(),
            Form::Shared(parts) => Object::within(parts.joined()),
        }
    }
}

impl Default for Json {
    fn default() -> Self {
        Json(Form::Own(Arc::default()))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parts = match &self.0 {
            Form::Own(text) => return text.serialize(serializer),
            Form::Shared(parts) => parts,
        };
        if LEFT_OUT.with_borrow_mut(|left_out| left_out.as_mut().map(|list| list.push(parts.clone()))).is_some() {
            return serializer.serialize_str(PLACEHOLDER.trim_matches('"'));
        }
        aside::run(parts.size, || self.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer))
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match SharedText::is_lent() {
            true => <&RawValue>::deserialize(deserializer).map(Json::from),
            false => Box::deserialize(deserializer).map(Json::own),
        }
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        match (raw.get().len() >= PART_BYTES).then(|| SharedText::lent_part(raw.get())).flatten() {
            Some(part) => Json::from_parts(vec![part]),
            None => Json::own(raw.to_owned()),
        }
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
        self.size() == other.size() && self.text() == other.text()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        aside::run(self.size(), || self.parts().try_for_each(|part| f.write_str(part)))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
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

    #[test]
    fn a_long_value_is_shared_on_its_way_into_other_values_and_out_of_them() {
        let long = Json::of(&"é".repeat(LONG_BYTES));
        let nested = Json::of(&(1, Object::default().with("a", &long).with("b", [&long, &long])));
        assert_eq!(nested.parts().filter(|part| part.as_ptr() == long.text().as_ptr()).count(), 3);
        assert!(nested.text() == format!(r#"[1,{{"a":{long},"b":[{long},{long}]}}]"#));
        assert!(serde_json::to_string(&nested).unwrap() == nested.text());

        let (_, inner): (u8, Json) = nested.parse().unwrap();
        let again = inner.fields().raw("a").unwrap().text().as_ptr();
        assert!(nested.text().as_bytes().as_ptr_range().contains(&again));
    }
}
