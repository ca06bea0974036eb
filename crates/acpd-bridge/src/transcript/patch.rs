//! A tool call, or anything else that later updates change, with those updates applied.

use acpd_wire::plain::OUTPUT_KEYS;
use acpd_wire::{Json, Object};

/// Below this depth of `_meta` an object is replaced whole, which bounds the passes over it.
const MERGED_DEPTH: usize = 6;

pub(super) struct Patched {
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

impl Patched {
    pub fn new(mut fields: Object) -> Self {
        Patched { output: take_output(&mut fields), fields }
    }

    /// Gives the number of bytes by which it grew.
    pub fn apply(&mut self, mut patch: Object, keeps_on_null: bool) -> usize {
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

    pub fn finish(mut self) -> String {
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
