//! The settings of an agent that acpd can write, and what an agent's module gives for that.

/// One of an agent's own settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The mode that sessions begin in.
    Mode(String),
    /// Whether the agent may use a tool.
    Tool {
        /// The agent's name for the tool.
        name: String,
        /// Whether it may be used.
        enabled: bool,
    },
}

/// Where an agent keeps its settings for a directory, and how their text is changed.
pub(crate) struct SettingsEditor {
    /// The path is relative to the directory.
    pub file: &'static str,
    /// Gives the new text, or why the old one cannot be changed. A missing file has an empty text.
    pub edit: fn(&str, &Setting) -> Result<String, String>,
}
