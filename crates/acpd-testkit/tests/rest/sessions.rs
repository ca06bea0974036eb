//! Creating, joining, listing and closing.

use crate::*;

#[tokio::test]
async fn the_default_session_is_shared_even_by_a_race_and_outlives_a_restart() {
    let mut daemon = Daemon::start().await;
    let create = async |daemon: &Daemon| daemon.post("/session", json!({})).await.expect(200);
    let (a, b) = tokio::join!(create(&daemon), create(&daemon));
    assert_eq!(a["sessionId"], b["sessionId"]);
    assert!(a["attached"] != b["attached"] && a["clientId"] != b["clientId"]);
    assert_ne!(Talk::begin(&daemon).await.id, a["sessionId"]);

    daemon.restart().await;
    assert_eq!(create(&daemon).await["sessionId"], a["sessionId"]);
    assert_eq!(said(&Talk::from(&daemon, &a).turn("echo still here").await), "still here");
}

#[tokio::test]
async fn a_bad_create_names_its_cause_and_leaves_no_session() {
    let daemon = daemon_with(json!({"modes": ["default", "plan"]})).await;
    for (body, code) in [
        (json!({"cwd": "here"}), "invalid_request"),
        (json!({"cwd": daemon.home}), "workspace_mismatch"),
        (json!({"sessionScope": "per-client"}), "invalid_session_scope"),
        (json!({"sessionId": "mine"}), "invalid_session_id"),
        (json!({"agent": "nobody"}), "agent_not_found"),
        (json!({"approvalMode": "bold"}), "invalid_approval_mode"),
        (json!([]), "invalid_json"),
    ] {
        refused(daemon.post("/session", body).await, 400, code);
    }
    assert_eq!(list(&daemon, "").await["sessions"], json!([]));
}

#[tokio::test]
async fn a_create_takes_an_id_a_mode_and_a_model() {
    let daemon = daemon_with(json!({"modes": ["default", "plan"], "models": ["a", "b"]})).await;
    let id = "0A1B2C3D-0000-4000-8000-00000000ABCD";
    let made = daemon
        .post("/session", json!({"sessionId": id, "approvalMode": "plan", "modelServiceId": "b"}))
        .await
        .expect(200);
    assert_eq!((text(&made["sessionId"]), &made["modelApplied"]), (id.to_lowercase(), &json!(true)));
    let state: Value = serde_json::from_str(&said(&Talk::from(&daemon, &made).turn("state").await)).unwrap();
    assert_eq!([&state["mode"], &state["model"]], ["plan", "b"]);
    assert_eq!(
        refused(daemon.post("/session", json!({"sessionId": id})).await, 409, "session_id_conflict")["conflict"],
        "live"
    );
    assert_eq!(daemon.post("/session", json!({"modelServiceId": "c"})).await.expect(200)["modelApplied"], false);
}

#[tokio::test]
async fn a_body_may_be_missing_or_have_a_bom_but_is_one_json_object() {
    let daemon = Daemon::start().await;
    for body in ["", "\u{feff}{\r\n}\r\n"] {
        Reply::of(daemon.request("POST", "/session").body(body)).await.expect(200);
    }
    for body in ["{", "{} {}", r#"{"cwd": 7, "#] {
        refused(Reply::of(daemon.request("POST", "/session").body(body)).await, 400, "invalid_json");
    }
}

#[tokio::test]
async fn a_client_id_is_issued_counted_and_bound_to_its_token() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    assert_ne!(Talk::join(&daemon.with_header("x-qwen-client-id", "mine"), &talk.id).await.client, "mine");
    assert_eq!(Talk::join(&talk.endpoint, &talk.id).await.client, talk.client);
    assert_eq!(talk.get("/status").await.expect(200)["clientCount"], 2);

    let borrowed = person(&talk.endpoint, "other", "operator").await;
    refused(borrowed.post(&talk.path("/heartbeat"), json!({})).await, 400, "invalid_client_id");
    refused(talk.with_header("x-qwen-client-id", "a b").get("/status").await, 400, "invalid_client_id");
    for _reference in 0..2 {
        assert_eq!(talk.post("/heartbeat", json!({})).await.expect(200)["clientId"], talk.client);
        talk.post("/detach", json!({})).await.expect(204);
    }
    let body = refused(talk.post("/prompt", say("echo")).await, 400, "invalid_client_id");
    assert_eq!([&body["sessionId"], &body["clientId"]], [&talk.id, &talk.client]);
}

