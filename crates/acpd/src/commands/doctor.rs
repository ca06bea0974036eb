//! `acpd doctor`.

use super::remote::{self, Finder};
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::locate::{Found, Target};
use crate::text::{DIM, GREEN, Paint, RED, print, safe, safe_json};
use acpd_bridge::agent::presets::{AgentSpec, Known};
use acpd_client::{Client, Error, error_kind};
use acpd_wire::extension::{GetSandboxStatus, GetStatus, SandboxStatus};
use acpd_wire::{RpcError, method};
use anyhow::{Context, bail};
use rustix::fs::Access;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader};

/// Room for a few of the largest messages.
const MIN_FREE_BYTES: u64 = 100 * 1024 * 1024;
/// The daemon gives an agent a minute to start, and another to make a session.
const AGENT_TIMEOUT: Duration = Duration::from_secs(130);

/// Check the daemon, its data directory, and each agent's start and sign-in
///
/// It makes a session with each agent and deletes it again; no prompt is sent. With no daemon running, it tries the
/// agents on a temporary one. It exits 0 unless something that is configured is broken.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd doctor")]
pub struct Doctor {
    /// Print each finding as a line of JSON
    #[arg(long)]
    json: bool,
    /// Also read every session's log, and name each that is damaged
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Ok,
    Note,
    Broken,
}

struct Report {
    json: bool,
    is_broken: bool,
}

