//! What `session/list` and `session/load` give: from the log, across restarts, and from the agent only once.

use crate::{USER_TEXT, assert_whole, begin, daemon_with, join, settle};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Daemon, Transport};
use serde_json::json;

#[tokio::test]
async fn sessions_are_listed_and_load_whole_after_a_stop_and_after_a_kill() {
    let mut daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let empty = client.new_session().await;
    let text = client.turn(&session, "mix 1000").await;
    for killed in [true, false] {
        match killed {
            true => daemon.kill().await,
            false => assert!(daemon.stop().await.success()),
        }
        daemon.start_again().await;
        let mut client = daemon.acp(Http1).await;
        let listed = client.ok("session/list", json!({})).await;
        for id in [&session, &empty] {
            let entry = listed["sessions"].as_array().unwrap().iter().find(|entry| entry["sessionId"] == *id);
            assert_eq!(entry.expect("a listed session")["cwd"], json!(daemon.workspace));
            client.load(id).await;
        }
        assert_eq!((client.chunks(&session, USER_TEXT), client.text(&session)), (vec!["mix 1000"], text.clone()));
    }
}

#[tokio::test]
async fn the_list_comes_in_pages_that_hold_each_session_once() {
    let daemon = Daemon::builder().args(["--max-sessions", "0"]).start().await;
    let (mut client, mut made, mut listed) = (daemon.acp(WebSocket).await, Vec::new(), Vec::new());
    for _ in 0..120 {
        made.push(client.new_session().await);
    }
    let mut params = json!({"cwd": daemon.workspace});
    loop {
        let page = client.ok("session/list", params.clone()).await;
        listed.extend(
            page["sessions"].as_array().unwrap().iter().map(|entry| entry["sessionId"].as_str().unwrap().to_owned()),
        );
        params["cursor"] = page["nextCursor"].clone();
        if params["cursor"].is_null() {
            break;
        }
    }
    made.sort();
    listed.sort();
    assert_eq!(listed, made);
}

#[tokio::test]
async fn history_is_folded() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let script = [
        r#"repeat 3 update {"sessionUpdate":"available_commands_update","availableCommands":[{"name":"v$N","description":""}]}"#,
        "repeat 3 echo $N",
        r#"update {"sessionUpdate":"tool_call","toolCallId":"t","title":"Read","status":"pending"}"#,
        r#"update {"sessionUpdate":"tool_call_update","toolCallId":"t","status":"completed"}"#,
        "echo done",
    ];
    client.turn(&session, &script.join(" ;; ")).await;
    let mut later = join(&daemon, Http1, &session).await;
    assert_eq!(later.chunks(&session, "agent_message_chunk"), ["012", "done"]);
    let call = later.update(&session, "tool_call").await;
    assert_eq!([&call["title"], &call["status"]], ["Read", "completed"]);
    assert_eq!(later.update(&session, "available_commands_update").await["availableCommands"][0]["name"], "v2");
    later.turn(&session, "end").await;
    assert_eq!(later.updates(&session).len(), 5, "{:#?}", later.updates(&session));

    let mut resumed = daemon.acp(WebSocket).await;
    resumed.resume(&session).await;
    assert_eq!(resumed.update(&session, "available_commands_update").await["availableCommands"][0]["name"], "v2");
    assert_eq!(resumed.text(&session), "");
}

#[tokio::test]
async fn a_session_that_only_the_agent_knows_is_imported_once_however_many_load_it() {
    let mut daemon =
        daemon_with(json!({"can": ["load", "resume", "list"], "on": {"session/load": ["gate go ;; flood 2000 64"]}}))
            .await;
    daemon.agent.seed("from-terminal", &daemon.workspace, &[("question", "answer")]);
    let listed = daemon.acp(WebSocket).await.ok("session/list", json!({"cwd": daemon.workspace})).await;
    assert_eq!(listed["sessions"][0]["sessionId"], "from-terminal");
    let mut loaders = Vec::new();
    for transport in Transport::ALL {
        let mut client = daemon.acp(transport).await;
        let load = client.request("session/load", client.setup(Some("from-terminal"))).await;
        settle(&mut client).await;
        loaders.push((client, load));
    }
    daemon.agent_receives("session/load", 1).await;
    let during = daemon.acp(WebSocket).await.ok("session/list", json!({})).await;
    assert_eq!(during["sessions"], listed["sessions"]);
    daemon.agent.open_gate("go");
    let mut clients = Vec::new();
    for (mut client, load) in loaders {
        client.response(&load).await.unwrap();
        clients.push(client);
    }
    assert_eq!(daemon.agent.received("session/load").len(), 1);
    daemon.restart().await;
    clients.push(join(&daemon, WebSocket, "from-terminal").await);
    for client in &clients {
        assert_whole(&client.text("from-terminal"), 2000);
        assert_eq!(client.chunks("from-terminal", USER_TEXT), ["question"]);
    }
    assert_eq!(clients[3].turn_json("from-terminal", "recall").await, json!(["question"]));
}

