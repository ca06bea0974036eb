//! Ways in which a daemon could report what it has not stored, or forget what it has.

use crate::commands::Command;
use crate::state::{Agent, State};
use crate::world::{Given, World};
use crate::{fallible, listed, prompt_body, text};
use acpd_testkit::disk::{Kind, Verdict};
use acpd_testkit::{Daemon, Disk, Fault, TOKEN, Transport::WebSocket, eventually, within};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

const CHOSEN_ID: &str = "00000000-0000-4000-8000-000000000001";

#[derive(Clone, Copy, Debug)]
enum Ending {
    Stop,
    Kill,
    Restart,
}

impl Ending {
    async fn and_start_again(self, daemon: &mut Daemon) {
        match self {
            Ending::Stop => drop(daemon.stop().await),
            Ending::Kill => daemon.kill().await,
            Ending::Restart => return assert!(daemon.run(&["restart"]).await.status.success()),
        }
        daemon.start_again().await;
    }
}

async fn epoch(daemon: &Daemon, session: &str) -> Value {
    daemon.acp(WebSocket).await.ok("_acpd/session/get", json!({"sessionId": session})).await["epoch"].clone()
}

#[tokio::test]
async fn on_a_full_disk_commands_are_refused_with_the_cause_and_a_cancel_still_stops_the_turn() {
    let mut world = World::start().await;
    world.begin(Given::Asking).await;
    let (mut expected, disk) = (State::of(&mut world).await, Disk::of(&world.daemon));
    disk.fail(&Fault::all(&[Kind::Write]));
    for command in
        [Command::Vote, Command::Deny, Command::Rename, Command::CancelRunning, Command::Close, Command::Archive]
    {
        let outcome = command.send(&mut world).await;
        assert!(outcome.as_ref().is_err_and(|cause| cause.contains("No space left")), "{command:?}: {outcome:?}");
    }
    world.daemon.agent_receives("session/cancel", 1).await;
    // An agent that waits for its answer cannot stop.
    world.daemon.agent_is_answered(1).await;
    assert_eq!(Agent::of(&world).answers, ["cancelled"]);
    world.daemon.kill().await;
    disk.mend();
    world.start_again().await;

    // Nothing could record that answer, so the next daemon gives it again.
    (expected.agent.was_cancelled, expected.agent.answers) = (true, vec!["cancelled".into(); 2]);
    let session = expected.session();
    (session.pending, session.open_requests, session.decisions) = (Vec::new(), 0, vec!["cancelled".into()]);
    expected.is_reached(&mut world, "after the kill").await;
}

#[tokio::test]
async fn while_another_sessions_log_holds_up_the_agent_calls_to_it_are_refused_with_that_cause() {
    let daemon = fallible().agent(json!({"modes": ["first", "second"]})).start().await;
    let mut client = daemon.acp(WebSocket).await;
    let (stuck, other) = (client.new_session().await, client.new_session().await);
    client.prompt(&stuck, "gate go ;; echo late").await;
    daemon.agent_receives("session/prompt", 1).await;
    let disk = Disk::of(&daemon);
    disk.fail(&Fault { path: stuck, ..Fault::all(&[Kind::Write]) });
    daemon.agent.open_gate("go");
    eventually("the pause", async || daemon.stderr().contains("so it is paused")).await;

    let set_mode = json!({"sessionId": other, "modeId": "second"});
    for (method, params) in [("session/set_mode", set_mode), ("session/new", client.setup(None))] {
        let error = client.call(method, params).await.unwrap_err();
        assert!(text(&error["message"]).contains("No space left"), "{method}: {error}");
    }
    disk.mend();
    client.turn(&other, "end").await;
    assert_eq!(daemon.agent.received("session/set_mode"), [Value::Null; 0]);
}

