//! A tool call, or anything else that later updates change, with those updates applied.

use acpd_wire::plain::OUTPUT_KEYS;
use acpd_wire::{Json, Object, members};

/// Below this depth of `_meta` an object is replaced whole, which bounds the passes over it.
const MERGED_DEPTH: usize = 6;

/// A short object with few fields is merged as text, which is several times as fast.
const FLAT_BYTES: usize = 16 * 1024;
const FLAT_FIELDS: usize = 32;
const META: &str = r#""_meta""#;

/// An update's fields.
pub(super) enum Patch<'a> {
    /// Each key, in its quotes, with its value. It carries no output.
    Flat(Vec<(&'a str, &'a str)>),
    Any(Object),
}

impl<'a> Patch<'a> {
    pub fn parse(update: &'a str) -> Self {
        flat_fields(update).map_or_else(|| Patch::Any(Object::parse(update)), Patch::Flat)
    }

    pub fn string(&self, key: &str) -> Option<String> {
        match self {
            Patch::Flat(fields) => serde_json::from_str(value_of(fields, key)?).ok(),
            Patch::Any(fields) => fields.string(key),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        match self {
            Patch::Flat(fields) => value_of(fields, key).is_some_and(|value| value != "null"),
            Patch::Any(fields) => fields.raw(key).is_some(),
        }
    }

    fn into_object(self) -> Object {
        match self {
            Patch::Flat(fields) => Object::parse(&joined(&fields)),
            Patch::Any(fields) => fields,
        }
    }
}

fn flat_fields(json: &str) -> Option<Vec<(&str, &str)>> {
    let inside = json.strip_prefix('{')?.strip_suffix('}').filter(|_| json.len() <= FLAT_BYTES)?;
    let mut fields: Vec<(&str, &str)> = Vec::with_capacity(8);
    for (key, value) in members(inside) {
        let may_be_output = key == META && (value.contains("\\u") || OUTPUT_KEYS.iter().any(|key| value.contains(key)));
        let is_repeated = fields.iter().any(|(earlier, _)| *earlier == key);
        if may_be_output || is_repeated || key.contains('\\') || fields.len() == FLAT_FIELDS {
            return None;
        }
        fields.push((key, value));
    }
    Some(fields)
}

fn value_of<'a>(fields: &[(&str, &'a str)], key: &str) -> Option<&'a str> {
    fields.iter().find(|(quoted, _)| quoted.get(1..quoted.len() - 1) == Some(key)).map(|(_, value)| *value)
}

fn joined(fields: &[(&str, &str)]) -> String {
    let mut text =
        String::with_capacity(fields.iter().map(|(key, value)| key.len() + value.len() + 2).sum::<usize>() + 2);
    text.push('{');
    for (place, (key, value)) in fields.iter().enumerate() {
        text.extend([if place > 0 { "," } else { "" }, key, ":", value]);
    }
    text.push('}');
    text
}

pub(super) enum Patched {
    Flat(String),
    Any(Box<Fields>),
}

impl Patched {
    pub fn new(patch: Patch) -> Self {
        match patch {
            Patch::Flat(fields) => Patched::Flat(joined(&fields)),
            Patch::Any(fields) => Patched::Any(Box::new(Fields::new(fields))),
        }
    }

    /// Gives the number of bytes by which it grew.
    pub fn apply(&mut self, patch: Patch, keeps_on_null: bool) -> usize {
        let text = match self {
            Patched::Flat(text) => text,
            Patched::Any(fields) => return fields.apply(patch.into_object(), keeps_on_null),
        };
        let (Patch::Flat(changes), Some(mut fields)) = (&patch, flat_fields(text)) else {
            *self = Patched::new(Patch::Any(Object::parse(text)));
            return self.apply(patch, keeps_on_null);
        };
        let meta_in = |fields: &[(&str, &str)]| serde_json::from_str::<Json>(value_of(fields, "_meta")?).ok();
        let meta = meta_in(changes).map(|new| merged(meta_in(&fields).as_ref(), &new, MERGED_DEPTH));
        for &(key, value) in changes {
            let value = meta.as_ref().filter(|_| key == META).map_or(value, Json::text);
            match fields.iter().position(|(old, _)| *old == key) {
                _ if key == r#""sessionUpdate""# || keeps_on_null && value == "null" => {}
                Some(place) => fields[place].1 = value,
                None => fields.push((key, value)),
            }
        }
        let (before, after) = (text.len(), joined(&fields));
        *text = after;
        text.len().saturating_sub(before)
    }

