//! The five agents that have a preset, and how one is recognised.

use super::needs::Needs;
use super::{AgentSpec, claude, codex, gemini, opencode, qwen};
use acpd_process::sandbox::Host;
use acpd_wire::{Json, Object, RpcError, method};
use std::path::{Path, PathBuf};

/// Variables that an agent gets unless the operator has set them.
pub(super) type Defaults = Vec<(&'static str, String)>;

pub(super) struct Preset {
    pub name: &'static str,
    pub program: &'static str,
    pub arguments: &'static [&'static str],
    /// Its npm packages, the current one first.
    pub packages: &'static [&'static str],
    /// What it calls itself in `agentInfo.name`, where that is no package's name.
    pub agent_info: Option<&'static str>,
    /// The modes in which it writes nothing unasked; new sessions get the first.
    pub asking_modes: &'static [&'static str],
    pub sign_in_hint: &'static str,
    pub env: fn(&AgentSpec, &Path) -> Defaults,
    /// The mode chosen with the agent's own flags or variables.
    pub own_mode: fn(&AgentSpec) -> Option<String>,
    /// Adds what it needs in a sandbox, for a session in this directory.
    pub needs: fn(&AgentSpec, &Path, &mut Needs),
    /// It calls these by itself and works without them, so a sandbox refuses them without a word.
    pub idle_hosts: &'static str,
}

/// What a notification says that the agent sends only because acpd asked for it.
pub(crate) enum Aside {
    /// A `notice` update.
    Notice(Object),
    StoppedByHook,
    Nothing,
}

/// An agent that has a preset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// Qwen Code.
    Qwen,
    /// Gemini CLI.
    Gemini,
    /// Claude Code, through its ACP adapter.
    Claude,
    /// Codex, through its ACP adapter.
    Codex,
    /// opencode.
    Opencode,
}

impl Known {
    /// In the order in which they are looked for on `PATH`.
    pub const ALL: [Known; 5] = [Known::Qwen, Known::Gemini, Known::Claude, Known::Codex, Known::Opencode];

