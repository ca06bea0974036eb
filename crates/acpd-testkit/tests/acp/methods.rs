//! The methods that a client calls, and what the agent sees of them.

use crate::{assert_says, begin, daemon_with, join, settle};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, Transport, stated};
use serde_json::{Value, json};

#[tokio::test]
async fn initialize_is_answered_from_one_greeting_of_the_agent_with_what_acpd_adds() {
    let methods = json!([{"id": "key", "name": "Key"}, {"id": "tty", "name": "Terminal", "type": "terminal"}]);
    let greeting =
        json!({"authMethods": methods, "agentCapabilities": {"promptCapabilities": {"image": true}, "novel": 1}});
    let daemon = daemon_with(json!({"can": [], "initialize": greeting})).await;
    for transport in Transport::ALL {
        let client = daemon.acp_with(transport, json!({"fs": {"readTextFile": true}, "terminal": true})).await;
        let (result, offered) = (&client.initialized, &client.initialized["agentCapabilities"]);
        assert_eq!((&result["protocolVersion"], &result["authMethods"]), (&json!(1), &json!([methods[0]])));
        assert_eq!((&offered["promptCapabilities"]["image"], &offered["novel"]), (&json!(true), &json!(1)));
        assert_eq!(offered["loadSession"], true);
        assert!(["list", "resume", "close"].iter().all(|name| offered["sessionCapabilities"][name].is_object()));
    }
    let [greeted] = &daemon.agent.received("initialize")[..] else { panic!("more than one initialize") };
    let told = &greeted["params"]["clientCapabilities"];
    assert!(told["fs"]["readTextFile"] != true && told["fs"]["writeTextFile"] != true && told["terminal"] != true);
}

#[tokio::test]
async fn a_version_2_client_is_answered_in_version_1_and_may_ask_again() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let mut client = Acp::open(&daemon, transport).await.unwrap();
        let second = json!({"protocolVersion": 2, "info": {"name": "new", "version": "1"}, "capabilities": {}});
        assert_eq!(client.ok("initialize", second).await["protocolVersion"], 1);
        assert_eq!(client.ok("initialize", json!({"protocolVersion": 1})).await["protocolVersion"], 1);
        client.new_session().await;
    }
    assert_eq!(daemon.agent.received("initialize")[0]["params"]["protocolVersion"], 1);
}

#[tokio::test]
async fn a_directory_outside_the_workspaces_is_refused_by_name() {
    let daemon = Daemon::start().await;
    let mut client = daemon.acp(WebSocket).await;
    std::os::unix::fs::symlink(&daemon.home, daemon.workspace.join("link")).unwrap();
    for cwd in [
        daemon.home.clone(),
        daemon.workspace.join("missing"),
        daemon.workspace.join("link"),
        daemon.workspace.join(".."),
    ] {
        let error = client.err("session/new", json!({"cwd": cwd, "mcpServers": []})).await;
        assert_says(&error, cwd.to_str().unwrap());
        assert_says(&error, daemon.workspace.to_str().unwrap());
    }
    client.err("session/new", json!({"mcpServers": []})).await;
    assert!(daemon.agent.received("session/new").is_empty());
}

