//! Every setting of `acpd serve`, declared once. Its flag's name is also its key, and in capitals its variable.

use super::values::{self, choice, count, millis};
use acpd_bridge::SandboxSettings;
use acpd_bridge::{Isolation, Policy, ServedBy, Settings};
use acpd_server::{Acme, NotifyFormat, Options, Scope};
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::value_parser;
use std::path::PathBuf;
use std::time::Duration;
use tracing::level_filters::LevelFilter;

/// What one value stands for.
type Hosts = Vec<acpd_bridge::agent::process::sandbox::Host>;

pub const DEFAULT_PORT: u16 = 4170;

/// The bridge's messages name these flags.
pub const NAMES: acpd_bridge::SettingNames = acpd_bridge::SettingNames {
    max_sessions: "--max-sessions",
    max_agents: "--max-agents",
    max_pending_prompts: "--max-pending-prompts-per-session",
    max_open_requests: "--max-open-requests-per-session",
    max_readers: "--max-readers-per-session",
    max_line_bytes: "--max-line-bytes",
    initialize_timeout: "--initialize-timeout-ms",
    prompt_deadline: "--prompt-deadline-ms",
    session_shell: "--enable-session-shell",
    session_isolation: "--isolation session",
    checkpoints: "--no-checkpoints",
    agent_mode: "--mode",
};

fn bridge() -> Settings {
    Settings::default()
}

fn server() -> Options {
    Options::default()
}

fn ms(duration: impl Into<Option<Duration>>) -> String {
    duration.into().unwrap_or_default().as_millis().to_string()
}

fn served_by() -> impl TypedValueParser<Value = ServedBy> {
    choice(&["agent", "host", "client"])
}

