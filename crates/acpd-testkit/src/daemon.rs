//! The real binary, in a scratch directory, in front of the scripted agent.

use crate::process::{self, Process};
use crate::{Endpoint, Signal, Store, eventually, within};
use rustix::process::Resource;
use serde_json::Value;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::{env, thread};
use tempfile::TempDir;

/// The shared token of every test daemon, unless it is built [`without`](DaemonBuilder::without) `--token`.
pub const TOKEN: &str = "test-token-0123456789abcdef";

const NOBODY: u32 = 65534;

/// `$TESTED_ACPD` names another binary, such as a packaged one.
pub fn acpd_binary() -> PathBuf {
    let built = || env::var_os("CARGO_BIN_EXE_acpd-under-test");
    env::var_os("TESTED_ACPD").or_else(built).expect("run this suite with `cargo test`").into()
}

pub fn script_agent_binary() -> PathBuf {
    env::var_os("CARGO_BIN_EXE_script-agent").expect("run this suite with `cargo test`").into()
}

/// A daemon and its scratch directory. It derefs to its [`Endpoint`]. Dropping it kills every process that it led to.
pub struct Daemon {
    pub endpoint: Endpoint,
    /// The scripted agent's gates, journal and configuration.
    pub agent: Store,
    /// Holds `home`, `workspace` and `data`. A test may put its own files beside them.
    pub root: PathBuf,
    pub home: PathBuf,
    pub data: PathBuf,
    /// The flags of the next start, before the agent's command.
    pub args: Vec<String>,
    /// Flags with their values, each left out if `args` has it.
    defaults: Vec<(&'static str, String)>,
    agent_command: Vec<String>,
    env: Vec<(String, String)>,
    program: Vec<String>,
    acpd: PathBuf,
    script_agent: PathBuf,
    /// The user and group to run as, if not the test's own.
    user: Option<u32>,
    caps: Vec<(Resource, u64)>,
    child: Option<Child>,
    /// Those that were its descendants when it was signalled, and may be orphans now.
    known: Vec<Process>,
    _scratch: TempDir,
}

/// In every string given to a builder, `$ROOT`, `$WORKSPACE`, `$ACPD`, `$AGENT` (the scripted agent's binary) and `$STORE`
/// (its argument, the directory behind [`Daemon::agent`]) are filled in.
pub struct DaemonBuilder(Daemon);

/// A daemon that exited before it listened.
#[derive(Debug)]
pub struct Failure {
    pub status: ExitStatus,
    pub stderr: String,
}

impl DaemonBuilder {
    /// More flags for `serve`. They replace the defaults of the same name: `--port 0`, `--workspace`, `--data-dir`,
    /// `--token` and `--adopt-window-ms 0`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let args: Vec<_> = args.into_iter().map(|arg| self.0.fill_in(arg.as_ref())).collect();
        self.0.args.extend(args);
        self
    }

    /// Runs `acpd hub serve`, with the defaults `--port 0`, `--data-dir` and `--token`.
    pub fn hub(mut self) -> Self {
        self.0.program.push("hub".into());
        self.without("--workspace").without("--adopt-window-ms").agent_command(&[])
    }

    /// Leaves out one of the default flags.
    pub fn without(mut self, flag: &str) -> Self {
        self.0.defaults.retain(|(name, _)| *name != flag);
        self
    }

