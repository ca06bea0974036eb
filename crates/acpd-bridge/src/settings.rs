//! What an operator can tune. The defaults are the documented ones.

use crate::{Action, Caller, Result};
use acpd_process::sandbox::Host;
use acpd_wire::Policy;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

/// Which sessions share an agent process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    /// Those of one agent, directory and person.
    #[default]
    Shared,
    /// Each session has its own.
    Session,
}

/// Who does the work when the agent wants a file or a terminal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServedBy {
    /// The agent itself; the capability is not offered to it.
    #[default]
    Agent,
    /// acpd, inside the workspace.
    Host,
    /// The prompting client if it can, else acpd.
    Client,
}

/// What a confined session gets besides its own directories and its agent's needs.
#[derive(Clone, Debug, Default)]
pub struct SandboxSettings {
    /// Every session is confined, and not only those that ask for it.
    pub enabled: bool,
    /// It can read these. A relative path starts at the session's directory.
    pub read: Vec<PathBuf>,
    /// It can change these too.
    pub write: Vec<PathBuf>,
    /// It inherits the variables with these names. One that ends in `*` is a prefix.
    pub env: Vec<String>,
    /// It can reach these.
    pub network: Vec<Host>,
}

/// The hosts that `@registries` stands for. Each serves packages, and none serves git or arbitrary files.
const REGISTRIES: &str = "crates.io index.crates.io static.crates.io registry.npmjs.org registry.yarnpkg.com \
                          repo.yarnpkg.com jsr.io npm.jsr.io pypi.org files.pythonhosted.org proxy.golang.org \
                          sum.golang.org repo.maven.apache.org repo1.maven.org plugins.gradle.org \
                          plugins-artifacts.gradle.org rubygems.org index.rubygems.org api.nuget.org repo.packagist.org \
                          conda.anaconda.org";

impl SandboxSettings {
    /// The hosts that `HOST`, `*.DOMAIN`, `HOST:PORT` or `@registries` stands for.
    pub fn hosts(text: &str) -> std::result::Result<Vec<Host>, String> {
        match text {
            "@registries" => REGISTRIES.split_whitespace().map(|name| format!("{name}:443").parse()).collect(),
            host => host.parse().map(|host| vec![host]),
        }
    }
}

/// The limits, deadlines and policies of a bridge. Name those that differ, and take the rest from the default:
///
/// ```
/// let settings = acpd_bridge::Settings { max_sessions: 8, ..Default::default() };
/// assert!(settings.prompt_deadline.is_none());
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    /// Awake sessions; 0 is no limit. Idle ones with no client go to sleep to make room.
    pub max_sessions: usize,
    /// Agent processes; by default 16, or 64 under [`Isolation::Session`]. Idle ones stop to make room.
    pub max_agents: Option<usize>,
    /// Per session, counting the running one; 0 is no limit.
    pub max_pending_prompts: usize,
    /// Per session; further ones are cancelled with a warning.
    pub max_open_requests: usize,
    /// Per session.
    pub max_readers: usize,
    /// A longer line from an agent stops that agent.
    pub max_line_bytes: usize,
    /// For an agent's start, a session's creation and ordinary calls to the agent.
    pub initialize_timeout: Duration,
    /// For an agent to load, resume or fork a session.
    pub restore_timeout: Duration,
    /// When it passes, the turn is cancelled and ends with an error.
    pub prompt_deadline: Option<Duration>,
    /// After a usage limit is reset, every session that it stopped is asked to carry on.
    pub resume_after_limit: bool,
    /// When it passes, the request is cancelled.
    pub permission_timeout: Option<Duration>,
    /// How long an agent may ignore a cancel before acpd ends the turn itself.
    pub cancel_grace: Duration,
    /// How long other turns then have before that agent is restarted.
    pub restart_grace: Duration,
    /// Before an idle session sleeps; `None` is never.
    pub session_idle_timeout: Option<Duration>,
    /// How often idle sessions are looked for.
    pub reap_interval: Duration,
    /// Before a process with no awake session stops.
    pub channel_idle_timeout: Duration,
    /// How long a draft is kept that gets no prompt and no title. Its editor may be open on a sleeping laptop.
    pub draft_life: Duration,
    /// Start the default agent with the bridge, so that the first session need not wait for it.
    pub preheat: bool,
    /// Which sessions share an agent process.
    pub isolation: Isolation,
    /// Who decides a permission request.
    pub policy: Policy,
    /// Under consensus; by default a majority of those present. People with named tokens are waited for, and by
    /// default at least two must agree. Among clients of the shared token it is capped at their number.
    pub quorum: Option<usize>,
    /// Who reads and writes files for the agent.
    pub fs: ServedBy,
    /// Who runs commands for the agent.
    pub terminal: ServedBy,
    /// Let operators run shell commands in a session's directory.
    pub session_shell: bool,
    /// In a git work tree, record the files before and after each turn.
    pub checkpoints: bool,
    /// A checkpoint leaves out an untracked file that is larger.
    pub checkpoint_max_file_bytes: u64,
    /// For each repository. Past it the oldest checkpoints go.
    pub checkpoint_max_bytes: u64,
    /// A turn waits no longer for a checkpoint.
    pub checkpoint_timeout: Duration,
    /// Where worktrees are made. By default it is beside the data directory, with `.worktrees` added to that name.
    pub worktree_dir: Option<PathBuf>,
    /// A shell command that runs in each new worktree, before its first prompt.
    pub worktree_setup: Option<String>,
    /// How sessions are confined.
    pub sandbox: SandboxSettings,
    /// Delete sessions that are not open and were last used longer ago than this.
    pub retain_for: Option<Duration>,
    /// Delete the oldest sessions that are not open while all logs and checkpoints together are larger than this.
    pub retain_bytes: Option<u64>,
    /// What messages call these settings.
    pub names: &'static SettingNames,
}

