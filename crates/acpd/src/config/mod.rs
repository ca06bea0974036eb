//! Turns flags, variables and `acpd.toml` into all that a daemon needs. Nothing here writes, locks or binds.

mod agents;
mod file;
mod flags;
mod layers;
pub mod values;

pub use file::{ConfigFile, resolve};
pub use flags::{DEFAULT_PORT, Flags};

use crate::conceal::is_masked;
use crate::data_dir::{DataDir, read_token};
use acpd_bridge::agent::presets::AgentSpec;
use acpd_bridge::catalog::{TokenDigest, token_digest};
use acpd_bridge::permission::rules::Rules;
use acpd_bridge::{Policy, SandboxSettings, Settings};
use acpd_server::{Acme, Options, StartError, TlsFiles};
use anyhow::{Context, anyhow, bail, ensure};
use layers::Layers;
use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

/// How long a start waits for a workspace's file system. Running turns reach no client meanwhile.
const WORKSPACE_PATIENCE: Duration = Duration::from_secs(3);
/// A shorter token can be guessed, since a right guess is never slowed.
pub const STRONG_TOKEN_CHARS: usize = 16;
pub const WEAK_TOKEN: &str = "The token is short enough to be guessed. Use `acpd token create` instead.";

pub struct Config {
    pub flags: Flags,
    pub address: SocketAddr,
    pub data_dir: DataDir,
    /// Canonical; there is at least one.
    pub workspaces: Vec<PathBuf>,
    /// The default comes first; there is at least one.
    pub agents: Vec<AgentSpec>,
    /// The shared token, if the operator gave one.
    pub token: Option<TokenDigest>,
    /// Files that no client may read or write.
    pub private_paths: Vec<PathBuf>,
    pub rules: Rules,
    pub settings: Settings,
    pub options: Options,
    /// What the operator should be told at start-up.
    pub notes: Vec<String>,
}

impl Config {
    /// `arguments` are those after `serve`. `masked` stands for a token that an earlier image of the daemon has masked.
    pub fn load(arguments: Vec<OsString>, masked: Option<TokenDigest>) -> anyhow::Result<Config> {
        let mut layers = Layers::new(arguments)?;
        let mut flags = layers.flags()?;
        let file = ConfigFile::find(flags.config.as_deref())?;
        if let Some(file) = &file {
            layers.add_file(file)?;
            flags = layers.flags()?;
        }
        let mut notes = layers.misspelt_variables();
        notes.extend(flags.needless.given().map(|flag| format!("{flag} has no effect: acpd keeps every event.")));

        let address = layers.blame("hostname", address(&flags))?;
        let workspaces = layers.blame("workspace", workspaces(&flags))?;
        let data_dir = match &flags.data_dir {
            Some(path) => DataDir(absolute(path)?),
            None => DataDir::default_for(flags.port, &workspaces[0])?,
        };
        ensure!(!data_dir.is_a_hubs(), "{} is a hub's; give the daemon a --data-dir of its own", data_dir.0.display());
        let token = shared_token(flags.token.as_deref(), flags.token_file.as_deref());
        let token = layers.blame("token", layers.blame("token-file", token))?;
        if !address.ip().is_loopback() && token.as_ref().is_some_and(|token| token.len() < STRONG_TOKEN_CHARS) {
            notes.push(WEAK_TOKEN.into());
        }
        let token = match token {
            Some(token) if is_masked(&token) => {
                Some(masked.context("the token is only asterisks, as `ps` shows it; give the real one")?)
            }
            token => token.as_deref().map(token_digest),
        };
        let secret_files = [file.as_ref().map(|file| &file.path), flags.tls_key.as_ref(), flags.token_file.as_ref()];
        let mut private_paths = secret_files.into_iter().flatten().map(absolute).collect::<Result<Vec<_>, _>>()?;
        // Another daemon's data, or a file that the next start would read, is as dangerous as this one's.
        private_paths.extend(DataDir::root().into_iter().chain(ConfigFile::usual_path()));
        let ConfigFile { agents: tables, rules, .. } = file.unwrap_or_default();
        let named = layers.blame("agent", flags.agent.iter().map(|name| agents::by_name(name, &tables)).collect())?;
        let agents = agents::choose(&flags, if flags.agent.is_empty() { tables } else { named }, &mut notes)?;
        let settings = settings(&flags, &agents, &workspaces[0], &mut notes)?;
        let options = Options { hub_file: Some(data_dir.0.join("hub.json")), ..options(&flags)? };
        if flags.no_auth && options.is_published_elsewhere() {
            notes.push("--no-auth has no effect: behind --public-url, a request may come from anywhere.".into());
        } else if flags.no_auth {
            notes.push("With --no-auth, every user and program on this machine can run commands as you.".into());
        }
        Ok(Config {
            flags,
            address,
            data_dir,
            workspaces,
            agents,
            token,
            private_paths,
            rules,
            settings,
            options,
            notes,
        })
    }
}

