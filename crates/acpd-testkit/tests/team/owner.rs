//! The Unix socket: its owner needs no token, and nothing that the daemon started is its owner.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, DaemonBuilder, Signal, Transport, eventually, process};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use serde_json::json;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

/// Waits until `$ROOT/go` exists, runs a command, and then writes its exit code and words to `$ROOT/outcome`.
const LATER: &str = "#!/bin/sh
cd $ROOT; touch waiting
until [ -e go ]; do sleep 0.02; done
said=$($ACPD \"$@\" --data-dir data 2>&1)
echo \"exit $? $said\" > draft; mv draft outcome
";

fn ordinary() -> DaemonBuilder {
    Daemon::builder().ordinary_user().file("later", LATER).args(["--adopt-window-ms", "600000"])
}

async fn begin(daemon: &Daemon) -> (Acp, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (client, session)
}

/// Has the agent run a line that leaves `later` waiting.
async fn leave_waiting(daemon: &Daemon, line: &str) {
    let (mut client, session) = begin(daemon).await;
    client.turn(&session, &daemon.fill_in(&format!("run {line} >/dev/null 2>&1 &"))).await;
    eventually("the command to wait", async || fs::remove_file(daemon.root.join("waiting")).is_ok()).await;
}

async fn outcome(daemon: &Daemon) -> String {
    let [go, outcome] = ["go", "outcome"].map(|name| daemon.root.join(name));
    fs::write(&go, "").unwrap();
    eventually("the command to end", async || outcome.exists()).await;
    let said = fs::read_to_string(&outcome).unwrap();
    [go, outcome].iter().for_each(|file| fs::remove_file(file).unwrap());
    said
}

#[track_caller]
fn assert_refused(said: String) {
    assert_has(said, &["exit 1", "inside an agent or a terminal", "acpd token create NAME"]);
}

#[tokio::test]
async fn commands_need_no_token_in_a_deep_directory_and_all_through_restarts() {
    let deep = format!("$ROOT/{}/{}", "d".repeat(200), "e".repeat(200));
    let builder = Daemon::builder().ordinary_user().without("--token").without("--data-dir");
    let daemon = builder.env("ACPD_DATA_DIR", &deep).args(["--base-path", "/agent"]).start().await;
    let run = async |args: &[&str]| stdout(daemon.run_as_owner(args).await);
    assert_eq!(run(&["prompt", "echo hello"]).await, "hello\n");
    let finished = std::cell::Cell::new(false);
    let restarts = async {
        for _ in 0..4 {
            run(&["restart"]).await;
        }
        finished.set(true);
    };
    let ask = async {
        while !finished.get() {
            run(&["workspace", "ls"]).await;
        }
    };
    tokio::join!(restarts, ask);
    assert_has(run(&["status"]).await, &["the owner (admin)"]);
    daemon.without_token().get("/agent/acpd/me").await.expect(401);
    run(&["stop"]).await;
}

#[tokio::test]
async fn an_agent_cannot_answer_its_own_request_unless_it_is_given_a_token() {
    for policy in ["first-responder", "local-only"] {
        let daemon = ordinary().args(["--permission-policy", policy]).start().await;
        let (mut client, session) = begin(&daemon).await;
        let approve = daemon.fill_in("run $ACPD approve $SESSION --data-dir $ROOT/data 2>&1");
        let prompt = client.prompt(&session, &format!("post ask ;; gate asked ;; {approve} ;; collect")).await;
        client.permission().await;
        daemon.agent.open_gate("asked");
        client.until_text(&session, "exit").await;
        assert_refused(client.text(&session));
        assert!(daemon.agent.answers().is_empty());
        assert_eq!(audit_trail(&daemon, "refusal").await[0]["detail"]["reason"], "inside_agent");

        stdout(daemon.run_as_owner(&["deny", &session]).await);
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
        assert_eq!(daemon.agent_is_answered(1).await["result"]["outcome"]["optionId"], "reject");
        let token = stdout(daemon.run_as_owner(&["token", "create", "robot", "--role", "viewer"]).await);
        let status = format!("run $ACPD status --data-dir $ROOT/data --token {}", token.trim());
        assert_has(client.turn(&session, &daemon.fill_in(&status)).await, &["robot (viewer)"]);
    }
}

#[tokio::test]
async fn no_command_works_from_an_agent_a_terminal_or_the_session_shell() {
    let daemon = ordinary().args(["--terminal", "host", "--enable-session-shell"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    let line = |command: &str| daemon.fill_in(&format!("$ACPD {command} --data-dir $ROOT/data 2>&1; echo exit $?"));
    for command in
        ["token create me --role admin", "token list", "stop", "restart", "web", "web --local", "ls", "audit"]
    {
        assert_refused(client.turn(&session, &format!("run {}", line(command))).await);
    }
    let terminal = json!({"command": "sh", "args": ["-c", line("stop")]});
    let script = format!(
        "request terminal/create {terminal} ;; request terminal/wait_for_exit {ID} ;; request terminal/output {ID}",
        ID = r#"{"terminalId":"$terminalId"}"#
    );
    assert_refused(client.turn(&session, &script).await);
    let shell = json!({"sessionId": session, "command": line("stop")});
    assert_refused(client.ok("_qwen/session/shell", shell).await.to_string());
    assert_eq!(daemon.get("/acpd/tokens").await.expect(200)["tokens"], json!([]));
    assert_eq!(audit_trail(&daemon, "refusal").await.len(), 1, "an agent can fill the audit trail");
}

/// An orphan in a Unix session of its own, with no variable, and with the limit that tags its tree overwritten.
const DISGUISED: &str = "setsid -f env -i PATH=/usr/bin:/bin prlimit --locks=7: setsid -f $ROOT/later";

#[tokio::test]
async fn no_disguise_and_no_new_daemon_frees_a_process_from_its_tree() {
    let mut daemon = ordinary().start().await;
    let line = format!("{DISGUISED} token create me --role admin");
    leave_waiting(&daemon, &line).await;
    assert_refused(outcome(&daemon).await);

    leave_waiting(&daemon, &line).await;
    stdout(daemon.run_as_owner(&["restart"]).await);
    assert_refused(outcome(&daemon).await);

    daemon.endpoint = daemon.at(&daemon.url);
    leave_waiting(&daemon, &line).await;
    daemon.kill().await;
    daemon.start_again().await;
    assert_refused(outcome(&daemon).await);

    // With no daemon, the command would work on the catalog itself.
    leave_waiting(&daemon, &line).await;
    daemon.kill().await;
    assert_refused(outcome(&daemon).await);
    assert_eq!(stdout(daemon.run_as_owner(&["token", "list", "--json"]).await), "[]\n");
}

#[tokio::test]
async fn a_process_that_outlives_its_agent_and_its_keeper_is_still_refused() {
    for is_daemon_alive in [true, false] {
        let mut daemon = ordinary().start().await;
        leave_waiting(&daemon, &format!("{DISGUISED} token list")).await;
        let keeper = daemon.processes().into_iter().find(|process| process.parent == daemon.pid()).unwrap();
        let (mut client, session) = begin(&daemon).await;
        assert_has(
            client.turn(&session, &format!("run prlimit --pid {} --locks=7:7", daemon.pid())).await,
            &["exit 0"],
        );
        process::signal(keeper.pid, Signal::KILL);
        eventually("the agent to be cleared away", async || {
            fs::read_dir(daemon.data.join("keepers")).unwrap().next().is_none()
        })
        .await;
        if !is_daemon_alive {
            daemon.kill().await;
        }
        assert_refused(outcome(&daemon).await);
    }
}

/// The keeper's own mark is enough, as it must be for root, who can raise any limit.
#[tokio::test]
async fn raising_its_limits_does_not_free_a_process() {
    let daemon = Daemon::builder().file("later", LATER).start().await;
    let raise = "prlimit --pid $$ --locks=unlimited:unlimited; prlimit --pid $$ --locks=7:";
    leave_waiting(&daemon, &format!("setsid -f sh -c '{raise}; exec $ROOT/later stop'")).await;
    assert_refused(outcome(&daemon).await);
}

#[tokio::test]
async fn a_connection_whose_maker_has_exited_is_nobodys() {
    let daemon = Daemon::start().await;
    let address = SocketAddrUnix::new(daemon.data.join("acpd.sock")).unwrap();
    let answer = |mut socket: UnixStream, header: &str| {
        write!(socket, "GET /acpd/me HTTP/1.1\r\nhost: acpd\r\nconnection: close\r\n{header}\r\n").unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).map(|_| answer).unwrap()
    };
    let own = || UnixStream::connect(daemon.data.join("acpd.sock")).unwrap();
    assert_has(answer(own(), ""), &["200 OK"]);
    assert_has(answer(own(), "x-forwarded-for: 192.0.2.1\r\n"), &["401"]);
    assert_has(answer(own(), "authorization: Bearer wrong\r\n"), &["401"]);

    for start in
        ["HTTP/1.0\r\nhost: acpd", "HTTP/1.1\r\nhost: rebound.example", "HTTP/1.1\r\nhost: acpd\r\norigin: http://acpd"]
    {
        let (mut socket, mut answer) = (own(), String::new());
        write!(socket, "GET /acpd/me {start}\r\nconnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert_has(answer, &[" 401 "]);
    }

    // The daemon is held, so that it accepts the connection only after the exit.
    process::suspend(daemon.pid()).await;
    let socket = UnixStream::from(rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None).unwrap());
    let (mut maker, shared) = (std::process::Command::new("true"), socket.try_clone().unwrap());
    // SAFETY: the closure only makes a system call.
    #[allow(unsafe_code)]
    unsafe {
        maker.pre_exec(move || Ok(rustix::net::connect(&shared, &address)?))
    };
    assert!(maker.status().unwrap().success());
    process::signal(daemon.pid(), Signal::CONT);
    assert_has(answer(socket, ""), &["403", "cannot be taken for the owner"]);
}

#[tokio::test]
async fn the_audit_trail_tells_the_owner_from_the_shared_token() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    for command in [daemon.owners_command(&["approve", &session]), daemon.command(&["approve", &session])] {
        let prompt = client.prompt(&session, "ask").await;
        client.permission().await;
        stdout({ command }.output().await.unwrap());
        client.stop_reason(&prompt).await;
    }
    for kind in ["vote", "decision"] {
        let ways = Vec::from_iter(audit_trail(&daemon, kind).await.into_iter().map(|record| record["via"].clone()));
        assert_eq!(ways, ["socket", "token"]);
    }
    let trail = stdout(daemon.run_as_owner(&["audit"]).await);
    let votes =
        trail.lines().map(|line| Vec::from_iter(line.split_whitespace())).filter(|words| words.contains(&"vote"));
    assert_eq!(Vec::from_iter(votes.map(|words| words[words.len() - 3])), ["(owner)", "(shared)"], "{trail}");
}
