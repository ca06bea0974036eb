//! The daemon that `acpd connect` starts when it finds none.

use super::environment;
use crate::data_dir::DataDir;
use crate::locate::Target;
use acpd_bridge::agent::presets::AgentSpec;
use acpd_client::Endpoint;
use anyhow::{Context, bail};
use reqwest::Method;
use serde_json::json;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};

/// Holds the pid of a daemon that was started here, and is locked while one is being started.
const MARKER_FILE: &str = "on-demand";
const LOG_FILE: &str = "daemon.log";

/// Whether the daemon that runs on `dir` was started here, rather than by someone who chose its workspaces.
pub async fn holds(dir: DataDir) -> bool {
    let is_marked = move || {
        let marker = File::open(dir.0.join(MARKER_FILE)).ok()?;
        // Another editor's daemon can be found before that editor has marked it.
        marker.lock_shared().ok()?;
        Some(io::read_to_string(marker).ok()?.parse() == Ok(dir.address()?.pid))
    };
    tokio::task::spawn_blocking(is_marked).await.is_ok_and(|is_marked| is_marked == Some(true))
}

/// Returns once a daemon listens. Of several editors that come at once, one starts it.
pub async fn start(dir: &DataDir, agent: Option<&str>) -> anyhow::Result<()> {
    let (path, marker) = (dir.0.clone(), dir.0.join(MARKER_FILE));
    let lock = tokio::task::spawn_blocking(move || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let file = File::options().create(true).append(true).mode(0o600).open(path.join(MARKER_FILE))?;
        file.lock().map(|()| file)
    });
    let _lock = lock.await?.with_context(|| format!("cannot use the data directory {}", dir.0.display()))?;
    if dir.address().is_some() {
        return Ok(());
    }
    // The next editor may want another agent.
    let installed = agent.map(|_| AgentSpec::find_installed()).unwrap_or_default();
    let agents = agent.into_iter().chain(installed.iter().map(|spec| spec.name.as_str()));
    let flags = Vec::from_iter(agents.flat_map(|name| ["--agent", name]));
    // If another program holds the usual port, any will do: commands find it through the data directory.
    if launch(dir, &flags).await.is_err() {
        launch(dir, &[&flags[..], &["--port", "0"]].concat()).await?;
    }
    let address = dir.address().with_context(|| format!("the daemon cannot write to {}", dir.0.display()))?;
    // The agent that answers `initialize` works in this directory, and may need the editor's keys to start.
    let endpoint = Target { data_dir: Some(dir.0.clone()), ..Target::default() }.locate()?.endpoint()?;
    if let Some(first) =
        address.workspaces.first().filter(|first| std::env::current_dir().is_ok_and(|here| here.starts_with(first)))
        && let Err(cause) = environment::give(&endpoint, first, false).await
    {
        crate::text::note(format_args!("acpd: {cause:#}"));
    }
    Ok(fs::write(marker, address.pid.to_string())?)
}

async fn launch(dir: &DataDir, flags: &[&str]) -> anyhow::Result<()> {
    let log = dir.0.join(LOG_FILE);
    let stderr = File::options().create(true).write(true).truncate(true).mode(0o600).open(&log)?;
    // The shell leaves at once. Editors kill their agent's process group or descendants, and it is then in neither.
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", r#""$@" &"#, "sh"]).arg(std::env::current_exe()?).arg("serve").args(flags);
    // An agent that was started early would lack the editor's environment.
    command.arg("--no-preheat").env_clear().envs(environment::for_daemon());
    command.arg("--data-dir").arg(&dir.0).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr);
    let mut shell = command.spawn().context("cannot start a daemon")?;
    let stdout = shell.stdout.take().context("cannot start a daemon")?;
    shell.wait().await?;
    if BufReader::new(stdout).lines().next_line().await?.is_none() {
        let said = fs::read_to_string(log)?;
        bail!("cannot start a daemon: {}", said.trim().trim_start_matches("acpd: "));
    }
    Ok(())
}

/// Makes workspaces of the directories in a session's set-up that lie in none that lasts.
pub async fn admit(endpoint: &Endpoint, dir: &DataDir, directories: &[PathBuf]) -> anyhow::Result<()> {
    const ROUTE: &str = "/acpd/workspaces";
    let mut lasting: Vec<PathBuf> =
        serde_json::from_value(endpoint.call(Method::GET, ROUTE, None).await?["workspaces"].take())?;
    // The first is where this daemon was started, and another editor may start the next one elsewhere.
    if lasting.first().is_some_and(|first| !dir.added_workspaces().contains(first)) {
        lasting.remove(0);
    }
    for path in directories.iter().filter(|path| path.is_absolute()) {
        let path = path.canonicalize().with_context(|| format!("{} cannot be a workspace", path.display()))?;
        if !lasting.iter().any(|workspace| path.starts_with(workspace)) {
            endpoint.call(Method::POST, ROUTE, Some(&json!({"path": serde_json::to_value(&path)?}))).await?;
            dir.note_added(&path)?;
        }
    }
    Ok(())
}
