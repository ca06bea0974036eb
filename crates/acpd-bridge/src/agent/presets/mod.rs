//! What acpd knows of each well-known agent: how to start it, and how to make it ask before it writes.

#![warn(missing_docs)]

mod claude;
mod codex;
pub(crate) mod driving;
mod gemini;
mod known;
pub(crate) mod needs;
mod opencode;
mod qwen;
mod setting;
pub(crate) mod settings_file;
pub(crate) mod waking;

pub(crate) use known::Aside;
pub use known::Known;
pub use qwen::QwenPolicy;
pub(crate) use qwen::{Translated, is_control_family, is_private as is_private_variable, translate_notification};
pub use setting::Setting;
pub(crate) use setting::SettingsEditor;

use super::channel::Launch;
use std::path::{Path, PathBuf};

/// An agent that the daemon can start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentSpec {
    /// As in `/agents/NAME/acp`.
    pub name: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The operator's changes to the inherited environment; `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
    /// The mode in which the operator wants new sessions to start.
    pub mode: Option<String>,
    /// Nobody chose it: it is served beside the default agent because it is installed.
    pub is_spare: bool,
}

impl AgentSpec {
    /// An agent with no changes to its environment or mode.
    pub fn new(name: impl Into<String>, command: Vec<String>) -> Self {
        AgentSpec { name: name.into(), command, ..AgentSpec::default() }
    }

    /// Names the agent after its preset, else after its program.
    pub fn from_command(command: Vec<String>) -> Self {
        let name = match Known::from_command(&command) {
            Some(known) => known.name().to_owned(),
            None => {
                let stem = command.first().and_then(|program| Path::new(program).file_stem()?.to_str());
                stem.unwrap_or("agent").replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
            }
        };
        AgentSpec::new(name, command)
    }

    /// `qwen`, `gemini`, `claude`, `codex` or `opencode`.
    pub fn preset(name: &str) -> Option<Self> {
        Known::ALL.into_iter().find(|known| known.name() == name).map(AgentSpec::from)
    }

    /// The presets whose program is on `PATH`.
    pub fn find_installed() -> Vec<Self> {
        let installed = |known: &Known| which::which(known.preset().program).is_ok();
        Known::ALL.into_iter().filter(installed).map(AgentSpec::from).collect()
    }

    /// Which well-known agent the command starts.
    pub fn known(&self) -> Option<Known> {
        Known::from_command(&self.command)
    }

    /// The mode that the operator chose, in acpd's settings or with the agent's own flag or variable.
    /// While there is one, the agent's asking mode is not imposed.
    pub fn chosen_mode(&self) -> Option<String> {
        self.mode.clone().or_else(|| (self.known()?.preset().own_mode)(self))
    }

    /// What to start for sessions in `cwd`. A variable that the operator has set keeps its value.
    pub fn launch(&self, cwd: &Path) -> Launch {
        // Qwen's are removed for every command, since a wrapper script may hide it.
        let private = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let mut env: Vec<_> = private.filter(|name| qwen::is_private(name)).map(|name| (name, None)).collect();
        // An unknown command may be a script around opencode, which only its variables make ask and keep others out.
        // No other agent reads them.
        let defaults = (self.known().unwrap_or(Known::Opencode).preset().env)(self, cwd).into_iter();
        let is_free = |name: &str| self.variable(name).is_none() || name == opencode::INLINE_CONFIGURATION;
        let unset = defaults.filter(|(name, _)| is_free(name) && !self.removes(name));
        env.extend(unset.map(|(name, value)| (name.to_owned(), Some(value))));
        let replaced = |name: &str| env.iter().any(|(other, value)| other == name && value.is_some());
        let own: Vec<_> = self.env.iter().filter(|(name, _)| !replaced(name)).cloned().collect();
        env.extend(own);
        Launch { command: self.command.clone(), cwd: cwd.to_owned(), env, terminal: false, sandbox: None }
    }

    /// What the operator should be told at start-up: every way in which this agent may write unasked.
    pub fn startup_notes(&self) -> Vec<String> {
        let name = &self.name;
        let note = match (self.known(), self.chosen_mode()) {
            (Some(known), Some(mode)) if !known.is_asking_mode(&mode) => {
                Some(format!("{name} starts sessions in the mode {mode}, in which it may write without asking."))
            }
            (Some(Known::Opencode), None) => opencode::note(self),
            (None, None) => Some(format!(
                "acpd does not recognise the command of {name}, so this agent may write without asking. \
                 If it has a mode in which it asks, name that with --mode."
            )),
            _ => None,
        };
        Vec::from_iter(note)
    }

