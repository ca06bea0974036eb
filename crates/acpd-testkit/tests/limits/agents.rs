//! What an agent may send, and ask for.

use crate::*;

/// Has the agent send one request, and gives the whole response.
async fn agent_calls(daemon: &Daemon, client: &mut Acp, session: &str, method: &str, params: Value) -> Value {
    client.turn(session, &format!("request {method} {params}")).await;
    daemon.agent.answers().pop().unwrap()
}

#[tokio::test]
async fn a_line_that_is_too_long_stops_its_agent() {
    let daemon = capped().args(["--max-line-bytes", "100000"]).start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let mut line = async |bytes| {
        let script = format!("fill {bytes} ;; hex 0a ;; echo after");
        client.call("session/prompt", Acp::prompt_params(&session, &script)).await
    };
    line(99_999).await.unwrap();
    assert!(line(100_001).await.unwrap_err().to_string().contains("--max-line-bytes"));
    line(0).await.unwrap();
    assert_eq!(stated("Line from an agent"), acpd_bridge::Settings::default().max_line_bytes);
}

#[tokio::test]
async fn an_agent_reads_a_file_up_to_its_limit() {
    let daemon = capped().args(["--fs", "host"]).start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let (path, mut reads) = (daemon.workspace.join("large"), 0);
    let read = async |bytes| {
        std::fs::write(&path, "x".repeat(bytes)).unwrap();
        reads += 1;
        client.turn(&session, &format!("post read {}", path.display())).await;
        let mut answer = daemon.agent_is_answered(reads).await;
        (answer["result"]["content"].as_str().map(str::len), answer["error"]["data"]["errorKind"].take())
    };
    let limit = stated("One read or write by an agent");
    assert_eq!(around(limit, read).await, [(Some(limit), Value::Null), (None, json!("file_too_large"))]);
}

#[tokio::test]
async fn a_terminals_output_and_the_calls_that_wait_for_it_are_bounded() {
    let daemon = capped().args(["--terminal", "host"]).start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let mut call = async |method: &str, params: Value| {
        agent_calls(&daemon, &mut client, &session, method, params).await["result"].take()
    };
    let limit = stated("Output of a terminal that the agent can read");
    let output = around(limit, async |bytes| {
        let terminal =
            call("terminal/create", json!({"command": format!("head -c {bytes} /dev/zero | tr '\\0' x")})).await;
        call("terminal/wait_for_exit", terminal.clone()).await;
        let output = call("terminal/output", terminal).await;
        (text(&output["output"]).len(), output["truncated"] == true)
    });
    assert_eq!(output.await, [(limit, false), (limit, true)]);

    let terminal = call("terminal/create", json!({"command": "sleep 600"})).await;
    let (answered, limit) = (daemon.agent.answers().len(), stated("File and terminal requests in flight in a session"));
    client
        .prompt(&session, &format!("repeat {} post request terminal/wait_for_exit {terminal} ;; hang", limit + 1))
        .await;
    let refused = daemon.agent_is_answered(answered + 1).await;
    assert_eq!([&refused["id"], &refused["error"]["code"]], [&json!(answered + limit), &json!(-32004)]);
}

#[tokio::test]
async fn a_rule_allows_no_request_that_is_too_large_to_understand() {
    let rules =
        "[[rule]]\neffect = 'allow'\ncommand = 'echo *'\n[[rule]]\neffect = 'allow'\nkind = 'read'\npath = '**'";
    let daemon = capped().config(rules).args(["--permission-response-timeout-ms", "1"]).start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let mut is_allowed = async |call: Value| {
        client.turn(&session, &format!("ask {}", json!({"toolCall": call}))).await.contains("allow")
    };
    let command = async |bytes: usize| {
        let words = format!("echo{}", format!(" {}", "a".repeat(200)).repeat(100));
        is_allowed(json!({"kind": "execute", "rawInput": {"command": words[..bytes]}})).await
    };
    assert_eq!(around(stated("Command line that a rule can allow"), command).await, [true, false]);
    let paths = async |count| {
        let locations = Value::from_iter((0..count).map(|n| json!({"path": format!("$CWD/{n}")})));
        is_allowed(json!({"kind": "read", "locations": locations})).await
    };
    assert_eq!(around(stated("Paths or arguments that a rule can allow"), paths).await, [true, false]);
}

