//! A session's mode and model. An agent offers each as an option of its configuration, or in a list of its own.

use crate::text::{items, safe_line, str_of};
use acpd_wire::extension::SessionDetails;
use acpd_wire::{Json, RpcError, SessionId, method};
use serde_json::{Value, json};

pub struct Setting {
    /// `mode` or `model`.
    pub what: &'static str,
    current: String,
    /// The id and the name of each.
    pub values: Vec<(String, String)>,
    /// The option that holds it, if one does.
    option: Option<Value>,
}

impl Setting {
    pub fn all_of(details: &SessionDetails) -> Vec<Setting> {
        let mut settings = Setting::every_way(details);
        settings.dedup_by_key(|setting| setting.what);
        settings
    }

    /// An agent may offer one in both ways, with different ids. The option comes first.
    fn every_way(details: &SessionDetails) -> Vec<Setting> {
        let value = |json: &Option<Json>| json.as_ref().and_then(|json| json.parse::<Value>().ok()).unwrap_or_default();
        let options = value(&details.config_options);
        let lists = [
            ("mode", value(&details.modes), ["currentModeId", "availableModes", "id"]),
            ("model", value(&details.models), ["currentModelId", "availableModels", "modelId"]),
        ];
        let settings = lists.into_iter().flat_map(|(what, list, [current, available, id])| {
            let named = |entry: &Value, id: &str| (str_of(&entry[id]).to_owned(), str_of(&entry["name"]).to_owned());
            let option = items(&options).iter().find(|option| option["category"] == what).map(|option| {
                let ungrouped = items(&option["options"])
                    .iter()
                    .flat_map(|entry| entry.get("options").map_or(std::slice::from_ref(entry), items));
                let values = ungrouped.map(|entry| named(entry, "value")).collect();
                Setting {
                    what,
                    current: str_of(&option["currentValue"]).into(),
                    values,
                    option: Some(option["id"].clone()),
                }
            });
            let values = items(&list[available]).iter().map(|entry| named(entry, id)).collect();
            option.into_iter().chain([Setting { what, current: str_of(&list[current]).into(), values, option: None }])
        });
        settings.filter(|setting| !setting.values.is_empty()).collect()
    }

    /// A line for each value, with a star at the present one.
    pub fn listing(&self) -> String {
        let lines = self.values.iter().map(|(id, name)| {
            let (mark, name) = (if *id == self.current { '*' } else { ' ' }, if name == id { "" } else { name });
            safe_line(format!("{mark} {id}  {name}").trim_end())
        });
        Vec::from_iter(lines).join("\n")
    }
}

/// A change of the mode or the model, for `acpd prompt` and for the chat.
pub struct Switch {
    pub what: &'static str,
    pub value: String,
    option: Option<Value>,
    /// The ids that the agent lists, if the value is none of them.
    others: Vec<String>,
}

impl Switch {
    /// `wish` is an id or a name. The agent judges one that it does not list.
    pub fn to(what: &'static str, wish: &str, details: &SessionDetails) -> Switch {
        let ways = Vec::from_iter(Setting::every_way(details).into_iter().filter(|way| way.what == what));
        let values = || ways.iter().flat_map(|way| way.values.iter().map(move |(id, name)| (way, id, name)));
        let by_id = values().find(|(_, id, _)| *id == wish);
        match by_id.or_else(|| values().find(|(.., name)| name.eq_ignore_ascii_case(wish))) {
            Some((way, id, _)) => Switch { what, value: id.clone(), option: way.option.clone(), others: Vec::new() },
            None => {
                let others = ways.iter().take(1).flat_map(|way| &way.values).map(|(id, _)| safe_line(id)).collect();
                Switch { what, value: wish.into(), option: None, others }
            }
        }
    }

    pub fn request(&self, session: &SessionId) -> (&'static str, Value) {
        let value = &self.value;
        match (&self.option, self.what) {
            (Some(id), _) => (method::SET_CONFIG_OPTION, json!({"sessionId": session, "configId": id, "value": value})),
            (None, "mode") => (method::SET_MODE, json!({"sessionId": session, "modeId": value})),
            (None, _) => (method::SET_MODEL, json!({"sessionId": session, "modelId": value})),
        }
    }

    /// What to say if the agent takes a value that it does not list.
    pub fn caveat(&self) -> Option<String> {
        let (what, value, others) = (self.what, &self.value, self.others.join(", "));
        (!others.is_empty())
            .then(|| format!("The agent took the {what} {value:?}, but does not list it. It lists {others}."))
    }

    pub fn refusal(&self, error: &RpcError) -> String {
        let (what, cause) = (self.what, error.cause());
        if error.code == RpcError::METHOD_NOT_FOUND {
            return format!("this agent has no {what}s");
        }
        let refusal = format!("cannot switch to the {what} {:?}: {cause}", self.value);
        // The cause may name the choices already.
        match self.others.iter().all(|id| cause.contains(id)) {
            true => refusal,
            false => format!("{refusal}; the agent lists {}", self.others.join(", ")),
        }
    }
}
