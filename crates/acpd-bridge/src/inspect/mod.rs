//! What can be learnt of an agent and its surroundings, and the settings of an agent that acpd can write.

mod hooks;

pub use hooks::{Check, Hooks, Preflight, Setting, SettingsWriter, Status};