/// Serve an agent's sessions over the network
#[derive(clap::Parser)]
#[command(
    args_override_self = true,
    allow_negative_numbers = true,
    after_help = "Each flag is also a variable (ACPD_MAX_SESSIONS) and a key in acpd.toml (max-sessions). \
                  A flag beats a variable, which beats the file.\n\n\
                  Examples:\n  acpd serve -- qwen --acp\n  acpd serve --agent claude --workspace ~/src/app"
)]
pub struct Flags {
    /// The agent's command, as in `-- qwen --acp`
    #[arg(last = true, value_name = "AGENT COMMAND")]
    pub command: Vec<String>,
    /// Serve a preset (qwen, gemini, claude, codex, opencode), `demo` or an agent of acpd.toml; repeatable
    /// [default: those of acpd.toml, else every preset on PATH]
    #[arg(long, value_name = "NAME")]
    pub agent: Vec<String>,
    /// Start the default agent's sessions in this mode, rather than in the one that asks before it writes
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub mode: Option<String>,
    /// A directory that sessions may work in; repeatable [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Vec<PathBuf>,
    /// Where sessions, tokens and the audit trail are kept [default: ~/.local/state/acpd/PORT]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The configuration file [default: ~/.config/acpd/acpd.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT, help_heading = "Network")]
    pub port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = NonEmptyStringValueParser::new(), help_heading = "Network")]
    pub hostname: String,
    /// Serve HTTPS with this PEM certificate chain; SIGHUP reads it again
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    pub tls_key: Option<PathBuf>,
    /// Serve HTTPS with a certificate for this name, got and renewed by ACME; this accepts the authority's terms
    #[arg(long, value_name = "NAME", value_parser = values::domain, help_heading = "Network")]
    pub acme_domain: Option<String>,
    /// The directory of that authority
    #[arg(long, value_name = "URL", value_parser = values::acme_directory, default_value = Acme::LETS_ENCRYPT)]
    #[arg(help_heading = "Network")]
    pub acme_directory: String,
    /// The address that people use, when a proxy or tunnel is in front
    #[arg(long, value_name = "URL", value_parser = values::public_url, help_heading = "Network")]
    pub public_url: Option<String>,
    /// Serve every route under this prefix
    #[arg(long, value_name = "PATH", value_parser = values::base_path, help_heading = "Network")]
    pub base_path: Option<String>,
    /// Do not serve /acp
    #[arg(long, help_heading = "Network")]
    pub no_acp_http: bool,
    /// Do not serve the console
    #[arg(long, help_heading = "Network")]
    pub no_web: bool,

    /// A shared token, whose holders are admins [default: none; see `acpd token create`]
    #[arg(long, conflicts_with_all = ["token_file", "no_auth"], help_heading = "Access")]
    pub token: Option<String>,
    /// A file that holds the shared token
    #[arg(long, value_name = "FILE", conflicts_with = "no_auth", help_heading = "Access")]
    pub token_file: Option<PathBuf>,
    /// Let in anyone on this machine, as an admin; only on a loopback address
    #[arg(long, help_heading = "Access")]
    pub no_auth: bool,
    /// Ask for a token on /health too
    #[arg(long, conflicts_with = "no_auth", help_heading = "Access")]
    pub require_auth: bool,
    /// Accept this name, or `*.DOMAIN`, in the Host header; repeatable
    #[arg(long, value_name = "NAME", value_parser = values::host, help_heading = "Access")]
    pub allow_host: Vec<String>,
    /// Let the pages of this site, or `*`, call the daemon; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = values::origin, help_heading = "Access")]
    pub allow_origin: Vec<String>,
    /// Who decides a permission request [default: Qwen's own setting, else first-responder]
    #[arg(long, value_name = "POLICY", help_heading = "Access")]
    #[arg(value_parser = choice::<Policy>(&["first-responder", "designated", "consensus", "local-only"]))]
    pub permission_policy: Option<Policy>,
    /// The votes that decide under consensus [default: a majority of those present, and with named tokens at least 2]
    #[arg(long, value_name = "N", value_parser = count(1), help_heading = "Access")]
    pub consensus_quorum: Option<usize>,
    /// Let operators run shell commands in a session's directory
    #[arg(long, help_heading = "Access")]
    pub enable_session_shell: bool,

    /// Whether the sessions of one agent, directory and person share a process
    #[arg(long, default_value = "shared", value_parser = choice::<Isolation>(&["shared", "session"]))]
    #[arg(help_heading = "Sessions")]
    pub isolation: Isolation,
    /// Whether POST /session joins the directory's default session or starts a new one
    #[arg(long, value_name = "SCOPE", default_value = "single", value_parser = choice::<Scope>(&["single", "thread"]))]
    #[arg(help_heading = "Sessions")]
    pub session_scope: Scope,
    /// Who reads and writes files for the agent
    #[arg(long, value_name = "WHO", default_value = "agent", value_parser = served_by(), help_heading = "Sessions")]
    pub fs: ServedBy,
    /// Who runs commands for the agent
    #[arg(long, value_name = "WHO", default_value = "agent", value_parser = served_by(), help_heading = "Sessions")]
    pub terminal: ServedBy,
    /// Start the default agent only when a session needs it
    #[arg(long, help_heading = "Sessions")]
    pub no_preheat: bool,
    /// Have every session that meets a usage limit carry on once that resets
    #[arg(long, help_heading = "Sessions")]
    pub resume_after_limit: bool,
    /// Delete sessions that were last used longer ago than this, such as 30d [default: never]
    #[arg(long, value_name = "TIME", value_parser = values::period, help_heading = "Sessions")]
    pub retain_for: Option<Duration>,
    /// Delete the oldest sessions while all logs and checkpoints together are larger than this [default: never]
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u64).range(1..), help_heading = "Sessions")]
    pub retain_bytes: Option<u64>,
    /// Do not record the files of a git work tree before and after each turn
    #[arg(long, help_heading = "Sessions")]
    pub no_checkpoints: bool,
    /// A checkpoint leaves out an untracked file that is larger
    #[arg(long, value_name = "BYTES", default_value_t = bridge().checkpoint_max_file_bytes, help_heading = "Sessions")]
    pub checkpoint_max_file_bytes: u64,
    /// Past this size of a repository's checkpoints, the oldest go
    #[arg(long, value_name = "BYTES", default_value_t = bridge().checkpoint_max_bytes, help_heading = "Sessions")]
    pub checkpoint_max_bytes: u64,
    /// Where worktrees are made [default: beside the data directory]
    #[arg(long, value_name = "DIR", help_heading = "Sessions")]
    pub worktree_dir: Option<PathBuf>,
    /// A shell command that runs in each new worktree, before its first prompt
    #[arg(long, value_name = "COMMAND", help_heading = "Sessions")]
    pub worktree_setup: Option<String>,
    /// Confine every session in a sandbox
    #[arg(long, help_heading = "Sandbox")]
    pub sandbox: bool,
    /// A path that a confined session can read; may be repeated
    #[arg(long, value_name = "PATH", help_heading = "Sandbox")]
    pub sandbox_read: Vec<String>,
    /// A path that a confined session can change; may be repeated
    #[arg(long, value_name = "PATH", help_heading = "Sandbox")]
    pub sandbox_write: Vec<String>,
    /// A variable that a confined session inherits; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Sandbox")]
    pub sandbox_env: Vec<String>,
    /// HOST, *.DOMAIN, HOST:PORT or @registries, which a confined session can reach; may be repeated
    #[arg(long, value_name = "HOST", value_parser = SandboxSettings::hosts, help_heading = "Sandbox")]
    pub sandbox_network: Vec<Hosts>,
    /// The MCP clients that a Qwen agent may run
    #[arg(long, value_name = "N", value_parser = count(1), help_heading = "Sessions")]
    pub mcp_client_budget: Option<usize>,
    /// What a Qwen agent does at that budget [default: warn if there is one]
    #[arg(long, value_name = "MODE", value_parser = ["enforce", "warn", "off"], help_heading = "Sessions")]
    pub mcp_budget_mode: Option<String>,

    /// Post here when a session needs a person
    #[arg(long, value_name = "URL", help_heading = "Notifications")]
    pub notify_url: Option<String>,
    /// What is posted
    #[arg(long, value_name = "FORMAT", default_value = "json", help_heading = "Notifications")]
    #[arg(value_parser = choice::<NotifyFormat>(&["json", "ntfy"]))]
    pub notify_format: NotifyFormat,
    /// How long a request waits before that
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(server().notify_delay))]
    #[arg(help_heading = "Notifications")]
    pub notify_delay_ms: Duration,
    /// Also post the session's title and what is asked
    #[arg(long, help_heading = "Notifications")]
    pub notify_details: bool,
    /// Let browsers name this push service, although it is not a public HTTPS address; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = values::http_origin, help_heading = "Notifications")]
    pub allow_push_origin: Vec<String>,

    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub times: Times,

    /// The least severe messages that are logged
    #[arg(long, value_name = "LEVEL", default_value = "info", help_heading = "Logging")]
    #[arg(value_parser = choice::<String>(&["off", "error", "warn", "info", "debug", "trace"]).try_map(|level| level.parse::<LevelFilter>()))]
    pub log_level: LevelFilter,
    /// How they are written to stderr
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"], help_heading = "Logging")]
    pub log_format: String,

    #[command(flatten)]
    pub needless: Needless,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Awake sessions; 0 is no limit
    #[arg(long, alias = "max-total-sessions", value_name = "N", default_value_t = bridge().max_sessions)]
    pub max_sessions: usize,
    /// Agent processes [default: 16, or 64 under --isolation session]
    #[arg(long, value_name = "N", value_parser = count(1))]
    pub max_agents: Option<usize>,
    /// Connections that have shown a token; 0 is as many as there are descriptors for
    #[arg(long, value_name = "N", default_value_t = server().max_connections)]
    pub max_connections: usize,
    /// Prompts that wait or run; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = bridge().max_pending_prompts)]
    pub max_pending_prompts_per_session: usize,
    /// Open permission requests; further ones are cancelled
    #[arg(long, value_name = "N", value_parser = count(1), default_value_t = bridge().max_open_requests)]
    pub max_open_requests_per_session: usize,
    /// Streams that follow one session
    #[arg(long, value_name = "N", value_parser = count(1), default_value_t = bridge().max_readers)]
    pub max_readers_per_session: usize,
    /// One request body or WebSocket message
    #[arg(long, value_name = "BYTES", value_parser = count(1), default_value_t = server().max_body_bytes)]
    pub max_body_bytes: usize,
    /// One line from an agent; a longer one stops that agent
    #[arg(long, value_name = "BYTES", value_parser = count(1), default_value_t = bridge().max_line_bytes)]
    pub max_line_bytes: usize,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Times, in milliseconds")]
