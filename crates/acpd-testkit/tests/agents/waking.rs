//! Whatever has changed or died while a session slept, its next prompt runs, or says what to do.

use crate::{HOUR, agent_pid, assert_says, begin, daemon_with, failed_turn};
use acpd_bridge::{Caller, Choice, Settings};
use acpd_testkit::{Acp, Daemon, Embedded, Transport, eventually, process};
use serde_json::{Value, json};

const QUICK_SLEEP: [&str; 6] =
    ["--session-idle-timeout-ms", "50", "--session-reap-interval-ms", "50", "--channel-idle-timeout-ms", "0"];

fn qwen() -> Value {
    json!({"initialize": {"agentInfo": {"name": "qwen-code"}}, "modes": ["auto", "default", "plan"]})
}

async fn state_of(client: &mut Acp, session: &str) -> Value {
    client.ok("_acpd/session/get", json!({"sessionId": session})).await["session"]["state"].take()
}

async fn until_asleep(daemon: &Daemon, session: &str) {
    let is_asleep = async || state_of(&mut daemon.acp(Transport::WebSocket).await, session).await == "asleep";
    eventually("the session to sleep", is_asleep).await;
}

#[tokio::test]
async fn a_background_job_keeps_its_session_awake_until_it_ends() {
    for start in ["spawn exec sleep 600", "stubborn setsid"] {
        let daemon = Daemon::builder().args(QUICK_SLEEP).args(["--isolation", "session"]).start().await;
        let (mut client, session) = begin(&daemon).await;
        let job: u32 = client.turn(&session, start).await.parse().unwrap();
        // A session that went idle later has been put to sleep, so this one has been passed over.
        let later = client.new_session().await;
        until_asleep(&daemon, &later).await;
        assert_eq!((state_of(&mut client, &session).await, process::is_running(job)), (json!("idle"), true));

        process::signal(job, rustix::process::Signal::KILL);
        until_asleep(&daemon, &session).await;
        assert!(!client.text(&session).contains("[acpd]"));
    }
}

#[tokio::test]
async fn a_helper_that_is_spoken_to_over_its_stdin_is_no_job() {
    let script = "exec 3<&0; sleep 600 <&3 >/dev/null & exec $AGENT $STORE";
    let daemon = Daemon::builder().args(QUICK_SLEEP).agent_command(&["sh", "-c", script]).start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, "echo hello").await;
    until_asleep(&daemon, &session).await;
}

