//! Programs that hang on a mount, at their start or later.
//!
//! This is a suite of its own, since a child that hangs before `exec` holds the pipes of every test in its process.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use acpd_bridge::agent::channel::{ChannelFactory, Launch, Stop};
use acpd_bridge::agent::process::{ChildProcesses, KeeperOptions, Keepers};
use acpd_testkit::process::{self, Process};
use acpd_testkit::{Daemon, Transport, acpd_binary, eventually, within};
use futures_util::future::join_all;
use serde_json::json;
use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// A FUSE mount that no server ever answers, in a mount namespace of its own.
struct HungMount {
    holder: Child,
    /// It leads into that namespace.
    path: String,
    scratch: TempDir,
}

impl HungMount {
    /// Gives nothing where this user may not mount.
    fn new() -> Option<HungMount> {
        let scratch = tempfile::tempdir().unwrap();
        let point = scratch.path().canonicalize().unwrap().join("mount");
        fs::create_dir(&point).unwrap();
        // The holder ends when its stdin closes, which frees all that wait.
        let script = "exec 9<>/dev/fuse && mount -ci -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung \"$0\" \
                      && echo && read end";
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "--propagation", "private", "sh", "-c", script]).arg(&point);
        let holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut mount = HungMount { path: format!("/proc/{}/root{}", holder.id(), point.display()), holder, scratch };
        mount.holder.stdout.take()?.read_exact(&mut [0]).ok().map(|()| mount)
    }

    /// A script that is found at once, and hangs in `exec` on its interpreter.
    fn script(&self) -> String {
        let file = self.scratch.path().join("script");
        fs::write(&file, format!("#!{}/sh\n", self.path)).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o755)).unwrap();
        file.to_str().unwrap().into()
    }
}

impl Drop for HungMount {
    fn drop(&mut self) {
        let _ = self.holder.kill().and_then(|()| self.holder.wait());
    }
}

fn hanging(processes: Vec<Process>) -> usize {
    let wait_of = |process: &Process| fs::read_to_string(format!("/proc/{}/wchan", process.pid)).unwrap_or_default();
    processes.iter().filter(|process| wait_of(process).contains("fuse")).count()
}

fn start_threads() -> usize {
    let names = fs::read_dir("/proc/self/task").unwrap().flatten().map(|task| fs::read(task.path().join("comm")));
    names.flatten().filter(|name| name == b"acpd-process\n").count()
}

/// The two parts count this process's children and threads, so they run one after the other.
#[test]
fn a_hung_mount_holds_up_only_the_programs_that_need_it() {
    // A look-up that waits behind another in the same directory cannot be killed, so scripts have their own mount.
    let (Some(mount), Some(interpreters)) = (HungMount::new(), HungMount::new()) else {
        return eprintln!("skipped: this user cannot mount with FUSE");
    };
    let script = interpreters.script();
    // A single call that hung in the shared pool would stop the healthy start.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
    runtime.block_on(other_starts_go_on_and_a_dropped_one_leaves_nothing(&mount, &script));
    runtime.block_on(the_daemon_restarts_and_stops(&HungMount::new().unwrap(), &script));
}

async fn other_starts_go_on_and_a_dropped_one_leaves_nothing(mount: &HungMount, script: &str) {
    let [healthy, with_path, with_script, sockets] = [(); 4].map(|()| tempfile::tempdir().unwrap());
    let launch = |program: &str, cwd: &TempDir| Launch {
        command: vec![program.into()],
        cwd: cwd.path().into(),
        ..Launch::default()
    };
    let hung = [
        Launch { cwd: mount.path.clone().into(), ..launch("cat", &healthy) },
        Launch { env: vec![("PATH".into(), Some(mount.path.clone()))], ..launch("cat", &with_path) },
    ];
    let script = launch(script, &with_script);
    let command = vec![acpd_binary().into(), "keeper".into()];
    let keepers = Keepers::new(KeeperOptions { command, ..KeeperOptions::for_current_exe(sockets.path()) });
    let children = || process::descendants(std::process::id());

    for factory in [&keepers as &dyn ChannelFactory, &ChildProcesses::new()] {
        let starts = hung.iter().cycle().take(1000).chain([&script]).map(|launch| factory.open(launch.clone()));
        let meanwhile = async {
            eventually("a start to hang in exec", async || hanging(children()) == 1).await;
            let channel = within("a healthy start", factory.open(launch("cat", &healthy))).await.unwrap();
            channel.control.stop(Stop::Immediate);
            within("its end", channel.control.gone()).await;
        };
        tokio::select! {
            _ = join_all(starts) => panic!("the starts did not hang"),
            () = meanwhile => {}
        }
        eventually("only the mounts' holders to be left", async || children().len() == 2).await;
        eventually("the socket to go", async || fs::read_dir(sockets.path()).unwrap().count() == 0).await;
        eventually("one thread for each hung directory", async || start_threads() == hung.len()).await;
    }
}

async fn the_daemon_restarts_and_stops(mount: &HungMount, script: &str) {
    let mut daemon = Daemon::builder().args(["--terminal", "host"]).start().await;
    let terminal = |command: String| format!("request terminal/create {}", json!({"command": command, "args": ["-"]}));
    let scripts = [format!("run ls {}", mount.path), terminal(script.into()), terminal(format!("{}/x", mount.path))];
    // The agent's own command outlives the restart, and the start of a terminal does not.
    for (ending, hung) in [("restart", 2), ("stop", 3)] {
        let mut client = daemon.at(&daemon.url).acp(Transport::WebSocket).await;
        for (number, script) in scripts.iter().enumerate() {
            let session = client.new_session().await;
            client.prompt(&session, script).await;
            eventually("it to hang", async || hanging(daemon.processes()) >= hung.min(hung - 1 + number)).await;
        }
        let output = daemon.run(&[ending]).await;
        assert!(output.status.success(), "{output:?}");
    }
    assert!(daemon.exited().await.success());
    eventually("every process to end", async || daemon.processes().is_empty()).await;
}