impl Doctor {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut report = Report { json: self.json, is_broken: false };
        let served = match self.target.find() {
            Ok(Found::Running(daemon)) => {
                daemon.data_dir.iter().try_for_each(|dir| report.data_dir(dir))?;
                self.verify.then(|| report.logs(daemon.data_dir.as_deref())).transpose()?;
                let served = report.daemon(&self.target, Some(&daemon.url)).await?;
                served.filter(|_| daemon.data_dir.is_some_and(|dir| !DataDir(dir).is_a_hubs()))
            }
            Ok(Found::Stopped(dir)) => {
                report.data_dir(&dir.0)?;
                self.verify.then(|| report.logs(Some(&dir.0))).transpose()?;
                report.add(Verdict::Note, "daemon", "none is running", "Start one with `acpd serve`.")?;
                report.port()?;
                report.trial(&self.target).await?
            }
            Err(cause) => report.add(Verdict::Broken, "settings", &format!("{cause:#}"), "").map(|()| None)?,
        };
        served.iter().try_for_each(|served| report.presets(served))?;
        Ok(if report.is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

impl Report {
    /// The checks go on for a reader that has left, since the exit code is their result.
    fn add(&mut self, verdict: Verdict, subject: &str, finding: &str, remedy: &str) -> io::Result<()> {
        self.is_broken |= verdict == Verdict::Broken;
        let printed = self.print(verdict, subject, finding, remedy);
        printed.or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) })
    }

    fn print(&self, verdict: Verdict, subject: &str, finding: &str, remedy: &str) -> io::Result<()> {
        let (word, style) = match verdict {
            Verdict::Ok => ("ok", GREEN),
            Verdict::Note => ("note", DIM),
            Verdict::Broken => ("broken", RED),
        };
        if self.json {
            return print(safe_json(
                &json!({"verdict": word, "subject": subject, "finding": finding, "remedy": remedy}),
            ));
        }
        let text = safe(format!("{subject}: {}\n{remedy}", finding.trim_end()).trim_end()).replace('\n', "\n        ");
        print(format_args!("{}{text}", Paint::of(&io::stdout()).with(style, format_args!("{word:<8}"))))
    }

    fn data_dir(&mut self, dir: &Path) -> io::Result<()> {
        let subject = format!("data directory {}", dir.display());
        let mut broken = |finding: &str, remedy: &str| self.add(Verdict::Broken, &subject, finding, remedy);
        let absolute = std::path::absolute(dir)?;
        let nearest = absolute.ancestors().find(|path| path.exists()).unwrap_or(dir);
        let free = rustix::fs::statvfs(nearest).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if !nearest.is_dir() || rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_err() {
            let finding = format!("{} is not a directory that you can write to", nearest.display());
            broken(&finding, "Mend its owner or mode, or choose another with --data-dir.")
        } else if free < MIN_FREE_BYTES {
            broken(
                &format!("only {} MiB are free", free >> 20),
                "Make room, with `acpd rm` or `acpd serve --retain-for`.",
            )
        } else if !dir.exists() {
            self.add(Verdict::Ok, &subject, "will be made at the first start", "")
        } else if let Err(cause) = acpd_bridge::DataDir::check_format(dir) {
            broken(&cause.to_string(), "Use the acpd that wrote it, or choose another with --data-dir.")
        } else if dir.metadata()?.permissions().mode() & 0o077 != 0 {
            broken("other users can enter it", "It holds every transcript: run `chmod 700` on it.")
        } else {
            self.add(Verdict::Ok, &subject, "private and writable", "")
        }
    }

    fn logs(&mut self, dir: Option<&Path>) -> io::Result<()> {
        let Some(dir) = dir else {
            let remedy = "Run it on the daemon's machine, with --data-dir in place of --url.";
            return self.add(Verdict::Broken, "logs", "they cannot be verified over the network", remedy);
        };
        let logs = match acpd_bridge::DataDir::logs_in(dir) {
            Ok(logs) => logs,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(cause) => return self.add(Verdict::Broken, "logs", &format!("they cannot be listed: {cause}"), ""),
        };
        let mut sound = 0;
        for (session, log) in logs {
            let finding = match acpd_bridge::read_log(&log, |_| Ok(())) {
                Ok(damage) if damage.is_none() => {
                    sound += 1;
                    continue;
                }
                // The session has just been deleted.
                _ if !log.exists() => continue,
                Ok(damage) => damage.to_string(),
                Err(cause) => format!("its log cannot be read: {cause}"),
            };
            let remedy = format!("To mend it, stop the daemon and restore {} from a backup.", log.display());
            self.add(Verdict::Broken, &format!("session {session}"), &finding, &remedy)?;
        }
        self.add(Verdict::Ok, "logs", &format!("{sound} verified as sound"), "")
    }

    /// The trial runs on a free port, and reports a configuration that does not load.
    fn port(&mut self) -> io::Result<()> {
        let Ok(Config { address, .. }) = Config::load(Vec::new(), None) else { return Ok(()) };
        let Err(cause) = std::net::TcpListener::bind(address) else { return Ok(()) };
        let finding = format!("`acpd serve` could not listen on {address}: {cause}");
        self.add(Verdict::Note, "address", &finding, "Choose another with --port or --hostname.")
    }

    /// A daemon's link to its hub, or a hub's hosts.
    async fn hub(&mut self, target: &Target) -> anyhow::Result<()> {
        let status = match target.locate()?.call(reqwest::Method::GET, "/acpd/status", None).await {
            Ok(status) => status,
            Err(cause) => return Ok(self.add(Verdict::Note, "hub", &format!("not checked: {cause:#}"), "")?),
        };
        if let Some(link) = status.get("hub") {
            let (verdict, remedy) = match link["connected"] == true {
                true => (Verdict::Ok, ""),
                // That cause has its own remedy.
                false if crate::text::str_of(&link["error"]).contains("acpd hub leave") => (Verdict::Broken, ""),
                false => (Verdict::Broken, "The daemon keeps trying. Check the hub, and HTTPS_PROXY if you need one."),
            };
            self.add(verdict, "hub", &super::status::hub_link(link), remedy)?;
        } else if status["isHub"] == true {
            let finding = format!("{} of {} hosts are online", status["hostsOnline"], status["hosts"]);
            self.add(Verdict::Ok, "hub", &finding, "`acpd doctor --host NAME` checks one.")?;
        }
        Ok(())
    }

    /// Gives the names of its agents, if it answers. A temporary daemon has no `url` worth telling.
    async fn daemon(&mut self, target: &Target, url: Option<&str>) -> anyhow::Result<Option<Vec<String>>> {
        let reached = async {
            let mut client = Finder::new(target, None)?.connect().await?;
            anyhow::Ok((client.call_typed(&GetStatus {}).await?, client))
        };
        let (status, mut client) = match reached.await {
            Ok(reached) => reached,
            Err(cause) if cause.to_string().contains(acpd_server::INSIDER_REFUSAL) => {
                let finding =
                    "it answers, but nothing more was checked, since this runs inside one of its agents or terminals";
                let remedy = "Run `acpd doctor` in your own terminal, or pass a token with --token-file.";
                return Ok(self.add(Verdict::Note, "daemon", finding, remedy).map(|()| None)?);
            }
            Err(cause) => {
                let remedy = match cause.downcast_ref() {
                    Some(Error::Refused { status: 401, .. }) => "Check --token, --token-file and ACPD_TOKEN.",
                    _ => "Check --url or ACPD_URL, and that `acpd serve` is running there with /acp on.",
                };
                return Ok(self.add(Verdict::Broken, "daemon", &format!("{cause:#}"), remedy).map(|()| None)?);
            }
        };
        match (url, status.version.as_str()) {
            (None, _) => {}
            (Some(url), env!("CARGO_PKG_VERSION")) => {
                self.add(Verdict::Ok, "daemon", &format!("answers at {url}"), "")?
            }
            (Some(url), other) => {
                let finding = format!("answers at {url}, but is version {other}");
                self.add(Verdict::Note, "daemon", &finding, "`acpd restart` runs the binary that is now on its disk.")?;
            }
        }
        if url.is_some() {
            self.hub(target).await?;
        }
        // An older daemon does not know the question.
        match client.call_typed(&GetSandboxStatus {}).await {
            Ok(SandboxStatus { failure: None, .. }) => {
                self.add(Verdict::Ok, "sandbox", "sessions can be confined", "")?
            }
            Ok(SandboxStatus { failure: Some(failure), imposed }) => {
                self.add(if imposed { Verdict::Broken } else { Verdict::Note }, "sandbox", &failure, "")?
            }
            Err(_) => {}
        }
        let mut names = Vec::new();
        let workspace = status.workspaces.first().cloned().unwrap_or_default();
        for agent in &status.agents {
            let (name, subject) = (agent.name.as_str(), format!("agent {}", agent.name));
            let tried = tokio::time::timeout(AGENT_TIMEOUT, try_agent(&mut client, name, &workspace));
            let (verdict, finding, remedy) = diagnose(name, tried.await.unwrap_or(Err(Error::Closed)));
            let verdict = if agent.is_spare && verdict == Verdict::Broken { Verdict::Note } else { verdict };
            self.add(verdict, &subject, &finding, &remedy)?;
            let demo = ["it is built in, and has no model behind it; install an agent to do real work".to_owned()];
            let notes = if name == crate::demo::NAME { &demo[..] } else { &agent.notes };
            notes.iter().try_for_each(|note| self.add(Verdict::Note, &subject, note, ""))?;
            names.push(name.to_owned());
        }
        Ok(Some(names))
    }

    /// Checks the configuration and the agents on a daemon of its own, which leaves nothing behind.
    async fn trial(&mut self, target: &Target) -> anyhow::Result<Option<Vec<String>>> {
        let dir = DataDir(std::env::temp_dir().join(format!("acpd-doctor-{}", uuid::Uuid::new_v4().simple())));
        let served = match start_trial(&dir).await {
            Ok(mut daemon) => {
                let served = self.daemon(&Target { data_dir: Some(dir.0.clone()), ..target.clone() }, None).await;
                if let Some(pid) = daemon.id().and_then(|pid| Pid::from_raw(pid.cast_signed())) {
                    kill_process(pid, Signal::TERM)?;
                }
                daemon.wait().await?;
                served
            }
            Err(cause) => {
                self.add(
                    Verdict::Broken,
                    "configuration",
                    &format!("{cause:#}"),
                    "`acpd serve` would fail in the same way.",
                )?;
                Ok(None)
            }
        };
        let _ = std::fs::remove_dir_all(&dir.0);
        let _ = std::fs::remove_dir_all(dir.0.with_added_extension("sandboxes"));
        served
    }

    fn presets(&mut self, served: &[String]) -> io::Result<()> {
        let installed = AgentSpec::find_installed();
        Known::ALL.into_iter().filter(|known| !served.iter().any(|name| name == known.name())).try_for_each(|known| {
            let finding = match installed.iter().any(|spec| spec.name == known.name()) {
                true => format!("installed, but not served (acpd serve --agent {})", known.name()),
                false => format!("not installed (npm install -g {})", known.package()),
            };
            self.add(Verdict::Note, &format!("agent {}", known.name()), &finding, "")
        })
    }
}