pub struct Times {
    /// For an agent's start, a session's creation and ordinary calls to the agent
    #[arg(long, value_name = "MS", value_parser = millis(1), default_value = ms(bridge().initialize_timeout))]
    pub initialize_timeout_ms: Duration,
    /// For an agent to restore a session [default: 60000, or --initialize-timeout-ms if that is longer]
    #[arg(long, value_name = "MS", value_parser = millis(1))]
    pub session_restore_timeout_ms: Option<Duration>,
    /// For a turn; 0 is no deadline
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().prompt_deadline))]
    pub prompt_deadline_ms: Duration,
    /// Before an unanswered permission request is cancelled; 0 is never
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().permission_timeout))]
    pub permission_response_timeout_ms: Duration,
    /// For an agent to obey a cancel, before acpd ends the turn itself
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().cancel_grace))]
    pub cancel_grace_ms: Duration,
    /// For a checkpoint, before the turn goes on without it
    #[arg(long, value_name = "MS", value_parser = millis(1), default_value = ms(bridge().checkpoint_timeout))]
    pub checkpoint_timeout_ms: Duration,
    /// For other turns to end, before an agent that ignored a cancel is restarted
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().restart_grace))]
    pub restart_grace_ms: Duration,
    /// Before an idle session sleeps; 0 is never
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().session_idle_timeout))]
    pub session_idle_timeout_ms: Duration,
    /// Between two looks for idle sessions; 0 is never
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().reap_interval))]
    pub session_reap_interval_ms: Duration,
    /// Before an agent process with no awake session stops
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = ms(bridge().channel_idle_timeout))]
    pub channel_idle_timeout_ms: Duration,
    /// For agents to wait for a new daemon after this one has died; 0 stops them at once
    #[arg(long, value_name = "MS", value_parser = millis(0), default_value = "600000")]
    pub adopt_window_ms: Duration,
    /// Before a client that takes no bytes, answers no ping or sends no more of a body is dropped
    #[arg(long, alias = "writer-idle-timeout-ms", value_name = "MS", value_parser = millis(1))]
    #[arg(default_value = ms(server().stall_timeout))]
    pub stall_timeout_ms: Duration,
    /// For a TLS handshake, for a request's headers, and for a new connection to show a token
    #[arg(long, value_name = "MS", value_parser = millis(1), default_value = ms(server().header_timeout))]
    pub header_timeout_ms: Duration,
}

/// Flags of `qwen serve` that are accepted, so that its command lines keep working.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Needless {
    #[arg(long, hide = true, value_parser = value_parser!(u64).range(1..=1_000_000))]
    event_ring_size: Option<u64>,
    #[arg(long, hide = true, value_parser = value_parser!(u64).range(1..=256 << 20))]
    compacted_replay_max_bytes: Option<u64>,
    #[arg(long, hide = true, value_parser = value_parser!(u64).range(1..))]
    max_journal_events: Option<u64>,
    #[arg(long, hide = true, value_parser = value_parser!(u64).range(1..))]
    max_journal_bytes: Option<u64>,
    #[arg(long, hide = true, conflicts_with = "no_web")]
    web: bool,
    #[arg(long, hide = true)]
    http_bridge: bool,
}

impl Needless {
    /// Those that were given and would have changed something in `qwen serve`.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let sizes = [
            ("--event-ring-size", self.event_ring_size),
            ("--compacted-replay-max-bytes", self.compacted_replay_max_bytes),
            ("--max-journal-events", self.max_journal_events),
            ("--max-journal-bytes", self.max_journal_bytes),
        ];
        sizes.into_iter().filter_map(|(flag, size)| size.and(Some(flag)))
    }
}
