//! What an agent must be given in a sandbox, where it has a home directory of its own.
//!
//! Its settings are copies and its sign-in is kept in step. It shares only its record of conversations, so it can
//! leave nothing that a later start would run.

use super::{AgentSpec, Known, settings_file};
use acpd_process::sandbox::{Access, Host};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// What the five agents read in a project, and may run. Any of them may be the next to start there.
pub(crate) const PROJECT_SETTINGS: [&str; 8] =
    [".claude", ".mcp.json", ".codex", ".gemini", ".qwen", ".opencode", "opencode.json", "opencode.jsonc"];
/// Gemini and Qwen take variables from this file.
pub(crate) const PROJECT_VARIABLES: &str = ".env";

#[derive(Default)]
pub(crate) struct Needs {
    pub places: Vec<(PathBuf, Access)>,
    pub files: Vec<(PathBuf, String)>,
    pub logins: Vec<PathBuf>,
    /// It runs its commands in a sandbox of its own.
    pub nests: bool,
    /// Those of the project's settings in which it tries to make files.
    pub directory_names: Vec<String>,
    /// The names of the variables that it inherits. One that ends in `*` is a prefix.
    pub variables: Vec<String>,
    /// It gets these variables whatever the operator has set.
    pub env: Vec<(String, String)>,
    /// The usual hosts of its model and its sign-in.
    pub hosts: Vec<Host>,
    /// The servers that the person has configured for its model.
    pub configured: Vec<Host>,
}

impl AgentSpec {
    /// Blocks on the agent's home directory, and makes the directories for its records there.
    pub(crate) fn needs(&self, cwd: &Path) -> Needs {
        let mut needs = Needs::default();
        self.known().iter().for_each(|known| (known.preset().needs)(self, cwd, &mut needs));
        needs
    }

    /// opencode does not start beside a directory with one of these names. Other tools take a directory better than a
    /// special file, so this holds only where opencode may run. Blocks.
    pub(crate) fn settings_that_must_be_files(&self) -> Vec<String> {
        let is_wanted = self.may_run(Known::Opencode);
        if is_wanted { vec!["opencode.json".into(), "opencode.jsonc".into()] } else { Vec::new() }
    }

    /// Whether an agent that takes variables from a project's file may start there next. Blocks.
    pub(crate) fn may_read_project_variables(&self) -> bool {
        self.may_run(Known::Gemini) || self.may_run(Known::Qwen)
    }

    fn may_run(&self, agent: Known) -> bool {
        self.known() == Some(agent) || which::which_in(agent.preset().program, self.variable("PATH"), "/").is_ok()
    }

    fn directory(&self, variable: &str, usual: &str) -> PathBuf {
        self.expanded(self.variable(variable).as_deref().unwrap_or(usual))
    }
}

impl Needs {
    /// Gives the agent's directory, which `variable` may name, and which is private but for these entries.
    pub(super) fn state(&mut self, spec: &AgentSpec, variable: &str, usual: &str) -> PathBuf {
        let directory = spec.directory(variable, usual);
        self.places.push((directory.clone(), Access::Private));
        directory
    }

    /// A file is copied, since agents rewrite their settings as they go. A directory can be read.
    pub(super) fn settings(&mut self, directory: &Path, names: &str) {
        for path in names.split_whitespace().map(|name| directory.join(name)) {
            match settings_file::text(&path) {
                Ok(text) => self.files.push((path, text)),
                Err(_) => self.places.push((path, Access::Read)),
            }
        }
    }

    pub(super) fn records(&mut self, directory: PathBuf) {
        // If this fails, the records stay in the sandbox.
        let _ = std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
            .create(&directory);
        self.places.push((directory, Access::Write));
    }

    pub(super) fn inherit(&mut self, names: &str) {
        self.variables.extend(names.split_whitespace().map(Into::into));
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub(super) fn reach(&mut self, hosts: &str) {
        self.hosts.extend(hosts.split_whitespace().filter_map(|host| format!("{host}:443").parse().ok()));
    }

    /// Takes the servers and the variables that a copied file of settings names for a model.
    pub(super) fn follow(&mut self, path: &Path) {
        let Some((_, text)) = self.files.iter().find(|(copied, _)| copied == path) else { return };
        let settings = if path.extension().is_some_and(|it| it == "toml") {
            toml::from_str(text.trim_start_matches('\u{feff}')).ok()
        } else if path.ends_with(".env") {
            let lines = text.lines().filter_map(|line| line.trim_start_matches("export ").split_once('='));
            let set = lines.filter(|(name, _)| !name.starts_with('#'));
            Some(Value::from_iter(set.map(|(name, value)| (name.trim(), value.trim().trim_matches(['"', '\''])))))
        } else {
            settings_file::parse(text).ok().and_then(|fields| serde_json::from_str(&fields.to_string()).ok())
        };
        settings.iter().for_each(|settings| self.follow_value("", settings));
    }

    pub(super) fn follow_value(&mut self, key: &str, value: &Value) {
        let plain_key = key.replace('_', "").to_lowercase();
        match value {
            // Their servers are not the model's.
            _ if plain_key.starts_with("mcp") => {}
            Value::Object(fields) => fields.iter().for_each(|(key, value)| self.follow_value(key, value)),
            Value::Array(items) => items.iter().for_each(|item| self.follow_value(key, item)),
            Value::String(text) => {
                self.note_server(key, text);
                let reference =
                    text.strip_prefix("{env:").or(text.strip_prefix('$')).map(|it| it.trim_matches(['{', '}']));
                let variable = reference.or((plain_key == "envkey").then_some(text));
                self.variables.extend(variable.filter(|name| !name.contains('*')).map(Into::into));
            }
            _ => {}
        }
    }

    /// Notes the server that a setting or a variable names, if it is a base URL.
    pub fn note_server(&mut self, name: &str, value: &str) {
        if name.replace('_', "").to_lowercase().ends_with("baseurl") {
            self.configured.extend(Host::of_url(value));
        }
    }
}

/// How Claude Code and Qwen Code name the directory for a project's records.
pub(super) fn project_name(cwd: &Path) -> String {
    let plain = |unit: u16| char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    cwd.to_string_lossy().encode_utf16().map(plain).collect()
}