    /// The environment is otherwise empty, but for `PATH`, `HOME` and `TMPDIR`.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env.push((name.into(), self.0.fill_in(value)));
        self
    }

    /// Writes `acpd.toml` to `$ROOT`, and passes it with `--config`.
    pub fn config(self, toml: &str) -> Self {
        self.file("acpd.toml", toml).args(["--config", "$ROOT/acpd.toml"])
    }

    /// Writes a file at a path relative to `$ROOT`. One that begins with `#!` is made executable.
    pub fn file(self, path: &str, text: &str) -> Self {
        let path = self.0.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.0.fill_in(text)).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        }
        self
    }

    /// The scripted agent's [`Config`](acpd_script_agent::Config).
    pub fn agent(self, config: Value) -> Self {
        self.0.agent.configure(&config);
        self
    }

    /// What follows `--`; by default `$AGENT $STORE`. With nothing, there is no `--`.
    pub fn agent_command(mut self, command: &[&str]) -> Self {
        self.0.agent_command = command.iter().map(|word| self.0.fill_in(word)).collect();
        self
    }

    /// What precedes `serve`, to run a copy of the binary or to put a wrapper that `exec`s in front of it.
    pub fn program(mut self, command: &[&str]) -> Self {
        self.0.program = command.iter().map(|word| self.0.fill_in(word)).collect();
        self
    }

    /// Runs the daemon and its commands as `nobody` if the test runs as root, who can pass checks that others cannot.
    /// Call it first: `$ACPD` and `$AGENT` then name copies that this user can reach.
    pub fn ordinary_user(mut self) -> Self {
        let daemon = &mut self.0;
        if rustix::process::geteuid().is_root() {
            for (binary, name) in [(&mut daemon.acpd, "acpd"), (&mut daemon.script_agent, "script-agent")] {
                let copy = daemon.root.join(name);
                // Another process copies it, since a file that is open for writing here could not be executed.
                let copied = || Command::new("cp").args([&*binary, &copy]).status().unwrap().success();
                assert!(fs::hard_link(&*binary, &copy).is_ok() || copied());
                *binary = copy;
            }
            (daemon.program[0], daemon.agent_command[0]) = (text(&daemon.acpd), text(&daemon.script_agent));
            daemon.user = Some(NOBODY);
        }
        self
    }

    /// The daemon aborts if it allocates more, and so does each process that it starts. By default 2 GiB.
    pub fn memory_cap(mut self, bytes: u64) -> Self {
        self.0.caps.push((Resource::Data, bytes));
        self
    }

    /// The daemon is killed once it has used this much CPU time, which a loaded machine does not change.
    pub fn cpu_cap(mut self, seconds: u64) -> Self {
        self.0.caps.push((Resource::Cpu, seconds));
        self
    }

    /// The scratch directory and settings with nothing running; [`Daemon::start_again`] starts it.
    pub fn stopped(self) -> Daemon {
        self.0
    }

    pub async fn start(mut self) -> Daemon {
        self.0.start_again().await;
        self.0
    }

    /// Starts a daemon that must refuse to start.
    pub async fn failure(mut self) -> Failure {
        self.0.try_start_again().await.expect_err("the daemon started")
    }
}

impl Daemon {
    pub async fn start() -> Daemon {
        Daemon::builder().start().await
    }

    pub fn builder() -> DaemonBuilder {
        let scratch = tempfile::Builder::new().prefix("acpd-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let [home, workspace, data] = ["home", "workspace", "data"].map(|name| root.join(name));
        for directory in [&home, &workspace, &root.join("tmp")] {
            fs::create_dir(directory).unwrap();
        }
        let agent = Store::new(root.join("agent"));
        DaemonBuilder(Daemon {
            defaults: vec![
                ("--port", "0".into()),
                ("--workspace", text(&workspace)),
                ("--data-dir", text(&data)),
                ("--token", TOKEN.into()),
                ("--adopt-window-ms", "0".into()),
            ],
            agent_command: vec![text(&script_agent_binary()), text(agent.directory())],
            program: vec![text(&acpd_binary())],
            acpd: acpd_binary(),
            script_agent: script_agent_binary(),
            user: None,
            caps: vec![(Resource::Data, 2 << 30)],
            endpoint: Endpoint::new("", &workspace).with_token(TOKEN),
            agent,
            root,
            home,
            data,
            args: Vec::new(),
            env: Vec::new(),
            child: None,
            known: Vec::new(),
            _scratch: scratch,
        })
    }

    /// Starts it on the same data and port, once it has been killed or stopped.
    pub async fn start_again(&mut self) {
        self.try_start_again().await.expect("the daemon starts");
    }

    pub async fn try_start_again(&mut self) -> Result<(), Failure> {
        if let Some(user) = self.user {
            // The binaries at the top are links to the build's own files, which must keep their owner.
            let mut find = Command::new("find");
            find.arg(&self.root).args(["(", "-links", "1", "-o", "-type", "d", ")", "-exec", "chown", "-h"]);
            assert!(find.args([&format!("{user}:{user}"), "{}", "+"]).status().unwrap().success());
        }
        let mut command = self.in_scratch(&self.program[0]);
        command.args(&self.program[1..]).arg("serve").args(&self.args);
        for (flag, value) in self.defaults.iter().filter(|(flag, _)| !self.args.iter().any(|arg| arg == flag)) {
            command.args([flag, value.as_str()]);
        }
        if !self.agent_command.is_empty() {
            command.arg("--").args(&self.agent_command);
        }
        // Files, since a pipe would fill up, and would be held open by whatever outlives the daemon.
        let stderr = File::options().create(true).append(true).open(self.root.join("stderr")).unwrap();
        let mut child = command.stdout(File::create(self.root.join("stdout")).unwrap()).stderr(stderr).spawn().unwrap();
        self.caps.iter().for_each(|(resource, value)| process::cap(child.id(), *resource, *value));
        let url = || Some(self.stdout().split_once(" listening on ")?.1.split_once('\n')?.0.to_owned());
        eventually("the daemon to listen", async || url().is_some() || child.try_wait().unwrap().is_some()).await;
        let Some(url) = url() else { return Err(Failure { status: child.wait().unwrap(), stderr: self.stderr() }) };
        self.endpoint = self.endpoint.at(&url.replace("0.0.0.0", "127.0.0.1"));
        for (_, port) in self.defaults.iter_mut().filter(|(flag, _)| *flag == "--port") {
            *port = self.endpoint.port().to_string();
        }
        self.child = Some(child);
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("a started daemon").id()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.known = self.processes();
        process::signal(self.pid(), signal);
    }

    pub async fn exited(&mut self) -> ExitStatus {
        let child = self.child.as_mut().expect("a started daemon");
        eventually("the daemon to exit", async || child.try_wait().unwrap().is_some()).await;
        self.child.take().unwrap().wait().unwrap()
    }

    /// `kill -9` of the daemon alone.
    pub async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exited().await;
    }