/// Of a name's addresses the IPv4 one wins, which is where most clients look for `localhost`.
pub fn resolve_address(hostname: &str, port: u16) -> anyhow::Result<SocketAddr> {
    let name = hostname.trim_matches(['[', ']']);
    let found = (name, port).to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.with_context(|| format!("--hostname {name:?} is not an address, nor a name that has one"))
}

/// The name that a listener was bound by, unless that was an address.
pub fn bound_name(hostname: &str) -> Option<String> {
    hostname.trim_matches(['[', ']']).parse::<IpAddr>().is_err().then(|| hostname.into())
}

fn address(flags: &Flags) -> anyhow::Result<SocketAddr> {
    let address = resolve_address(&flags.hostname, flags.port)?;
    ensure!(!flags.no_auth || address.ip().is_loopback(), StartError::OpenToTheNetwork(address.ip()));
    Ok(address)
}

fn workspaces(flags: &Flags) -> anyhow::Result<Vec<PathBuf>> {
    let here = [PathBuf::from(".")];
    let mut workspaces = Vec::new();
    for given in if flags.workspace.is_empty() { &here[..] } else { &flags.workspace } {
        let spelled = absolute(given)?;
        let found = unless_hung(spelled.clone(), |path| path.canonicalize().map(|path| (path.is_dir(), path)));
        // The bridge keeps a workspace whose mount hangs, and looks at it again when it answers.
        let found = found.unwrap_or(Ok((true, spelled)));
        let (is_dir, path) = found.with_context(|| format!("the workspace {} cannot be used", given.display()))?;
        ensure!(is_dir, "the workspace {} is not a directory", given.display());
        if !workspaces.contains(&path) {
            workspaces.push(path);
        }
    }
    Ok(workspaces)
}

/// Gives `None` if `look` has not returned after a while. Its thread is then left behind.
fn unless_hung<T: Send + 'static>(path: PathBuf, look: impl FnOnce(&Path) -> T + Send + 'static) -> Option<T> {
    let (sender, answer) = std::sync::mpsc::sync_channel(1);
    std::thread::spawn(move || sender.send(look(&path)));
    answer.recv_timeout(WORKSPACE_PATIENCE).ok()
}

pub fn shared_token(given: Option<&str>, file: Option<&Path>) -> anyhow::Result<Option<String>> {
    let given = given.map(|token| token.trim().to_owned());
    let Some(token) = file.map(read_token).transpose()?.or(given) else { return Ok(None) };
    ensure!(!token.is_empty(), "the token is empty; give one, or leave the setting out");
    let fits_header = token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    ensure!(fits_header, "the token must be one line of ASCII, or no client could send it");
    Ok(Some(token))
}

fn settings(
    flags: &Flags,
    agents: &[AgentSpec],
    workspace: &Path,
    notes: &mut Vec<String>,
) -> anyhow::Result<Settings> {
    let (limits, times, usual) = (&flags.limits, &flags.times, Settings::default());
    let (mut policy, mut quorum) = (flags.permission_policy, flags.consensus_quorum);
    for agent in agents {
        if policy.is_none() {
            let agent = agent.clone();
            let qwens = unless_hung(workspace.into(), move |workspace| agent.qwen_policy(workspace));
            // A policy in the workspace's settings may be stricter than the default, so it is never guessed.
            let qwens = qwens.with_context(|| {
                format!(
                    "the settings in {} did not answer; check its mount, or give --permission-policy",
                    workspace.display()
                )
            })??;
            (policy, quorum) = (qwens.policy, quorum.or(qwens.quorum));
        }
    }
    if flags.consensus_quorum.is_some() && policy != Some(Policy::Consensus) {
        notes.push("--consensus-quorum has no effect without --permission-policy consensus.".into());
    }
    let unless_zero = |time: Duration| Some(time).filter(|time| !time.is_zero());
    let reap_interval = unless_zero(times.session_reap_interval_ms);
    Ok(Settings {
        max_sessions: limits.max_sessions,
        max_agents: limits.max_agents,
        max_pending_prompts: limits.max_pending_prompts_per_session,
        max_open_requests: limits.max_open_requests_per_session,
        max_readers: limits.max_readers_per_session,
        max_line_bytes: limits.max_line_bytes,
        initialize_timeout: times.initialize_timeout_ms,
        restore_timeout: times
            .session_restore_timeout_ms
            .unwrap_or(usual.restore_timeout.max(times.initialize_timeout_ms)),
        prompt_deadline: unless_zero(times.prompt_deadline_ms),
        resume_after_limit: flags.resume_after_limit,
        permission_timeout: unless_zero(times.permission_response_timeout_ms),
        cancel_grace: times.cancel_grace_ms,
        restart_grace: times.restart_grace_ms,
        session_idle_timeout: reap_interval.and(unless_zero(times.session_idle_timeout_ms)),
        reap_interval: reap_interval.unwrap_or(usual.reap_interval),
        draft_life: usual.draft_life,
        channel_idle_timeout: times.channel_idle_timeout_ms,
        preheat: !flags.no_preheat,
        isolation: flags.isolation,
        policy: policy.unwrap_or_default(),
        quorum,
        fs: flags.fs,
        terminal: flags.terminal,
        session_shell: flags.enable_session_shell,
        checkpoints: !flags.no_checkpoints,
        checkpoint_max_file_bytes: flags.checkpoint_max_file_bytes,
        checkpoint_max_bytes: flags.checkpoint_max_bytes,
        checkpoint_timeout: times.checkpoint_timeout_ms,
        worktree_dir: flags.worktree_dir.clone(),
        worktree_setup: flags.worktree_setup.clone(),
        sandbox: SandboxSettings {
            enabled: flags.sandbox,
            // A relative path starts at each session's directory.
            read: flags.sandbox_read.iter().map(|path| resolve(Path::new(""), path)).collect(),
            write: flags.sandbox_write.iter().map(|path| resolve(Path::new(""), path)).collect(),
            env: flags.sandbox_env.clone(),
            network: flags.sandbox_network.concat(),
        },
        retain_for: flags.retain_for,
        retain_bytes: flags.retain_bytes,
        names: &flags::NAMES,
    })
}

