//! The modes and models that a session offers, whichever way its agent lists them.

use super::Options;
use crate::{Error, Result};
use serde_json::Value;

/// One mode or model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// What a [`Choice`](crate::Choice) names it by.
    pub id: String,
    /// For people.
    pub name: String,
    /// For people.
    pub description: Option<String>,
}

impl Options {
    /// In the agent's order.
    pub fn modes_offered(&self) -> Vec<Offer> {
        self.offered(self.modes.as_ref().map(|modes| &modes["availableModes"]), "id", "mode")
    }

    /// In the agent's order.
    pub fn models_offered(&self) -> Vec<Offer> {
        self.offered(self.models.as_ref().map(|models| &models["availableModels"]), "modelId", "model")
    }

    pub(crate) fn check_mode(&self, mode: &str) -> Result<()> {
        let offered: Vec<_> = self.modes_offered().into_iter().map(|mode| mode.id).collect();
        match offered.iter().any(|other| other == mode) {
            true => Ok(()),
            false if offered.is_empty() => Err(Error::Unsupported("A choice of mode".into())),
            false => Err(Error::ModeNotOffered { mode: mode.into(), offered }),
        }
    }

    fn offered(&self, list: Option<&Value>, id_key: &str, category: &str) -> Vec<Offer> {
        let mut config = self.config_options.iter().flatten();
        match (list, config.find(|option| option["category"] == category || option["id"] == category)) {
            (Some(list), _) => offers(list, id_key),
            (None, Some(option)) => offers(&option["options"], "value"),
            (None, None) => Vec::new(),
        }
    }
}

/// An entry with no id is a group.
fn offers(list: &Value, id_key: &str) -> Vec<Offer> {
    let read = |entry: &Value| match entry[id_key].as_str() {
        Some(id) => vec![Offer {
            id: id.into(),
            name: entry["name"].as_str().unwrap_or(id).into(),
            description: entry["description"].as_str().map(Into::into),
        }],
        None => offers(&entry["options"], id_key),
    };
    list.as_array().into_iter().flatten().flat_map(read).collect()
}