    pub(super) fn preset(self) -> &'static Preset {
        match self {
            Known::Qwen => &qwen::PRESET,
            Known::Gemini => &gemini::PRESET,
            Known::Claude => &claude::PRESET,
            Known::Codex => &codex::PRESET,
            Known::Opencode => &opencode::PRESET,
        }
    }

    /// The preset's name, as `--agent` takes it.
    pub fn name(self) -> &'static str {
        self.preset().name
    }

    /// The npm package that installs it.
    pub fn package(self) -> &'static str {
        self.preset().packages[0]
    }

    pub(super) fn from_command(command: &[String]) -> Option<Known> {
        let word = &command[program_index(command)?];
        let is_package = |package: &&str| {
            let version = word.strip_prefix(package);
            version.is_some_and(|version| version.is_empty() || version.starts_with('@'))
                || word.contains(&format!("node_modules/{package}/"))
        };
        Known::ALL.into_iter().find(|known| {
            let preset = known.preset();
            file_name(word) == preset.program || preset.packages.iter().any(is_package)
        })
    }

    /// Recognises an agent by the `agentInfo.name` of its `initialize` result, whatever started it.
    pub(crate) fn from_agent_info(name: &str) -> Option<Known> {
        Known::ALL.into_iter().find(|known| {
            let preset = known.preset();
            preset.agent_info == Some(name) || preset.program == name || preset.packages.contains(&name)
        })
    }

    /// The mode to set on a new session, unless the operator chose one or the session is in an asking mode already.
    /// Opencode has none: its environment makes it ask.
    pub(crate) fn asking_mode(self) -> Option<&'static str> {
        self.preset().asking_modes.first().copied()
    }

    /// Whether the agent writes nothing unasked in `mode`.
    pub(crate) fn is_asking_mode(self, mode: &str) -> bool {
        self.preset().asking_modes.contains(&mode)
    }

    /// For an agent that lists one directory at a time, how to find those in which it has sessions. That blocks.
    pub(crate) fn directory_finder(self) -> Option<fn(&AgentSpec) -> Vec<PathBuf>> {
        (self == Known::Qwen).then_some(qwen::projects::directories)
    }

    /// How its settings for a directory are written, if acpd knows that.
    pub(crate) fn settings_editor(self) -> Option<&'static super::SettingsEditor> {
        (self == Known::Qwen).then_some(&qwen::settings::EDITOR)
    }

    /// What to do when the agent wants a sign-in, as a sentence.
    pub fn sign_in_hint(self) -> &'static str {
        self.preset().sign_in_hint
    }

    /// The method that frees a session, given `{sessionId}`, on an agent without `session/close`.
    pub(crate) fn close_method(self) -> Option<&'static str> {
        (self == Known::Qwen).then_some(qwen::CLOSE)
    }

    /// The request that stores a title in the agent's own record of the session.
    pub(crate) fn title_call(self, session_id: &str, title: &str) -> Option<(&'static str, Json)> {
        (self == Known::Qwen).then(|| qwen::title_call(session_id, title))
    }

    /// The request that tells the agent of a command that a person ran in its session.
    pub(crate) fn shell_history_call(
        self,
        session_id: &str,
        command: &str,
        output: &str,
        exit_code: Option<i32>,
    ) -> Option<(&'static str, Json)> {
        (self == Known::Qwen).then(|| qwen::shell_history_call(session_id, command, output, exit_code))
    }

    /// The mode in which it leaves confinement to acpd's sandbox, if its asking mode has a tighter one of its own.
    pub(crate) fn unattended_mode(self) -> Option<&'static str> {
        (self == Known::Codex).then_some(codex::FULL_ACCESS)
    }

    /// Whether it calls this host by itself, and works without it.
    pub(crate) fn does_without(self, host: &Host) -> bool {
        self.preset().idle_hosts.split_whitespace().any(|idle| idle.parse().is_ok_and(|idle: Host| idle.covers(host)))
    }

    /// Whether a permission request with these params is really a form.
    pub(crate) fn asks_with_permission(self, params: &Object) -> bool {
        self == Known::Qwen && qwen::has_questions(params)
    }

    /// Whether two of its processes must not start together until one has run, since both would set up its storage.
    pub(crate) fn first_starts_alone(self) -> bool {
        self == Known::Opencode
    }

    /// Whether an `authenticate` with these parameters holds only in the process that gets it.
    pub(crate) fn keeps_in_one_process(self, sign_in: &Json) -> bool {
        self == Known::Gemini && gemini::carries_a_secret(sign_in)
    }

    /// Whether it looks for a slash command in a prompt's last block, and not in the first.
    pub(crate) fn reads_command_last(self) -> bool {
        self == Known::Claude
    }

    /// The mode that an `agent_message_chunk` announces in words.
    pub(crate) fn mode_in_chunk(self, update: &str) -> Option<String> {
        (self == Known::Gemini).then(|| gemini::mode_in_chunk(update))?
    }

    /// Whether a `session_info_update` says that the turn has failed, if it says how the turn stands.
    pub(crate) fn reports_failure(self, update: &Object) -> Option<bool> {
        (self == Known::Codex).then(|| codex::reports_failure(update))?
    }

    /// The `notice` of a retry that a `session_info_update` tells of.
    pub(crate) fn retry_in(self, update: &Object) -> Option<Object> {
        (self == Known::Codex).then(|| codex::retry_notice(update))?
    }

    /// The parameters of the agent's request, as a client that knows only ACP must get them.
    pub(crate) fn in_standard_terms(self, method: &str, params: Object) -> Object {
        match (self, method) {
            (Known::Qwen, method::WRITE_TEXT_FILE) => qwen::with_line_ends(params),
            _ => params,
        }
    }

    /// The parameters of a request to the agent, as it must get them.
    pub(crate) fn own_params(self, method: &str, params: Json) -> Json {
        match (self, method) {
            (Known::Qwen, method::SET_MODEL) => qwen::for_one_session(&params),
            (Known::Claude, method::NEW | method::LOAD | method::RESUME | method::FORK) => claude::with_asides(params),
            _ => params,
        }
    }

    /// Reads a notification of a session with this set-up, if it is one that only acpd asked for.
    pub(crate) fn aside(self, method: &str, params: &Json, setup: &Object) -> Option<Aside> {
        (self == Known::Claude).then(|| claude::aside(method, params, setup))?
    }

    /// What a person can do about the agent's error, as a sentence.
    pub(crate) fn remedy(self, error: &RpcError) -> Option<&'static str> {
        (self == Known::Gemini).then(|| gemini::remedy(error))?
    }

    /// The answer to the agent's request, as this agent must get it.
    pub(crate) fn in_own_terms(self, method: &str, outcome: Result<Json, RpcError>) -> Result<Json, RpcError> {
        match (self, method) {
            (Known::Gemini, method::READ_TEXT_FILE) => outcome.or_else(gemini::empty_if_missing),
            _ => outcome,
        }
    }
}

/// Finds the agent's own word in a command, past launchers such as `env` and `npx` and their options.
pub(super) fn program_index(command: &[String]) -> Option<usize> {
    const LAUNCHERS: [&str; 12] =
        ["env", "node", "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "dlx", "exec", "x"];
    const TAKE_A_VALUE: [&str; 7] = ["-u", "--unset", "-C", "--chdir", "-r", "--require", "--import"];
    (0..command.len()).find(|&at| {
        let word = &command[at];
        let is_value = at > 0 && TAKE_A_VALUE.contains(&command[at - 1].as_str());
        let is_option = at > 0 && (word.starts_with('-') || word.contains('='));
        !is_value && !is_option && !LAUNCHERS.contains(&file_name(word))
    })
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
