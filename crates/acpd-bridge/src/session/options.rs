//! A session's mode, model and other options. Agents offer them in three overlapping ways, and echo changes
//! inconsistently; this keeps one account of them.

use acpd_wire::{Json, Object, method};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MODE: &str = "mode";
const MODEL: &str = "model";

/// A change of one option.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Choice {
    Mode(String),
    Model(String),
    Config { id: String, value: Value },
}

impl Choice {
    /// The ACP request that makes it, without `sessionId`.
    pub(super) fn request(&self) -> (&'static str, Object) {
        let params = Object::default();
        match self {
            Choice::Mode(mode) => (method::SET_MODE, params.with("modeId", mode)),
            Choice::Model(model) => (method::SET_MODEL, params.with("modelId", model)),
            Choice::Config { id, value } => {
                let params = if value.is_boolean() { params.with("type", "boolean") } else { params };
                (method::SET_CONFIG_OPTION, params.with("configId", id).with("value", value))
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Options {
    pub mode: Option<String>,
    pub model: Option<String>,
    /// These three are as in the result of `session/new`, kept current.
    pub modes: Option<Value>,
    pub models: Option<Value>,
    pub config_options: Option<Vec<Value>>,
    /// The latest choice for each option that has been changed, oldest first: what a restored session needs again.
    pub(super) chosen: Vec<Choice>,
}

impl Options {
    /// Reads the result of new, load, resume or fork.
    pub(super) fn from_result(result: &Object) -> Self {
        let (modes, models): (Option<Value>, Option<Value>) = (result.get("modes"), result.get("models"));
        let current = |state: &Option<Value>, key: &str| Some(state.as_ref()?[key].as_str()?.to_owned());
        let (mode, model) = (current(&modes, "currentModeId"), current(&models, "currentModelId"));
        let (modes, models) = (modes.filter(Value::is_object), models.filter(Value::is_object));
        let mut options = Options { modes, models, config_options: result.get("configOptions"), ..Options::default() };
        options.mode = mode.or_else(|| options.category_value(MODE));
        options.model = model.or_else(|| options.category_value(MODEL));
        options
    }

    /// Sets `modes`, `models` and `configOptions` in a set-up result.
    pub fn write_to(&self, result: &mut Object) {
        let fields = [
            ("modes", Json::of(&self.modes)),
            ("models", Json::of(&self.models)),
            ("configOptions", Json::of(&self.config_options)),
        ];
        for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            result.insert(key, value);
        }
    }

    fn config(&self) -> &[Value] {
        self.config_options.as_deref().unwrap_or_default()
    }

    fn config_of(&self, category: &str) -> Option<&Value> {
        let by = |key: &'static str| self.config().iter().find(move |option| option[key] == category);
        by("category").or_else(|| by("id"))
    }

    fn category_value(&self, category: &str) -> Option<String> {
        Some(self.config_of(category)?["currentValue"].as_str()?.to_owned())
    }

    /// `mode`, `model`, or the id of another option.
    fn target<'a>(&self, choice: &'a Choice) -> &'a str {
        match choice {
            Choice::Mode(_) => MODE,
            Choice::Model(_) => MODEL,
            Choice::Config { id, .. } => {
                let is = |category: &&str| self.config_of(category).is_some_and(|option| option["id"] == **id);
                [MODE, MODEL].into_iter().find(is).unwrap_or(id)
            }
        }
    }

    /// The mode that a choice selects, however it is spelt.
    pub(super) fn mode_in(&self, choice: &Choice) -> Option<String> {
        (self.target(choice) == MODE).then(|| text_of(choice))
    }

    pub(super) fn model_in(&self, choice: &Choice) -> Option<String> {
        (self.target(choice) == MODEL).then(|| text_of(choice))
    }

    /// The same choice through the other method, for an agent that lacks the first.
    pub(super) fn other_way(&self, choice: &Choice) -> Option<Choice> {
        match (choice, self.target(choice)) {
            (Choice::Config { .. }, MODE) => Some(Choice::Mode(text_of(choice))),
            (Choice::Config { .. }, MODEL) => Some(Choice::Model(text_of(choice))),
            (Choice::Config { .. }, _) => None,
            (_, category) => Some(Choice::Config {
                id: self.config_of(category)?["id"].as_str()?.into(),
                value: json!(text_of(choice)),
            }),
        }
    }

    pub(super) fn holds(&self, choice: &Choice) -> bool {
        match choice {
            Choice::Mode(mode) => self.mode.as_ref() == Some(mode),
            Choice::Model(model) => self.model.as_ref() == Some(model),
            Choice::Config { id, value } => {
                self.config().iter().any(|option| option["id"] == **id && option["currentValue"] == *value)
            }
        }
    }

    /// Notes that `choice` has been made.
    pub(super) fn apply(&mut self, choice: Choice) {
        let (target, text) = (self.target(&choice).to_owned(), text_of(&choice));
        let state = match target.as_str() {
            MODE => Some((&mut self.mode, &mut self.modes, "currentModeId")),
            MODEL => Some((&mut self.model, &mut self.models, "currentModelId")),
            _ => None,
        };
        if let Some((current, state, key)) = state {
            *current = Some(text.clone());
            if let Some(state) = state.as_mut().and_then(Value::as_object_mut) {
                state.insert(key.into(), json!(text));
            }
        }
        let (id, value) = match &choice {
            Choice::Config { id, value } => (json!(id), value.clone()),
            _ => (
                self.config_of(&target)
                    .filter(|option| offers(option, &text))
                    .map_or(Value::Null, |option| option["id"].clone()),
                json!(text),
            ),
        };
        let config = self.config_options.iter_mut().flatten().filter(|option| !id.is_null() && option["id"] == id);
        for option in config.filter_map(Value::as_object_mut) {
            option.insert("currentValue".into(), value.clone());
        }
        let mut chosen = std::mem::take(&mut self.chosen);
        chosen.retain(|earlier| self.target(earlier) != target);
        chosen.push(choice);
        self.chosen = chosen;
    }

    /// Notes that the agent has made `choice`, and answered with `result`.
    pub(super) fn accept(&mut self, choice: Choice, result: &Json) {
        self.apply(choice);
        if let Some(list) = result.fields().get("configOptions") {
            self.replace_config(list);
        }
    }

    /// Takes a whole list from the agent; each value that differs counts as chosen.
    pub(super) fn replace_config(&mut self, list: Vec<Value>) {
        let choice = |option: &Value| {
            Some(Choice::Config { id: option["id"].as_str()?.into(), value: option.get("currentValue")?.clone() })
        };
        let changed: Vec<_> = list.iter().filter_map(choice).filter(|choice| !self.holds(choice)).collect();
        self.config_options = Some(list);
        changed.into_iter().for_each(|choice| self.apply(choice));
    }
}

fn text_of(choice: &Choice) -> String {
    match choice {
        Choice::Mode(text) | Choice::Model(text) | Choice::Config { value: Value::String(text), .. } => text.clone(),
        Choice::Config { value, .. } => value.to_string(),
    }
}

/// Whether a select option lists `value`, directly or in a group.
fn offers(option: &Value, value: &str) -> bool {
    option["options"].as_array().into_iter().flatten().any(|entry| entry["value"] == value || offers(entry, value))
}