    pub fn finish(self) -> String {
        match self {
            Patched::Flat(text) => text,
            Patched::Any(fields) => fields.finish(),
        }
    }
}

pub(super) struct Fields {
    fields: Object,
    /// The command's output, kept apart so that adding a piece does not copy the rest.
    output: Option<Output>,
}

struct Output {
    key: &'static str,
    /// What came with the first piece.
    fields: Object,
    text: String,
}

impl Fields {
    fn new(mut fields: Object) -> Self {
        Fields { output: take_output(&mut fields), fields }
    }

    fn apply(&mut self, mut patch: Object, keeps_on_null: bool) -> usize {
        let piece = take_output(&mut patch);
        let mut grown = piece.as_ref().map_or(0, |piece| piece.text.len());
        match (&mut self.output, piece) {
            (Some(output), Some(piece)) => output.text.push_str(&piece.text),
            (output @ None, piece) => *output = piece,
            (Some(_), None) => {}
        }
        let before = self.fields.size();
        patch.remove("sessionUpdate");
        self.fields.merge(&patch, |key, old, new| match key {
            _ if keeps_on_null && new.is_null() => None,
            "_meta" => Some(merged(old, new, MERGED_DEPTH)),
            _ => Some(new.clone()),
        });
        grown += self.fields.size().saturating_sub(before);
        grown
    }

    fn finish(mut self) -> String {
        if let Some(Output { key, fields, text }) = self.output {
            self.fields.set_path(&["_meta", key], fields.with("data", text));
        }
        let whole = Json::from(self.fields);
        let mut text = String::with_capacity(whole.size());
        text.extend(whole.parts());
        text
    }
}

fn take_output(update: &mut Object) -> Option<Output> {
    let mut meta = update.child("_meta");
    let (key, mut fields) = OUTPUT_KEYS.into_iter().find_map(|key| Some((key, meta.remove(key)?.fields())))?;
    let text = fields.string("data")?;
    fields.remove("data");
    update.set("_meta", meta);
    Some(Output { key, fields, text })
}

fn merged(old: Option<&Json>, new: &Json, depth: usize) -> Json {
    let is_object = |value: &Json| value.parts().next().is_some_and(|first| first.starts_with('{'));
    let Some(old) = old.filter(|old| depth > 0 && is_object(old) && is_object(new)) else { return new.clone() };
    let mut fields = old.fields();
    fields.merge(&new.fields(), |_, old, new| Some(merged(old, new, depth - 1)));
    fields.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::select;

    fn update() -> impl Strategy<Value = String> {
        let key = select(vec!["sessionUpdate", "status", "content", "_meta", r"st\u0061tus"]);
        let value = select(vec![
            "null",
            r#""a,\"}""#,
            "[1, 2]",
            r#"{"a": {"b":1}}"#,
            r#"{"a":{"c":null}}"#,
            r#"{"terminal_output":{"data":"x"}}"#,
        ]);
        let field = (key, value).prop_map(|(key, value)| format!(r#""{key}" : {value}"#));
        prop::collection::vec(field, 0..4).prop_map(|fields| format!("{{{}}}", fields.join(", ")))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn merging_as_text_gives_the_same_bytes(first in update(), later in prop::collection::vec(update(), 0..4), keeps_on_null: bool) {
            let (mut fast, mut general) = (Patched::new(Patch::parse(&first)), Fields::new(Object::parse(&first)));
            for update in &later {
                fast.apply(Patch::parse(update), keeps_on_null);
                general.apply(Object::parse(update), keeps_on_null);
            }
            prop_assert_eq!(fast.finish(), general.finish());
        }
    }
}