async fn start_trial(dir: &DataDir) -> anyhow::Result<tokio::process::Child> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(["serve", "--hostname", "127.0.0.1", "--port", "0", "--no-preheat", "--data-dir"]).arg(&dir.0);
    let mut daemon = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = daemon.stdout.take().zip(daemon.stderr.take()).context("cannot start a daemon")?;
    let last_words = tokio::spawn(async move {
        let (mut lines, mut said) = (BufReader::new(stderr).lines(), String::new());
        while let Ok(Some(line)) = lines.next_line().await {
            said = if line.starts_with("acpd: ") { line } else { said + "\n" + &line };
        }
        said
    });
    if BufReader::new(stdout).lines().next_line().await?.is_none() {
        bail!("{}", last_words.await?.trim().trim_start_matches("acpd: "));
    }
    Ok(daemon)
}

/// ACP has no sure way to ask about a sign-in, but agents refuse a session without one.
async fn try_agent(client: &mut Client, name: &str, cwd: &Path) -> Result<(), Error> {
    let session = remote::new_session(client, cwd, Some(name.into())).await?;
    // A role that may not delete leaves an empty session, which says nothing about the agent.
    let _ = client.call(method::DELETE, json!({"sessionId": session})).await;
    Ok(())
}

fn diagnose(name: &str, tried: Result<(), Error>) -> (Verdict, String, String) {
    let known = Known::ALL.into_iter().find(|known| known.name() == name);
    let Err(cause) = tried else { return (Verdict::Ok, "starts, and opens a session".into(), String::new()) };
    let error = cause.to_rpc();
    let (verdict, remedy) = match (error_kind(&error).as_deref(), known) {
        (Some("forbidden"), _) => (Verdict::Note, "It was not tried; use a token that may create sessions.".into()),
        // The daemon has added how to sign in.
        _ if error.code == RpcError::AUTH_REQUIRED => (Verdict::Broken, String::new()),
        (Some("sandbox_unavailable"), _) => (Verdict::Broken, String::new()),
        (Some("agent_unavailable"), Some(known)) => {
            (Verdict::Broken, format!("Install it on the daemon's PATH: npm install -g {}", known.package()))
        }
        _ => (Verdict::Broken, "Run its command by hand on the daemon's machine, and mend what it reports.".into()),
    };
    (verdict, cause.to_string(), remedy)
}