#[tokio::test]
async fn qwens_settings_are_read_only_up_to_a_size() {
    let starts = async |bytes: usize| {
        let settings = ["{}", &" ".repeat(bytes - 2)].concat();
        let builder =
            capped().file("qwen", "#!/bin/sh\nexec $AGENT $STORE").file("home/.qwen/settings.json", &settings);
        let started = builder.agent_command(&["$ROOT/qwen", "--acp"]).stopped().try_start_again().await;
        started.map_err(|failure| failure.stderr.contains("settings.json"))
    };
    assert_eq!(around(stated("An agent's settings file that acpd reads"), starts).await, [Ok(()), Err(true)]);
}

#[tokio::test]
async fn updates_that_come_before_their_session_are_dropped_past_their_limit() {
    let share = stated("Updates for a session that does not exist yet") / 16;
    // What surrounds an update's text counts too.
    for (bytes, is_past) in [(share - 256, false), (share, true)] {
        let params = json!({"sessionId": "early", "update": {"sessionUpdate": "_pad", "pad": "x".repeat(bytes)}});
        let line = json!({"jsonrpc": "2.0", "method": "session/update", "params": params});
        let daemon = capped().agent(json!({"on": {"session/new": [format!("repeat 16 raw {line}")]}}));
        let mut daemon = daemon.start().await;
        begin_acp(&daemon).await;
        daemon.stop().await;
        assert_eq!(daemon.stderr().contains("dropping updates"), is_past, "{}", daemon.stderr());
    }
}

#[tokio::test]
async fn an_absurdly_long_error_is_cut_and_its_data_has_all_of_it() {
    let daemon = capped().start().await;
    let ((mut client, session), limit) = (begin_acp(&daemon).await, stated("Message of an agent's error"));
    let fail = async |bytes| {
        let prompt = client.prompt(&session, &format!("fail 1 {}", "e".repeat(bytes))).await;
        let error = client.response(&prompt).await.unwrap_err();
        (text(&error["message"]).len(), error["data"]["message"].as_str().map(str::len))
    };
    assert_eq!(around(limit, fail).await, [(limit, None), (limit, Some(limit + 1))]);
}

#[tokio::test]
async fn an_absurdly_long_list_of_options_is_not_taken_up() {
    let daemon = capped().start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let is_taken_up = async |bytes: usize| {
        let list = |name: String| json!([{"id": bytes.to_string(), "type": "select", "name": name}]);
        let list = list("n".repeat(bytes - list(String::new()).to_string().len()));
        let update = json!({"sessionUpdate": "config_option_update", "configOptions": list});
        client.turn(&session, &format!("update {update}")).await;
        client.ok("_acpd/session/get", json!({"sessionId": session})).await["configOptions"] == list
    };
    assert_eq!(around(stated("Modes, models or options that an agent offers"), is_taken_up).await, [true, false]);
}

#[tokio::test]
async fn a_notification_for_everyone_is_shrunk() {
    let daemon = capped().start().await;
    let (mut client, session) = begin_acp(&daemon).await;
    let is_whole = async |bytes: usize| {
        let params = json!({"text": "n".repeat(bytes - r#"{"text":""}"#.len())});
        client.clear();
        client.prompt(&session, &format!("notify _x/news {params}")).await;
        client.incoming("_x/news").await["params"] == params
    };
    assert_eq!(around(stated("An agent's notification that names no session"), is_whole).await, [true, false]);
}