/// How an operator spells each setting that a message may tell them to change. A program that has flags of its own
/// gives those. By default they are the names in Rust.
#[derive(Debug)]
#[allow(missing_docs, reason = "each field has the name of its setting")]
pub struct SettingNames {
    pub max_sessions: &'static str,
    pub max_agents: &'static str,
    pub max_pending_prompts: &'static str,
    pub max_open_requests: &'static str,
    pub max_readers: &'static str,
    pub max_line_bytes: &'static str,
    pub initialize_timeout: &'static str,
    pub prompt_deadline: &'static str,
    pub session_shell: &'static str,
    pub session_isolation: &'static str,
    pub agent_mode: &'static str,
    pub checkpoints: &'static str,
}

const RUST_NAMES: SettingNames = SettingNames {
    max_sessions: "Settings::max_sessions",
    max_agents: "Settings::max_agents",
    max_pending_prompts: "Settings::max_pending_prompts",
    max_open_requests: "Settings::max_open_requests",
    max_readers: "Settings::max_readers",
    max_line_bytes: "Settings::max_line_bytes",
    initialize_timeout: "Settings::initialize_timeout",
    prompt_deadline: "Settings::prompt_deadline",
    session_shell: "Settings::session_shell",
    session_isolation: "Isolation::Session",
    agent_mode: "AgentSpec::mode",
    checkpoints: "Settings::checkpoints",
};

impl Default for Settings {
    fn default() -> Self {
        Settings {
            max_sessions: 64,
            max_agents: None,
            max_pending_prompts: 32,
            max_open_requests: 64,
            max_readers: 1024,
            max_line_bytes: 64 * 1024 * 1024,
            initialize_timeout: Duration::from_secs(60),
            restore_timeout: Duration::from_secs(60),
            prompt_deadline: None,
            resume_after_limit: false,
            permission_timeout: None,
            cancel_grace: Duration::from_secs(10),
            restart_grace: Duration::from_secs(60),
            session_idle_timeout: Some(Duration::from_secs(30 * 60)),
            reap_interval: Duration::from_secs(60),
            channel_idle_timeout: Duration::from_secs(60),
            draft_life: Duration::from_secs(7 * 24 * 60 * 60),
            preheat: true,
            isolation: Isolation::default(),
            policy: Policy::default(),
            quorum: None,
            fs: ServedBy::default(),
            terminal: ServedBy::default(),
            session_shell: false,
            checkpoints: true,
            checkpoint_max_file_bytes: 10 * 1024 * 1024,
            checkpoint_max_bytes: 2 * 1024 * 1024 * 1024,
            checkpoint_timeout: Duration::from_secs(20),
            worktree_dir: None,
            worktree_setup: None,
            sandbox: SandboxSettings::default(),
            retain_for: None,
            retain_bytes: None,
            names: &RUST_NAMES,
        }
    }
}

impl Settings {
    /// Checks the right to do something that takes effect without a vote. Only policies whose votes bind restrict it.
    pub(crate) fn check_unvoted(&self, caller: &Caller) -> Result<()> {
        match self.policy {
            Policy::Consensus | Policy::LocalOnly => caller.check(Action::BypassVote),
            Policy::FirstResponder | Policy::Designated => Ok(()),
        }
    }

    pub(crate) fn agent_limit(&self) -> usize {
        self.max_agents.unwrap_or(match self.isolation {
            Isolation::Shared => 16,
            Isolation::Session => 64,
        })
    }
}