/// The two ways to serve HTTPS, of which at most one is chosen.
pub fn certificate(
    cert: Option<&Path>,
    key: Option<&Path>,
    domain: Option<&str>,
    directory: &str,
) -> anyhow::Result<(Option<TlsFiles>, Option<Acme>)> {
    let tls = match (cert, key) {
        (Some(cert), Some(key)) => Some(TlsFiles { cert: cert.into(), key: key.into() }),
        (None, None) => None,
        _ => bail!("--tls-cert and --tls-key go together"),
    };
    let acme = domain.map(|domain| Acme { domain: domain.into(), directory: directory.into() });
    ensure!(tls.is_none() || acme.is_none(), "--acme-domain gets its own certificate, so leave out --tls-cert");
    tls.as_ref().map(TlsFiles::check).transpose()?;
    Ok((tls, acme))
}

fn options(flags: &Flags) -> anyhow::Result<Options> {
    let (cert, key) = (flags.tls_cert.as_deref(), flags.tls_key.as_deref());
    let (tls, acme) = certificate(cert, key, flags.acme_domain.as_deref(), &flags.acme_directory)?;
    // The authority checks port 443, so that is where the name leads, whichever port it is forwarded to.
    let public_url = flags.public_url.clone().or(acme.as_ref().map(|acme| format!("https://{}", acme.domain)));
    let lets_any_site_in = flags.allow_origin.iter().chain(&flags.allow_host).any(|allowed| allowed == "*");
    ensure!(
        !(flags.no_auth && lets_any_site_in),
        "--no-auth with `*` in --allow-origin or --allow-host would let every web page run commands here"
    );
    // Checked here because the parser's complaint would quote it, and it may hold a password.
    let notify_url = flags.notify_url.as_deref().map(values::http_url).transpose();
    let notify_url = notify_url.map_err(|cause| anyhow!("--notify-url is wrong: {cause}"))?;
    Ok(Options {
        acp_http: !flags.no_acp_http,
        web: !flags.no_web,
        session_scope: flags.session_scope,
        max_body_bytes: flags.limits.max_body_bytes,
        max_connections: flags.limits.max_connections,
        stall_timeout: flags.times.stall_timeout_ms,
        header_timeout: flags.times.header_timeout_ms,
        base_path: flags.base_path.clone().unwrap_or_default(),
        public_url: public_url.as_ref().map(|url| with_base_path(url, flags.base_path.as_deref())),
        allow_hosts: flags.allow_host.iter().cloned().chain(bound_name(&flags.hostname)).collect(),
        allow_origins: flags.allow_origin.clone(),
        require_auth: flags.require_auth,
        tls,
        acme,
        hub_file: None,
        notify_url: notify_url.map(String::from),
        notify_format: flags.notify_format,
        notify_delay: flags.notify_delay_ms,
        notify_details: flags.notify_details,
        allow_push_origins: flags.allow_push_origin.clone(),
    })
}

/// A public URL with no path of its own leads to the base path.
fn with_base_path(url: &str, base_path: Option<&str>) -> String {
    let has_path = url.matches('/').count() > 2;
    format!("{url}{}", base_path.filter(|_| !has_path).unwrap_or_default())
}