#[tokio::test]
async fn a_change_of_mode_that_timed_out_is_taken_back() {
    let agent = json!({"modes": ["first", "second"], "on": {"session/set_mode": "gate go"}});
    let daemon = Daemon::builder().agent(agent).args(["--initialize-timeout-ms", "3000"]).start().await;
    let mut client = daemon.acp(WebSocket).await;
    let session = client.new_session().await;
    let error = client.call("session/set_mode", json!({"sessionId": session, "modeId": "second"})).await.unwrap_err();
    assert_eq!(error["data"]["errorKind"], "agent_timeout");
    daemon.agent.open_gate("go");
    daemon.agent_receives("session/set_mode", 2).await;
    assert_eq!(daemon.agent.received("session/set_mode")[1]["params"]["modeId"], "first");
}

#[tokio::test]
async fn on_a_full_disk_cancelling_every_prompt_stops_the_turn_and_says_so() {
    let mut world = World::start().await;
    world.begin(Given::Busy).await;
    Disk::of(&world.daemon).fail(&Fault::all(&[Kind::Write]));
    let cancelled = world.daemon.run(&["cancel", "--all", &world.case.session]).await;
    let said = String::from_utf8_lossy(&cancelled.stderr);
    assert!(!cancelled.status.success() && said.contains("No space left") && said.contains("is stopped"), "{said}");
    world.daemon.agent_receives("session/cancel", 1).await;
}

#[tokio::test]
async fn a_session_whose_creation_is_about_to_fail_admits_no_prompt() {
    let agent = json!({"modes": ["first", "second"], "on": {"session/set_mode": "gate go ;; fail -32603 no"}});
    let daemon = Daemon::builder().agent(agent).start().await;
    let create = daemon.post("/session", json!({"sessionId": CHOSEN_ID, "approvalMode": "second"}));
    let prompt = async {
        daemon.agent_receives("session/set_mode", 1).await;
        // The daemon may keep the prompt waiting for the creation, so the gate opens once it has been read.
        let body = prompt_body("echo early").to_string();
        let head = format!("host: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json");
        let head = format!("{head}\r\nconnection: close\r\ncontent-length: {}", body.len());
        let mut socket =
            daemon.send(format!("POST /session/{CHOSEN_ID}/prompt HTTP/1.1\r\n{head}\r\n\r\n{body}")).await;
        listed(&mut daemon.acp(WebSocket).await).await;
        daemon.agent.open_gate("go");
        let mut reply = String::new();
        within("the prompt's reply", socket.read_to_string(&mut reply)).await.unwrap();
        reply
    };
    let (created, prompted) = tokio::join!(create, prompt);
    assert!(created.status >= 400, "{}", created.text);
    assert!(prompted.starts_with("HTTP/1.1 404"), "{prompted}");
    assert_eq!(listed(&mut daemon.acp(WebSocket).await).await.len(), 0);
}

#[tokio::test]
async fn a_turn_that_failed_is_still_listed_as_failed_by_the_next_daemon() {
    for (script, ending, cause) in [
        ("fail -32603 out of luck", Ending::Stop, "out of luck"),
        ("hang", Ending::Stop, "stopped"),
        ("crash", Ending::Restart, "exit"),
    ] {
        let mut daemon = fallible().start().await;
        let mut client = daemon.acp(WebSocket).await;
        let session = client.new_session().await;
        let prompt = client.prompt(&session, script).await;
        daemon.agent_receives("session/prompt", 1).await;
        if script != "hang" {
            client.response(&prompt).await.unwrap_err();
        }
        drop(client);
        // The second start reads no log, so the list has only the catalog to go by.
        for _ in 0..2 {
            ending.and_start_again(&mut daemon).await;
            let list = String::from_utf8(daemon.run(&["ls"]).await.stdout).unwrap();
            assert!(list.contains(" failed "), "{script}: {list}");
        }
        let waited = daemon.run(&["wait", &session]).await;
        let said = String::from_utf8_lossy(&waited.stderr);
        assert!(
            !waited.status.success() && said.contains(cause) && !said.contains("is shutting down"),
            "{script}: {said}"
        );
    }
}

