//! `acpd service`: has the system's service manager run the daemon for this user.

mod launchd;
mod systemd;

use crate::config::{Config, ConfigFile};
use crate::text::{note, print, safe_line};
use anyhow::{Context, bail, ensure};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const START_TIMEOUT: Duration = Duration::from_secs(20);
/// With the variables of `acpd serve`, these decide where the daemon finds its agents, its settings and its data.
const PASSED_ON: [&str; 5] = ["PATH", "LANG", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
/// These may hold a secret, or are meant for the other commands.
const HELD_BACK: [&str; 3] = ["ACPD_TOKEN", "ACPD_URL", "ACPD_NOTIFY_URL"];
/// A variable whose name ends like this is probably one that an agent needs.
const AGENTS_VARIABLES: [&str; 4] = ["_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "HTTPS_PROXY"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run what `acpd serve` would run here, now and at each login, with this PATH
    Install {
        /// The flags of `acpd serve`, and the agent's command after `--`
        #[arg(value_name = "FLAGS", trailing_var_arg = true, allow_hyphen_values = true)]
        _flags: Vec<String>,
    },
    /// Stop the service and remove it; sessions and settings stay
    Uninstall,
}

/// What the service manager is to run. No part of it has a control character.
struct Service {
    program: String,
    /// Those after `serve`.
    arguments: Vec<String>,
    directory: String,
    data_dir: String,
    variables: Vec<(String, String)>,
    /// The person's own file of further variables.
    keys_file: String,
}

/// The ways of systemd or of launchd. A command is a program and its arguments.
struct Manager {
    file: PathBuf,
    text: fn(&Service) -> String,
    enable: Vec<Vec<String>>,
    start: Vec<String>,
    disable: Vec<String>,
    /// Where the daemon's messages go.
    log: String,
    advice: Option<&'static str>,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let home = std::env::home_dir().context("there is no home directory")?;
        let manager = if cfg!(target_os = "macos") { launchd::manager(&home) } else { systemd::manager()? };
        match self {
            // The parser would drop a `--` that comes first.
            Command::Install { .. } => install(&manager, &home, std::env::args().skip(3).collect()).await,
            Command::Uninstall => uninstall(&manager),
        }
    }
}

async fn install(manager: &Manager, home: &Path, arguments: Vec<String>) -> anyhow::Result<()> {
    let mut own_flags = arguments.iter().take_while(|word| *word != "--");
    let has_token = own_flags.any(|word| word == "--token" || word.starts_with("--token="));
    ensure!(!has_token, "the service's file would show the token; use --token-file, or `acpd token create`");
    let config = Config::load(arguments.iter().map(Into::into).collect(), None)?;
    let (here, home) = (std::env::current_dir()?, home.canonicalize()?);
    ensure!(
        !config.flags.workspace.is_empty() || !home.starts_with(&here),
        "the agent would get all of {}. Run this in a project, or name your projects, as in --workspace ~/src",
        here.display()
    );
    let service = Service::here(arguments, &here, &config.data_dir.0)?;

    let written = || {
        manager.file.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&manager.file)?;
        file.write_all((manager.text)(&service).as_bytes())
    };
    let is_new = !manager.file.exists();
    written().with_context(|| format!("cannot write {}", manager.file.display()))?;
    if let Err(cause) = manager.enable.iter().try_for_each(|command| run(command)) {
        is_new.then(|| fs::remove_file(&manager.file));
        return Err(cause);
    }
    let workspaces = Vec::from_iter(config.workspaces.iter().map(|path| path.to_string_lossy()));
    let agents = Vec::from_iter(config.agents.iter().map(|agent| agent.name.as_str()));
    let (file, agents, workspaces) = (manager.file.display(), agents.join(", "), workspaces.join(", "));
    print(safe_line(&format!("Wrote {file}, which serves {agents} in {workspaces}.")))?;
    name_missing_keys(&service.keys_file);
    manager.advice.into_iter().for_each(note);
    if config.data_dir.address().is_some() {
        let next = "To end its turns and start the service, run `acpd stop`, and then this command again.";
        return Ok(print(format_args!("A daemon is running already, and keeps its settings. {next}"))?);
    }
    run(&manager.start)?;
    let started = async {
        loop {
            match config.data_dir.address() {
                Some(address) => break address,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    let address = tokio::time::timeout(START_TIMEOUT, started).await;
    let address = address.ok().with_context(|| format!("the service has not started; see {}", manager.log))?;
    Ok(print(format_args!("acpd is listening on {}. For its messages, see {}.", address.url, manager.log))?)
}

fn uninstall(manager: &Manager) -> anyhow::Result<()> {
    if !manager.file.exists() {
        return Ok(print(format_args!("There is no service in {}.", manager.file.display()))?);
    }
    // A service that is not loaded cannot be stopped, and its file should still go.
    if let Err(cause) = run(&manager.disable) {
        note(format_args!("acpd: {cause:#}"));
    }
    fs::remove_file(&manager.file).with_context(|| format!("cannot remove {}", manager.file.display()))?;
    Ok(print(format_args!("Removed {}. Your sessions and settings stay.", manager.file.display()))?)
}

impl Service {
    fn here(arguments: Vec<String>, directory: &Path, data_dir: &Path) -> anyhow::Result<Self> {
        let text = |path: &Path| path.to_str().map(String::from).with_context(|| format!("{path:?} is not UTF-8"));
        // A package manager's link outlasts the version that it leads to.
        let own = std::env::current_exe()?.canonicalize()?;
        let on_path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let mut links = on_path.iter().filter(|entry| entry.is_absolute()).map(|entry| entry.join("acpd"));
        let program = links.find(|link| link.canonicalize().is_ok_and(|real| real == own)).unwrap_or(own);
        let is_passed =
            |name: &str| PASSED_ON.contains(&name) || name.starts_with("ACPD_") && !HELD_BACK.contains(&name);
        let service = Service {
            program: text(&program)?,
            arguments,
            directory: text(directory)?,
            data_dir: text(data_dir)?,
            variables: variables().filter(|(name, _)| is_passed(name)).collect(),
            keys_file: text(&ConfigFile::usual_path().context("there is no home directory")?.with_file_name("env"))?,
        };
        let values = service.variables.iter().flat_map(|(name, value)| [name, value]);
        let paths = [&service.program, &service.directory, &service.data_dir, &service.keys_file];
        if let Some(odd) = values.chain(paths).chain(&service.arguments).find(|it| it.contains(char::is_control)) {
            bail!("a service's file cannot hold the control character in {odd:?}");
        }
        Ok(service)
    }
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// Secrets are never copied to a file unasked.
fn name_missing_keys(keys_file: &str) {
    let kept = fs::read_to_string(keys_file).unwrap_or_default();
    let is_needed = |name: &str| name == "ACPD_NOTIFY_URL" || AGENTS_VARIABLES.iter().any(|end| name.ends_with(end));
    let missing =
        variables().map(|(name, _)| name).filter(|name| is_needed(name) && !kept.contains(&format!("{name}=")));
    let missing = Vec::from_iter(missing).join(", ");
    if !missing.is_empty() {
        note(safe_line(&format!(
            "The service does not get {missing}. If it should, add lines NAME=VALUE to {keys_file}."
        )));
    }
}

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(Into::into).collect()
}

fn run(command: &[String]) -> anyhow::Result<()> {
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    let ended = match std::process::Command::new(program).args(arguments).output() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => bail!("this machine has no {program}; run `acpd serve`"),
        ended => ended.with_context(|| format!("cannot run {program}"))?,
    };
    let said = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "`{}` failed: {}", command.join(" "), said.trim());
    Ok(())
}
