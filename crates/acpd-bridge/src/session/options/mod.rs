//! A session's mode, model and other options. Agents offer them in three overlapping ways, and echo changes
//! inconsistently; this keeps one account of them.

mod offers;
mod toggles;

pub use offers::Offer;
pub use toggles::with_boolean_options;
pub(crate) use toggles::{answer_for_clients, with_select_options};

use crate::authority::check_name;
use crate::{Error, Result};
use acpd_wire::{Json, Object, method};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MODE: &str = "mode";
const MODEL: &str = "model";
/// Options whose values are put back when the agent restarts. Real agents have fewer than ten.
const MAX_CHOSEN: usize = 64;

/// A change of one option.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Choice {
    /// A mode, by its id.
    Mode(String),
    /// A model, by its id.
    Model(String),
    /// One of `configOptions`.
    Config {
        /// The option's id.
        id: String,
        /// The id of one of its values, or a boolean.
        value: Value,
    },
}

impl Choice {
    pub(super) fn check(&self) -> Result<()> {
        match self {
            Choice::Mode(id) | Choice::Model(id) => check_name("mode or model id", id),
            Choice::Config { id, value: Value::String(_) | Value::Bool(_) } => {
                check_name("config id", id).and_then(|()| check_name("config value", &text_of(self)))
            }
            Choice::Config { .. } => Err(Error::Invalid("`value` must be a string or a boolean".into())),
        }
    }

    /// The ACP request that makes it, without `sessionId`.
    pub(super) fn request(&self, options: &Options) -> (&'static str, Object) {
        let params = Object::default();
        match self {
            Choice::Mode(mode) => (method::SET_MODE, params.with("modeId", mode)),
            Choice::Model(model) => (method::SET_MODEL, params.with("modelId", model)),
            Choice::Config { id, value } => {
                let value = if options.is_toggle(id) { toggles::as_boolean(value) } else { value.clone() };
                let params = if value.is_boolean() { params.with("type", "boolean") } else { params };
                (method::SET_CONFIG_OPTION, params.with("configId", id).with("value", value))
            }
        }
    }
}

/// A session's mode, model and other options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Options {
    /// The id of the current mode.
    pub mode: Option<String>,
    /// The id of the current model.
    pub model: Option<String>,
    /// As in the result of `session/new`, kept current.
    pub modes: Option<Value>,
    /// Likewise.
    pub models: Option<Value>,
    /// Likewise. A boolean option is a choice between `on` and `off` here.
    pub config_options: Option<Vec<Value>>,
    /// The latest choice for each option that has been changed, oldest first: what a restored session needs again.
    pub(super) chosen: Vec<Choice>,
}

impl Options {
    /// Reads the result of new, load, resume or fork.
    pub(crate) fn from_result(result: &Object) -> Self {
        let result =
            with_select_options(Json::of(result).text()).map_or_else(|| result.clone(), |result| result.fields());
        let (modes, models): (Option<Value>, Option<Value>) = (offered(&result, "modes"), offered(&result, "models"));
        let current = |state: &Option<Value>, key: &str| Some(state.as_ref()?[key].as_str()?.to_owned());
        let (mode, model) = (current(&modes, "currentModeId"), current(&models, "currentModelId"));
        let (modes, models) = (modes.filter(Value::is_object), models.filter(Value::is_object));
        let mut options =
            Options { modes, models, config_options: offered(&result, "configOptions"), ..Options::default() };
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

    fn is_toggle(&self, id: &str) -> bool {
        self.config().iter().any(|option| option["id"] == id && toggles::is_toggle(option))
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

    /// Whether a choice only picks the model or tunes it, by the agent's own word.
    pub(super) fn is_about_the_model(&self, choice: &Choice) -> bool {
        let tunes =
            |option: &Value| matches!(option["category"].as_str(), Some("model_config" | "speed" | "thought_level"));
        let target = self.target(choice);
        target == MODEL || self.config().iter().find(|option| option["id"] == target).is_some_and(tunes)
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

    /// What the option that `choice` names is set to.
    pub(super) fn in_place_of(&self, choice: &Choice) -> Option<Choice> {
        match self.target(choice) {
            MODE => self.mode.clone().map(Choice::Mode),
            MODEL => self.model.clone().map(Choice::Model),
            id => {
                let value = self.config().iter().find(|option| option["id"] == id)?.get("currentValue")?.clone();
                Some(Choice::Config { id: id.into(), value })
            }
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
    pub(super) fn apply(&mut self, mut choice: Choice) {
        if let Choice::Config { id, value } = &mut choice
            && self.is_toggle(id)
        {
            *value = toggles::as_word(value);
        }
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
        let same_option =
            self.config_of(&target).filter(|_| matches!(&*target, MODE | MODEL)).map(|option| option["id"].clone());
        self.chosen.retain(|earlier| match earlier {
            Choice::Mode(_) => target != MODE,
            Choice::Model(_) => target != MODEL,
            Choice::Config { id, .. } => *id != target && same_option.as_ref().is_none_or(|option| *option != **id),
        });
        if self.chosen.len() < MAX_CHOSEN || matches!(&*target, MODE | MODEL) {
            self.chosen.push(choice);
        }
    }

    /// Notes that the agent has made `choice`, and answered with `result`.
    pub(super) fn accept(&mut self, choice: Choice, result: &Json) {
        self.apply(choice);
        if let Some(list) = offered(&result.fields(), "configOptions") {
            self.replace_config(list);
        }
    }

    /// Takes a whole list from the agent; each value that differs counts as chosen.
    pub(super) fn replace_config(&mut self, list: Vec<Value>) {
        let choice = |option: &Value| {
            Some(Choice::Config { id: option["id"].as_str()?.into(), value: option.get("currentValue")?.clone() })
        };
        let is_main =
            |option: &&Value| [MODE, MODEL].iter().any(|name| option["category"] == *name || option["id"] == *name);
        let (first, rest) = list.split_at(list.len().min(MAX_CHOSEN));
        let followed = first.iter().chain(rest.iter().filter(is_main).take(MAX_CHOSEN));
        let changed: Vec<_> = followed.filter_map(choice).filter(|choice| !self.holds(choice)).collect();
        // Some options exist only with some models, and one that is gone could not be put back.
        self.chosen.retain(|earlier| match earlier {
            Choice::Config { id, .. } => list.iter().any(|option| option["id"] == **id),
            _ => true,
        });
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

/// A list of what the agent offers. It is parsed and kept in the state, so one of an absurd size is passed over.
pub(super) fn offered<T: serde::de::DeserializeOwned>(fields: &Object, key: &str) -> Option<T> {
    const MAX_BYTES: usize = 2 * 1024 * 1024;
    fields.raw(key).filter(|list| list.size() <= MAX_BYTES)?.decode()
}
