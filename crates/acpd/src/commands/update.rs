//! The params of `session/update`, as the commands read them.

use acpd_wire::event::Authorship;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UpdateParams {
    pub update: Value,
    /// An agent may put anything here, so it is read only on demand.
    #[serde(rename = "_meta")]
    meta: Value,
}

impl UpdateParams {
    /// Says whose prompt it is, if the update is the echo of one.
    pub fn author(&self) -> Option<Authorship> {
        Authorship::deserialize(self.meta.get("acpd")?).ok()
    }
}