    /// SIGTERM, and a wait for the exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// A clean stop and a start.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.start_again().await;
    }

    /// What the last start has printed.
    pub fn stdout(&self) -> String {
        fs::read_to_string(self.root.join("stdout")).unwrap_or_default()
    }

    /// What all starts have logged.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join("stderr")).unwrap_or_default()).into_owned()
    }

    pub fn rss(&self) -> u64 {
        process::rss(self.pid())
    }

    pub fn descriptors(&self) -> usize {
        process::descriptors(self.pid())
    }

    /// Every running process that this test's daemons and commands have led to: themselves, their descendants, and
    /// orphans that were such descendants or still work in the scratch directory.
    pub fn processes(&self) -> Vec<Process> {
        let ours = |process: &Process| {
            self.child.as_ref().is_some_and(|child| child.id() == process.pid)
                || self.known.iter().any(|known| known.pid == process.pid && known.is_running())
                || process.works_in(&self.root)
        };
        process::trees(ours).into_iter().filter(|process| !process.zombie).collect()
    }

    /// Waits until the scripted agent has received `count` messages of `method`, and gives the last of them.
    pub async fn agent_receives(&self, method: &str, count: usize) -> Value {
        let received = self.agent.until(|agent| agent.received(method).into_iter().nth(count - 1));
        within(&format!("the agent to receive {count} of {method}"), received).await
    }

    /// Waits until the scripted agent has `count` answers to its own requests, and gives the last of them.
    pub async fn agent_is_answered(&self, count: usize) -> Value {
        within("an answer to the agent", self.agent.until(|agent| agent.answers().into_iter().nth(count - 1))).await
    }

    /// `acpd ARGS` in the scratch workspace and environment, with `ACPD_URL` and `ACPD_TOKEN` set if it has started.
    pub fn command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = tokio::process::Command::from(self.in_scratch(&self.acpd));
        command.args(args.iter().map(|arg| self.fill_in(arg))).kill_on_drop(true);
        if !self.url.is_empty() {
            command.env("ACPD_URL", &self.url).envs(self.token.iter().map(|token| ("ACPD_TOKEN", token)));
        }
        command
    }

    /// The same with neither variable, as its owner would type it. It is given the data directory, if the daemon is.
    pub fn owners_command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = self.command(args);
        command.env_remove("ACPD_URL").env_remove("ACPD_TOKEN");
        command.envs(
            self.defaults.iter().filter(|(flag, _)| *flag == "--data-dir").map(|(_, dir)| ("ACPD_DATA_DIR", dir)),
        );
        command
    }

    /// Runs an [`owners_command`](Self::owners_command) to its end.
    pub async fn run_as_owner(&self, args: &[&str]) -> Output {
        within(&format!("acpd {args:?}"), self.owners_command(args).output()).await.unwrap()
    }

    /// Runs a [`command`](Self::command) to its end.
    pub async fn run(&self, args: &[&str]) -> Output {
        within(&format!("acpd {args:?}"), self.command(args).output()).await.unwrap()
    }

    fn in_scratch(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.workspace).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", &self.home).env("TMPDIR", self.root.join("tmp"));
        command.envs(env::var_os("LLVM_PROFILE_FILE").map(|file| ("LLVM_PROFILE_FILE", file))).envs(self.env.clone());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Fills in `$ROOT` and the other names that a builder knows.
    pub fn fill_in(&self, template: &str) -> String {
        template
            .replace("$ROOT", &text(&self.root))
            .replace("$WORKSPACE", &text(&self.workspace))
            .replace("$AGENT", &text(&self.script_agent))
            .replace("$ACPD ", &format!("{} ", text(&self.acpd)))
            .replace("$STORE", &text(self.agent.directory()))
    }
}

impl Deref for Daemon {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if thread::panicking() {
            let stderr = self.stderr();
            eprintln!(
                "The daemon's stderr:\n{}",
                &stderr[stderr.floor_char_boundary(stderr.len().saturating_sub(4000))..]
            );
        }
        // Again and again, since a process may fork between a look and a kill.
        loop {
            self.known = self.processes();
            if self.known.is_empty() {
                break;
            }
            self.known.iter().for_each(|process| process::signal(process.pid, Signal::KILL));
            thread::sleep(std::time::Duration::from_millis(2));
        }
        if let Some(child) = &mut self.child {
            let _ = child.wait();
        }
    }
}

fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}
