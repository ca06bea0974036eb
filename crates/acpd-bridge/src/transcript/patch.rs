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
        for (key, value) in
            patch.iter().filter(|(key, value)| *key != "sessionUpdate" && !(keeps_on_null && value.is_null()))
        {
            let old = self.fields.raw(key);
            let value = if key == "_meta" { merged(old, value, MERGED_DEPTH) } else { value.clone() };
            grown += value.text().len().saturating_sub(old.map_or(0, |old| old.text().len()));
            self.fields.insert(key, value);
        }
        grown
    }

    pub fn finish(mut self) -> String {
        if let Some(Output { key, fields, text }) = self.output {
            self.fields.set_path(&["_meta", key], fields.with("data", text));
        }
        self.fields.to_string()
    }
}

fn take_output(update: &mut Object) -> Option<Output> {
    let mut meta = update.child("_meta");
    let (key, mut fields) = OUTPUT_KEYS.into_iter().find_map(|key| Some((key, meta.remove(key)?.fields())))?;
    let text = fields.remove("data")?.parse().ok()?;
    update.set("_meta", meta);
    Some(Output { key, fields, text })
}

fn merged(old: Option<&Json>, new: &Json, depth: usize) -> Json {
    let is_object = |value: &Json| value.text().starts_with('{');
    let Some(old) = old.filter(|old| depth > 0 && is_object(old) && is_object(new)) else { return new.clone() };
    let mut fields = old.fields();
    for (key, value) in new.fields().iter() {
        fields.insert(key, merged(fields.raw(key), value, depth - 1));
    }
    fields.into()
}
