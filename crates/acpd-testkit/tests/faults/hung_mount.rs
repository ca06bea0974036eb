//! A workspace on a FUSE mount whose server is stopped holds up its own calls, and nothing else.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use acpd_testkit::Transport::{Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Endpoint, Reply, Signal, eventually, process, stated, stated_time};
use futures_util::future::{FutureExt, LocalBoxFuture, join_all};
use serde_json::{Value, json};
use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Instant;
use tempfile::TempDir;

/// At least a thousand of them wait, since a connection does not when its agent is running.
const CALLS: usize = 1200;
/// This many of the calls are prompts of sleeping sessions, as many are shell commands, and as many are
/// requests for the rules.
const SESSIONS: usize = 20;
const CAUSE: &str = "did not answer within";
const RULES: &str = "[[rule]]\neffect = 'allow'\nkind = 'read'\npath = '**'";
const ASK_TO_READ: &str = r#"ask {"toolCall": {"kind": "read", "locations": [{"path": "$CWD/file"}]}}"#;

/// A directory that bindfs serves, in a mount namespace that only it and the daemon are in.
struct Mount {
    server: Child,
    path: PathBuf,
    _scratch: TempDir,
}

impl Mount {
    async fn new() -> Mount {
        let scratch = tempfile::tempdir().unwrap();
        let [source, path] = ["source", "mount"].map(|name| scratch.path().canonicalize().unwrap().join(name));
        [&source, &path].into_iter().for_each(|directory| fs::create_dir(directory).unwrap());
        fs::write(source.join("file"), "mounted").unwrap();
        // The end of the server frees all that wait for it, so it must end with the test even if that is killed.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "unshare", "--mount", "--propagation", "private", "bindfs", "-f"]);
        command.args(["-o", "attr_timeout=0,entry_timeout=0"]).args([&source, &path]);
        let mut mount = Mount { server: command.spawn().unwrap(), path, _scratch: scratch };
        let inside = format!("/proc/{}/root{}/file", mount.server.id(), mount.path.display());
        eventually("the mount", async || {
            assert_eq!(mount.server.try_wait().unwrap(), None, "this suite needs root, /dev/fuse and bindfs");
            fs::exists(&inside).unwrap_or(false)
        })
        .await;
        mount
    }

    async fn stop(&self) {
        process::suspend(self.server.id()).await;
    }

    fn resume(&self) {
        process::signal(self.server.id(), Signal::CONT);
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

fn threads(pid: u32) -> Vec<PathBuf> {
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().map(|task| task.path()).collect()
}

fn workspace_threads(pid: u32) -> usize {
    let names = threads(pid).into_iter().filter_map(|task| fs::read_to_string(task.join("comm")).ok());
    names.filter(|name| name.contains("workspace")).count()
}

/// How the mount came to be a workspace.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    First,
    Second,
    Stored,
}

struct Scene {
    /// It is dropped first, so that nothing hangs when the daemon's processes are killed.
    mount: Mount,
    daemon: Daemon,
    role: Role,
}

impl Scene {
    async fn start(role: Role) -> Scene {
        let mount = Mount::new().await;
        let (server, path) = (mount.server.id().to_string(), mount.path.to_str().unwrap());
        let binary = acpd_testkit::acpd_binary();
        let directory = if role == Role::First { path } else { "$WORKSPACE" };
        let program =
            ["nsenter", "--mount", "--target", &server, "env", "--chdir", directory, binary.to_str().unwrap()];
        let workspaces = match role {
            Role::First => vec![path, "$WORKSPACE"],
            Role::Second => vec!["$WORKSPACE", path],
            Role::Stored => vec!["$WORKSPACE"],
        };
        let builder = Daemon::builder().program(&program).without("--adopt-window-ms").config(RULES);
        let builder = builder.args(workspaces.into_iter().flat_map(|workspace| ["--workspace", workspace]));
        let daemon = builder
            .args(["--max-sessions", "0", "--enable-session-shell"])
            .file("workspace/file", "healthy")
            .start()
            .await;
        if role == Role::Stored {
            daemon.post("/acpd/workspaces", json!({"path": path})).await.expect(200);
        }
        Scene { mount, daemon, role }
    }

    fn mounted(&self) -> Endpoint {
        self.daemon.with_workspace(&self.mount.path)
    }