#[tokio::test]
async fn unknown_fields_kinds_and_methods_pass_untouched() {
    let daemon = daemon_with(json!({"results": {"_vendor/ask": {"answer": [1, null]}}, "on": {"session/new": r#"result {"sessionId":"s","novel":true} ;; usual"#}, "sessionId": "s"})).await;
    let mut client = daemon.acp(WebSocket).await;
    let setup = json!({"cwd": daemon.workspace, "mcpServers": [], "novel": 1, "_meta": {"vendor": 2}});
    assert_eq!(client.ok("session/new", setup.clone()).await["novel"], true);
    assert_eq!(daemon.agent.received("session/new")[0]["params"], setup);

    let update = json!({"sessionUpdate": "novel_kind", "deep": {"n": 1.5}, "_meta": {"vendor": 3}});
    let result = json!({"stopReason": "novel_reason", "usage": {"total": 7}});
    let script = format!(r#"update {update} ;; notify _vendor/news {{"sessionId":"s","n":4}} ;; result {result}"#);
    let mut prompt = Acp::prompt_params("s", &script);
    (prompt["novel"], prompt["_meta"]) = (json!(5), json!({"vendor": 6}));
    let ended = client.ok("session/prompt", prompt.clone()).await;
    assert_eq!((&ended["stopReason"], &ended["usage"]), (&result["stopReason"], &result["usage"]));
    assert_eq!(daemon.agent.received("session/prompt")[0]["params"], prompt);
    assert_eq!(client.update("s", "novel_kind").await, update);
    assert_eq!(client.incoming("_vendor/news").await["params"]["n"], 4);
    assert_eq!(join(&daemon, Http1, "s").await.update("s", "novel_kind").await, update);

    for params in [json!({"sessionId": "s", "n": 8}), json!({"n": 9}), json!([10, "positional"])] {
        assert_eq!(client.ok("_vendor/ask", params.clone()).await, json!({"answer": [1, null]}));
        assert_eq!(daemon.agent.received("_vendor/ask").pop().unwrap()["params"], params);
    }
    client.notify("_vendor/tell", json!({"sessionId": "s"})).await;
    assert!(daemon.agent_receives("_vendor/tell", 1).await.get("id").is_none());
}

#[tokio::test]
async fn methods_that_control_the_whole_agent_do_not_pass_however_they_are_spelt() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let before = daemon.agent.journal().len();
    let methods = [
        "qwen/control/session/close",
        r"qwen\/status\/x",
        "craft/x",
        r"\u0063raft/x",
        "providers/set",
        "proxy/initialize",
    ];
    for (id, method) in methods.iter().enumerate() {
        let call = format!(r#""jsonrpc":"2.0","method":"{method}","params":{{"sessionId":"{session}"}}"#);
        client.send_text(&format!("{{{call}}}"), None).await;
        client.send_text(&format!(r#"{{"id":"{id}",{call}}}"#), None).await;
        client.response(&json!(id.to_string())).await.unwrap_err();
    }
    client.turn(&session, "echo last").await;
    assert_eq!(daemon.agent.journal().len(), before + 1);
}

#[tokio::test]
async fn prompts_run_one_at_a_time_in_order_and_a_failure_does_not_poison_the_queue() {
    let daemon = Daemon::start().await;
    let (mut first, session) = begin(&daemon, WebSocket).await;
    let mut second = join(&daemon, Http1, &session).await;
    let held = first.prompt(&session, "gate go ;; echo a").await;
    settle(&mut first).await;
    let failing = second.prompt(&session, "fail 400 The model refused").await;
    let third = second.prompt(&session, "echo b").await;
    settle(&mut second).await;
    let last = first.prompt(&session, "echo c").await;
    let other = first.new_session().await;
    first.turn(&other, "echo elsewhere").await;
    assert_eq!(daemon.agent.received("session/prompt").len(), 2);

    daemon.agent.open_gate("go");
    assert_eq!(second.response(&failing).await.unwrap_err(), json!({"code": 400, "message": "The model refused"}));
    assert_eq!(second.stop_reason(&third).await, "end_turn");
    assert_eq!([first.stop_reason(&held).await, first.stop_reason(&last).await], ["end_turn"; 2]);
    assert_eq!(first.text(&session), "abc");
}

#[tokio::test]
async fn changes_of_mode_and_model_go_one_at_a_time_and_do_not_wait_for_the_turn() {
    let hooks = json!({"session/set_mode": ["gate go", "fail -32603 no"]});
    let daemon =
        daemon_with(json!({"modes": ["ask", "plan", "auto"], "models": ["small", "large"], "on": hooks})).await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let turn = client.prompt(&session, "gate end ;; state").await;
    let plan = client.request("session/set_mode", json!({"sessionId": session, "modeId": "plan"})).await;
    let auto = client.request("session/set_mode", json!({"sessionId": session, "modeId": "auto"})).await;
    let large = client.request("session/set_model", json!({"sessionId": session, "modelId": "large"})).await;
    daemon.agent_receives("session/set_mode", 1).await;
    client.new_session().await;
    assert_eq!(
        (daemon.agent.received("session/set_mode").len(), daemon.agent.received("session/set_model").len()),
        (1, 0)
    );

    daemon.agent.open_gate("go");
    client.response(&plan).await.unwrap();
    client.response(&auto).await.unwrap_err();
    client.response(&large).await.unwrap();
    daemon.agent.open_gate("end");
    client.stop_reason(&turn).await;
    let state: Value = serde_json::from_str(&client.text(&session)).unwrap();
    assert_eq!([&state["mode"], &state["model"]], ["plan", "large"]);
}

#[tokio::test]
async fn a_change_that_the_agent_does_not_echo_reaches_the_others_and_later_joiners() {
    let option = json!({"id": "effort", "name": "Effort", "type": "select", "currentValue": "low", "options": []});
    let daemon =
        daemon_with(json!({"modes": ["ask", "plan"], "models": ["small", "large"], "configOptions": [option]})).await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let mut other = join(&daemon, Http1, &session).await;
    client.ok("session/set_mode", json!({"sessionId": session, "modeId": "plan"})).await;
    assert_eq!(other.update(&session, "current_mode_update").await["currentModeId"], "plan");
    client.ok("session/set_model", json!({"sessionId": session, "modelId": "large"})).await;
    assert_eq!(other.notice("model_switched").await["modelId"], "large");
    let change = json!({"sessionId": session, "configId": "effort", "value": "high"});
    assert_eq!(client.ok("session/set_config_option", change).await["configOptions"][0]["currentValue"], "high");
    assert_eq!(other.update(&session, "config_option_update").await["configOptions"][0]["currentValue"], "high");

    let later = daemon.acp(Http1).await.resume(&session).await;
    let shown = [
        &later["modes"]["currentModeId"],
        &later["models"]["currentModelId"],
        &later["configOptions"][0]["currentValue"],
    ];
    assert_eq!(shown, ["plan", "large", "high"]);
}

#[tokio::test]
async fn request_ids_come_back_as_they_were_sent_whatever_others_chose() {
    let daemon = Daemon::start().await;
    let ids = [json!(7), json!("7"), json!(-1), json!(""), json!("a\"b\n"), json!(u64::MAX), json!(1.5)];
    let mut clients = Vec::new();
    for transport in Transport::ALL {
        let mut client = daemon.acp(transport).await;
        for (n, id) in ids.iter().enumerate() {
            let (session, script) = (client.new_session().await, format!("gate go ;; end {transport:?}{n}"));
            client
                .send(json!({"id": id, "method": "session/prompt", "params": Acp::prompt_params(&session, &script)}))
                .await;
        }
        clients.push((transport, client));
    }
    daemon.agent.open_gate("go");
    for (transport, mut client) in clients {
        for (n, id) in ids.iter().enumerate() {
            let ends_turn =
                |frame: &acpd_testkit::Frame| frame.is_response_to(id) && frame["result"]["stopReason"].is_string();
            assert_eq!(client.wait("the end", ends_turn).await["result"]["stopReason"], format!("{transport:?}{n}"));
        }
    }
}

#[tokio::test]
async fn an_id_that_is_reused_while_in_flight_is_answered_once_for_each_use() {
    let daemon = Daemon::start().await;
    for transport in [WebSocket, Http1] {
        let (mut client, session) = begin(&daemon, transport).await;
        for script in ["gate $SESSION ;; end first", "end second"] {
            client
                .send(json!({"id": "x", "method": "session/prompt", "params": Acp::prompt_params(&session, script)}))
                .await;
        }
        settle(&mut client).await;
        daemon.agent.open_gate(&session);
        assert_eq!([client.stop_reason(&json!("x")).await, client.stop_reason(&json!("x")).await], ["first", "second"]);
    }
}

#[tokio::test]
async fn a_request_that_acpd_does_not_know_is_answered_at_once() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    for request in ["craft/drainMidTurnQueue", r#"novel/call {"sessionId":null}"#] {
        assert!(client.turn(&session, &format!("request {request}")).await.contains("-32601"), "{request}");
    }
}

#[tokio::test]
async fn a_notification_with_no_session_reaches_every_connection() {
    let daemon = Daemon::start().await;
    let mut idle = daemon.acp(Http1).await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    client.turn(&session, r#"notify quota/status_update {"left":3}"#).await;
    for client in [&mut client, &mut idle] {
        let news = client.incoming("quota/status_update").await;
        assert_eq!((&news["params"]["left"], &news.stream), (&json!(3), &None));
    }
}

#[tokio::test]
async fn a_call_that_is_withdrawn_is_answered_and_the_agent_is_told_under_its_own_id() {
    let daemon = daemon_with(json!({"on": {"_slow": "hang"}})).await;
    let mut client = daemon.acp(WebSocket).await;
    let slow = client.request("_slow", json!({})).await;
    let forwarded = daemon.agent_receives("_slow", 1).await;
    client.notify("$/cancel_request", json!({"requestId": slow})).await;
    assert_eq!(client.response(&slow).await.unwrap_err()["code"], -32800);
    assert_eq!(daemon.agent_receives("$/cancel_request", 1).await["params"]["requestId"], forwarded["id"]);
}

#[tokio::test]
async fn requests_in_flight_are_bounded_and_a_cancel_still_gets_through() {
    let daemon = Daemon::builder().args(["--max-pending-prompts-per-session", "0"]).start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let (limit, mut prompts) = (stated("Requests in flight on an `/acp` connection"), Vec::new());
    for _ in 0..=limit {
        prompts.push(client.prompt(&session, "hang").await);
    }
    assert_eq!(client.response(&prompts[limit]).await.unwrap_err()["code"], -32004);
    client.cancel(&session).await;
    assert_eq!(
        [client.stop_reason(&prompts[0]).await, client.stop_reason(&prompts[limit - 1]).await],
        ["cancelled"; 2]
    );
}

#[tokio::test]
async fn a_prompt_of_too_many_blocks_is_refused() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let prompt = |blocks| json!({"sessionId": session, "prompt": vec![json!({"type": "text", "text": "end"}); blocks]});
    let limit = stated("Content blocks of a prompt");
    client.ok("session/prompt", prompt(limit)).await;
    assert_eq!(client.err("session/prompt", prompt(limit + 1)).await["code"], -32602);
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_request_that_is_sent_as_a_notification_never_reaches_the_agent() {
    let daemon = daemon_with(json!({"modes": ["ask", "auto"], "can": ["load", "delete"]})).await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let before = daemon.agent.journal().len();
    client.notify("session/set_mode", json!({"sessionId": session, "modeId": "auto"})).await;
    client.notify("session/prompt", Acp::prompt_params(&session, "echo unseen")).await;
    client.notify("session/delete", json!({"sessionId": session})).await;
    assert_eq!(client.turn(&session, "recall").await, "[]");
    assert_eq!(daemon.agent.journal().len(), before + 1);
}

#[tokio::test]
async fn ids_and_names_have_at_most_1024_bytes() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let limit = stated("A JSON-RPC id or method; the id of a session, mode, model or option; an option's value");
    for length in [limit, limit + 1] {
        let name = "x".repeat(length);
        // Its quotes count.
        let id = json!(name[2..]);
        client.send(json!({"id": id, "method": "_unknown"})).await;
        let errors = [
            client.response(&id).await.unwrap_err(),
            client.err(&name, json!({})).await,
            client.err("session/load", client.setup(Some(&name))).await,
            client.err("session/set_mode", json!({"sessionId": session, "modeId": name})).await,
            client
                .err("session/set_config_option", json!({"sessionId": session, "configId": "a", "value": name}))
                .await,
            client
                .err("session/set_config_option", json!({"sessionId": session, "configId": name, "value": "a"}))
                .await,
            client.err("session/set_model", json!({"sessionId": session, "modelId": name})).await,
        ];
        for error in errors {
            assert_eq!(error.to_string().contains(&format!("at most {limit} bytes")), length > limit, "{error}");
        }
    }
}