#[tokio::test]
async fn a_failed_sync_is_reported_and_gives_a_new_epoch_however_the_daemon_ends() {
    let check = async |ending: Ending| {
        let mut daemon = fallible().start().await;
        let session = daemon.acp(WebSocket).await.new_session().await;
        let first = epoch(&daemon, &session).await;
        ending.and_start_again(&mut daemon).await;
        assert_eq!(epoch(&daemon, &session).await, first, "{ending:?}");

        // Linux reports such a failure once, and the next sync succeeds although the pages are lost.
        Disk::of(&daemon).fail(&Fault { path: ".jsonl".into(), lasts: false, ..Fault::all(&[Kind::Sync]) });
        let mut client = daemon.acp(WebSocket).await;
        client.resume(&session).await;
        client.turn(&session, "echo perhaps lost").await;
        drop(client);
        let is_report = |line: &str| line.contains("sync") && line.contains("Input/output error");
        eventually("a report", async || daemon.stderr().lines().any(is_report)).await;
        ending.and_start_again(&mut daemon).await;
        let second = epoch(&daemon, &session).await;
        assert_ne!(second, first, "{ending:?}");
        ending.and_start_again(&mut daemon).await;
        assert_eq!(epoch(&daemon, &session).await, second, "{ending:?}");
    };
    tokio::join!(check(Ending::Stop), check(Ending::Kill), check(Ending::Restart));
}

#[tokio::test]
async fn the_name_of_a_new_log_is_synced_while_the_daemon_runs() {
    let daemon = fallible().start().await;
    let disk = Disk::of(&daemon);
    disk.fail(&Fault { after: usize::MAX, ..Fault::all(&[Kind::Sync]) });
    daemon.acp(WebSocket).await.new_session().await;
    eventually("a sync of the folder", async || disk.calls().iter().any(|call| call.path == "sessions")).await;
}

#[tokio::test]
async fn a_read_error_during_an_idempotent_create_makes_no_second_session() {
    let mut daemon = fallible().start().await;
    let create = async |daemon: &Daemon| {
        daemon.with_header("idempotency-key", "once").post("/session", json!({"sessionScope": "thread"})).await
    };
    let (first, disk) = (create(&daemon).await.expect(200), Disk::of(&daemon));
    for after in 0.. {
        // The session must be read from its log again.
        daemon.restart().await;
        disk.fail(&Fault { after, lasts: false, ..Fault::all(&[Kind::Read]) });
        let (repeat, calls) = (create(&daemon).await, disk.calls());
        disk.mend();
        assert_eq!(listed(&mut daemon.acp(WebSocket).await).await.len(), 1, "{calls:?}");
        if !calls.iter().any(|call| call.verdict == Verdict::Fail) {
            assert_eq!(repeat.expect(200)["sessionId"], first["sessionId"]);
            return assert!(calls.iter().any(|call| call.path.starts_with("sessions/")), "{calls:?}");
        }
        assert!(repeat.json["code"] == "storage_error" || repeat.json["sessionId"] == first["sessionId"], "{repeat:?}");
    }
}

#[tokio::test]
async fn deleting_the_duplicate_of_a_session_leaves_the_agents_copy() {
    for is_imported in [false, true] {
        let mut daemon = fallible().agent(json!({"can": ["load", "list", "delete", "close"]})).start().await;
        let session = daemon.acp(WebSocket).await.new_session().await;
        let turn = async |daemon: &Daemon, script: &str| {
            let mut client = daemon.acp(WebSocket).await;
            client.resume(&session).await;
            client.turn(&session, script).await
        };
        daemon.restart().await;

        // A session that has had no prompt wakes under a new id in the agent. The file that hides it cannot be made.
        let disk = Disk::of(&daemon);
        disk.fail(&Fault { path: ".deleted".into(), ..Fault::all(&[Kind::Write]) });
        turn(&daemon, "echo remembered").await;
        let duplicate = text(&daemon.agent.received("session/prompt")[0]["params"]["sessionId"]);
        assert!(duplicate != session && !disk.calls().is_empty());
        daemon.restart().await;
        disk.mend();

        let mut client = daemon.acp(WebSocket).await;
        if is_imported {
            client.load(&duplicate).await;
        }
        client.ok("session/delete", json!({"sessionId": duplicate})).await;
        assert!(turn(&daemon, "recall").await.contains("echo remembered"));
        assert_eq!(daemon.agent.received("session/delete"), [Value::Null; 0]);
    }
}