#[tokio::test]
async fn a_session_first_met_by_a_resume_still_loads_with_its_past() {
    let daemon = Daemon::start().await;
    daemon.agent.seed("old", &daemon.workspace, &[("question", "answer,")]);
    let mut client = daemon.acp(WebSocket).await;
    client.resume("old").await;
    client.turn("old", "echo more").await;
    assert_eq!(client.text("old"), "more");
    assert_eq!(join(&daemon, Http1, "old").await.text("old"), "answer,more");
}

#[tokio::test]
async fn an_import_that_fails_halfway_leaves_nothing_and_can_be_tried_again() {
    let daemon =
        daemon_with(json!({"on": {"session/load": ["flood 5 64 ;; fail -32603 busy", "flood 5 64 ;; exit 1"]}})).await;
    daemon.agent.seed("old", &daemon.workspace, &[("question", "answer")]);
    let mut client = daemon.acp(WebSocket).await;
    for session in ["old", "old", "nobody-knows", "../../escape"] {
        client.err("session/load", client.setup(Some(session))).await;
    }
    assert_eq!(client.ok("session/list", json!({})).await["sessions"], json!([]));
    client.load("old").await;
    assert_eq!(client.text("old"), "answer");
}

#[tokio::test]
async fn a_session_keeps_the_agents_id_unless_that_is_taken_or_unsafe() {
    for (agents_id, kept) in [("plain-1", true), ("../a b\n/é", false)] {
        let daemon =
            Daemon::builder().args(["--isolation", "session"]).agent(json!({"sessionId": agents_id})).start().await;
        let (mut client, first) = begin(&daemon, Http1).await;
        let second = client.new_session().await;
        assert_eq!(first == agents_id, kept);
        assert_ne!(first, second);
        let (one, two) = (client.turn_json(&first, "state").await, client.turn_json(&second, "state").await);
        assert_eq!([&one["sessionId"], &two["sessionId"]], [agents_id; 2]);
        assert_ne!(one["pid"], two["pid"]);
    }
}

#[tokio::test]
async fn the_data_directory_is_private_and_set_up_secrets_are_never_served() {
    use std::os::unix::fs::PermissionsExt;
    let daemon = Daemon::start().await;
    let mut client = daemon.acp(WebSocket).await;
    let server = json!({"type": "http", "name": "m", "url": "http://mcp.invalid", "headers": [{"name": "k", "value": "s3cret"}]});
    let created = client.ok("session/new", json!({"cwd": daemon.workspace, "mcpServers": [server]})).await;
    let session = created["sessionId"].as_str().unwrap();
    client.turn(session, "echo hi").await;
    let mut later = join(&daemon, Http1, session).await;
    settle(&mut later).await;
    assert!(later.frames.iter().all(|frame| !frame.to_string().contains("s3cret")));
    assert_eq!(std::fs::metadata(&daemon.data).unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn a_session_whose_import_ends_in_the_middle_of_a_listing_is_listed_once() {
    let daemon = daemon_with(json!({"can": ["load", "list"], "on": {"session/list": ["gate go"]}})).await;
    daemon.agent.seed("old", &daemon.workspace, &[("question", "answer")]);
    let mut client = daemon.acp(WebSocket).await;
    let list = client.request("session/list", json!({})).await;
    daemon.agent_receives("session/list", 1).await;
    client.load("old").await;
    daemon.agent.open_gate("go");
    assert_eq!(client.response(&list).await.unwrap()["sessions"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_session_that_the_agent_knows_by_another_id_is_neither_listed_nor_imported_under_that() {
    let mut daemon = daemon_with(json!({"can": ["load", "list"]})).await;
    let (_, session) = begin(&daemon, WebSocket).await;
    daemon.restart().await;
    let state = join(&daemon, WebSocket, &session).await.turn_json(&session, "state").await;
    assert_ne!(state["sessionId"], session);
    daemon.restart().await;
    let mut client = daemon.acp(WebSocket).await;
    assert_eq!(client.ok("session/list", json!({})).await["sessions"].as_array().unwrap().len(), 1);
    assert_eq!(client.err("session/load", client.setup(state["sessionId"].as_str())).await["code"], -32002);
}