#[tokio::test]
async fn a_close_ends_every_stream_and_a_load_brings_the_history_back() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    talk.turn("echo remembered").await;
    let mut stream = talk.events(None).await;
    talk.close().await.expect(204);
    let last = stream.rest().await.pop().unwrap().json;
    assert_eq!((name(&last), &last["data"]["closedBy"]), ("session_closed", &json!(talk.client)));
    for reply in [talk.close().await, talk.get("/status").await, talk.get("/events").await] {
        refused(reply, 404, "session_not_found");
    }
    assert_eq!(said(&talk.events(Some(0)).await.rest().await), "remembered");

    let loaded = talk.post("/load", json!({})).await.expect(200);
    assert_eq!(loaded["attached"], false);
    let replayed: Vec<_> = loaded["compactedReplay"].as_array().unwrap().iter().map(name).collect();
    assert_eq!(replayed, ["user_message_chunk", "agent_message_chunk", "turn_complete"]);
    assert_eq!(said(&Talk::from(&daemon, &loaded).turn("recall").await), r#"["echo remembered"]"#);
}

#[tokio::test]
async fn a_title_is_checked_and_announced() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let rename = async |name: Value| talk.endpoint.patch(&talk.path("/metadata"), json!({"displayName": name})).await;
    for bad in [json!(7), json!(" "), json!("a\nb"), json!("x".repeat(257))] {
        assert_eq!(refused(rename(bad).await, 400, "invalid_metadata")["field"], "displayName");
    }
    assert_eq!(rename(json!("Plan")).await.expect(200)["displayName"], "Plan");
    assert_eq!(next(&mut talk.events(Some(0)).await, "session_metadata_updated").await["titleSource"], "manual");
}

async fn list(daemon: &Daemon, query: &str) -> Value {
    let workspace = daemon.workspace.display().to_string().replace('/', "%2F");
    daemon.get(&format!("/workspace/{workspace}/sessions?{query}")).await.expect(200)
}

#[tokio::test]
async fn pages_of_the_list_hold_each_session_once_and_those_of_the_agent_too() {
    let daemon = daemon_with(json!({"can": ["load", "list"]})).await;
    let mut expected = vec!["own-1".to_owned(), "own-2".into(), "own-3".into()];
    expected.iter().for_each(|id| daemon.agent.seed(id, &daemon.workspace, &[("question", "answer")]));
    for _ in 0..3 {
        expected.push(Talk::begin(&daemon).await.id);
    }
    for size in [1, 2, 3, 20] {
        let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = list(&daemon, &format!("size={size}&cursor={from}")).await;
            let sessions = page["sessions"].as_array().unwrap();
            assert!((1..=size).contains(&sessions.len()), "{page}");
            listed.extend(sessions.iter().map(|entry| text(&entry["sessionId"])));
            cursor = page["nextCursor"].as_str().map(Into::into);
        }
        listed.sort();
        expected.sort();
        assert_eq!(listed, expected);
    }
    let imported = daemon.post("/session/own-1/load", json!({})).await.expect(200);
    assert_eq!(imported["compactedReplay"][1]["data"]["update"]["content"]["text"], "answer");
}

#[tokio::test]
async fn the_session_limit_says_when_to_retry() {
    let daemon = Daemon::builder().args(["--max-sessions", "1"]).start().await;
    let talk = Talk::begin(&daemon).await;
    talk.prompt("hang").await;
    let reply = daemon.post("/session", json!({})).await;
    assert_eq!(reply.header("retry-after"), Some("5"));
    assert_eq!(refused(reply, 503, "session_limit_exceeded")["limit"], 1);
}
