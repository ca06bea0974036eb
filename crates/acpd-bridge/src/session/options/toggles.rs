//! Boolean options. Not every client can read one, so each is kept as a marked choice between `on` and `off`, and
//! turned back for the agent and for the clients that can.

use acpd_wire::{Json, Object};
use serde_json::{Value, json};

const LIST: &str = "configOptions";

pub(super) fn is_toggle(option: &Value) -> bool {
    option["_meta"]["acpd"]["boolean"] == true
}

pub(super) fn as_word(value: &Value) -> Value {
    value.as_bool().map_or_else(|| value.clone(), |on| json!(if on { "on" } else { "off" }))
}

pub(super) fn as_boolean(value: &Value) -> Value {
    match value.as_str() {
        Some(word @ ("on" | "off")) => json!(word == "on"),
        _ => value.clone(),
    }
}

/// A result or an update from the agent, with its boolean options as choices; `None` if it has none.
pub(crate) fn with_select_options(json: &str) -> Option<Json> {
    rewrite(json, |option| {
        let current = option.get("currentValue").filter(|_| option.string("type").as_deref() == Some("boolean"))?;
        let mut option = option.with("type", "select").with("currentValue", as_word(&current));
        option.set("options", json!([{"value": "on", "name": "On"}, {"value": "off", "name": "Off"}]));
        option.set_path(&["_meta", "acpd", "boolean"], true);
        Some(option)
    })
}

/// The result of a request to the agent, as every client can read it.
pub(crate) fn answer_for_clients(result: Json) -> Json {
    with_select_options(result.text()).unwrap_or(result)
}

/// For a client that takes boolean options: a result or an update, with those of its `configOptions` that the agent
/// offered as booleans in that form again. `None` if it has none.
pub fn with_boolean_options(json: &str) -> Option<Json> {
    rewrite(json, |mut option| {
        let mut meta = option.child("_meta");
        meta.remove("acpd")?.fields().get::<bool>("boolean")?;
        let current = as_boolean(&option.get("currentValue")?);
        option.remove("options");
        option.remove("_meta");
        let option = option.with("type", "boolean").with("currentValue", current);
        Some(if meta.is_empty() { option } else { option.with("_meta", meta) })
    })
}

fn rewrite(json: &str, change: impl Fn(Object) -> Option<Object>) -> Option<Json> {
    let fields = json.contains("boolean").then(|| Object::parse(json))?;
    let before: Vec<Json> = fields.get(LIST)?;
    let after: Vec<_> =
        before.iter().map(|option| change(option.fields()).map_or_else(|| option.clone(), Json::from)).collect();
    (after != before).then(|| fields.with(LIST, after).into())
}