    /// A client that does not wait for the first workspace's agent.
    async fn connect(&self, endpoint: &Endpoint) -> Acp {
        let mut client = Acp::open(endpoint, WebSocket).await.unwrap();
        client.ok("initialize", json!({"protocolVersion": 1, "_meta": {"acpd": {"waitForAgent": false}}})).await;
        client
    }

    /// Makes a session, runs a turn that the rules judge, and lists the sessions.
    async fn works(&self, endpoint: &Endpoint) {
        self.daemon.at(&self.daemon.url).get("/health").await.expect(200);
        let mut client = self.connect(endpoint).await;
        let session = client.new_session().await;
        assert!(client.turn(&session, ASK_TO_READ).await.contains("allow"));
        let list = client.ok("_acpd/session/list", json!({"cwd": endpoint.workspace})).await;
        assert!(list.to_string().contains(&session), "{list}");
    }

    /// The `number`th of the calls that need no session. It gives its outcome, unless it may succeed and did.
    async fn call(&self, http: &Endpoint, number: usize) -> Option<String> {
        let (root, below) = (&self.mount.path, self.mount.path.join(format!("directory-{number}")));
        let query = |path: &PathBuf| path.to_str().unwrap().replace('/', "%2F");
        let workspaces = |method| Reply::of(http.request(method, "/acpd/workspaces").json(&json!({"path": below})));
        let reply = match number % 10 {
            0 => http.post("/session", json!({"cwd": root, "sessionScope": "thread"})).await,
            1 => http.post("/session", json!({"cwd": below})).await,
            2 => http.get(&format!("/workspace/{}/sessions", query(&below))).await,
            3 => http.get(&format!("/file?path={}", query(&below))).await,
            4 => http.get(&format!("/list?path={}", query(&below))).await,
            5 => http.get(&format!("/glob?pattern=**&cwd={}", query(&below))).await,
            6 => workspaces("POST").await,
            7 => workspaces("DELETE").await,
            8 => {
                let mut client = self.connect(&self.mounted()).await;
                return Some(format!("{:?}", client.call("_acpd/session/list", json!({"cwd": below})).await));
            }
            _ => {
                let mut client = Acp::open(&self.mounted(), WebSocket).await.unwrap();
                let outcome = client.call("initialize", json!({"protocolVersion": 1})).await;
                assert!(outcome.is_ok() || self.role == Role::First, "{outcome:?}");
                return outcome.err().map(|error| error.to_string());
            }
        };
        Some(reply.text)
    }

    async fn run_shell(&self, session: &str) -> Option<String> {
        let params = json!({"sessionId": session, "command": "true"});
        Some(format!("{:?}", self.connect(&self.daemon).await.call("_qwen/session/shell", params).await))
    }