    /// Why an agent that has named itself as `known` may not ask, although acpd has done what it can.
    pub(crate) fn asking_caveat(&self, known: Known) -> Option<&'static str> {
        (known == Known::Opencode && self.known().is_none()).then_some(opencode::WRAPPED)
    }

    /// The value that the agent would get, were it not for the preset. An empty one counts as none.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let assigned = self.command.iter().rev().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        let value = match (assigned, self.env.iter().rfind(|(other, _)| other == name)) {
            (Some(value), _) => Some(value.to_owned()),
            (None, Some((_, value))) => value.clone(),
            (None, None) => std::env::var(name).ok(),
        };
        value.filter(|value| !value.is_empty())
    }

    fn removes(&self, name: &str) -> bool {
        self.env.iter().any(|(other, value)| other == name && value.is_none())
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
    }

    /// The path with the agent's home in place of a first `~`.
    fn expanded(&self, path: &str) -> PathBuf {
        let home = self.home().unwrap_or_else(std::env::temp_dir);
        Path::new(path).strip_prefix("~").map_or_else(|_| path.into(), |rest| home.join(rest))
    }

    /// The mode that `--approval-mode` or `--yolo` selects; Qwen and Gemini share these flags.
    fn approval_mode_flag(&self) -> Option<&str> {
        let mut arguments = self.command.iter().skip(known::program_index(&self.command)? + 1);
        while let Some(argument) = arguments.next() {
            match argument.split_once('=') {
                Some(("--approval-mode", mode)) => return Some(mode),
                None if argument == "--approval-mode" => return arguments.next().map(String::as_str),
                None if argument == "--yolo" || argument == "-y" => return Some("yolo"),
                _ => {}
            }
        }
        None
    }
}

impl From<Known> for AgentSpec {
    fn from(known: Known) -> Self {
        let preset = known.preset();
        let command = [preset.program].into_iter().chain(preset.arguments.iter().copied());
        AgentSpec::new(preset.name, command.map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn spec(command: &str, env: &[(&str, &str)]) -> AgentSpec {
        let env = env.iter().map(|(name, value)| (name.to_string(), Some(value.to_string()))).collect();
        AgentSpec { env, ..AgentSpec::from_command(command.split(' ').map(str::to_owned).collect()) }
    }

    pub(super) fn launched_with(spec: &AgentSpec, cwd: &Path, name: &str) -> Option<String> {
        spec.launch(cwd).env.into_iter().rfind(|(other, _)| other == name)?.1
    }

    #[test]
    fn a_command_is_recognised_behind_its_launcher() {
        for (command, name) in [
            ("qwen --acp", "qwen"),
            ("/opt/node/bin/gemini --acp", "gemini"),
            ("npx -y @agentclientprotocol/claude-agent-acp@latest", "claude"),
            ("npx --package=@google/gemini-cli gemini --acp", "gemini"),
            ("env -u DEBUG A=/bin/qwen pnpm dlx @zed-industries/codex-acp", "codex"),
            ("/usr/bin/node --expose-gc /lib/node_modules/@qwen-code/qwen-code/cli.js --acp", "qwen"),
            ("bunx opencode-ai@1.19.5 acp", "opencode"),
            ("node mine.js --model qwen", "node"),
            ("/srv/qwen/my.own.sh", "my-own"),
            ("/home/opencode-ai/agent", "agent"),
        ] {
            let spec = spec(command, &[]);
            assert_eq!(spec.name, name, "{command}");
            assert_eq!(spec.known(), AgentSpec::preset(name).and_then(|preset| preset.known()), "{command}");
        }
    }

    #[test]
    fn the_operators_variables_win_unless_empty() {
        let name = "GEMINI_CLI_NO_RELAUNCH";
        let value = |spec: &AgentSpec| launched_with(spec, Path::new("/"), name);
        assert_eq!(value(&spec("gemini --acp", &[(name, "")])).as_deref(), Some("true"));
        assert_eq!(value(&spec("gemini --acp", &[(name, "0")])).as_deref(), Some("0"));
        assert_eq!(value(&AgentSpec { env: vec![(name.into(), None)], ..spec("gemini --acp", &[]) }), None);
    }

    #[test]
    fn an_agents_own_mode_flag_is_the_operators_choice() {
        for (command, mode) in [
            ("npx -y @qwen-code/qwen-code --acp", None),
            ("qwen --acp -y", Some("yolo")),
            ("qwen --approval-mode plan --acp", Some("plan")),
            ("gemini --acp --approval-mode=auto_edit", Some("autoEdit")),
            ("env INITIAL_AGENT_MODE=agent codex-acp", Some("agent")),
        ] {
            let spec = spec(command, &[]);
            assert_eq!(spec.chosen_mode().as_deref(), mode, "{command}");
            assert_eq!(spec.startup_notes().is_empty(), matches!(mode, None | Some("plan")), "{command}");
        }
    }
}
