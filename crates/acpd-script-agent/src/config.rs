//! What the agent offers, and how it departs from good behaviour.

use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::HashMap;

/// Read once, when the agent starts. Keys are in camel case, and all are optional.
///
/// ```json
/// {
///   "can": ["load", "list"],
///   "modes": ["default", "plan"],
///   "results": {"qwen/status/workspace/mcp": {"servers": []}},
///   "on": {"session/new": "echo early ;; usual ;; echo late", "session/load": ["fail -32603 not yet"]}
/// }
/// ```
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// The optional session methods that it advertises and accepts, out of `load`, `resume`, `close` (the default
    /// three), `list`, `fork` and `delete`.
    pub can: Vec<String>,
    /// A merge patch for the result of `initialize`.
    pub initialize: Value,
    /// Mode ids. A new or restored session is in the first.
    pub modes: Vec<String>,
    /// Model ids, likewise.
    pub models: Vec<String>,
    /// ACP config options, likewise. Those with the id `mode` or `model` are the session's mode and model.
    pub config_options: Vec<Value>,
    /// The id of each new session, with `$N` counting from 1 in each process. By default a fresh UUID.
    pub session_id: Option<String>,
    /// The methods that replay history; by default `session/load`.
    pub replay_on: Vec<String>,
    /// A session cannot be restored before its first prompt.
    pub forget_unprompted: bool,
    /// It takes `_session/steering`, and echoes `steered TEXT` for each message that comes during a turn.
    pub steering: bool,
    /// A script that runs before anything is read.
    pub start: String,
    /// Fixed results, by method.
    pub results: Map<String, Value>,
    /// Scripts by method, run on arrival. The usual handling follows unless the script has replied. A list gives one
    /// script for each call, counted over all the processes of a [`Store`](crate::Store), and none after its end.
    pub on: HashMap<String, Value>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            can: ["load", "resume", "close"].map(String::from).into(),
            initialize: Value::Object(Map::new()),
            modes: Vec::new(),
            models: Vec::new(),
            config_options: Vec::new(),
            session_id: None,
            replay_on: vec!["session/load".into()],
            forget_unprompted: false,
            steering: false,
            start: String::new(),
            results: Map::new(),
            on: HashMap::new(),
        }
    }
}

/// Applies a JSON merge patch (RFC 7386).
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.shift_remove(key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch.clone(),
    }
}