    async fn prompt_sleeper(&self, session: &str) -> Option<String> {
        let prompt = json!({"prompt": [{"type": "text", "text": "echo woke"}]});
        let admitted = self.daemon.post(&format!("/session/{session}/prompt"), prompt).await.expect(202);
        let mut events =
            self.daemon.events(&format!("/session/{session}/events"), admitted["lastEventId"].as_u64()).await;
        let end =
            events.until(|event| event.json["type"] == "turn_error" || event.json["type"] == "turn_complete").await;
        end.last().map(|event| event.data.clone())
    }
}

/// The rules cannot tell where the path leads, so they allow nothing, and a person is asked.
async fn ask_the_rules((client, session): &mut (Acp, String)) -> Option<String> {
    let prompt = client.prompt(session, ASK_TO_READ).await;
    let question = client.permission().await;
    client.choose(&question, "reject").await;
    client.stop_reason(&prompt).await;
    None
}

async fn a_thousand_calls_wait(role: Role) {
    acpd_bridge::agent::process::raise_descriptor_limit();
    let mut scene = Scene::start(role).await;
    let mut sleepers = Vec::new();
    for _ in 0..SESSIONS {
        sleepers.push(scene.connect(&scene.mounted()).await.new_session().await);
    }
    scene.daemon.restart().await;
    let mut askers = Vec::new();
    for _ in 0..SESSIONS {
        let mut client = scene.connect(&scene.mounted()).await;
        let session = client.new_session().await;
        askers.push((client, session));
    }
    let (pid, http, ended) = (scene.daemon.pid(), scene.daemon.over(Http2), Cell::new(0));
    let (deadline, quota) = (stated_time("Wait for a workspace's file system"), stated("Threads of a workspace"));
    scene.mount.stop().await;

    let mut calls: Vec<LocalBoxFuture<Option<String>>> = Vec::new();
    calls.extend(sleepers.iter().map(|session| scene.prompt_sleeper(session).boxed_local()));
    calls.extend(askers.iter_mut().map(|asker| ask_the_rules(asker).boxed_local()));
    calls.extend(sleepers.iter().map(|session| scene.run_shell(session).boxed_local()));
    calls.extend((calls.len()..CALLS).map(|number| scene.call(&http, number).boxed_local()));
    let began = Instant::now();
    let waiting = join_all(calls.into_iter().enumerate().map(async |(number, call)| {
        if let Some(outcome) = call.await {
            let took = began.elapsed();
            assert!(outcome.contains(CAUSE), "call {number}: {outcome}");
            assert!((deadline..3 * deadline).contains(&took), "call {number} took {took:?}");
            ended.set(ended.get() + 1);
        }
    }));
    let meanwhile = async {
        eventually("the calls to take the mount's threads", async || workspace_threads(pid) >= quota).await;
        scene.works(&scene.daemon).await;
        if role != Role::First {
            assert_eq!(scene.daemon.get("/file?path=file").await.expect(200)["content"], "healthy");
        }
        assert_eq!(ended.get(), 0, "the healthy workspace waited for the mount");
    };
    tokio::join!(waiting, meanwhile);
    // Hung threads never end, so this is the peak. The runtime and the catalog have a few of their own.
    let count = threads(pid).len();
    println!("{} calls ended with the cause in {:?}, and left {count} threads", ended.get(), began.elapsed());
    assert!(ended.get() >= 1000);
    assert!(count <= 3 * quota + 32, "{count} threads");
    scene.works(&scene.daemon).await;

    scene.mount.resume();
    eventually("the hung threads to end", async || workspace_threads(pid) == 0).await;
    scene.works(&scene.mounted()).await;
    assert!(scene.prompt_sleeper(&sleepers[0]).await.unwrap().contains("end_turn"));
    let workspaces = scene.daemon.get("/acpd/workspaces").await.expect(200);
    assert_eq!(workspaces["workspaces"].as_array().unwrap().len(), 2, "{workspaces}");
}

async fn restart_and_stop(role: Role) {
    let mut scene = Scene::start(role).await;
    let detached = scene.daemon.run(&["prompt", "--detach", "gate go ;; echo survived"]).await;
    let session = String::from_utf8(detached.stdout).unwrap();
    let hang = async |scene: &Scene| {
        scene.mount.stop().await;
        let (http, pid) = (scene.daemon.over(Http2), scene.daemon.pid());
        let body: Value = json!({"cwd": scene.mount.path, "sessionScope": "thread"});
        (0..100).for_each(|_| drop(tokio::spawn(http.request("POST", "/session").json(&body).send())));
        // One directory gets seven threads, which is more than could be idle here.
        eventually("the calls to hang", async || workspace_threads(pid) >= 7).await;
    };
    hang(&scene).await;
    let restarted = scene.daemon.run(&["restart"]).await;
    assert!(restarted.status.success(), "{restarted:?}");
    scene.daemon.agent.open_gate("go");
    assert_eq!(scene.daemon.run(&["wait", session.trim()]).await.stdout, b"survived\n");
    scene.works(&scene.daemon).await;
    scene.mount.resume();
    scene.works(&scene.mounted()).await;

    hang(&scene).await;
    let stopped = scene.daemon.run(&["stop"]).await;
    assert!(stopped.status.success(), "{stopped:?}");
    assert!(scene.daemon.exited().await.success());
}

#[tokio::test]
async fn calls_wait_on_the_first_workspace() {
    a_thousand_calls_wait(Role::First).await;
}

#[tokio::test]
async fn calls_wait_on_another_workspace() {
    a_thousand_calls_wait(Role::Second).await;
}

#[tokio::test]
async fn the_daemon_restarts_and_stops_while_its_first_workspace_hangs() {
    restart_and_stop(Role::First).await;
}

#[tokio::test]
async fn the_daemon_restarts_and_stops_while_another_workspace_hangs() {
    restart_and_stop(Role::Second).await;
}

#[tokio::test]
async fn the_daemon_restarts_and_stops_while_a_stored_workspace_hangs() {
    restart_and_stop(Role::Stored).await;
}