#[tokio::test]
async fn a_job_is_not_ended_to_make_room_and_a_stop_that_ends_it_says_so() {
    let mut daemon = Daemon::builder().args(["--max-sessions", "1"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, "spawn exec sleep 600").await;
    client.ok("session/close", json!({"sessionId": session})).await;
    assert_says(&client.err("session/new", client.setup(None)).await, "--max-sessions");

    daemon.stop().await;
    daemon.start_again().await;
    let mut later = daemon.acp(Transport::WebSocket).await;
    later.load(&session).await;
    assert_says(&later.text(&session), "the work that it was running in the background");
}

#[tokio::test(start_paused = true)]
async fn a_cleared_context_stays_cleared_and_what_follows_it_is_kept() {
    let bridge = Embedded::start(Settings::default(), qwen()).await;
    let session = bridge.begin().await;
    for prompt in ["echo A", "/clear", "echo B", "echo C"] {
        session.turn(prompt).await;
    }
    bridge.pass(HOUR).await;
    assert_eq!(session.turn("recall").await, r#"["echo B","echo C"]"#);
    assert!(session.log().await.iter().all(|event| event.kind != "session_warning"));
}

#[tokio::test(start_paused = true)]
async fn a_session_that_has_had_only_commands_starts_afresh_unnoticed() {
    let agent = json!({"on": {"session/resume": "fail -32603 no rollout found"}});
    let bridge = Embedded::start(Settings::default(), agent).await;
    let session = bridge.begin().await;
    session.turn("/status").await;
    bridge.pass(HOUR).await;
    assert_eq!(session.turn("echo runs").await, "runs");
}

#[tokio::test]
async fn the_commands_show_a_lost_context_once_and_apart_from_the_reply() {
    let daemon = daemon_with(json!({"on": {"session/resume": "fail -32002 gone"}})).await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, "echo first").await;
    failed_turn(&mut client, &session, "exit 1").await;
    let count = |output: &[u8]| String::from_utf8_lossy(output).matches("does not remember").count();
    for command in [&["prompt", "--session", &session, "echo afresh"][..], &["wait", &session]] {
        let ran = daemon.run(command).await;
        assert_eq!((&ran.stdout[..], count(&ran.stderr)), (&b"afresh\n"[..], 1));
    }
    assert_eq!(count(&daemon.run(&["export", &session]).await.stdout), 1);
}

#[tokio::test]
async fn a_session_that_the_agent_has_lost_goes_on_and_says_so() {
    for (refusal, failures) in [("fail -32002 gone", 0), ("fail -32603 broken", 2)] {
        let daemon = daemon_with(json!({"on": {"session/resume": refusal}})).await;
        let (mut client, session) = begin(&daemon).await;
        client.turn(&session, "echo first").await;
        failed_turn(&mut client, &session, "exit 1").await;
        for _ in 0..failures {
            assert_says(&failed_turn(&mut client, &session, "echo lost").await, "goes on without the agent's memory");
        }
        let reply = client.turn(&session, "echo afresh").await;
        assert!(reply.contains("does not remember") && reply.ends_with("afresh"), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_mode_that_is_gone_gives_way_to_the_first_one_with_a_warning() {
    let agent = json!({"modes": ["ask", "reviewer"], "on": {"session/set_mode": ["", "fail -32602 no such mode"]}});
    let bridge = Embedded::start(Settings::default(), agent).await;
    let session = bridge.begin().await;
    session.choose(&Caller::owner(), Choice::Mode("reviewer".into())).await.unwrap();
    session.turn("echo before").await;
    bridge.pass(HOUR).await;
    assert_says(&session.turn("echo after").await, r#"no longer takes the mode "reviewer""#);
    assert_eq!(session.view().options.mode.as_deref(), Some("ask"));
}

#[tokio::test(start_paused = true)]
async fn plan_mode_is_entered_again_from_the_asking_mode() {
    let bridge = Embedded::start(Settings::default(), qwen()).await;
    let session = bridge.begin().await;
    session.choose(&Caller::owner(), Choice::Mode("plan".into())).await.unwrap();
    session.turn("echo before").await;
    bridge.pass(HOUR).await;
    session.turn("echo after").await;
    let modes =
        Vec::from_iter(bridge.agent.received("session/set_mode").iter().map(|call| call["params"]["modeId"].clone()));
    assert_eq!(modes, ["default", "plan", "default", "plan"]);
}

#[tokio::test]
async fn a_refused_sign_in_gets_a_fresh_process_however_the_agent_words_it() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let claude = r#"raw {"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"no","data":{"errorKind":"authentication_failed"}}} ;; hang"#;
    for refusal in [claude, "fail 403 Forbidden"] {
        let stale = agent_pid(&mut client, &session).await;
        failed_turn(&mut client, &session, refusal).await;
        assert_ne!(agent_pid(&mut client, &session).await, stale);
    }
}

#[tokio::test]
async fn a_session_follows_its_directory_when_that_is_moved() {
    let mut daemon = Daemon::builder().file("workspace/old/x", "").file("workspace/other/x", "").start().await;
    let [old, new, other] = ["old", "new", "other"].map(|name| daemon.workspace.join(name));
    let mut client = daemon.with_workspace(old.clone()).acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    let mut cwd_after_load = async |cwd| {
        client.ok("session/load", json!({"sessionId": session, "cwd": cwd, "mcpServers": []})).await;
        client.turn_json(&session, "state").await["setup"]["cwd"].take()
    };
    assert_eq!(cwd_after_load(&other).await, json!(old));
    std::fs::rename(&old, &new).unwrap();
    assert_eq!(cwd_after_load(&new).await, json!(new));

    daemon.restart().await;
    let listed = daemon.acp(Transport::WebSocket).await.ok("_acpd/session/list", json!({"cwd": new})).await;
    assert_eq!(listed["sessions"][0]["sessionId"], session);
}

#[tokio::test]
async fn a_command_says_that_a_directory_is_gone_and_follows_it() {
    let mut daemon = Daemon::builder().file("workspace/old/x", "").file("workspace/other/x", "").start().await;
    let [old, new, other] = ["old", "new", "other"].map(|name| daemon.workspace.join(name));
    let session = daemon.with_workspace(old.clone()).acp(Transport::WebSocket).await.new_session().await;
    daemon.restart().await;
    let prompt = async |flags: &[&str]| {
        let output = daemon.run(&[&["prompt", "--session", &session, "state"], flags].concat()).await;
        let said = if output.status.success() { Ok(output.stdout) } else { Err(output.stderr) };
        let text = |bytes| String::from_utf8(bytes).unwrap();
        said.map(text).map_err(text)
    };
    assert!(prompt(&["--cwd", other.to_str().unwrap()]).await.unwrap_err().contains("the session stays in"));
    std::fs::rename(&old, &new).unwrap();
    assert!(prompt(&[]).await.unwrap_err().contains("If it was moved"));
    assert!(prompt(&["--cwd", new.to_str().unwrap()]).await.unwrap().contains(new.to_str().unwrap()));
}

#[tokio::test]
async fn a_new_set_up_applies_from_the_next_turn_of_an_awake_session() {
    let daemon = Daemon::builder().file("workspace/more/x", "").start().await;
    let (mut client, session) = begin(&daemon).await;
    let (servers, more) =
        (json!([{"type": "http", "name": "m", "url": "http://mcp.invalid"}]), json!([daemon.workspace.join("more")]));
    for (given, directories) in [((&servers, &more), &more), ((&json!([]), &json!([])), &Value::Null)] {
        let mut setup = client.setup(Some(&session));
        (setup["mcpServers"], setup["additionalDirectories"]) = (given.0.clone(), given.1.clone());
        client.ok("session/resume", setup).await;
        let setup = client.turn_json(&session, "state").await["setup"].take();
        assert_eq!((&setup["mcpServers"], &setup["additionalDirectories"]), (&servers, directories));
    }
    assert_eq!(client.turn(&session, "recall").await, r#"["state","state"]"#);
}

#[tokio::test]
async fn the_list_has_a_sessions_additional_directories_until_they_are_taken_away() {
    let mut daemon = Daemon::builder().file("workspace/more/x", "").start().await;
    let (_, session) = begin(&daemon).await;
    let more = json!([daemon.workspace.join("more")]);
    for (given, listed) in [(&more, &more), (&json!([]), &Value::Null)] {
        let mut client = daemon.acp(Transport::WebSocket).await;
        let mut setup = client.setup(Some(&session));
        setup["additionalDirectories"] = given.clone();
        client.ok("session/resume", setup).await;
        drop(client);
        daemon.restart().await;
        let list = daemon.acp(Transport::WebSocket).await.ok("session/list", json!({})).await;
        assert_eq!(list["sessions"][0]["additionalDirectories"], *listed);
    }
}

#[tokio::test]
async fn a_mode_that_the_set_up_names_is_kept() {
    let choices = ["auto", "default"].map(|mode| json!({"value": mode, "name": mode}));
    let mode = json!({"id": "mode", "name": "Mode", "type": "select", "currentValue": "auto", "options": choices});
    let daemon = daemon_with(json!({"initialize": qwen()["initialize"], "configOptions": [mode]})).await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    for (named, mode) in [(json!([]), "default"), (json!([{"configId": "mode", "value": "auto"}]), "auto")] {
        let mut setup = client.setup(None);
        setup["configOptions"] = named;
        assert_eq!(client.ok("session/new", setup).await["configOptions"][0]["currentValue"], mode);
    }
}

#[tokio::test]
async fn a_request_under_an_unknown_session_is_refused_and_logged() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    assert_says(&client.turn(&session, r#"ask {"sessionId":"stranger"}"#).await, "Unknown session");
    eventually("a line in the daemon's log", async || daemon.stderr().contains("stranger")).await;
}

#[tokio::test(start_paused = true)]
async fn turns_that_were_taken_in_the_agents_own_terminal_are_announced() {
    for (later, is_announced) in [("<note>from the agent</note>", false), ("/status", false), ("typed elsewhere", true)]
    {
        let listed = json!({"sessions": [{"sessionId": "s1", "cwd": "/", "updatedAt": "2999-01-01T00:00:00Z"}]});
        let user = |text| json!({"sessionUpdate": "user_message_chunk", "content": {"type": "text", "text": text}});
        let [ours, attached, said] = ["echo ours", "notes.txt", later].map(user);
        let mut job = user("The job has ended");
        job["_meta"] = json!({"source": "background_notification"});
        let replay = format!("update {ours} ;; update {attached} ;; echo ours ;; update {job} ;; update {said}");
        let agent = json!({
            "can": ["load", "resume", "close", "list"], "sessionId": "s$N", "replayOn": [],
            "results": {"session/list": listed}, "on": {"session/load": replay},
        });
        let bridge = Embedded::start(Settings::default(), agent).await;
        let session = bridge.begin().await;
        session.turn("echo ours").await;
        bridge.pass(HOUR).await;
        assert_eq!(session.turn("echo back").await.contains("went on outside acpd"), is_announced);
        assert_eq!(bridge.agent.received("session/load").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_codex_leaves_running_is_not_shown_as_failed() {
    let bridge = Embedded::start(
        Settings::default(),
        json!({"initialize": {"agentInfo": {"name": "codex-acp"}}, "modes": ["read-only"]}),
    )
    .await;
    let session = bridge.begin().await;
    session
        .turn(r#"update {"sessionUpdate":"tool_call","toolCallId":"job","title":"Job","status":"in_progress"}"#)
        .await;
    assert!(session.log().await.iter().all(|event| event.data["status"] != "failed"));
    bridge.pass(HOUR).await;
    assert_eq!(session.log().await.last().unwrap().data["status"], "failed");
}

#[tokio::test]
async fn gemini_goes_on_at_once_after_a_first_prompt_that_it_did_not_store() {
    let refusal = r#"fail -32603 Invalid session identifier "x"."#;
    let agent = json!({"initialize": {"agentInfo": {"name": "gemini-cli"}}, "modes": ["default"], "on": {"session/resume": refusal}});
    let daemon = daemon_with(agent).await;
    let (mut client, session) = begin(&daemon).await;
    failed_turn(&mut client, &session, "fail 401 sign in").await;
    assert_eq!(client.turn(&session, "echo signed in").await, "signed in");
    failed_turn(&mut client, &session, "fail 401 sign in").await;
    assert_says(&client.turn(&session, "echo again").await, "does not remember");
}

#[tokio::test(start_paused = true)]
async fn a_session_that_is_made_as_its_process_retires_still_gets_its_commands() {
    let commands = r#"update {"sessionUpdate":"available_commands_update","availableCommands":[]}"#;
    let agent = json!({"on": {"session/new": ["", format!("usual ;; gate retired ;; {commands}")]}});
    let bridge = Embedded::start(Settings::default(), agent).await;
    let (neighbour, session) = (bridge.begin().await, bridge.begin().await);
    neighbour.end_of(&neighbour.send("fail 401 sign in")).await;
    bridge.agent.open_gate("retired");
    session.until(|event| event.data["sessionUpdate"] == "available_commands_update").await;
    assert_eq!((session.turn("echo moved").await.as_str(), bridge.stats().agent_starts), ("moved", 2));
}

#[tokio::test]
async fn a_job_outlives_the_retiring_of_its_process_for_a_neighbours_sake() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let job: u32 = client.turn(&session, "spawn exec sleep 600").await.parse().unwrap();
    let (pid, neighbour) = (client.turn(&session, "pid").await, client.new_session().await);
    failed_turn(&mut client, &neighbour, "fail 401 sign in").await;
    client.turn(&neighbour, "echo signed in").await;
    assert_eq!((client.turn(&session, "pid").await, process::is_running(job)), (pid, true));
}
