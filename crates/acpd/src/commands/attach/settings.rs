//! A session's mode and model. An agent offers each as an option of its configuration, or in a list of its own.

use crate::text::{items, safe_line, str_of};
use acpd_wire::extension::SessionDetails;
use acpd_wire::{Json, SessionId, method};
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
        let value = |json: &Option<Json>| json.as_ref().and_then(|json| json.parse::<Value>().ok()).unwrap_or_default();
        let options = value(&details.config_options);
        let lists = [
            ("mode", value(&details.modes), ["currentModeId", "availableModes", "id"]),
            ("model", value(&details.models), ["currentModelId", "availableModels", "modelId"]),
        ];
        let settings = lists.into_iter().map(|(what, list, [current, available, id])| {
            let named = |entry: &Value, id: &str| (str_of(&entry[id]).to_owned(), str_of(&entry["name"]).to_owned());
            match items(&options).iter().find(|option| option["category"] == what) {
                Some(option) => {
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
                }
                None => {
                    let values = items(&list[available]).iter().map(|entry| named(entry, id)).collect();
                    Setting { what, current: str_of(&list[current]).into(), values, option: None }
                }
            }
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

    /// The method and the params that choose a value by its id or its name. The agent judges one that it does not list.
    pub fn request(&self, session: &SessionId, wish: &str) -> (&'static str, Value) {
        let by_id = self.values.iter().find(|(id, _)| id == wish);
        let listed = by_id.or_else(|| self.values.iter().find(|(_, name)| name.eq_ignore_ascii_case(wish)));
        let value = listed.map_or(wish, |(id, _)| id);
        match (&self.option, self.what) {
            (Some(id), _) => (method::SET_CONFIG_OPTION, json!({"sessionId": session, "configId": id, "value": value})),
            (None, "mode") => (method::SET_MODE, json!({"sessionId": session, "modeId": value})),
            (None, _) => (method::SET_MODEL, json!({"sessionId": session, "modelId": value})),
        }
    }
}
